"""Muon (Jordan et al., 2024): momentum, orthogonalised for each convolution."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_UPDATE_RMS = 0.2  # About AdamW's, so that the two share a learning rate.


class Muon(torch.optim.Optimizer):
    """Unlike torch's own, it takes 4-D kernels, and batches the many that share a shape."""

    def __init__(
        self,
        kernels: Iterable[Tensor],
        lr: float,
        momentum: float,
        weight_decay: float,
        dtype: torch.dtype,
    ) -> None:
        super().__init__(kernels, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            kernels = [kernel for kernel in group["params"] if kernel.grad is not None]
            if not kernels:
                continue
            directions = self._nesterov(kernels, group["momentum"])
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            by_shape = defaultdict(list)
            for kernel, direction in zip(kernels, directions, strict=True):
                by_shape[direction.shape].append((_as_matrix(kernel), direction))
            for shape, pairs in by_shape.items():
                matrices, alike = zip(*pairs, strict=True)
                updates = _orthogonalise(torch.stack(alike).to(self._dtype)).float().contiguous()
                rate = group["lr"] * _UPDATE_RMS * max(shape) ** 0.5
                torch._foreach_sub_(matrices, updates.unbind(), alpha=rate)

    def _nesterov(self, kernels: list[Any], momentum: float) -> tuple[Tensor, ...]:
        gradients = [_as_matrix(kernel.grad) for kernel in kernels]
        for kernel, gradient in zip(kernels, gradients, strict=True):
            if not self.state[kernel]:
                self.state[kernel]["average"] = torch.zeros_like(gradient)
        averages = [self.state[kernel]["average"] for kernel in kernels]
        torch._foreach_lerp_(averages, gradients, 1 - momentum)
        return torch._foreach_lerp(gradients, averages, momentum)


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view, with a row for each output channel. The kernel must be channels-last."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
