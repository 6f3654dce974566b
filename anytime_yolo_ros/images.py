"""Fitting an image into the network's input, and mapping boxes back out of it."""

import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.architecture import STRIDES
from anytime_yolo_ros.errors import AnytimeYoloError

Image = NDArray[np.uint8]  # H×W×3, RGB. It may be a view of BGR pixels, so copy it with `resize`.
Shape = tuple[int, int]  # Height, width.

PAD_VALUE = 114
MAX_PIXELS = 64_000_000
SIZE_STEP = STRIDES[-1]
MAX_INPUT_SIZE = 4096


def check_image(image: object) -> None:
    if not isinstance(image, np.ndarray):
        raise AnytimeYoloError(f"an image must be a NumPy array, not {type(image).__name__}")
    if image.ndim != 3 or image.shape[2] != 3 or image.dtype != np.uint8:
        raise AnytimeYoloError(
            f"an image must be H×W×3 uint8 (RGB), not {image.dtype} with shape {image.shape}"
        )
    check_shape(image.shape[0], image.shape[1])


def check_shape(height: int, width: int) -> None:
    if height <= 0 or width <= 0:
        raise AnytimeYoloError(f"an image of {width}×{height} pixels is empty")
    if height * width > MAX_PIXELS:
        raise AnytimeYoloError(
            f"an image of {width}×{height} is past the limit of {MAX_PIXELS:,} pixels"
        )


def check_input_size(size: int) -> None:
    if not isinstance(size, int) or size % SIZE_STEP or not 0 < size <= MAX_INPUT_SIZE:
        raise AnytimeYoloError(
            f"image_size must be a multiple of {SIZE_STEP} up to {MAX_INPUT_SIZE}, not {size!r}"
        )


def input_shape(frame: Shape, input_size: int) -> Shape:
    """The smallest input that holds the frame when its long side is scaled to `input_size`."""
    height, width = _scaled(frame, max(frame), input_size)
    return math.ceil(height / SIZE_STEP) * SIZE_STEP, math.ceil(width / SIZE_STEP) * SIZE_STEP


def _scaled(frame: Shape, length: int, new_length: int) -> Shape:
    height, width = (max(1, round(side * new_length / length)) for side in frame)
    return height, width


def resize(
    image: Image, shape: Shape, out: Image | None = None, interpolation: int = cv2.INTER_LINEAR
) -> Image:
    """A copy of that shape. It is as quick for `bgr[..., ::-1]`, which OpenCV copies bytewise."""
    if image.strides[2] >= 0:
        return cast(Image, cv2.resize(image, shape[::-1], out, interpolation=interpolation))
    bgr = image[..., ::-1]
    if bgr.shape[:2] != shape:
        bgr = resize(bgr, shape, interpolation=interpolation)
    return cast(Image, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB, out))


@dataclass(frozen=True)
class Letterbox:
    """Where a frame lies within the input: scaled to fit, centred, and padded with grey."""

    frame: Shape
    top: int
    left: int
    height: int
    width: int

    @classmethod
    def fit(cls, frame: Shape, canvas: Shape) -> "Letterbox":
        # Rounded before they are compared, as in `input_shape`, or the long side could fall short.
        sizes = (_scaled(frame, frame[axis], canvas[axis]) for axis in (0, 1))
        height, width = max(size for size in sizes if size[0] <= canvas[0] and size[1] <= canvas[1])
        return cls(frame, (canvas[0] - height) // 2, (canvas[1] - width) // 2, height, width)

    @property
    def long_side(self) -> int:
        return max(self.height, self.width)

    def draw(self, image: Image, canvas: Image) -> None:
        bottom, right = self.top + self.height, self.left + self.width
        canvas[: self.top] = canvas[bottom:] = PAD_VALUE
        canvas[:, : self.left] = canvas[:, right:] = PAD_VALUE
        resize(image, (self.height, self.width), out=canvas[self.top : bottom, self.left : right])

    def to_frame(self, boxes: NDArray[np.float32]) -> NDArray[np.float32]:
        """Map x0, y0, x1, y1 from the input's pixels to the frame's, clipped to it."""
        height, width = self.frame
        origin, scale, limit = np.array(
            [
                (self.left, self.top) * 2,
                (width / self.width, height / self.height) * 2,
                (width, height) * 2,
            ],
            np.float32,
        )
        mapped: NDArray[np.float32] = np.minimum(np.maximum((boxes - origin) * scale, 0), limit)
        return mapped
