"""A network as plain data: blocks, their routes, and the heads on them."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any

from anytime_yolo_ros.errors import AnytimeYoloError

IMAGE = -1  # The route of a block that reads the network's input.
STRIDES = (8, 16, 32)
BOX_BINS = 16  # Each side of a box is a distribution over this many distances.

# What model/ can build. The names stand here too, so that a file can be checked without torch.
BLOCK_STRIDES: dict[str, float] = {
    **dict.fromkeys(["conv", "aconv", "adown"], 2),
    **dict.fromkeys(["elan", "csp_elan", "c2f", "c2f_plain", "c3k2", "c3k2_csp", "c2psa"], 1),
    **dict.fromkeys(["spp_elan", "sppf", "sppf_linear", "concat"], 1),
    "upsample": 0.5,
}
HEAD_KINDS = ("light", "residual", "yolo", "yolo_separable")
_MAX_BLOCKS = 64
_MAX_TOTAL_DEPTH = 256
_MAX_WIDTH = 2**14

# The blocks whose heads answer together, finest stride first. One such head is a sub-exit.
Exit = tuple[int, ...]


def exit_name(exit: Exit) -> str:
    return "-".join(map(str, exit))


def parse_exit(name: str) -> Exit:
    return tuple(map(int, name.split("-")))


def feature_name(block: int) -> str:
    """What a block's output is called in an exported graph."""
    return "image" if block == IMAGE else f"block{block}"


def head_output_names(block: int) -> tuple[str, str]:
    return f"classes{block}", f"boxes{block}"


@dataclass(frozen=True)
class Block:
    """One row of a network's table."""

    kind: str  # A key of model.blocks.BLOCK_TYPES.
    inputs: tuple[int, ...]
    channels: int = 0  # Of the output. Zero for a block that only joins or resizes its inputs.
    hidden: int = 0
    depth: int = 0
    stride: float = 1  # Relative to the input; 0.5 doubles the resolution.


@dataclass(frozen=True)
class Head:
    """The sub-exit on one block."""

    block: int
    kind: str  # A key of model.heads.HEAD_TYPES.
    class_width: int
    box_width: int = 0  # Zero where boxes share the class tower.
    box_groups: int = 1
    depth: int = 1


@dataclass(frozen=True)
class Architecture:
    name: str
    blocks: tuple[Block, ...]
    heads: tuple[Head, ...]
    exits: tuple[Exit, ...]  # The ones that are trained, earliest first.

    @property
    def last_exit(self) -> Exit:
        return self.exits[-1]

    @cached_property
    def sub_exits(self) -> tuple[int, ...]:
        return tuple(head.block for head in self.heads)

    @cached_property
    def channels(self) -> dict[int, int]:
        """The output width of each block, and of IMAGE."""
        channels = {IMAGE: 3}
        for index, block in enumerate(self.blocks):
            channels[index] = block.channels or sum(channels[source] for source in block.inputs)
        return channels

    @cached_property
    def strides(self) -> dict[int, int]:
        """Input pixels per output cell of each block, and of IMAGE."""
        strides = {IMAGE: 1}
        for index, block in enumerate(self.blocks):
            strides[index] = round(strides[block.inputs[0]] * block.stride)
        return strides

    def blocks_for(self, wanted: tuple[int, ...]) -> tuple[int, ...]:
        """The wanted blocks and all that they depend on, in table order."""
        needed = set(wanted)
        for index in reversed(range(len(self.blocks))):
            if index in needed:
                needed.update(self.blocks[index].inputs)
        return tuple(sorted(needed - {IMAGE}))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, table: dict[str, Any]) -> "Architecture":
        return cls(
            name=table["name"],
            blocks=tuple(
                Block(**{**row, "inputs": tuple(row["inputs"])}) for row in table["blocks"]
            ),
            heads=tuple(Head(**row) for row in table["heads"]),
            exits=tuple(map(tuple, table["exits"])),
        )


def require(holds: object, problem: str) -> None:
    if not holds:
        raise AnytimeYoloError(problem)


def check_architecture(architecture: Architecture) -> None:
    """Refuse a table from a file unless it describes a network of a sane size."""
    blocks, heads = architecture.blocks, architecture.heads
    require(isinstance(architecture.name, str), "its architecture has no name")
    require(0 < len(blocks) <= _MAX_BLOCKS, f"its table must have 1 to {_MAX_BLOCKS} blocks")
    for index, block in enumerate(blocks):
        _check_block(index, block)
    for index, block in enumerate(blocks):
        strides = {architecture.strides[source] for source in block.inputs}
        require(len(strides) == 1, f"block {index} joins maps of different sizes")
    for head in heads:
        name = f"the head on block {head.block!r}"
        require(head.kind in HEAD_KINDS, f"{name} is of the unknown kind {head.kind!r}")
        _check_sizes(name, head)
        require(architecture.strides.get(head.block) in STRIDES, f"{name} has no map to read")
    require(len(set(architecture.sub_exits)) == len(heads), "two heads share a block")
    depth = sum(block.depth for block in blocks) + sum(head.depth for head in heads)
    require(depth <= _MAX_TOTAL_DEPTH, f"its depths add up to more than {_MAX_TOTAL_DEPTH}")
    require(architecture.exits, "its table has no exits")
    for exit in architecture.exits:
        check_exit(architecture, exit)


def check_exit(architecture: Architecture, exit: Exit) -> None:
    name = f"exit {exit_name(exit)}"
    require(exit, "an exit names no block")
    for at in exit:
        has_head = type(at) is int and at in architecture.sub_exits
        require(has_head, f"{name} names block {at!r}, which has no head")
    strides = [architecture.strides[at] for at in exit]
    is_ordered = strides == sorted(set(strides))
    require(is_ordered, f"{name} does not go fine to coarse, with one head per scale")


def _check_block(index: int, block: Block) -> None:
    name, kind = f"block {index}", block.kind
    require(kind in list(BLOCK_STRIDES), f"{name} is of the unknown kind {kind!r}")
    require(block.stride == BLOCK_STRIDES[kind], f"{name} cannot have stride {block.stride!r}")
    _check_sizes(name, block)
    has_weights = kind not in ("concat", "upsample")
    require(bool(block.channels) == has_weights, f"{name} cannot have {block.channels} channels")
    is_earlier = [type(source) is int and IMAGE <= source < index for source in block.inputs]
    count_fits = len(is_earlier) > 1 if kind == "concat" else len(is_earlier) == 1
    require(count_fits and all(is_earlier), f"{name} cannot read from {list(block.inputs)}")


def _check_sizes(name: str, row: Block | Head) -> None:
    for size in (spec.name for spec in fields(row) if spec.type is int):
        value = getattr(row, size)
        require(type(value) is int and 0 <= value <= _MAX_WIDTH, f"{name} has {size} {value!r}")
