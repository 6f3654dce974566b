"""The chunk loop of every backend that the CPU drives."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from anytime_yolo_ros.architecture import Exit
from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, Detections, HeadOutput, decode
from anytime_yolo_ros.images import Image, Letterbox, Shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import Pass, Timings
from anytime_yolo_ros.runtime.schedule import Schedule


class HostBackend:
    def __init__(self) -> None:
        # Hard mode's passes run here, so that the caller is free to leave in mid-chunk.
        self.worker = ThreadPoolExecutor(1, thread_name_prefix="anytime_yolo_chunks")

    def close(self) -> None:
        self.worker.shutdown()


class HostEngine(ABC):
    def __init__(self, backend: HostBackend, plan: Plan, shape: Shape) -> None:
        self.plan = plan
        self.shape = shape
        self.is_solo = False
        self._worker = backend.worker

    @abstractmethod
    def load(self, image: Image, letterbox: Letterbox) -> None: ...

    @abstractmethod
    def run(self, piece: Piece, confidence: float) -> None:
        """Its heads need give boxes only in the cells that score above `confidence`."""

    @abstractmethod
    def head_output(self, at: int) -> HeadOutput: ...

    def candidates(self, exit: Exit, confidence: float) -> Detections:
        return decode([self.head_output(at) for at in exit], confidence)

    def start(self, image: Image, letterbox: Letterbox, schedule: Schedule) -> Pass:
        started = _HostPass(self, image, letterbox, schedule)
        if self.plan.mode == "hard":
            self._worker.submit(started.run)
        return started

    def time_pieces(self) -> Timings:
        timings = {}
        for piece in (*self.plan.pieces, *filter(None, self.plan.finishers)):
            began = time.perf_counter()
            self.run(piece, DEFAULT_CONFIDENCE)
            timings[piece] = time.perf_counter() - began
        return timings


class _HostPass(Pass):
    def __init__(
        self, engine: HostEngine, image: Image, letterbox: Letterbox, schedule: Schedule
    ) -> None:
        super().__init__(engine.plan, schedule)
        self._engine = engine
        self._input: tuple[Image, Letterbox] | None = image, letterbox
        self._answered = -1
        self._ended = False
        self._failure: BaseException | None = None
        self._timings: Timings = {}
        self._awaited: Callable[[], bool] | None = None
        self._wake = threading.Event()

    @property
    def answered(self) -> int:
        return self._answered

    @property
    def ended(self) -> bool:
        return self._ended

    def candidates(self, chunk: int) -> Detections:
        return self._engine.candidates(self.plan.chunks[chunk].exit or (), self.schedule.confidence)

    def timings(self) -> Timings:
        return self._timings

    def run(self) -> None:
        try:
            self._run_chunks()
        except BaseException as failure:  # Raised again in the thread that waits.
            self._failure = failure
        self._ended = True
        self._wake.set()

    def _run_chunks(self) -> None:
        plan, done = self.plan, 0
        now = time.perf_counter()
        while done < self.chunk_limit and now <= self.schedule.latest_starts[done]:
            if self._input:
                self._engine.load(*self._input)
                self._input = None  # A pass is kept until the next, and a frame may be large.
            now = self._run_timed(plan.pieces[done], now)
            if plan.chunks[done].exit and not plan.finishers[done]:
                self._answered = done
                # Waking the caller for nothing would take a core from us.
                if (awaited := self._awaited) and awaited():
                    self._wake.set()
            done += 1
        if done and (finisher := plan.finishers[done - 1]):
            self._run_timed(finisher, now)
            self._answered = done - 1

    def _run_timed(self, piece: Piece, began: float) -> float:
        self._engine.run(piece, self.schedule.confidence)
        now = time.perf_counter()
        self._timings[piece] = now - began
        return now

    def _on_stop(self) -> None:
        self._wake.set()

    def _block(self, condition: Callable[[], bool], until: float) -> None:
        if self.plan.mode == "soft" and not self._ended:
            self.run()  # The caller waits for the end anyway, so save the change of thread.
        self._awaited = condition
        while not condition() and (remaining := until - time.perf_counter()) > 0:
            self._wake.wait(None if math.isinf(remaining) else min(remaining, 3600))
            self._wake.clear()
        self._awaited = None  # It refers to this pass, and such a cycle would keep the engine.
        if self._failure:
            failure, self._failure = self._failure, None
            raise failure
