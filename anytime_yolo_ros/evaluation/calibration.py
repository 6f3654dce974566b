"""Measuring a model's activation ranges, and whether INT8 with them keeps its accuracy."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from statistics import mean
from typing import Any

import numpy as np
import onnx

from anytime_yolo_ros.architecture import head_output_names
from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.detections import HeadOutput
from anytime_yolo_ros.evaluation.coco import Scorer, spread_evenly
from anytime_yolo_ros.evaluation.quality import MAX_TABLE_PHOTOS, answer_photos_with, draw_batch
from anytime_yolo_ros.images import Image, input_shape
from anytime_yolo_ros.model.export import export_onnx
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.runtime.int8 import quantize, rounded_activations
from anytime_yolo_ros.runtime.offline_openvino import core, ov
from anytime_yolo_ros.weights import ActivationRanges, ModelInfo

logger = logging.getLogger(__name__)

_PHOTOS = 128
_COVERED_PHOTOS = 0.98  # A freak value is better clipped than left to coarsen its whole channel.
_MAX_AP50_LOSS = 0.01


def calibrate(
    model: AnytimeYolo, info: ModelInfo, photos: Sequence[Sample], scored: Sequence[Sample]
) -> ModelInfo:
    """Add ranges from `photos`, if INT8 then holds on `scored`, which `info.quality` is from."""
    try:
        exported = export_onnx(model)
        ranges = measure_ranges(exported, spread_evenly(photos, _PHOTOS), sorted(info.quality))
        candidate = replace(info, activation_ranges=ranges)
        losses = _ap50_losses(exported, candidate, spread_evenly(scored, MAX_TABLE_PHOTOS))
    except Exception as error:  # The weights are not yet written, and INT8 is only an extra.
        logger.warning("INT8 will not be used, because calibration failed: %r", error)
        return replace(info, activation_ranges={})
    holds = max(losses[-1], mean(losses)) <= _MAX_AP50_LOSS
    logger.info(
        "INT8 changes the last exit's score by %+.1f and the mean exit's by %+.1f, so it %s used.",
        *(0.0 - round(100 * loss, 1) for loss in (losses[-1], mean(losses))),  # Never -0.0.
        "will be" if holds else "will not be",
    )
    return candidate if holds else replace(info, activation_ranges={})


def measure_ranges(
    exported: bytes, photos: Sequence[Sample], sizes: Sequence[int]
) -> ActivationRanges:
    """The photos take turns at the sizes, so that one set of ranges serves them all."""
    model = onnx.load_model_from_string(exported)
    names = rounded_activations(model.graph)
    network = _compile(model, list(names))
    reaches: dict[str, list[Any]] = {name: [] for name in names.values()}
    for photo, size in zip(photos, cycle(sizes)):
        [canvas], _ = draw_batch([photo], input_shape((photo.height, photo.width), size))
        for reach, values in zip(reaches.values(), _run(network, canvas), strict=True):
            reach.append([-values.min(axis=(0, 1)), values.max(axis=(0, 1))])
    covered = (np.quantile(reach, _COVERED_PHOTOS, axis=0) for reach in reaches.values())
    return {
        name: np.array([-below, above], float).round(3).tolist()
        for name, (below, above) in zip(reaches, covered, strict=True)
    }


def _ap50_losses(exported: bytes, info: ModelInfo, samples: Sequence[Sample]) -> list[float]:
    """For each trained exit at the full size, float32's AP50 less INT8's."""
    architecture = info.architecture
    model = onnx.load_model_from_string(exported)
    quantize(model, info.activation_ranges)
    names = [name for at in architecture.sub_exits for name in head_output_names(at)]
    network = _compile(model, names)

    def heads(canvas: Image, sub_exits: tuple[int, ...]) -> dict[int, HeadOutput]:
        maps = dict(zip(names, _run(network, canvas), strict=True))
        pairs = {at: [maps[name] for name in head_output_names(at)] for at in sub_exits}
        return {at: HeadOutput(c, b, architecture.strides[at]) for at, (c, b) in pairs.items()}

    answers = answer_photos_with(
        lambda canvases, sub_exits: [heads(canvas, sub_exits) for canvas in canvases],
        samples,
        info.input_size,
        architecture.exits,
    )
    scorer, in_float = Scorer(samples, len(info.class_names)), info.quality[info.input_size]
    return [in_float[exit].ap50 - scorer.score(one).overall.ap50 for exit, one in answers.items()]


def _compile(model: onnx.ModelProto, outputs: list[str]) -> ov.CompiledModel:
    del model.graph.output[:]
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    network = core.read_model(model.SerializeToString())
    return core.compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def _run(network: ov.CompiledModel, canvas: Image) -> list[Any]:
    """The outputs, each as rows × columns × channels."""
    outputs = network(canvas.transpose(2, 0, 1)[None] / np.float32(255))
    return [values[0].transpose(1, 2, 0) for values in outputs.to_tuple()]
