"""What the planner reads (a Profile) and what it produces (a Plan)."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

from anytime_yolo_ros.architecture import Exit
from anytime_yolo_ros.errors import AnytimeYoloError

Mode = Literal["soft", "hard"]


@dataclass(frozen=True)
class Profile:
    """What the parts of a network cost on this machine at one input size, in milliseconds."""

    blocks: dict[int, float]
    heads: dict[int, float]  # By the block that the head reads.
    border: float = 0.0  # Paid once for each piece that is run.

    def cost(self, piece: "Piece") -> float:
        blocks = sum(self.blocks[block] for block in piece.blocks)
        return blocks + sum(self.heads[at] for at in piece.heads) + self.border

    def scaled(self, pixel_share: float) -> "Profile":
        """An estimate for another input size."""
        return replace(
            self,
            blocks={at: ms * pixel_share for at, ms in self.blocks.items()},
            heads={at: ms * pixel_share for at, ms in self.heads.items()},
        )

    def blocks_only(self) -> "Profile":
        """The paper's accounting, in which heads and borders are free."""
        return Profile(self.blocks, dict.fromkeys(self.heads, 0.0))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Profile":
        try:
            return cls(
                blocks={int(at): _duration(ms) for at, ms in fields["blocks"].items()},
                heads={int(at): _duration(ms) for at, ms in fields["heads"].items()},
                border=_duration(fields["border"]),
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise AnytimeYoloError(f"the profile is damaged: {error!r}") from error


def _duration(milliseconds: float) -> float:
    if not 0 <= milliseconds < math.inf:
        raise ValueError(f"{milliseconds} is not a duration")
    return float(milliseconds)


@dataclass(frozen=True)
class Piece:
    """What one engine call runs: blocks in this order, then heads. It cannot be interrupted."""

    blocks: tuple[int, ...] = ()
    heads: tuple[int, ...] = ()


@dataclass(frozen=True)
class Chunk:
    blocks: tuple[int, ...]
    exit: Exit | None  # The best answer once this chunk has run. It may repeat the one before.


@dataclass(frozen=True)
class Plan:
    input_size: int
    mode: Mode
    chunks: tuple[Chunk, ...]  # The last one's exit is the best.

    @property
    def blocks(self) -> tuple[int, ...]:
        """In the order that they run."""
        return tuple(block for chunk in self.chunks for block in chunk.blocks)

    @cached_property
    def pieces(self) -> tuple[Piece, ...]:
        """One piece per chunk.

        In hard mode it includes the heads that its exit adds. In soft mode only the last does,
        because nothing is left to decide by then.
        """
        pieces: list[Piece] = []
        done: set[int] = set()
        for chunk in self.chunks:
            answers = self.mode == "hard" or chunk is self.chunks[-1]
            heads = tuple(at for at in chunk.exit or () if answers and at not in done)
            done.update(heads)
            pieces.append(Piece(chunk.blocks, heads))
        return tuple(pieces)

    @cached_property
    def finishers(self) -> tuple[Piece | None, ...]:
        """Per chunk, the heads that have yet to run if the pass stops after it."""
        return tuple(
            Piece(heads=chunk.exit)
            if self.mode == "soft" and chunk.exit and chunk is not self.chunks[-1]
            else None
            for chunk in self.chunks
        )

    @cached_property
    def exits(self) -> tuple[Exit, ...]:
        """Each exit once, earliest first."""
        return tuple(dict.fromkeys(chunk.exit for chunk in self.chunks if chunk.exit))

    @cached_property
    def exit_chunks(self) -> tuple[int, ...]:
        """For each of `exits`, the chunk that first reaches it."""
        reached = [chunk.exit for chunk in self.chunks]
        return tuple(map(reached.index, self.exits))

    def answer_times(self, profile: Profile) -> list[tuple[Exit, float]]:
        """For each exit, the shortest time in which a frame gets its answer, in milliseconds."""
        times: dict[Exit, float] = {}
        elapsed = 0.0
        for chunk, piece, finisher in zip(self.chunks, self.pieces, self.finishers, strict=True):
            elapsed += profile.cost(piece)
            if chunk.exit:
                times.setdefault(chunk.exit, elapsed + (profile.cost(finisher) if finisher else 0))
        return list(times.items())

    def overhead(self, profile: Profile) -> float:
        """The cost of a run to the end, as a multiple of the same network in one piece."""
        whole = Piece(self.blocks, self.exits[-1])
        return sum(map(profile.cost, self.pieces)) / profile.cost(whole)

    def longest_wait(self, profile: Profile) -> float:
        """The most that the network can still run after a stop, once a first exit is reached."""
        steps = zip(self.chunks, self.pieces[1:], self.finishers[1:], strict=False)
        return max(
            (
                profile.cost(piece) + (profile.cost(finisher) if finisher else 0)
                for before, piece, finisher in steps
                if before.exit
            ),
            default=0.0,
        )
