"""`anytime-yolo plan`: show the plans for this machine, and save them."""

import argparse
import json
import logging
from contextlib import closing
from pathlib import Path
from typing import Any

from anytime_yolo_ros.architecture import Exit, exit_name
from anytime_yolo_ros.cli.options import add_model_arguments, load_detector
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.plans import PlanSearch, compare_plans
from anytime_yolo_ros.planning.plan import Plan
from anytime_yolo_ros.planning.saved import plan_to_json, save_plans
from anytime_yolo_ros.runtime.sizes import PlanRequest, exit_ranking
from anytime_yolo_ros.tables import format_table, percent
from anytime_yolo_ros.weights import ModelInfo

logger = logging.getLogger(__name__)

Fields = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--exits", type=int, metavar="K", help="the optimal plan with at most K exits")
    add("--sub-exits", type=int, metavar="K", help="the optimal plan with at most K heads")
    add(
        "--paper-accounting",
        action="store_true",
        help="the optimal plan if heads and borders were free, as the paper counts time",
    )
    add("--save", type=Path, metavar="FILE", help="write the plans, to pin a detector to them")
    add("--json", action="store_true", help="print JSON instead of tables")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    limits = arguments.exits, arguments.sub_exits
    if any(limit is not None and limit < 1 for limit in limits):
        raise AnytimeYoloError("--exits and --sub-exits must be at least 1")
    if arguments.save and (arguments.save.suffix.lower() != ".json" or arguments.save.is_dir()):
        raise AnytimeYoloError(f"--save needs a file ending in .json, not {arguments.save}")
    with closing(load_detector(arguments)) as detector:
        plans, times = detector.plans, detector.expected_times_ms()

    info, size = detector.weights.info, max(plans)
    request = PlanRequest(info, size, detector.mode, arguments.min_quality, len(plans) > 1, {})
    search = PlanSearch(request, detector.profile, *limits)
    if arguments.paper_accounting:
        search = search.by_the_paper()
    rivals = search.rivals(size)
    if any(limits) or arguments.paper_accounting:
        method, plans = "optimal", {at: search.rivals(at)["optimal"] for at in plans}
        times = {at: plan.answer_times(search.graph(at).profile) for at, plan in plans.items()}
    else:
        method = "saved" if arguments.plan else "default"
        rivals = {method: plans[size], **rivals}

    comparison = compare_plans(rivals, search.profile, exit_ranking(info, size))
    if size not in info.quality:  # A borrowed ranking orders the exits, but is not their score.
        comparison = [{**row, "q": None, "q_se": None} for row in comparison]
    report = {
        "weights": str(detector.weights.path),
        "backend": detector.backend,
        "method": method,
        "times_measured": method != "optimal",
        "quality_source": info.quality_source,
        "profile": search.profile.to_json(),
        "plans": [_plan_fields(plan, times[at], info) for at, plan in plans.items()],
        "comparison": comparison,
    }
    print(json.dumps(report) if arguments.json else _format_report(report))
    if arguments.save:
        save_plans(arguments.save, detector.weights.sha256, plans)
        logger.info("Saved. Use it with --plan %s", arguments.save)


def _plan_fields(plan: Plan, times: list[tuple[Exit, float]], info: ModelInfo) -> Fields:
    measured = {exit: one.ap50 for exit, one in info.quality.get(plan.input_size, {}).items()}
    exits = [{"exit": exit_name(exit), "ms": ms, "ap50": measured.get(exit)} for exit, ms in times]
    return {**plan_to_json(plan), "exits": exits}


def _format_report(report: Fields) -> str:
    full, comparison = report["plans"][0], report["comparison"]
    agreement = report["quality_source"] == "agreement"
    measure = "agreement" if agreement else "AP50"
    chunks = [
        {
            "chunk": str(number),
            "blocks": ", ".join(map(str, chunk["blocks"])),
            "exit": chunk["exit"] or "none",
        }
        for number, chunk in enumerate(full["chunks"], start=1)
    ]
    exits = [
        {
            "input size": str(plan["input_size"]),
            "exit": exit["exit"],
            "ms": f"{exit['ms']:.2f}",
            measure: _score(exit["ap50"]),
        }
        for plan in report["plans"]
        for exit in plan["exits"]
    ]
    paragraphs = [
        f"The {report['method']} plan for {Path(report['weights']).name} on {report['backend']}, "
        f"in {full['mode']} mode at {full['input_size']} px\n{format_table(chunks)}",
        "Exits by input size, with times for a 4:3 frame "
        f"{'as measured' if report['times_measured'] else 'estimated from the profile'}\n"
        + format_table(exits),
        f"At {full['input_size']} px by the profile, with Q as the mean {measure} "
        f"from 0 to {comparison[0]['horizon_ms']:.2f} ms\n"
        + format_table([_comparison_row(row) for row in comparison]),
    ]
    if agreement:
        paragraphs.append("Agreement is AP50 with the last exit's detections as the labels.")
    return "\n\n".join(paragraphs)


def _comparison_row(row: Fields) -> dict[str, str]:
    return {
        "plan": row["method"],
        "exits": str(len(row["exits"])),
        "chunks": str(row["chunks"]),
        "Q": _score(row["q"], 2),
        "Q / final": f"{row['q_over_final']:.3f}",
        "Q_SE": _score(row["q_se"], 2),
        "largest gap (ms)": f"{row['largest_gap_ms']:.2f}",
        "longest wait (ms)": f"{row['longest_wait_ms']:.2f}",
        "overhead": f"{row['overhead']:.2f}×",
    }


def _score(fraction: float | None, digits: int = 1) -> str:
    return "-" if fraction is None else percent(fraction, digits)
