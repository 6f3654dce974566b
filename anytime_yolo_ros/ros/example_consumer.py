"""An example to copy: a node that turns the detector's answers into a speed limit.

It reads the robot's `speed` and writes `speed_limit`, both in metres a second. It shows how to
read the detector, and is no safety function.
"""

import time

from builtin_interfaces.msg import Duration
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_msgs.msg import Float64
from vision_msgs.msg import Detection2DArray

from anytime_yolo_ros.ros.spinning import spin_until_signalled

FULL_SPEED, CRAWL, STOP = 1.5, 0.3, 0.0
BLIND_TRAVEL_M = 0.1  # How far the robot may move while the detector thinks.
MAX_DEADLINE_S = 0.5
MIN_RECALL = 0.4  # Below this, an exit misses too much for "nobody there" to be believed.
SILENCE_S = 1.0

Stamp = tuple[int, int]


class SpeedLimiter(Node):
    def __init__(self) -> None:
        super().__init__("speed_limiter")
        self._halves: dict[Stamp, dict[type, Detection2DArray | DiagnosticArray]] = {}
        self._answered_at = -SILENCE_S
        self._deadline = self.create_publisher(Duration, "detector/deadline", 1)
        self._limit = self.create_publisher(Float64, "speed_limit", 10)
        self.create_subscription(Float64, "speed", self._set_deadline, 1)
        self.create_subscription(Detection2DArray, "detector/detections", self._join, 10)
        self.create_subscription(DiagnosticArray, "detector/exit", self._join, 10)
        self.create_timer(0.1, self._stop_on_silence)

    def _set_deadline(self, speed: Float64) -> None:
        seconds = BLIND_TRAVEL_M / max(BLIND_TRAVEL_M / MAX_DEADLINE_S, abs(speed.data))
        self._deadline.publish(Duration(nanosec=round(seconds * 1e9)))

    def _join(self, message: Detection2DArray | DiagnosticArray) -> None:
        """The two messages of a frame share its stamp, and may come in either order."""
        stamp = message.header.stamp.sec, message.header.stamp.nanosec
        halves = self._halves.setdefault(stamp, {})
        halves[type(message)] = message
        if len(halves) == 2:
            del self._halves[stamp]
            self._decide(halves[Detection2DArray], halves[DiagnosticArray])
        elif len(self._halves) > 30:  # A frame with no exit never gets its detections.
            del self._halves[next(iter(self._halves))]

    def _decide(self, boxes: Detection2DArray, report: DiagnosticArray) -> None:
        self._answered_at = time.monotonic()
        facts = {pair.key: pair.value for pair in report.status[0].values}
        if any(box.results[0].hypothesis.class_id == "person" for box in boxes.detections):
            limit = STOP
        elif float(facts["expected_recall"]) >= MIN_RECALL and facts["late"] == "false":
            limit = FULL_SPEED
        else:
            limit = CRAWL  # Going slower also lengthens the deadline, which brings better exits.
        self._limit.publish(Float64(data=limit))

    def _stop_on_silence(self) -> None:
        if time.monotonic() - self._answered_at > SILENCE_S:
            self._limit.publish(Float64(data=STOP))


def main() -> None:
    spin_until_signalled(SpeedLimiter)


if __name__ == "__main__":
    main()
