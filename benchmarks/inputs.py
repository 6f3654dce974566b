"""Times what surrounds the network: decoding frames, drawing answers and opening data sets.

scripts/run python benchmarks/inputs.py [--only decode]
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np

import anytime_yolo_ros
from anytime_yolo_ros.data.encodings import decode_compressed, decode_raw
from anytime_yolo_ros.data.formats import load_samples
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.drawing import annotate
from anytime_yolo_ros.images import Image

PHOTO = Path(anytime_yolo_ros.__file__).parent / "photos" / "astronaut.jpg"
SIZES = [(320, 240), (640, 480), (1920, 1080), (3840, 2160)]
SIZE_NAMES = [f"{width}×{height}" for width, height in SIZES]
# One encoding for each way through the decoder, with its bytes per pixel.
BYTES_PER_PIXEL = {
    **{"rgb8": 3, "bgr8": 3, "rgba8": 4, "bgra8": 4, "mono8": 1, "bayer_rggb8": 1},
    **{"mono16": 2, "bayer_rggb16": 2, "bgr16": 6, "uyvy": 2, "yuyv": 2, "nv12": 1.5, "nv21": 1.5},
}
CLASS_NAMES = [f"class {index}" for index in range(20)]
BOXES_PER_PHOTO = 5


def median_ms(job: Callable[[], object], seconds: float) -> float:
    """The median of three runs at least, and of as many as fit the time."""
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def print_table(heading: Sequence[str], rows: dict[str, list[float]]) -> None:
    print("\n|", " | ".join(heading), "|\n|---" + "|--:" * (len(heading) - 1) + "|")
    for name, times in rows.items():
        print("|", " | ".join([name, *(f"{ms:,.{2 if ms < 100 else 0}f}" for ms in times)]), "|")


def scenes() -> list[Image]:
    return [cv2.resize(read_photo(PHOTO), size).astype(np.uint8) for size in SIZES]


def time_decoding(seconds: float) -> None:
    images, rows = scenes(), {}
    for encoding, size in BYTES_PER_PIXEL.items():
        rows[encoding] = [median_ms(raw_job(image, encoding, size), seconds) for image in images]
    for format in ("jpeg", "png"):
        frames = [cv2.imencode(f".{format}", image)[1] for image in images]
        rows[format] = [median_ms(partial(decode_compressed, f, format), seconds) for f in frames]
    print_table(["Decoding, ms", *SIZE_NAMES], rows)


def raw_job(image: Image, encoding: str, bytes_per_pixel: float) -> Callable[[], Image]:
    height, width = image.shape[:2]
    data = np.resize(image, int(height * width * bytes_per_pixel))
    return partial(decode_raw, data, height, width, width * int(bytes_per_pixel), encoding)


def time_annotating(seconds: float) -> None:
    rows = {
        f"{count} detections": [
            median_ms(annotate_job(image, count), seconds) for image in scenes()
        ]
        for count in (0, 300)
    }
    print_table(["Annotating, ms", *SIZE_NAMES], rows)


def annotate_job(image: Image, count: int) -> Callable[[], Image]:
    random = np.random.default_rng(0)
    corners = np.sort(random.uniform(size=(count, 2, 2)), axis=1) * image.shape[1::-1]
    result = SimpleNamespace(
        boxes=corners.reshape(count, 4).astype(np.float32),
        scores=random.uniform(0.25, 1, count),
        class_ids=random.integers(len(CLASS_NAMES), size=count),
        **{"exit": "last", "reason": "complete", "input_size": 320, "late": False},
    )

    def job() -> Image:
        result.latency_ms = random.uniform(5, 20)  # New text for each frame, as in use.
        return annotate(image, result, CLASS_NAMES, 20)

    return job


def write_exports(root: Path, photo_count: int) -> None:
    """The same photos and boxes in each format, in root/coco, root/yolo and root/voc."""
    for folder in ("coco", "yolo/images", "yolo/labels", "voc"):
        (root / folder).mkdir(parents=True)
    jpeg = cv2.imencode(".jpg", cv2.resize(read_photo(PHOTO), (100, 100)))[1].tobytes()
    corners = "<xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>60</ymax>"
    voc_objects = f"<object><name>cat</name><bndbox>{corners}</bndbox></object>" * BOXES_PER_PHOTO
    for index in range(photo_count):
        for folder in ("coco", "yolo/images", "voc"):
            (root / folder / f"{index}.jpg").write_bytes(jpeg)
        (root / f"yolo/labels/{index}.txt").write_text("0 0.25 0.4 0.3 0.4\n" * BOXES_PER_PHOTO)
        (root / f"voc/{index}.xml").write_text(f"<annotation>{voc_objects}</annotation>")
    (root / "yolo/data.yaml").write_text("train: images\nnames: [cat]")
    coco = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in range(photo_count)],
        "annotations": [
            {"image_id": index // BOXES_PER_PHOTO, "category_id": 1, "bbox": [10, 20, 30, 40]}
            for index in range(photo_count * BOXES_PER_PHOTO)
        ],
    }
    (root / "coco/train.json").write_text(json.dumps(coco))


def time_opening(seconds: float) -> None:
    counts = (1_000, 100_000)
    rows: dict[str, list[float]] = {"coco": [], "yolo": [], "voc": []}
    for count in counts:
        with tempfile.TemporaryDirectory() as root:
            write_exports(Path(root), count // BOXES_PER_PHOTO)
            for format, times in rows.items():
                times.append(median_ms(partial(load_samples, Path(root, format)), seconds))
    print_table(["Opening, ms", *(f"{count:,} boxes" for count in counts)], rows)


def main() -> None:
    parts = {"decode": time_decoding, "annotate": time_annotating, "labels": time_opening}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, help="run one part")
    parser.add_argument("--seconds", type=float, default=0.5, help="the time spent on each figure")
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.seconds)


if __name__ == "__main__":
    main()
