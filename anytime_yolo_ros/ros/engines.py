"""Building the engines for each frame shape that a camera turns out to have."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from anytime_yolo_ros import Detector
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.ros.threads import Background, OnFailure

_log = logging.getLogger(__name__)


class EngineBuilder:
    def __init__(self, detector: Detector, cameras: int, on_failure: OnFailure) -> None:
        self.activities: list[str] = []  # What is being built, for /diagnostics.
        self._detector = detector
        self._cameras = cameras
        self._settled = False
        self._announced: deque[Shape] = deque(maxlen=64)
        # By camera: of its latest frame, and of its latest frame with a deadline.
        self._shapes: dict[str, Shape] = {}
        self._deadline_shapes: dict[str, Shape] = {}
        self._background = Background("engines", on_failure)

    def is_new(self, shape: Shape) -> bool:
        return shape not in self._announced and not self._detector.is_prepared(*shape)

    @contextmanager
    def announcing(self, shape: Shape) -> Iterator[None]:
        what = "further engines" if shape in self._announced else "the engine"
        activity = f"building {what} for frames of {shape[1]}×{shape[0]}"
        _log.info(activity)
        self._announced.append(shape)
        self.activities.append(activity)
        try:
            yield
        finally:
            self.activities.remove(activity)

    def build_soon(self, camera: str, shape: Shape) -> None:
        """At every input size, so that a deadline can choose among them.

        Only when the camera's shape changes: cameras with more shapes than the detector keeps
        would otherwise evict and rebuild each other's engines for ever.
        """
        previous, self._deadline_shapes[camera] = self._deadline_shapes.get(camera), shape
        if shape != previous and not self._detector.is_prepared(*shape):
            self._background.offer(camera, lambda: self._build(shape))
        elif not self._settled and self._detector.is_prepared(*shape):
            self.note(camera, shape)

    def note(self, camera: str, shape: Shape) -> None:
        """This camera has the engines that it needs. Once all do, the 4:3 ones may be unused."""
        self._shapes[camera] = shape
        if not self._settled and len(self._shapes) == self._cameras:
            self._settled = True
            shapes = list(self._shapes.values())
            self._background.offer(None, lambda: self._settle(shapes))

    def close(self) -> None:
        self._background.close()

    def _settle(self, shapes: list[Shape]) -> None:
        """One shape must have every size, for a deadline to come. Best if one has them already."""
        shapes.sort(key=lambda shape: not self._detector.is_prepared(*shape))
        self._build(shapes[0])
        self._detector.settle_on(shapes)
        _log.info("every camera has its engines")

    def _build(self, shape: Shape) -> None:
        if not self._detector.is_prepared(*shape):
            with self.announcing(shape):
                self._detector.prepare(*shape)
