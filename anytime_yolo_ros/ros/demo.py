"""Shows the real node answering under shrinking deadlines, and when it is interrupted."""

import argparse
import math
import os
import signal
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np
import PIL.Image
import rclpy
from rclpy.signals import SignalHandlerOptions

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.files import replacing
from anytime_yolo_ros.ros.demo_client import Answer, DemoClient
from anytime_yolo_ros.ros.messages import read_image
from anytime_yolo_ros.ros.shared_memory import profile_variables
from anytime_yolo_ros.tables import format_table, percent

FRACTIONS = (0.9, 0.75, 0.6, 0.45)  # Deadlines, as shares of the time that a full pass takes.
FRAMES_PER_PHOTO = 7
INTERRUPT_ATTEMPTS = 100


@dataclass(frozen=True)
class Row:
    label: str
    answers: list[Answer]

    @property
    def latency_ms(self) -> float:
        return median(float(answer.report["latency_ms"]) for answer in self.answers)

    @property
    def by_frequency(self) -> list[Answer]:
        """Last come the answers from the exit and input size that this row used most."""
        uses = Counter(map(_route, self.answers))
        return sorted(self.answers, key=lambda answer: uses[_route(answer)])

    @property
    def typical(self) -> list[Answer]:
        """One answer for each photo."""
        by_photo = {answer.photo: answer for answer in self.by_frequency}
        return [by_photo[photo] for photo in sorted(by_photo)]


def _route(answer: Answer) -> tuple[str, str]:
    return answer.report["exit"], answer.report["input_size"]


def sweep(client: DemoClient) -> list[Row]:
    def row(label: str, deadline_ms: float) -> Row:
        client.set_deadline(deadline_ms)
        return Row(label, [client.detect(photo) for photo in client.photos * FRAMES_PER_PHOTO])

    full = row("none", math.inf)
    deadlines = {share: round(share * full.latency_ms, 2) for share in FRACTIONS}
    return [full, *(row(f"{ms:.2f} ms ({share:.0%})", ms) for share, ms in deadlines.items())]


def interrupt(client: DemoClient, full_ms: float) -> Row:
    """Call the service in mid-frame. A pass is so short that a call can miss it: then try again."""
    client.set_deadline(math.inf)
    answers = []
    for photo in client.photos:
        for attempt in range(INTERRUPT_ATTEMPTS):
            answer = client.detect(photo, interrupt_after_ms=full_ms * 0.5 * 0.8 ** (attempt % 10))
            if answer.report["reason"] == "interrupt":
                answers.append(answer)
                break
        else:
            raise AnytimeYoloError(f"none of {INTERRUPT_ATTEMPTS} interrupts cut a frame short")
    return Row("interrupt", answers)


def table(rows: Sequence[Row]) -> str:
    return format_table([_cells(row) for row in rows])


def _cells(row: Row) -> dict[str, str]:
    usual = row.by_frequency[-1].report
    ap50 = float(usual["expected_ap50"])
    on_time = sum(answer.report["late"] == "false" for answer in row.answers)
    return {
        "deadline": row.label,
        "exit": usual["exit"],
        "input": f"{usual['input_size']} px",
        "AP50": "-" if math.isnan(ap50) else percent(ap50),
        "median ms": f"{row.latency_ms:.1f}",
        "on time": f"{on_time}/{len(row.answers)}",
    } | {answer.photo.stem: _best_detection(answer) for answer in row.typical}


def _best_detection(answer: Answer) -> str:
    if answer.detections is None:
        return "no answer"
    found = [detection.results[0].hypothesis for detection in answer.detections.detections]
    best = max(found, key=lambda hypothesis: hypothesis.score, default=None)
    return f"{best.class_id} {best.score:.2f}" if best else "nothing"


def _spread_over_exits(rows: Sequence[Row]) -> list[Row]:
    """The first row, the last, and one between them, with an exit of its own if any has."""
    first, *between, last = rows
    shown = {_route(row.by_frequency[-1]) for row in (first, last)}
    others = [row for row in between if _route(row.by_frequency[-1]) not in shown] or between
    return [first, others[len(others) // 2], last]


def save_picture(rows: Sequence[Row], path: Path) -> None:
    """One line of the node's own annotated images for each row."""
    lines = [np.hstack([read_image(answer.annotated) for answer in row.typical]) for row in rows]
    with replacing(path) as draft:
        PIL.Image.fromarray(np.vstack(lines)).save(draft)


@contextmanager
def running_node(parameters: Sequence[str]) -> Iterator[DemoClient]:
    """Start the node on this machine only, in a namespace that no robot uses."""
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ.update(profile_variables(os.environ))
    namespace = f"/anytime_yolo_demo_{os.getpid()}"
    command = [sys.executable, "-m", "anytime_yolo_ros.ros.main", "--ros-args"]
    command += ["-r", f"__ns:={namespace}"]
    for parameter in parameters:
        command += ["-p", parameter]
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    with subprocess.Popen(command) as detector:
        try:
            with closing(DemoClient(namespace, detector)) as client:
                client.wait_until_ready()
                yield client
        finally:
            detector.terminate()
            rclpy.shutdown()


def show(parameters: Sequence[str], picture: Path) -> None:
    print("Starting the node. The first start compiles the network for this machine.", flush=True)
    with running_node(["adapt_size:=false", *parameters]) as client:
        by_exit = sweep(client)
        interrupted = interrupt(client, by_exit[0].latency_ms)
    with running_node(parameters) as client:
        by_size = sweep(client)
    print("\nAt one input size, a shorter deadline or an interrupt gives an earlier exit:")
    print(table([*by_exit, interrupted]))
    print("\nBy default, a deadline picks the input size too:")
    print(table(by_size))
    print("\nDeadlines are shares of a full pass. AP50 is the exit's stored score, in percent.")
    save_picture(_spread_over_exits(by_exit), picture)
    print(f"Saved {picture}")


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("demo.jpg"), help="the picture to save")
    parser.add_argument(
        "parameters", nargs="*", metavar="NAME:=VALUE", help="node parameters, such as mode:=hard"
    )
    arguments = parser.parse_args()
    if arguments.out.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        parser.error("--out must end in .jpg or .png")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the node is stopped too.
    try:
        show(arguments.parameters, arguments.out)
    except (AnytimeYoloError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
