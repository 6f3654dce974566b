"""Pieces as PyTorch runs them, in float16 and channels last, captured as CUDA graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from cuda.bindings import driver
from torch import Tensor

from anytime_yolo_ros.architecture import IMAGE
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.model.network import Features, HeadMaps, load_model
from anytime_yolo_ros.planning.plan import Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.gpu.device import Device, Resources, call
from anytime_yolo_ros.runtime.backends.gpu.kernels import load_kernels
from anytime_yolo_ros.runtime.backends.gpu.network import CapturedPiece, Map, Network
from anytime_yolo_ros.runtime.backends.gpu.torch_layers import dense, find_fuser, swap_layers
from anytime_yolo_ros.runtime.graphs import Borders, find_borders

_KEEPS_GRAPHS = hasattr(torch.cuda.CUDAGraph, "raw_cuda_graph")  # From torch 2.8.


class TorchCompiler:
    name = "cuda"

    def __init__(self, options: BackendOptions, device: Device) -> None:
        self._device = _torch_device(device)
        fuser = find_fuser(self._device)
        self.version: object = (str(torch.__version__), torch.backends.cudnn.version(), bool(fuser))
        self._model = load_model(options.weights).fused().half()
        swap_layers(self._model, load_kernels(device, False), fuser)
        self._model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._model.to(self._device)  # Last, because a plain copy is done when it returns.

    def capture(self, plan: Plan, shape: Shape, resources: Resources) -> Network:
        """Borders copy nothing: a piece reads its inputs where an earlier capture left them.

        The pieces share one memory pool. That is safe because they only ever run in the order of
        their capture, and because all that a later piece or kernel reads is kept alive.
        """
        borders = find_borders(self._model.architecture, plan)
        kept: list[object] = [self._model]
        resources.on_release(torch.cuda.empty_cache)
        resources.keep(kept)
        # Graphs captured on one stream share a cuBLAS workspace, and the first to go frees it.
        stream = torch.cuda.ExternalStream(resources.stream, self._device)
        with torch.cuda.stream(stream), torch.no_grad(), torch.autocast("cuda", enabled=False):
            image = torch.zeros(1, *shape, 3, dtype=torch.float16, device=self._device)
            features = {IMAGE: image.permute(0, 3, 1, 2)}
            warm_up = dict(features)  # Kernels are picked and compiled now, as no capture may.
            for piece in borders:
                self._run(piece, borders[piece], warm_up)
            del warm_up
            resources.synchronize()

            kept.append(features)
            pool, pieces = torch.cuda.graph_pool_handle(), {}
            for piece in borders:
                run = partial(self._run, piece, borders[piece], features)
                graph, heads = _record(run, pool, resources, kept)
                maps = {at: (_map(classes), _map(boxes)) for at, (classes, boxes) in heads.items()}
                pieces[piece] = CapturedPiece(graph, maps)
        return Network(_map(features[IMAGE]), pieces)

    def _run(self, piece: Piece, borders: Borders, shared: Features) -> dict[int, HeadMaps]:
        features = dict(shared)
        self._model.run_blocks(features, piece.blocks)
        shared.update({block: features[block] for block in borders.writes})
        heads = self._model.run_heads(features, piece.heads)
        return {at: (dense(classes), dense(boxes)) for at, (classes, boxes) in heads.items()}


def _record(
    run: Callable[[], dict[int, HeadMaps]], pool: Any, resources: Resources, kept: list[object]
) -> tuple[int, dict[int, HeadMaps]]:
    # Not torch.cuda.graph: it synchronises the whole device, and frames may be under way.
    graph = torch.cuda.CUDAGraph(keep_graph=True) if _KEEPS_GRAPHS else torch.cuda.CUDAGraph()
    kept.append(graph)
    graph.capture_begin(pool, capture_error_mode="thread_local")
    try:
        heads = run()
        copy = None if _KEEPS_GRAPHS else _copy_capture(resources)
    finally:
        graph.capture_end()
    kept.append(heads)
    return copy or graph.raw_cuda_graph(), heads


def _copy_capture(resources: Resources) -> int:
    """An older torch destroys the graph when the capture ends."""
    _, _, graph, *_ = call(driver.cuStreamGetCaptureInfo, resources.stream)
    return resources.own(call(driver.cuGraphClone, graph), driver.cuGraphDestroy)


def _torch_device(device: Device) -> torch.device:
    return torch.device("cuda", device.index)


def _map(tensor: Tensor) -> Map:
    return Map(tensor.data_ptr(), tensor.shape[1])
