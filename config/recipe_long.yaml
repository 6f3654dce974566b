# For hundreds of epochs on a GPU, over ten thousand photos or more. It made the shipped model.
epochs: 600
batch_size: 128
learning_rate: 0.005
warmup: 0.01
grow_until: 0.4
exits: joint
fixed_statistics_from: 0.92
plain_from: 0.94
augmentation:
  mosaic: 0.9
  mixup: 0.15
  scale: 0.5
  saturation: 0.7
  value: 0.4
