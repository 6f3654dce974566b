"""Choosing the network, first weights and recipe for a labelled data set."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from anytime_yolo_ros.architecture import Architecture
from anytime_yolo_ros.data.dataset import Dataset
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.training.recipe import MIN_SIZE, Recipe
from anytime_yolo_ros.training.recipe_files import load_recipe
from anytime_yolo_ros.training.start import Source, carry_over, open_source
from anytime_yolo_ros.training.train import Job
from anytime_yolo_ros.variants import VARIANTS, gelan
from anytime_yolo_ros.weights import SHIPPED_WEIGHTS, ModelInfo
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

SMALL_DATA_SET = 5000  # Training photos.


def labelled_job(
    data: Dataset,
    init: str | None,
    network: dict[str, Any],
    customise: Callable[[Recipe], Recipe],
) -> Job:
    """`network` holds any arguments of `gelan`, and `customise` changes the default recipe."""
    class_count, is_small = len(data.class_names), len(data.train) <= SMALL_DATA_SET
    architecture = gelan(**network, class_count=class_count)
    source = _choose_source(init, architecture, is_small)
    recipe = Recipe()
    if source:
        architecture = _changed(source.info.architecture, network, class_count)
        recipe = replace(recipe, image_size=max(MIN_SIZE, source.info.input_size))
        if is_small and architecture.blocks == source.info.architecture.blocks:
            recipe = load_recipe("finetune", recipe)
    recipe = customise(recipe)

    torch.manual_seed(recipe.seed)
    model = AnytimeYolo(architecture, class_count)
    if source:
        carry_over(source, model, data.class_names)
    epochs = counted(recipe.epochs, "epoch")
    logger.info(
        "Training %s with %d sub-exits at %d px: %s in batches of %d, %s at a rate of %g.",
        *(architecture.name, len(architecture.heads), recipe.image_size, epochs),
        *(recipe.batch_size, recipe.optimizer, recipe.learning_rate),
    )
    init_facts = {"name": source.name, "sha256": source.sha256} if source else None
    origin = {"command": "train", "init": init_facts}
    info = ModelInfo(architecture, data.class_names, recipe.image_size, origin=origin)
    return Job(model, info, data, recipe)


def _changed(source: Architecture, network: dict[str, Any], class_count: int) -> Architecture:
    """Other sub-exits or heads leave the source's trunk as it is, if that is one of ours."""
    if not network:
        return source
    if source.name in VARIANTS:
        network = {"variant": source.name, **network}
    return gelan(**network, class_count=class_count)


def _choose_source(init: str | None, architecture: Architecture, is_small: bool) -> Source | None:
    if init is not None:
        return None if init == "none" else open_source(init)
    suits_shipped = is_small and architecture.name.startswith("gelan-t")
    return open_source(SHIPPED_WEIGHTS) if suits_shipped else None
