"""The report of `anytime-yolo evaluate` as tables."""

from collections.abc import Iterator
from typing import Any

from anytime_yolo_ros.tables import format_table, percent
from anytime_yolo_ros.wording import counted

Fields = dict[str, Any]

_MEASURES = {"AP50": "ap50", "AP50:95": "ap", "precision": "precision", "recall": "recall"}


def format_report(report: Fields, by_class: bool) -> str:
    photos = counted(report["photos"], "photo")
    paragraphs = [
        f"{photos} of {report['data']}. Scores are in percent; precision and "
        f"recall are at IoU 0.5 and confidence {report['confidence']}."
    ]
    for model in report["models"]:
        paragraphs += _model_tables(model, by_class)
    curves = [curve for curve in [*report["models"], report["cascade"]] if curve]
    paragraphs.append(
        f"Anytime quality from 0 to {report['horizon_ms']:.2f} ms. Q_SE is the squared gap to an "
        f"AP50 of {percent(report['reference_ap50'])}.\n"
        + format_table([_curve_row(curve) for curve in curves])
    )
    return "\n\n".join(paragraphs)


def _model_tables(model: Fields, by_class: bool) -> Iterator[str]:
    heading = f"{model['name']}: {model['backend']}, {model['mode']} mode, {model['input_size']} px"
    if model["plan_quality_source"] == "agreement":
        heading += ". Its plan was chosen by agreement with the last exit; these scores use labels"
    yield f"{heading}\n{format_table([_exit_row(exit) for exit in model['exits']])}"
    for exit in model["exits"] if by_class else ():
        groups = [
            *exit["by_class"].items(),
            *((f"({size} objects)", scores) for size, scores in exit["by_size"].items()),
        ]
        yield format_table([{f"exit {exit['exit']}": name, **_cells(one)} for name, one in groups])
    if model["combinations"]:
        rows = [_exit_row(exit) for exit in model["combinations"]]
        yield f"Every combination of sub-exits, run in torch\n{format_table(rows)}"


def _exit_row(exit: Fields) -> dict[str, str]:
    return {
        "exit": exit["exit"],
        "ms": "-" if exit["ms"] is None else f"{exit['ms']:.2f}",
        **_cells(exit),
        **{f"AP50 {size}": percent(scores["ap50"]) for size, scores in exit["by_size"].items()},
    }


def _cells(scores: Fields) -> dict[str, str]:
    return {heading: percent(scores[key]) for heading, key in _MEASURES.items()}


def _curve_row(curve: Fields) -> dict[str, str]:
    final = curve["curve"][-1][1]
    return {
        "model": curve["name"],
        "final AP50": percent(final),
        "Q": percent(curve["q"]),
        "Q / final": f"{curve['q'] / final:.2f}" if final else "-",
        "Q_SE": percent(curve["q_se"], 2),
        "largest gap (ms)": f"{curve['largest_gap_ms']:.2f}",
        "size (MB)": f"{curve['size_mb']:.1f}",
    }
