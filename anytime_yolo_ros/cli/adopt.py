"""`anytime-yolo adopt`: a YOLO checkpoint and unlabelled images in, anytime weights out."""

import argparse
import logging
import math
from dataclasses import replace
from pathlib import Path

from anytime_yolo_ros.cli.train import add_run_arguments, customise_recipe, run_options
from anytime_yolo_ros.data.sources import open_source
from anytime_yolo_ros.data.videos import silence_video_logs
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.training.adopting.adopt import (
    DEFAULT_MAX_IMAGES,
    Adoption,
    fit_exits,
    save_plain,
)
from anytime_yolo_ros.training.adopting.names import choose_class_names
from anytime_yolo_ros.training.checkpoints.convert import read_checkpoint
from anytime_yolo_ros.training.hardware import training_hardware
from anytime_yolo_ros.training.recipe import MIN_SIZE, Recipe
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

_UNTIL_TIME_IS_UP = 10_000  # Epochs.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", type=Path, help="a YOLOv8, YOLOv9 or YOLO11 detection checkpoint")
    add("--images", metavar="PATH", help="a folder, a video or a bag; --epochs 0 needs none")
    add("--topic", help="the bag's image topic (default: the first)")
    add(
        "--max-images",
        type=int,
        default=DEFAULT_MAX_IMAGES,
        metavar="N",
        help="use this many at most, evenly spaced (%(default)s)",
    )
    add(
        "--data",
        type=Path,
        metavar="PATH",
        help="labelled photos to score the exits on (default: agreement with the last exit)",
    )
    add(
        "--names",
        nargs="+",
        default=(),
        metavar="NAME",
        help="the classes in order, a .txt file of them, or coco (default: the checkpoint's)",
    )
    add_run_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    options, is_plain = run_options(arguments), arguments.epochs == 0
    if is_plain:
        arguments.epochs = None
    elif arguments.images is None:
        raise AnytimeYoloError("give --images to fit early exits on, or --epochs 0 for no exits")
    with training_hardware() as hardware:
        adoption = _open_inputs(arguments)
        if is_plain:
            save_plain(adoption, options.out, hardware)
        else:
            fit_exits(adoption, lambda recipe: _customise(recipe, arguments), options, hardware)


def _open_inputs(arguments: argparse.Namespace) -> Adoption:
    if arguments.max_images < 2:
        raise AnytimeYoloError(f"--max-images must be 2 or more, not {arguments.max_images}")
    silence_video_logs()
    images = None if arguments.images is None else open_source(arguments.images, arguments.topic)
    checkpoint = read_checkpoint(arguments.checkpoint)
    names = choose_class_names(checkpoint, arguments.names)
    size = _customise(Recipe(image_size=max(MIN_SIZE, checkpoint.input_size)), arguments).image_size
    logger.info(
        "%s is %s with %s, to run at %d px. The result keeps its licence%s.",
        *(checkpoint.path.name, checkpoint.model.architecture.name),
        *(counted(len(names), "class"), size),
        f": {checkpoint.licence}" if checkpoint.licence else "",
    )
    return Adoption(checkpoint, names, size, images, arguments.max_images, arguments.data)


def _customise(recipe: Recipe, arguments: argparse.Namespace) -> Recipe:
    """A budget that the user gives replaces both default ones."""
    if arguments.epochs is not None or arguments.hours is not None:
        recipe = replace(recipe, epochs=_UNTIL_TIME_IS_UP, hours=math.inf)
    return customise_recipe(recipe, arguments)
