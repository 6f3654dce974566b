"""Runs the real node in a process of its own, and talks to it over DDS on this machine."""

import array
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from unittest import mock

import cv2
import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.photos import bundled_photos

TIMEOUT_S = 60
START_TIMEOUT_S = 600  # With a cold cache, the engine is built first.
BEST_EFFORT = QoSProfile(depth=5, reliability=ReliabilityPolicy.BEST_EFFORT)
NODE = ("-m", "anytime_yolo_ros.ros.main")
THIS_MACHINE_ONLY = {
    "ROS_DOMAIN_ID": str(60 + os.getpid() % 40),
    **(
        {"ROS_LOCALHOST_ONLY": "1"}
        if os.environ.get("ROS_DISTRO") == "humble"
        else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    ),
}
_serial = itertools.count(1)


def wait_for(condition, timeout_s=TIMEOUT_S, period_s=0.005):
    """The condition's first true value."""
    end = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < end, f"still waiting after {timeout_s} s"
        time.sleep(period_s)
    return value


def photo(width=320, height=240):
    return cv2.resize(read_photo(bundled_photos()[0]), (width, height), None, 0, 0, cv2.INTER_AREA)


def image_message(pixels, encoding="rgb8", **fields):
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": pixels[0].nbytes, "encoding": encoding}
    return Image(**{**layout, "data": array.array("B", pixels.tobytes()), **fields})


def stamp_of(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def facts_of(status):
    return {pair.key: pair.value for pair in status.values}


class Peer:
    """The rest of the robot: one node in a namespace of its own, spun by a thread."""

    def __init__(self, environment=None):
        self.environment = {**THIS_MACHINE_ONLY, **(environment or {})}
        self.namespace = f"/test_{os.getpid()}_{next(_serial)}"
        self._context = rclpy.Context()
        with mock.patch.dict(os.environ, self.environment):
            rclpy.init(args=[], context=self._context)
            self.node = rclpy.create_node("peer", namespace=self.namespace, context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._clients = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._spin, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._executor.create_task(self._closed.set)
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def _spin(self):
        while not self._closed.is_set():
            self._executor.spin_once()

    def listen(self, message_type, topic, qos=100):
        """A list that fills with the topic's messages."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, qos)
        return messages

    def publisher(self, message_type, topic, qos=5):
        publisher = self.node.create_publisher(message_type, topic, qos)
        wait_for(publisher.get_subscription_count)
        return publisher

    def call(self, service_type, name, **fields):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service_type, name)
        assert self._clients[name].wait_for_service(TIMEOUT_S), f"no service {name}"
        done = threading.Event()
        future = self._clients[name].call_async(service_type.Request(**fields))
        future.add_done_callback(lambda _: done.set())
        assert done.wait(START_TIMEOUT_S), f"no answer from {name}"
        return future.result()

    def interrupt(self):
        return self.call(Trigger, "detector/interrupt")

    def set_parameters(self, **values):
        changes = [Parameter(name, value=new).to_parameter_msg() for name, new in values.items()]
        service = "detector/set_parameters_atomically"
        return self.call(SetParametersAtomically, service, parameters=changes).result

    @contextmanager
    def process(self, *program, arguments=(), **parameters):
        """Start a node in this namespace, by default the detector, and end it afterwards."""
        words = [*(program or NODE), "--ros-args", "-r", f"__ns:={self.namespace}", *arguments]
        for name, value in parameters.items():
            words += ["-p", f"{name}:={value}"]
        process = NodeProcess([sys.executable, *words], {**os.environ, **self.environment})
        try:
            yield process
        finally:
            process.end(signal.SIGTERM)
            print(process.log, file=sys.stderr)


class NodeProcess(subprocess.Popen):
    def __init__(self, command, environment):
        super().__init__(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        self.log = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.stdout:
            for line in self.stdout:
                self.log += line

    def wait_for_log(self, text, timeout_s=TIMEOUT_S):
        wait_for(lambda: text in self.log or not self._reader.is_alive(), timeout_s, 0.02)
        assert text in self.log, self.log

    def wait_until_active(self):
        self.wait_for_log("listening to", START_TIMEOUT_S)

    def exit_status(self, timeout_s=START_TIMEOUT_S):
        status = self.wait(timeout_s)
        self._reader.join(1)
        return status

    def end(self, signal_number):
        self.send_signal(signal_number)
        try:
            return self.exit_status(TIMEOUT_S)
        finally:
            self.kill()


class Camera:
    """Publishes frames and collects the detector's answers to them."""

    def __init__(self, peer, name="", topic="image", message_type=Image, qos=5):
        self.name = name
        prefix = f"detector/{name}/" if name else "detector/"
        self.detections = peer.listen(Detection2DArray, f"{prefix}detections")
        self.exits = peer.listen(DiagnosticArray, f"{prefix}exit")
        self.publisher = peer.publisher(message_type, topic, qos)

    def send(self, message, stamp_ns=None):
        stamp_ns = time.time_ns() if stamp_ns is None else stamp_ns
        stamp = Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)
        message.header = Header(stamp=stamp, frame_id=f"{self.name}_optical")
        self.publisher.publish(message)
        return stamp_ns

    def connect(self, message):
        """Discovery ends at another moment on each side, so send until both topics answer."""
        exits, detections = len(self.exits), len(self.detections)

        def answered():
            if self.exits[exits:] and self.detections[detections:]:
                return True
            self.send(message)
            return False

        wait_for(answered, period_s=0.2)
        self.ask(message)  # By its answer, all earlier frames are answered or dropped.
        return self

    def ask(self, message, stamp_ns=None):
        """Send a frame and return what ~/exit says of it."""
        seen = len(self.exits)
        return self.report(self.send(message, stamp_ns), seen)

    def report(self, stamp_ns, seen=0):
        (status,) = find(self.exits, stamp_ns, seen).status
        return {**facts_of(status), "message": status.message, "stamp_ns": stamp_ns}

    def boxes(self, message):
        return find(self.detections, self.send(message)).detections


def find(messages, stamp_ns, seen=0):
    return wait_for(lambda: [m for m in messages[seen:] if stamp_of(m) == stamp_ns])[0]


class DiagnosticsWatcher:
    def __init__(self, peer):
        self._prefix = f"{peer.namespace[1:]}/detector: "
        self._messages = peer.listen(DiagnosticArray, "/diagnostics")

    def seen(self, part):
        statuses = (status for message in list(self._messages) for status in message.status)
        return [status for status in statuses if status.name == self._prefix + part]

    def wait_for(self, part, text, timeout_s=TIMEOUT_S):
        """The first status of that part whose message holds the text."""
        return wait_for(lambda: [s for s in self.seen(part) if text in s.message], timeout_s, 0.05)[
            0
        ]
