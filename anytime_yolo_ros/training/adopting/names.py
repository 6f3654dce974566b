"""Class names for a checkpoint, from the file itself or from --names."""

from collections.abc import Sequence
from pathlib import Path

from anytime_yolo_ros.data.labels import read_lines
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.training.checkpoints.convert import Checkpoint
from anytime_yolo_ros.wording import counted

_COCO = """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light,
fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear,
zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, sports ball,
kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle, wine glass, cup,
fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot, hot dog, pizza, donut,
cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop, mouse, remote, keyboard,
cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors, teddy bear,
hair drier, toothbrush"""
_LIST_SUFFIXES = (".txt", ".names")


def choose_class_names(checkpoint: Checkpoint, words: Sequence[str]) -> list[str]:
    count = checkpoint.model.class_count
    classes = counted(count, "class")
    names = _parse(words) if words else checkpoint.class_names
    if names is None:
        raise AnytimeYoloError(
            f"{checkpoint.path} does not name its {classes}; add --names with the names in "
            "order, or a .txt file with one on each line, or coco"
        )
    if len(names) != count:
        raise AnytimeYoloError(f"{checkpoint.path} has {classes}, but --names gives {len(names)}")
    return names


def _parse(words: Sequence[str]) -> list[str]:
    if len(words) > 1:
        return list(words)
    path = Path(words[0])
    if path.suffix.lower() in _LIST_SUFFIXES:
        return [name for _, name in read_lines(path.expanduser())]
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        raise AnytimeYoloError(f"--names takes a .txt file with one name on each line, not {path}")
    text = _COCO if words[0].lower() == "coco" else words[0]
    return [name.strip() for name in text.split(",") if name.strip()]
