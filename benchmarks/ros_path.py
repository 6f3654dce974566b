"""The whole ROS path, from publishing a frame to hearing its boxes; and start-up time and memory.

    scripts/run python benchmarks/ros_path.py [--frame 1920x1080]
        [--weights ADOPTED.safetensors --image-size 640
        --checkpoint CHECKPOINT.pt --peer-python "$(scripts/setup-peers)"]

The nodes run in processes of their own and take turns. The peer needs this Python's version.
"""

import argparse
import os
import queue
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from anytime_yolo_ros.evaluation.speed import Spread
from anytime_yolo_ros.installation import CONFIG_FOLDER
from anytime_yolo_ros.ros.shared_memory import profile_variables
from anytime_yolo_ros.tables import format_table

sys.path.insert(0, str(Path(__file__).parents[1] / "test"))
from node_support import (
    THIS_MACHINE_ONLY,
    TIMEOUT_S,
    Peer,
    image_message,
    photo,
    stamp_of,
    wait_for,
)

CAMERA_PROFILE = CONFIG_FOLDER / "fastdds_shm_localhost.xml"


class Rival:
    """A node, and cameras that all publish at the same moment."""

    def __init__(self, stack, size, program=(), cameras=("",), environment=(), **parameters):
        self.seconds = []
        self._heard = queue.SimpleQueue()
        self._frame = image_message(photo(*size)[..., ::-1].copy(), "bgr8")
        profile = profile_variables({**os.environ, **THIS_MACHINE_ONLY})
        peer = stack.enter_context(Peer(dict.fromkeys(profile, str(CAMERA_PROFILE))))
        peer.environment.update(profile, **dict(environment))  # For the node's process.
        if cameras != ("",):
            parameters["cameras"] = f"[{','.join(cameras)}]"
        prefixes = [f"{name}/" if name else "" for name in cameras]
        self._cameras = [peer.node.create_publisher(Image, f"{at}image", 1) for at in prefixes]
        for at in prefixes:
            peer.node.create_subscription(
                Detection2DArray, f"detector/{at}detections", self._hear, 5
            )

        began = time.perf_counter()
        self._process = stack.enter_context(peer.process(*program, **parameters))
        self._process.wait_until_active()
        while self.round_trip(patience_s=0.1 * len(cameras)) is None:
            assert self._process.poll() is None
        self.start_up_s = time.perf_counter() - began
        if not program:
            ready = "every camera has its engines"
            wait_for(lambda: self.round_trip() and ready in self._process.log, 120, 0.1)

    def _hear(self, message):
        self._heard.put((stamp_of(message), time.perf_counter()))

    def round_trip(self, patience_s=TIMEOUT_S):
        """Seconds until every camera has its answer."""
        self._frame.header.stamp.sec += 1
        began, waiting = time.perf_counter(), len(self._cameras)
        for camera in self._cameras:
            camera.publish(self._frame)
        try:
            while waiting:
                stamp, heard_at = self._heard.get(timeout=patience_s)
                waiting -= stamp == stamp_of(self._frame)
        except queue.Empty:
            return None
        return heard_at - began

    def row(self):
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        spread = Spread.of(self.seconds)
        return {
            "median ms": f"{spread.median_ms:.1f}",
            "p99 ms": f"{spread.p99_ms:.1f}",
            "first answer s": f"{self.start_up_s:.1f}",
            "resident MB": str(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 // 10**6),
        }


def peer_program(python, checkpoint):
    where = [python, "-c", "import site; print(site.getsitepackages()[0])"]
    packages = subprocess.run(where, capture_output=True, text=True, check=True).stdout.strip()
    return str(Path(__file__).with_name("peer_node.py")), packages, checkpoint


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option in ("--weights", "--image-size", "--checkpoint", "--peer-python"):
        parser.add_argument(option)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--frame", default="640x480", help="the camera's width and height")
    arguments = parser.parse_args()
    size = tuple(map(int, arguments.frame.split("x")))
    given = {"weights": arguments.weights, "image_size": arguments.image_size}
    parameters = {name: value for name, value in given.items() if value}
    with ExitStack() as stack:
        cache = {"XDG_CACHE_HOME": stack.enter_context(tempfile.TemporaryDirectory())}
        rivals = {
            name: Rival(stack, size, cameras=cameras, environment=cache, **parameters)
            for name, cameras in {
                "empty cache": ("",),
                "warm cache": ("",),
                "four cameras": ("a", "b", "c", "d"),
            }.items()
        }
        if arguments.checkpoint:
            program = peer_program(arguments.peer_python, arguments.checkpoint)
            rivals["Ultralytics node"] = Rival(stack, size, program)
        for _ in range(arguments.rounds):
            for rival in rivals.values():
                for _ in range(10):
                    time.sleep(0.02)  # As with a real camera, the cores go idle between frames.
                    rival.seconds.append(rival.round_trip())
        print(format_table([{"": name, **rival.row()} for name, rival in rivals.items()]))


if __name__ == "__main__":
    main()
