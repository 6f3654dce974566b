"""The real engine-building code on TensorRT for RTX, which can build engines but not run them."""

import logging
from dataclasses import replace

import pytest
from gpu_support import (
    PHOTOS,
    SHAPE,
    answer,
    every_cell,
    open_backend,
    options,
    small_plan,
    stand_in,
    tensorrt_rtx,
)

from anytime_yolo_ros import AnytimeYoloError
from anytime_yolo_ros.model.network import AnytimeYolo, save_model
from anytime_yolo_ros.runtime.graphs import Borders, find_borders

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # RTX has no timing cache.


@pytest.fixture(scope="module")
def trt():
    with tensorrt_rtx() as trt:
        yield trt


@pytest.fixture(scope="module")
def built(trt, tmp_path_factory):
    """A first start. Yields the stand-in's engines by their bytes, and the first engine."""
    with stand_in(tmp_path_factory.mktemp("cache")) as gpu, pytest.MonkeyPatch.context() as patch:
        from gpu_stand_in import install_tensorrt_runtime

        loadable = install_tensorrt_runtime(patch, gpu, trt)
        backend = open_backend("tensorrt")
        yield loadable, backend.compile(small_plan("hard"), SHAPE)
        backend.close()


def start_again(caplog):
    with caplog.at_level(logging.INFO):
        open_backend("tensorrt", small_plan("hard")).close()


def test_every_chunk_builds_and_the_float16_export_agrees_with_the_reference(built):
    from anytime_yolo_ros.runtime.backends.gpu.self_check import agrees

    loadable, engine = built
    assert len(loadable) == len(engine.plan.chunks)
    reference = every_cell(engine.plan, PHOTOS[1], engine.plan.exits[-1])
    assert agrees(answer(engine, PHOTOS[1]), reference)


def test_a_second_start_builds_nothing(built, caplog):
    start_again(caplog)
    assert "tensorrt on GPU 0" in caplog.text
    assert "building" not in caplog.text


def test_a_damaged_and_a_stale_engine_are_rebuilt(built, caplog):
    loadable, _ = built
    damaged, stale = sorted(
        options().cache.folder.glob("*.tensorrt"), key=lambda p: p.stat().st_size
    )[:2]
    damaged.write_bytes(damaged.read_bytes()[:100])
    del loadable[next(engine for engine in loadable if stale.read_bytes().startswith(engine))]
    start_again(caplog)

    for line in ("is damaged", "is stale", "building TensorRT engine 2 of 2 for 96×64"):
        assert line in caplog.text


def test_a_passed_check_does_not_vouch_for_another_build(built, monkeypatch):
    from anytime_yolo_ros.runtime.backends.gpu import self_check, tensorrt_builder

    (loadable, _), read, checks = built, tensorrt_builder.EngineStore.read, []

    def read_another_build(*arguments):
        engine = read(*arguments)
        loadable[engine + b"again"] = loadable[engine]
        return engine + b"again"

    monkeypatch.setattr(tensorrt_builder.EngineStore, "read", read_another_build)
    monkeypatch.setattr(self_check.SelfCheck, "run", lambda check: checks.append(check))
    for _ in range(2):
        open_backend("tensorrt", small_plan("hard")).close()
    assert len(checks) == 1


def test_yolo11s_attention_builds(built, tmp_path):
    from anytime_yolo_ros.runtime.backends.gpu.tensorrt_builder import EngineStore

    info = options().weights.info
    blocks = list(info.architecture.blocks)
    at = next(index for index, block in enumerate(blocks) if block.kind == "spp_elan")
    blocks[at] = replace(blocks[at], kind="c2psa", hidden=128, depth=1)
    architecture, path = (
        replace(info.architecture, blocks=tuple(blocks)),
        tmp_path / "a.safetensors",
    )
    model = AnytimeYolo(architecture, len(info.class_names))
    save_model(path, model, replace(info, architecture=architecture))

    assert EngineStore(options(path), "a GPU").build(Borders(blocks[at].inputs, (at,)), SHAPE)


def test_a_failed_build_gives_tensorrts_reason(built, monkeypatch):
    from anytime_yolo_ros.runtime.backends.gpu import tensorrt_builder

    monkeypatch.setattr(tensorrt_builder, "to_float16", lambda model: model)  # HWC8 needs it.
    chosen = options()
    borders = next(
        iter(find_borders(chosen.weights.info.architecture, small_plan("soft")).values())
    )
    with pytest.raises(AnytimeYoloError, match=r"could not build an engine: .*(?i:format)"):
        tensorrt_builder.EngineStore(chosen, "another GPU").build(borders, SHAPE)


def test_an_old_tensorrt_is_refused(built, trt, monkeypatch):
    monkeypatch.setattr(trt, "__version__", "8.6.2")
    with pytest.raises(AnytimeYoloError, match=r"8\.6\.2 is too old"):
        open_backend("tensorrt")
