"""The only place where a deadline becomes decisions: which input size, and when to stop."""

import math
import time

from anytime_yolo_ros.runtime.repertoire import Option, Prepared
from anytime_yolo_ros.runtime.schedule import Schedule

_WORTH_A_CHANGE = 1.03  # Another engine starts with cold caches, which can make it late.


def choose_option(options: list[Option], answer_by: float, warm: Prepared | None = None) -> Option:
    """The best option that even an unlucky pass finishes in time, or else the quickest."""
    available = answer_by - time.perf_counter()
    if options[0].unlucky_seconds <= available:
        return options[0]
    fitting = [option for option in options if option.unlucky_seconds <= available]
    if not fitting:
        return min(options, key=lambda option: option.unlucky_seconds)
    return max(fitting, key=lambda one: one.rank * (_WORTH_A_CHANGE if one.prepared is warm else 1))


def make_schedule(
    option: Option, answer_by: float, confidence: float, coldness: float = 0.0
) -> Schedule:
    """A chunk is worth starting only while the next better exit can still answer in time."""
    plan, forecast = option.prepared.engine.plan, option.prepared.costs.forecast
    pace = option.prepared.pace
    slowdown = pace.slowdown * (1 + coldness * (option.prepared.cold_slowdown - 1))
    finish_by = answer_by  # Hard mode can leave a chunk that runs long.
    if plan.mode == "soft":
        finish_by -= option.reserve
    latest_starts = []
    for index, start in enumerate(forecast.starts):
        goal = next(chunk for chunk in plan.exit_chunks if chunk >= index)
        if goal != plan.exit_chunks[0]:
            latest_starts.append(finish_by - (forecast.answers[goal] - start) * slowdown)
        else:  # There is nothing to fall back on yet.
            latest_starts.append(math.inf if plan.mode == "soft" else answer_by)
    return Schedule(tuple(latest_starts), answer_by, confidence)
