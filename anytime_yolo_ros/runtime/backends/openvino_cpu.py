"""OpenVINO on the CPU. A plan's pieces share their border tensors, so a border copies nothing."""

import pickle

from anytime_yolo_ros.architecture import IMAGE, Architecture, feature_name, head_output_names
from anytime_yolo_ros.detections import HeadOutput
from anytime_yolo_ros.images import PAD_VALUE, Image, Letterbox, Shape, input_shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.host import HostBackend, HostEngine
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build, CompiledPiece, PieceCompiler
from anytime_yolo_ros.runtime.backends.openvino_race import Races
from anytime_yolo_ros.runtime.children import run_module
from anytime_yolo_ros.runtime.graphs import find_borders
from anytime_yolo_ros.runtime.offline_openvino import ov
from anytime_yolo_ros.runtime.profiling import in_one_piece
from anytime_yolo_ros.runtime.repertoire import USUAL_FRAME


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
        if self._cache.writable and not self._is_cached(plan, shape):
            job = pickle.dumps((self._options, plan, shape))
            run_module(f"{__package__}.openvino_child", stdin=job)
        return self.compile_here(plan, shape)

    def compile_here(self, plan: Plan, shape: Shape) -> "OpenVinoEngine":
        build = self._races.winner(plan.input_size, self._trial_engine)
        assert build is not None
        return self.compile_as(plan, shape, build)

    def compile_as(self, plan: Plan, shape: Shape, build: Build) -> "OpenVinoEngine":
        pieces = {
            piece: self._compiler.compile(borders, shape, build)
            for piece, borders in find_borders(self._architecture, plan).items()
        }
        engine = OpenVinoEngine(self, self._architecture, plan, shape, pieces)
        engine.is_solo = build.solo
        return engine

    def _trial_engine(self, size: int, build: Build) -> "OpenVinoEngine":
        plan = in_one_piece(self._architecture, size)
        return self.compile_as(plan, input_shape(USUAL_FRAME, size), build)

    def _is_cached(self, plan: Plan, shape: Shape) -> bool:
        build = self._races.winner(plan.input_size)
        pieces = find_borders(self._architecture, plan).values()
        return build is not None and all(self._compiler.is_cached(p, shape, build) for p in pieces)


class OpenVinoEngine(HostEngine):
    def __init__(
        self,
        backend: HostBackend,
        architecture: Architecture,
        plan: Plan,
        shape: Shape,
        pieces: dict[Piece, CompiledPiece],
    ) -> None:
        super().__init__(backend, plan, shape)
        self._requests = {}
        self._tensors: dict[str, ov.Tensor] = {}
        self._pieces = pieces  # Keeps their blobs.
        for piece, compiled in pieces.items():
            borders, model = compiled.borders, compiled.model
            request = self._requests[piece] = model.create_infer_request()
            names = (*borders.input_names, *borders.output_names)
            for name, port in zip(names, (*model.inputs, *model.outputs), strict=True):
                request.set_tensor(port, self._tensors.setdefault(name, request.get_tensor(port)))

        self._canvas = self._tensors[feature_name(IMAGE)].data[0]
        self._canvas[:] = PAD_VALUE
        self._heads = {}
        for at in {at for piece in pieces for at in piece.heads}:
            classes, boxes = (self._tensors[name].data[0] for name in head_output_names(at))
            self._heads[at] = HeadOutput(classes, boxes, architecture.strides[at])

    def load(self, image: Image, letterbox: Letterbox) -> None:
        letterbox.draw(image, self._canvas)

    def run(self, piece: Piece) -> None:
        self._requests[piece].infer(share_outputs=True)

    def head_output(self, at: int) -> HeadOutput:
        return self._heads[at]


open_backend = OpenVinoBackend
