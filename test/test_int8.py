"""Calibration, and INT8 graphs against the float32 graphs that they come from."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from checkpoint_support import CLASS_NAMES, save, tiny_model

from anytime_yolo_ros import AnytimeYoloError, Detector
from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.evaluation import calibration
from anytime_yolo_ros.evaluation.quality import measure_quality
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.model.export import export_onnx
from anytime_yolo_ros.model.network import load_model, save_model
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Chunk, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends.openvino_cpu import OpenVinoBackend
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.training.checkpoints.convert import read_checkpoint
from anytime_yolo_ros.weights import ModelInfo, Weights, save_weights


@pytest.fixture(scope="module")
def scored():
    """The shipped model, photos that it labelled itself, and its float32 quality on them."""
    weights, detector = Weights.open(), Detector.load(backend="torch", adapt_size=False)
    samples = []
    for path in bundled_photos():
        photo = read_photo(path)
        found = detector.detect(photo)
        ignored = np.arange(len(found.scores)) > 0
        samples.append(Sample(path, *photo.shape[1::-1], found.boxes, found.class_ids, ignored))
    model = load_model(weights)
    quality = measure_quality(model, samples, [], weights.info.input_size)
    return model, replace(weights.info, quality=quality, activation_ranges={}), samples


def test_ranges_are_stored_when_accuracy_holds(scored):
    model, info, samples = scored
    last_only = replace(info.architecture, exits=info.architecture.exits[-1:])
    calibrated = calibration.calibrate(
        model, replace(info, architecture=last_only), samples, samples
    )

    # A stored file's names must stay the ones that this release looks up.
    assert calibrated.activation_ranges.keys() == Weights.open().info.activation_ranges.keys()
    assert calibrated.activation_ranges


def test_no_ranges_are_stored_when_accuracy_falls(scored, monkeypatch):
    model, info, samples = scored
    measure = calibration.measure_ranges

    def far_too_narrow(*arguments):
        return {name: (np.array(one) / 100).tolist() for name, one in measure(*arguments).items()}

    monkeypatch.setattr(calibration, "measure_ranges", far_too_narrow)

    assert calibration.calibrate(model, info, samples, samples).activation_ranges == {}


def test_a_failed_calibration_costs_only_int8(scored, tmp_path, caplog):
    model, info, samples = scored
    gone = [replace(samples[0], path=tmp_path / "gone.jpg")]

    assert calibration.calibrate(model, info, gone, samples) == info
    assert "calibration failed" in caplog.text


@pytest.mark.parametrize("family", ["yolov8", "yolov9", "yolo11"])
def test_each_family_runs_in_int8_with_a_border_after_every_block(family, scored, tmp_path):
    model = read_checkpoint(save(tmp_path / "model.pt", tiny_model(family, coarse=256))).model
    sample, exported, exit = scored[2][0], export_onnx(model), model.architecture.last_exit
    ranges = calibration.measure_ranges(exported, [sample], [64])
    info = ModelInfo(model.architecture, CLASS_NAMES, 64, activation_ranges=ranges)
    save_model(tmp_path / "model.safetensors", model, info)
    weights = Weights.open(tmp_path / "model.safetensors")
    cache = Cache(weights.sha256)
    cache.write("onnx", (), exported)  # Saves starting a child process.
    backend = OpenVinoBackend(BackendOptions(weights, cache, threads=1))
    *early, last = model.architecture.blocks_for(exit)
    plan = Plan(64, "soft", (*(Chunk((at,), None) for at in early), Chunk((last,), exit)))

    photo, maps = read_photo(sample.path), []
    for int8 in (False, True):
        engine = backend.compile_as(plan, (64, 64), Build(int8))
        schedule = Schedule.first_chunks(plan, len(plan.chunks), confidence=0.25)
        engine.start(photo, Letterbox.fit(photo.shape[:2], (64, 64)), schedule).join()
        maps.append([engine.head_output(at).box_logits.copy() for at in exit])

    for in_float, in_int8 in zip(*maps, strict=True):
        assert np.abs(in_int8 - in_float).mean() < 0.25 * in_float.std(axis=(0, 1)).mean()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="INT8 is used only on x86-64")
def test_int8_matches_torch_without_vnni_too():
    """There, sums of bright pixels overflow unless the first kernel is kept small."""
    file = Path(__file__).with_name("test_backends.py")
    test = f"{file}::test_every_exit_on_openvino_matches_torch[build1-hard]"
    held = {**os.environ, "OV_CPU_MAX_ISA": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, env=held, capture_output=True, text=True)

    assert "1 passed" in done.stdout, done.stdout


def test_ranges_of_another_network_are_called_damaged(tmp_path):
    weights, path = Weights.open(), tmp_path / "model.safetensors"
    info = replace(weights.info, activation_ranges={"other#0": [[0.0], [1.0]]})
    save_weights(path, info, weights.tensors())

    with pytest.raises(AnytimeYoloError, match="activation ranges do not fit"):
        Detector.load(path, backend="openvino")
