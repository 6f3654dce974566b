"""From a checkpoint and unlabelled images to an anytime weights file."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from anytime_yolo_ros.data.dataset import Dataset, Sample
from anytime_yolo_ros.data.formats import load_samples
from anytime_yolo_ros.data.frames import Source
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.calibration import calibrate
from anytime_yolo_ros.evaluation.classes import relabel
from anytime_yolo_ros.evaluation.quality import measure_quality
from anytime_yolo_ros.images import SIZE_STEP
from anytime_yolo_ros.model.network import save_model
from anytime_yolo_ros.runtime.sizes import SIZE_SHARES
from anytime_yolo_ros.training.adopting.distillation import Distillation
from anytime_yolo_ros.training.adopting.exits import with_early_exits
from anytime_yolo_ros.training.adopting.frames import label_by_last_exit, save_frames, set_aside
from anytime_yolo_ros.training.checkpoints.convert import Checkpoint
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.progress import SCORE_NAMES, score_table
from anytime_yolo_ros.training.recipe import MIN_SIZE, Augmentation, Recipe
from anytime_yolo_ros.training.train import Job, RunOptions, train
from anytime_yolo_ros.weights import ModelInfo
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

DEFAULT_MAX_IMAGES = 6000
DEFAULT_MINUTES = 15
_DEFAULT_VIEWS = 22_000  # Images shown to the heads, counting repeats.
_MAX_DEFAULT_EPOCHS = 100
_FEW_IMAGES = 200


@dataclass(frozen=True)
class Adoption:
    checkpoint: Checkpoint
    class_names: list[str]
    input_size: int
    images: Source | None = None
    max_images: int = DEFAULT_MAX_IMAGES
    labels: Path | None = None  # A data set to score on.


def fit_exits(
    adoption: Adoption,
    customise: Callable[[Recipe], Recipe],
    options: RunOptions,
    hardware: Hardware,
) -> None:
    """`customise` changes the default recipe."""
    source = adoption.checkpoint.model.to(hardware.device)
    with TemporaryDirectory(prefix="anytime-yolo-") as folder:
        data = _gather(adoption, Path(folder))
        images = counted(len(data.train), "image")
        if len(data.train) < _FEW_IMAGES:
            logger.warning("With only %s, the early exits will be weak.", images)
        recipe = customise(_default_recipe(adoption.input_size, len(data.train)))
        torch.manual_seed(recipe.seed)
        model = with_early_exits(source)
        minutes = round(60 * recipe.hours, 3)
        logger.info(
            "Fitting %d early exits on %s, for %s%s.",
            *(len(model.architecture.exits) - 1, images, counted(recipe.epochs, "epoch")),
            f" or {counted(minutes, 'minute')}" if minutes < math.inf else "",
        )
        info = replace(_describe(adoption), architecture=model.architecture)
        half = adoption.checkpoint.fits_float16
        train(
            Job(model, info, data, recipe, Distillation(source, hardware), half), options, hardware
        )


def save_plain(adoption: Adoption, out: Path, hardware: Hardware) -> None:
    """The source alone. With images or labels, it is scored, so a deadline can pick its size."""
    model, info = adoption.checkpoint.model.to(hardware.device), _describe(adoption)
    if adoption.images is not None or adoption.labels:
        with TemporaryDirectory(prefix="anytime-yolo-") as folder:
            data, sizes = _gather(adoption, Path(folder)), _smaller_sizes(info.input_size)
            info = replace(info, quality=measure_quality(model, data.val, sizes, info.input_size))
            info = calibrate(model, info, data.train or data.val, data.val)
        table = score_table(info.quality, info.architecture.exits)
        logger.info("%s, in percent:\n%s", SCORE_NAMES[info.quality_source], table)
    save_model(out, model, info, adoption.checkpoint.fits_float16)
    logger.info("Wrote %s, with no early exits.", out)


def _gather(adoption: Adoption, folder: Path) -> Dataset:
    names, size = adoption.class_names, adoption.input_size
    labelled = _load_labelled(adoption.labels, names) if adoption.labels else []
    frames = []
    if adoption.images is not None:
        frames = save_frames(adoption.images, adoption.max_images, size, folder)
    if labelled:
        return Dataset(names, frames, labelled)
    frames, aside = set_aside(frames)
    return Dataset(names, frames, label_by_last_exit(adoption.checkpoint.model, aside, size))


def _load_labelled(path: Path, class_names: list[str]) -> list[Sample]:
    data_names, samples = load_samples(path)
    samples = relabel(samples, data_names, class_names)
    if all(sample.ignored.all() for sample in samples):
        raise AnytimeYoloError(f"{path} has no boxes to score against; leave out --data")
    return samples


def _describe(adoption: Adoption) -> ModelInfo:
    checkpoint = adoption.checkpoint
    facts = {"name": checkpoint.path.name, "sha256": checkpoint.sha256}
    return ModelInfo(
        checkpoint.model.architecture,
        adoption.class_names,
        adoption.input_size,
        quality_source="labels" if adoption.labels else "agreement",
        origin={"command": "adopt", "checkpoint": facts, "licence": checkpoint.licence},
    )


def _default_recipe(input_size: int, image_count: int) -> Recipe:
    return Recipe(
        epochs=min(_MAX_DEFAULT_EPOCHS, math.ceil(_DEFAULT_VIEWS / image_count)),
        hours=DEFAULT_MINUTES / 60,
        batch_size=8,
        image_size=input_size,
        smallest_size=_smaller_sizes(input_size)[0],
        grow_until=0,
        learning_rate=0.005,
        warmup=0.01,
        # The teacher labels anything, so there is little to overfit. Mosaics cut up large objects.
        augmentation=Augmentation(mosaic=0.1, scale=0.25),
    )


def _smaller_sizes(input_size: int) -> list[int]:
    return [
        max(MIN_SIZE, round(share * input_size / SIZE_STEP) * SIZE_STEP) for share in SIZE_SHARES
    ]
