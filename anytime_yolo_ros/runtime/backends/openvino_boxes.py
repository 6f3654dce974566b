"""Running a box tower only around the cells that score.

YOLO's head spends as long on boxes as on classes, and nearly all of those boxes are thrown away.
A cell's box depends only on the 5×5 cells around it, so a few such windows give the same numbers.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from anytime_yolo_ros.architecture import Architecture
from anytime_yolo_ros.detections import HeadOutput, confident_cells
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.runtime.backends.openvino_pieces import Cut
from anytime_yolo_ros.runtime.graphs import Borders

_HAS_BOX_TOWER = ("yolo", "yolo_separable")
_WINDOW = 5  # Two 3×3 convolutions.
_BATCH = 16  # Windows in one call.
_MIN_CELLS = 2500  # On a smaller map, the tower takes little longer than a call of its own.
_MAX_COVER = 0.5  # Windows with more cells than this share of the map are slower than all of it.


class Tower(NamedTuple):
    """A compiled box tower. Its arrays are batch × rows × columns × channels."""

    run: Callable[[], object]
    features: NDArray[Any]
    box_logits: NDArray[np.float32]


def tower_cuts(architecture: Architecture, shape: Shape) -> dict[int, tuple[Cut, Cut]]:
    """For each head that is worth it, its box tower on the whole map and on windows."""
    cuts = {}
    for head in architecture.heads:
        at, stride = head.block, architecture.strides[head.block]
        sides = [side // stride for side in shape]
        is_large = math.prod(sides) >= _MIN_CELLS and min(sides) >= _WINDOW
        if head.kind in _HAS_BOX_TOWER and is_large:
            borders = Borders(reads=(at,), writes=(), boxes=(at,))
            window = (_WINDOW * stride, _WINDOW * stride)
            cuts[at] = Cut(borders, shape), Cut(borders, window, _BATCH)
    return cuts


class SparseBoxes:
    def __init__(self, head: HeadOutput, on_map: Tower, on_windows: Tower) -> None:
        self._head, self._on_map, self._on_windows = head, on_map, on_windows
        _, rows, columns, channels = on_map.features.shape
        self._max_cells = _MAX_COVER * rows * columns / _WINDOW**2
        self._box_logits = head.box_logits.reshape(rows * columns, -1)
        self._windows = sliding_window_view(on_map.features[0], (_WINDOW, _WINDOW, channels))
        # A window stays inside the map. At an edge, its padding is then the map's own.
        cells = np.indices((rows, columns)).reshape(2, -1)
        last_corner = [[rows - _WINDOW], [columns - _WINDOW]]
        self._corners = (cells - _WINDOW // 2).clip(0, last_corner)
        self._within = cells - self._corners
        on_map.run()  # So that the first crowded frame meets no first-call costs.

    def fill(self, confidence: float) -> None:
        """Give the head its box logits, at least in the cells that score above `confidence`."""
        cells = confident_cells(self._head, confidence)
        if len(cells) > self._max_cells:
            self._on_map.run()
            return
        for start in range(0, len(cells), _BATCH):
            self._fill_batch(cells[start : start + _BATCH])

    def _fill_batch(self, cells: NDArray[np.intp]) -> None:
        tower, (tops, lefts) = self._on_windows, self._corners[:, cells]
        tower.features[: len(cells)] = self._windows[tops, lefts, 0]
        tower.run()
        rows, columns = self._within[:, cells]
        self._box_logits[cells] = tower.box_logits[np.arange(len(cells)), rows, columns]
