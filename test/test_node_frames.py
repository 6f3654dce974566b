"""One camera and one node with default settings, over real DDS."""

import array
import math
import signal
import time

import cv2
import numpy as np
import pytest
from builtin_interfaces.msg import Duration
from node_support import (
    BEST_EFFORT,
    NODE,
    Camera,
    DiagnosticsWatcher,
    Peer,
    facts_of,
    find,
    image_message,
    photo,
    stamp_of,
    wait_for,
)
from rcl_interfaces.srv import DescribeParameters
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import Image
from vision_msgs.msg import LabelInfo

from anytime_yolo_ros import Detector
from anytime_yolo_ros.installation import CONFIG_FOLDER
from anytime_yolo_ros.ros.parameters import PARAMETERS
from anytime_yolo_ros.weights import Weights

CONFIDENCE = 0.05  # Low enough for any shipped model to find several things.
EXIT_KEYS = (
    "exit reason mode input_size progress expected_ap50 expected_recall latency_ms deadline_ms "
    "late age_ms dropped backend"
)
STALLED_SUBSCRIBER = """
import rclpy
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray
rclpy.init()
node = rclpy.create_node("viewer")
for kind, topic in ((Detection2DArray, "detections"), (Image, "image_annotated")):
    node.create_subscription(kind, f"detector/{topic}", lambda _, t=topic: print(t, flush=True), 1)
rclpy.spin(node)
"""


@pytest.fixture(scope="module")
def peer():
    with Peer() as peer:
        yield peer


@pytest.fixture(scope="module")
def node(peer):
    arguments = ("--params-file", str(CONFIG_FOLDER / "detector.yaml"))
    with peer.process(*NODE, arguments=arguments) as node:
        node.wait_until_active()
        yield node


@pytest.fixture(scope="module")
def connected_camera(peer, node):
    return Camera(peer).connect(image_message(photo()))


@pytest.fixture
def camera(peer, connected_camera):
    assert peer.set_parameters(deadline_ms=math.inf, confidence=CONFIDENCE, classes=[]).successful
    return connected_camera


@pytest.fixture
def frame():
    return image_message(photo())


def as_rows(detections):
    boxes = (detection.bbox for detection in detections)
    return np.array([(b.center.position.x, b.center.position.y, b.size_x, b.size_y) for b in boxes])


def names_of(detections):
    return [detection.results[0].hypothesis.class_id for detection in detections]


def test_the_answer_is_the_detectors_under_the_frames_header(camera, frame):
    detector = Detector.load(confidence=CONFIDENCE)
    expected = detector.detect(photo())
    detector.close()
    report = camera.ask(frame)
    answer = find(camera.detections, report["stamp_ns"])

    assert set(EXIT_KEYS.split()) <= set(report)
    assert (report["exit"], report["reason"]) == (expected.exit, "complete")
    assert (report["late"], report["deadline_ms"], report["stamp"]) == ("false", "inf", "ok")
    assert 0 < float(report["latency_ms"]) < float(report["age_ms"])
    assert all(part.header == frame.header for part in (answer, *answer.detections))
    # The two processes may cut the network at other borders, which moves scores a little.
    low, high = expected.boxes[0, :2], expected.boxes[0, 2:]
    errors = np.abs(as_rows(answer.detections) - [*(low + high) / 2, *(high - low)]).max(axis=1)
    best = answer.detections[errors.argmin()].results[0].hypothesis
    assert errors.min() < 1
    assert best.class_id == detector.class_names[expected.class_ids[0]]
    assert best.score == pytest.approx(expected.scores[0], abs=0.01)
    assert len(answer.detections) == pytest.approx(len(expected.scores), abs=1)


def test_finding_nothing_is_an_empty_message(peer, camera, frame):
    assert camera.boxes(frame)
    peer.set_parameters(confidence=1)
    assert not camera.boxes(frame)


def test_the_start_is_logged_and_the_labels_are_latched(peer, node, camera):
    weights = Weights.open()
    assert weights.sha256 in node.log
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    labels = peer.listen(LabelInfo, "detector/label_info", latched)
    info = wait_for(lambda: labels)[-1]
    classes = [(entry.class_id, entry.class_name) for entry in info.class_map]
    assert classes == list(enumerate(weights.info.class_names))
    assert info.threshold == pytest.approx(CONFIDENCE)


def test_encoding_padding_and_size_may_change_from_frame_to_frame(camera, frame):
    expected = as_rows(camera.boxes(frame))
    padded = np.pad(photo()[..., ::-1].reshape(240, -1), ((0, 0), (0, 7)))
    np.testing.assert_array_equal(
        as_rows(camera.boxes(image_message(padded, "bgr8", width=320))), expected
    )
    doubled = cv2.resize(photo(), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    np.testing.assert_allclose(
        as_rows(camera.boxes(image_message(doubled)))[0], 2 * expected[0], 0.1
    )


def test_a_new_shape_gets_its_engine(node, camera):
    assert camera.ask(image_message(photo(61, 201)))["reason"] == "complete"
    node.wait_for_log("building the engine for frames of 61×201")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"data": array.array("B", bytes(100))}, "truncated"),
        ({"step": 10}, "step 10 is too small"),
        ({"width": 0, "height": 0}, "is empty"),
        ({"encoding": "cmyk"}, "unknown encoding 'cmyk'"),
        ({"encoding": "16UC1"}, "depth encoding"),
        ({"width": 20_000, "height": 20_000}, "past the limit"),
    ],
)
def test_a_bad_frame_is_logged_once_and_skipped(node, camera, frame, fields, cause):
    bad = image_message(photo(), **fields)
    stamps = {camera.send(bad)}
    node.wait_for_log(cause)
    for _ in range(3):
        stamps.add(camera.send(bad))
        time.sleep(0.02)
    assert camera.boxes(frame)
    assert not stamps & set(map(stamp_of, camera.detections + camera.exits))
    assert node.log.count(cause) == 1


def test_the_deadline_parameter_is_live(peer, camera, frame):
    full = camera.ask(frame)
    assert peer.set_parameters(deadline_ms=0).successful
    hurried = camera.ask(frame)
    assert (hurried["reason"], hurried["late"]) == ("deadline", "true")
    assert (hurried["exit"], hurried["input_size"]) != (full["exit"], full["input_size"])
    find(camera.detections, hurried["stamp_ns"])


@pytest.mark.parametrize("qos", [5, BEST_EFFORT])
def test_the_deadline_topic_sets_the_deadline(peer, camera, frame, qos):
    planner = peer.publisher(Duration, "detector/deadline", qos)

    def applied():
        planner.publish(Duration(sec=20, nanosec=500_000))
        return camera.ask(frame)["deadline_ms"] == "20000.5"

    wait_for(applied)
    peer.node.destroy_publisher(planner)


def test_the_class_filter_is_live(peer, camera, frame):
    peer.set_parameters(confidence=0.001)
    everything = names_of(camera.boxes(frame))
    assert len(set(everything)) > 1
    assert peer.set_parameters(classes=everything[:1]).successful
    assert set(names_of(camera.boxes(frame))) == {everything[0]}
    assert peer.set_parameters(classes=[]).successful
    assert names_of(camera.boxes(frame)) == everything


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"deadline_ms": math.nan}, "must be a number"),
        ({"deadline_ms": None}, "must be a number"),
        ({"iou": 2}, "from 0 to 1"),
        ({"iou": -0.5}, "out of range"),
        ({"classes": ["unicorn"]}, "unicorn"),
        ({"mode": "hard"}, "cannot change while a model is loaded"),
    ],
)
def test_a_refused_change_says_why_and_changes_nothing(peer, camera, frame, change, reason):
    result = peer.set_parameters(confidence=1.0, **change)
    assert not result.successful
    assert reason in result.reason
    assert camera.boxes(frame)


def test_a_fixed_parameter_can_be_set_to_what_it_is(peer, camera, frame):
    assert peer.set_parameters(mode="soft", cameras=[""], confidence=1).successful
    assert not camera.boxes(frame)


def test_no_deadline_may_come_as_the_text_that_param_load_sends(peer, camera, frame):
    assert peer.set_parameters(deadline_ms=0).successful
    assert peer.set_parameters(deadline_ms="inf").successful
    assert camera.ask(frame)["deadline_ms"] == "inf"


def test_parameters_describe_themselves(peer, node):
    names = [parameter.name for parameter in PARAMETERS]
    reply = peer.call(DescribeParameters, "detector/describe_parameters", names=names)
    descriptors = dict(zip(names, reply.descriptors, strict=True))
    assert all(descriptor.description for descriptor in descriptors.values())
    assert descriptors["confidence"].floating_point_range[0].to_value == 1
    assert descriptors["image_size"].integer_range[0].step == 32


def test_an_interrupt_with_no_frame_names_the_last_answer_and_spares_the_next(peer, camera, frame):
    last = camera.ask(frame)
    reply = peer.interrupt()
    assert not reply.success
    assert f"{last['stamp_ns'] % 10**9:09d}, exit {last['exit']}" in reply.message
    assert camera.ask(frame)["reason"] == "complete"


def test_a_burst_is_not_queued(camera, frame):
    seen = len(camera.exits)
    stamps = [camera.send(image_message(photo(64, 48))) for _ in range(60)]
    camera.report(stamps[-1])
    answered = [stamp_of(message) for message in camera.exits[seen:]]
    assert answered == sorted(set(answered))
    assert len(answered) < len(stamps)


def test_the_annotated_image_is_the_frame_drawn_on(peer, camera, frame):
    pictures = peer.listen(Image, "detector/image_annotated", 1)
    wait_for(lambda: camera.ask(frame) and pictures, period_s=0.1)
    picture = pictures[0]
    find(camera.exits, stamp_of(picture))
    pixels = np.frombuffer(picture.data, np.uint8).reshape(240, 320, 3)
    assert picture.encoding == "rgb8"
    assert 0 < (pixels != photo()).any(axis=2).mean() < 0.9


def test_a_stalled_subscriber_holds_up_no_frame(peer, camera, frame):
    with peer.process("-c", STALLED_SUBSCRIBER) as viewer:
        topics = ("detections", "image_annotated")
        wait_for(lambda: camera.ask(frame) and all(t in viewer.log for t in topics), period_s=0.1)
        viewer.send_signal(signal.SIGSTOP)
        try:
            assert all(camera.boxes(frame) for _ in range(30))  # Three times the history's depth.
        finally:
            viewer.send_signal(signal.SIGCONT)


def test_diagnostics_sum_up_the_frames(peer, camera, frame):
    watcher = DiagnosticsWatcher(peer)
    exit = camera.ask(frame)["exit"]
    facts = facts_of(wait_for(lambda: camera.ask(frame) and watcher.seen("camera"), 60, 0.2)[-1])
    assert f"{exit}:" in facts["exits"]
    assert float(facts["rate_hz"]) > 0
    assert float(facts["max_latency_ms"]) >= float(facts["median_latency_ms"]) > 0
    assert watcher.seen("model")[-1].message == "active"


def test_a_camera_may_restart_with_another_reliability(peer, camera):
    small = image_message(photo(64, 48))
    for qos, expected in ((BEST_EFFORT, "BEST_EFFORT"), (5, "RELIABLE")):
        peer.node.destroy_publisher(camera.publisher)
        camera.publisher = peer.publisher(Image, "image", qos)

        def subscribed_as_expected(expected=expected):
            readers = peer.node.get_subscriptions_info_by_topic(f"{peer.namespace}/image")
            return [reader.qos_profile.reliability.name for reader in readers] == [expected]

        wait_for(subscribed_as_expected, period_s=0.05)
        camera.connect(small)
