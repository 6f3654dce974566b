"""An exit's head maps as one row per cell, and the box geometry that training needs."""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from anytime_yolo_ros.architecture import BOX_BINS, STRIDES
from anytime_yolo_ros.model.network import HeadMaps

_EPSILON = 1e-7


class Grid(NamedTuple):
    centres: Tensor  # Cells × 2, in input pixels.
    strides: Tensor  # Cells × 1.

    @classmethod
    def over(cls, images: Tensor) -> "Grid":
        return _grid(*images.shape[2:], images.device)


@cache
def _grid(height: int, width: int, device: torch.device) -> Grid:
    centres, strides = [], []
    for stride in STRIDES:
        rows, columns = (torch.arange(side // stride) + 0.5 for side in (height, width))
        centres.append(torch.cartesian_prod(rows, columns).flip(1) * stride)
        strides.append(torch.full((len(centres[-1]), 1), float(stride)))
    return Grid(torch.cat(centres).to(device), torch.cat(strides).to(device))


class Predictions(NamedTuple):
    class_logits: Tensor  # Images × cells × classes.
    box_logits: Tensor  # Images × cells × 4 × BOX_BINS.

    @classmethod
    def from_maps(cls, maps: list[HeadMaps]) -> "Predictions":
        classes, boxes = (
            torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], 1)
            for levels in zip(*maps, strict=True)
        )
        return cls(classes.float(), boxes.unflatten(2, (4, BOX_BINS)))


def decode_boxes(box_logits: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    bins = torch.arange(BOX_BINS, dtype=torch.float32, device=box_logits.device)
    distances = box_logits.float().softmax(-1) @ bins * strides
    return torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], -1)


def complete_iou(boxes: Tensor, targets: Tensor) -> Tensor:
    """Row by row, IoU less penalties for distance and aspect ratio (Zheng et al., 2020)."""
    (low, high), (target_low, target_high) = boxes.split(2, -1), targets.split(2, -1)
    size, target_size = high - low + _EPSILON, target_high - target_low + _EPSILON
    overlap = (high.minimum(target_high) - low.maximum(target_low)).clamp(min=0).prod(-1)
    iou = overlap / (size.prod(-1) + target_size.prod(-1) - overlap)

    diagonal = (high.maximum(target_high) - low.minimum(target_low)).square().sum(-1)
    distance = ((low + high - target_low - target_high) / 2).square().sum(-1)
    angle = torch.atan2(*size.unbind(-1)) - torch.atan2(*target_size.unbind(-1))
    aspect = (2 / math.pi * angle).square()
    aspect_weight = (aspect / (1 - iou + aspect + _EPSILON)).detach()
    return iou - distance / (diagonal + _EPSILON) - aspect_weight * aspect
