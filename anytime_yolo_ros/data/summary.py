"""What a data set holds, as a table to read before training."""

from collections import Counter

from anytime_yolo_ros.data.dataset import Dataset, Sample
from anytime_yolo_ros.tables import format_table


def class_table(dataset: Dataset) -> str:
    """Images and boxes for each class and split. Crowds and difficult boxes are not counted."""
    class_count = len(dataset.class_names)
    columns = {
        "class": [*dataset.class_names, "(no objects)", "(all)"],
        **_split_columns("train", dataset.train, class_count),
        **_split_columns("val", dataset.val, class_count),
    }
    rows = zip(*columns.values(), strict=True)
    return format_table([dict(zip(columns, row, strict=True)) for row in rows])


def _split_columns(split: str, samples: list[Sample], class_count: int) -> dict[str, list[str]]:
    labels = [sample.class_ids[~sample.ignored].tolist() for sample in samples]
    images = Counter(class_id for class_ids in labels for class_id in set(class_ids))
    boxes = Counter(class_id for class_ids in labels for class_id in class_ids)
    counts = {
        "images": [*(images[index] for index in range(class_count)), labels.count([]), len(labels)],
        "boxes": [*(boxes[index] for index in range(class_count)), 0, boxes.total()],
    }
    return {f"{split} {kind}": [f"{n:,}" for n in column] for kind, column in counts.items()}
