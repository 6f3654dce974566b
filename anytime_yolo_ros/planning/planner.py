"""The best plan, as a longest path through the exits.

Borders and heads make some plans longer than others, so all are measured up to one horizon, with
the best exit's quality held after a plan's end. The longest path is then the one with the least
regret, which is the area between the anytime curve and that quality, wherever the horizon lies.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from anytime_yolo_ros.architecture import exit_name
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.planning.graph import START, ExitGraph, Step

# What the default plan aims at. Each leaves room for what a profile does not show.
MAX_WAIT = 0.22  # For a chunk and its finishing heads, as a share of the network in one piece.
MAX_OVERHEAD = {"soft": 1.08, "hard": 1.24}
MIN_EXITS = {"soft": 1, "hard": 4}
MAX_CHUNKS = 8


class _Path(NamedTuple):
    regret: float
    cost: float
    chunks: int
    heads: int
    steps: tuple[Step, ...]


def optimal_path(
    graph: ExitGraph, max_exits: int | None = None, max_sub_exits: int | None = None
) -> tuple[Step, ...]:
    """The path with the highest anytime quality, whatever a run to the end then costs."""
    if max_exits is not None and max_exits < 1:
        raise AnytimeYoloError(f"a plan needs at least one exit, not {max_exits}")
    if max_sub_exits is not None and max_sub_exits < len(graph.best):
        raise AnytimeYoloError(
            f"a plan needs at least the {len(graph.best)} sub-exits of its best exit "
            f"({exit_name(graph.best)}), not {max_sub_exits}"
        )

    def used(path: _Path) -> tuple[int, int]:
        return len(path.steps) if max_exits else 0, path.heads if max_sub_exits else 0

    paths = [
        path
        for path in _search(graph, used)
        if used(path)[0] <= (max_exits or 0) and used(path)[1] <= (max_sub_exits or 0)
    ]
    return min(paths, key=_regret_then_cost).steps


def default_path(graph: ExitGraph, min_exits: int = 1) -> tuple[Step, ...]:
    """The best path that starts with the earliest exit and keeps a run to the end cheap.

    Where the aims conflict, the number of exits counts first, then overhead, then chunks.
    """
    first = min(graph.steps_from(START), key=lambda step: step.duration)
    min_exits = max(min_exits, MIN_EXITS[graph.mode])
    max_cost = MAX_OVERHEAD[graph.mode] * graph.one_piece_ms

    def used(path: _Path) -> tuple[int, int]:
        return min(len(path.steps), min_exits), path.chunks

    def shortfall(path: _Path) -> tuple[float, ...]:
        # Rounded, so that the order of a sum does not decide between equal costs.
        excess = round(max(path.cost - max_cost, 0), 9)
        return -used(path)[0], excess, max(path.chunks, MAX_CHUNKS), path.regret

    return min(_search(graph, used, first, mind_cost=True), key=shortfall).steps


def _search(
    graph: ExitGraph,
    used: Callable[[_Path], Hashable],
    first: Step | None = None,
    mind_cost: bool = False,
) -> list[_Path]:
    """Dynamic programming over (exit, what a path has `used`). Returns the paths to the best."""
    paths = {START: [_Path(0.0, 0.0, 0, 0, ())]}
    for target, steps in graph.steps_to.items():
        rivals: dict[Hashable, list[_Path]] = {}
        for step in steps:
            if first and step.source == START and step is not first:
                continue
            # The answer held during a step is that of the exit it leaves.
            regret = (graph.quality[graph.best] - graph.quality[step.source]) * step.duration
            for before in paths[step.source]:
                path = _Path(
                    before.regret + regret,
                    before.cost + step.cost,
                    before.chunks + len(step.parts),
                    before.heads + step.new_heads,
                    (*before.steps, step),
                )
                rivals.setdefault(used(path), []).append(path)
        paths[target] = [path for group in rivals.values() for path in _unbeaten(group, mind_cost)]
    return paths[graph.best]


def _unbeaten(paths: list[_Path], mind_cost: bool) -> Iterator[_Path]:
    """The path with the least regret and, with `mind_cost`, those that are worse but cheaper."""
    cheapest = math.inf
    for path in sorted(paths, key=_regret_then_cost):
        if path.cost < cheapest - 1e-9:
            yield path
            cheapest = path.cost if mind_cost else -math.inf


def _regret_then_cost(path: _Path) -> tuple[float, float]:
    return path.regret, path.cost
