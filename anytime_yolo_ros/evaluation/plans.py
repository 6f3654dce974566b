"""A machine's plans beside the optimum and the greedy baselines, by the quality in the weights."""

import math
from dataclasses import dataclass, replace
from typing import Any

from anytime_yolo_ros.architecture import Exit, exit_name
from anytime_yolo_ros.evaluation.curve import measure_curve
from anytime_yolo_ros.planning.graph import ExitGraph
from anytime_yolo_ros.planning.greedy import BASELINES
from anytime_yolo_ros.planning.plan import Plan, Profile
from anytime_yolo_ros.planning.planner import MAX_WAIT, optimal_path
from anytime_yolo_ros.runtime.sizes import PlanRequest


@dataclass(frozen=True)
class PlanSearch:
    request: PlanRequest
    profile: Profile  # Of the full size.
    max_exits: int | None = None
    max_sub_exits: int | None = None
    max_wait: float = MAX_WAIT

    def by_the_paper(self) -> "PlanSearch":
        """With its accounting a border is free, so the wait after a stop is no concern."""
        return replace(self, profile=self.profile.blocks_only(), max_wait=math.inf)

    def graph(self, size: int) -> ExitGraph:
        return self.request.exit_graph(self.profile, size, self.max_wait)

    def rivals(self, size: int) -> dict[str, Plan]:
        """The optimal plan and the greedy ones, by name."""
        graph = self.graph(size)
        return {
            name: graph.plan(search(graph, self.max_exits, self.max_sub_exits), size)
            for name, search in {"optimal": optimal_path, **BASELINES}.items()
        }


def compare_plans(
    plans: dict[str, Plan], profile: Profile, quality: dict[Exit, float]
) -> list[dict[str, Any]]:
    """Each plan's metrics, up to the end of the longest and against the best exit's quality."""
    times = {name: plan.answer_times(profile) for name, plan in plans.items()}
    horizon_ms = max(answers[-1][1] for answers in times.values())
    best = max(quality.values())
    rows = []
    for name, plan in plans.items():
        curve = [(ms, quality.get(exit, 0.0)) for exit, ms in times[name]]
        metrics = measure_curve(curve, horizon_ms, best)
        rows.append(
            {
                "method": name,
                "exits": [exit_name(exit) for exit in plan.exits],
                "chunks": len(plan.chunks),
                "horizon_ms": horizon_ms,
                "q": metrics.q,
                "q_over_final": metrics.q / best,
                "q_se": metrics.q_se,
                "largest_gap_ms": metrics.largest_gap_ms,
                "overhead": plan.overhead(profile),
                "longest_wait_ms": plan.longest_wait(profile),
            }
        )
    return rows
