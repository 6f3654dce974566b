"""Holding a new engine to the reference, on the GPU that it is going to run on."""

import math
import time
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, Detections, decode
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import Image, Letterbox, Shape
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.gpu.passes import Built, GpuPass, Lane
from anytime_yolo_ros.runtime.schedule import Schedule

_COMPARED = 50
_AGREEING_SHARE = 0.9
_LOGIT_TOLERANCE = 0.5
_BOX_TOLERANCE_PIXELS, _BOX_TOLERANCE_SHARE = 3.0, 0.02
_AMPLE_SECONDS = 600.0
_CLOCK_PAUSE_SECONDS, _CLOCK_TOLERANCE = 0.02, 0.05


class _Sample(NamedTuple):
    photo: Image
    letterbox: Letterbox
    cells: dict[int, Detections]  # All that each head of the reference sees.


class SelfCheck:
    def __init__(self, options: BackendOptions, built: Built, shape: Shape) -> None:
        self._built = built
        self._plan = built.plan
        self._lane = Lane()  # One of its own, since frames may be under way.
        # They take turns, so that what the last pass left in a buffer is never the right answer.
        self._samples = cycle(_samples(options, built.plan, shape))

    def run(self) -> None:
        """Stop at every border by the clock, and once by a request. Raises what is wrong."""
        for index, chunk in enumerate(self._plan.chunks):
            if chunk.exit:
                sample = next(self._samples)
                self._verify(self._start(sample, index + 1), sample, index, "the clock")
        sample = next(self._samples)
        stopped = self._start(sample, len(self._plan.chunks))
        stopped.stop(after_first_exit=True)
        self._verify(stopped, sample, self._plan.exit_chunks[0], "a request")
        self._verify_clock()

    def _start(self, sample: _Sample, count: int) -> GpuPass:
        now = time.perf_counter()
        starts = tuple(now + _AMPLE_SECONDS * (i < count) for i in range(len(self._plan.chunks)))
        # With no threshold there are boxes to compare, whatever the classes are.
        schedule = Schedule(starts, math.inf, confidence=0.0)
        return GpuPass(self._built, self._lane, sample.photo, sample.letterbox, schedule)

    def _verify(self, run: GpuPass, sample: _Sample, chunk: int, stopped_by: str) -> None:
        run.join()
        if run.answered != chunk:
            _fail(
                f"{stopped_by} should have stopped it after chunk {chunk}, "
                f"and it answered after chunk {run.answered}"
            )
        exit = self._plan.chunks[chunk].exit or ()
        if not agrees(run.candidates(chunk), Detections.join([sample.cells[at] for at in exit])):
            _fail(f"exit {exit_name(exit)} differs from the reference")

    def _verify_clock(self) -> None:
        """Deadlines rest on a counter whose rate NVIDIA does not promise."""
        before, first, after = self._read_clock()
        time.sleep(_CLOCK_PAUSE_SECONDS)
        later_before, second, later_after = self._read_clock()
        least, most = later_before - after, later_after - before
        if not (1 - _CLOCK_TOLERANCE) * least <= second - first <= (1 + _CLOCK_TOLERANCE) * most:
            _fail("its clock does not count nanoseconds")

    def _read_clock(self) -> tuple[int, int, int]:
        """The GPU's time, between two of the host's."""
        before = time.perf_counter_ns()
        self._start(next(self._samples), 1).join()
        return before, self._built.mailbox.report.stamps[0], time.perf_counter_ns()


def _samples(options: BackendOptions, plan: Plan, shape: Shape) -> Iterator[_Sample]:
    from anytime_yolo_ros.runtime.backends.torch_reference import TorchBackend

    heads = tuple({at for exit in plan.exits for at in exit})
    reference = TorchBackend(options).compile(plan, shape)
    for photo in map(read_photo, bundled_photos()[:2]):
        letterbox = Letterbox.fit(photo.shape[:2], shape)
        reference.load(photo, letterbox)
        reference.run(Piece(plan.blocks, heads), confidence=0.0)
        cells = {at: decode([reference.head_output(at)], 0.0, math.prod(shape)) for at in heads}
        yield _Sample(photo, letterbox, cells)


def _fail(cause: str) -> NoReturn:
    raise AnytimeYoloError(f"the GPU failed its self-check: {cause}")


def agrees(found: Detections, every_cell: Detections) -> bool:
    """Whether the best candidates are cells of the reference, up to float16's rounding."""
    best = found[np.argsort(-found.scores)[:_COMPARED]]
    logits, expected = _logits(best), _logits(every_cell)
    if not len(best) or abs(logits.max() - expected.max()) > _LOGIT_TOLERANCE:
        return False
    sizes = (best.boxes[:, 2:] - best.boxes[:, :2]).max(axis=1, keepdims=True)
    box_errors = np.abs(best.boxes[:, None] - every_cell.boxes).max(axis=2)
    # Among the classes of a cell that shows nothing, rounding picks the winner.
    is_faint = every_cell.scores < DEFAULT_CONFIDENCE
    matches = (
        (box_errors < _BOX_TOLERANCE_PIXELS + _BOX_TOLERANCE_SHARE * sizes)
        & (np.abs(logits[:, None] - expected) < _LOGIT_TOLERANCE)
        & (is_faint | (best.class_ids[:, None] == every_cell.class_ids))
    )
    return bool(matches.any(axis=1).mean() >= _AGREEING_SHARE)


def _logits(detections: Detections) -> NDArray[np.float64]:
    scores = detections.scores.astype(np.float64).clip(1e-9, 1 - 1e-4)
    return np.log(scores / (1 - scores))
