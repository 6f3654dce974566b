"""Timing engines, and from that each block and head, on this machine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from statistics import median

from anytime_yolo_ros.architecture import Architecture
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.planning.plan import Chunk, Piece, Plan, Profile
from anytime_yolo_ros.runtime.backend import Backend, Engine, Timings
from anytime_yolo_ros.runtime.costs import COLD_PASSES

Turn = Callable[[], AbstractContextManager[object]]


def usual_timings(
    engines: Sequence[Engine], rounds: int, turn: Turn = nullcontext
) -> list[Timings]:
    """The engines take turns, and the median round counts.

    So neither a passing load nor a lucky moment favours any engine or piece.
    """
    return _in_turns(engines, rounds, turn, runs=COLD_PASSES + 2)


def cold_timings(engines: Sequence[Engine], rounds: int, turn: Turn) -> list[Timings]:
    """Of a run that follows the other engines' runs."""
    return _in_turns(engines, rounds, turn, runs=1)


def _in_turns(engines: Sequence[Engine], rounds: int, turn: Turn, runs: int) -> list[Timings]:
    def run(engine: Engine) -> Timings:
        with turn():
            return engine.time_pieces()

    def best(engine: Engine) -> Timings:
        return _by_piece(min, [run(engine) for _ in range(runs)])

    by_round = [list(map(best, engines)) for _ in range(rounds)]
    return [_by_piece(median, own) for own in zip(*by_round, strict=True)]


def _by_piece(pick: Callable[[list[float]], float], runs: Sequence[Timings]) -> Timings:
    return {piece: pick([run[piece] for run in runs]) for piece in runs[0]}


def in_one_piece(architecture: Architecture, input_size: int) -> Plan:
    """The same network as a detector that cannot be interrupted."""
    last = architecture.last_exit
    return Plan(input_size, "soft", (Chunk(architecture.blocks_for(last), last),))


def measure_profile(backend: Backend, architecture: Architecture, shape: Shape) -> Profile:
    """Time every block and head alone. What that adds to one piece is the cost of the borders."""
    whole = in_one_piece(architecture, max(shape))
    blocks = whole.chunks[0].blocks
    chunks = [Chunk((at,), (at,) if at in architecture.sub_exits else None) for at in blocks]
    apart = Plan(max(shape), "soft", (*chunks, Chunk((), architecture.last_exit[:1])))
    alone, together = usual_timings([backend.compile(p, shape) for p in (apart, whole)], 5)

    block_ms = {at: 1000 * alone[Piece(blocks=(at,))] for at in blocks}
    head_ms = {at: 1000 * alone[Piece(heads=(at,))] for at in architecture.sub_exits}
    parts = [*block_ms.values(), *(head_ms[at] for at in architecture.last_exit)]
    whole_ms = 1000 * together[whole.pieces[0]]
    border = max(0.0, sum(parts) - whole_ms) / (len(parts) - 1)
    return Profile(
        blocks={at: max(0.0, ms - border) for at, ms in block_ms.items()},
        heads={at: max(0.0, ms - border) for at, ms in head_ms.items()},
        border=border,
    )
