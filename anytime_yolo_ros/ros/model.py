"""What a configured node holds: the detector, its engines and its publishers."""

import logging

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header
from vision_msgs.msg import LabelInfo

from anytime_yolo_ros import Detector
from anytime_yolo_ros.ros.engines import EngineBuilder
from anytime_yolo_ros.ros.messages import DetectionWriter, label_message
from anytime_yolo_ros.ros.outputs import Outputs
from anytime_yolo_ros.ros.parameters import MODEL_PARAMETERS
from anytime_yolo_ros.ros.settings import Values
from anytime_yolo_ros.ros.threads import OnFailure

_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_log = logging.getLogger(__name__)


class LoadedModel:
    def __init__(self, node: Node, values: Values, on_failure: OnFailure) -> None:
        self.values = values
        self.detector = _load_detector(values)
        cameras = values["cameras"] or [""]
        self.engines = EngineBuilder(self.detector, len(cameras), on_failure)
        names = self.detector.class_names
        by_name = values["class_id_format"] == "name"
        self.writer = DetectionWriter(names if by_name else [str(at) for at in range(len(names))])
        self.outputs = {camera: Outputs(node, camera) for camera in cameras}
        self._node = node
        self._labels = node.create_publisher(LabelInfo, "~/label_info", _LATCHED)
        self._publish_labels()

    def change(self, changes: Values) -> None:
        # Only `classes` can still be refused, so with it first a refusal changes nothing.
        for name in ("classes", "confidence", "iou"):
            if name in changes:
                setattr(self.detector, name, changes[name])
        self.values.update(changes)
        if "confidence" in changes:
            self._publish_labels()

    def close(self) -> None:
        self._node.destroy_publisher(self._labels)
        for outputs in self.outputs.values():
            outputs.close()
        self.engines.close()
        self.detector.close()

    def _publish_labels(self) -> None:
        header = Header(stamp=self._node.get_clock().now().to_msg())
        message = label_message(header, self.detector.class_names, self.detector.confidence)
        self._labels.publish(message)


def _load_detector(values: Values) -> Detector:
    arguments = {parameter.name: values[parameter.name] for parameter in MODEL_PARAMETERS}
    for name in ("weights", "image_size", "plan"):  # A ROS parameter cannot be None.
        arguments[name] = arguments[name] or None
    detector = Detector.load(**arguments, any_shape=False)  # Each camera's shape gets prepared.
    _log.info("weights %s, sha256 %s", detector.weights.path, detector.weights.sha256)
    _log.info(detector.describe())
    return detector
