"""Scoring a torch model's exits, with one run of the trunk and of each head per photo."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product

import numpy as np
import torch

from anytime_yolo_ros.architecture import Architecture, Exit
from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.detections import DEFAULT_IOU, Detections, HeadOutput, decode, suppress
from anytime_yolo_ros.evaluation.coco import (
    SCORED_PER_PHOTO,
    SCORING_CONFIDENCE,
    Scorer,
    best_scored,
    check_answer_count,
    spread_evenly,
)
from anytime_yolo_ros.images import Image, Letterbox, Shape, input_shape
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.planning.states import newest_exits, sub_exits_by_scale
from anytime_yolo_ros.weights import Quality, QualityTable

MAX_TABLE_PHOTOS = 1000
_BATCH_PIXELS = 8 * 320 * 320

# From a batch of letterboxed photos and the sub-exits to run, to each photo's heads.
Forward = Callable[[Image, tuple[int, ...]], list[dict[int, HeadOutput]]]


def measure_quality(
    model: AnytimeYolo, samples: Sequence[Sample], input_sizes: Iterable[int], full_size: int
) -> QualityTable:
    """The table that a weights file stores, from at most MAX_TABLE_PHOTOS photos.

    The full size has every exit that can be the newest available; the others, the trained ones.
    """
    samples = spread_evenly(samples, MAX_TABLE_PHOTOS)
    trained = model.architecture.exits
    plannable = list(dict.fromkeys([*newest_exits(model.architecture), *trained]))
    return {
        size: score_exits(model, samples, size, plannable if size == full_size else trained)
        for size in sorted({*input_sizes, full_size})
    }


def score_exits(
    model: AnytimeYolo, samples: Sequence[Sample], input_size: int, exits: Sequence[Exit]
) -> dict[Exit, Quality]:
    """Score an unfused model on whatever device it is, leaving it as it was."""
    scorer = Scorer(samples, model.class_count)
    answers = answer_photos(model, samples, input_size, exits)
    scores = {exit: scorer.score(found).overall for exit, found in answers.items()}
    return {exit: Quality(one.ap50, one.ap, one.recall) for exit, one in scores.items()}


def all_exits(architecture: Architecture) -> list[Exit]:
    """Every combination of at most one sub-exit per scale."""
    choices = [[*scale, None] for scale in sub_exits_by_scale(architecture)]
    exits = (tuple(at for at in choice if at is not None) for choice in product(*choices))
    return [exit for exit in exits if exit]


def answer_photos(
    model: AnytimeYolo,
    samples: Sequence[Sample],
    input_size: int,
    exits: Sequence[Exit],
    iou: float = DEFAULT_IOU,
) -> dict[Exit, list[Detections]]:
    """What each exit finds in each photo, down to SCORING_CONFIDENCE."""
    return answer_photos_with(_torch_forward(model), samples, input_size, exits, iou)


def answer_photos_with(
    forward: Forward,
    samples: Sequence[Sample],
    input_size: int,
    exits: Sequence[Exit],
    iou: float = DEFAULT_IOU,
) -> dict[Exit, list[Detections]]:
    check_answer_count(len(samples), len(exits))
    sub_exits = tuple(sorted({at for exit in exits for at in exit}))
    answers = {exit: [Detections.empty()] * len(samples) for exit in exits}
    for shape, batch in _batches(samples, input_size):
        canvases, letterboxes = draw_batch([samples[index] for index in batch], shape)
        outputs = forward(canvases, sub_exits)
        for index, letterbox, heads in zip(batch, letterboxes, outputs, strict=True):
            candidates = {at: decode([head], SCORING_CONFIDENCE) for at, head in heads.items()}
            for exit in exits:
                best = _best_boxes(Detections.join([candidates[at] for at in exit]), iou)
                boxes = letterbox.to_frame(best.boxes)
                answers[exit][index] = Detections(boxes, best.scores, best.class_ids)
    return answers


def draw_batch(samples: Sequence[Sample], shape: Shape) -> tuple[Image, list[Letterbox]]:
    canvases = np.empty((len(samples), *shape, 3), np.uint8)
    letterboxes = [Letterbox.fit((sample.height, sample.width), shape) for sample in samples]
    for sample, letterbox, canvas in zip(samples, letterboxes, canvases, strict=True):
        letterbox.draw(read_photo(sample.path), canvas)
    return canvases, letterboxes


def _batches(samples: Sequence[Sample], input_size: int) -> Iterator[tuple[Shape, list[int]]]:
    by_shape = defaultdict(list)
    for index, sample in enumerate(samples):
        by_shape[input_shape((sample.height, sample.width), input_size)].append(index)
    for shape, indices in by_shape.items():
        step = max(1, _BATCH_PIXELS // (shape[0] * shape[1]))
        for start in range(0, len(indices), step):
            yield shape, indices[start : start + step]


def _torch_forward(model: AnytimeYolo) -> Forward:
    network = model.fused().float().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device, strides = next(network.parameters()).device, model.architecture.strides

    @torch.inference_mode()
    def forward(canvases: Image, sub_exits: tuple[int, ...]) -> list[dict[int, HeadOutput]]:
        images = torch.from_numpy(canvases).to(device).permute(0, 3, 1, 2) / 255
        maps = {
            at: [logits.permute(0, 2, 3, 1).float().cpu().numpy() for logits in pair]
            for at, pair in network(images, sub_exits).items()
        }
        return [
            {at: HeadOutput(pair[0][row], pair[1][row], strides[at]) for at, pair in maps.items()}
            for row in range(len(canvases))
        ]

    return forward


def _best_boxes(candidates: Detections, iou: float) -> Detections:
    """The boxes of `suppress` that get scored.

    NMS is quadratic and only a better box can remove a box, so the best few are tried first.
    """
    ranking = np.argsort(-candidates.scores, kind="stable")
    kept = suppress(candidates[ranking[: 3 * SCORED_PER_PHOTO]], iou)
    if len(kept) < SCORED_PER_PHOTO and len(candidates) > 3 * SCORED_PER_PHOTO:
        kept = suppress(candidates, iou)
    return best_scored(kept)
