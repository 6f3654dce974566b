"""The graph that plans are paths in: exits are its nodes, and the work between two is a step.

Running a block before any exit needs it only delays that exit. So a pass at an exit has run exactly
the blocks which that exit needs, and a path through the exits settles the order of the blocks too.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anytime_yolo_ros.architecture import Architecture, Exit
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.planning.plan import Chunk, Mode, Piece, Plan, Profile
from anytime_yolo_ros.planning.states import blocks_of, builds_on, state_of

START: Exit = ()

# Shares of the network's time in one piece.
_MIN_ROOM = 1 / 8  # Dear heads must not put a border after every block.
_GLUE = 0.02  # Joins and resizes this cheap stay with a long block beside them.


@dataclass(frozen=True, slots=True)
class Step:
    source: Exit
    target: Exit
    parts: list[tuple[int, ...]]  # The blocks, cut into chunks.
    cost: float  # What it adds to a run to the end.
    duration: float  # From the source's answer to the target's.
    new_heads: int


class ExitGraph:
    """Every step from an exit to a better one, on the way to the best.

    `max_wait` is how long a stop may wait for a chunk and its finishing heads, as a share of the
    network's time in one piece. Longer steps are cut into several chunks.
    """

    def __init__(
        self,
        architecture: Architecture,
        profile: Profile,
        quality: dict[Exit, float],
        mode: Mode,
        min_ap50: float = 0.0,
        max_wait: float = math.inf,
    ) -> None:
        if not quality:
            raise AnytimeYoloError("cannot plan a model that has no exit of known quality")
        self.profile, self._max_wait = profile, max_wait
        self._joins = {at for at, block in enumerate(architecture.blocks) if len(block.inputs) > 1}
        self.mode = mode
        self.quality = {START: 0.0, **quality}
        needs = {exit: architecture.blocks_for(exit) for exit in self.quality}
        alone = {exit: profile.cost(Piece(needs[exit], exit)) for exit in quality}
        # On a tie the last exit wins: the scored photos may just lack what its last heads find.
        self.best = max(
            quality, key=lambda exit: (quality[exit], exit == architecture.last_exit, -alone[exit])
        )
        self.one_piece_ms = alone[self.best]
        self._states = {exit: state_of(blocks) for exit, blocks in needs.items()}
        self._heads = {exit: state_of(exit) for exit in needs}
        self._builds_on = {exit: builds_on(architecture, exit) for exit in quality}

        good = [exit for exit in quality if quality[exit] >= min_ap50 and quality[exit] > 0]
        early = [exit for exit in good if any(self._steps([exit], self.best))]
        exits = [START, *sorted(early, key=quality.__getitem__), self.best]
        # By target, with every source before its targets.
        self.steps_to = {
            target: list(self._steps(exits[:index], target))
            for index, target in enumerate(exits[1:], start=1)
        }

    def steps_from(self, source: Exit) -> list[Step]:
        return [step for steps in self.steps_to.values() for step in steps if step.source == source]

    def passes(self, earlier: Exit, later: Exit) -> bool:
        """Whether the blocks of `later` offer `earlier` on their way."""
        return (
            not self._heads[earlier] & ~self._builds_on[later]
            and self._states[earlier] != self._states[later]
        )

    def plan(self, path: Iterable[Step], input_size: int) -> Plan:
        chunks: list[Chunk] = []
        for step in path:
            chunks += [Chunk(blocks, step.source or None) for blocks in step.parts[:-1]]
            chunks.append(Chunk(step.parts[-1], step.target))
        return Plan(input_size, self.mode, tuple(chunks))

    def _steps(self, sources: list[Exit], target: Exit) -> Iterator[Step]:
        for source in sources:
            better = source == START or self.quality[source] < self.quality[target]
            if better and self.passes(source, target):
                step = self._step(source, target)
                if step.duration >= 0:  # Or else the better exit would also answer sooner.
                    yield step

    def _step(self, source: Exit, target: Exit) -> Step:
        profile = self.profile
        blocks = blocks_of(self._states[target] & ~self._states[source])
        new_heads = tuple(at for at in target if at not in source)
        heads = new_heads if self.mode == "hard" else target if target == self.best else ()
        heads_ms = sum(profile.heads[at] for at in heads)
        before, after = self._finishing_ms(source), self._finishing_ms(target)
        # A pass goes on to its first exit whatever happens, so that step needs no border.
        parts = self._cut(blocks, max(before, after + heads_ms)) if source else [blocks]
        cost = profile.cost(Piece(blocks)) + heads_ms + (len(parts) - 1) * profile.border
        return Step(source, target, parts, cost, cost + after - before, len(new_heads))

    def _finishing_ms(self, exit: Exit) -> float:
        if self.mode == "hard" or exit in (START, self.best):
            return 0.0
        return self.profile.cost(Piece(heads=exit))

    def _cut(self, blocks: tuple[int, ...], finishing_ms: float) -> list[tuple[int, ...]]:
        """The fewest chunks that keep a stop's wait short, as far as single blocks allow."""
        if self._max_wait == math.inf:
            return [blocks]
        times = [self.profile.blocks[block] for block in blocks]
        room = max(
            self._max_wait * self.one_piece_ms - finishing_ms - self.profile.border,
            _MIN_ROOM * self.one_piece_ms,
            max(times) + _GLUE * self.one_piece_ms,
        )
        parts, start, used = [], 0, 0.0
        for index, time in enumerate(times):
            # A join of nothing but a chunk's inputs has no layer to take its memory layout from.
            if used + time > room and blocks[index] not in self._joins:
                parts.append(blocks[start:index])
                start, used = index, 0.0
            used += time
        return [*parts, blocks[start:]]
