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
        self.is_settled = False  # Until the engines that no camera uses have been freed.
        self._detector = detector
        self._cameras = cameras
        self._announced: deque[Shape] = deque(maxlen=64)
        self._latest_shapes: dict[str, Shape] = {}  # By camera.
        self._background = Background("engines", on_failure)

    def is_new(self, shape: Shape) -> bool:
        return shape not in self._announced and not self._detector.is_prepared(*shape)

    @contextmanager
    def announcing(self, shape: Shape) -> Iterator[None]:
        activity = f"building the engine for frames of {shape[1]}×{shape[0]}"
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
        previous, self._latest_shapes[camera] = self._latest_shapes.get(camera), shape
        if shape != previous and not self._detector.is_prepared(*shape):
            self._background.offer(camera, lambda: self._build(shape))
        elif not self.is_settled:
            self._settle_when_ready()

    def close(self) -> None:
        self._background.close()

    def _settle_when_ready(self) -> None:
        """Once every camera has its own engines, the 4:3 ones from the start may be dead weight."""
        shapes = list(self._latest_shapes.values())
        if len(shapes) == self._cameras and all(self._detector.is_prepared(*s) for s in shapes):
            self.is_settled = True
            self._background.offer(None, lambda: self._settle(shapes))

    def _settle(self, shapes: list[Shape]) -> None:
        self._detector.settle_on(shapes)
        _log.info("every camera has its engines")

    def _build(self, shape: Shape) -> None:
        if not self._detector.is_prepared(*shape):
            with self.announcing(shape):
                self._detector.prepare(*shape)
