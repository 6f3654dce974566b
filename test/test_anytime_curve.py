"""The curve's metrics on cases worked out by hand, its plot, and class matching."""

from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.classes import relabel, relabel_for_each
from anytime_yolo_ros.evaluation.coco import check_answer_count, spread_evenly
from anytime_yolo_ros.evaluation.curve import (
    cascade,
    default_horizon,
    measure_curve,
    parse_weighting,
)
from anytime_yolo_ros.evaluation.plots import plot_curves
from anytime_yolo_ros.tables import format_table

CURVE = [(2.0, 0.2), (5.0, 0.6)]


def test_q_averages_the_answer_held_and_holds_the_last_to_the_horizon():
    q = (3 * 0.2 + 5 * 0.6) / 10
    q_se = (2 * 0.7**2 + 3 * 0.5**2 + 5 * 0.1**2) / 10
    assert astuple(measure_curve(CURVE, 10, reference=0.7)) == pytest.approx((q, q_se, 3))
    assert measure_curve(CURVE, 4, reference=0.6).q == pytest.approx(0.1)


def test_a_plain_detector_scores_zero_and_its_whole_time_is_one_gap():
    assert astuple(measure_curve([(8.0, 0.5)], 8, reference=0.5)) == (0, 0.25, 8)


@pytest.mark.parametrize(
    ("weighting", "q"), [("0:7", 0.36), ("3:1,4:0", 0.2), ("4:3, 5:1, 6:0", 0.3), ("9:1,50:2", 0.6)]
)
def test_the_weighting_picks_the_times_that_count(weighting, q):
    assert measure_curve(CURVE, 10, 0.6, parse_weighting(weighting)).q == pytest.approx(q)


@pytest.mark.parametrize("text", ["", "5", "1:2:3", "a:1", "0:-1", "0:nan", "inf:1", "2:1,2:3"])
def test_a_wrong_weighting_is_refused(text):
    with pytest.raises(AnytimeYoloError, match="weighting"):
        parse_weighting(text)


def test_a_weighting_that_misses_the_curve_is_refused():
    with pytest.raises(AnytimeYoloError, match="zero all the way"):
        measure_curve(CURVE, 10, 0.6, parse_weighting("20:1"))


@pytest.mark.parametrize(("weighting", "ms"), [("0:1", 4), ("1:1,3:0", 4), ("5:3,20:0", 20)])
def test_the_horizon_takes_in_a_weighting_that_ends(weighting, ms):
    assert default_horizon([[(1, 0.1), (4, 0.2)], [(2, 0.1)], []], parse_weighting(weighting)) == ms


def test_a_cascade_adds_the_times_and_keeps_the_best_answer():
    assert cascade([(9, 0.5), (2, 0.3), (4, 0.2)]) == [(2, 0.3), (6, 0.3), (15, 0.5)]


def test_names_stay_text_in_plots_and_tables(tmp_path):
    name = r"_$\nonsense{$"
    plot_curves(tmp_path / "plot.svg", [(name, CURVE)], 10, f"on {name}", "AP50")
    assert (tmp_path / "plot.svg").read_text().count("nonsense") == 2  # In title and legend.
    rows = [{"class": "a\nb", "AP50": "5.0"}, {"class": "c", "AP50": "12.5"}]
    assert format_table(rows).splitlines() == ["class   AP50", r"'a\nb'   5.0", "c       12.5"]


def labelled(*class_ids):
    boxes = np.arange(4 * len(class_ids), dtype=np.float32).reshape(-1, 4)
    return Sample(Path(), 99, 99, boxes, np.array(class_ids, int), np.zeros(len(class_ids), bool))


def test_classes_are_matched_by_name(caplog):
    data_names = ["unused", "Potted_Plant", "forklift", "car"]
    samples = [labelled(1, 2, 3), labelled()]
    first, second = relabel(samples, data_names, ["car", "dog", "potted plant", "Car"])
    assert first.class_ids.tolist() == [2, 0]
    assert first.boxes[:, 0].tolist() == [0, 8]
    assert len(second.boxes) == 0
    assert "forklift" in caplog.text and "unused" not in caplog.text


def test_data_with_no_class_of_the_model_is_refused():
    with pytest.raises(AnytimeYoloError, match=r"forklift.*car"):
        relabel([labelled(0)], ["forklift"], ["car"])


def test_photos_are_chosen_from_the_whole_list_and_too_many_are_refused():
    assert spread_evenly(range(10), 4) == [0, 2, 5, 7]
    assert spread_evenly(range(3), 4) == [0, 1, 2]
    with pytest.raises(AnytimeYoloError, match="at most 2,392 photos"):
        check_answer_count(5000, 209)


def test_models_are_compared_on_the_classes_that_they_share():
    samples, data_names = [labelled(0, 1, 2)], ["car", "dog", "person"]
    models = [["person", "dog", "car"], ["Car", "person"]]

    def class_ids(*only):
        by_model = relabel_for_each(samples, data_names, models, only)
        return [sample.class_ids.tolist() for [sample] in by_model]

    assert class_ids() == [[2, 0], [0, 1]]
    assert class_ids("person") == [[0], [1]]
    with pytest.raises(AnytimeYoloError, match="is in every model"):
        relabel_for_each(samples, data_names, [["car"], ["dog"]])
