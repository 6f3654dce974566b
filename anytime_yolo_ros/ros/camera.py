"""A camera that replays the bundled photos, for trying the node without hardware."""

import array
import time
from pathlib import Path

import cv2
import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.ros.messages import image_message
from anytime_yolo_ros.ros.spinning import spin_until_signalled

HEIGHT, WIDTH = 480, 640
FRAMES_PER_SECOND = 10
SECONDS_PER_PHOTO = 3


class ReplayCamera:
    """Publishes on a node's `image` topic and, while that has a subscriber, `image/compressed`."""

    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._raw = node.create_publisher(Image, "image", 1)
        self._compressed = node.create_publisher(CompressedImage, "image/compressed", 1)
        self._messages = {photo: _messages(photo) for photo in bundled_photos()}
        self.photos = list(self._messages)

    def publish(self, photo: Path) -> Header:
        raw, compressed = self._messages[photo]
        header = Header(stamp=self._clock.now().to_msg(), frame_id="camera")
        raw.header = compressed.header = header
        self._raw.publish(raw)
        if self._compressed.get_subscription_count():
            self._compressed.publish(compressed)
        return header

    def publish_in_turn(self) -> None:
        self.publish(self.photos[int(time.monotonic() / SECONDS_PER_PHOTO) % len(self.photos)])


def _messages(photo: Path) -> tuple[Image, CompressedImage]:
    """Every photo is padded to one size, as frames of a real camera have."""
    pixels, frame = read_photo(photo), np.empty((HEIGHT, WIDTH, 3), np.uint8)
    Letterbox.fit((pixels.shape[0], pixels.shape[1]), (HEIGHT, WIDTH)).draw(pixels, frame)
    _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    compressed = CompressedImage(format="jpeg", data=array.array("B", jpeg.tobytes()))
    return image_message(Header(), frame), compressed


def _camera_node() -> Node:
    node = Node("replay_camera")
    node.create_timer(1 / FRAMES_PER_SECOND, ReplayCamera(node).publish_in_turn)
    return node


def main() -> None:
    spin_until_signalled(_camera_node)
