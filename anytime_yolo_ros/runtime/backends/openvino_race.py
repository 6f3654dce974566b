"""Choosing an input size's precision, kernels and threads, by timing the candidates."""

import json
import platform
from collections.abc import Callable

from anytime_yolo_ros.runtime.backend import BackendOptions, Engine
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build, PieceCompiler
from anytime_yolo_ros.runtime.offline_openvino import ov
from anytime_yolo_ros.runtime.profiling import quickest_timings

_INT8_MUST_GAIN = 1.05  # Over floating point, which is the more exact.
# A small input's layers last microseconds, about as long as it takes threads to meet. That delay
# can treble when they are moved to other cores, whereas one thread's time is steady.
_MAX_SOLO_SIZE = 160
_THREADS_MUST_GAIN = 1.4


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
        self._winners: dict[int, Build] = {}

    def known_winner(self, size: int) -> Build | None:
        first, *others = self._candidates(size)
        if not others:
            return first
        if size not in self._winners and (stored := self._cache.read("race", self._key(size))):
            self._winners[size] = Build(*json.loads(stored))
        return self._winners.get(size)

    def run(self, size: int, compile_as: Callable[[Build], Engine]) -> Build:
        builds = self._candidates(size)
        timings = quickest_timings([compile_as(build) for build in builds], rounds=6)
        seconds = {build: sum(one.values()) for build, one in zip(builds, timings, strict=True)}
        winner = self._winners[size] = min(builds, key=lambda one: seconds[one] * _handicap(one))
        self._cache.write("race", self._key(size), json.dumps(winner).encode())
        return winner

    def _candidates(self, size: int) -> list[Build]:
        solo_choices = [False, True] if self._has_threads and size <= _MAX_SOLO_SIZE else [False]
        return [build._replace(solo=solo) for build in self._builds for solo in solo_choices]

    def _key(self, size: int) -> object:
        return self.fingerprint, size


def _handicap(build: Build) -> float:
    return (_INT8_MUST_GAIN if build.int8 else 1) * (1 if build.solo else _THREADS_MUST_GAIN)
