"""Plans in a JSON file, to pin a detector to them."""

import json
from pathlib import Path
from typing import Any, get_args

from anytime_yolo_ros.architecture import (
    IMAGE,
    Architecture,
    Exit,
    check_exit,
    exit_name,
    parse_exit,
)
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.files import write_atomically
from anytime_yolo_ros.images import check_input_size
from anytime_yolo_ros.planning.plan import Chunk, Mode, Plan
from anytime_yolo_ros.planning.states import builds_on, state_of

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1_000_000


def save_plans(path: Path | str, weights_sha256: str, plans: dict[int, Plan]) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        "weights_sha256": weights_sha256,
        "plans": [plan_to_json(plan) for _, plan in sorted(plans.items())],
    }
    write_atomically(Path(path).expanduser(), json.dumps(document, indent=2) + "\n")


def load_plans(
    path: Path | str, architecture: Architecture, weights_sha256: str
) -> dict[int, Plan]:
    """By input size. They are checked to belong to these weights and to be able to run."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise AnytimeYoloError(f"there is no plan file at {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise AnytimeYoloError(f"{path} is too large to be a plan file")
    try:
        return _read_plans(json.loads(path.read_bytes()), architecture, weights_sha256)
    except AnytimeYoloError as error:
        raise AnytimeYoloError(f"cannot use {path}: {error}") from error
    except KeyError as error:
        raise AnytimeYoloError(f"{path} is not a plan file: it lacks {error}") from error
    except (AttributeError, OSError, RecursionError, TypeError, ValueError) as error:
        raise AnytimeYoloError(f"{path} is damaged or not a plan file: {error}") from error


def plan_to_json(plan: Plan) -> dict[str, Any]:
    chunks = [
        {"blocks": list(chunk.blocks), "exit": exit_name(chunk.exit) if chunk.exit else None}
        for chunk in plan.chunks
    ]
    return {"input_size": plan.input_size, "mode": plan.mode, "chunks": chunks}


def check_plan(plan: Plan, architecture: Architecture) -> None:
    check_input_size(plan.input_size)
    if plan.mode not in get_args(Mode):
        raise AnytimeYoloError(f"a plan's mode must be soft or hard, not {plan.mode!r}")
    done = {IMAGE}
    held: Exit = ()
    for number, chunk in enumerate(plan.chunks, start=1):
        try:
            _check_blocks(chunk.blocks, done, architecture)
            _check_answer(chunk.exit or (), held, done, architecture)
        except AnytimeYoloError as error:
            raise AnytimeYoloError(f"at size {plan.input_size}, chunk {number}: {error}") from error
        held = chunk.exit or ()
    if not held:
        raise AnytimeYoloError(f"the plan for size {plan.input_size} reaches no exit")
    if spare := done - {IMAGE, *architecture.blocks_for(held)}:
        raise AnytimeYoloError(
            f"the plan for size {plan.input_size} runs block {min(spare)}, which no exit needs"
        )


def _read_plans(document: Any, architecture: Architecture, weights_sha256: str) -> dict[int, Plan]:
    if document["format_version"] != FORMAT_VERSION:
        raise AnytimeYoloError(
            f"its format version is {document['format_version']!r} and this release reads "
            f"{FORMAT_VERSION}; make it again with anytime-yolo plan --save"
        )
    if document["weights_sha256"] != weights_sha256:
        raise AnytimeYoloError(
            "it was made for other weights; make it again with anytime-yolo plan --save"
        )
    plans: dict[int, Plan] = {}
    for fields in document["plans"]:
        plan = Plan(fields["input_size"], fields["mode"], tuple(map(_read_chunk, fields["chunks"])))
        check_plan(plan, architecture)
        if plans.setdefault(plan.input_size, plan) is not plan:
            raise AnytimeYoloError(f"it holds two plans for size {plan.input_size}")
    if not plans:
        raise AnytimeYoloError("it holds no plan")
    if len({plan.mode for plan in plans.values()}) > 1:
        raise AnytimeYoloError("it mixes soft and hard plans")
    return plans


def _read_chunk(fields: Any) -> Chunk:
    name = fields["exit"]
    return Chunk(tuple(fields["blocks"]), None if name is None else parse_exit(str(name)))


def _check_blocks(blocks: tuple[int, ...], done: set[int], architecture: Architecture) -> None:
    """Adds the blocks to `done`."""
    if not blocks:
        raise AnytimeYoloError("it has no blocks")
    for block in blocks:
        if type(block) is not int or not 0 <= block < len(architecture.blocks):
            raise AnytimeYoloError(f"it names block {block!r}, which {architecture.name} lacks")
        if block in done:
            raise AnytimeYoloError(f"it runs block {block} a second time")
        if missing := set(architecture.blocks[block].inputs) - done:
            raise AnytimeYoloError(f"it runs block {block} before its input, block {min(missing)}")
        done.add(block)


def _check_answer(exit: Exit, held: Exit, done: set[int], architecture: Architecture) -> None:
    if exit:
        check_exit(architecture, exit)
    if missing := set(exit) - done:
        raise AnytimeYoloError(f"it answers from block {min(missing)} before it has run")
    if state_of(held) & ~builds_on(architecture, exit):
        raise AnytimeYoloError(f"it goes back behind the earlier exit {exit_name(held)}")
