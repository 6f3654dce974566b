"""Choosing an input size's precision, kernels and threads, by timing the candidates."""

import json
import platform
from collections.abc import Callable

from anytime_yolo_ros.runtime.backend import BackendOptions, Engine
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build, PieceCompiler
from anytime_yolo_ros.runtime.offline_openvino import ov
from anytime_yolo_ros.runtime.profiling import usual_timings

_SMALL, _LARGE = 320, 640  # A race takes seconds, so these two stand for all sizes.
_INT8_MUST_GAIN = 1.05  # Over floating point, which is the more exact.
# A tiny input's layers last microseconds, about as long as it takes threads to meet. That delay
# can treble when they are moved to other cores, whereas one thread's time is steadier.
_MAX_SOLO_SIZE = 160
_THREADS_MUST_GAIN = 1.4

Trial = Callable[[int, Build], Engine]  # From an input size and a build, to an engine to time.


class Races:
    """Each is run once for a machine, and its winner is cached."""

    def __init__(self, options: BackendOptions, compiler: PieceCompiler) -> None:
        self._cache = options.cache
        self._has_threads = compiler.threads > 1
        is_calibrated = bool(options.weights.info.activation_ranges)
        if not (options.int8 and is_calibrated and platform.machine() == "x86_64"):
            self._builds = [Build()]
        elif compiler.float_type == ov.Type.f32:
            self._builds = [Build(int8=True, direct=True)]
        else:  # Half precision can win on a small input, and matrix products where there is AMX.
            self._builds = [Build(), Build(int8=True), Build(int8=True, direct=True)]
        self.fingerprint = (compiler.fingerprint, self._builds)
        self._winners: dict[object, Build] = {}

    def winner(self, size: int, trial: Trial | None = None) -> Build | None:
        """With no `trial`, it is None if a race has yet to be run."""
        build = self._race(_SMALL if size <= _SMALL else _LARGE, self._builds, trial)
        if build and self._has_threads and size <= _MAX_SOLO_SIZE:
            return self._race(size, [build, build._replace(solo=True)], trial)
        return build

    def _race(self, size: int, builds: list[Build], trial: Trial | None) -> Build | None:
        if len(builds) == 1:
            return builds[0]
        key = repr((self.fingerprint, size, builds))
        if key not in self._winners and (stored := self._cache.read("race", key)):
            self._winners[key] = Build(*json.loads(stored))
        if key not in self._winners and trial:
            self._winners[key] = _quickest({build: trial(size, build) for build in builds})
            self._cache.write("race", key, json.dumps(self._winners[key]).encode())
        return self._winners.get(key)


def _quickest(engines: dict[Build, Engine]) -> Build:
    timings = dict(zip(engines, usual_timings(list(engines.values()), rounds=9), strict=True))
    return min(engines, key=lambda build: sum(timings[build].values()) * _handicap(build))


def _handicap(build: Build) -> float:
    return (_INT8_MUST_GAIN if build.int8 else 1) * (1 if build.solo else _THREADS_MUST_GAIN)
