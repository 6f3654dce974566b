"""Eager float32 PyTorch on the CPU: the plain reference that other backends are held to."""

import numpy as np
import torch

from anytime_yolo_ros.architecture import IMAGE
from anytime_yolo_ros.detections import HeadOutput
from anytime_yolo_ros.images import Image, Letterbox, Shape
from anytime_yolo_ros.model.network import AnytimeYolo, HeadMaps, load_model
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.host import HostBackend, HostEngine


class TorchBackend(HostBackend):
    name = "torch"

    def __init__(self, options: BackendOptions) -> None:
        super().__init__()
        if options.threads:
            torch.set_num_threads(options.threads)
        self.fingerprint = (self.name, torch.__version__, torch.get_num_threads())
        self._model = load_model(options.weights).fused()

    def compile(self, plan: Plan, shape: Shape) -> "TorchEngine":
        return TorchEngine(self, self._model, plan, shape)


class TorchEngine(HostEngine):
    def __init__(self, backend: HostBackend, model: AnytimeYolo, plan: Plan, shape: Shape) -> None:
        super().__init__(backend, plan, shape)
        self._model = model
        self._canvas = np.zeros((*shape, 3), np.uint8)
        self._features = {IMAGE: torch.zeros(1, 3, *shape)}
        self._heads: dict[int, HeadMaps] = {}

    def load(self, image: Image, letterbox: Letterbox) -> None:
        letterbox.draw(image, self._canvas)
        self._features[IMAGE] = torch.from_numpy(self._canvas)[None].permute(0, 3, 1, 2) / 255

    def run(self, piece: Piece, confidence: float) -> None:
        with torch.inference_mode():
            self._model.run_blocks(self._features, piece.blocks)
            self._heads.update(self._model.run_heads(self._features, piece.heads))

    def head_output(self, at: int) -> HeadOutput:
        classes, boxes = (maps[0].permute(1, 2, 0).numpy() for maps in self._heads[at])
        return HeadOutput(classes, boxes, self._model.architecture.strides[at])


open_backend = TorchBackend
