"""Letterboxing, decoding and NMS against slow, plain definitions."""

import tracemalloc

import numpy as np
import pytest

from anytime_yolo_ros.architecture import BOX_BINS
from anytime_yolo_ros.detections import Detections, HeadOutput, decode, suppress
from anytime_yolo_ros.images import PAD_VALUE, Letterbox, input_shape, resize


@pytest.mark.parametrize("seed", range(40))
def test_a_box_found_on_the_canvas_maps_back_to_where_it_was_drawn(seed):
    random = np.random.default_rng(seed)
    height, width = map(int, random.integers(60, 900, 2))
    box = np.array([width // 4, height // 3, width // 2, height - 5])
    frame = np.zeros((height, width, 3), np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = 255
    shape = input_shape((height, width), 320) if seed % 2 else (256, 320)
    canvas = np.full((*shape, 3), 255, np.uint8)
    letterbox = Letterbox.fit((height, width), shape)
    letterbox.draw(frame, canvas)

    rows, columns = np.nonzero(canvas[..., 0] > 127)
    found = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32)
    pixel = max(height, width) / letterbox.long_side
    np.testing.assert_allclose(letterbox.to_frame(found)[0], box, atol=1.1 * pixel)
    padding = canvas.size - 3 * letterbox.height * letterbox.width
    assert (canvas == PAD_VALUE).sum() >= padding


@pytest.mark.parametrize("seed", range(40))
def test_a_view_of_bgr_pixels_is_drawn_like_its_rgb_copy(seed):
    random = np.random.default_rng(seed)
    frame = (24, 32) if seed % 4 == 0 else tuple(random.choice([1, 2, 7, 32, 90], 2).tolist())
    padded_rows = random.integers(0, 256, (frame[0], frame[1] + seed % 3, 3), np.uint8)
    view = padded_rows[:, : frame[1], ::-1]
    from_view, from_copy = np.zeros((2, 32, 32, 3), np.uint8)
    Letterbox.fit(frame, (32, 32)).draw(view, from_view)
    Letterbox.fit(frame, (32, 32)).draw(view.copy(), from_copy)
    np.testing.assert_array_equal(from_view, from_copy)
    np.testing.assert_array_equal(resize(view, frame), view)


def test_a_view_of_bgr_pixels_is_shrunk_without_a_copy_of_the_frame():
    bgr = np.zeros((1080, 1920, 3), np.uint8)
    tracemalloc.start()
    resize(bgr[..., ::-1], (180, 320))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < bgr.size / 10


@pytest.mark.parametrize("size", [32, 160, 320, 640])
def test_a_frame_has_the_full_size_in_its_own_input_shape(size):
    for frame in map(tuple, np.random.default_rng(size).integers(1, 4000, (2000, 2)).tolist()):
        assert Letterbox.fit(frame, input_shape(frame, size)).long_side == size, frame


def test_decoding_gives_each_passing_cell_its_best_class_and_box():
    classes = np.full((4, 6, 3), -9, np.float32)
    classes[2, 5] = 0, 2, 1
    classes[0, 0, 0] = -1.2  # A score of 0.23.
    boxes = np.zeros((4, 6, 4, BOX_BINS), np.float32)
    boxes[2, 5, range(4), [1, 2, 3, 4]] = 100
    found = decode([HeadOutput(classes, boxes.reshape(4, 6, -1), stride=8)], confidence=0.25)

    np.testing.assert_allclose(found.boxes, [[36, 4, 68, 52]], atol=1e-4)
    np.testing.assert_allclose(found.scores, [0.8808], atol=1e-4)
    assert found.class_ids.tolist() == [1]


@pytest.mark.parametrize("seed", range(20))
def test_nms_is_greedy_within_each_class(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(-60, 40, (80, 2))  # Boxes may reach beyond the canvas.
    boxes = np.hstack([corners, corners + random.uniform(20, 90, (80, 2))]).astype(np.float32)
    found = Detections(boxes, random.random(80, np.float32), random.integers(0, 3, 80))

    def iou(a, b):
        overlap = np.prod((np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0))
        return overlap / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - overlap)

    kept = []
    for row in np.argsort(-found.scores):
        rivals = [other for other in kept if found.class_ids[other] == found.class_ids[row]]
        if all(iou(boxes[row], boxes[other]) <= 0.2 for other in rivals):
            kept.append(row)
    np.testing.assert_array_equal(suppress(found, 0.2).boxes, boxes[kept])
