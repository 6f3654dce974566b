"""Drawing an answer onto its image: boxes, labels, the exit and the share of the budget used."""

import colorsys
import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.images import Image, resize

Colour = tuple[int, int, int]

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _INK, _GREY = (255, 255, 255), (20, 22, 26), (90, 94, 102)
_GREEN, _AMBER, _RED = (70, 205, 120), (255, 190, 60), (255, 85, 80)
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_MIN_TEXT_HEIGHT = 15
_PANEL_LONG_SIDE = 640


class Answer(Protocol):
    """What is drawn of a `Result`."""

    @property
    def boxes(self) -> NDArray[np.float32]: ...
    @property
    def scores(self) -> NDArray[np.float32]: ...
    @property
    def class_ids(self) -> NDArray[np.int64]: ...
    @property
    def exit(self) -> str | None: ...
    @property
    def reason(self) -> str: ...
    @property
    def input_size(self) -> int: ...
    @property
    def latency_ms(self) -> float: ...
    @property
    def late(self) -> bool: ...


def annotate(
    image: Image, result: Answer, class_names: Sequence[str], deadline_ms: float | None = None
) -> Image:
    """A copy of the image, of the same size, with the answer drawn on it."""
    canvas = resize(image, image.shape[:2])
    _draw(canvas, result.boxes, result, class_names, deadline_ms)
    return canvas


def side_by_side(image: Image, results: Sequence[Answer], class_names: Sequence[str]) -> Image:
    """A grid with one panel for each result, in reading order."""
    scale = min(1.0, _PANEL_LONG_SIDE / max(image.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    small = resize(image, (height, width), interpolation=cv2.INTER_AREA)
    columns = math.ceil(math.sqrt(len(results)))
    rows, gap = math.ceil(len(results) / columns), 4
    grid = np.zeros((rows * (height + gap) - gap, columns * (width + gap) - gap, 3), np.uint8)
    for index, result in enumerate(results):
        top, left = index // columns * (height + gap), index % columns * (width + gap)
        panel = grid[top : top + height, left : left + width]
        panel[:] = small
        _draw(panel, result.boxes * np.float32(scale), result, class_names, None)
    return grid


def _draw(
    canvas: Image,
    boxes: NDArray[np.float32],
    result: Answer,
    class_names: Sequence[str],
    deadline_ms: float | None,
) -> None:
    text_height = max(_MIN_TEXT_HEIGHT, round(math.sqrt(canvas.size / 3) / 30))
    order = np.argsort(result.scores)  # The surest come last, and so lie on top.
    corners = boxes[order].round().astype(int).tolist()
    class_ids = result.class_ids[order].tolist()
    for box, class_id in zip(corners, class_ids, strict=True):
        _draw_outline(canvas, box, _class_colour(class_id), max(2, text_height // 10))
    taken = np.zeros(canvas.shape[:2], bool)
    labels = zip(corners, class_ids, result.scores[order], strict=True)
    for box, class_id, score in reversed(list(labels)):
        colour = _class_colour(class_id)
        name = _tag(class_names[class_id], text_height, _INK, colour)
        _draw_label(canvas, taken, box, name, _tag(f"{score:.0%}", text_height, _INK, colour))
    _draw_status(canvas, result, deadline_ms, text_height)


def _draw_label(
    canvas: Image, taken: NDArray[np.bool_], box: list[int], name: Image, percent: Image
) -> None:
    """Above the box or, if a surer label is in the way, a line or two lower or not at all."""
    height, width = len(name), name.shape[1] + percent.shape[1]
    left, above = max(0, min(box[0], canvas.shape[1] - width)), max(0, box[1] - height)
    for top in range(above, above + 3 * height, height):
        place = taken[top : top + height, left : left + width]
        if not place.any():
            place[:] = True
            _paste(canvas, name, left, top)
            _paste(canvas, percent, left + name.shape[1], top)
            return


def _draw_outline(canvas: Image, box: list[int], colour: Colour, thickness: int) -> None:
    """Four bars inside the box, since OpenCV's thick lines are slow and have round corners."""
    x0, y0, x1, y1 = box
    inset = thickness - 1
    for first, last in (
        ((x0, y0), (x1, y0 + inset)),
        ((x0, y1 - inset), (x1, y1)),
        ((x0, y0), (x0 + inset, y1)),
        ((x1 - inset, y0), (x1, y1)),
    ):
        cv2.rectangle(canvas, first, last, colour, cv2.FILLED)


def _draw_status(
    canvas: Image, result: Answer, deadline_ms: float | None, text_height: int
) -> None:
    """A strip along the bottom edge: the exit on the left, the time on the right, and a bar."""
    height, width = canvas.shape[:2]
    colour = _RED if result.late else _GREEN if result.reason == "complete" else _AMBER
    timing = f"{result.latency_ms:.1f} ms"
    if deadline_ms is not None and math.isfinite(deadline_ms):
        deadline_ms = max(deadline_ms, 0)
        timing = f"{result.latency_ms:.1f} / {deadline_ms:.4g} ms"
        used = result.latency_ms / deadline_ms if result.latency_ms < deadline_ms else 1.0
        height -= text_height // 3
        cv2.rectangle(canvas, (0, height), (width, len(canvas)), _GREY, cv2.FILLED)
        cv2.rectangle(canvas, (0, height), (round(used * width), len(canvas)), colour, cv2.FILLED)
    source = f"exit {result.exit}, {result.input_size} px" if result.exit else "no exit reached"
    verdict = f"{result.reason}, late" if result.late else result.reason
    left = _tag(source, text_height, _WHITE, _INK)
    right = _render_tag(f"{verdict}  {timing}", text_height, colour, _INK)
    lines = 1 if left.shape[1] + right.shape[1] <= width else 2
    top = max(0, height - lines * text_height)
    cv2.rectangle(canvas, (0, top), (width, height - 1), _INK, cv2.FILLED)
    _paste(canvas, left, 0, top)
    right_start = width - right.shape[1] if lines == 1 else 0
    _paste(canvas, right, right_start, top + (lines - 1) * text_height)


@cache
def _class_colour(class_id: int) -> Colour:
    """Light enough for dark text. Steps of the golden ratio keep neighbours' hues far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.5 + class_id * _GOLDEN_RATIO) % 1, 0.55, 255)
    return round(red), round(green), round(blue)


def _render_tag(text: str, height: int, ink: Colour, paper: Colour) -> Image:
    """Text on a plain ground."""
    scale, thickness, margin = height / 38, max(1, round(height / 20)), height // 6
    (width, _), _ = cv2.getTextSize(text, _FONT, scale, thickness)
    tag = np.empty((height, width + 2 * margin, 3), np.uint8)
    cv2.rectangle(tag, (0, 0), (tag.shape[1], height), paper, cv2.FILLED)
    cv2.putText(
        tag, text, (margin, round(0.74 * height)), _FONT, scale, ink, thickness, cv2.LINE_AA
    )
    return tag


# Rendering costs far more than pasting, and labels recur. The time, which does not, bypasses this.
_tag = lru_cache(maxsize=1024)(_render_tag)


def _paste(canvas: Image, tag: Image, left: int, top: int) -> None:
    window = canvas[top : top + tag.shape[0], left : left + tag.shape[1]]
    window[:] = tag[: window.shape[0], : window.shape[1]]
