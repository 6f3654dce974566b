"""`adopt` and `train --init` on checkpoints, through the command line."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from checkpoint_support import CLASS_NAMES, save, tiny_model
from hypothesis import given, settings
from hypothesis import strategies as st
from training_support import CPU, PHOTOS, assert_same, write_export

from anytime_yolo_ros import Detector
from anytime_yolo_ros.architecture import head_output_names
from anytime_yolo_ros.cli.main import main
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.model.export import export_onnx
from anytime_yolo_ros.model.network import AnytimeYolo, load_model
from anytime_yolo_ros.runtime.offline_openvino import core
from anytime_yolo_ros.training.adopting.distillation import Distillation
from anytime_yolo_ros.training.adopting.exits import with_early_exits
from anytime_yolo_ros.training.adopting.frames import MAX_SET_ASIDE, set_aside
from anytime_yolo_ros.training.adopting.names import choose_class_names
from anytime_yolo_ros.training.checkpoints.convert import read_checkpoint
from anytime_yolo_ros.training.recipe import Recipe
from anytime_yolo_ros.training.start import carry_over, open_source
from anytime_yolo_ros.training.statistics import Statistics
from anytime_yolo_ros.variants import gelan
from anytime_yolo_ros.weights import Weights

TRAINED = Path(__file__).parents[2] / "shared/data/checkpoints/yolov9t_person_car.pt"


@pytest.fixture
def checkpoint(tmp_path):
    return save(tmp_path / "model.pt", tiny_model("yolo11"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "adopted.safetensors"


def run(*words):
    return main(list(map(str, words)))


def assert_keeps_the_source(out, checkpoint):
    adopted, source = load_model(Weights.open(out)), read_checkpoint(checkpoint).model
    images, last_exit = torch.rand(1, 3, 64, 96), source.architecture.last_exit
    assert adopted.architecture.last_exit == last_exit
    with torch.no_grad():
        assert_same(adopted(images, last_exit), source(images, last_exit))


def test_a_video_gives_early_exits_and_the_same_last_one(checkpoint, out, tmp_path):
    video = cv2.VideoWriter(
        str(tmp_path / "drive.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 5, (96, 64)
    )
    photo = read_photo(PHOTOS / "astronaut.jpg")
    for shift in range(12):
        video.write(cv2.resize(photo[10 * shift :], (96, 64)))
    video.release()
    assert (
        run("adopt", checkpoint, "--images", tmp_path / "drive.avi", "--out", out, "--epochs", 1)
        == 0
    )

    info = Weights.open(out).info
    assert (info.class_names, info.input_size) == (CLASS_NAMES, 64)
    assert info.quality_source == "agreement"
    assert info.origin["training_photos"] == 11
    assert len(info.architecture.exits) > 1
    assert set(info.architecture.exits) <= set(info.quality[64])
    assert_keeps_the_source(out, checkpoint)


def test_zero_epochs_need_no_images_and_run_on_openvino(checkpoint, out, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert run("adopt", checkpoint, "--out", out, "--epochs", 0) == 0
    assert_keeps_the_source(out, checkpoint)
    detector = Detector.load(out, backend="openvino", threads=1)
    result = detector.detect(read_photo(PHOTOS / "cat.jpg"))
    detector.close()
    assert (result.exit, result.expected_ap50) == ("16-19-22", None)
    assert len(result.boxes)


def test_labels_are_used_for_scoring_when_given(checkpoint, out, tmp_path):
    options = ["--data", write_export(tmp_path / "data"), "--names", "cat,person"]
    assert run("adopt", checkpoint, "--out", out, "--epochs", 0, "--image-size", 128, *options) == 0
    info = Weights.open(out).info
    assert (info.quality_source, info.class_names) == ("labels", ["cat", "person"])
    assert sorted(info.quality) == [64, 128]


@pytest.mark.parametrize("family", ["yolov8", "yolov9", "yolo11"])
def test_every_block_and_head_exports_for_any_shape(family, tmp_path):
    source = read_checkpoint(save(tmp_path / "model.pt", tiny_model(family, coarse=256)))
    model = with_early_exits(source.model)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    engine = core.compile_model(core.read_model(export_onnx(model)), "CPU", settings)
    images = torch.rand(1, 3, 128, 32)
    outputs = engine(images.numpy())
    with torch.no_grad():
        for at, maps in model(images, model.architecture.sub_exits).items():
            for name, expected in zip(head_output_names(at), maps, strict=True):
                np.testing.assert_allclose(outputs[name], expected, atol=1e-3, rtol=1e-3)


def test_each_new_head_comes_closer_to_the_source(checkpoint):
    source = read_checkpoint(checkpoint).model
    model, objective = with_early_exits(source), Distillation(source, CPU)
    images, architecture = torch.rand(2, 3, 64, 64), model.architecture
    teachers = {architecture.strides[at]: at for at in architecture.last_exit}

    @torch.no_grad()
    def gaps():
        maps, found = model(images, architecture.sub_exits), []
        for at in sorted(maps.keys() - teachers.values()):
            (classes, boxes), wanted = maps[at], maps[teachers[architecture.strides[at]]]
            found.append((classes.sigmoid() - wanted[0].sigmoid()).abs().mean())
            found.append((boxes.softmax(1) - wanted[1].softmax(1)).abs().mean())
        return torch.stack(found)

    before = gaps()
    optimizer = torch.optim.Adam([w for w in model.parameters() if w.requires_grad], 0.002)
    for step in range(80):
        optimizer.zero_grad()
        objective(model, images, torch.empty(0, 6), Recipe(), 1000 + step).sum().backward()
        optimizer.step()
    assert (gaps() < 0.5 * before).all()
    assert all(weight.grad is None for weight in source.parameters())


@pytest.mark.parametrize(
    "step, is_fixed, learns", [(0, False, True), (0, True, False), (1000, False, False)]
)
def test_statistics_stay_once_settled_or_fixed_by_the_recipe(checkpoint, step, is_fixed, learns):
    source = read_checkpoint(checkpoint).model
    model, objective = with_early_exits(source), Distillation(source, CPU)
    head = model.heads[str(model.architecture.exits[0][0])].train()
    if is_fixed:
        Statistics(model).fix(CPU)
    before = [buffer.clone() for buffer in head.buffers()]
    objective(model, torch.rand(2, 3, 64, 64), torch.empty(0, 6), Recipe(), step)
    assert all(map(torch.equal, before, head.buffers())) != learns


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(2, 5000))
def test_frames_are_set_aside_in_a_few_runs(count):
    kept, aside = set_aside(list(range(count)))
    assert sorted(kept + aside) == list(range(count))
    assert kept and 0 < len(aside) <= MAX_SET_ASIDE
    assert (np.diff(aside) > 1).sum() < 10


@pytest.mark.parametrize(
    "words, cause",
    [
        ([], "give --images"),
        (["--images", PHOTOS / "cat.jpg"], "two images at least"),
        (["--epochs", 0, "--names", "coco"], "has 2 classes, but --names gives 80"),
        (["--epochs", 0, "--image-size", 100], "multiple of 32"),
        (["--images", PHOTOS, "--epochs", -1], "epochs must be"),
    ],
)
def test_mistakes_get_one_line_and_no_file(checkpoint, out, capsys, words, cause):
    assert run("adopt", checkpoint, "--out", out, *words) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]
    assert not out.exists()


def test_a_broken_video_gets_one_line(checkpoint, out, tmp_path):
    """In a new process, since FFmpeg reads its log level once."""
    (tmp_path / "drive.mp4").write_bytes(b"\0\0\0\x10ftypisom\0\0\0\0")
    words = ["adopt", checkpoint, "--images", tmp_path / "drive.mp4", "--out", out]
    command = [sys.executable, "-m", "anytime_yolo_ros", *words]
    (line,) = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "drive.mp4 is corrupt" in line


def test_images_that_show_nothing_are_refused_before_fitting(out, tmp_path, capsys):
    model = tiny_model()
    for tower in model.model[-1].cv3:
        torch.nn.init.constant_(tower[-1].bias, -20)
    assert run("adopt", save(tmp_path / "blind.pt", model), "--images", PHOTOS, "--out", out) == 1
    assert "finds nothing" in capsys.readouterr().err


def test_a_file_with_no_names_needs_them(out, tmp_path, capsys):
    bare, listing = tmp_path / "bare.pt", tmp_path / "classes.txt"
    torch.save(tiny_model().state_dict(), bare)
    assert run("adopt", bare, "--out", out, "--epochs", 0) == 1
    assert "add --names" in capsys.readouterr().err
    listing.write_bytes("\ufeffStraße\r\ntraffic cone\r\n\r\n".encode())
    for words in ([str(listing)], ["Straße", "traffic cone"], ["Straße, traffic cone"]):
        assert choose_class_names(read_checkpoint(bare), words) == ["Straße", "traffic cone"]


def test_train_starts_from_a_checkpoint(checkpoint, out, tmp_path):
    data = write_export(tmp_path / "data")
    assert run("train", "--data", data, "--init", checkpoint, "--out", out, "--epochs", 1) == 0
    trained, source = load_model(Weights.open(out)), read_checkpoint(checkpoint).model
    assert trained.architecture == with_early_exits(source).architecture
    kernels = (model.blocks[4].merge.conv.weight.flatten() for model in (trained, source))
    assert torch.cosine_similarity(*kernels, dim=0) > 0.99


@pytest.mark.skipif(not TRAINED.exists(), reason="needs a trained YOLOv9-t in ../shared")
def test_a_transposed_model_takes_the_blocks_that_fit():
    source, model = open_source(TRAINED), AnytimeYolo(gelan("gelan-t-transposed"), 1)
    assert carry_over(source, model, ["person"]) > 0.9
    assert_same(model.blocks[6].state_dict(), source.model.blocks[8].state_dict())
