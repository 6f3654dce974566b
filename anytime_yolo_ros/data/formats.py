"""Opening a labelled data set: recognising its format, and choosing its splits."""

import logging
import random
from pathlib import Path

from anytime_yolo_ros.data import coco, voc, yolo
from anytime_yolo_ros.data.dataset import Dataset, Sample
from anytime_yolo_ros.data.folders import is_litter
from anytime_yolo_ros.data.labels import Part, Split, make_samples, merge_class_names
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

VALIDATION_SHARE = 0.2
MAX_HELD_OUT = 2000


def load_dataset(path: Path | str, seed: int = 0) -> Dataset:
    """Training and validation photos. With no validation split, `seed` picks one."""
    parts = _find_parts(Path(path))
    train_parts = _of_split(parts, "train") or _of_split(parts, None)
    val_parts = _validation_parts(parts)
    if not train_parts:
        train_parts, val_parts = parts, []
    for part in parts:
        if part.split is None and part not in train_parts:
            logger.warning("Leaving out what is in no split: %s", part.origin)
    class_names, (train, val) = _read(train_parts, val_parts)
    if not train:
        raise AnytimeYoloError(f"{path} has no training photos; export it with its images")
    if not any(len(sample.boxes) for sample in train):
        raise AnytimeYoloError(f"the training photos in {path} have no boxes")
    if not val:
        train, val = _hold_out(train, seed)
    elif shared := {sample.path for sample in val} & {sample.path for sample in train}:
        photos, verb = counted(len(shared), "validation photo"), "are" if len(shared) > 1 else "is"
        logger.warning("Scores will be too high: %s %s trained on", photos, verb)
    return Dataset(class_names, train, val)


def load_samples(path: Path | str) -> tuple[list[str], list[Sample]]:
    """Class names and the photos to score: the validation split if there is one, else all."""
    parts = _find_parts(Path(path))
    class_names, (samples,) = _read(_validation_parts(parts))
    if not samples:
        class_names, (samples,) = _read(parts)
    if not samples:
        raise AnytimeYoloError(f"{path} has no photos; export it with its images")
    return class_names, samples


def _find_parts(path: Path) -> list[Part]:
    path = path.expanduser().absolute()
    if not path.exists():
        raise AnytimeYoloError(f"{path} does not exist")
    parts = _parts_of_folder(path) if path.is_dir() else _parts_of_file(path)
    if not parts:
        raise AnytimeYoloError(
            f"{path} holds no labelled photos: expected COCO JSON, Pascal VOC XML, "
            "or YOLO's data.yaml or images/ and labels/"
        )
    return parts


def _parts_of_file(file: Path) -> list[Part]:
    suffix = file.suffix.lower()
    if suffix == ".json":
        return [coco.make_part(file, None)]
    if suffix in yolo.CONFIG_SUFFIXES:
        return yolo.parts_from_config(file)
    advice = "unpack it and give the folder" if suffix == ".zip" else "give the export's folder"
    raise AnytimeYoloError(f"{file} is neither COCO JSON nor a data.yaml; {advice}")


def _parts_of_folder(root: Path) -> list[Part]:
    entries = [entry for entry in root.iterdir() if not is_litter(entry.name)]
    if len(entries) == 1 and entries[0].is_dir():  # As unpacking an archive often leaves it.
        return _parts_of_folder(entries[0])
    if config := yolo.find_config(root):
        return yolo.parts_from_config(config)
    return coco.find_parts(root) or voc.find_parts(root) or yolo.parts_from_folders(root)


def _of_split(parts: list[Part], split: Split | None) -> list[Part]:
    return [part for part in parts if part.split == split]


def _validation_parts(parts: list[Part]) -> list[Part]:
    tests = _of_split(parts, "test")
    if tests and not _of_split(parts, "val"):
        logger.info("There is no validation split, so the test split serves as one.")
    return _of_split(parts, "val") or tests


def _read(*groups: list[Part]) -> tuple[list[str], list[list[Sample]]]:
    """The samples of each group of parts, with one list of classes for all."""
    labels = [[part.read() for part in group] for group in groups]
    class_names = merge_class_names([part for group in labels for part in group])
    return class_names, [make_samples(group, class_names) for group in labels]


def _hold_out(samples: list[Sample], seed: int) -> tuple[list[Sample], list[Sample]]:
    # Roboflow's augmented copies of a photo share the name before ".rf.". They stay together.
    originals = [str(sample.path).partition(".rf.")[0] for sample in samples]
    choices = sorted(set(originals))
    if len(choices) < 2:
        raise AnytimeYoloError("a data set needs two photos at least, as one goes to validation")
    count = min(max(1, round(len(choices) * VALIDATION_SHARE)), MAX_HELD_OUT)
    held_out = set(random.Random(seed).sample(choices, count))
    train: list[Sample] = []
    val: list[Sample] = []
    for sample, original in zip(samples, originals, strict=True):
        (val if original in held_out else train).append(sample)
    logger.info(
        "There is no validation split, so one is held out at random (seed %d): %d of %d photos.",
        seed,
        len(val),
        len(samples),
    )
    return train, val
