"""Box towers that run only around confident cells, against the same towers on the whole map."""

import numpy as np
import pytest
from checkpoint_support import CLASS_NAMES, save, tiny_model

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.evaluation.calibration import measure_ranges
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.model.export import export_onnx
from anytime_yolo_ros.model.network import save_model
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Chunk, Plan
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import openvino_boxes
from anytime_yolo_ros.runtime.backends.openvino_cpu import OpenVinoBackend
from anytime_yolo_ros.runtime.backends.openvino_pieces import Build
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.training.checkpoints.convert import read_checkpoint
from anytime_yolo_ros.weights import ModelInfo, Weights

SHAPE = (384, 480)
PHOTO = read_photo(bundled_photos()[0])


@pytest.fixture(scope="module", params=["yolov9", "yolo11"])
def backend(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    model = read_checkpoint(save(folder / "model.pt", tiny_model(request.param, coarse=256))).model
    exported, nothing = export_onnx(model), np.empty(0, int)
    sample = Sample(bundled_photos()[0], *PHOTO.shape[1::-1], np.empty((0, 4)), nothing, nothing)
    ranges = measure_ranges(exported, [sample], [max(SHAPE)])
    info = ModelInfo(model.architecture, CLASS_NAMES, max(SHAPE), activation_ranges=ranges)
    save_model(folder / "model.safetensors", model, info)
    weights = Weights.open(folder / "model.safetensors")
    cache = Cache(weights.sha256)
    cache.write("onnx", (), exported)  # Saves starting a child process.
    return OpenVinoBackend(BackendOptions(weights, cache, threads=1))


def two_chunks(architecture, mode):
    last = architecture.last_exit
    early = architecture.blocks_for(last[:1])
    late = tuple(at for at in architecture.blocks_for(last) if at not in early)
    return Plan(max(SHAPE), mode, (Chunk(early, last[:1]), Chunk(late, last)))


def candidates(engine, chunks, confidence):
    schedule = Schedule.first_chunks(engine.plan, chunks, confidence)
    run = engine.start(PHOTO, Letterbox.fit(PHOTO.shape[:2], SHAPE), schedule)
    run.join()
    return run.candidates(run.answered)


@pytest.mark.parametrize(("mode", "int8"), [("soft", True), ("hard", False)])
def test_any_number_of_confident_cells_gets_the_dense_boxes(backend, mode, int8, monkeypatch):
    plan = two_chunks(backend._architecture, mode)
    sparse = backend.compile_as(plan, SHAPE, Build(int8))
    monkeypatch.setattr(openvino_boxes, "_HAS_BOX_TOWER", ())
    dense = backend.compile_as(plan, SHAPE, Build(int8))
    [at] = sparse._sparse_boxes
    candidates(dense, 1, 0.5)
    scores = np.unique(1 / (1 + np.exp(-dense.head_output(at).class_logits.max(axis=2))))[::-1]

    for rank in (0, 1, 3, len(scores) // 2, len(scores) - 1):
        for chunks in (1, 2):
            sparse.head_output(at).box_logits[:] = np.nan
            confidence = float(scores[rank])
            found, wanted = (candidates(one, chunks, confidence) for one in (sparse, dense))
            assert len(found) == len(wanted) >= min(rank, 1000)
            np.testing.assert_allclose(found.boxes, wanted.boxes, atol=0.1)
    assert not np.isnan(sparse.head_output(at).box_logits).any()  # So many take the whole map.


@pytest.mark.parametrize("int8", [True, False])
def test_windows_are_right_in_every_cell_and_leave_the_others_alone(backend, int8):
    engine = backend.compile_as(two_chunks(backend._architecture, "soft"), SHAPE, Build(int8))
    [(at, boxes)] = engine._sparse_boxes.items()
    candidates(engine, 1, 0.0)
    head = engine.head_output(at)
    wanted = head.box_logits.copy()
    cells = np.random.default_rng(0).permutation(wanted[..., 0].size)

    for some in np.array_split(cells, len(cells) // 37):
        chosen = np.unravel_index(some, wanted.shape[:2])
        head.box_logits[:], head.class_logits[:] = np.nan, -1
        head.class_logits[(*chosen, 1)] = 1
        boxes.fill(confidence=0.5)
        np.testing.assert_allclose(head.box_logits[chosen], wanted[chosen], atol=0.01)
        assert np.isfinite(head.box_logits[..., 0]).sum() == len(some)
