"""OpenVINO on the CPU. A plan's pieces share their border tensors, so a border copies nothing."""

import logging
import pickle
from collections.abc import Callable
from functools import partial

from anytime_yolo_ros.architecture import IMAGE, Architecture, feature_name, head_output_names
from anytime_yolo_ros.detections import HeadOutput
from anytime_yolo_ros.images import PAD_VALUE, Image, Letterbox, Shape, input_shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.host import HostBackend, HostEngine
from anytime_yolo_ros.runtime.backends.openvino_boxes import SparseBoxes, Tower, tower_cuts
from anytime_yolo_ros.runtime.backends.openvino_pieces import (
    Build,
    CompiledPiece,
    Cut,
    PieceCompiler,
)
from anytime_yolo_ros.runtime.backends.openvino_race import Races
from anytime_yolo_ros.runtime.children import run_module
from anytime_yolo_ros.runtime.graphs import find_borders
from anytime_yolo_ros.runtime.offline_openvino import ov
from anytime_yolo_ros.runtime.profiling import in_one_piece
from anytime_yolo_ros.runtime.repertoire import USUAL_FRAME

_log = logging.getLogger(__name__)


class Blueprint:
    """All that one engine runs."""

    def __init__(self, architecture: Architecture, plan: Plan, shape: Shape) -> None:
        self.strides = architecture.strides
        self.heads = {at for exit in plan.exits for at in exit}
        towers = tower_cuts(architecture, shape)
        self.towers = {at: towers[at] for at in towers if at in self.heads}
        borders = find_borders(architecture, plan, boxless=self.towers)
        self.pieces = {piece: Cut(one, shape) for piece, one in borders.items()}
        self.cuts = [*self.pieces.values(), *(cut for two in self.towers.values() for cut in two)]


class OpenVinoBackend(HostBackend):
    name = "openvino"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__()
        self._options = options
        self._architecture = options.weights.info.architecture
        self._cache = options.cache
        self._compiler = PieceCompiler(options)
        self._races = Races(options, self._compiler)
        self.fingerprint = (self.name, self._races.fingerprint)

    def compile(self, plan: Plan, shape: Shape) -> "OpenVinoEngine":
        """Compiling leaves some 60 MB behind for good, so a child process fills the cache first.

        Whatever the child fails to do is done here, which also raises the error if there is one.
        """
        status = 0
        if self._cache.writable and not self._is_cached(plan, shape):
            job = pickle.dumps((self._options, plan, shape))
            status = run_module(f"{__package__}.openvino_child", stdin=job).returncode
        engine = self.compile_here(plan, shape)
        if status:
            _log.warning("compiled in this process, because a child ended with status %d", status)
        return engine

    def compile_here(self, plan: Plan, shape: Shape) -> "OpenVinoEngine":
        build = self._races.winner(plan.input_size, self._trial_engine)
        assert build is not None
        return self.compile_as(plan, shape, build)

    def compile_as(self, plan: Plan, shape: Shape, build: Build) -> "OpenVinoEngine":
        blueprint = Blueprint(self._architecture, plan, shape)
        compiled = {cut: self._compiler.compile(cut, build) for cut in blueprint.cuts}
        engine = OpenVinoEngine(self, plan, shape, blueprint, compiled)
        engine.is_solo = build.solo
        return engine

    def _trial_engine(self, size: int, build: Build) -> "OpenVinoEngine":
        plan = in_one_piece(self._architecture, size)
        return self.compile_as(plan, input_shape(USUAL_FRAME, size), build)

    def _is_cached(self, plan: Plan, shape: Shape) -> bool:
        build = self._races.winner(plan.input_size)
        cuts = Blueprint(self._architecture, plan, shape).cuts
        return build is not None and all(self._compiler.is_cached(cut, build) for cut in cuts)


class OpenVinoEngine(HostEngine):
    def __init__(
        self,
        backend: HostBackend,
        plan: Plan,
        shape: Shape,
        blueprint: Blueprint,
        compiled: dict[Cut, CompiledPiece],
    ) -> None:
        super().__init__(backend, plan, shape)
        self._compiled = compiled  # Keeps their blobs.
        tensors: dict[str, ov.Tensor] = {}
        self._runs = {piece: self._bind(cut, tensors) for piece, cut in blueprint.pieces.items()}
        towers = {
            at: (self._bind_tower(on_map, tensors), self._bind_tower(on_windows, {}))
            for at, (on_map, on_windows) in blueprint.towers.items()
        }
        self._canvas = tensors[feature_name(IMAGE)].data[0]
        self._canvas[:] = PAD_VALUE
        self._heads = {}
        for at in blueprint.heads:
            classes, boxes = (tensors[name].data[0] for name in head_output_names(at))
            self._heads[at] = HeadOutput(classes, boxes, blueprint.strides[at])
        self._sparse_boxes = {at: SparseBoxes(self._heads[at], *two) for at, two in towers.items()}

    def _bind(self, cut: Cut, tensors: dict[str, ov.Tensor]) -> Callable[[], object]:
        """A call that runs the cut on `tensors`, to which those that it lacks are added."""
        model = self._compiled[cut].model
        request = model.create_infer_request()
        names = (*cut.borders.input_names, *cut.borders.output_names)
        for name, port in zip(names, (*model.inputs, *model.outputs), strict=True):
            request.set_tensor(port, tensors.setdefault(name, request.get_tensor(port)))
        return partial(request.infer, share_outputs=True)

    def _bind_tower(self, cut: Cut, tensors: dict[str, ov.Tensor]) -> Tower:
        run = self._bind(cut, tensors)
        [features], [boxes] = cut.borders.input_names, cut.borders.output_names
        return Tower(run, tensors[features].data, tensors[boxes].data)

    def load(self, image: Image, letterbox: Letterbox) -> None:
        letterbox.draw(image, self._canvas)

    def run(self, piece: Piece, confidence: float) -> None:
        self._runs[piece]()
        for at in self._sparse_boxes.keys() & piece.heads:
            self._sparse_boxes[at].fill(confidence)

    def head_output(self, at: int) -> HeadOutput:
        return self._heads[at]


open_backend = OpenVinoBackend
