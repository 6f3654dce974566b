"""From a head's raw output to final boxes: thresholding, decoding and NMS, in NumPy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.architecture import BOX_BINS

DEFAULT_CONFIDENCE = 0.25
DEFAULT_IOU = 0.6
MAX_CANDIDATES = 1000  # Bounds the time that NMS can take.
MAX_DETECTIONS = 300

_BIN_POWERS = np.array([np.ones(BOX_BINS), np.arange(BOX_BINS)], np.float32)


@dataclass(frozen=True)
class Detections:
    boxes: NDArray[np.float32]  # N×4: x0, y0, x1, y1.
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int64]

    @classmethod
    def empty(cls) -> "Detections":
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int64))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        parts = [part for part in parts if len(part)] or [cls.empty()]
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: NDArray[Any]) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.class_ids[rows])


class HeadOutput(NamedTuple):
    """One head's raw maps for one image."""

    class_logits: NDArray[np.float32]  # Rows × columns × classes.
    box_logits: NDArray[np.float32]  # Rows × columns × (4 sides · BOX_BINS).
    stride: int


def decode(
    heads: Sequence[HeadOutput], confidence: float, limit: int = MAX_CANDIDATES
) -> Detections:
    """The best class and the box of each cell that scores above `confidence`, in input pixels."""
    confident = (_best_cells(head, confidence, limit) for head in heads)
    class_logits, box_logits, places = map(np.concatenate, zip(*confident, strict=True))
    if not len(places):
        return Detections.empty()
    class_ids = class_logits.argmax(axis=1)
    logits = class_logits[np.arange(len(class_ids)), class_ids]

    # Bins first, because NumPy is slow to reduce along a short last axis.
    bins = box_logits.reshape(-1, BOX_BINS).T.copy()
    totals, moments = _BIN_POWERS @ np.exp(bins - bins.max(axis=0))
    boxes = places[:, 0] + places[:, 1] * (moments / totals).reshape(-1, 4)
    return Detections(boxes, 1 / (1 + np.exp(-logits)), class_ids)


def confident_cells(head: HeadOutput, confidence: float) -> NDArray[np.intp]:
    """Numbered row by row. Few pass, so one comparison on the logits saves nearly all decoding."""
    rows, columns, class_count = head.class_logits.shape
    passes = np.zeros(rows * columns, bool)
    passes[(head.class_logits.ravel() > _logit(confidence)).nonzero()[0] // class_count] = True
    return passes.nonzero()[0]


def _best_cells(head: HeadOutput, confidence: float, limit: int) -> list[NDArray[np.float32]]:
    rows, columns, class_count = head.class_logits.shape
    class_logits = head.class_logits.reshape(-1, class_count)
    cells = confident_cells(head, confidence)
    if len(cells) > limit:
        cells = cells[np.argpartition(-class_logits[cells].max(axis=1), limit)[:limit]]
    box_logits = head.box_logits.reshape(-1, 4 * BOX_BINS)
    return [class_logits[cells], box_logits[cells], _places(rows, columns, head.stride)[cells]]


@lru_cache(maxsize=64)
def _places(rows: int, columns: int, stride: int) -> NDArray[np.float32]:
    """Cells × 2 × 4 sides: the cell's centre, and the pixels that one bin moves the side by."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    centres = np.column_stack([column, row] * 2) + 0.5
    outwards = np.broadcast_to([-1, -1, 1, 1], centres.shape)
    return (np.stack([centres, outwards], axis=1) * stride).astype(np.float32)


def suppress(candidates: Detections, iou: float) -> Detections:
    """Class-wise non-maximum suppression. The result is sorted by falling score."""
    if len(candidates) < 2:
        return candidates
    boxes = candidates.boxes.astype(np.float64)
    class_spacing = boxes.max() - boxes.min() + 1
    boxes[:, 2:] -= boxes[:, :2]  # OpenCV takes a corner and a size.
    boxes[:, 0] += candidates.class_ids * class_spacing  # Classes that never overlap need one call.
    kept = cv2.dnn.NMSBoxes(boxes, candidates.scores, 0.0, iou, top_k=MAX_CANDIDATES)  # type: ignore[arg-type]
    return candidates[np.asarray(kept, np.intp).ravel()[:MAX_DETECTIONS]]


def _logit(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.inf if probability >= 1 else -math.inf
