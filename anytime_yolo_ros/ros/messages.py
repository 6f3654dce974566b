"""Between ROS messages and the detector's plain data."""

import array
import math
from collections.abc import Sequence

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from sensor_msgs.msg import CompressedImage
from sensor_msgs.msg import Image as ImageMessage
from std_msgs.msg import Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)

from anytime_yolo_ros import Result
from anytime_yolo_ros.data.encodings import decode_compressed, decode_raw
from anytime_yolo_ros.detections import MAX_DETECTIONS
from anytime_yolo_ros.images import Image
from anytime_yolo_ros.ros.health import Status


def read_image(message: ImageMessage | CompressedImage) -> Image:
    if isinstance(message, CompressedImage):
        return decode_compressed(message.data, message.format)
    layout = message.height, message.width, message.step, message.encoding, message.is_bigendian
    return decode_raw(message.data, *layout)


def image_message(header: Header, image: Image) -> ImageMessage:
    height, width, _ = image.shape
    message = ImageMessage(header=header, height=height, width=width, step=3 * width)
    message.encoding = "rgb8"
    message.data = array.array("B")  # rclpy checks any other type byte by byte.
    message.data.frombytes(np.ascontiguousarray(image).data)
    return message


def label_message(header: Header, class_names: Sequence[str], confidence: float) -> LabelInfo:
    classes = [VisionClass(class_id=at, class_name=name) for at, name in enumerate(class_names)]
    return LabelInfo(header=header, class_map=classes, threshold=confidence)


def status_message(name: str, hardware_id: str, status: Status) -> DiagnosticStatus:
    return DiagnosticStatus(
        level=bytes([status.level]),
        name=name,
        message=status.message,
        hardware_id=hardware_id,
        values=[KeyValue(key=key, value=_text(value)) for key, value in status.values.items()],
    )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None:  # A figure that was never measured. It parses, and fails every comparison.
        return str(math.nan)
    return str(round(value, 4) if isinstance(value, float) else value)


class DetectionWriter:
    """Fills one message again and again: a new Detection2D is ten nested Python objects."""

    def __init__(self, class_ids: Sequence[str]) -> None:
        self._class_ids = class_ids
        self._message = Detection2DArray()
        self._pool = [
            Detection2D(results=[ObjectHypothesisWithPose()]) for _ in range(MAX_DETECTIONS)
        ]

    def write(self, header: Header, result: Result) -> Detection2DArray:
        """The message is valid until the next call."""
        detections = self._pool[: len(result.scores)]
        rows = result.boxes.tolist(), result.scores.tolist(), result.class_ids.tolist()
        for detection, (x0, y0, x1, y1), score, class_id in zip(detections, *rows, strict=True):
            detection.header = header
            box, hypothesis = detection.bbox, detection.results[0].hypothesis
            centre = box.center.position
            centre.x, centre.y = (x0 + x1) / 2, (y0 + y1) / 2
            box.size_x, box.size_y = x1 - x0, y1 - y0
            hypothesis.class_id, hypothesis.score = self._class_ids[class_id], score
        self._message.header, self._message.detections = header, detections
        return self._message
