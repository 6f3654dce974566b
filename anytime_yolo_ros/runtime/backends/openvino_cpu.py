"""OpenVINO on the CPU. A plan's pieces share their border tensors, so a border copies nothing."""

import json
import pickle
import platform

from anytime_yolo_ros.architecture import IMAGE, Architecture, feature_name, head_output_names
from anytime_yolo_ros.detections import HeadOutput
from anytime_yolo_ros.images import PAD_VALUE, Image, Letterbox, Shape, input_shape
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.host import HostBackend, HostEngine
from anytime_yolo_ros.runtime.backends.openvino_pieces import CompiledPiece, PieceCompiler
from anytime_yolo_ros.runtime.children import run_module
from anytime_yolo_ros.runtime.graphs import find_borders
from anytime_yolo_ros.runtime.offline_openvino import ov
from anytime_yolo_ros.runtime.profiling import in_one_piece, quickest_timings
from anytime_yolo_ros.runtime.repertoire import USUAL_FRAME

_INT8_MUST_BEAT = 0.95  # Of the time in floating point, which is the more exact.


class OpenVinoBackend(HostBackend):
    name = "openvino"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__()
        self._options = options
        self._architecture = options.weights.info.architecture
        self._cache = options.cache
        self._compiler = PieceCompiler(options)
        self._int8_allowed = options.int8 and bool(options.weights.info.activation_ranges)
        self._int8_by_size: dict[int, bool] = {}
        self.fingerprint = (self.name, self._compiler.fingerprint, self._int8_allowed)

    def compile(self, plan: Plan, shape: Shape) -> "OpenVinoEngine":
        """Compiling leaves some 60 MB behind for good, so a child process fills the cache first.

        Whatever the child fails to do is done here, which also raises the error if there is one.
        """
        if self._cache.writable and not self._is_cached(plan, shape):
            job = pickle.dumps((self._options, plan, shape))
            run_module(f"{__package__}.openvino_child", stdin=job)
        return self.compile_here(plan, shape)

    def compile_here(self, plan: Plan, shape: Shape) -> "OpenVinoEngine":
        int8 = self._int8_verdict(plan.input_size)
        return self.compile_as(plan, shape, self._race(plan.input_size) if int8 is None else int8)

    def compile_as(self, plan: Plan, shape: Shape, int8: bool) -> "OpenVinoEngine":
        pieces = {
            piece: self._compiler.compile(borders, shape, int8)
            for piece, borders in find_borders(self._architecture, plan).items()
        }
        return OpenVinoEngine(self, self._architecture, plan, shape, pieces)

    def _is_cached(self, plan: Plan, shape: Shape) -> bool:
        int8 = self._int8_verdict(plan.input_size)
        pieces = find_borders(self._architecture, plan).values()
        return int8 is not None and all(self._compiler.is_cached(p, shape, int8) for p in pieces)

    def _int8_verdict(self, size: int) -> bool | None:
        """INT8 beats float32 on any x86. Against half precision, None until they have raced."""
        if not self._int8_allowed or platform.machine() != "x86_64":
            return False
        if self._compiler.float_type == ov.Type.f32:
            return True
        if size not in self._int8_by_size and (
            stored := self._cache.read("int8", (self.fingerprint, size))
        ):
            self._int8_by_size[size] = json.loads(stored)
        return self._int8_by_size.get(size)

    def _race(self, size: int) -> bool:
        plan, shape = in_one_piece(self._architecture, size), input_shape(USUAL_FRAME, size)
        rivals = [self.compile_as(plan, shape, int8) for int8 in (False, True)]
        in_float, in_int8 = (sum(one.values()) for one in quickest_timings(rivals, rounds=10))
        wins = self._int8_by_size[size] = in_int8 < _INT8_MUST_BEAT * in_float
        self._cache.write("int8", (self.fingerprint, size), json.dumps(wins).encode())
        return wins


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
