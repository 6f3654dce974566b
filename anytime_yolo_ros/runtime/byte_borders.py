"""Letting a piece of an INT8 graph take its image and pass on its features as bytes."""

from collections.abc import Collection
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from anytime_yolo_ros.architecture import IMAGE, feature_name
from anytime_yolo_ros.runtime.int8 import UNIT, ZERO, data_inputs

_SCALE = {"border.unit": UNIT, "border.zero": np.uint8(ZERO)}
_PIXEL_SCALE = {"pixel.unit": np.float32(1 / 255), "pixel.zero": np.uint8(0)}
_WORKS_ON_BYTES = ("Concat", "MaxPool", "Resize", "Slice")
_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def use_byte_borders(graph: onnx.GraphProto, features: Collection[str]) -> None:
    """In place. The ports of these names become NHWC bytes, in the same order under other names.

    Rounding the real values again at each border would cost a pass over them.
    """
    for name, value in (_SCALE | _PIXEL_SCALE).items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    rewriter = _Rewriter(graph)
    for ports, rewrite in ((graph.input, rewriter.take), (graph.output, rewriter.give)):
        for port in ports:
            if port.name in features:
                rewrite(port)
    del graph.node[:]
    graph.node.extend(rewriter.nodes)


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes = list(graph.node)
        self._makers = {name: node for node in self.nodes for name in node.output}
        self._bytes: dict[str, str] = {}  # By the name of the real values.
        self._ports: dict[str, str] = {}  # The inputs, likewise.

    def take(self, port: onnx.ValueInfoProto) -> None:
        real, sizes = port.name, [side.dim_value for side in port.type.tensor_type.shape.dim]
        _make_byte_port(port, [sizes[axis] for axis in _TO_NHWC])
        scale = _PIXEL_SCALE if real == feature_name(IMAGE) else _SCALE
        # Only in this order does OpenVINO fold both steps into the convolutions that follow.
        self.nodes[:0] = [
            helper.make_node("DequantizeLinear", [port.name, *scale], [f"{real}.nhwc"]),
            helper.make_node("Transpose", [f"{real}.nhwc"], [real], perm=_TO_NCHW),
        ]
        self._ports[real] = port.name
        self._bytes[real] = self._add("Transpose", [port.name], f"{real}.bytes", perm=_TO_NCHW)

    def give(self, port: onnx.ValueInfoProto) -> None:
        real, maker = port.name, self._makers[port.name]
        _make_byte_port(port, None)
        if maker.op_type == "Concat" and all(name in self._ports for name in maker.input):
            # With no other layer to settle the layout, OpenVINO would really transpose.
            self._add("Concat", [self._ports[name] for name in maker.input], port.name, axis=3)
        else:
            self._add("Transpose", [self._bytes_of(real)], port.name, perm=_TO_NHWC)

    def _bytes_of(self, real: str) -> str:
        if real not in self._bytes:
            self._bytes[real] = self._make_bytes(real, self._makers[real])
        return self._bytes[real]

    def _make_bytes(self, real: str, maker: onnx.NodeProto) -> str:
        if maker.op_type == "DequantizeLinear":
            return str(maker.input[0])
        if maker.op_type not in _WORKS_ON_BYTES:
            return self._add("QuantizeLinear", [real, *_SCALE], f"{real}.bytes")
        data = data_inputs(maker)
        inputs = [*map(self._bytes_of, data), *maker.input[len(data) :]]
        attributes = {one.name: helper.get_attribute_value(one) for one in maker.attribute}
        return self._add(maker.op_type, inputs, f"{real}.bytes", **attributes)

    def _add(self, operation: str, inputs: list[str], output: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operation, inputs, [output], **attributes))
        return output


def _make_byte_port(port: onnx.ValueInfoProto, sizes: list[int] | None) -> None:
    port.CopyFrom(helper.make_tensor_value_info(f"{port.name}.port", onnx.TensorProto.UINT8, sizes))
