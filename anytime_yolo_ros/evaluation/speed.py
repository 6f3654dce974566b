"""Timing a detector on this machine. Whatever is compared takes turns within one run."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE
from anytime_yolo_ros.images import Image, Letterbox, input_shape
from anytime_yolo_ros.planning.plan import Chunk, Plan
from anytime_yolo_ros.runtime.backend import Backend, Engine
from anytime_yolo_ros.runtime.detector import Detector
from anytime_yolo_ros.runtime.schedule import Schedule

_BURST = 10


@dataclass(frozen=True)
class Spread:
    median_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Spread":
        median, p99 = np.percentile(seconds, [50, 99]) * 1000
        return cls(float(median), float(p99))


@dataclass(frozen=True)
class DeadlineRecord:
    deadline_ms: float
    on_time: float  # The share of frames with an exit's answer by the deadline.
    usual_size: int
    usual_exit: str | None


def time_in_turns(rivals: Mapping[str, Callable[[], object]], frames: int) -> dict[str, Spread]:
    """Short bursts, each after one untimed call that takes the cores over from the last rival."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(max(1, frames // _BURST)):
        for name, call in rivals.items():
            call()
            for _ in range(_BURST):
                began = time.perf_counter()
                call()
                seconds[name].append(time.perf_counter() - began)
    return {name: Spread.of(measured) for name, measured in seconds.items()}


def time_network(
    backend: Backend, plans: Mapping[str, Plan], frame: Image, frames: int
) -> dict[str, Spread]:
    """Each plan run to its end, and under "one piece" the same network with no borders.

    The frame is resized beforehand and no boxes are decoded, so that neither dilutes the ratio.
    """
    first = next(iter(plans.values()))
    whole = replace(first, mode="soft", chunks=(Chunk(first.blocks, first.exits[-1]),))
    shape = input_shape(frame.shape[:2], first.input_size)
    canvas = np.empty((*shape, 3), np.uint8)
    Letterbox.fit(frame.shape[:2], shape).draw(frame, canvas)

    def run_to_end(engine: Engine) -> None:
        schedule = Schedule.first_chunks(engine.plan, len(engine.plan.chunks), DEFAULT_CONFIDENCE)
        engine.start(canvas, Letterbox.fit(shape, shape), schedule).wait()

    rivals = {"one piece": whole, **plans}
    return time_in_turns(
        {name: partial(run_to_end, backend.compile(plan, shape)) for name, plan in rivals.items()},
        frames,
    )


def meet_deadline(
    detector: Detector, frame: Image, deadline_ms: float, frames: int
) -> DeadlineRecord:
    results = [detector.detect(frame, deadline_ms) for _ in range(frames)]
    on_time = sum(not result.late and result.exit is not None for result in results) / frames
    [(usual, _)] = Counter((result.input_size, result.exit) for result in results).most_common(1)
    return DeadlineRecord(deadline_ms, on_time, *usual)


def time_interrupts(
    detector: Detector, frame: Image, earliest_ms: float, latest_ms: float, frames: int
) -> Spread | None:
    """From `interrupt()` in another thread to the answer. None if no call met a frame."""
    reached_at: list[float] = []

    def interrupt() -> None:
        now = time.perf_counter()
        if detector.interrupt():
            reached_at.append(now)

    delays = []
    for after_ms in np.random.default_rng(0).uniform(earliest_ms, latest_ms, frames):
        timer = threading.Timer(after_ms / 1000, interrupt)
        timer.start()
        detector.detect(frame)
        answered_at = time.perf_counter()
        timer.join()
        if reached_at:
            delays.append(answered_at - reached_at.pop())
        detector.detect(frame)  # Leaves no abandoned chunk for the next frame to wait out.
    return Spread.of(delays) if delays else None
