# For a hundred epochs or more on a GPU, over ten thousand photos.
epochs: 600
batch_size: 256
learning_rate: 0.006
warmup: 0.01
grow_until: 0.4
exits: joint
fixed_statistics_from: 0.88
plain_from: 0.9
augmentation:
  mosaic: 0.9
  mixup: 0.1
  scale: 0.5
  saturation: 0.7
  value: 0.4
