"""Deadline decisions and cost estimates, on a simulated machine with a simulated clock."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from anytime_yolo_ros.planning.plan import Chunk, Plan
from anytime_yolo_ros.runtime import deadlines
from anytime_yolo_ros.runtime.costs import Paces, PieceCosts, Warmth
from anytime_yolo_ros.runtime.cpus import allowed_cores, usable_cpus
from anytime_yolo_ros.runtime.repertoire import Option, Prepared

MARGIN = 1.08
CHUNKS = (Chunk((0,), None), Chunk((1,), (1,)), Chunk((2,), (1,)), Chunk((3,), (3,)))


@pytest.fixture(autouse=True)
def clock_at_zero(monkeypatch):
    monkeypatch.setattr(deadlines, "time", SimpleNamespace(perf_counter=lambda: 0.0))


def true_timings(plan, seconds):
    return dict.fromkeys([*plan.pieces, *filter(None, plan.finishers)], seconds)


def option(size, seconds_per_piece, mode="soft", paces=None, is_solo=False):
    plan, paces = Plan(size, mode, CHUNKS), paces or Paces()
    engine = SimpleNamespace(plan=plan, is_solo=is_solo, paces=paces)
    costs = PieceCosts(plan, true_timings(plan, seconds_per_piece))
    return Option(Prepared(engine, costs, paces.of(engine)), None, chunk=3, rank=size)


def test_a_chunk_starts_only_if_the_next_better_exit_fits():
    schedule = deadlines.make_schedule(option(320, 1.0), 10.0, 0.25)

    finish_by = 10 - 0.04 * 4 * MARGIN
    assert schedule.latest_starts == pytest.approx(
        (math.inf, math.inf, finish_by - 2 * MARGIN, finish_by - MARGIN)
    )


def test_a_cold_engine_stops_sooner():
    cold = option(320, 1.0, "hard")
    cold.prepared.cold_slowdown = 2.0

    assert deadlines.make_schedule(cold, 10.0, 0.25, 1.0).latest_starts[-1] == 10 - 2 * MARGIN


def test_hard_mode_need_not_reach_a_first_exit():
    schedule = deadlines.make_schedule(option(320, 1.0, "hard"), 10.0, 0.25)

    assert schedule.latest_starts == (10.0, 10.0, 10 - 2 * MARGIN, 10 - MARGIN)


@pytest.mark.parametrize(("deadline", "size"), [(math.inf, 320), (4.5, 320), (4.4, 128), (0, 128)])
def test_the_deadline_picks_the_best_size_that_fits(deadline, size):
    assert deadlines.choose_option([option(320, 1.0), option(128, 0.2)], deadline).rank == size


def run_frames(options, slowdowns):
    paces, sizes = options[0].prepared.engine.paces, []
    for slowdown in slowdowns:
        chosen = deadlines.choose_option(options, answer_by=5.0)
        engine, costs = chosen.prepared.engine, chosen.prepared.costs
        factor = slowdown[chosen.rank] if isinstance(slowdown, dict) else slowdown
        seconds = {320: 1.0, 128: 0.2}[chosen.rank] * factor
        paces.learn(engine, costs, dict.fromkeys(engine.plan.pieces, seconds))
        sizes.append(chosen.rank)
    return sizes


def two_sizes(small_is_solo=False):
    paces = Paces()
    return [option(320, 1.0, paces=paces), option(128, 0.2, paces=paces, is_solo=small_is_solo)]


def test_estimates_follow_a_load_and_recover_for_a_size_that_has_not_run():
    options = two_sizes()

    assert set(run_frames(options, [1] * 20)) == {320}
    assert set(run_frames(options, [2] * 500)[3:]) == {128}
    assert set(run_frames(options, [1] * 20)[5:]) == {320}


def test_threads_are_not_tried_while_one_thread_is_slow_too_and_return_afterwards():
    options = two_sizes(small_is_solo=True)

    assert set(run_frames(options, [1] * 20)) == {320}
    assert set(run_frames(options, [2] * 1000)[3:]) == {128}
    assert set(run_frames(options, [1] * 50)[35:]) == {320}


def test_threads_that_alone_are_slow_are_tried_seldom_but_not_never():
    options = two_sizes(small_is_solo=True)

    assert run_frames(options, [{320: 2, 128: 1}] * 10_000).count(320) < 100
    assert set(run_frames(options, [1] * 1100)[1000:]) == {320}


def test_threads_return_after_a_warm_up_that_met_a_load():
    paces = Paces()
    paces.when_quiet = 0.5
    options = [option(320, 2.0, paces=paces), option(128, 0.2, paces=paces, is_solo=True)]

    assert set(run_frames(options, [1] * 100)[50:]) == {320}


def test_a_change_of_engine_must_be_worth_its_cold_start():
    full, better, warm, poor = option(320, 1.0), option(130, 0.2), option(128, 0.2), option(96, 0.1)
    options = [full, better, warm, poor]

    assert deadlines.choose_option(options, 1.0, warm.prepared) is warm
    assert deadlines.choose_option(options, 1.0, poor.prepared) is better
    assert deadlines.choose_option(options, 5.0, warm.prepared) is full


def test_cold_passes_are_learnt_from_only_if_engines_keep_changing():
    warmth = Warmth()

    assert all(warmth.is_typical(engine) for engine in "abab" + "a" * 10)
    assert [warmth.is_typical(engine) for engine in "bbbbab"] == [False] * 3 + [True] * 3


def test_one_hiccup_costs_the_next_frames_nothing():
    assert set(run_frames(two_sizes(), [1] * 10 + [30, 30] + [1] * 10)) == {320}


def test_noise_does_not_make_an_engine_drift_from_the_others():
    costs = option(320, 1.0).prepared.costs
    pieces = Plan(320, "soft", CHUNKS).pieces
    for noise in np.random.default_rng(0).lognormal(0, 1, (2000, len(pieces))):
        costs.learn(dict(zip(pieces, noise, strict=True)))

    assert costs.forecast.answers[-1] == pytest.approx(4.0)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "150000 100000\n"}, 1),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, allowed_cores()),
        ({"cpu/cpu.cfs_quota_us": "100000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, allowed_cores()),
    ],
)
def test_threads_stay_within_a_container_quota(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)

    assert usable_cpus(tmp_path) == expected
