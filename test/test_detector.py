"""The detector through its public interface, on real engines and real photos."""

import gc
import math
import os
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from anytime_yolo_ros import AnytimeYoloError, Detector, StopToken
from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.saved import save_plans
from anytime_yolo_ros.runtime import repertoire
from anytime_yolo_ros.runtime.backends.host import HostEngine
from anytime_yolo_ros.weights import SHIPPED_WEIGHTS

GENEROUS_MS = 60_000
PHOTOS = {path.stem: read_photo(path) for path in bundled_photos()}
FRAME = cv2.resize(PHOTOS["astronaut"], (640, 480))


@pytest.fixture(scope="module")
def soft():
    return Detector.load(backend="openvino")


@pytest.fixture(scope="module")
def hard():
    return Detector.load(backend="openvino", mode="hard")


@pytest.fixture(scope="module", params=["soft", "hard"])
def detector(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def gate(detector, monkeypatch):
    """Holds the full-size engine in its last chunk but one until the test lets it go."""
    engine = detector._repertoire.options(FRAME.shape[:2])[0].prepared.engine
    reached, opened, run = threading.Event(), threading.Event(), engine.run

    def held(piece, confidence):
        if piece == engine.plan.pieces[-2]:
            reached.set()
            assert opened.wait(30)
        run(piece, confidence)

    monkeypatch.setattr(engine, "run", held)
    yield reached, opened
    opened.set()


def full_plan(detector):
    return detector.plans[max(detector.plans)]


def names(detector, result):
    return [detector.class_names[index] for index in result.class_ids]


def test_finds_the_astronaut_where_she_is(detector):
    result = detector.detect(PHOTOS["astronaut"])

    assert names(detector, result)[0] == "person"
    x0, y0, x1, y1 = result.boxes[0] / len(PHOTOS["astronaut"])
    assert x0 < 0.35 and x1 > 0.55 and y0 < 0.15 and y1 > 0.5
    assert (result.reason, result.late, result.progress) == ("complete", False, 1)
    assert result.exit == exit_name(full_plan(detector).exits[-1])
    quality = detector.weights.info.quality[result.input_size][full_plan(detector).exits[-1]]
    assert (result.expected_ap50, result.expected_recall) == (quality.ap50, quality.recall)


def test_a_generous_deadline_changes_nothing(detector):
    timed, untimed = detector.detect(FRAME, GENEROUS_MS), detector.detect(FRAME)

    assert (timed.reason, timed.late) == ("complete", False)
    np.testing.assert_array_equal(timed.boxes, untimed.boxes)


@pytest.mark.parametrize("deadline_ms", [0, -5, -math.inf])
def test_no_time_in_soft_mode_gives_a_first_exit_late(soft, deadline_ms):
    result = soft.detect(FRAME, deadline_ms)

    assert (result.reason, result.late) == ("deadline", True)
    assert result.exit == exit_name(soft.plans[result.input_size].exits[0])
    assert result.input_size < max(soft.plans)
    assert result.expected_ap50 >= 0.3 * soft.detect(FRAME).expected_ap50


def test_no_time_in_hard_mode_says_that_it_did_not_look(hard):
    result = hard.detect(FRAME, 0)

    assert (result.exit, result.reason, result.expected_ap50) == (None, "deadline", None)
    assert result.boxes.shape == (0, 4)


def test_the_deadline_counts_from_the_given_start(soft):
    result = soft.detect(FRAME, 500, started=time.perf_counter() - 1)

    assert result.late and result.latency_ms > 1000


def test_an_interrupt_ends_the_frame_in_flight_and_not_the_next(detector, gate):
    reached, opened = gate
    assert not detector.interrupt()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(detector.detect, FRAME)
        assert reached.wait(30)
        assert detector.interrupt()
        if detector.mode == "soft":  # Hard mode answers while the chunk is still held.
            opened.set()
        result = answer.result(20)
    opened.set()

    assert result.reason == "interrupt"
    same_exit = next(one for one in detector.detect_all_exits(FRAME) if one.exit == result.exit)
    np.testing.assert_array_equal(result.boxes, same_exit.boxes)
    assert not detector.interrupt()
    assert detector.detect(FRAME).reason == "complete"


@pytest.mark.parametrize("detector", ["hard"], indirect=True)
def test_hard_mode_waits_out_an_abandoned_chunk_on_its_own_budget(detector, gate):
    reached, opened = gate
    stop = StopToken()
    threading.Thread(target=lambda: reached.wait(30) and stop.request()).start()
    assert detector.detect(FRAME, stop=stop).exit is not None

    assert detector.detect(FRAME, 20).exit is None
    opened.set()
    assert detector.detect(FRAME).reason == "complete"


def test_hard_mode_answers_a_stop_while_it_waits_for_its_turn(hard):
    stop = StopToken()
    with ThreadPoolExecutor() as pool, hard._repertoire.turns.idle_device():
        answer = pool.submit(hard.detect, FRAME, GENEROUS_MS, stop=stop)
        threading.Timer(0.05, stop.request).start()
        result = answer.result(20)

    assert (result.exit, result.reason) == (None, "interrupt")


def test_a_stop_that_took_nothing_away_is_not_the_reason(soft, monkeypatch):
    stop, start = StopToken(), HostEngine.start
    monkeypatch.setattr(HostEngine, "start", lambda *how: stop.request() and start(*how))

    assert soft.detect(FRAME, 0, stop=stop).reason == "deadline"
    assert stop.requested


@pytest.mark.parametrize("detector", ["hard"], indirect=True)
def test_on_exit_cannot_wait_for_its_own_frame(detector, gate):
    with pytest.raises(AnytimeYoloError, match="on_exit cannot"):
        detector.detect(FRAME, on_exit=lambda _: detector.detect(FRAME, 1000))


@pytest.mark.parametrize("mode", ["soft", "hard"])
def test_a_closed_detector_says_so(mode):
    detector = Detector.load(backend="torch", mode=mode, image_size=np.int64(32))
    assert detector.detect(FRAME).input_size == 32
    detector.close()
    detector.close()

    for call in (lambda: detector.detect(FRAME, 10), lambda: detector.prepare(480, 640)):
        with pytest.raises(AnytimeYoloError, match="closed"):
            call()


def test_answered_images_are_let_go_without_the_garbage_collector(detector):
    image = FRAME.copy()
    kept = weakref.ref(image)
    gc.disable()
    try:
        detector.detect(image)
        del image
        for _ in range(3):
            detector.detect(FRAME)
        assert kept() is None
    finally:
        gc.enable()


def test_numpy_numbers_count_as_plain_ones(soft):
    # In float32, a sum of this size is only good to a minute.
    late = soft.detect(FRAME, np.float32(2**40), started=time.perf_counter() - 2**40 / 1000 - 1)

    assert late.late is True
    assert soft.detect(FRAME, np.int64(GENEROUS_MS)).late is False


@pytest.mark.parametrize("deadline_ms", [math.nan, "10"])
def test_a_deadline_must_be_a_number(soft, deadline_ms):
    with pytest.raises(AnytimeYoloError, match="deadline_ms must be a number"):
        soft.detect(FRAME, deadline_ms)


def test_a_token_stops_its_frame_before_it_starts(soft, hard):
    def stopped(detector, **how):
        stop = StopToken()
        assert stop.request(**how)
        result = detector.detect(FRAME, stop=stop)
        assert not stop.request()
        return result

    assert stopped(soft).reason == "interrupt"
    assert stopped(soft).exit is not None
    assert stopped(hard, after_first_exit=True).exit is not None


@pytest.mark.parametrize("detector", ["hard"], indirect=True)
def test_hard_mode_reports_exits_on_the_way(detector, gate):
    _, opened = gate
    partial = []
    result = detector.detect(FRAME, on_exit=lambda one: (partial.append(one), opened.set()))

    order = [exit_name(exit) for exit in full_plan(detector).exits]
    places = [order.index(one.exit) for one in [*partial, result]]
    assert partial and places == sorted(set(places))


def test_concurrent_frames_each_get_their_own_answer(detector):
    frames = [cv2.resize(photo, (640, 480)) for photo in PHOTOS.values()]
    expected = [detector.detect(frame).boxes for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(detector.detect, frames * 8))

    for result, boxes in zip(results, expected * 8, strict=True):
        np.testing.assert_array_equal(result.boxes, boxes)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (1080, 1920), (641, 479)])
def test_a_new_shape_compiles_nothing_inside_a_deadline(soft, shape, monkeypatch):
    monkeypatch.setattr(soft._repertoire.backend, "compile", pytest.fail)
    result = soft.detect(cv2.resize(FRAME, shape[::-1]), GENEROUS_MS)

    assert result.reason == "complete"
    assert (result.boxes >= 0).all() and (result.boxes <= shape[::-1] * 2).all()


def test_views_and_read_only_images_give_the_same_boxes(soft):
    flipped_twice = FRAME[::-1, :, ::-1].copy()[::-1, :, ::-1]
    flipped_twice.flags.writeable = False

    np.testing.assert_array_equal(soft.detect(flipped_twice).boxes, soft.detect(FRAME).boxes)


def test_prepared_shapes_are_bounded(monkeypatch):
    monkeypatch.setattr(repertoire, "MAX_ENGINES", 3)
    detector = Detector.load(backend="torch", image_size=128, adapt_size=False)
    detector.prepare(100, 400)
    assert detector.is_prepared(100, 400)
    detector.prepare(400, 100)

    assert detector.is_prepared(400, 100) and detector.is_prepared(480, 640)
    assert not detector.is_prepared(100, 400)


def test_settling_frees_the_engine_that_ran_last():
    detector = Detector.load(backend="torch", image_size=128, adapt_size=False, any_shape=False)
    detector.detect(FRAME)
    usual = weakref.ref(detector._repertoire.options(FRAME.shape[:2])[0].prepared.engine)
    with pytest.raises(AnytimeYoloError, match="a list of"):
        detector.settle_on((1280, 720))
    detector.settle_on([(1280, 720)])

    assert usual() is None
    assert detector.detect(FRAME, GENEROUS_MS).exit is not None


def test_an_unmeasured_size_claims_no_quality():
    result = Detector.load(backend="torch", image_size=96).detect(FRAME)

    assert (result.input_size, result.reason, result.expected_ap50) == (96, "complete", None)


def test_filters_apply_from_the_next_frame(soft, monkeypatch):
    monkeypatch.setattr(soft, "confidence", 0.001)
    assert len(set(names(soft, soft.detect(FRAME)))) > 1
    monkeypatch.setattr(soft, "classes", ["person"])
    assert set(names(soft, soft.detect(FRAME))) == {"person"}
    monkeypatch.setattr(soft, "confidence", 1)
    assert len(soft.detect(FRAME).scores) == 0


def test_a_saved_plan_pins_the_detector(soft, tmp_path):
    smallest = {min(soft.plans): soft.plans[min(soft.plans)]}
    save_plans(tmp_path / "plan.json", soft.weights.sha256, smallest)

    assert Detector.load(backend="torch", plan=tmp_path / "plan.json").plans == smallest
    with pytest.raises(AnytimeYoloError, match="made for mode soft"):
        Detector.load(mode="hard", plan=tmp_path / "plan.json")


def test_a_warm_start_imports_no_torch_and_opens_no_socket(soft):
    program = """
import sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and print(event))
from anytime_yolo_ros import Detector
from anytime_yolo_ros.runtime.startup import sample_frame
assert Detector.load().detect(sample_frame()).exit
assert not {"torch", "rclpy"} & set(sys.modules)
"""
    no_gpu = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    child = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=no_gpu
    )

    assert (child.returncode, child.stdout) == (0, ""), child.stderr


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weights": "absent.safetensors"}, "no weights file"),
        ({"backend": "tpu"}, "unknown backend 'tpu'; choose from auto"),
        ({"mode": "firm"}, "unknown mode"),
        ({"image_size": 100}, "multiple of 32"),
        ({"confidence": math.nan}, "confidence must be between"),
        ({"min_quality": 2}, "min_quality must be between"),
        ({"classes": ["unicorn"]}, "unknown class 'unicorn'"),
        ({"threads": -1}, "negative"),
        ({"iou": "0.5"}, "iou must be between"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(AnytimeYoloError, match=message):
        Detector.load(**settings)


@pytest.mark.parametrize("kept_bytes", [0, 100, 1_000_000])
def test_truncated_weights_are_called_damaged(tmp_path, kept_bytes):
    path = tmp_path / "model.safetensors"
    path.write_bytes(SHIPPED_WEIGHTS.read_bytes()[:kept_bytes])

    with pytest.raises(AnytimeYoloError, match="damaged"):
        Detector.load(path)


@pytest.mark.parametrize(
    "image",
    [FRAME[..., 0], FRAME.transpose(2, 0, 1), FRAME.astype(np.float32), FRAME[:0], None],
    ids=["grey", "channels first", "float", "empty", "none"],
)
def test_a_bad_image_is_refused_and_the_next_answered(soft, image):
    with pytest.raises(AnytimeYoloError, match="image"):
        soft.detect(image)
    assert soft.detect(FRAME).reason == "complete"
