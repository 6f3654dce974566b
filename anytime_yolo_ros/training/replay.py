"""A quicker step on a GPU: the network's forward and backward passes as CUDA graphs.

These networks are thousands of tiny kernels, and launching them one by one leaves a GPU idle.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from anytime_yolo_ros.model.network import AnytimeYolo, HeadMaps

# Graphs need as much memory again as a plain step. A step that large gains little from them.
_MAX_MEMORY_SHARE = 0.4


@contextmanager
def replayed_passes(model: AnytimeYolo) -> Iterator[None]:
    """Within this, a forward pass must get its backward pass before the next forward pass."""
    if not next(model.parameters()).is_cuda:
        yield
        return
    model.forward = _Recorder(model)  # type: ignore[method-assign]
    try:
        yield
    finally:
        del model.forward


class _Recorder:
    """Records a kind of step when it comes a second time. The first lets cuDNN pick its kernels."""

    def __init__(self, model: AnytimeYolo) -> None:
        self._forward = model.forward
        self._weights: list[Tensor] = [one for one in model.parameters() if one.requires_grad]
        self._norms = [one for one in model.modules() if isinstance(one, nn.BatchNorm2d)]
        self._state: list[tuple[bool, float | None]] = []
        self._forget()

    def __call__(self, images: Tensor, sub_exits: tuple[int, ...]) -> dict[int, HeadMaps]:
        state = [(norm.training, norm.momentum) for norm in self._norms]
        # A graph has that state built in. And as the images grow, a plain step needs the room.
        if state != self._state or not _has_room(images):
            self._state = state
            self._forget()
        kind = (images.shape, sub_exits)
        if kind not in self._recordings:
            self._recordings[kind] = None
            return self._forward(images, sub_exits)
        recording = self._recordings[kind] or self._record(images, sub_exits)
        self._recordings[kind] = recording
        maps = _Replay.apply(recording, images, *recording.weights)
        return dict(zip(sub_exits, zip(maps[0::2], maps[1::2], strict=True), strict=True))

    def _forget(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[object, _Recording | None] = {}

    def _record(self, images: Tensor, sub_exits: tuple[int, ...]) -> "_Recording":
        def forward(inputs: Tensor) -> list[Tensor]:
            heads = self._forward(inputs, sub_exits)
            return [logits for at in sub_exits for logits in heads[at]]

        return _Recording(forward, images, self._weights, self._pool)


class _Recording:
    """All recordings share one pool of memory, since each step is over before the next begins."""

    def __init__(self, forward: Any, images: Tensor, weights: list[Tensor], pool: Any) -> None:
        self.images = images.clone()
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # Cached casts of the weights would be left out of the graph.
        casting = torch.autocast(
            "cuda", torch.get_autocast_dtype("cuda"), torch.is_autocast_enabled("cuda"), False
        )
        with _capturing(self.forward, pool), casting:
            maps = forward(self.images)
        self.maps = [one.detach() for one in maps]
        self.map_gradients = [torch.zeros_like(one) for one in maps]
        trained = [place for place, one in enumerate(maps) if one.requires_grad]
        with _capturing(self.backward, pool), torch.autocast("cuda", enabled=False):
            gradients = torch.autograd.grad(
                [maps[place] for place in trained],
                weights,
                [self.map_gradients[place] for place in trained],
                allow_unused=True,
            )
        used = [pair for pair in zip(weights, gradients, strict=True) if pair[1] is not None]
        self.weights, self.gradients = zip(*used, strict=True)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, recording: _Recording, images: Tensor, *_weights: Tensor) -> Any:
        context.recording = recording
        recording.images.copy_(images)
        recording.forward.replay()
        return tuple(one.detach() for one in recording.maps)

    @staticmethod
    def backward(context: Any, *map_gradients: Tensor) -> Any:
        recording = context.recording
        torch._foreach_copy_(recording.map_gradients, map_gradients)
        recording.backward.replay()
        return None, None, *(one.detach() for one in recording.gradients)


def _capturing(graph: torch.cuda.CUDAGraph, pool: Any) -> torch.cuda.graph:
    # The loader's thread goes on pinning memory meanwhile.
    return torch.cuda.graph(graph, pool, capture_error_mode="thread_local")


def _has_room(images: Tensor) -> bool:
    memory = torch.cuda.get_device_properties(images.device).total_memory
    return torch.cuda.max_memory_allocated(images.device) < _MAX_MEMORY_SHARE * memory
