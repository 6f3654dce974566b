"""What one step minimises: the last exit's loss, plus that of one early exit or of all."""

import random
from collections.abc import Callable

import torch
from torch import Tensor

from anytime_yolo_ros.model.network import AnytimeYolo, HeadMaps
from anytime_yolo_ros.training.assignment import Targets, assign
from anytime_yolo_ros.training.loss import exit_losses
from anytime_yolo_ros.training.predictions import Grid, Predictions
from anytime_yolo_ros.training.recipe import Recipe

# From the model, images in 0..1, their labels, the recipe and the step, to the LOSS_NAMES losses.
Objective = Callable[[AnytimeYolo, Tensor, Tensor, Recipe, int], Tensor]


def labelled_objective(
    model: AnytimeYolo, images: Tensor, labels: Tensor, recipe: Recipe, step: int
) -> Tensor:
    *early_exits, last_exit = model.architecture.exits
    if recipe.exits == "sampled" and early_exits:
        # Seeded by the step, so that all processes of a run train the same heads.
        early_exits = [random.Random(step).choice(early_exits)]
    maps = model(images, tuple({at for exit in (*early_exits, last_exit) for at in exit}))

    with torch.autocast(images.device.type, enabled=False):
        grid = Grid.over(images)
        last = Predictions.from_maps([maps[at] for at in last_exit])
        # The last exit guides the others: they learn from the cells that it finds best.
        targets = assign(last, labels, grid, recipe.max_object_cells)
        losses = exit_losses(last, targets, grid)
        if early_exits:
            early = _mean_losses([[maps[at] for at in exit] for exit in early_exits], targets, grid)
            losses = losses + early * recipe.early_exit_gain
        return losses * losses.new_tensor([recipe.box_gain, recipe.class_gain, recipe.dfl_gain])


def _mean_losses(exits: list[list[HeadMaps]], targets: Targets, grid: Grid) -> Tensor:
    """The exits go through the loss as one long batch, which takes fewer kernels."""
    each = [Predictions.from_maps(maps) for maps in exits]
    if len(each) == 1:
        return exit_losses(each[0], targets, grid)
    batch_size = len(each[0].class_logits)
    images = torch.cat([targets.images + place * batch_size for place in range(len(each))])
    repeated = Targets(images, *(torch.cat([column] * len(each)) for column in targets[1:]))
    joined = Predictions(*map(torch.cat, zip(*each, strict=True)))
    return exit_losses(joined, repeated, grid, len(each))
