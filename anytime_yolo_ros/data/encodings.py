"""The pixels of a sensor_msgs Image or CompressedImage as RGB, for the node and for bags."""

from typing import Any, NamedTuple, cast

import cv2
import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.data.photos import decode_stored_pixels, to_8_bits
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import Image, check_shape

Buffer = Any  # Whatever has the buffer protocol: bytes, an array.array, a NumPy array.


class _Layout(NamedTuple):
    channels: int
    to_rgb: int | None  # An OpenCV conversion.
    channel_bytes: int = 1


_BOTH_DEPTHS = {
    "rgb": _Layout(3, None),
    "bgr": _Layout(3, cv2.COLOR_BGR2RGB),
    "rgba": _Layout(4, cv2.COLOR_RGBA2RGB),
    "bgra": _Layout(4, cv2.COLOR_BGRA2RGB),
    "mono": _Layout(1, cv2.COLOR_GRAY2RGB),
    # ROS names a mosaic from its first pixel, OpenCV from the second pixel of the second row.
    "bayer_rggb": _Layout(1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": _Layout(1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": _Layout(1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": _Layout(1, cv2.COLOR_BayerGB2RGB),
}
_PACKED = {
    **{f"{name}8": layout for name, layout in _BOTH_DEPTHS.items()},
    **{f"{name}16": layout._replace(channel_bytes=2) for name, layout in _BOTH_DEPTHS.items()},
    # OpenCV's type names state no channel order, so they get OpenCV's.
    "8UC1": _BOTH_DEPTHS["mono"],
    "8UC3": _BOTH_DEPTHS["bgr"],
    "8UC4": _BOTH_DEPTHS["bgra"],
}
_YUV_422 = {
    **dict.fromkeys(("uyvy", "yuv422"), cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), cv2.COLOR_YUV2RGB_YUY2),
}
_YUV_420 = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH_ENCODINGS = ("16UC1", "32FC1", "64FC1")

ENCODINGS = (*_PACKED, *_YUV_422, *_YUV_420)


def decode_raw(
    data: Buffer, height: int, width: int, step: int, encoding: str, is_bigendian: int = False
) -> Image:
    """An Image message's pixels. For rgb8 and bgr8 they are a view of `data`, so do not write."""
    _refuse_depth(encoding)
    if encoding not in ENCODINGS:
        raise AnytimeYoloError(f"unknown encoding {encoding!r}; these work: {', '.join(ENCODINGS)}")
    check_shape(height, width)
    if encoding not in _PACKED and min(height, width) < 2:
        raise AnytimeYoloError(f"an image of {width}×{height} pixels is too small for {encoding}")
    buffer = np.frombuffer(data, np.uint8)
    if encoding in _YUV_420:
        return _decode_yuv_420(buffer, height, width, step, _YUV_420[encoding])
    if encoding in _YUV_422:
        return _decode_yuv_422(buffer, height, width, step, _YUV_422[encoding])
    layout = _PACKED[encoding]
    rows = _rows(buffer, height, width * layout.channels * layout.channel_bytes, step)
    if layout.channel_bytes == 2:
        words = np.ascontiguousarray(rows).view(">u2" if is_bigendian else "<u2")
        rows = to_8_bits(words.astype(np.uint16, copy=False).reshape(height, width, -1))
    pixels = rows.reshape(height, width, layout.channels)
    if layout.to_rgb == cv2.COLOR_BGR2RGB:
        return pixels[..., ::-1]
    return pixels if layout.to_rgb is None else cast(Image, cv2.cvtColor(pixels, layout.to_rgb))


def decode_compressed(data: Buffer, format: str) -> Image:
    """A CompressedImage's pixels. image_transport's formats read "rgb8; jpeg compressed bgr8"."""
    encoding, _, compression = format.partition(";")
    _refuse_depth(encoding)
    if "compressedDepth" in format:
        raise _depth_error(format)
    try:
        image = decode_stored_pixels(bytes(data))
    except AnytimeYoloError as error:
        raise AnytimeYoloError(f"cannot decode a {format!r} frame: {error}") from error
    if encoding in _PACKED and encoding.startswith("bayer"):  # Compressed as a grey picture.
        height, width = image.shape[:2]
        mosaic = cv2.extractChannel(image, 0)
        return decode_raw(mosaic, height, width, width, encoding.replace("16", "8"))
    if "compressed rgb" in compression:  # The encoder took these channels for BGR.
        return cast(Image, cv2.cvtColor(image, cv2.COLOR_BGR2RGB))
    return image


def _refuse_depth(encoding: str) -> None:
    if encoding in _DEPTH_ENCODINGS:
        raise _depth_error(encoding)


def _depth_error(encoding: str) -> AnytimeYoloError:
    return AnytimeYoloError(f"{encoding!r} is a depth encoding; use a colour or mono image topic")


def _rows(buffer: NDArray[np.uint8], count: int, length: int, step: int) -> NDArray[np.uint8]:
    """A view of the first `length` bytes of each row."""
    if step < length:
        raise AnytimeYoloError(f"step {step} is too small for a row of {length} bytes")
    if len(buffer) < count * step:
        raise AnytimeYoloError(
            f"the data is truncated: {len(buffer):,} bytes, "
            f"but {count} rows with step {step} need {count * step:,}"
        )
    return buffer[: count * step].reshape(count, step)[:, :length]


def _decode_yuv_422(
    buffer: NDArray[np.uint8], height: int, width: int, step: int, to_rgb: int
) -> Image:
    pixels = _rows(buffer, height, 2 * width, step).reshape(height, width, 2)
    return _extend(cv2.cvtColor(pixels[:, : width // 2 * 2], to_rgb), height, width)


def _decode_yuv_420(
    buffer: NDArray[np.uint8], height: int, width: int, step: int, to_rgb: int
) -> Image:
    if 2 * step == 3 * width and len(buffer) == height * step:
        step = width  # The driver kept the rule that the data's size is height × step.
    planes = _rows(buffer, height + height // 2, width, step)[:, : width // 2 * 2]
    if height % 2:
        planes = np.delete(planes, height - 1, axis=0)
    return _extend(cv2.cvtColor(planes, to_rgb), height, width)


def _extend(image: NDArray[Any], height: int, width: int) -> Image:
    """YUV pixels come in pairs, so an odd last row or column repeats its neighbour."""
    below, right = height - image.shape[0], width - image.shape[1]
    if below or right:
        image = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_REPLICATE)
    return image
