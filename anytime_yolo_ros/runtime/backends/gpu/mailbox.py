"""The memory through which one engine's frames reach the GPU, and its answers come back."""

import ctypes

import numpy as np
from cuda.bindings import driver

from anytime_yolo_ros.detections import MAX_CANDIDATES, Detections
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import Image, Letterbox, Shape, resize
from anytime_yolo_ros.runtime.backends.gpu.device import Resources, call
from anytime_yolo_ros.runtime.backends.gpu.records import (
    CANDIDATE,
    Orders,
    Report,
    Tally,
    list_bytes,
)

# Scaling reads four pixels for each that it writes. A larger frame is scaled before the upload,
# which touches less of it than a copy would.
_FRAME_PIXELS_PER_INPUT_PIXEL = 4


class Mailbox:
    def __init__(self, resources: Resources, shape: Shape, exit_count: int) -> None:
        self._stream = resources.stream
        capacity = 3 * shape[0] * shape[1] * _FRAME_PIXELS_PER_INPUT_PIXEL
        self._staging, _ = resources.host_memory(ctypes.sizeof(Orders) + capacity)
        self._pixels = _bytes_at(self._staging + ctypes.sizeof(Orders), capacity)
        self._frame_bytes = 0
        self.orders = Orders.from_address(self._staging)
        self.orders_on_gpu = resources.device_memory(ctypes.sizeof(Orders) + capacity)
        self.frame_on_gpu = self.orders_on_gpu + ctypes.sizeof(Orders)

        report, self.report_on_gpu = resources.host_memory(ctypes.sizeof(Report))
        self.report = Report.from_address(report)

        # A slot for each exit, so that one can be read while the GPU writes the next.
        size = list_bytes(MAX_CANDIDATES)
        slots, slots_on_gpu = resources.host_memory(size * exit_count)
        self.slots_on_gpu = [slots_on_gpu + size * index for index in range(exit_count)]
        self._slots = [_view_slot(slots + size * index) for index in range(exit_count)]

    def stage(self, image: Image, letterbox: Letterbox) -> None:
        """Put a frame in pinned memory and clear the report. The GPU must be idle."""
        fits = image.size <= len(self._pixels)
        height, width = image.shape[:2] if fits else (letterbox.height, letterbox.width)
        self._frame_bytes = 3 * height * width
        staged = self._pixels[: self._frame_bytes].reshape(height, width, 3)
        resize(image, (height, width), out=staged)
        self.orders.frame = height, width
        self.orders.window = letterbox.top, letterbox.left, letterbox.height, letterbox.width
        ctypes.memset(ctypes.addressof(self.report), 0, ctypes.sizeof(Report))
        self.report.answered = -1

    def upload(self) -> None:
        size = ctypes.sizeof(Orders) + self._frame_bytes
        call(driver.cuMemcpyHtoDAsync, self.orders_on_gpu, self._staging, size, self._stream)

    def read(self, slot: int) -> Detections:
        tally, candidates = self._slots[slot]
        if tally.overflowed:
            raise AnytimeYoloError(
                "these weights overflow float16 on the GPU; use the openvino backend"
            )
        found = candidates[: tally.count]
        found = found[np.argsort(found["rank"])]  # The GPU's threads wrote them in any order.
        return Detections(found["box"], found["score"].copy(), found["class_id"].astype(np.int64))


def _bytes_at(address: int, count: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address))


def _view_slot(address: int) -> tuple[Tally, np.ndarray]:
    rows = _bytes_at(address + ctypes.sizeof(Tally), MAX_CANDIDATES * CANDIDATE.itemsize)
    return Tally.from_address(address), rows.view(CANDIDATE)
