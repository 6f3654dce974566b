"""The anytime curve, quality over time, and the numbers that sum it up."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from anytime_yolo_ros.errors import AnytimeYoloError

# A step function: from each time in milliseconds on, the value beside it. Zero before the first.
Steps = list[tuple[float, float]]

UNIFORM: Steps = [(0.0, 1.0)]


@dataclass(frozen=True)
class CurveMetrics:
    q: float  # The time average of the quality held.
    q_se: float  # The time average of the squared gap to a reference quality.
    largest_gap_ms: float  # Between two answers, or before the first.


def measure_curve(
    curve: Steps, horizon_ms: float, reference: float, weighting: Steps = UNIFORM
) -> CurveMetrics:
    """Average from 0 to the horizon. Only the proportions of the weighting's values matter."""
    changes = {time for time, _ in [*curve, *weighting] if 0 < time < horizon_ms}
    spans = [
        (_value_at(curve, start), _value_at(weighting, start) * (end - start))
        for start, end in pairwise([0.0, *sorted(changes), horizon_ms])
    ]
    total = sum(weight for _, weight in spans)
    if not total > 0:
        raise AnytimeYoloError(
            f"the weighting is zero all the way from 0 to {horizon_ms:.3g} ms; raise --horizon-ms"
        )
    times = [0.0, *(time for time, _ in curve)]
    return CurveMetrics(
        q=sum(held * weight for held, weight in spans) / total,
        q_se=sum((reference - held) ** 2 * weight for held, weight in spans) / total,
        largest_gap_ms=max(end - start for start, end in pairwise(times)),
    )


def default_horizon(curves: Iterable[Steps], weighting: Steps) -> float:
    """The end of the longest curve, or of a weighting that ends later."""
    last_ms, last_weight = weighting[-1]
    return max(0.0 if last_weight else last_ms, *(ms for curve in curves for ms, _ in curve))


def cascade(models: Iterable[tuple[float, float]]) -> Steps:
    """Models of (time, quality) run to their ends one after another, fastest first."""
    curve = []
    elapsed = best = 0.0
    for time, quality in sorted(models):
        elapsed, best = elapsed + time, max(best, quality)
        curve.append((elapsed, best))
    return curve


def parse_weighting(text: str) -> Steps:
    """Read `MS:WEIGHT,MS:WEIGHT,...`."""
    try:
        pairs = [step.split(":") for step in text.split(",")]
        steps = [(float(time), float(weight)) for time, weight in pairs]
    except ValueError as error:
        raise AnytimeYoloError(
            f"a weighting is MS:WEIGHT pairs such as 0:1,5:3,10:0, not {text!r}"
        ) from error
    if not all(0 <= number < math.inf for step in steps for number in step):
        raise AnytimeYoloError(f"a weighting's numbers must be finite and not negative: {text!r}")
    if any(later <= time for (time, _), (later, _) in pairwise(steps)):
        raise AnytimeYoloError(f"a weighting's times must rise: {text!r}")
    return steps


def _value_at(steps: Steps, time: float) -> float:
    return next((value for start, value in reversed(steps) if start <= time), 0.0)
