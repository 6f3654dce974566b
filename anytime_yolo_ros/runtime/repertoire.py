"""The engines that are ready to run, and the answers that they can give for a frame."""

import ctypes
import itertools
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from anytime_yolo_ros.images import Letterbox, Shape, input_shape
from anytime_yolo_ros.planning.plan import Plan
from anytime_yolo_ros.runtime.backend import Backend, Engine
from anytime_yolo_ros.runtime.costs import Pace, Paces, PieceCosts
from anytime_yolo_ros.runtime.profiling import cold_timings, usual_timings
from anytime_yolo_ros.runtime.sizes import PlanRequest, exit_ranking
from anytime_yolo_ros.runtime.turns import Turns

USUAL_FRAME = (480, 640)
MAX_ENGINES = 16
_MAX_REMEMBERED_FRAMES = 64
_WARM_UP_ROUNDS = 3
_SLACK_SHARE = 0.04  # Of a pass. The pace's own margin is next to nothing on a short last chunk.


@dataclass
class Prepared:
    engine: Engine
    costs: PieceCosts
    pace: Pace
    cold_slowdown: float = 1.0  # Of its first pass after other engines have run.
    last_used: int = 0


@dataclass(frozen=True)
class Option:
    """One way to answer a frame: run this engine up to this chunk's exit."""

    prepared: Prepared
    letterbox: Letterbox
    chunk: int
    rank: float

    @property
    def seconds(self) -> float:
        """At the machine's reference pace."""
        return self.prepared.costs.forecast.answers[self.chunk]

    @property
    def reserve(self) -> float:
        pace = self.prepared.pace
        return pace.jitter.seconds + _SLACK_SHARE * self.seconds * pace.slowdown

    @property
    def unlucky_seconds(self) -> float:
        return self.seconds * self.prepared.pace.slowdown + self.reserve


class Repertoire:
    def __init__(self, backend: Backend, request: PlanRequest, plans: dict[int, Plan]) -> None:
        self.backend = backend
        self.plans = plans
        self.full_size = max(plans)
        self.turns = Turns()
        self.paces = Paces()
        self._request = request
        self._preparing = threading.Lock()
        self._clock = itertools.count(1)
        # Both are replaced and never changed in place, so frames read them with no lock.
        self._engines: dict[tuple[int, Shape], Prepared] = {}
        self._options: dict[Shape, list[Option]] = {}

        self._permanent = _keys(USUAL_FRAME, plans)
        if request.any_shape:  # A square holds any frame at full size.
            self._permanent += _keys((1, 1), [self.full_size])
        self._add(self._permanent)

    def is_prepared(self, frame: Shape, sizes: Iterable[int]) -> bool:
        return all(key in self._engines for key in _keys(frame, sizes))

    def prepare(self, frame: Shape, sizes: Iterable[int]) -> None:
        self.turns.check_usable()
        if not self.is_prepared(frame, sizes):
            with self._preparing:
                self._add(_keys(frame, sizes))

    def settle_on(self, frames: Sequence[Shape]) -> None:
        """These are the shapes to expect, so free the start-up engines that none of them uses."""
        self.turns.check_usable()
        with self._preparing:
            self._add(_keys(frames[0], self.plans))
            used = {key for frame in frames for key in _keys(frame, self.plans)}
            unused = set(self._permanent) - used
            self._permanent = _keys(frames[0], self.plans)
            self._keep({key: one for key, one in self._engines.items() if key not in unused})

    def options(self, frame: Shape) -> list[Option]:
        """The full size's best exit, and then the others by falling quality."""
        remembered = self._options
        options = remembered.get(frame)
        if options is None:
            if len(remembered) >= _MAX_REMEMBERED_FRAMES:
                remembered.clear()
            options = remembered[frame] = self._find_options(frame)
        now = next(self._clock)
        for option in options:
            option.prepared.last_used = now
        return options

    def _find_options(self, frame: Shape) -> list[Option]:
        options = []
        for size, plan in self.plans.items():
            prepared, letterbox = self._best_fit(frame, size)
            ranking = exit_ranking(self._request.info, size)
            shrinkage = letterbox.long_side / size
            for exit, chunk in zip(plan.exits, plan.exit_chunks, strict=True):
                rank = ranking.get(exit, self._request.min_ap50) * shrinkage
                options.append(Option(prepared, letterbox, chunk, rank))
        best = options.pop(len(self.plans[self.full_size].exits) - 1)
        # Plans keep to the floor, but not once a frame has to shrink to fit another shape.
        good = [option for option in options if option.rank >= self._request.min_ap50]
        return [best, *sorted(good, key=lambda option: -option.rank)]

    def _best_fit(self, frame: Shape, size: int) -> tuple[Prepared, Letterbox]:
        """Of one size's engines, the one that shows the frame largest with the least padding."""
        engines = self._engines
        fits = {key: Letterbox.fit(frame, key[1]) for key in engines if key[0] == size}
        best = max(fits, key=lambda key: (fits[key].long_side, -key[1][0] * key[1][1]))
        return engines[best], fits[best]

    def _add(self, wanted: list[tuple[int, Shape]]) -> None:
        missing = [key for key in wanted if key not in self._engines]
        if not missing:
            return
        new = [self.backend.compile(self.plans[size], shape) for size, shape in missing]
        kept = self._engines | dict(zip(missing, self._warm_up(new), strict=True))
        spare = sorted(kept.keys() - {*self._permanent, *wanted}, key=lambda k: kept[k].last_used)
        for key in spare[: max(0, len(kept) - MAX_ENGINES)]:
            del kept[key]
        self._keep(kept)

    def _warm_up(self, new: list[Engine]) -> Iterator[Prepared]:
        # Known engines are timed beside the new ones, to tell their cost from the load right now.
        known = {one.engine.is_solo: one for one in reversed(self._engines.values())}
        engines = [*new, *(one.engine for one in known.values())]
        turn = self.turns.idle_device
        timings = dict(zip(engines, usual_timings(engines, _WARM_UP_ROUNDS, turn), strict=True))
        cold = dict(zip(engines, cold_timings(engines, _WARM_UP_ROUNDS, turn), strict=True))
        for engine in new:
            alike = known.get(engine.is_solo)
            slowdown = alike.costs.slowdown(timings[alike.engine]) if alike else 1.0
            seconds = {piece: taken / slowdown for piece, taken in timings[engine].items()}
            costs = PieceCosts(engine.plan, seconds)
            cold_slowdown = max(1.0, costs.slowdown(cold[engine]) / slowdown)
            yield Prepared(engine, costs, self.paces.of(engine), cold_slowdown, next(self._clock))

    def _keep(self, engines: dict[tuple[int, Shape], Prepared]) -> None:
        self._engines = engines
        self._options = {}
        _return_free_memory()


def _return_free_memory() -> None:
    """Compiling leaves the heap full of holes, which glibc would keep for good."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _keys(frame: Shape, sizes: Iterable[int]) -> list[tuple[int, Shape]]:
    return [(size, input_shape(frame, size)) for size in sizes]
