"""Scoring detections against labels by COCO's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from numpy.typing import NDArray

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, Detections
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.runtime.result import Result
from anytime_yolo_ros.wording import counted

SCORING_CONFIDENCE = 0.001  # AP needs the whole precision-recall curve.
SCORED_PER_PHOTO = 100
MAX_ANSWERS = 500_000  # Photos × exits. Each answer holds up to 3 kB until it is scored.
OBJECT_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_ANY_SIZE = (0, 1e10)

Annotation = dict[str, Any]


@dataclass(frozen=True)
class Scores:
    """Fractions, averaged over the classes that have labels."""

    ap50: float
    ap: float  # AP50:95.
    precision: float  # At IoU 0.5 and the working confidence, like recall.
    recall: float


@dataclass(frozen=True)
class Breakdown:
    """Classes and sizes with no labels are left out."""

    overall: Scores
    by_class: dict[int, Scores]
    by_size: dict[str, Scores]


class Scorer:
    """Holds the labels of some photos, to score any number of answers against."""

    def __init__(self, samples: Sequence[Sample], class_count: int) -> None:
        if all(sample.ignored.all() for sample in samples):
            raise AnytimeYoloError("there is nothing to score against: no photo has a labelled box")
        self._class_count = class_count
        self._photos = [{"id": photo} for photo in range(len(samples))]
        self._labels = self._index(
            [
                annotation
                for photo, sample in enumerate(samples)
                for annotation in _annotations(photo, sample, "iscrowd", sample.ignored.astype(int))
            ]
        )

    def score(
        self, answers: Sequence[Detections], confidence: float = DEFAULT_CONFIDENCE
    ) -> Breakdown:
        """Score one answer per photo, each sorted by falling score and in the photo's pixels."""
        assert len(answers) == len(self._photos)
        found = [
            annotation
            for photo, answer in enumerate(answers)
            for annotation in _annotations(photo, answer, "score", answer.scores)[:SCORED_PER_PHOTO]
        ]
        curves = self._evaluate(found, [_ANY_SIZE, *OBJECT_SIZES.values()])["precision"][..., 0]
        confident = [annotation for annotation in found if annotation["score"] > confidence]
        table = np.stack(  # Class × size × the fields of Scores.
            [curves[0].mean(axis=0), curves.mean(axis=(0, 1)), *self._working_point(confident)], -1
        )
        labelled = table[..., 0] >= 0  # The evaluator writes -1 where there is no label.
        return Breakdown(
            _mean(table[labelled[:, 0], 0]),
            {int(at): _mean(table[[at], 0]) for at in np.flatnonzero(labelled[:, 0])},
            {
                name: _mean(table[labelled[:, size], size])
                for size, name in enumerate(OBJECT_SIZES, start=1)
                if labelled[:, size].any()
            },
        )

    def _working_point(self, found: list[Annotation]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Precision and recall at IoU 0.5, by class and size. A hit has the size of its label."""
        matched = self._evaluate(found, [_ANY_SIZE], ious=[0.5])["matched"]
        label_of = {int(box): int(label) for box, label in (pair.split("_") for pair in matched)}
        labels = self._labels.anns
        hits = self._count([labels[label] for label in label_of.values()])
        false = self._count([one for one in found if one["id"] not in label_of])
        return (
            hits / np.maximum(hits + false, 1),
            hits / np.maximum(self._count(list(labels.values())), 1),
        )

    def _count(self, annotations: list[Annotation]) -> NDArray[Any]:
        """How many that are not crowds there are, by class and size."""
        counts = np.zeros((self._class_count, 1 + len(OBJECT_SIZES)))
        for one in annotations:
            for size, (low, high) in enumerate([_ANY_SIZE, *OBJECT_SIZES.values()]):
                if low <= one["area"] <= high and not one.get("iscrowd"):
                    counts[one["category_id"], size] += 1
        return counts

    def _evaluate(
        self,
        found: list[Annotation],
        areas: Sequence[tuple[float, float]],
        ious: Sequence[float] = (),
    ) -> dict[str, Any]:
        evaluator = COCOeval_faster(self._labels, self._index(found), "bbox")
        evaluator.params.areaRng = [list(area) for area in areas]
        evaluator.params.maxDets = [SCORED_PER_PHOTO]
        if ious:
            evaluator.params.iouThrs = np.array(ious)
        evaluator.evaluate()
        evaluator.accumulate()
        return dict(evaluator.eval)

    def _index(self, annotations: list[Annotation]) -> COCO:
        for number, annotation in enumerate(annotations, start=1):  # Zero would mean "no match".
            annotation["id"] = number
        classes = [{"id": class_id} for class_id in range(self._class_count)]
        return COCO({"images": self._photos, "categories": classes, "annotations": annotations})


def check_answer_count(photos: int, exits: int) -> None:
    if photos * exits > MAX_ANSWERS:
        raise AnytimeYoloError(
            f"{counted(exits, 'exit')} on {photos:,} photos would pass the limit of "
            f"{MAX_ANSWERS:,} answers; use at most {MAX_ANSWERS // exits:,} photos (--limit)"
        )


def spread_evenly(samples: Sequence[Sample], count: int) -> list[Sample]:
    """At most `count` samples from the whole list, which is often sorted by class or by source."""
    count = min(count, len(samples))
    return [samples[index * len(samples) // count] for index in range(count)]


def scored_boxes(result: Result) -> Detections:
    """The part of a detector's answer that counts."""
    return best_scored(Detections(result.boxes, result.scores, result.class_ids))


def best_scored(found: Detections) -> Detections:
    """A copy of the first SCORED_PER_PHOTO. A view would keep all of them in memory."""
    return found[np.arange(min(len(found), SCORED_PER_PHOTO))]


def _annotations(
    photo: int, objects: Sample | Detections, key: str, values: NDArray[Any]
) -> list[Annotation]:
    boxes = objects.boxes.astype(np.float64)
    boxes[:, 2:] -= boxes[:, :2]
    rows = zip(boxes.tolist(), objects.class_ids.tolist(), values.tolist(), strict=True)
    return [
        {"image_id": photo, "category_id": kind, "bbox": box, "area": box[2] * box[3], key: value}
        for box, kind, value in rows
    ]


def _mean(rows: NDArray[Any]) -> Scores:
    return Scores(*rows.mean(axis=0).tolist())
