"""The node's queue, clock logic and health, which need no ROS."""

import logging
import math
import threading
from collections import Counter
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anytime_yolo_ros import Detector
from anytime_yolo_ros.ros.engines import EngineBuilder
from anytime_yolo_ros.ros.frames import Frame, FrameQueue
from anytime_yolo_ros.ros.health import WINDOW_S, CameraHealth, Level, Outcome
from anytime_yolo_ros.ros.timing import Reserve, Stopwatch, Timing
from anytime_yolo_ros.runtime.startup import sample_frame

SECOND = 10**9


class Stop:
    """Notes what was asked of a frame."""

    def __init__(self):
        self.requests = []
        self.answered = False

    def request(self, after_first_exit=False):
        self.requests.append(after_first_exit)
        return not self.answered


def frame(camera, at=0.0, deadline_ms=math.inf):
    return Frame(camera, None, Timing(at, at, "arrival", "ok"), deadline_ms, Stop())


def queue_of(*frames, preempt=False):
    queue = FrameQueue(3, preempt)
    for waiting in frames:
        queue.put(waiting)
    return queue


def test_only_a_cameras_newest_frame_waits():
    frames = [frame("a", at) for at in range(5)]
    queue = queue_of(*frames)
    assert queue.take() is frames[-1]
    assert queue.dropped == {"a": 4}


def test_the_earliest_deadline_goes_first():
    queue = queue_of(frame("none"), frame("long", 0.0, 100), frame("short", 0.05, 20))
    assert [queue.take().camera for _ in range(3)] == ["short", "long", "none"]


@pytest.mark.parametrize("deadline_ms", [50, math.inf])
def test_equal_cameras_take_turns_whatever_their_rates(deadline_ms):
    queue, served = FrameQueue(3), Counter()
    for tick in range(300):
        for camera, frames in (("slow", 1), ("fast", 10), ("middle", 3)):
            for index in range(frames):
                queue.put(frame(camera, tick + index / frames, deadline_ms))
        served[queue.take().camera] += 1
    assert set(served.values()) == {100}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.sampled_from([0, 5, 50, 5000, math.inf]), min_size=2, max_size=6))
def test_no_camera_starves(deadlines):
    count = len(deadlines)
    queue, served = FrameQueue(count), []
    for tick in range(100):
        for camera, deadline_ms in enumerate(deadlines):
            queue.put(frame(camera, tick / 100, deadline_ms))
        served.append(queue.take().camera)
    for start in range(len(served) - 2 * count):
        assert len(set(served[start : start + 2 * count])) == count


def test_an_interrupt_reaches_the_frame_in_flight_and_those_waiting_but_not_the_next():
    running, waiting, following = frame("a"), frame("b"), frame("b", 1)
    queue = queue_of(running, waiting)
    queue.take()
    assert queue.interrupt() == [running, waiting]
    queue.put(following)
    assert [queue.take(), queue.take()] == [waiting, following]
    assert (waiting.stop.requests, following.stop.requests) == ([False], [])


def test_an_interrupt_names_no_frame_that_is_already_answered():
    queue = queue_of(frame("a"))
    queue.take().stop.answered = True
    assert queue.interrupt() == []


def test_repeated_interrupts_build_no_backlog():
    queue, frames = FrameQueue(1), [frame("a", at) for at in range(50)]
    for new in frames:
        queue.put(new)
        assert queue.interrupt() == frames[:1]
    assert [queue.take(), queue.take()] == [frames[0], frames[-1]]


@pytest.mark.parametrize(
    ("preempt", "camera", "deadline_ms", "requests"),
    [(True, "a", 100, [True]), (True, "b", 10, [True]), (True, "b", 100, []), (False, "a", 10, [])],
)
def test_what_preempts_the_frame_in_flight(preempt, camera, deadline_ms, requests):
    queue = queue_of(frame("a", 0.0, 100), preempt=preempt)
    running = queue.take()
    queue.put(frame(camera, 0.01, deadline_ms))
    assert running.stop.requests == requests


def test_closing_stops_the_frame_in_flight_and_hands_out_no_more():
    queue = queue_of(frame("a"), frame("b"))
    running = queue.take()
    queue.close()
    assert running.stop.requests == [False]
    assert queue.take() is None


@pytest.mark.parametrize(("deadline_from", "started"), [("stamp", 6.75), ("arrival", 7.0)])
def test_a_good_stamp_dates_the_exposure(deadline_from, started):
    timing = Stopwatch(deadline_from, 1000).start(7.0, 100 * SECOND, 100 * SECOND + SECOND // 4)
    assert timing == Timing(started, 6.75, deadline_from, "ok")


@pytest.mark.parametrize(
    ("stamp_s", "now_s", "problem"),
    [(0, 100, "zero"), (5, 0, "no_clock"), (101, 100, "future"), (98, 100, "too_old")],
)
def test_a_useless_stamp_falls_back_to_arrival(stamp_s, now_s, problem):
    timing = Stopwatch("stamp", 1000).start(7.0, stamp_s * SECOND, now_s * SECOND)
    assert timing == Timing(7.0, 7.0, "arrival", problem)


def test_an_engine_that_was_evicted_is_not_rebuilt_for_every_frame():
    built, wide, tall = SimpleQueue(), (9, 16), (16, 9)
    keeps_none = SimpleNamespace(is_prepared=lambda *_: False, prepare=lambda *s: built.put(s))
    builder = EngineBuilder(keeps_none, 2, built.put)
    builder.build_soon("a", wide)
    assert built.get(timeout=60) == wide
    builder.build_soon("a", wide)
    builder.build_soon("b", tall)
    assert built.get(timeout=60) == tall
    builder.build_soon("a", tall)
    assert built.get(timeout=60) == tall
    builder.close()


@pytest.mark.parametrize(("other", "keeps_usual"), [((720, 1280), False), ((240, 320), True)])
def test_the_usual_engines_go_once_no_camera_needs_them(other, keeps_usual):
    detector = Detector.load(backend="torch", image_size=256, any_shape=False)
    failures, wide = [], (1080, 1920)
    builder = EngineBuilder(detector, 2, failures.append)

    def show(camera, shape):
        """Two frames, each followed by the background work that it causes."""
        for _ in range(2):
            builder.build_soon(camera, shape)
            done = threading.Event()
            builder._background.offer("last", done.set)
            assert done.wait(60)

    show("a", wide)
    assert detector.is_prepared(480, 640)  # The other camera may yet need them.
    show("b", other)
    builder.close()

    assert detector.is_prepared(480, 640) == keeps_usual
    assert detector.is_prepared(*wide) and detector.is_prepared(*other) and not failures
    assert detector.detect(sample_frame(), deadline_ms=60_000).exit is not None


def test_with_no_deadline_nothing_is_built_while_the_usual_engines_must_stay():
    detector = Detector.load(backend="torch", image_size=256, any_shape=False)
    failures, wide, done = [], (1080, 1920), threading.Event()
    builder = EngineBuilder(detector, 2, failures.append)
    builder.note("a", wide)
    builder.note("b", (240, 320))
    builder._background.offer("last", done.set)
    assert done.wait(60)
    builder.close()

    assert detector.is_prepared(480, 640) and not detector.is_prepared(*wide) and not failures


def test_the_reserve_follows_the_cost_and_ignores_one_stall():
    reserve = Reserve()
    for ms in [2.0] * 20 + [500.0]:
        reserve.record(ms)
    assert reserve.ms == 2.0


def test_health_sums_up_the_recent_frames_only():
    health = CameraHealth("/image", 0.0)
    health.record(Outcome(1.0, "old", 900.0, True))
    for index in range(10):
        health.record(Outcome(10 + index / 10, "b" if index else "a", 20.0 + index, False))
    status = health.status(11.0)
    assert status.level == Level.OK
    assert status.values["rate_hz"] == 10 / WINDOW_S
    assert (status.values["exits"], status.values["max_latency_ms"]) == ("b:9 a:1", 29.0)


@pytest.mark.parametrize(
    ("exit", "late", "level", "words"),
    [("a", True, Level.WARN, "were late"), (None, False, Level.ERROR, "before their first exit")],
)
def test_health_reports_late_and_unanswered_frames(exit, late, level, words):
    health = CameraHealth("/image", 0.0)
    health.record(Outcome(1.0, exit, 10.0, late))
    status = health.status(2.0)
    assert status.level == level
    assert words in status.message


def test_each_kind_of_warning_is_logged_once(caplog):
    health = CameraHealth("/image", 0.0)
    with caplog.at_level(logging.WARNING):
        for size in range(990, 1010):
            health.warn(f"truncated: {size:,} bytes")
            health.warn("'16UC1' is depth")
    assert caplog.messages == ["/image: truncated: 990 bytes", "/image: '16UC1' is depth"]
