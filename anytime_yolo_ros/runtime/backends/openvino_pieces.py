"""Compiling pieces for OpenVINO, with borders in the layout and precision that it uses inside."""

import io
import logging
import mmap
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from anytime_yolo_ros.architecture import IMAGE, feature_name
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.openvino_direct import prefer_direct_kernels
from anytime_yolo_ros.runtime.cpus import allowed_cores, usable_cpus
from anytime_yolo_ros.runtime.graphs import Borders, Graphs
from anytime_yolo_ros.runtime.offline_openvino import core, ops, ov

_log = logging.getLogger(__name__)


class Build(NamedTuple):
    int8: bool = False
    direct: bool = False  # With direct kernels.
    solo: bool = False  # On one thread, though there are more.


class Cut(NamedTuple):
    """A part of the network, and the size of what goes into the whole."""

    borders: Borders
    shape: Shape
    batch: int = 1


@dataclass(frozen=True)
class CompiledPiece:
    model: ov.CompiledModel
    blob: mmap.mmap | None = None  # The model points into it, so it must live as long.


class PieceCompiler:
    def __init__(self, options: BackendOptions) -> None:
        self._cache = options.cache
        self._graphs = {int8: Graphs(options.weights, self._cache, int8) for int8 in (False, True)}
        self.threads = options.threads or usable_cpus()
        self._configs = {solo: _config(1 if solo else self.threads) for solo in (False, True)}
        self.float_type = core.get_property("CPU", "INFERENCE_PRECISION_HINT")
        processor = [
            core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        self.fingerprint = (ov.get_version(), processor, self.float_type, self._configs)

    def is_cached(self, cut: Cut, build: Build) -> bool:
        return self._cache.has("openvino", self._key(cut, build))

    def compile(self, cut: Cut, build: Build) -> CompiledPiece:
        key, config = self._key(cut, build), self._configs[build.solo]
        if build.int8:  # Half precision would only round the heads' outputs, and then convert them.
            config = {**config, "INFERENCE_PRECISION_HINT": "f32"}
        if blob := self._cache.map("openvino", key):
            try:
                return CompiledPiece(_import(blob, config), blob)
            except RuntimeError as error:  # Such as one made for another instruction set.
                _log.warning("a cached engine is stale and will be rebuilt: %s", error)
        model = core.read_model(self._graphs[build.int8].cut(*cut).SerializeToString())
        model = _fit_borders(model, cut.borders, self.float_type)
        if build.direct:
            prefer_direct_kernels(model)
        compiled = core.compile_model(model, "CPU", config)
        exported = io.BytesIO()
        compiled.export_model(exported)  # What it returns without a stream differs by release.
        self._cache.write("openvino", key, exported.getvalue())
        return CompiledPiece(compiled)

    def _key(self, cut: Cut, build: Build) -> object:
        return self.fingerprint, cut, build


def _import(blob: mmap.mmap, config: dict[str, object]) -> ov.CompiledModel:
    """In place, because OpenVINO keeps a blob's weights though it runs on a repacked copy."""
    in_place = ov.Tensor(np.frombuffer(blob, np.uint8), shared_memory=True)
    compiled = core.import_model(in_place, "CPU", config)
    blob.madvise(mmap.MADV_DONTNEED)  # A page that is needed after all is read again.
    return compiled


def _fit_borders(model: ov.Model, borders: Borders, float_type: ov.Type) -> ov.Model:
    steps = ov.preprocess.PrePostProcessor(model)
    for names, ports, steps_of in (
        (borders.input_names, model.inputs, steps.input),
        (borders.output_names, model.outputs, steps.output),
    ):
        for place, (name, port) in enumerate(zip(names, ports, strict=True)):
            if port.get_element_type() == ov.Type.u8:  # INT8's image and features fit already.
                continue
            side = steps_of(place)
            side.model().set_layout(ov.Layout("NCHW"))
            side.tensor().set_layout(ov.Layout("NHWC"))
            if name == feature_name(IMAGE):
                side.tensor().set_element_type(ov.Type.u8)
                side.preprocess().convert_element_type(ov.Type.f32).custom(_scale_pixels)
            elif name in borders.feature_names:
                side.tensor().set_element_type(float_type)
    return steps.build()


def _config(threads: int) -> dict[str, object]:
    config: dict[str, object] = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        # A pinned thread cannot leave a core that another process has taken.
        "ENABLE_CPU_PINNING": False,
        # Their kernels keep a residual out of its convolution, and hold up to 600 kB each.
        "SNIPPETS_MODE": "DISABLE",
    }
    # One thread pool for all pieces halves the cost of a border, but that pool takes every core.
    # So it is used only where OpenVINO, which avoids hyper-threads, would take them all too.
    number = ops.parameter([1], np.float32)
    probe = core.compile_model(ov.Model([ops.relu(number)], [number]), "CPU", config)
    if probe.get_property("INFERENCE_NUM_THREADS") == allowed_cores():
        config["EXCLUSIVE_ASYNC_REQUESTS"] = True
    return config


def _scale_pixels(pixels: ov.Output) -> ov.Output:
    # Abs changes no value. It keeps OpenVINO from moving the change of layout before the
    # conversion, where it would be a real transposition that is then undone.
    return ops.absolute(ops.multiply(pixels, np.float32(1 / 255))).output(0)
