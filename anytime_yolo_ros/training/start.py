"""The model that a run starts from: new, or with what fits of a trained one."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from anytime_yolo_ros.architecture import Architecture
from anytime_yolo_ros.model.network import AnytimeYolo, load_model
from anytime_yolo_ros.training.adopting.exits import with_early_exits
from anytime_yolo_ros.training.checkpoints.convert import CHECKPOINT_SUFFIXES, read_checkpoint
from anytime_yolo_ros.weights import ModelInfo, Weights
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A trained model to start from."""

    model: AnytimeYolo
    info: ModelInfo
    name: str
    sha256: str


def open_source(path: str | Path) -> Source:
    """Read what `--init` names."""
    if Path(path).suffix.lower() in CHECKPOINT_SUFFIXES:
        checkpoint = read_checkpoint(Path(path))
        model = with_early_exits(checkpoint.model)
        info = ModelInfo(model.architecture, checkpoint.class_names or [], checkpoint.input_size)
        return Source(model, info, checkpoint.path.name, checkpoint.sha256)
    weights = Weights.open(path)
    return Source(load_model(weights), weights.info, weights.path.name, weights.sha256)


@torch.no_grad()
def carry_over(source: Source, model: AnytimeYolo, class_names: list[str]) -> float:
    """Copy every tensor that fits, and return the share of the trunk's weights that did."""
    pairs = _pair_blocks(source.model.architecture, model.architecture)
    carried = sum(_copy_fitting(source.model.blocks[old], model.blocks[new]) for old, new in pairs)
    rows = _pair_classes(source.info.class_names, class_names)
    for old, new in pairs:
        if str(old) in source.model.heads and str(new) in model.heads:
            _copy_head(source.model.heads[str(old)], model.heads[str(new)], rows)
    share = carried / sum(tensor.numel() for tensor in model.blocks.state_dict().values())
    logger.info(
        "Starting from %s: %d%% of the trunk fits, and it knows %d of %s by name.",
        *(source.name, 100 * share, len(rows), counted(len(class_names), "class")),
    )
    return share


def _pair_blocks(old: Architecture, new: Architecture) -> list[tuple[int, int]]:
    """Blocks with the same job. A transposed table has the plain one's at other indices."""
    old_jobs, new_jobs = _blocks_by_job(old), _blocks_by_job(new)
    return [pair for job in new_jobs for pair in zip(old_jobs[job], new_jobs[job], strict=False)]


def _blocks_by_job(architecture: Architecture) -> dict[Any, list[int]]:
    jobs = defaultdict(list)
    for index, block in enumerate(architecture.blocks):
        jobs[block.kind, block.channels, architecture.strides[index]].append(index)
    return jobs


def _pair_classes(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    rows = {name.casefold(): row for row, name in enumerate(old)}
    exact = {name: row for row, name in enumerate(old)}
    found = (exact.get(name, rows.get(name.casefold())) for name in new)
    return [(old_row, row) for row, old_row in enumerate(found) if old_row is not None]


def _copy_fitting(old: nn.Module, new: nn.Module, skip: tuple[Tensor, ...] = ()) -> int:
    offered, count = old.state_dict(), 0
    for name, tensor in new.state_dict(keep_vars=True).items():
        fits = name in offered and offered[name].shape == tensor.shape
        if fits and not any(tensor is other for other in skip):
            count += tensor.copy_(offered[name]).numel()
    return count


def _copy_head(old: nn.Module, new: nn.Module, rows: list[tuple[int, int]]) -> None:
    if type(old) is not type(new):
        return
    old_output, new_output = _class_output(old), _class_output(new)
    # Equally many classes are not the same classes, so these go row by row.
    _copy_fitting(old, new, skip=new_output)
    if old_output[0].shape[1:] == new_output[0].shape[1:]:
        for old_tensor, new_tensor in zip(old_output, new_output, strict=True):
            for old_row, row in rows:
                new_tensor[row] = old_tensor[old_row]


def _class_output(head: nn.Module) -> tuple[Tensor, ...]:
    """The kernel and bias that give a head's class logits."""
    *_, output = head.get_submodule("classes").modules()
    return tuple(output.parameters())
