"""The Python interface."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast, get_args

import numpy as np

from anytime_yolo_ros.architecture import Exit, exit_name
from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, DEFAULT_IOU
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import Image, Shape, check_image, check_input_size, check_shape
from anytime_yolo_ros.planning.plan import Mode, Profile
from anytime_yolo_ros.runtime.arguments import as_count, as_fraction, as_names, as_number
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import start_backend
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.filters import BoxFilter
from anytime_yolo_ros.runtime.repertoire import USUAL_FRAME, Repertoire
from anytime_yolo_ros.runtime.result import Result
from anytime_yolo_ros.runtime.runner import Frame, Runner
from anytime_yolo_ros.runtime.sizes import PlanRequest, pinned_plans
from anytime_yolo_ros.runtime.startup import sample_frame, start_up
from anytime_yolo_ros.runtime.stop import StopToken
from anytime_yolo_ros.weights import Weights
from anytime_yolo_ros.wording import counted

DEFAULT_MIN_QUALITY = 0.3
_WARM_UP_FRAMES = 5


class Detector:
    """Finds objects by a deadline. Make one with `Detector.load`."""

    def __init__(
        self, weights: Weights, repertoire: Repertoire, profile: Profile, box_filter: BoxFilter
    ) -> None:
        self.weights = weights
        self.class_names = list(weights.info.class_names)
        self.backend = repertoire.backend.name
        self.plans = repertoire.plans
        self.mode = self.plans[repertoire.full_size].mode
        self.profile = profile
        self._filter = box_filter
        self._repertoire = repertoire
        self._runner = Runner(repertoire, weights.info.quality)
        self._open_frames: list[StopToken] = []
        # Real frames, so that the first deadline meets a known pace and no first-call costs.
        photo = sample_frame()
        for _ in range(_WARM_UP_FRAMES):
            self.detect(photo)

    @classmethod
    def load(
        cls,
        weights: str | Path | None = None,
        backend: str = "auto",
        mode: str = "soft",
        confidence: float = DEFAULT_CONFIDENCE,
        image_size: int | None = None,
        *,
        iou: float = DEFAULT_IOU,
        classes: Iterable[str] = (),
        min_quality: float = DEFAULT_MIN_QUALITY,
        adapt_size: bool = True,
        plan: str | Path | None = None,
        threads: int = 0,
        device: int = 0,
        int8: bool = True,
        any_shape: bool = True,
    ) -> "Detector":
        """Open a weights file, or the shipped model, and get ready for the first frame."""
        opened = Weights.open(weights)
        confidence, iou = as_fraction("confidence", confidence), as_fraction("iou", iou)
        box_filter = BoxFilter(tuple(opened.info.class_names), confidence, iou, as_names(classes))
        min_quality = as_fraction("min_quality", min_quality)
        if mode not in get_args(Mode):
            raise AnytimeYoloError(f"unknown mode {mode!r}; choose from soft, hard")
        threads, device = as_count("threads", threads), as_count("device", device)
        pinned = pinned_plans(plan, opened, mode, image_size) if plan else {}
        if image_size is None:
            image_size = max(pinned, default=opened.info.input_size)
        elif isinstance(image_size, np.integer):
            image_size = int(image_size)
        check_input_size(image_size)

        request = PlanRequest(
            opened.info, image_size, cast(Mode, mode), min_quality, adapt_size, pinned, any_shape
        )
        options = BackendOptions(opened, Cache(opened.sha256), threads, device, int8)
        repertoire, profile = start_backend(
            backend, options, lambda chosen: start_up(chosen, options.cache, request)
        )
        return cls(opened, repertoire, profile, box_filter)

    def detect(
        self,
        image: Image,
        deadline_ms: float | None = None,
        *,
        started: float | None = None,
        stop: StopToken | None = None,
        on_exit: Callable[[Result], None] | None = None,
    ) -> Result:
        """The best detections in an H×W×3 RGB image that the deadline or an interrupt allows.

        The deadline counts from `started`, a `time.perf_counter()` reading, or else from now.
        In hard mode `on_exit` is called, in this thread, with each exit on the way to the answer.
        """
        called = time.perf_counter()
        check_image(image)
        budget = math.inf
        if deadline_ms is not None:
            budget = max(as_number("deadline_ms", deadline_ms), 0.0) / 1000

        stop = stop or StopToken()
        self._open_frames.append(stop)
        try:
            if budget == math.inf:
                self._prepare_full_size(image)
                called = time.perf_counter()  # Compiling is no part of a frame's latency.
            started = called if started is None else as_number("started", started)
            frame = Frame(image, self._filter, started, started + budget, stop, on_exit)
            return self._runner.run(frame)
        finally:
            stop.close()
            self._open_frames.remove(stop)

    def interrupt(self) -> bool:
        """From any thread, end the frame in flight and never the next. False if there is none."""
        if frame := self._runner.in_flight:
            return frame.stop.request()
        return any(stop.request() for stop in self._open_frames[:1])  # About to take its turn.

    def prepare(self, height: int, width: int) -> None:
        """Compile and warm up for a frame shape. Other threads' frames go on meanwhile."""
        check_shape(height, width)
        self._repertoire.prepare((height, width), self.plans)

    def is_prepared(self, height: int, width: int) -> bool:
        return self._repertoire.is_prepared((height, width), self.plans)

    def settle_on(self, shapes: Sequence[Shape]) -> None:
        """Say which frame shapes to expect, which frees the engines from `load` that none uses."""
        if not shapes or any(np.shape(shape) != (2,) for shape in shapes):
            raise AnytimeYoloError(f"settle_on needs a list of (height, width), not {shapes!r}")
        for height, width in shapes:
            check_shape(height, width)
        self._runner.forget_passes()
        self._repertoire.settle_on(shapes)

    def detect_all_exits(self, image: Image) -> list[Result]:
        """What each exit of the full-size plan answers, earliest first."""
        check_image(image)
        self._prepare_full_size(image)
        chunks = self.plans[self._repertoire.full_size].exit_chunks
        return [self._runner.run_to_chunk(Frame(image, self._filter), chunk) for chunk in chunks]

    def expected_times_ms(self) -> dict[int, list[tuple[Exit, float]]]:
        """By input size, how long each exit's answer takes on a 4:3 frame at the present pace."""
        times: dict[int, list[tuple[Exit, float]]] = {size: [] for size in self.plans}
        for option in sorted(self._repertoire.options(USUAL_FRAME), key=lambda one: one.chunk):
            plan = option.prepared.engine.plan
            seconds = option.seconds * option.prepared.pace.slowdown + self._runner.wrap_up.seconds
            times[plan.input_size].append((plan.chunks[option.chunk].exit or (), 1000 * seconds))
        return times

    def describe(self) -> str:
        plan = self.plans[self._repertoire.full_size]
        return (
            f"{self.weights.path.name} (sha256 {self.weights.sha256[:12]}) on {self.backend}, "
            f"{self.mode} mode, sizes {' '.join(map(str, self.plans))}, "
            f"{counted(len(plan.chunks), 'chunk')}, exits {' '.join(map(exit_name, plan.exits))}, "
            f"quality by {self.weights.info.quality_source}"
        )

    def close(self) -> None:
        """Wait for the frames under way and let go of the backend. Later frames are refused."""
        self._repertoire.turns.close(self._repertoire.backend.close)

    @property
    def stuck_s(self) -> float:
        """How long a pass that hard mode abandoned had been running when the latest frame came."""
        return self._runner.stuck_s

    @property
    def confidence(self) -> float:
        return self._filter.confidence

    @confidence.setter
    def confidence(self, value: float) -> None:
        self._filter = replace(self._filter, confidence=as_fraction("confidence", value))

    @property
    def iou(self) -> float:
        return self._filter.iou

    @iou.setter
    def iou(self, value: float) -> None:
        self._filter = replace(self._filter, iou=as_fraction("iou", value))

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes to report. Empty means all."""
        return self._filter.classes

    @classes.setter
    def classes(self, names: Iterable[str]) -> None:
        self._filter = replace(self._filter, classes=as_names(names))

    def _prepare_full_size(self, image: Image) -> None:
        self._repertoire.prepare(image.shape[:2], [self._repertoire.full_size])
