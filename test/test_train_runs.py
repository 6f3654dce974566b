"""Whole runs: their files, resuming, the command line and torchrun."""

import csv
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import PIL.Image
import pytest
import torch
from training_support import CLASS_NAMES, CPU, assert_same, make_job, write_export

from anytime_yolo_ros import AnytimeYoloError, Detector
from anytime_yolo_ros.cli.main import main
from anytime_yolo_ros.data.formats import load_dataset
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.training import train as run
from anytime_yolo_ros.training.hardware import training_hardware
from anytime_yolo_ros.training.objective import labelled_objective
from anytime_yolo_ros.training.train import RunOptions, train
from anytime_yolo_ros.weights import SHIPPED_WEIGHTS, Quality, Weights


@pytest.fixture
def export(tmp_path):
    return write_export(tmp_path / "export")


@pytest.fixture
def options(tmp_path):
    return RunOptions(tmp_path / "out" / "model.safetensors")


def recording(steps, stop_at=None):
    def objective(*arguments):
        if arguments[-1] == stop_at:
            raise KeyboardInterrupt
        steps.append(arguments[-1])
        return labelled_objective(*arguments)

    return objective


def leave_unfinished(data, options):
    with pytest.raises(KeyboardInterrupt):
        train(make_job(data, objective=recording([], stop_at=1)), options, CPU)
    assert not options.out.exists()


def curve_steps(options):
    with (options.folder / "curves.csv").open() as file:
        return [int(row["step"]) for row in csv.DictReader(file)]


def test_a_stopped_run_resumes_exactly_and_a_finished_one_starts_again(export, options):
    data, steps = load_dataset(export), []
    leave_unfinished(data, options)
    moved = load_dataset(export.rename(export.with_name("moved")))
    train(make_job(moved, objective=recording(steps)), options, CPU)
    resumed = Weights.open(options.out).tensors()
    assert steps == [1, 2]
    assert {1, 3} <= set(curve_steps(options))

    train(make_job(moved, objective=recording(steps)), options, CPU)
    assert steps == [1, 2, 0, 1, 2]
    assert_same(Weights.open(options.out).tensors(), resumed)


def test_a_long_run_is_saved_between_its_reports(export, options, monkeypatch):
    monkeypatch.setattr(run, "_SAVE_SECONDS", 0)
    data, steps = load_dataset(export), []
    for stop_at in (2, 3):
        with pytest.raises(KeyboardInterrupt):
            train(make_job(data, objective=recording(steps, stop_at), epochs=1000), options, CPU)
    assert steps == [0, 1, 2]


def test_a_run_that_fails_while_scoring_is_not_trained_again(export, options):
    data, steps = load_dataset(export), []
    options.out.mkdir(parents=True)
    with pytest.raises(OSError):
        train(make_job(data, objective=recording(steps)), options, CPU)
    options.out.rmdir()
    train(make_job(data, objective=recording(steps)), options, CPU)
    assert steps == [0, 1, 2]
    assert Weights.open(options.out).info.origin["steps"] == 3


def test_only_the_same_run_resumes(export, options):
    data, steps = load_dataset(export), []
    leave_unfinished(data, options)
    relabelled = [replace(one, boxes=one.boxes / 2) for one in data.train]
    others = {
        "photos or labels": make_job(replace(data, train=relabelled)),
        "class names": make_job(replace(data, class_names=["a", "b"])),
        "epochs, seed": make_job(data, epochs=5, seed=1),
    }
    for difference, job in others.items():
        with pytest.raises(AnytimeYoloError, match=f"differs in: {difference};.*--restart"):
            train(job, options, CPU)

    resume_file = options.folder / "resume.pt"
    for content in (resume_file.read_bytes()[:5000], b"", b"text"):
        resume_file.write_bytes(content)
        with pytest.raises(AnytimeYoloError, match="damaged; add --restart"):
            train(make_job(data), options, CPU)
    train(make_job(data, objective=recording(steps)), replace(options, restart=True), CPU)
    assert steps == [0, 1, 2]


def test_validation_photos_with_no_boxes_are_refused_before_any_step(export, options):
    data, steps = load_dataset(export), []
    blank = [replace(one, ignored=~one.ignored) for one in data.val]
    with pytest.raises(AnytimeYoloError, match="validation photos have too few boxes"):
        train(make_job(replace(data, val=blank), objective=recording(steps)), options, CPU)
    assert steps == []


@pytest.mark.parametrize(("early_ap50", "is_usable"), [(0.1, False), (0.2, True)])
def test_early_exits_must_reach_the_default_floor(early_ap50, is_usable):
    info = Weights.open().info
    first, *_, last = info.architecture.exits
    scores = {first: early_ap50, last[1:]: 0.4, last: 0.5}
    scores = {exit: Quality(ap50, 0, 0) for exit, ap50 in scores.items()}

    assert run._has_usable_early_exit(replace(info, quality={info.input_size: scores})) == is_usable


def test_the_command_fine_tunes_the_shipped_model_into_a_file_that_runs(export, options, caplog):
    words = f"--data {export} --out {options.out} --epochs 1 --batch-size 2 --image-size 160"
    assert main(["train", *words.split()]) == 0
    assert "train boxes" in caplog.text and "15-21-20" in caplog.text

    info = Weights.open(options.out).info
    assert (info.class_names, info.input_size) == (CLASS_NAMES, 160)
    assert info.origin["init"]["name"] == SHIPPED_WEIGHTS.name
    assert set(info.quality[128]) == set(info.architecture.exits) < set(info.quality[160])
    assert sorted(path.name for path in options.folder.iterdir()) == ["curves.csv", "curves.png"]
    assert curve_steps(options)[-1] == 2
    with PIL.Image.open(options.folder / "curves.png") as picture:
        assert picture.format == "PNG"

    detector = Detector.load(options.out, backend="torch", confidence=0.001, min_quality=0)
    result = detector.detect(read_photo(export / "train" / "astronaut.jpg"))
    detector.close()
    assert detector.class_names == CLASS_NAMES and len(result.boxes)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--epochs 0", "epochs must be a whole number of at least 1"),
        ("--hours -1", "hours must be a number"),
        ("--image-size 100", "multiple of 32"),
        ("--recipe papers", "neither a file nor a preset (finetune, long, paper)"),
        ("--init missing.safetensors", "missing.safetensors"),
        ("--out model.pt", "must name a .safetensors file"),
        ("--workers -1", "0 or more"),
    ],
)
def test_a_mistake_gives_one_line(export, options, capsys, words, cause):
    assert main(["train", "--data", str(export), "--out", str(options.out), *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def torchrun(*words):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    command = [*launcher, *local, *map(str, words)]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_the_command_runs_under_torchrun(export, options):
    words = f"--data {export} --out {options.out} --epochs 2 --batch-size 3 --image-size 64"
    output = torchrun("-m", "anytime_yolo_ros", "train", *words.split())
    origin = Weights.open(options.out).info.origin
    assert (origin["processes"], origin["steps"]) == (2, 2)
    assert output.count("train boxes") == output.count("Wrote") == 1


def test_two_processes_stay_equal_whatever_each_has_to_learn(export, options):
    torchrun(__file__, export, options.folder.parent)
    first, second = (torch.load(options.folder.parent / f"{rank}.pt") for rank in (0, 1))
    assert_same(first["weights"], second["weights"])
    assert first["refusal"] == second["refusal"] and "differs in: seed" in first["refusal"]
    assert first["steps"] == second["steps"] == [0, 1, 2]
    untrained = make_job(load_dataset(export)).model.blocks[0].conv.weight
    assert not torch.equal(first["weights"]["blocks.0.conv.weight"], untrained)


def uneven_process(export, folder):
    """One process of a run that stops and resumes. The second has no labels, or no loss at all."""
    with training_hardware() as hardware:
        data, steps = load_dataset(export), []
        options = RunOptions(folder / f"disk{hardware.rank}" / "model.safetensors")

        def objective(model, images, labels, recipe, step):
            steps.append(step)
            if hardware.leads:
                return labelled_objective(model, images, labels, recipe, step)
            if step == 1:
                return torch.zeros(3)
            return labelled_objective(model, images, labels[:0], recipe, step)

        def stopping(*arguments):
            if arguments[-1] == 1:
                raise KeyboardInterrupt
            return objective(*arguments)

        with pytest.raises(KeyboardInterrupt):
            train(make_job(data, objective=stopping), options, hardware)
        with pytest.raises(AnytimeYoloError) as refusal:
            train(make_job(data, seed=1), options, hardware)
        job = make_job(data, objective=objective)
        train(job, options, hardware)
        weights = {name: weight.detach() for name, weight in job.model.named_parameters()}
        outcome = {"weights": weights, "refusal": str(refusal.value), "steps": steps}
        torch.save(outcome, folder / f"{hardware.rank}.pt")


if __name__ == "__main__":
    uneven_process(*map(Path, sys.argv[1:]))
