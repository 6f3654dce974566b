"""The fused convolution against torch's own."""

import pytest
import torch
from gpu_support import require_hardware
from torch import nn
from torch.nn import functional


@pytest.mark.parametrize(
    ("inputs", "outputs", "side", "stride", "shape"),
    [
        (3, 16, 3, 2, (64, 96)),
        (24, 24, 3, 1, (6, 10)),
        (64, 96, 3, 2, (11, 19)),
        (90, 180, 3, 1, (1, 3)),
        (224, 20, 1, 1, (3, 1)),
        (32, 64, 1, 1, (160, 256)),
    ],
)
@pytest.mark.parametrize("extras", [False, True])
def test_hardware_cuda_convolution_matches_torch(inputs, outputs, side, stride, shape, extras):
    require_hardware("cuda")
    pytest.importorskip("triton", reason="Triton is not installed")
    from anytime_yolo_ros.runtime.backends.gpu.triton_convolution import FusedConvolution

    torch.manual_seed(0)
    place = {"device": "cuda", "memory_format": torch.channels_last}
    conv = nn.Conv2d(inputs, outputs, side, stride, side // 2).requires_grad_(False).to(**place)
    x = torch.randn(1, inputs * (1 + extras), *shape).to(**place).half()[:, -inputs:]
    expected, residual = conv(x.float()), None
    if extras:
        residual = torch.randn_like(expected).half()
        expected = functional.silu(expected) + residual

    found = FusedConvolution(conv.half(), activate=extras)(x, residual)
    torch.testing.assert_close(found.float(), expected, atol=0.01, rtol=0.002)
