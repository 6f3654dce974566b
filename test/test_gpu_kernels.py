"""Our kernels: compiled by NVRTC for real GPUs, and run on the CPU against NumPy and OpenCV."""

import ctypes
from ctypes import c_void_p

import numpy as np
import pytest
from gpu_support import require_bindings

from anytime_yolo_ros import AnytimeYoloError
from anytime_yolo_ros.architecture import BOX_BINS
from anytime_yolo_ros.detections import MAX_CANDIDATES, HeadOutput, decode
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.runtime.backends.gpu.records import CANDIDATE, Orders, Tally, list_bytes

require_bindings()

from gpu_stand_in import cpu_kernels, require_compiler  # noqa: E402

from anytime_yolo_ros.runtime.backends.gpu import kernels  # noqa: E402


@pytest.fixture(scope="module")
def nvrtc():
    try:
        kernels.nvrtc.nvrtcVersion()
    except RuntimeError:
        pytest.skip("NVRTC is not installed")


@pytest.mark.parametrize("architecture", ["sm_75", "sm_87", "sm_90"])
@pytest.mark.parametrize("conditional", [False, True])
def test_nvrtc_compiles_them(nvrtc, architecture, conditional):
    cubin = kernels.compile_kernels(architecture, conditional)
    assert cubin.startswith(b"\x7fELF")
    assert (b"cudaGraphSetConditional" in cubin) == conditional


def test_a_gpu_that_nvrtc_does_not_know_is_named(nvrtc):
    with pytest.raises(AnytimeYoloError, match=r"cannot compile for sm_11: .*architecture"):
        kernels.compile_kernels("sm_11", False)


@pytest.fixture(scope="module")
def run():
    require_compiler()

    def as_argument(value):
        if isinstance(value, np.ndarray):
            return c_void_p(value.ctypes.data)
        return c_void_p(ctypes.addressof(value)) if isinstance(value, Orders) else value

    def run(name, threads, *arguments):
        launch = kernels.Launch(0, threads, [*map(as_argument, arguments)])
        bind = cpu_kernels(False)[f"bind_{name}"]
        bind.restype = c_void_p
        kernel = c_void_p(bind(c_void_p(launch.parameters)))
        cpu_kernels(False).run(kernel, launch.blocks, launch.threads)

    return run


@pytest.mark.parametrize("seed", range(30))
def test_the_letterbox_is_opencvs_within_a_grey_level(run, seed):
    rng = np.random.default_rng(seed)
    frame_shape, shape = rng.integers(1, 200, 2).tolist(), (32 * rng.integers(1, 4, 2)).tolist()
    frame = rng.integers(0, 256, (*frame_shape, 3), np.uint8)
    box, expected = Letterbox.fit(frame_shape, shape), np.empty((*shape, 3), np.uint8)
    box.draw(frame, expected)
    orders = Orders(frame=tuple(frame_shape), window=(box.top, box.left, box.height, box.width))
    padded = np.zeros((*shape, 8), np.float16)

    run("letterbox", shape[0] * shape[1], orders, frame, padded, *shape, 8)

    np.testing.assert_allclose(padded[..., :3].astype(float) * 255, expected, atol=1)
    assert not padded[..., 3:].any()


def select(run, classes, boxes, class_count, confidence):
    rows, columns, pitch = classes.shape
    pool, slot = (np.zeros(list_bytes(n), np.uint8) for n in (rows * columns, MAX_CANDIDATES))
    maps = (classes, pitch, class_count, boxes, 4 * BOX_BINS, rows, columns, 8, 0)
    run("gather", rows * columns, Orders(confidence=confidence), pool, *maps)
    run("publish", 256, pool, slot)
    tally = Tally.from_buffer(slot)
    assert Tally.from_buffer(pool).count == 0
    return tally, slot[ctypes.sizeof(Tally) :].view(CANDIDATE)[: tally.count]


def random_head(seed):
    rng = np.random.default_rng(seed)
    return (rng.normal(-2, 2, (40, 50, depth)).astype(np.float16) for depth in (8, 4 * BOX_BINS))


@pytest.mark.parametrize("confidence", [0.0, 0.25, 0.9, 0.999, 1.0])
def test_selection_is_the_hosts_decoding(run, confidence):
    classes, boxes = random_head(0)
    head = HeadOutput(classes[..., :5].astype(np.float32), boxes.astype(np.float32), 8)
    expected = decode([head], confidence, limit=10**6)  # In the order of the cells.
    expected = expected[np.argsort(expected.scores, kind="stable")[-MAX_CANDIDATES:]]

    _, found = select(run, classes, boxes, 5, confidence)
    found = np.sort(found, order="rank")

    np.testing.assert_allclose(found["score"], expected.scores, atol=1e-6)
    np.testing.assert_allclose(found["box"], expected.boxes, atol=1e-3)
    np.testing.assert_array_equal(found["class_id"], expected.class_ids)


def test_equal_scores_fill_the_slot_and_no_more(run):
    classes, boxes = random_head(1)
    tally, found = select(run, np.zeros_like(classes), boxes, 5, 0.25)
    assert (len(set(found["rank"])), tally.overflowed) == (MAX_CANDIDATES, 0)


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("which", [0, 1])
def test_an_overflow_is_flagged(run, value, which):
    maps = list(random_head(2))
    maps[which][3, 4] = value
    assert select(run, *maps, 5, 0.0)[0].overflowed


def test_bias_and_silu(run):
    values, _ = random_head(3)
    values[0, 0, :2] = -60_000, 60_000
    bias = np.linspace(-1, 1, 8).astype(np.float16)
    sums = values.astype(float) + bias

    run("bias_silu", values.size // 4, values, bias, values.size, 8)

    np.testing.assert_allclose(values, sums * (1 + np.tanh(sums / 2)) / 2, rtol=1e-3, atol=1e-6)
