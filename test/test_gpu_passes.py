"""Stops, queues and failures, on the CPU stand-in, where a test can hold the "GPU" in mid-chunk."""

import math
import threading
import time
from contextlib import contextmanager

import pytest
from gpu_support import (
    PHOTOS,
    TINY,
    answer,
    open_backend,
    same,
    small_plan,
    stand_in,
    start,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from anytime_yolo_ros import AnytimeYoloError
from anytime_yolo_ros.runtime.backends.gpu.clock import GpuClock
from anytime_yolo_ros.runtime.backends.host import HostBackend, HostEngine
from anytime_yolo_ros.runtime.schedule import Schedule

OLD_DRIVER = 12020


@contextmanager
def held_in_piece(gpu, number):
    """The GPU waits at the start of the piece that it runs `number`th, until the block ends."""
    reached, released, counter = threading.Event(), threading.Event(), iter(range(1000))

    def hold():
        if next(counter) == number:
            reached.set()
            assert released.wait(60)

    def drive(run):
        while not reached.wait(0.002):
            assert not run.ended

    gpu.before_piece = hold
    try:
        yield drive
    finally:
        released.set()


class IdleEngine(HostEngine):
    """The host backends' loop with no network in it: the oracle for the guard's decisions."""

    def load(self, image, letterbox):
        pass

    def run(self, piece, confidence):
        pass

    def head_output(self, at):
        raise NotImplementedError


@pytest.fixture(scope="module", params=[13000, OLD_DRIVER])
def driver_version(request):
    return request.param


@pytest.fixture(scope="module")
def gpu(driver_version, tmp_path_factory):
    # The old driver comes with an old torch, as on JetPack.
    is_new = driver_version > OLD_DRIVER
    with stand_in(tmp_path_factory.mktemp("cache"), driver_version, is_new) as gpu:
        yield gpu


@pytest.fixture(scope="module")
def engines(gpu):
    backend = open_backend("cuda")
    yield {mode: backend.compile(small_plan(mode), TINY) for mode in ("soft", "hard")}
    backend.close()


def test_only_a_new_driver_needs_one_launch_a_frame(gpu, engines, driver_version):
    before = gpu.launches
    answer(engines["soft"], PHOTOS[0])
    assert (gpu.launches - before == 1) == (driver_version > OLD_DRIVER)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(mode=st.sampled_from(["soft", "hard"]), late=st.sets(st.integers(0, 4), max_size=2))
def test_it_decides_as_the_host_loop_does(engines, mode, late):
    engine, now = engines[mode], time.perf_counter()
    starts = tuple(now if i in late else now + 600 for i in range(len(engine.plan.chunks)))
    oracle = IdleEngine(HostBackend(), engine.plan, TINY)
    runs = [start(one, PHOTOS[0], Schedule(starts, math.inf, 0.25)) for one in (engine, oracle)]
    for run in runs:
        run.join()
    assert runs[0].answered == runs[1].answered
    assert list(runs[0].timings()) == list(runs[1].timings())


@pytest.mark.parametrize(("chunk", "answered"), [(0, 1), (2, 2), (3, 3), (4, 4)])
def test_a_soft_stop_finishes_the_chunk_and_a_first_exit(gpu, engines, chunk, answered):
    with held_in_piece(gpu, chunk) as drive:
        drive(run := start(engines["soft"], PHOTOS[0]))
        run.stop()
    assert run.wait()
    assert run.answered == answered


@pytest.mark.parametrize(("chunk", "answered"), [(1, -1), (3, 2)])
def test_a_hard_stop_does_not_wait_for_the_chunk(gpu, engines, chunk, answered):
    with held_in_piece(gpu, chunk) as drive:
        drive(run := start(engines["hard"], PHOTOS[0]))
        run.stop()
        assert run.wait()
        assert (run.answered, run.ended) == (answered, False)
    run.join()
    assert len(run.timings()) == chunk + 1


def test_a_deadline_that_passes_in_a_chunk_ends_the_pass_there(gpu, engines):
    soon = time.perf_counter() + 0.3
    schedule = Schedule((math.inf,) * 3 + (soon,) * 2, math.inf, 0.25)
    with held_in_piece(gpu, 2) as drive:
        drive(run := start(engines["soft"], PHOTOS[0], schedule))
        time.sleep(0.4)
    run.join()
    assert run.answered == 2


def test_frames_queue_behind_an_abandoned_chunk_and_keep_their_deadlines(gpu, engines):
    engine = engines["hard"]
    expected = answer(engine, PHOTOS[1])
    with held_in_piece(gpu, 2) as drive:
        drive(abandoned := start(engine, PHOTOS[0]))
        soon = time.perf_counter() + 0.01
        hurried = start(engine, PHOTOS[2], Schedule((soon,) * 5, soon, 0.0))
        assert hurried.wait()
        assert hurried.answered == -1
        patient = start(engine, PHOTOS[1])
        assert patient.answered == -1
    abandoned.stop()  # Too late to matter, and not the next frame's business.
    patient.join()

    assert same(patient.candidates(4), expected)
    assert (abandoned.ended, abandoned.answered, len(abandoned.timings())) == (True, 2, 3)
    assert (hurried.ended, hurried.timings()) == (True, {})


def test_a_gpu_fault_is_raised_and_not_waited_for(gpu, engines):
    gpu.before_piece = lambda: 1 / 0
    with pytest.raises(AnytimeYoloError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        answer(engines["soft"], PHOTOS[0])
    gpu.before_piece, gpu.failure = lambda: None, None
    assert len(answer(engines["soft"], PHOTOS[0]))


@settings(derandomize=True, database=None)
@given(
    drift=st.floats(-1e-4, 1e-4),
    passes=st.lists(
        st.tuples(st.integers(1, 10**12), st.integers(0, 10**7), st.integers(0, 10**7)), min_size=1
    ),
)
def test_the_clock_is_never_early_and_no_later_than_its_last_reading_allows(drift, passes):
    def true_time(host):
        return 10**18 + host + round(host * drift)

    clock, now = GpuClock(), 0
    for pause, before, after in passes:
        written = now + pause + before
        now = written + after
        clock.observe(true_time(written), written - before, now)
        assert -5 <= clock.at_most(now) - true_time(now) <= before + 4e-4 * (before + after) + 5


def test_the_clock_recovers_from_a_jump():
    clock = GpuClock()
    clock.observe(stamp=5_000, not_yet=100, seen=110)
    clock.observe(stamp=9_000_000, not_yet=200, seen=210)
    assert clock.at_most(300) == 9_000_100
