import math
from types import SimpleNamespace

import numpy as np
import pytest

from anytime_yolo_ros.drawing import annotate, side_by_side

NAMES = ["person", "Straßenbahn 路面電車 $x^2$"]


def answer(boxes=(), **fields):
    defaults = {"exit": "last", "reason": "complete", "input_size": 320, "late": False}
    return SimpleNamespace(
        boxes=np.array(boxes, np.float32).reshape(-1, 4),
        scores=np.full(len(boxes), 0.8, np.float32),
        class_ids=np.arange(len(boxes)) % 2,
        **{**defaults, "latency_ms": 10.0, **fields},
    )


def black(height=240, width=320):
    image = np.zeros((height, width, 3), np.uint8)
    image.flags.writeable = False  # As a view of a message is.
    return image


def test_a_box_is_outlined_in_place_with_a_label_above():
    drawn = annotate(black(), answer([(100, 80, 200, 160)]), NAMES).any(axis=2)
    assert np.flatnonzero(drawn[120]).tolist() == [100, 101, 199, 200]
    assert np.flatnonzero(drawn[:200, 190]).tolist() == [80, 81, 159, 160]
    assert drawn[70, 100:150].all()


@pytest.mark.parametrize(("deadline_ms", "share"), [(40, 0.25), (20, 0.5), (5, 1), (0, 1), (-3, 1)])
def test_the_bar_shows_the_share_of_the_budget(deadline_ms, share):
    bar = annotate(black(), answer(), NAMES, deadline_ms)[-1]
    assert (bar == bar[0]).all(axis=1).mean() == pytest.approx(share, abs=0.01)


def test_a_label_moves_down_from_under_a_surer_one():
    box, names = (100, 80, 300, 200), ["a", "a much longer name"]
    both = answer([box, box])
    both.scores[1] = 0.3
    alone, drawn = (annotate(black(), one, names) for one in (answer([box]), both))

    np.testing.assert_array_equal(drawn[:80], alone[:80])
    assert drawn[85:95, 110:150].any() and not alone[85:95, 110:150].any()


def test_an_infinite_deadline_is_no_deadline():
    without = annotate(black(), answer(), NAMES)
    assert np.array_equal(annotate(black(), answer(), NAMES, math.inf), without)


@pytest.mark.parametrize(
    "change",
    [
        {"exit": None},
        {"exit": "first"},
        {"late": True},
        {"latency_ms": 12},
        {"reason": "interrupt"},
    ],
)
def test_the_status_shows(change):
    plain, changed = (annotate(black(), result, NAMES) for result in (answer(), answer(**change)))
    assert not np.array_equal(plain, changed)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 500), (500, 3), (2160, 3840)])
def test_any_size_with_boxes_on_the_edges(height, width):
    result = answer([(0, 0, width, height), (width, height, width, height)])
    drawn = annotate(black(height, width), result, NAMES, 20)
    assert drawn.shape == (height, width, 3)
    assert drawn.any()


def test_each_panel_has_its_own_answer_at_its_own_scale():
    results = [answer(), answer([(200, 200, 600, 600)]), answer()]
    grid = side_by_side(black(960, 1280), results, NAMES)
    assert grid.shape == (964, 1284, 3)
    assert (np.flatnonzero(grid[200].any(axis=1)) - 644).tolist() == [100, 101, 299, 300]
