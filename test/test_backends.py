"""OpenVINO against the torch reference, and the cache that both rely on."""

import json
import logging
import os
import platform
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from anytime_yolo_ros import Detector
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.planning.plan import Chunk, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import openvino_cpu, start_backend
from anytime_yolo_ros.runtime.backends.openvino_cpu import OpenVinoBackend
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build, Cut, PieceCompiler
from anytime_yolo_ros.runtime.backends.openvino_race import Races
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.graphs import Borders, Graphs, find_borders
from anytime_yolo_ros.runtime.profiling import in_one_piece
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.runtime.startup import sample_frame
from anytime_yolo_ros.weights import Weights

SHAPE = (256, 320)
# Largest score difference in any cell, and box difference in strides where a score passes 0.1.
TOLERANCE = {"f32": (1e-3, 1e-2), "bf16": (0.05, 0.5), "f16": (0.05, 0.5), "u8": (0.15, 1.0)}


def plan_through_every_sub_exit(architecture, mode):
    chunks, done = [], set()
    for exit in architecture.exits:
        blocks = tuple(at for at in architecture.blocks_for(exit) if at not in done)
        done.update(blocks)
        chunks.append(Chunk(blocks, exit))
    return Plan(max(SHAPE), mode, tuple(chunks))


def scores_and_sides(head):
    weights = np.exp(head.box_logits.reshape(*head.box_logits.shape[:2], 4, -1).astype(float))
    sides = weights @ np.arange(weights.shape[-1]) / weights.sum(-1)
    return 1 / (1 + np.exp(-head.class_logits)), sides


@pytest.mark.parametrize("mode", ["soft", "hard"])
@pytest.mark.parametrize("build", [Build(), Build(int8=True), Build(True, direct=True, solo=True)])
def test_every_exit_on_openvino_matches_torch(mode, build):
    weights, frame = Weights.open(), sample_frame()
    options = BackendOptions(weights, Cache(weights.sha256))
    plan = plan_through_every_sub_exit(weights.info.architecture, mode)
    fast, reference = (start_backend(name, options, lambda b: b) for name in ("openvino", "torch"))
    engines = fast.compile_as(plan, SHAPE, build), reference.compile(plan, SHAPE)
    score_tolerance, side_tolerance = TOLERANCE[
        "u8" if build.int8 else fast._compiler.float_type.get_type_name()
    ]

    for count, chunk in enumerate(plan.chunks, start=1):
        for engine in engines:
            schedule = Schedule.first_chunks(plan, count, confidence=0.1)
            run = engine.start(frame, Letterbox.fit(frame.shape[:2], SHAPE), schedule)
            run.join()
            assert run.answered == count - 1
            assert len(run.candidates(run.answered))
        for at in chunk.exit:
            (scores, sides), (true_scores, true_sides) = (
                scores_and_sides(engine.head_output(at)) for engine in engines
            )
            confident = true_scores.max(-1) > 0.1
            np.testing.assert_allclose(scores, true_scores, atol=score_tolerance)
            np.testing.assert_allclose(sides[confident], true_sides[confident], atol=side_tolerance)


def test_a_direct_build_gets_other_kernels_than_the_default():
    weights = Weights.open()
    backend = OpenVinoBackend(BackendOptions(weights, Cache(weights.sha256)))

    def kernels(direct):
        plan = in_one_piece(weights.info.architecture, 64)
        (piece,) = backend.compile_as(plan, (64, 64), Build(True, direct))._compiled.values()
        steps = piece.model.get_runtime_model().get_ops()
        return Counter(step.get_rt_info()["primitiveType"].astype(str) for step in steps)

    if not (by_default := kernels(False)["brgconv_avx512_I8"]):
        pytest.skip("this CPU has no AVX-512, or has AMX")
    assert kernels(True)["jit_avx512_I8"] >= by_default


def test_an_int8_piece_that_only_joins_transposes_nothing():
    weights = Weights.open()
    compiler = PieceCompiler(BackendOptions(weights, Cache(weights.sha256)))
    join = Cut(Borders(reads=(8, 12), writes=(13,)), SHAPE)
    steps = compiler.compile(join, Build(int8=True)).model.get_runtime_model().get_ops()

    kinds = {step.get_rt_info()["layerType"].astype(str) for step in steps}
    assert kinds == {"Input", "Concatenation", "Output"}


def test_int8_pieces_use_whole_numbers_at_every_border():
    weights = Weights.open()
    architecture = weights.info.architecture
    backend = OpenVinoBackend(BackendOptions(weights, Cache(weights.sha256)))
    if platform.machine() != "x86_64":
        pytest.skip("INT8 is used only on x86-64")
    engine = backend.compile_as(
        plan_through_every_sub_exit(architecture, "hard"), SHAPE, Build(int8=True)
    )
    steps = Counter(
        tuple(step.get_rt_info()[key].astype(str) for key in ("layerType", "runtimePrecision"))
        for piece in engine._compiled.values()
        for step in piece.model.get_runtime_model().get_ops()
    )

    in_float = sum(
        n for (kind, type_), n in steps.items() if kind == "Convolution" and type_ != "u8"
    )
    assert in_float == 0
    assert not {"FakeQuantize", "Transpose"} & {kind for kind, _ in steps}


@pytest.fixture
def cache_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_damaged_entry_is_made_again(cache_home, caplog):
    cache = Cache("0" * 64)
    assert cache.get("test", 1, lambda: b"first") == b"first"
    assert cache.get("test", 1, pytest.fail) == b"first"
    assert cache.get("test", 2, lambda: b"other") == b"other"
    for path in cache.folder.iterdir():
        path.write_bytes(path.read_bytes()[:-1])

    assert cache.get("test", 1, lambda: b"second") == b"second"
    assert "damaged" in caplog.text


def test_the_least_recently_used_entries_go_first(cache_home, monkeypatch):
    monkeypatch.setattr("anytime_yolo_ros.runtime.cache.MAX_BYTES", 3500)
    one, other, content = Cache("0" * 64), Cache("1" * 64), bytes(range(250)) * 4
    for age, key in enumerate(["newest", "older", "oldest"]):
        one.write("test", key, content)
        os.utime(one._path("test", key), (0, 1000 - age))
    in_use = one.map("test", "older")
    os.utime(one._path("test", "older"), (0, 999))
    assert one.read("test", "oldest") == content
    other.write("test", "new", content)

    assert [one.has("test", key) for key in ("newest", "older", "oldest")] == [True, False, True]
    assert other.read("test", "new") == in_use[:] == content


@pytest.fixture
def small_engine():
    """A backend, and the plan and shape of an engine that is not in its cache."""
    weights = Weights.open()
    cache = Cache(weights.sha256)
    backend = OpenVinoBackend(BackendOptions(weights, cache, int8=False))
    plan, shape = in_one_piece(weights.info.architecture, 192), (32, 64)
    (borders,) = find_borders(weights.info.architecture, plan).values()
    key = backend._compiler._key(Cut(borders, shape), Build())
    cache._path("openvino", key).unlink(missing_ok=True)
    return backend, plan, shape, key


def test_a_race_is_run_once_and_threads_must_pay(cache_home):
    weights = Weights.open()
    options = BackendOptions(weights, Cache(weights.sha256), threads=2, int8=False)
    races, later = (Races(options, PieceCompiler(options)) for _ in range(2))

    def racing(solo_seconds):
        return lambda _, build: SimpleNamespace(
            time_pieces=lambda: {0: [1, solo_seconds][build.solo]}
        )

    assert races.winner(128) is None
    assert races.winner(128, racing(1.3)) == later.winner(128) == Build(solo=True)
    assert races.winner(160, racing(1.5)) == later.winner(160) == Build()
    assert later.winner(320) == Build()


def test_compiling_happens_in_another_process(small_engine, monkeypatch, tmp_path):
    backend, plan, shape, _ = small_engine
    (tmp_path / "pickle.py").write_text("raise SystemExit('a file of the user was run')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Graphs, "cut", pytest.fail)

    assert backend.compile(plan, shape).time_pieces()


def test_compiling_happens_here_if_the_child_fails(small_engine, monkeypatch, caplog):
    backend, plan, shape, key = small_engine
    monkeypatch.setattr(
        openvino_cpu, "run_module", lambda *_, stdin: SimpleNamespace(returncode=-9)
    )

    assert backend.compile(plan, shape).time_pieces()
    assert backend._cache.has("openvino", key)
    assert "status -9" in caplog.text


def test_an_engine_that_openvino_refuses_is_rebuilt(small_engine, caplog):
    backend, plan, shape, key = small_engine
    backend._cache.write("openvino", key, bytes(1000))

    assert backend.compile(plan, shape).time_pieces()
    assert "stale" in caplog.text
    assert backend._cache.read("openvino", key) != bytes(1000)


def test_a_cache_that_cannot_be_written_only_warns(cache_home, caplog):
    cache_home.write_text("a file where the folder should be")
    detector = Detector.load(backend="torch", image_size=128, adapt_size=False)

    assert detector.detect(sample_frame()).reason == "complete"
    assert caplog.text.count("cannot write the cache") == 1


def test_a_profile_from_a_busy_boot_is_replaced(cache_home, caplog):
    def load():
        return Detector.load(backend="torch", image_size=128, adapt_size=False)

    first = load()
    busy = first.profile.to_json()
    busy["blocks"] = {at: 100 * ms for at, ms in busy["blocks"].items()}
    key = (first._repertoire.backend.fingerprint, (96, 128))
    Cache(first.weights.sha256).write("profile", key, json.dumps(busy).encode())
    with caplog.at_level(logging.INFO):
        second = load()

    assert "quicker than when it was profiled" in caplog.text
    assert sum(second.profile.blocks.values()) < sum(busy["blocks"].values()) / 5
