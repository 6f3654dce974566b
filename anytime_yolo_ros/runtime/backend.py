"""What a backend must offer. It runs whole schedules, so that a GPU can do so by itself."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from anytime_yolo_ros.detections import Detections
from anytime_yolo_ros.images import Image, Letterbox, Shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.weights import Weights

Timings = dict[Piece, float]  # Seconds. The first piece's include the letterbox.


@dataclass(frozen=True)
class BackendOptions:
    weights: Weights
    cache: Cache
    threads: int = 0  # CPU threads; zero is all that the process may use.
    device: int = 0  # Which GPU.
    int8: bool = True  # Allow it, where the weights are calibrated and it is quicker.


class Pass(ABC):
    """One frame on its way through an engine."""

    def __init__(self, plan: Plan, schedule: Schedule) -> None:
        self.plan = plan
        self.schedule = schedule
        self.chunk_limit = len(plan.chunks)

    def stop(self, after_first_exit: bool = False) -> None:
        """Start no further chunk, except on the way to a first exit. Safe from any thread."""
        needs_exit = after_first_exit or self.plan.mode == "soft"
        self.chunk_limit = self.plan.exit_chunks[0] + 1 if needs_exit else 0
        self._on_stop()

    def wait(self, or_newer_than: int | None = None) -> bool:
        """Block until it is time to answer (True), or `answered` passes `or_newer_than` (False)."""
        if self.plan.mode == "soft":
            self.join()
            return True

        def is_due() -> bool:
            late = time.perf_counter() >= self.schedule.answer_by
            return late or self.ended or self.answered + 1 >= self.chunk_limit

        def has_news() -> bool:
            return or_newer_than is not None and self.answered > or_newer_than

        self._block(lambda: is_due() or has_news(), self.schedule.answer_by)
        return is_due()

    def join(self) -> None:
        """Block until the device is done with this pass, abandoned chunk and all."""
        self._block(lambda: self.ended, math.inf)

    @property
    @abstractmethod
    def answered(self) -> int:
        """The last chunk whose exit has been computed, or -1."""

    @property
    @abstractmethod
    def ended(self) -> bool: ...

    @abstractmethod
    def candidates(self, chunk: int) -> Detections:
        """An answered chunk's boxes before NMS, in input pixels. Valid until the next pass."""

    @abstractmethod
    def timings(self) -> Timings:
        """Of the pieces that ran. Ask once the pass has ended, however many have followed it."""

    @abstractmethod
    def _on_stop(self) -> None:
        """Make the device and a blocked `wait` see the new `chunk_limit`."""

    @abstractmethod
    def _block(self, condition: Callable[[], bool], until: float) -> None:
        """Return once `condition` holds or the clock passes `until`. Raises if the pass failed."""


class Engine(Protocol):
    """One plan, compiled for one input shape, with all its buffers."""

    plan: Plan
    shape: Shape
    is_solo: bool  # It takes one thread where others take several, so it has a pace of its own.

    def start(self, image: Image, letterbox: Letterbox, schedule: Schedule) -> Pass:
        """Begin a pass, behind any that hard mode abandoned on this backend. Does not block."""

    def time_pieces(self) -> Timings:
        """Run every piece and finisher once, while no pass is under way. This also warms up."""


class Backend(Protocol):
    name: str
    fingerprint: object  # All about the machine and settings that shapes engines and timings.

    def compile(self, plan: Plan, shape: Shape) -> Engine:
        """May be called while a pass of another engine is under way."""

    def close(self) -> None: ...
