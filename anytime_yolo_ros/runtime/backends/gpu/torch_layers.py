"""Giving a fused model layers with fewer kernels, whose launches are most of a pass."""

import logging
from collections.abc import Callable
from ctypes import c_void_p
from importlib.util import find_spec
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from anytime_yolo_ros.model.blocks import RepBottleneck
from anytime_yolo_ros.runtime.backends.gpu.kernels import Kernels

_log = logging.getLogger(__name__)
_VALUES_PER_THREAD = 4

# From a convolution, and whether SiLU follows it, to one kernel that can also add a residual.
Fuser = Callable[[nn.Conv2d, bool], nn.Module]


def find_fuser(device: torch.device) -> Fuser | None:
    """Triton comes with torch on x86-64, but not on a Jetson, and it needs a C compiler."""
    if device.type != "cuda" or not find_spec("triton"):
        return None
    try:
        from anytime_yolo_ros.runtime.backends.gpu.triton_convolution import FusedConvolution

        with torch.cuda.device(device), torch.no_grad():
            trial = FusedConvolution(nn.Conv2d(32, 32, 1).to(device, torch.float16), True)
            trial(torch.zeros(1, 32, 1, 1, dtype=torch.float16, device=device))
    except Exception as error:  # Triton has no common base for what it raises.
        _log.warning("using cuDNN's slower convolutions, because Triton failed: %r", error)
        return None
    return FusedConvolution


def swap_layers(module: nn.Module, kernels: Kernels, fuser: Fuser | None) -> None:
    for name, child in module.named_children():
        setattr(module, name, _swapped(child, kernels, fuser))


def _swapped(layer: nn.Module, kernels: Kernels, fuser: Fuser | None) -> nn.Module:
    if isinstance(layer, nn.Sequential) and list(map(type, layer)) == [nn.Conv2d, nn.SiLU]:
        conv = cast(nn.Conv2d, layer[0])
        return fuser(conv, True) if fuser and conv.groups == 1 else _ConvSilu(conv, kernels)
    if fuser and isinstance(layer, nn.Conv2d) and layer.groups == 1:
        return fuser(layer, False)
    swap_layers(layer, kernels, fuser)
    return _Residual(layer) if fuser and isinstance(layer, RepBottleneck) else layer


class _Residual(nn.Module):
    def __init__(self, bottleneck: RepBottleneck) -> None:
        super().__init__()
        self.first, self.second = bottleneck.first, bottleneck.second

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), residual=x)


class _ConvSilu(nn.Module):
    """Two kernels where torch has three."""

    def __init__(self, conv: nn.Conv2d, kernels: Kernels) -> None:
        super().__init__()
        self.conv = conv
        self._kernels = kernels

    def forward(self, x: Tensor) -> Tensor:
        conv = self.conv
        assert conv.bias is not None
        y = functional.conv2d(x, conv.weight, None, conv.stride, conv.padding, 1, conv.groups)
        y = dense(y)
        arguments = (c_void_p(y.data_ptr()), c_void_p(conv.bias.data_ptr()), y.numel(), y.shape[1])
        threads = -(-y.numel() // _VALUES_PER_THREAD)
        launch = self._kernels.bind("bias_silu", *arguments, threads=threads)
        launch.enqueue(torch.cuda.current_stream().cuda_stream)
        return y


def dense(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)
