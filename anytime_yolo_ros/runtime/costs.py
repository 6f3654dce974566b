"""Running estimates of what a frame will cost, in seconds."""

import statistics
from collections import deque
from itertools import accumulate
from typing import NamedTuple

from anytime_yolo_ros.planning.plan import Plan
from anytime_yolo_ros.runtime.backend import Engine, Timings

_PACE_FRAMES = 5
_SURPRISE_FRAMES = 32
_UNLUCKY_RANK = 2
_LEARNING_RATE = 0.05
_LEAST_PATIENCE, _MOST_PATIENCE = 12.0, 512.0  # Frames in which an idle pace fades by two thirds.
_BACK_OFF, _FORGIVING = 4, 0.98  # Multiply the patience at each return, and at each frame in use.
_SAFETY_SHARE = 0.08
_SETTLED_PASSES = 8
COLD_PASSES = 3  # After other engines ran, it takes this many to fill the CPU's caches again.


class Forecast(NamedTuple):
    """From the start of a pass, for each chunk."""

    starts: tuple[float, ...]  # Until the chunk starts.
    answers: tuple[float, ...]  # Until its exit has answered, if the pass stops there.


class PieceCosts:
    """One engine's pieces at the machine's reference pace."""

    def __init__(self, plan: Plan, timings: Timings) -> None:
        self._plan = plan
        self._seconds = dict(timings)
        self.forecast = self._make_forecast()

    def worst_overrun(self, timings: Timings, slowdown: float) -> float:
        overruns = (seconds - self._seconds[piece] * slowdown for piece, seconds in timings.items())
        return max(0.0, *overruns)

    def slowdown(self, timings: Timings) -> float:
        return sum(timings.values()) / sum(self._seconds[piece] for piece in timings)

    def learn(self, timings: Timings) -> None:
        """Learn only how the pieces compare with each other. Their sum is the Pace's concern."""
        slowdown = self.slowdown(timings)
        for piece, seconds in timings.items():
            self._seconds[piece] += _LEARNING_RATE * (seconds / slowdown - self._seconds[piece])
        self.forecast = self._make_forecast()

    def _make_forecast(self) -> Forecast:
        ends = list(accumulate(self._seconds[piece] for piece in self._plan.pieces))
        finishing = (self._seconds[piece] if piece else 0 for piece in self._plan.finishers)
        answers = tuple(end + finish for end, finish in zip(ends, finishing, strict=True))
        return Forecast((0.0, *ends[:-1]), answers)


class Reserve:
    """The time to set aside for something that varies.

    One hiccup is chance and should not cost the next frames their quality, even if it spills into
    a second frame. Two are a pattern.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._recent: deque[float] = deque([0.0] * _UNLUCKY_RANK, _SURPRISE_FRAMES)

    def observe(self, seconds: float) -> None:
        spills = self._recent[-1] > self.seconds
        self._recent.append(min(seconds, self.seconds) if spills else seconds)
        self.seconds = sorted(self._recent)[-_UNLUCKY_RANK]


class Pace:
    """How the machine is doing right now.

    Engines with the same threads share it, so what a small input learns of a load's coming or
    going also holds for the chunks and sizes that have not run since.
    """

    def __init__(self) -> None:
        self.usual = 1.0  # Multiplies PieceCosts.
        self.jitter = Reserve()  # For a piece that takes longer than forecast.
        self._slowdowns: deque[float] = deque([1.0], _PACE_FRAMES)
        self._idle_frames = 0
        self._patience = _LEAST_PATIENCE

    @property
    def slowdown(self) -> float:
        return self.usual * (1 + _SAFETY_SHARE)

    def observe_pass(self, costs: PieceCosts, timings: Timings) -> None:
        if self._idle_frames > _PACE_FRAMES:
            self._slowdowns.clear()
            self._patience = min(_BACK_OFF * self._patience, _MOST_PATIENCE)
        self._idle_frames = 0
        self._patience = max(_FORGIVING * self._patience, _LEAST_PATIENCE)
        self.jitter.observe(costs.worst_overrun(timings, self.slowdown))
        self._slowdowns.append(costs.slowdown(timings))
        self.usual = statistics.median(self._slowdowns)

    def fade(self, towards: float) -> None:
        """After a frame at another pace, so that a load that has gone does not bar these engines.

        Trying them can cost a late frame, so it fades more slowly after each short-lived return.
        """
        self._idle_frames += 1
        self.usual -= max(0.0, self.usual - towards) / self._patience
        self.jitter.observe(0.0)


class Paces:
    def __init__(self) -> None:
        self._solo, self._threaded = Pace(), Pace()
        self._warmth = Warmth()
        self.when_quiet = 1.0  # Less, if the warm-up that set the reference pace met a load.

    def of(self, engine: Engine) -> Pace:
        return self._solo if engine.is_solo else self._threaded

    def coldness(self, engine: Engine) -> float:
        return self._warmth.coldness(id(engine))

    def learn(self, engine: Engine, costs: PieceCosts, timings: Timings) -> None:
        if not timings or not self._warmth.is_typical(id(engine)):
            return
        self.of(engine).observe_pass(costs, timings)
        costs.learn(timings)
        # A load on one thread is a load on several too, but not the other way round.
        if engine.is_solo:
            self._threaded.fade(towards=self.when_quiet * max(1.0, self._solo.usual))
        else:
            self._solo.fade(towards=min(1.0, self._threaded.usual))


class Warmth:
    """Tells which passes to learn from.

    The cold ones after a change of engine would talk the estimates out of that engine just as it
    warms up. If engines change all the time, though, cold passes are the ones to expect.
    """

    def __init__(self) -> None:
        self._engine: object = None
        self._streak = self._untypical = 0

    def coldness(self, engine: object) -> float:
        """For its next pass: from 1 just after a change, down to 0 once the pace describes it."""
        if engine != self._engine:
            return float(self._streak >= _SETTLED_PASSES)
        return max(0, self._untypical - self._streak) / COLD_PASSES

    def is_typical(self, engine: object) -> bool:
        """To be called once for each pass, in their order."""
        coldness = self.coldness(engine)
        if engine != self._engine:
            self._engine, self._streak, self._untypical = engine, 0, COLD_PASSES * int(coldness)
        self._streak += 1
        return not coldness
