"""A plan for each input size that is worth having."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anytime_yolo_ros.architecture import Exit
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.planning.graph import ExitGraph
from anytime_yolo_ros.planning.plan import Mode, Plan, Profile
from anytime_yolo_ros.planning.planner import MAX_WAIT, default_path
from anytime_yolo_ros.planning.saved import load_plans
from anytime_yolo_ros.weights import ModelInfo, Weights

# Of the full size. Each size is an engine of its own to build and to hold in memory.
SIZE_SHARES = (0.5, 0.6)
# Only a tight deadline picks a smaller size. A pass that runs long should not fall far back.
_MIN_EXITS_WHEN_SMALLER = 4


@dataclass(frozen=True)
class PlanRequest:
    info: ModelInfo
    image_size: int
    mode: Mode
    min_quality: float
    adapt_size: bool
    pinned: dict[int, Plan]  # By size. Empty leaves the plans to the planner.
    any_shape: bool = True

    @property
    def min_ap50(self) -> float:
        return self.min_quality * max(exit_ranking(self.info, self.image_size).values())

    def exit_graph(self, profile: Profile, size: int, max_wait: float = MAX_WAIT) -> ExitGraph:
        """What to plan from at `size`. `profile` and `max_wait` are of the full size."""
        pixel_share = (size / self.image_size) ** 2
        return ExitGraph(
            self.info.architecture,
            profile.scaled(pixel_share),
            exit_ranking(self.info, size),
            self.mode,
            self.min_ap50,
            max_wait / pixel_share,  # A stop may wait as long as it does at the full size.
        )


def exit_ranking(info: ModelInfo, input_size: int) -> dict[Exit, float]:
    """AP50 by exit, borrowed from the nearest size if this one was never measured."""
    if info.quality:
        nearest = _nearest(info.quality, input_size)
        ranking = {exit: quality.ap50 for exit, quality in info.quality[nearest].items()}
        if any(ranking.values()):
            return ranking
    return {info.architecture.last_exit: 1.0}


def plan_sizes(request: PlanRequest, profile: Profile) -> dict[int, Plan]:
    """Largest first. `profile` is of the full size."""
    if request.pinned:
        sizes = sorted(request.pinned, reverse=True)[: None if request.adapt_size else 1]
        return {size: request.pinned[size] for size in sizes}
    info, floor = request.info, request.min_ap50
    usable = [
        size
        for size, exits in info.quality.items()
        if request.adapt_size and size < request.image_size
        if any(quality.ap50 >= floor and quality.ap50 > 0 for quality in exits.values())
    ]
    # Far above the measured sizes, every share would lead to the largest of them.
    top = min(request.image_size, max(usable, default=0) / SIZE_SHARES[-1])
    smaller = {_nearest(usable, share * top) for share in SIZE_SHARES if usable}
    plans = {}
    for size in sorted([request.image_size, *smaller], reverse=True):
        graph = request.exit_graph(profile, size)
        min_exits = 1 if size == request.image_size else _MIN_EXITS_WHEN_SMALLER
        plans[size] = graph.plan(default_path(graph, min_exits), size)
    return plans


def pinned_plans(
    path: str | Path, weights: Weights, mode: str, image_size: int | None
) -> dict[int, Plan]:
    plans = load_plans(path, weights.info.architecture, weights.sha256)
    full = plans[max(plans)]
    if full.mode != mode or image_size not in (None, full.input_size):
        raise AnytimeYoloError(
            f"{path} was made for mode {full.mode} and image_size {full.input_size}; "
            "use those, or make it again with anytime-yolo plan --save"
        )
    return plans


def _nearest(sizes: Iterable[int], wanted: float) -> int:
    return min(sizes, key=lambda size: abs(size - wanted))
