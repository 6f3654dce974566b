"""The planner against brute force over every block order, and the aims of its default plan."""

import random
from dataclasses import replace
from functools import cache
from itertools import pairwise

import pytest

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.planning.graph import ExitGraph
from anytime_yolo_ros.planning.greedy import greedy_performance, greedy_time
from anytime_yolo_ros.planning.plan import Chunk, Piece, Plan, Profile
from anytime_yolo_ros.planning.planner import MAX_WAIT, default_path, optimal_path
from anytime_yolo_ros.planning.saved import check_plan
from anytime_yolo_ros.planning.states import newest_exits
from anytime_yolo_ros.variants import VARIANTS, gelan

TRANSPOSED = gelan("gelan-t-transposed")
HORIZON = 1000.0  # After the end of every plan here.
MODES = ("soft", "hard")


@cache
def orders(architecture, done=()):
    ready = [
        index
        for index, block in enumerate(architecture.blocks)
        if index not in done and set(block.inputs) <= {-1, *done}
    ]
    return [order for at in ready for order in orders(architecture, (*done, at))] or [done]


def make_plan(architecture, profile, quality, size, mode, min_ap50=0.0, max_wait=MAX_WAIT):
    graph = ExitGraph(architecture, profile, quality, mode, min_ap50, max_wait)
    return graph.plan(default_path(graph), size)


def newest(architecture, blocks):
    by_stride = {architecture.strides[at]: at for at in blocks if at in architecture.sub_exits}
    return tuple(at for _, at in sorted(by_stride.items()))


def random_profile(architecture, rng):
    return Profile(
        blocks={at: rng.uniform(0.02, 1) ** 2 for at in range(len(architecture.blocks))},
        heads={at: rng.uniform(0, 0.6) for at in architecture.sub_exits},
        border=rng.uniform(0, 0.2),
    )


def random_quality(architecture, rng, noise=0.15):
    """It tends to rise with depth, but a later exit is often worse."""
    return {
        exit: 0.2 + len(architecture.blocks_for(exit)) / 40 + rng.uniform(-noise, noise)
        for exit in newest_exits(architecture)
    }


def cpu_profile(architecture, border=0.08):
    """Shaped like a CPU's: the stages take most of the time, and joins next to none."""
    times = {"conv": 0.5, "elan": 0.8, "aconv": 0.2, "csp_elan": 1.1, "spp_elan": 0.2}
    blocks = {at: times.get(block.kind, 0.03) for at, block in enumerate(architecture.blocks)}
    heads = {at: 4 / architecture.strides[at] for at in architecture.sub_exits}
    return Profile(blocks, heads, border)


def area(plan, profile, quality):
    """Under the best answer that is ready at each time."""
    times = sorted((ms, quality[exit]) for exit, ms in plan.answer_times(profile))
    total = held = 0.0
    for (start, value), (end, _) in pairwise([*times, (HORIZON, None)]):
        held = max(held, value)
        total += held * (end - start)
    return total


def every_plan(architecture, quality, mode):
    """Every order, with borders at every set of points where the newest exit gets better."""
    best = max(quality, key=quality.get)
    seen = set()

    def extend(order, start, chunks, held):
        for end in range(start + 1, len(order) + 1):
            exit = newest(architecture, order[:end])
            if quality.get(exit, 0) <= held:
                continue
            longer = (*chunks, Chunk(tuple(sorted(order[start:end])), exit))
            if exit != best:
                yield from extend(order, end, longer, quality[exit])
            elif longer not in seen:
                seen.add(longer)
                yield Plan(320, mode, longer)

    for order in orders(architecture):
        yield from extend(order, 0, (), 0)


def test_the_transposed_network_has_940_orders_and_their_exits_are_found():
    assert len(orders(TRANSPOSED)) == 940
    assert len(orders(gelan("gelan-t"))) == 1
    passed = {newest(TRANSPOSED, order[:end]) for order in orders(TRANSPOSED) for end in range(23)}
    assert passed - {()} == set(newest_exits(TRANSPOSED))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("mode", MODES)
def test_the_optimum_equals_brute_force_for_every_number_of_exits_and_sub_exits(mode, seed):
    rng = random.Random(f"{mode}{seed}")
    profile = random_profile(TRANSPOSED, rng)
    # Half of the exits, because brute force doubles with each exit along an order.
    quality = dict(rng.sample(list(random_quality(TRANSPOSED, rng).items()), 16))
    scored = [
        (area(plan, profile, quality), len(plan.exits), len(set().union(*plan.exits)))
        for plan in every_plan(TRANSPOSED, quality, mode)
    ]
    graph = ExitGraph(TRANSPOSED, profile, quality, mode)
    for k in range(1, 16):
        plan = graph.plan(optimal_path(graph, max_exits=k), 320)
        assert len(plan.exits) <= k
        expected = max(value for value, exits, _ in scored if exits <= k)
        assert area(plan, profile, quality) == pytest.approx(expected, abs=1e-9)
    for k in range(len(graph.best), 16):
        plan = graph.plan(optimal_path(graph, max_sub_exits=k), 320)
        assert len(set().union(*plan.exits)) <= k
        expected = max(value for value, _, heads in scored if heads <= k)
        assert area(plan, profile, quality) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(2))
def test_the_optimum_equals_brute_force_with_all_exits_and_the_papers_accounting(seed):
    rng = random.Random(seed)
    profile = random_profile(TRANSPOSED, rng).blocks_only()
    quality = random_quality(TRANSPOSED, rng)

    def order_area(order):
        held = total = 0.0
        for end, block in enumerate(order, start=1):
            total += held * profile.blocks[block]
            held = max(held, quality.get(newest(TRANSPOSED, order[:end]), 0))
        return total + held * (HORIZON - sum(profile.blocks.values()))

    graph = ExitGraph(TRANSPOSED, profile, quality, "soft")
    found = area(graph.plan(optimal_path(graph), 320), profile, quality)
    assert found == pytest.approx(max(map(order_area, orders(TRANSPOSED))), abs=1e-9)


@pytest.mark.parametrize("mode", MODES)
def test_the_optimum_is_never_below_a_greedy_plan_and_sometimes_above(mode):
    gains = {greedy_time: [], greedy_performance: []}
    for seed in range(10):
        rng = random.Random(seed)
        profile, quality = random_profile(TRANSPOSED, rng), random_quality(TRANSPOSED, rng)
        graph = ExitGraph(TRANSPOSED, profile, quality, mode, max_wait=0.28)
        for limits in [(None, None), (1, None), (2, None), (4, None), (None, 3), (None, 6), (3, 5)]:
            best = area(graph.plan(optimal_path(graph, *limits), 320), profile, quality)
            for greedy, found in gains.items():
                plan = graph.plan(greedy(graph, *limits), 320)
                check_plan(plan, TRANSPOSED)
                found.append(best - area(plan, profile, quality))
    assert all(min(found) > -1e-9 and max(found) > 0.01 for found in gains.values())


def test_the_greedy_plans_take_the_soonest_and_the_best_next_exit():
    profile = cpu_profile(TRANSPOSED).blocks_only()
    profile.blocks[6] /= 2
    quality = {(3, 4, 5): 0.1, (3, 4, 6): 0.2, (3, 7, 5): 0.3, (8, 7, 6): 0.4}
    graph = ExitGraph(TRANSPOSED, profile, quality, "soft")
    assert greedy_time(graph)[1].target == (3, 4, 6)
    assert greedy_performance(graph)[1].target == (3, 7, 5)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("mode", MODES)
def test_any_default_plan_can_run_and_only_gets_better(variant, mode):
    for seed in range(15):
        rng = random.Random(seed)
        architecture = gelan(variant, rng.choice([3, 9, 15]))
        profile, quality = random_profile(architecture, rng), random_quality(architecture, rng)
        floor = rng.uniform(0, 0.8)
        plan = make_plan(architecture, profile, quality, 320, mode, min_ap50=floor)
        check_plan(plan, architecture)
        exits, times = zip(*plan.answer_times(profile), strict=True)
        assert quality[exits[-1]] == max(quality.values())
        assert all(floor <= quality[one] < quality[later] for one, later in pairwise(exits))
        assert list(times) == sorted(times)


@pytest.mark.parametrize("variant", ["gelan-t", "gelan-t-transposed"])
@pytest.mark.parametrize("seed", range(5))
def test_the_default_plans_keep_to_their_aims(variant, seed):
    architecture = gelan(variant)
    profile = cpu_profile(architecture)
    quality = random_quality(architecture, random.Random(seed), noise=0.02)
    soft, hard = (make_plan(architecture, profile, quality, 320, m, min_ap50=0.3) for m in MODES)

    assert soft.overhead(profile) <= 1.10
    assert 6 <= len(soft.chunks) <= 8
    assert soft.longest_wait(profile) <= 0.28 * soft.answer_times(profile)[-1][1]
    assert hard.overhead(profile) <= 1.35
    assert len(hard.exits) >= 4

    def alone(exit):
        return profile.cost(Piece(architecture.blocks_for(exit), exit))

    earliest = min(alone(exit) for exit, value in quality.items() if value >= 0.3)
    assert alone(soft.exits[0]) == alone(hard.exits[0]) == pytest.approx(earliest)


def test_a_long_way_between_two_exits_gets_borders_that_repeat_the_exit():
    profile = cpu_profile(TRANSPOSED)
    plan = make_plan(TRANSPOSED, profile, {(3, 4, 5): 0.2, (15, 21, 20): 0.5}, 320, "soft")
    assert [chunk.exit for chunk in plan.chunks[:4]] == [(3, 4, 5)] * 4
    assert plan.longest_wait(profile) <= 0.28 * plan.answer_times(profile)[-1][1]


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_chunk_starts_with_a_join(variant):
    architecture = gelan(variant)
    quality = {architecture.exits[0]: 0.2, architecture.last_exit: 0.5}
    for seed in range(20):
        profile = random_profile(architecture, random.Random(seed))
        plan = make_plan(architecture, profile, quality, 320, "soft")
        assert all(architecture.blocks[chunk.blocks[0]].kind != "concat" for chunk in plan.chunks)


def test_dear_borders_give_fewer_chunks():
    quality = random_quality(TRANSPOSED, random.Random(0), noise=0.02)
    cheap, dear = (
        make_plan(TRANSPOSED, cpu_profile(TRANSPOSED, border), quality, 320, "soft", max_wait=0.28)
        for border in (0.01, 0.2)
    )
    assert len(dear.chunks) < len(cheap.chunks) == 8


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("value", [0.0, 0.4])
def test_a_single_exit_is_one_chunk_of_the_blocks_it_needs(mode, value):
    plan = make_plan(TRANSPOSED, cpu_profile(TRANSPOSED), {(3, 7, 5): value}, 96, mode, min_ap50=1)
    assert plan == Plan(96, mode, (Chunk((0, 1, 2, 3, 4, 5, 7), (3, 7, 5)),))


def test_times_charge_heads_and_borders_as_each_mode_runs_them():
    profile = Profile(dict.fromkeys(range(9), 1.0), dict.fromkeys(range(9), 10.0), 100)
    chunks = (Chunk((0, 1, 2, 3, 4), (3, 4)), Chunk((5,), (3, 4)), Chunk((7,), (3, 7, 5)))
    soft = Plan(320, "soft", chunks)
    assert soft.answer_times(profile) == [((3, 4), 225), ((3, 7, 5), 337)]
    assert replace(soft, mode="hard").answer_times(profile) == [((3, 4), 125), ((3, 7, 5), 347)]
    assert soft.overhead(profile) == 337 / 137
    assert soft.longest_wait(profile) == 221


def test_impossible_requests_are_refused():
    profile = cpu_profile(TRANSPOSED)
    with pytest.raises(AnytimeYoloError, match="no exit of known quality"):
        make_plan(TRANSPOSED, profile, {}, 320, "soft")
    graph = ExitGraph(TRANSPOSED, profile, {(3, 4, 5): 0.1}, "soft")
    with pytest.raises(AnytimeYoloError, match="at least one exit"):
        optimal_path(graph, max_exits=0)
    with pytest.raises(AnytimeYoloError, match="at least the 3 sub-exits"):
        optimal_path(graph, max_sub_exits=2)
