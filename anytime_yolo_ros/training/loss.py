"""The box, class and distribution focal (DFL) losses of one exit."""

import torch
from torch import Tensor
from torch.nn import functional

from anytime_yolo_ros.architecture import BOX_BINS
from anytime_yolo_ros.training.assignment import Targets
from anytime_yolo_ros.training.predictions import Grid, Predictions, complete_iou, decode_boxes

LOSS_NAMES = ("box", "class", "dfl")


def exit_losses(predictions: Predictions, targets: Targets, grid: Grid, exits: int = 1) -> Tensor:
    """In the order of LOSS_NAMES, before their gains. For several exits in one batch, the mean."""
    class_logits = predictions.class_logits
    wanted = torch.zeros_like(class_logits)
    wanted[targets.images, targets.cells, targets.classes] = targets.scores
    class_loss = functional.binary_cross_entropy_with_logits(class_logits, wanted, reduction="sum")

    box_logits = predictions.box_logits[targets.images, targets.cells].float()
    centres, strides = grid.centres[targets.cells], grid.strides[targets.cells]
    box_loss = 1 - complete_iou(decode_boxes(box_logits, centres, strides), targets.boxes)

    distances = torch.cat([centres - targets.boxes[:, :2], targets.boxes[:, 2:] - centres], 1)
    distances = (distances / strides).clamp(0, BOX_BINS - 1)
    bins = torch.arange(BOX_BINS, device=distances.device)
    share_of_bin = (1 - (distances[..., None] - bins).abs()).clamp(min=0)
    dfl_loss = -(share_of_bin * box_logits.log_softmax(-1)).sum(-1).mean(-1)

    losses = torch.stack([box_loss @ targets.scores, class_loss, dfl_loss @ targets.scores])
    return losses / targets.scores.sum().clamp(min=exits)
