"""Matching a data set's classes to a model's."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.errors import AnytimeYoloError

logger = logging.getLogger(__name__)


def relabel(
    samples: Sequence[Sample], data_names: Sequence[str], model_names: Sequence[str]
) -> list[Sample]:
    """The samples with the model's class ids, less the labels of classes that it lacks."""
    return relabel_for_each(samples, data_names, [model_names])[0]


def relabel_for_each(
    samples: Sequence[Sample],
    data_names: Sequence[str],
    models: Sequence[Sequence[str]],
    only: Sequence[str] = (),
) -> list[list[Sample]]:
    """For models with these class names. All keep the same labels, so their scores compare.

    `only` names those of the models' classes to keep. Empty means all.
    """
    new_ids = np.array([_match(data_names, names) for names in models], int)
    is_kept = new_ids.min(axis=0) >= 0
    used = {class_id for sample in samples for class_id in sample.class_ids.tolist()}
    unknown = [data_names[class_id] for class_id in sorted(used) if not is_kept[class_id]]
    if unknown and len(unknown) == len(used):
        known = f"one of the model's ({_some(models[0])})" if len(models) == 1 else "in every model"
        raise AnytimeYoloError(f"no class of the data ({_some(unknown)}) is {known}")
    if unknown:
        who = "the model" if len(models) == 1 else "one of the models"
        logger.warning("Not scored, as %s has no class of that name: %s", who, _some(unknown))
    for ids, names in zip(new_ids, models, strict=True):
        is_kept &= np.isin(ids, [at for at, name in enumerate(names) if not only or name in only])
    return [[_convert(one, ids) for one in samples] for ids in np.where(is_kept, new_ids, -1)]


def _match(data_names: Sequence[str], model_names: Sequence[str]) -> list[int]:
    ids = {_loosely(name): index for index, name in enumerate(model_names)}
    ids.update({name: index for index, name in enumerate(model_names)})
    return [ids.get(name, ids.get(_loosely(name), -1)) for name in data_names]


def _convert(sample: Sample, new_ids: NDArray[np.int64]) -> Sample:
    class_ids = new_ids[sample.class_ids]
    known = class_ids >= 0
    boxes, ignored = sample.boxes[known], sample.ignored[known]
    return replace(sample, boxes=boxes, class_ids=class_ids[known], ignored=ignored)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


def _some(names: Sequence[str], shown: int = 8) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(repr, names[:shown])) + more
