"""Rewriting an ONNX graph so that its convolutions run on 8-bit integers.

Each activation is rounded where it is made, with a step of its own for every channel, and travels
on as whole numbers. The convolution that reads it has those steps folded into its kernel. So
concatenation needs no common scale, and one wide channel does not coarsen its neighbours.
"""

from collections import Counter
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from anytime_yolo_ros.architecture import IMAGE, feature_name
from anytime_yolo_ros.images import PAD_VALUE
from anytime_yolo_ros.weights import ActivationRanges

# Bytes run from 0 to 255 and zero lies at this one, because SiLU is barely ever negative.
ZERO = 32
_KERNEL_LEVELS = 127
# Without VNNI, two products are added in 16 bits. White pixels would overflow that with more.
_IMAGE_KERNEL_LEVELS = 64
_GREY = np.float32(PAD_VALUE / 255)
UNIT = np.float32(0.5)  # Any but 1, which OpenVINO optimises away along with its use of INT8.
_KEEPS_CHANNELS = ("MaxPool", "AveragePool", "Resize")
_MOVES_VALUES = ("Concat", "Slice", "Split", *_KEEPS_CHANNELS)


def rounded_activations(graph: onnx.GraphProto) -> dict[str, str]:
    """The tensors to round, each with the name that its range is stored under.

    That name comes from the convolution before it, so it does not depend on the exporter.
    """
    wanted = _read_by_convolutions(graph)
    names, counts, convolution = {}, Counter[str](), ""
    for node in graph.node:
        if node.op_type == "Conv":
            convolution = node.input[1].removeprefix("model.").removesuffix(".weight")
        if node.op_type not in _MOVES_VALUES and node.output[0] in wanted:
            names[node.output[0]] = f"{convolution}#{counts[convolution]}"
            counts[convolution] += 1
    return names


def quantize(model: onnx.ModelProto, ranges: ActivationRanges) -> None:
    """In place. Afterwards each value that a block gives is (a byte - ZERO) × UNIT."""
    _Rewriter(model.graph, ranges).run()


def data_inputs(node: onnx.NodeProto) -> list[str]:
    return list(node.input if node.op_type == "Concat" else node.input[:1])


def _read_by_convolutions(graph: onnx.GraphProto) -> set[str]:
    wanted: set[str] = set()
    for node in reversed(graph.node):
        passes_on = node.op_type in _MOVES_VALUES and wanted.intersection(node.output)
        if node.op_type == "Conv" or passes_on:
            wanted.update(data_inputs(node))
    return wanted


def _whole_kernel(kernel: NDArray[np.float32], levels: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Whole weights, and what one unit is worth in each output channel.

    Each weight makes up for the rounding of the one beside it, as neighbouring cells are alike.
    """
    units = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-12) / levels
    sums = kernel.reshape(*kernel.shape[:2], -1).cumsum(axis=2) / units[:, None, None]
    whole = np.diff(np.round(sums), prepend=0).clip(-levels, levels)
    return whole.astype(np.int8).reshape(kernel.shape), units


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto, ranges: ActivationRanges) -> None:
        self._graph = graph
        self._ranges = {tensor: ranges[name] for tensor, name in rounded_activations(graph).items()}
        self._wanted = _read_by_convolutions(graph)
        self._constants = {one.name: numpy_helper.to_array(one) for one in graph.initializer}
        # For each tensor of whole numbers, what one unit is worth in each channel.
        self._steps: dict[str, NDArray[np.float32]] = {}
        self._nodes: list[onnx.NodeProto] = []

    def run(self) -> None:
        for node in self._graph.node:
            self._rewrite(node)
        del self._graph.node[:]
        self._graph.node.extend(self._nodes)

    def _rewrite(self, node: onnx.NodeProto) -> None:
        output, is_average = node.output[0], node.op_type == "AveragePool"
        if node.op_type == "Constant":
            self._constants[output] = numpy_helper.to_array(node.attribute[0].t)
        elif node.op_type == "Conv" and node.input[0] in self._steps:
            self._set_kernel(node, *_whole_kernel(self._kernel_with_steps(node), _KERNEL_LEVELS))
        elif node.op_type == "Conv" and node.input[0] == feature_name(IMAGE):
            self._round_image_kernel(node)
        elif node.op_type in _MOVES_VALUES and self._wanted.intersection(node.output):
            self._steps.update(zip(node.output, self._moved_steps(node), strict=True))
            if is_average:
                self._pool_by_convolution(node)
        else:
            node.input[:] = [self._real_values(name) for name in node.input]

        self._nodes.append(node)
        if output in self._ranges:
            low, high = np.array(self._ranges[output], np.float32)
            self._steps[output] = np.maximum(high / (255 - ZERO), -low / ZERO).clip(1e-5)
            self._round_output(node, self._steps[output])
        elif is_average and output in self._steps:
            self._round_output(node, np.asarray(UNIT))

    def _moved_steps(self, node: onnx.NodeProto) -> list[NDArray[np.float32]]:
        steps = np.concatenate([self._steps[name] for name in data_inputs(node)])
        if node.op_type == "Slice":
            start, end = (self._constants[name].item() for name in node.input[1:3])
            return [steps[start:end]]
        if node.op_type == "Split":
            return np.split(steps, self._constants[node.input[1]].cumsum()[:-1])
        return [steps]

    def _round_output(self, node: onnx.NodeProto, steps: NDArray[np.float32]) -> None:
        name, node.output[0] = node.output[0], f"{node.output[0]}.exact"
        zeros = np.full(steps.shape, ZERO, np.uint8)
        whole = self._add("QuantizeLinear", f"{name}.int8", node.output[0], steps, zeros)
        self._add("DequantizeLinear", name, whole, UNIT, np.uint8(ZERO))

    def _kernel_with_steps(self, node: onnx.NodeProto) -> NDArray[np.float32]:
        kernel = self._constants[node.input[1]]
        steps = self._steps[node.input[0]].reshape(-1, kernel.shape[1])  # A row for each group.
        steps = steps.repeat(len(kernel) // len(steps), axis=0)
        return np.asarray(kernel / UNIT * steps[..., None, None])

    def _round_image_kernel(self, node: onnx.NodeProto) -> None:
        """The bias makes up for what rounding changes in the answer to a grey image."""
        kernel = self._constants[node.input[1]]
        whole, units = _whole_kernel(kernel, _IMAGE_KERNEL_LEVELS)
        self._set_kernel(node, whole, units)
        lost = (kernel - whole * units[:, None, None, None]).sum(axis=(1, 2, 3)) * _GREY
        node.input[2] = self._add("Add", f"{node.output[0]}.bias", node.input[2], lost)

    def _set_kernel(self, node: onnx.NodeProto, whole: NDArray[Any], units: NDArray[Any]) -> None:
        name, zeros = f"{node.output[0]}.kernel", np.zeros(len(units), np.int8)
        node.input[1] = self._add("DequantizeLinear", name, whole, units, zeros, axis=0)

    def _pool_by_convolution(self, node: onnx.NodeProto) -> None:
        """OpenVINO's own average of bytes takes several times as long."""
        window = next(one.ints for one in node.attribute if one.name == "kernel_shape")
        channels = len(self._steps[node.output[0]])
        ones = np.ones((channels, 1, *window), np.int8)
        share = np.float32(1 / ones[0].size)
        kernel = self._add("DequantizeLinear", f"{node.output[0]}.kernel", ones, share, np.int8(0))
        node.op_type = "Conv"
        node.input.append(kernel)
        kept = [one for one in node.attribute if one.name in ("kernel_shape", "strides", "pads")]
        del node.attribute[:]
        node.attribute.extend([*kept, helper.make_attribute("group", channels)])

    def _real_values(self, name: str) -> str:
        if name not in self._steps:
            return name
        real = f"{name}.real{len(self._nodes)}"
        return self._add("Mul", real, name, self._steps[name].reshape(1, -1, 1, 1) / UNIT)

    def _add(self, operation: str, output: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs are tensors' names or constant arrays."""
        names = []
        for place, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{output}.{place}")
            if not isinstance(value, str):
                constant = numpy_helper.from_array(np.asarray(value), names[-1])
                self._graph.initializer.append(constant)
        self._nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output
