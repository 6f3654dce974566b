"""Scoring, the `evaluate` and `plan` commands and their benchmarks, on the shipped network.

The photos are model-labelled by the last exit, so that exit must score 1 whatever the weights.
"""

import json
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from anytime_yolo_ros import Detector
from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.cli.main import main
from anytime_yolo_ros.data.formats import load_samples
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.detections import Detections, suppress
from anytime_yolo_ros.evaluation import quality
from anytime_yolo_ros.evaluation.classes import relabel
from anytime_yolo_ros.evaluation.plans import PlanSearch
from anytime_yolo_ros.model.network import load_model
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Profile
from anytime_yolo_ros.planning.states import newest_exits
from anytime_yolo_ros.runtime.sizes import PlanRequest, plan_sizes
from anytime_yolo_ros.weights import Quality, Weights, save_weights

SIZE = 128
BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def write_weights(path, size=SIZE, source="labels"):
    """The shipped tensors with a table in which every block adds quality."""
    shipped = Weights.open()
    architecture = shipped.info.architecture
    table = {
        at: {
            exit: Quality(len(architecture.blocks_for(exit)) * at / 5000, 0.1, 0.1)
            for exit in newest_exits(architecture)
        }
        for at in (64, size)
    }
    info = replace(shipped.info, input_size=size, quality=table, quality_source=source)
    save_weights(path, info, shipped.tensors())
    return path


def write_labels(folder, detector, count=8):
    """COCO JSON with the detector's best boxes, and the classes renumbered and in capitals."""
    images, boxes = [], []
    for number, path in enumerate(bundled_photos()):
        photo = read_photo(path)
        Image.fromarray(photo).save(folder / f"{number}.png")
        height, width = photo.shape[:2]
        images.append(
            {"id": number, "file_name": f"{number}.png", "width": width, "height": height}
        )
        found = detector.detect(photo)
        columns = found.scores.tolist(), found.boxes.tolist(), found.class_ids.tolist()
        boxes += [
            (score, {"image_id": number, "category_id": 99 - kind, "bbox": [x, y, r - x, b - y]})
            for score, (x, y, r, b), kind in zip(*columns, strict=True)
        ]
    best = sorted(boxes, key=lambda box: -box[0])[:count]
    names = enumerate(detector.class_names)
    document = {
        "images": images,
        "annotations": [{"id": number, **box} for number, (_, box) in enumerate(best, 1)],
        "categories": [{"id": 99 - kind, "name": name.upper()} for kind, name in names],
    }
    (folder / "val.json").write_text(json.dumps(document))
    return folder / "val.json", (best[-1][0] + sorted(box[0] for box in boxes)[-count - 1]) / 2


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.chdir(folder)
        weights = write_weights(folder / "model.safetensors")
        with closing(Detector.load(weights, "torch", confidence=0.001)) as detector:
            data, confidence = write_labels(folder, detector)
        names, samples = load_samples(data)
        yield SimpleNamespace(
            weights=weights,
            data=data,
            confidence=confidence,  # Passes just the labelled boxes.
            samples=relabel(samples, names, detector.class_names),
            adopted=write_weights(folder / "adopted.safetensors", 96, "agreement"),
        )


@pytest.fixture
def run(case, capsys):
    def command(name, *words, weights=case.weights, status=0):
        data = ["--data", case.data] if name == "evaluate" else []
        words = [name, "--backend", "torch", "--weights", weights, *data, *words]
        assert main(list(map(str, words))) == status
        printed = capsys.readouterr()
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in words else printed.out

    return command


def test_the_quality_table_scores_what_the_runtime_answers_and_leaves_the_model_alone(case):
    model = load_model(Weights.open(case.weights)).train()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    table = quality.measure_quality(model, case.samples, [64], SIZE)

    architecture = model.architecture
    assert set(table[SIZE]) == set(newest_exits(architecture))
    assert tuple(table[64]) == architecture.exits
    assert table[SIZE][architecture.last_exit].ap == pytest.approx(1)
    assert table[SIZE][(3,)].ap < 0.9
    assert model.training
    assert all(torch.equal(before[name], tensor) for name, tensor in model.state_dict().items())


@pytest.mark.parametrize("spread", [10, 60, 600])
def test_the_short_cut_through_nms_changes_nothing(spread):
    random = np.random.default_rng(spread)
    corners = random.uniform(0, spread, (1500, 2)).astype(np.float32)
    scores = random.permutation(1500).astype(np.float32) / 1500
    candidates = Detections(np.hstack([corners, corners + 40]), scores, random.integers(0, 3, 1500))
    expected = suppress(candidates, 0.6).boxes[:100]
    assert np.array_equal(quality._best_boxes(candidates, 0.6).boxes, expected)


def test_evaluate_scores_the_plan_and_every_combination_alike(case, run):
    report = run("evaluate", "--all", "--json", "--confidence", case.confidence)
    (model,) = report["models"]
    last = model["exits"][-1]
    assert [last[key] for key in ("ap50", "ap", "precision", "recall")] == pytest.approx([1] * 4)
    assert set(last["by_class"]) <= set(Weights.open().info.class_names)
    assert 0 < model["q"] < 1 and report["horizon_ms"] == last["ms"]

    combinations = {one["exit"]: one for one in model["combinations"]}
    assert len(combinations) == 5 * 7 * 6 - 1
    for one in model["exits"]:
        assert combinations[one["exit"]]["ap50"] == pytest.approx(one["ap50"], abs=1e-3)
    assert Image.open("anytime_curve.png").format == "PNG"


def test_evaluate_compares_models_and_their_cascade(case, run):
    words = "--weights", case.adopted, "--cascade", "--by-class", "--plot", "new/curves.svg"
    printed = run("evaluate", *words)
    assert [line.split()[0] for line in printed.splitlines()[-3:]] == [
        "model",
        "adopted",
        "cascade",
    ]
    assert printed.count("agreement") == 1
    assert " objects)" in printed
    assert "cascade" in Path("new/curves.svg").read_text()


def test_evaluate_takes_classes_a_weighting_a_horizon_and_a_reference(case, run):
    kind = next(sample.class_ids[0] for sample in case.samples if len(sample.class_ids))
    name = Weights.open().info.class_names[kind]
    late = "--weighting", "50000:1", "--horizon-ms", 60000, "--reference-ap50", 0.5
    (model,) = run("evaluate", "--json", "--mode", "hard", "--classes", name, *late)["models"]
    assert list(model["exits"][-1]["by_class"]) == [name]
    assert (model["q"], model["q_se"]) == pytest.approx((1, 0.25))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", "--limit", "0"], "--limit"),
        (["evaluate", "--plot", "curve.txt"], "curve.txt"),
        (["evaluate", "--cascade"], "two files"),
        (["evaluate", "--horizon-ms", "nan"], "--horizon-ms"),
        (["evaluate", "--reference-ap50", "50"], "fraction"),
        (["evaluate", "--weighting", "soon"], "MS:WEIGHT"),
        (["evaluate", "--data", "nowhere"], "nowhere"),
        (["plan", "--exits", "0"], "at least 1"),
        (["plan", "--sub-exits", "2"], "3 sub-exits"),
        (["plan", "--save", "model.safetensors"], ".json"),
    ],
)
def test_a_mistake_gives_one_line(run, words, cause):
    (line,) = run(*words, status=1).splitlines()
    assert cause in line


def test_a_saved_plan_of_k_exits_is_what_a_detector_then_runs(case, run):
    report = run("plan", "--exits", 3, "--save", "three.json", "--json")
    optimal, *greedy = report["comparison"]
    assert len(optimal["exits"]) == 3 and len(greedy) == 2
    assert all(optimal["q"] >= one["q"] - 1e-12 for one in greedy)
    with closing(Detector.load(case.weights, "torch", plan="three.json")) as detector:
        assert list(detector.plans) == [SIZE, 64]
        assert list(map(exit_name, detector.plans[SIZE].exits)) == optimal["exits"]
    assert run("plan", "--plan", "three.json", "--json")["comparison"][0]["method"] == "saved"


def test_a_search_cuts_every_size_into_chunks_as_the_detector_does():
    info = Weights.open().info
    architecture = info.architecture
    ends = {architecture.exits[0]: Quality(0.3, 0, 0), architecture.last_exit: Quality(0.6, 0, 0)}
    info = replace(info, quality={320: ends, 160: ends})
    blocks = dict.fromkeys(range(len(architecture.blocks)), 1.0)
    profile = Profile(blocks, dict.fromkeys(architecture.sub_exits, 0.1))
    request = PlanRequest(info, 320, "soft", 0.0, True, {})
    plans, search = plan_sizes(request, profile), PlanSearch(request, profile)
    assert len(plans[160].chunks) < len(plans[320].chunks)
    assert {size: search.rivals(size)["optimal"] for size in plans} == plans


def test_plan_marks_agreement_and_gives_no_score_for_a_size_never_measured(case, run):
    printed = run("plan", weights=case.adopted)
    assert "The default plan" in printed and "mean agreement" in printed

    report = run("plan", "--image-size", 96, "--paper-accounting", "--json")
    assert {exit["ap50"] for exit in report["plans"][0]["exits"]} == {None}
    assert {(row["q"], round(row["overhead"], 9)) for row in report["comparison"]} == {(None, 1)}


def benchmark(name, *words):
    command = [sys.executable, BENCHMARKS / name, *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_paper_comparison_runs(case):
    report = json.loads(benchmark("paper_comparison.py", "--weights", case.weights, "--json"))
    shares = [plan["q_over_final"] for plan in report["plans"] if plan["scales"] == "three"]
    assert shares == sorted(shares, reverse=True) and 0 < shares[-1] < shares[0] < 1
    assert min(gain for plan in report["plans"] for gain in plan["gain_over"].values()) > -1e-9


def test_the_deadline_sweep_runs_and_gives_late_answers_no_credit(case):
    words = "--weights", case.weights, "--data", case.data, "--backend", "torch"
    benchmark("deadline_sweep.py", *words, "--plot", "sweep.png")
    report = json.loads(Path("sweep.json").read_text())
    assert report["full_ap50"] > 0 and len(report["curves"]) == 3
    points = [point for curve in report["curves"].values() for point in curve]
    assert {point["ap50"] for point in points if point["on_time"] == 0} == {0}
    assert [row["input_size"] for row in report["input_sizes"]] == [64, SIZE]
