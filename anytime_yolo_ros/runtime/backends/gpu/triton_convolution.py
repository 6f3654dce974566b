"""A convolution with its bias, SiLU and residual in one kernel.

On one frame a layer is a few microseconds of work, so the number of kernels decides the time.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_ALIGNMENT = 8  # Values in the widest load.
_DEPTH = 64  # Products that a program sums at a time.
_PROGRAMS = 128  # Enough to fill a large GPU.


class FusedConvolution(nn.Module):
    """For a square kernel with a bias and no groups, on one channels-last float16 image."""

    def __init__(self, conv: nn.Conv2d, activate: bool) -> None:
        super().__init__()
        self.conv = conv
        self._activate = activate

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        conv, (_, inputs, rows, columns) = self.conv, x.shape
        pitch = _pitch(x)
        if pitch is None:
            x, pitch = x.contiguous(memory_format=torch.channels_last), inputs
        side, stride, outputs = conv.kernel_size[0], conv.stride[0], conv.out_channels
        new_rows, new_columns = (-(-length // stride) for length in (rows, columns))
        y = x.new_empty(1, new_rows, new_columns, outputs)
        if residual is not None:
            residual = residual.contiguous(memory_format=torch.channels_last)

        cells = new_rows * new_columns
        tile = _tile(cells, outputs)
        input_step, output_step = math.gcd(inputs, pitch, _ALIGNMENT), math.gcd(outputs, _ALIGNMENT)
        _convolve[triton.cdiv(cells, tile[0]), triton.cdiv(outputs, tile[1])](
            *(x, conv.weight, conv.bias, residual, y),
            *(rows, columns, stride, new_columns, cells),
            *(inputs // input_step, pitch // input_step, outputs // output_step),
            *(input_step, output_step, side, self._activate, *tile, _DEPTH),
            num_stages=4,
        )
        return y.permute(0, 3, 1, 2)


def _pitch(x: Tensor) -> int | None:
    """Values from one cell to the next, if `x` is channels-last or some channels of such a map."""
    _, channel_step, row_step, column_step = x.stride()
    is_regular = channel_step == 1 and row_step == x.shape[3] * column_step
    return column_step if is_regular else None


def _tile(cells: int, outputs: int) -> tuple[int, int]:
    """Cells and output channels for one program. Small tiles spread a small map over the GPU."""
    width = 32 if outputs <= 32 or cells < 1024 else 64
    rows_of_work = cells * triton.cdiv(outputs, width)
    return next((one for one in (128, 64) if rows_of_work >= _PROGRAMS * one), 32), width


_GEOMETRY = ["rows", "columns", "stride", "new_columns", "cells"]
_CHANNELS = ["input_steps", "pitch_steps", "output_steps"]


@triton.jit(do_not_specialize=_GEOMETRY + _CHANNELS)  # Each variant takes a second to compile.
def _convolve(  # type: ignore[no-untyped-def]
    x, kernel, bias, residual, y,
    rows, columns, stride, new_columns, cells,
    input_steps, pitch_steps, output_steps,
    INPUT_STEP: tl.constexpr, OUTPUT_STEP: tl.constexpr, SIDE: tl.constexpr, ACTIVATE: tl.constexpr,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr,
):  # fmt: skip
    """A matrix product of cells × window with window × outputs. The window is gathered on the way.

    Channel counts come in steps, which tells the compiler how wide its loads can be.
    """
    inputs, pitch = input_steps * INPUT_STEP, pitch_steps * INPUT_STEP
    outputs, window = output_steps * OUTPUT_STEP, SIDE * SIDE * inputs
    cell = tl.program_id(0) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    output = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    top, left = cell // new_columns * stride - SIDE // 2, cell % new_columns * stride - SIDE // 2

    total = tl.zeros((HEIGHT, WIDTH), tl.float32) + tl.load(bias + output, output < outputs, 0)
    for start in range(0, window, DEPTH):
        across, down = start + tl.arange(0, DEPTH)[None, :], start + tl.arange(0, DEPTH)[:, None]
        tap = 0 if SIDE == 1 else across // inputs
        channel = across if SIDE == 1 else across % inputs
        row, column = top + tap // SIDE, left + tap % SIDE
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns) & (across < window)
        values = tl.load(x + (row * columns + column) * pitch + channel, inside, 0)
        weights = tl.load(kernel + output * window + down, (output < outputs) & (down < window), 0)
        total = tl.dot(values, weights, total)

    if ACTIVATE:
        total *= tl.sigmoid(total)
    place, is_real = cell * outputs + output, (cell < cells) & (output < outputs)
    if residual is not None:
        total += tl.load(residual + place, is_real, 0)
    tl.store(y + place, total.to(tl.float16), is_real)
