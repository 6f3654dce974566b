"""Training batches. Each depends only on the seed and its request, so a run resumes exactly."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, default_collate

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import SIZE_STEP
from anytime_yolo_ros.training.augment import Labelled, augment
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.photos import Photos
from anytime_yolo_ros.training.recipe import Recipe


class Request(NamedTuple):
    step: int
    progress: float  # Share of the run that is done.


class Batch(NamedTuple):
    images: Tensor  # N×H×W×3 uint8.
    labels: Tensor  # M×6: x0, y0, x1, y1, class, index of the image.


class Batches:
    """One process's share of each step's batch."""

    def __init__(
        self, samples: list[Sample], recipe: Recipe, hardware: Hardware, cache: bool = False
    ) -> None:
        if recipe.batch_size < hardware.processes:
            raise AnytimeYoloError(
                f"a batch of {recipe.batch_size} cannot be shared by {hardware.processes} processes"
            )
        self.steps_per_epoch = len(samples) / recipe.batch_size
        self._slots = range(hardware.rank, recipe.batch_size, hardware.processes)
        self._device = hardware.device
        self._recipe = recipe
        largest_zoom = math.ceil(recipe.image_size * (1 + recipe.augmentation.scale))
        self._photos = Photos(samples, largest_zoom, cache)

    def make(self, request: Request) -> Batch:
        recipe, photos = self._recipe, self._photos
        size = _image_size(recipe, request)
        settings = recipe.augmentation
        if request.progress >= recipe.plain_from:
            settings = replace(settings, mosaic=0, mixup=0)

        random = np.random.default_rng([recipe.seed, request.step, self._slots.start + 1])

        def another() -> Labelled:
            return photos[int(random.integers(len(photos)))]

        images, labels = [], []
        for index, slot in enumerate(self._slots):
            epoch, place = divmod(request.step * recipe.batch_size + slot, len(photos))
            first = photos[_shuffled(len(photos), recipe.seed, epoch)[place]]
            image, rows = augment(first, another, size, settings, random)
            images.append(torch.from_numpy(image))
            labels.append(np.pad(rows, ((0, 0), (0, 1)), constant_values=index))
        # In a worker, this stacks straight into shared memory.
        return Batch(default_collate(images), torch.from_numpy(np.concatenate(labels)))

    def stream(self, requests: Iterable[Request], workers: int) -> Iterator[Batch]:
        """The requests' batches, on the device. Workers take requests a few steps ahead."""
        device = self._device
        loader = DataLoader(
            _ErrorsAsValues(self),
            batch_size=None,
            sampler=requests,
            num_workers=workers,
            pin_memory=device.type == "cuda",
            multiprocessing_context="fork" if workers else None,  # So that they share the cache.
            worker_init_fn=_use_one_thread,
        )
        for batch in loader:
            if isinstance(batch, AnytimeYoloError):
                raise batch
            yield Batch(*(part.to(device, non_blocking=True) for part in batch))


@dataclass
class _ErrorsAsValues(Dataset[Batch | AnytimeYoloError]):
    """torch would bury a worker's one-line error in a traceback."""

    batches: Batches

    def __getitem__(self, request: Request) -> Batch | AnytimeYoloError:
        try:
            return self.batches.make(request)
        except AnytimeYoloError as error:
            return error


def _use_one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch, count]).permutation(count)


def _image_size(recipe: Recipe, request: Request) -> int:
    """Mostly the size that the run has grown to, and sometimes a smaller one, for deadlines."""
    random = np.random.default_rng([recipe.seed, request.step])
    grown = min(1.0, request.progress / recipe.grow_until) if recipe.grow_until else 1.0
    smallest = min(recipe.smallest_size, recipe.image_size) // SIZE_STEP
    largest = max(smallest, int(recipe.image_size * (1 + grown) / 2) // SIZE_STEP)
    steps = largest if random.random() < 0.5 else int(random.integers(smallest, largest + 1))
    return steps * SIZE_STEP
