"""`anytime-yolo train`: labelled photos in, a weights file that is ready for the node out."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from anytime_yolo_ros.data.formats import load_dataset
from anytime_yolo_ros.data.summary import class_table
from anytime_yolo_ros.training.hardware import training_hardware
from anytime_yolo_ros.training.labelled import SMALL_DATA_SET, labelled_job
from anytime_yolo_ros.training.recipe import Recipe
from anytime_yolo_ros.training.recipe_files import PRESETS, load_recipe
from anytime_yolo_ros.training.train import RunOptions, train
from anytime_yolo_ros.variants import HEAD_STYLES, VARIANTS

logger = logging.getLogger(__name__)

_RECIPE_ARGUMENTS = ("epochs", "hours", "batch_size", "image_size", "seed")
_NETWORK_ARGUMENTS = ("variant", "sub_exits", "heads")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data", required=True, metavar="PATH", help="a COCO, YOLO or Pascal VOC export"
    )
    add_run_arguments(parser)
    network = parser.add_argument_group("network", "By default, that of --init.")
    network.add_argument(
        "--init",
        metavar="WEIGHTS",
        help="weights to start from, or `none` "
        f"(default: the shipped model for up to {SMALL_DATA_SET:,} photos)",
    )
    network.add_argument(
        "--architecture", dest="variant", choices=VARIANTS, help="(default: gelan-t-transposed)"
    )
    network.add_argument("--sub-exits", type=int, choices=(3, 9, 15), help="(default: 15)")
    network.add_argument("--heads", choices=HEAD_STYLES, help="(default: light)")


def run(arguments: argparse.Namespace) -> None:
    options = run_options(arguments)
    seed = customise_recipe(Recipe(), arguments).seed
    with training_hardware() as hardware:
        data = load_dataset(arguments.data, seed)
        logger.info("%s", class_table(data))
        job = labelled_job(
            data,
            arguments.init,
            _given(arguments, _NETWORK_ARGUMENTS),
            lambda recipe: customise_recipe(recipe, arguments),
        )
        train(job, options, hardware)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    """The arguments of every command that trains."""
    parser.add_argument(
        "--out", required=True, type=Path, metavar="FILE", help="the .safetensors file to write"
    )
    recipe = parser.add_argument_group("recipe", "The other options win over --recipe.")
    recipe.add_argument("--recipe", help=f"a YAML file, or a preset: {', '.join(PRESETS)}")
    recipe.add_argument("--epochs", type=int, metavar="N", help="passes over the photos")
    recipe.add_argument("--hours", type=float, help="fit the schedule into this time")
    recipe.add_argument("--batch-size", type=int, metavar="N", help="over all processes")
    recipe.add_argument("--image-size", type=int, metavar="PX", help="a multiple of 32")
    recipe.add_argument("--seed", type=int, metavar="N", help="(default: 0)")
    running = parser.add_argument_group("running")
    running.add_argument("--restart", action="store_true", help="discard an unfinished run")
    running.add_argument("--cache", action="store_true", help="keep decoded photos in memory")
    running.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="processes that prepare batches (default: none on a CPU, up to 16 for a GPU)",
    )


def run_options(arguments: argparse.Namespace) -> RunOptions:
    out = arguments.out.expanduser()
    return RunOptions(out, arguments.restart, arguments.cache, arguments.workers)


def customise_recipe(recipe: Recipe, arguments: argparse.Namespace) -> Recipe:
    """`recipe`, changed by --recipe and then by the other options."""
    if arguments.recipe:
        recipe = load_recipe(arguments.recipe, recipe)
    return replace(recipe, **_given(arguments, _RECIPE_ARGUMENTS))


def _given(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}
