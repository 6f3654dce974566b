"""Opens a GPU backend on real hardware, or on the CPU stand-in."""

import sys
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

import numpy as np
import pytest

from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.detections import decode
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Chunk, Piece, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import start_backend
from anytime_yolo_ros.runtime.backends.gpu.presence import why_no_gpu
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.weights import Weights

PHOTOS = [read_photo(path) for path in bundled_photos()]
SHAPE, TINY = (64, 96), (32, 32)


def require_bindings():
    pytest.importorskip("cuda.bindings", reason="cuda-bindings is not installed")


def require_hardware(backend):
    if reason := why_no_gpu():
        pytest.skip(f"needs a GPU: {reason}")
    if backend == "tensorrt" and not find_spec("tensorrt"):
        pytest.skip("TensorRT is not installed")
    if backend == "cuda" and not pytest.importorskip("torch").version.cuda:
        pytest.skip("torch is built for the CPU only")


@contextmanager
def stand_in(cache_folder, version=13000, keeps_graphs=True):
    require_bindings()
    import gpu_stand_in

    gpu_stand_in.require_compiler()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(cache_folder))
        patch.delenv("ANYTIME_YOLO_GPU_HOST_LOOP", raising=False)
        gpu = gpu_stand_in.Driver(version)
        gpu.install(patch)
        gpu_stand_in.install_torch(patch, gpu, keeps_graphs)
        try:
            yield gpu
        finally:
            gpu.forget_devices()


@contextmanager
def tensorrt_rtx():
    """TensorRT for RTX has the same builder API, and can build with no GPU."""
    if find_spec("tensorrt"):
        pytest.skip("TensorRT itself is installed, and is tested on the GPU")
    trt = pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT for RTX is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tensorrt", trt)
        yield trt


def options(weights=None, device=0):
    weights = Weights.open(weights)
    return BackendOptions(weights, Cache(weights.sha256), device=device)


def open_backend(name, plan=None, **settings):
    def set_up(backend):
        if plan:
            backend.compile(plan, SHAPE)
        return backend

    return start_backend(name, options(**settings), set_up)


def small_plan(mode):
    """A chunk with no exit, the first exit, the same exit again, a middle one and the last."""
    architecture = Weights.open().info.architecture
    first, middle, last = (architecture.exits[i] for i in (0, len(architecture.exits) // 2, -1))
    to_middle = tuple(at for at in architecture.blocks_for(middle) if at > max(first))
    chunks = [
        Chunk((0, 1), None),
        Chunk(architecture.blocks_for(first)[2:], first),
        Chunk(to_middle[:1], first),
        Chunk(to_middle[1:], middle),
    ]
    done = {at for chunk in chunks for at in chunk.blocks}
    chunks.append(Chunk(tuple(at for at in architecture.blocks_for(last) if at not in done), last))
    return Plan(max(SHAPE), mode, tuple(chunks))


def start(engine, image, schedule=None, confidence=0.0):
    plan = engine.plan
    schedule = schedule or Schedule.first_chunks(plan, len(plan.chunks), confidence)
    return engine.start(image, Letterbox.fit(image.shape[:2], engine.shape), schedule)


def answer(engine, image, confidence=0.0):
    run = start(engine, image, confidence=confidence)
    run.join()
    return run.candidates(run.answered)


def same(first, second):
    return all(
        np.array_equal(getattr(first, name), getattr(second, name))
        for name in ("boxes", "scores", "class_ids")
    )


@cache
def _reference():
    return open_backend("torch")


def every_cell(plan, image, exit, shape=SHAPE):
    """What the float32 reference sees."""
    engine = _reference().compile(plan, shape)
    engine.load(image, Letterbox.fit(image.shape[:2], shape))
    engine.run(Piece(plan.blocks, exit), confidence=0.0)
    return decode([engine.head_output(at) for at in exit], 0.0, limit=10**6)
