"""The objective of adopting: each new head copies the source's head of its stride, cell by cell.

Scores are copied as they are, with no threshold and no assignment. So every cell teaches, and a
new head is calibrated like the one that it stands in for, which lets any two share an exit.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from anytime_yolo_ros.architecture import IMAGE
from anytime_yolo_ros.model.network import AnytimeYolo, HeadMaps
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.predictions import Predictions, complete_iou, decode_boxes
from anytime_yolo_ros.training.recipe import Recipe

_MIN_BOX_SCORE = 0.02  # Where the teacher sees no object, its box means nothing.
# After these, the heads' statistics stay fixed, for the reason that `Statistics.fix` gives. Over a
# frozen trunk they settle in this many steps however long the run is, so a share would not do.
_SETTLING_STEPS = 150


class _Lesson(NamedTuple):
    """What one of the source's heads saw."""

    scores: Tensor  # Images × cells × classes.
    cells: tuple[Tensor, ...]  # Those whose box counts, as an index.
    weights: Tensor  # For these cells, as the two below.
    bins: Tensor
    boxes: Tensor


class Distillation:
    """An Objective. One pass of a fused copy of the source gives every input and every target."""

    def __init__(self, source: AnytimeYolo, hardware: Hardware) -> None:
        self._teacher = source.fused().to(  # type: ignore[call-overload]
            hardware.device, hardware.fast_dtype, memory_format=torch.channels_last
        )

    def __call__(
        self, model: AnytimeYolo, images: Tensor, labels: Tensor, recipe: Recipe, step: int
    ) -> Tensor:
        architecture, features = model.architecture, {IMAGE: images}
        strides, last_exit = architecture.strides, architecture.last_exit
        self._teacher.run_blocks(features, range(len(architecture.blocks)))
        taught = self._teacher.run_heads(features, last_exit)
        pupils = [at for at in architecture.sub_exits if at not in taught]
        if step >= _SETTLING_STEPS:
            model.heads.eval()
        answers = model.run_heads(features, pupils)

        with torch.autocast(images.device.type, enabled=False):
            lessons = {strides[at]: _lesson(maps) for at, maps in taught.items()}
            by_head = [_losses(maps, lessons[strides[at]]) for at, maps in answers.items()]
            total_weight = torch.cat([lesson.weights for lesson in lessons.values()]).sum()
            losses = torch.stack(by_head).mean(0) / total_weight.clamp(min=len(images))
            return losses * losses.new_tensor([recipe.box_gain, recipe.class_gain, recipe.dfl_gain])


def _lesson(maps: HeadMaps) -> _Lesson:
    class_logits, box_logits = Predictions.from_maps([maps])
    scores = class_logits.sigmoid()
    best = scores.amax(2)
    cells = (best > _MIN_BOX_SCORE).nonzero(as_tuple=True)
    box_logits = box_logits[cells].float()
    return _Lesson(scores, cells, best[cells], box_logits.softmax(2), _boxes(box_logits))


def _losses(maps: HeadMaps, lesson: _Lesson) -> Tensor:
    """In the order of LOSS_NAMES."""
    class_logits, box_logits = Predictions.from_maps([maps])
    class_loss = functional.binary_cross_entropy_with_logits(
        class_logits, lesson.scores, reduction="sum"
    )
    box_logits = box_logits[lesson.cells].float()
    box_loss = 1 - complete_iou(_boxes(box_logits), lesson.boxes)
    bin_loss = -(lesson.bins * box_logits.log_softmax(2)).sum(2).mean(1)
    return torch.stack([box_loss @ lesson.weights, class_loss, bin_loss @ lesson.weights])


def _boxes(box_logits: Tensor) -> Tensor:
    """Around the cell's own centre and in cells, which is all that an overlap needs."""
    return decode_boxes(box_logits, box_logits.new_zeros(2), box_logits.new_ones(1))
