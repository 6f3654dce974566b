"""Video files, through OpenCV's FFmpeg."""

import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from anytime_yolo_ros.data.frames import Frame, Source
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.files import replacing
from anytime_yolo_ros.images import Image, Letterbox, Shape, check_shape

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"}
    | {".flv", ".ogv", ".gif", ".h264", ".h265", ".mjpeg"}
)
DEFAULT_FRAME_RATE = 30.0

_SEEK_GAP = 128  # A seek decodes from the last key frame, so it pays only over many frames.
_UNDECODED = -1
_LOG_ERRORS_ONLY = 2


def silence_video_logs() -> None:
    """For the whole process. FFmpeg and OpenCV repeat at length what our messages say."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "0")
    getattr(cv2.utils, "logging", cv2).setLogLevel(_LOG_ERRORS_ONLY)  # OpenCV has moved it.


class Video(Source):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as capture:
            sides = (cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FRAME_WIDTH)
            check_shape(*(int(capture.get(side)) for side in sides))
            self.frame_rate = capture.get(cv2.CAP_PROP_FPS) or DEFAULT_FRAME_RATE
            self._count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
            self._is_indexed = self._count > 0
            if not self._is_indexed:  # A bare stream, or a recording that was never closed.
                capture.set(cv2.CAP_PROP_FORMAT, _UNDECODED)
                self._count = sum(iter(capture.grab, False))

    def __len__(self) -> int:
        """As the file states it, which some containers only estimate."""
        return self._count

    def _read(self, indices: Sequence[int] | None) -> Iterator[Frame]:
        with self._open() as capture:
            position = 0
            for index in itertools.count() if indices is None else indices:
                self._advance(capture, position, index)
                found, pixels = capture.read()
                if not found:
                    self._report_end(index)
                    return
                position = index + 1
                image = cast(Image, pixels[..., ::-1])
                stamp_ns = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
                yield Frame(image, f"{self.path.name}#{index}", index, stamp_ns)

    def _advance(self, capture: cv2.VideoCapture, position: int, index: int) -> None:
        if self._is_indexed and index - position > _SEEK_GAP:
            capture.set(cv2.CAP_PROP_POS_FRAMES, index)
        else:
            for _ in range(index - position):
                capture.grab()

    def _report_end(self, index: int) -> None:
        if 0 < index < 0.95 * len(self):
            logger.warning("%s breaks off before frame %d of %d", self.path, index, len(self))

    @contextmanager
    def _open(self) -> Iterator[cv2.VideoCapture]:
        # FFmpeg would take a relative name such as "12:00.mp4" for a protocol.
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        try:
            if not capture.isOpened():
                raise AnytimeYoloError(f"{self.path} is corrupt, or not a video that OpenCV reads")
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield capture
        finally:
            capture.release()


class VideoWriter:
    """Takes images of any size, and fits them into the video's."""

    def __init__(self, writer: cv2.VideoWriter, shape: Shape) -> None:
        self._writer = writer
        self._canvas = np.empty((*shape, 3), np.uint8)

    def write(self, image: Image) -> None:
        if image.shape != self._canvas.shape:
            frame, canvas = (image.shape[0], image.shape[1]), self._canvas.shape
            Letterbox.fit(frame, (canvas[0], canvas[1])).draw(image, self._canvas)
            image = self._canvas
        self._writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR, dst=self._canvas))


@contextmanager
def writing_video(path: Path, shape: Shape, frame_rate: float) -> Iterator[VideoWriter]:
    """MPEG-4 part 2, the one codec that every build of OpenCV can write. It needs even sides."""
    height, width = (side + side % 2 for side in shape)
    with replacing(path) as draft:
        codec, rate = cv2.VideoWriter.fourcc(*"mp4v"), round(min(max(frame_rate, 1), 240), 2)
        writer = cv2.VideoWriter(
            str(draft.absolute()), cv2.CAP_FFMPEG, codec, rate, (width, height)
        )
        try:
            if not writer.isOpened():
                raise AnytimeYoloError(f"cannot write a video of {width}×{height} pixels to {path}")
            yield VideoWriter(writer, (height, width))
        finally:
            writer.release()
