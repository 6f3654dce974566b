"""`anytime-yolo evaluate`: score each exit on labelled photos, and the anytime curve."""

import argparse
import json
import logging
import math
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from anytime_yolo_ros.cli.evaluate_output import format_report
from anytime_yolo_ros.cli.options import add_model_arguments, load_detector
from anytime_yolo_ros.data.formats import load_samples
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.classes import relabel_for_each
from anytime_yolo_ros.evaluation.coco import spread_evenly
from anytime_yolo_ros.evaluation.curve import (
    Steps,
    cascade,
    default_horizon,
    measure_curve,
    parse_weighting,
)
from anytime_yolo_ros.evaluation.plots import check_plot_path, plot_curves
from anytime_yolo_ros.evaluation.report import Evaluation, evaluate
from anytime_yolo_ros.weights import Weights
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", type=Path, required=True, metavar="PATH", help="labelled photos")
    add("--limit", type=int, metavar="N", help="score only N photos, spread evenly")
    add("--all", action="store_true", help="also score every combination of sub-exits, in torch")
    add("--by-class", action="store_true", help="print each exit's scores by class and object size")
    add("--cascade", action="store_true", help="add the models run whole, one after another")
    add(
        "--weighting",
        default="0:1",
        metavar="MS:W,...",
        help="how much each time counts in Q: from MS on, W (default: all alike)",
    )
    add(
        "--horizon-ms",
        type=float,
        metavar="MS",
        help="where Q ends (default: with the curves and the weighting)",
    )
    add(
        "--reference-ap50",
        type=float,
        metavar="FRACTION",
        help="what Q_SE measures the gap to (default: the best final AP50)",
    )
    add(
        "--plot",
        type=Path,
        default=Path("anytime_curve.png"),
        metavar="FILE",
        help="where to draw the curves (default: %(default)s)",
    )
    add("--json", action="store_true", help="print JSON instead of tables")
    parser.conflict_handler = "resolve"  # Lets --weights be redefined to take several files.
    add_model_arguments(parser)
    parser.add_argument_group("models").add_argument(
        "--weights",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="one or more .safetensors files to compare (default: the shipped model)",
    )


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    weighting = parse_weighting(arguments.weighting)
    models = [Weights.open(path) for path in arguments.weights or [None]]
    names, samples = load_samples(arguments.data)
    samples = spread_evenly(samples, arguments.limit or len(samples))
    class_names = [one.info.class_names for one in models]
    labels = relabel_for_each(samples, names, class_names, arguments.classes)

    evaluations = []
    for model, relabelled in zip(models, labels, strict=True):
        with closing(load_detector(arguments, weights=model.path, fixed_size=True)) as detector:
            evaluations.append(evaluate(detector, relabelled, arguments.all))

    report = {
        "data": str(arguments.data),
        "photos": len(samples),
        "confidence": arguments.confidence,
        **_compare(evaluations, weighting, arguments),
    }
    print(json.dumps(report) if arguments.json else format_report(report, arguments.by_class))
    curves = [(one["name"], one["curve"]) for one in [*report["models"], report["cascade"]] if one]
    title = f"Anytime curve on {arguments.data.resolve().name} ({counted(len(samples), 'photo')})"
    plot_curves(arguments.plot, curves, report["horizon_ms"], title, "AP50")
    logger.info("The plot is in %s", arguments.plot)


def _check(arguments: argparse.Namespace) -> None:
    check_plot_path(arguments.plot)
    if arguments.limit is not None and arguments.limit < 1:
        raise AnytimeYoloError(f"--limit must be at least 1, not {arguments.limit}")
    if arguments.horizon_ms is not None and not 0 < arguments.horizon_ms < math.inf:
        raise AnytimeYoloError(f"--horizon-ms must be a time above 0, not {arguments.horizon_ms}")
    if arguments.reference_ap50 is not None and not 0 <= arguments.reference_ap50 <= 1:
        raise AnytimeYoloError(
            f"--reference-ap50 is a fraction from 0 to 1, not {arguments.reference_ap50}"
        )
    if arguments.cascade and len(arguments.weights or ()) < 2:
        raise AnytimeYoloError("--cascade needs at least two files after --weights")


def _compare(
    evaluations: list[Evaluation], weighting: Steps, arguments: argparse.Namespace
) -> dict[str, Any]:
    """Every curve is measured up to the same horizon and against the same reference."""
    finals = [(one.plain_ms, one.curve[-1][1]) for one in evaluations]
    chain = cascade(finals) if arguments.cascade else []
    curves = [*(one.curve for one in evaluations), chain]
    horizon_ms = arguments.horizon_ms or default_horizon(curves, weighting)
    best = max(ap50 for _, ap50 in finals)
    reference = best if arguments.reference_ap50 is None else arguments.reference_ap50

    def summary(name: str, curve: Steps, size_mb: float) -> dict[str, Any]:
        metrics = asdict(measure_curve(curve, horizon_ms, reference, weighting))
        return {"name": name, "curve": curve, **metrics, "size_mb": size_mb}

    stems = [one.weights.path.stem for one in evaluations]
    names = stems if len(set(stems)) == len(stems) else [str(e.weights.path) for e in evaluations]
    total_mb = sum(one.size_mb for one in evaluations)
    return {
        "horizon_ms": horizon_ms,
        "reference_ap50": reference,
        "weighting": weighting,
        "models": [
            {**summary(name, one.curve, one.size_mb), **one.to_json()}
            for name, one in zip(names, evaluations, strict=True)
        ],
        "cascade": summary("cascade", chain, total_mb) if chain else None,
    }
