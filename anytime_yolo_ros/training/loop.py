"""The one training loop. It knows nothing of files, validation or progress bars."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.training.batches import Batch, Batches, Request
from anytime_yolo_ros.training.dense_gradients import dense_gradients
from anytime_yolo_ros.training.depthwise import quick_depthwise
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.loss import LOSS_NAMES
from anytime_yolo_ros.training.objective import Objective
from anytime_yolo_ros.training.optimization import Optimization
from anytime_yolo_ros.training.recipe import Recipe
from anytime_yolo_ros.training.replay import replayed_passes
from anytime_yolo_ros.training.statistics import Statistics

_MAX_SKIPPED_IN_A_ROW = 20
_LOSS_WINDOW = 50


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    epoch: float = 0.0
    seconds: float = 0.0
    progress: float = 0.0  # Share of the run that is done.
    losses: tuple[float, ...] = (0.0,) * len(LOSS_NAMES)  # Running means.
    skipped: int = 0  # Steps that were not finite.


class Loop:
    """Trains the parameters that require gradients. A module with none of those is frozen."""

    def __init__(
        self,
        model: AnytimeYolo,
        objective: Objective,
        batches: Batches,
        recipe: Recipe,
        hardware: Hardware,
    ) -> None:
        self._model = model.to(hardware.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._objective = objective
        self._batches = batches
        self._recipe = recipe
        self._hardware = hardware
        self._total_steps = recipe.epochs * batches.steps_per_epoch
        self._optimization = Optimization(model, recipe, hardware.fast_dtype)
        self._skipped_in_a_row = 0
        self.position = Position()
        for module in model.modules():
            module.training = not _is_frozen(module)
        self._statistics = Statistics(model)

    @property
    def average(self) -> AnytimeYolo:
        """The running average of the weights, which is what gets scored and saved."""
        return self._optimization.average

    def steps(self, workers: int = 0) -> Iterator[Position]:
        """Train to the end of the budget. Time spent between the steps counts towards it."""
        if self.position.progress >= 1:
            return
        started = time.monotonic() - self.position.seconds
        model = self._model
        with quick_depthwise(model), dense_gradients(model), replayed_passes(model):
            for batch in self._batches.stream(self._requests(), workers):
                self._record(self._step(batch))
                self._advance(time.monotonic() - started)
                yield self.position
                if self.position.progress >= 1:
                    return

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self._model.state_dict(),
            "optimization": self._optimization.state_dict(),
            "position": asdict(self.position),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        self._optimization.load_state_dict(state["optimization"])
        self.position = Position(**state["position"])

    def _requests(self) -> Iterator[Request]:
        for step in count(self.position.step):
            yield Request(step, max(step / self._total_steps, self.position.progress))

    def _step(self, batch: Batch) -> Tensor | None:
        """The step's losses, or None if it was not finite and so changed nothing."""
        hardware, position = self._hardware, self.position
        if position.progress >= self._recipe.fixed_statistics_from:
            self._statistics.fix(hardware)
        self._statistics.begin_step(position.step)
        images = batch.images.permute(0, 3, 1, 2).to(hardware.fast_dtype).div_(255)
        with hardware.autocast():
            losses = self._objective(self._model, images, batch.labels, self._recipe, position.step)
        if losses.requires_grad:
            (losses.sum() * self._recipe.gradient_scale).backward()
        # Statistics can overflow under a finite loss. This way, every process hears of it.
        losses = losses.detach().float().where(self._statistics.are_finite(), math.nan)
        hardware.average_gradients(self._optimization.parameters, losses)
        if self._optimization.step(position.step, position.progress, losses):
            return losses
        self._statistics.undo_step()
        return None

    def _record(self, losses: Tensor | None) -> None:
        position = self.position
        if losses is None:
            position.skipped += 1
            self._skipped_in_a_row += 1
            return
        self._skipped_in_a_row = 0
        window = min(position.step - position.skipped + 1, _LOSS_WINDOW)
        pairs = zip(position.losses, losses.tolist(), strict=True)
        position.losses = tuple(mean + (loss - mean) / window for mean, loss in pairs)

    def _advance(self, seconds: float) -> None:
        position = self.position
        position.step += 1
        position.epoch = position.step / self._batches.steps_per_epoch
        position.seconds = seconds
        spent = max(position.step / self._total_steps, seconds / 3600 / self._recipe.hours)
        position.progress = self._hardware.ask_leader(lambda: min(1.0, spent))
        learnt_nothing = position.progress >= 1 and position.skipped == position.step
        if learnt_nothing or self._skipped_in_a_row >= _MAX_SKIPPED_IN_A_ROW:
            raise AnytimeYoloError("the loss is not finite; restart with a lower learning_rate")


def _is_frozen(module: nn.Module) -> bool:
    return not any(weight.requires_grad for weight in module.parameters())
