"""One frame's way through an engine: choose, schedule, wait, answer, and learn what it cost."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.detections import Detections
from anytime_yolo_ros.images import Image
from anytime_yolo_ros.runtime.backend import Pass
from anytime_yolo_ros.runtime.costs import Reserve
from anytime_yolo_ros.runtime.deadlines import choose_option, make_schedule
from anytime_yolo_ros.runtime.filters import BoxFilter
from anytime_yolo_ros.runtime.repertoire import Option, Prepared, Repertoire
from anytime_yolo_ros.runtime.result import Reason, Result
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.runtime.stop import StopToken
from anytime_yolo_ros.weights import QualityTable


@dataclass(frozen=True)
class Frame:
    image: Image
    filter: BoxFilter
    started: float = field(default_factory=time.perf_counter)
    deadline: float = math.inf
    stop: StopToken = field(default_factory=StopToken)
    on_exit: Callable[[Result], None] | None = None


class _Started(NamedTuple):
    run: Pass
    prepared: Prepared
    at: float


class Runner:
    def __init__(self, repertoire: Repertoire, quality: QualityTable) -> None:
        self.wrap_up = Reserve()  # From the end of a pass to its Result.
        self.in_flight: Frame | None = None
        self.stuck_s = 0.0
        self._repertoire = repertoire
        self._quality = quality
        self._is_hard = repertoire.plans[repertoire.full_size].mode == "hard"
        self._warm: Prepared | None = None
        self._unlearned: deque[_Started] = deque()

    def run(self, frame: Frame) -> Result:
        turns = self._repertoire.turns
        turn = turns.turn()
        if self._is_hard:  # It answers on time and on a stop even while it waits.
            frame.stop.listen(lambda _: turns.wake())
            turn = turns.turn(frame.deadline - self.wrap_up.seconds, frame.stop.is_urgent)
        with turn as has_turn:
            if not has_turn:
                return self._result(frame, self._options(frame)[0], None, -1)
            self.in_flight = frame
            try:
                return self._run_in_turn(frame)
            finally:
                self.in_flight = None

    def run_to_chunk(self, frame: Frame, chunk: int) -> Result:
        """Run the full size up to one chunk's exit, however long that takes."""
        option = self._options(frame)[0]
        engine = option.prepared.engine
        schedule = Schedule.first_chunks(engine.plan, chunk + 1, frame.filter.confidence)
        with self._repertoire.turns.idle_device():
            run = engine.start(frame.image, option.letterbox, schedule)
            self._repertoire.turns.latest_pass = run
            run.join()
            return self._result(frame, option, run, run.answered)

    def forget_passes(self) -> None:
        """Let go of the engine that ran last, so that a later frame need not free it."""
        with self._repertoire.turns.turn():
            self._learn_from_ended_passes()
            if not self._unlearned:  # Or else hard mode's abandoned chunk is still running.
                self._warm = self._repertoire.turns.latest_pass = None

    def _options(self, frame: Frame) -> list[Option]:
        return self._repertoire.options(frame.image.shape[:2])

    def _run_in_turn(self, frame: Frame) -> Result:
        self._learn_from_ended_passes()
        was_stopped = frame.stop.requested
        answer_by = frame.deadline - self.wrap_up.seconds
        wanted_by = -math.inf if was_stopped else answer_by
        option = choose_option(self._options(frame), wanted_by, self._warm)
        self._warm = option.prepared
        coldness = self._repertoire.paces.coldness(option.prepared.engine)
        schedule = make_schedule(option, answer_by, frame.filter.confidence, coldness)

        run = option.prepared.engine.start(frame.image, option.letterbox, schedule)
        self._repertoire.turns.latest_pass = run
        began = time.perf_counter()
        self._unlearned.append(_Started(run, option.prepared, began))
        frame.stop.listen(run.stop)
        try:
            self._wait(frame, option, run)
        except BaseException:
            run.stop()
            raise

        due = min(time.perf_counter(), schedule.answer_by if self._is_hard else math.inf)
        answered = run.answered
        result = self._result(frame, option, run, answered)
        if result.reason == "interrupt" and not was_stopped and answered >= option.chunk:
            result = replace(result, reason="deadline")  # The stop took nothing away.
        self.wrap_up.observe(time.perf_counter() - max(due, began))
        return result

    def _wait(self, frame: Frame, option: Option, run: Pass) -> None:
        reported = -1
        while not run.wait(or_newer_than=reported if frame.on_exit else None):
            answered = run.answered
            if frame.on_exit and any(reported < at <= answered for at in run.plan.exit_chunks):
                frame.on_exit(self._result(frame, option, run, answered))
            reported = answered

    def _result(self, frame: Frame, option: Option, run: Pass | None, chunk: int) -> Result:
        plan, size = option.prepared.engine.plan, option.letterbox.long_side
        exit = plan.chunks[chunk].exit if chunk >= 0 else None
        found = frame.filter.apply(run.candidates(chunk)) if run and exit else Detections.empty()
        boxes = option.letterbox.to_frame(found.boxes)
        quality = self._quality.get(size, {}).get(exit or ())
        reason: Reason = "interrupt" if frame.stop.requested else "deadline"
        if exit == plan.exits[-1] and size == self._repertoire.full_size:
            reason = "complete"
        now = time.perf_counter()
        return Result(
            boxes,
            found.scores,
            found.class_ids,
            exit=exit_name(exit) if exit else None,
            reason=reason,
            input_size=size,
            progress=(chunk + 1) / len(plan.chunks),
            expected_ap50=quality.ap50 if quality else None,
            expected_recall=quality.recall if quality else None,
            latency_ms=1000 * (now - frame.started),
            late=now > frame.deadline,
        )

    def _learn_from_ended_passes(self) -> None:
        """Done on the next frame, because hard mode answers before its last chunk is timed."""
        while self._unlearned and self._unlearned[0].run.ended:
            run, prepared, _ = self._unlearned.popleft()
            self._repertoire.paces.learn(prepared.engine, prepared.costs, run.timings())
        self.stuck_s = time.perf_counter() - self._unlearned[0].at if self._unlearned else 0.0
