"""Building GPU engines on the CPU stand-in: self-checks, fallbacks and what they leave behind."""

import gc
import time
from types import SimpleNamespace

import pytest
import torch
from gpu_support import (
    PHOTOS,
    SHAPE,
    TINY,
    open_backend,
    options,
    require_bindings,
    small_plan,
    stand_in,
    start,
)

from anytime_yolo_ros import AnytimeYoloError, Detector
from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.model.network import load_model, save_model
from anytime_yolo_ros.runtime import profiling
from anytime_yolo_ros.runtime.backends import start_backend
from anytime_yolo_ros.weights import Weights

require_bindings()

from anytime_yolo_ros.runtime.backends.gpu import (  # noqa: E402
    kernels,
    mailbox,
    presence,
    self_check,
    torch_compiler,
)


@pytest.fixture
def gpu(tmp_path):
    with stand_in(tmp_path) as gpu:
        yield gpu


def test_refused_conditions_lead_to_the_host_loop(gpu, caplog):
    gpu.accepts_conditions = False
    assert not open_backend("cuda").compile(small_plan("hard"), TINY).is_one_graph
    assert "cuGraphAddNode failed with CUDA_ERROR_INVALID_VALUE" in caplog.text


def test_a_guard_that_does_not_steer_leads_to_the_host_loop(gpu, caplog, monkeypatch):
    monkeypatch.setattr(kernels, "compile_kernels", lambda *_: b"\0")
    assert not open_backend("cuda").compile(small_plan("hard"), TINY).is_one_graph
    assert "ended without a report" in caplog.text


def test_wrong_numbers_fail_the_self_check(gpu, monkeypatch):
    model = load_model(Weights.open())
    with torch.no_grad():
        model.blocks[0].conv.weight.neg_()
    monkeypatch.setattr(torch_compiler, "load_model", lambda _: model)
    with pytest.raises(AnytimeYoloError, match=r"exit [\d-]+ differs from the reference"):
        open_backend("cuda").compile(small_plan("soft"), SHAPE)


def test_a_frame_that_stays_from_the_last_pass_fails_the_self_check(gpu, monkeypatch):
    stage, first = mailbox.Mailbox.stage, {}
    monkeypatch.setattr(
        mailbox.Mailbox, "stage", lambda box, *frame: stage(box, *first.setdefault(box, frame))
    )
    with pytest.raises(AnytimeYoloError, match="differs from the reference"):
        open_backend("cuda").compile(small_plan("soft"), SHAPE)


def test_a_clock_at_another_rate_fails_the_self_check(gpu, monkeypatch):
    racing = {"perf_counter_ns": lambda: 1000 * time.perf_counter_ns()}
    monkeypatch.setattr(self_check, "time", SimpleNamespace(**vars(time) | racing))
    with pytest.raises(AnytimeYoloError, match="does not count nanoseconds"):
        open_backend("cuda").compile(small_plan("hard"), TINY)


def test_auto_leaves_a_gpu_on_which_the_weights_overflow(gpu, tmp_path, caplog, monkeypatch):
    shipped, path = Weights.open(), tmp_path / "loud.safetensors"
    model = load_model(shipped)
    with torch.no_grad():
        model.blocks[0].bn.weight *= 1e6
    save_model(path, model, shipped.info)

    def set_up(backend):
        if backend.name != "openvino":
            backend.compile(small_plan("hard"), TINY)
        return backend

    monkeypatch.setattr(presence, "find_spec", lambda name: None)
    backend = start_backend("auto", options(path), set_up)

    assert backend.name == "openvino"
    assert "not using the cuda backend: these weights overflow float16" in caplog.text


def test_a_passed_check_is_remembered_and_memory_is_given_back(gpu, monkeypatch):
    backend, plan = open_backend("cuda"), small_plan("hard")
    backend.compile(plan, TINY)
    blocks = len(gpu.memory)
    gc.collect()
    monkeypatch.setattr(self_check.SelfCheck, "run", lambda *_: pytest.fail("checked again"))
    engine = backend.compile(plan, TINY)
    assert len(gpu.memory) == blocks

    run = start(engine, PHOTOS[0])
    backend.close()
    assert (run.ended, gpu.memory) == (True, {})
    with pytest.raises(AnytimeYoloError, match="closed"):
        start(engine, PHOTOS[0])


def test_a_gpu_that_is_not_there_is_named(gpu):
    with pytest.raises(AnytimeYoloError, match="there is no GPU 1"):
        open_backend("cuda", device=1)


def test_bindings_newer_than_the_driver_are_named(gpu):
    gpu.version = 11080
    with pytest.raises(AnytimeYoloError, match="newer driver"):
        open_backend("cuda")


def test_the_detector_runs_on_it(gpu, monkeypatch):
    timed = profiling.usual_timings
    monkeypatch.setattr(profiling, "usual_timings", lambda engines, *_: timed(engines, 1))
    detector = Detector.load(backend="cuda", mode="hard", image_size=64, adapt_size=False)
    seen = []
    result = detector.detect(PHOTOS[0], 60_000, on_exit=lambda one: seen.append(one.exit))
    hurried = detector.detect(PHOTOS[0], 0)
    detector.close()

    assert detector.backend == "cuda"
    assert result.reason == "complete"
    assert set(seen) <= set(map(exit_name, detector.plans[64].exits))
    assert (hurried.exit, hurried.reason) == (None, "deadline")
