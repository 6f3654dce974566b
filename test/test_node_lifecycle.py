"""Starting, managing and ending the node, and its faults."""

import signal

import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from node_support import (
    TIMEOUT_S,
    Camera,
    DiagnosticsWatcher,
    Peer,
    image_message,
    photo,
    wait_for,
)

# The real node, with one method replaced by a fault.
FAULTY = """
import sys, time
from anytime_yolo_ros import Detector
from anytime_yolo_ros.ros.main import main
from anytime_yolo_ros.ros.worker import Worker
def fault(*_, **__):
    print("fault reached", flush=True)
    {fault}
{method} = fault
sys.exit(main())
"""
HANGS_ONCE_ACTIVE = """
import time
from anytime_yolo_ros.ros.main import main
from anytime_yolo_ros.ros.worker import Worker
from anytime_yolo_ros.runtime.backends.host import _HostPass
run = Worker._run
def run_with_a_hanging_backend(worker):
    _HostPass._run_chunks = lambda _: time.sleep(999)
    run(worker)
Worker._run = run_with_a_hanging_backend
main()
"""


@pytest.fixture
def peer():
    with Peer() as peer:
        yield peer


def change(peer, transition):
    number = getattr(Transition, f"TRANSITION_{transition.upper()}")
    return peer.call(ChangeState, "detector/change_state", transition=Transition(id=number)).success


def state(peer):
    return peer.call(GetState, "detector/get_state").current_state.label


def test_with_no_deadline_a_wide_camera_replaces_the_usual_engines(peer):
    frame = image_message(photo(320, 180))
    with peer.process(backend="torch") as node:
        node.wait_until_active()
        camera = Camera(peer).connect(frame)
        wait_for(lambda: camera.ask(frame) and "every camera has its engines" in node.log, 60)
        assert camera.ask(frame)["reason"] == "complete"
        assert camera.ask(image_message(photo(320, 240)))["reason"] == "complete"
        node.wait_for_log("building the engine for frames of 320×240")


def test_a_manager_drives_it_through_every_state(peer):
    frame = image_message(photo())
    with peer.process(autostart=False, weights="/nowhere.safetensors") as node:
        assert state(peer) == "unconfigured"
        assert not change(peer, "activate")
        assert not change(peer, "configure")
        node.wait_for_log("no weights file at /nowhere.safetensors")

        assert peer.set_parameters(weights="").successful
        assert change(peer, "configure")
        assert peer.interrupt().message == "the node is not active"
        assert change(peer, "activate")
        camera = Camera(peer).connect(frame)
        assert change(peer, "deactivate")
        wait_for(lambda: camera.publisher.get_subscription_count() == 0)
        assert change(peer, "activate")
        camera.connect(frame)

        assert change(peer, "deactivate") and change(peer, "cleanup")
        assert peer.set_parameters(cameras=["rear"]).successful
        assert change(peer, "configure") and change(peer, "activate")
        Camera(peer, "rear", "rear/image").connect(frame)
        assert change(peer, "active_shutdown")
        assert state(peer) == "finalized"
        assert node.end(signal.SIGTERM) == 0
        assert "Traceback" not in node.log


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"weights": "/nowhere.safetensors"}, "no weights file at /nowhere.safetensors"),
        ({"backend": "abacus"}, "backend must be one of"),
        ({"deadline_ms": ".nan"}, "deadline_ms must be a number"),
        ({"confidence": 7.5}, "confidence"),
        ({"cameras": "[a]", "a.topic": "no-such//topic"}, "no-such//topic"),
    ],
)
def test_a_failed_start_logs_the_cause_and_exits(peer, parameters, cause):
    with peer.process(**parameters) as node:
        assert node.exit_status() == 1
        (error,) = (line for line in node.log.splitlines() if "[ERROR]" in line)
        assert cause in error
        assert "Traceback" not in node.log


def test_a_mistake_in_a_parameter_of_ros_itself_gives_no_traceback(peer):
    with peer.process(use_sim_time=1) as node:
        assert node.exit_status() == 1
        assert "use_sim_time" in node.log
        assert "Traceback" not in node.log


def test_an_empty_list_in_a_file_is_taken(peer, tmp_path):
    file = tmp_path / "empty.yaml"
    file.write_text("/**:\n  ros__parameters:\n    classes: []\n    cameras: []\n")
    with peer.process(arguments=("--params-file", str(file))) as node:
        node.wait_until_active()
        assert peer.set_parameters(classes=["person"]).successful


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise RuntimeError('the GPU is gone')", "the GPU is gone"), ("time.sleep(999)", "has hung")],
)
def test_a_dead_or_hung_worker_is_an_error_and_ends_the_node(peer, fault, cause):
    watcher = DiagnosticsWatcher(peer)
    program = FAULTY.format(method="Worker._detect", fault=fault)
    with peer.process("-c", program, hang_timeout_s=0.5) as node:
        node.wait_until_active()
        watcher.wait_for("model", "active")
        camera, frame = Camera(peer), image_message(photo())
        wait_for(lambda: camera.send(frame) and "fault reached" in node.log, period_s=0.1)
        assert node.exit_status(TIMEOUT_S) == 1
        assert cause in node.log
        assert watcher.wait_for("model", cause).level == DiagnosticStatus.ERROR


def test_a_chunk_that_hangs_behind_hard_mode_ends_the_node(peer):
    with peer.process(
        "-c", HANGS_ONCE_ACTIVE, mode="hard", backend="openvino", deadline_ms=20, hang_timeout_s=0.5
    ) as node:
        node.wait_until_active()
        camera, frame = Camera(peer), image_message(photo())
        wait_for(lambda: camera.send(frame) and node.poll() is not None, period_s=0.1)
        assert node.exit_status(TIMEOUT_S) == 1
        assert "has hung" in node.log


def test_a_long_build_shows_in_diagnostics_and_a_signal_ends_it(peer):
    watcher = DiagnosticsWatcher(peer)
    with peer.process("-c", FAULTY.format(method="Detector.load", fault="time.sleep(999)")) as node:
        assert watcher.wait_for("model", "building its engine").level == DiagnosticStatus.WARN
        assert node.end(signal.SIGTERM) == 0
        # A node that vanished without a word would stay in the graph for 20 s.
        graph = peer.node.get_node_names_and_namespaces
        wait_for(lambda: ("detector", peer.namespace) not in graph(), timeout_s=10)
