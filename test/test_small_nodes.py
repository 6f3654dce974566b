"""How the replay camera and the example consumer end."""

import signal
import time

import pytest
from node_support import TIMEOUT_S, Peer, wait_for
from sensor_msgs.msg import Image
from std_msgs.msg import Float64

CAMERA = "from anytime_yolo_ros.cli.entry_points import replay_camera; exit(replay_camera())"


@pytest.mark.parametrize(
    ("program", "message_type", "topic"),
    [
        (("-c", CAMERA), Image, "image"),
        (("-m", "anytime_yolo_ros.ros.example_consumer"), Float64, "speed_limit"),
    ],
    ids=["camera", "consumer"],
)
def test_repeated_ctrl_c_ends_it_cleanly(program, message_type, topic):
    with Peer() as peer, peer.process(*program) as node:
        messages = peer.listen(message_type, topic)
        wait_for(lambda: messages)
        give_up = time.monotonic() + TIMEOUT_S
        while node.poll() is None and time.monotonic() < give_up:
            node.send_signal(signal.SIGINT)
            time.sleep(0.002)

        assert node.exit_status(0) == 0
        assert "Traceback" not in node.log
