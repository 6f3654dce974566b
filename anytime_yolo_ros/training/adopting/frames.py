"""Turning a folder, a video or a bag into photos to learn from and photos to score on."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.data.frames import Source
from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, Detections
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.quality import answer_photos
from anytime_yolo_ros.images import resize
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.wording import counted

MAX_SET_ASIDE = 300
_SET_ASIDE_SHARE = 0.1
_SET_ASIDE_RUNS = 10
_JPEG_QUALITY = 92


def save_frames(source: Source, count: int, long_side: int, folder: Path) -> list[Sample]:
    """Write at most `count` frames as small photos, which can be read in any order, and fast."""
    samples, nothing = [], Detections.empty()
    total = min(count, len(source))
    for frame in tqdm(source.spread(count), "Reading", total, leave=False, disable=None):
        scale = min(1.0, long_side / max(frame.image.shape[:2]))
        height, width = (max(1, round(side * scale)) for side in frame.image.shape[:2])
        pixels = cv2.cvtColor(resize(frame.image, (height, width)), cv2.COLOR_RGB2BGR)
        _, jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        path = folder / f"{frame.index}.jpg"
        path.write_bytes(jpeg.tobytes())
        samples.append(
            Sample(path, width, height, nothing.boxes, nothing.class_ids, np.empty(0, np.bool_))
        )
    return samples


def set_aside(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Those to learn from and those to score on.

    Neighbouring frames are near copies, so a few unbroken runs are set aside, not single frames.
    """
    if len(samples) < 2:
        raise AnytimeYoloError("--images needs two images at least, as some are kept for scoring")
    count = min(MAX_SET_ASIDE, max(1, round(len(samples) * _SET_ASIDE_SHARE)))
    runs = min(count, _SET_ASIDE_RUNS)
    stretches = np.array_split(np.arange(len(samples)), runs)
    aside = {index for stretch in stretches for index in stretch[-(count // runs) :].tolist()}
    kept = [sample for index, sample in enumerate(samples) if index not in aside]
    return kept, [samples[index] for index in sorted(aside)]


def label_by_last_exit(model: AnytimeYolo, samples: list[Sample], input_size: int) -> list[Sample]:
    last_exit, labelled = model.architecture.last_exit, []
    answers = answer_photos(model, samples, input_size, [last_exit])[last_exit]
    for sample, answer in zip(samples, answers, strict=True):
        sure = answer[answer.scores > DEFAULT_CONFIDENCE]
        ignored = np.zeros(len(sure), np.bool_)
        labelled.append(
            replace(sample, boxes=sure.boxes, class_ids=sure.class_ids, ignored=ignored)
        )
    if not any(len(sample.boxes) for sample in labelled):
        images = counted(len(samples), "image")
        raise AnytimeYoloError(
            f"the checkpoint finds nothing in the {images} kept for scoring; "
            "give --images that show its classes"
        )
    return labelled
