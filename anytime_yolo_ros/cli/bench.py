"""`anytime-yolo bench`: what the detector costs, and how well it keeps time, on this machine."""

import argparse
import json
import logging
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

from anytime_yolo_ros.cli.options import add_model_arguments, load_detector
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation import speed
from anytime_yolo_ros.images import Image
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import start_backend
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.detector import Detector
from anytime_yolo_ros.runtime.startup import sample_frame
from anytime_yolo_ros.tables import format_table, percent

logger = logging.getLogger(__name__)

_DEADLINE_SHARES = (1.5, 1.0, 0.75, 0.5, 0.33)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--frames", type=int, default=200, help="per figure (%(default)s)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")


def run(arguments: argparse.Namespace) -> None:
    if arguments.frames < 1:
        raise AnytimeYoloError("--frames must be at least 1")
    report = _measure(arguments)
    print(json.dumps(report, indent=2) if arguments.json else _as_text(report))


def _measure(arguments: argparse.Namespace) -> dict[str, Any]:
    load = partial(load_detector, arguments)
    frame, frames = sample_frame(), arguments.frames
    modes = [arguments.mode] if arguments.plan else ["soft", "hard"]
    detectors = {mode: load(mode=mode) for mode in modes}
    chosen = detectors.get(arguments.mode) or load()  # An unknown mode gets its error here.
    plans = {mode: one.plans[max(one.plans)] for mode, one in detectors.items()}

    options = BackendOptions(
        chosen.weights,
        Cache(chosen.weights.sha256),
        arguments.threads,
        arguments.device,
        not arguments.no_int8,
    )
    logger.info("Timing the network in one piece and in chunks.")
    with closing(start_backend(chosen.backend, options, lambda backend: backend)) as backend:
        network = speed.time_network(backend, plans, frame, frames)
    timing = {mode: _time_keeping(one, frame, frames) for mode, one in detectors.items()}
    # Last, because torch's threads go on spinning for a while after each call.
    logger.info("Timing %s beside the torch reference.", chosen.backend)
    rivals = {chosen.backend: chosen, "torch": load(backend="torch", fixed_size=True)}
    latency = speed.time_in_turns(
        {name: partial(one.detect, frame) for name, one in rivals.items()}, frames // 4
    )
    return {
        "detector": chosen.describe(),
        "latency": {name: asdict(spread) for name, spread in latency.items()},
        "one_piece_ms": network["one piece"].median_ms,
        "modes": {
            mode: {
                "chunks": len(plan.chunks),
                "exits": len(plan.exits),
                "overhead": network[mode].median_ms / network["one piece"].median_ms,
                **timing[mode],
            }
            for mode, plan in plans.items()
        },
    }


def _time_keeping(detector: Detector, frame: Image, frames: int) -> dict[str, Any]:
    logger.info("Timing whole frames in %s mode.", detector.mode)
    full = speed.time_in_turns({"": partial(detector.detect, frame)}, frames)[""]
    firsts = [detector.detect_all_exits(frame)[0].latency_ms for _ in range(21)]
    first_ms = sorted(firsts)[len(firsts) // 2]
    logger.info("Timing interrupts in %s mode.", detector.mode)
    interrupts = speed.time_interrupts(detector, frame, first_ms, full.median_ms, frames)
    logger.info("Counting the deadlines met in %s mode.", detector.mode)
    deadlines = [share * full.median_ms for share in _DEADLINE_SHARES]
    return {
        "detect": asdict(full),
        "first_exit_ms": first_ms,
        "deadlines": [asdict(speed.meet_deadline(detector, frame, ms, frames)) for ms in deadlines],
        "interrupt": asdict(interrupts) if interrupts else None,
    }


def _as_text(report: dict[str, Any]) -> str:
    def spread(measured: dict[str, float] | None) -> str:
        return f"{measured['median_ms']:.2f} / {measured['p99_ms']:.2f}" if measured else "-"

    modes = [
        {
            "mode": mode,
            "chunks": str(row["chunks"]),
            "exits": str(row["exits"]),
            "÷ one piece": f"{row['overhead']:.2f}×",
            "first exit": f"{row['first_exit_ms']:.2f}",
            "detect": spread(row["detect"]),
            "interrupt to answer": spread(row["interrupt"]),
        }
        for mode, row in report["modes"].items()
    ]
    deadlines = [
        {
            "mode": mode,
            "deadline": f"{record['deadline_ms']:.2f}",
            "on time": f"{percent(record['on_time'])}%",
            "usual size": str(record["usual_size"]),
            "usual exit": record["usual_exit"] or "none",
        }
        for mode, row in report["modes"].items()
        for record in row["deadlines"]
    ]
    backends = [{"backend": name, "detect": spread(row)} for name, row in report["latency"].items()]
    heading = (
        f"{report['detector']}\n640×480 frames. Times are in ms; pairs are median / p99. "
        f"The network in one piece takes {report['one_piece_ms']:.2f}."
    )
    return "\n\n".join([heading, *map(format_table, (modes, deadlines, backends))])
