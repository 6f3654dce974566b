"""Timing engines, and from that each block and head, on this machine."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from anytime_yolo_ros.architecture import Architecture
from anytime_yolo_ros.images import Shape
from anytime_yolo_ros.planning.plan import Chunk, Piece, Plan, Profile
from anytime_yolo_ros.runtime.backend import Backend, Engine, Timings
from anytime_yolo_ros.runtime.costs import COLD_PASSES


def quickest_timings(
    engines: Sequence[Engine],
    rounds: int,
    turn: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> list[Timings]:
    """Interleaved and best of several, so that a passing load favours no engine or piece."""
    best: list[Timings] = [{} for _ in engines]
    for _ in range(rounds):
        for engine, so_far in zip(engines, best, strict=True):
            for _ in range(COLD_PASSES + 2):
                with turn():
                    timings = engine.time_pieces()
                for piece, seconds in timings.items():
                    so_far[piece] = min(seconds, so_far.get(piece, seconds))
    return best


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
    alone, together = quickest_timings([backend.compile(p, shape) for p in (apart, whole)], 5)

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
