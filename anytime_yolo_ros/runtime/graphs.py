"""A weights file's ONNX graph, cut into the pieces of a plan."""

import importlib.util
import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from anytime_yolo_ros.architecture import IMAGE, Architecture, feature_name, head_output_names
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.children import run_module
from anytime_yolo_ros.weights import Weights

if TYPE_CHECKING:
    import onnx

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Borders:
    """The tensors that cross a piece's borders."""

    reads: tuple[int, ...]  # Blocks of earlier pieces, or IMAGE.
    writes: tuple[int, ...]  # Its own blocks that other pieces read.
    classes: tuple[int, ...] = ()  # The heads whose class logits it gives.
    boxes: tuple[int, ...] = ()

    @property
    def feature_names(self) -> list[str]:
        return [feature_name(block) for block in (*self.reads, *self.writes)]

    @property
    def input_names(self) -> list[str]:
        return [feature_name(block) for block in self.reads]

    @property
    def output_names(self) -> list[str]:
        features = [feature_name(block) for block in self.writes]
        classes = [head_output_names(at)[0] for at in self.classes]
        return features + classes + [head_output_names(at)[1] for at in self.boxes]


def find_borders(
    architecture: Architecture, plan: Plan, boxless: Collection[int] = ()
) -> dict[Piece, Borders]:
    """For every piece that the plan can run, in an order in which they can all run.

    The heads in `boxless` leave out their boxes, and their blocks' outputs are kept for later.
    """

    def reads(piece: Piece) -> tuple[int, ...]:
        sources = {source for block in piece.blocks for source in architecture.blocks[block].inputs}
        return tuple(sorted(sources.union(piece.heads).difference(piece.blocks)))

    pieces = [*plan.pieces, *filter(None, plan.finishers)]
    shared = {block for piece in pieces for block in reads(piece)}.union(boxless) - {IMAGE}
    return {
        piece: Borders(
            reads(piece),
            writes=tuple(sorted(shared.intersection(piece.blocks))),
            classes=piece.heads,
            boxes=tuple(at for at in piece.heads if at not in boxless),
        )
        for piece in pieces
    }


class Graphs:
    def __init__(self, weights: Weights, cache: Cache, int8: bool = False) -> None:
        self._int8 = int8
        self._weights = weights
        self._cache = cache

    def cut(self, borders: Borders, shape: Shape, batch: int = 1) -> "onnx.ModelProto":
        """One piece for a network input of `shape`. Float32 NCHW, but for INT8's features."""
        architecture = self._weights.info.architecture
        piece = self._extractor.extract_model(borders.input_names, borders.output_names)
        del piece.graph.value_info[:]
        for block, port in zip(borders.reads, piece.graph.input, strict=True):
            cells = (side // architecture.strides[block] for side in shape)
            sizes = (batch, architecture.channels[block], *cells)
            for dimension, size in zip(port.type.tensor_type.shape.dim, sizes, strict=True):
                dimension.dim_value = size
        if self._int8:
            from anytime_yolo_ros.runtime.byte_borders import use_byte_borders

            use_byte_borders(piece.graph, borders.feature_names)
        return piece

    @cached_property
    def _extractor(self) -> "onnx.utils.Extractor":
        import onnx.utils  # Not needed with a warm cache.

        from anytime_yolo_ros.runtime.int8 import quantize

        model = onnx.load_model_from_string(self._cache.get("onnx", (), self._export))
        if self._int8:
            try:
                quantize(model, self._weights.info.activation_ranges)
            except (KeyError, ValueError) as error:
                raise AnytimeYoloError(
                    f"{self._weights.path} is damaged: its activation ranges do not fit its network"
                ) from error
        return onnx.utils.Extractor(model)

    def _export(self) -> bytes:
        _log.info("exporting %s, which happens once", self._weights.path.name)
        child = run_module("anytime_yolo_ros.model.export", str(self._weights.path))
        self._weights.check_unchanged()
        if child.returncode:
            if importlib.util.find_spec("torch") is None:
                raise ModuleNotFoundError("No module named 'torch'", name="torch")
            lines = child.stderr.decode(errors="replace").strip().splitlines()
            raise AnytimeYoloError(lines[-1] if lines else "the export to ONNX was killed")
        return child.stdout
