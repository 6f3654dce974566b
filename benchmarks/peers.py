"""The same weights at 640 px through us and through Ultralytics: a 640×480 frame to final boxes.

    scripts/run python benchmarks/peers.py CHECKPOINT.pt ADOPTED.safetensors --data LABELLED_PHOTOS
        --peer-python "$(scripts/setup-peers)"

The rivals take turns, in bursts over the same ten photos. Then the default settings are scored
against float32.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from anytime_yolo_ros import Detector
from anytime_yolo_ros.data.dataset import Sample
from anytime_yolo_ros.data.formats import load_samples
from anytime_yolo_ros.data.photos import read_photo
from anytime_yolo_ros.evaluation.classes import relabel
from anytime_yolo_ros.evaluation.coco import SCORING_CONFIDENCE, Scorer, scored_boxes, spread_evenly
from anytime_yolo_ros.images import PAD_VALUE
from anytime_yolo_ros.runtime.cpus import usable_cpus
from anytime_yolo_ros.tables import format_table, percent
from anytime_yolo_ros.weights import Weights

PEERS = ("PyTorch", "PyTorch on every core", "default OpenVINO export", "rectangular INT8 export")
CALIBRATION_FRAMES = 50
SIZE = 640


def our_burst(detector, frames):
    detector.detect(frames[0])
    return [detector.detect(frame).latency_ms / 1000 for frame in frames[:: len(frames) // 10]]


def peer_burst(peer, name):
    print(name, file=peer.stdin, flush=True)
    for line in peer.stdout:
        if line.startswith("times"):
            return json.loads(line.removeprefix("times"))
    raise SystemExit("the peer failed")


def start_peer(arguments, folder, frames):
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for index, frame in enumerate(frames):
        cv2.imwrite(str(folder / "images" / f"{index:03}.png"), frame[..., ::-1])
    shutil.copyfile(arguments.checkpoint, folder / "peer.pt")
    program = Path(__file__).with_name("peer_detector.py")
    return subprocess.Popen(
        [arguments.peer_python, program, folder, str(usable_cpus())],
        env={**os.environ, "YOLO_OFFLINE": "1", "YOLO_CONFIG_DIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def compare_speed(arguments, samples, folder):
    chosen = spread_evenly(samples, CALIBRATION_FRAMES)
    frames = [cv2.resize(read_photo(sample.path), (640, 480)) for sample in chosen]
    load = partial(Detector.load, arguments.weights, image_size=SIZE)
    with start_peer(arguments, folder, frames) as peer:
        rivals = {
            "anytime_yolo_ros": partial(our_burst, load(), frames),
            "anytime_yolo_ros, int8=False": partial(our_burst, load(int8=False), frames),
            **{f"Ultralytics, {name}": partial(peer_burst, peer, name) for name in PEERS},
        }
        seconds = {name: [] for name in rivals}
        for _ in range(arguments.rounds):
            for name, burst in rivals.items():
                seconds[name] += burst()
                time.sleep(0.1)  # Lets its spinning threads fall asleep.
    medians = {name: 1000 * statistics.median(measured) for name, measured in seconds.items()}
    ours = medians["anytime_yolo_ros"]
    rows = [
        {"": name, "ms": f"{ms:.1f}", "÷ ours": f"{ms / ours:.2f}×"} for name, ms in medians.items()
    ]
    print(format_table(rows))


def tiled(samples, across):
    """Frames of across × across photos, each with its labels."""
    side = SIZE // across
    for start in range(0, len(samples), across**2):
        frame, boxes = np.full((SIZE, SIZE, 3), PAD_VALUE, np.uint8), []
        group = samples[start : start + across**2]
        for place, sample in enumerate(group):
            top, left = (side * step for step in divmod(place, across))
            scale = side / max(sample.height, sample.width)
            photo = cv2.resize(read_photo(sample.path), None, fx=scale, fy=scale)
            frame[top : top + photo.shape[0], left : left + photo.shape[1]] = photo
            boxes.append(sample.boxes * scale + (left, top, left, top))
        class_ids = np.concatenate([sample.class_ids for sample in group])
        ignored = np.concatenate([sample.ignored for sample in group])
        yield frame, Sample(group[0].path, SIZE, SIZE, np.concatenate(boxes), class_ids, ignored)


def compare_accuracy(arguments, names, samples):
    """Each photo gets about the pixels that the model was trained on."""
    info = Weights.open(arguments.weights).info
    across = max(1, SIZE // info.input_size)
    frames, labels = zip(*tiled(relabel(samples, names, info.class_names), across), strict=True)
    scorer = Scorer(labels, len(info.class_names))
    for backend in ("auto", "torch"):
        detector = Detector.load(
            arguments.weights, backend, "soft", SCORING_CONFIDENCE, SIZE, adapt_size=False
        )
        scores = scorer.score([scored_boxes(detector.detect(frame)) for frame in frames])
        print(
            f"AP50 on {backend}, {across}×{across} photos a frame: {percent(scores.overall.ap50)}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("weights", type=Path)
    parser.add_argument("--data", required=True)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--scored", type=int, default=1000, help="photos; 0 skips the scoring")
    parser.add_argument("--exports", type=Path, help="keep the peer's exports in this folder")
    arguments = parser.parse_args()
    names, samples = load_samples(arguments.data)
    with tempfile.TemporaryDirectory() as folder:
        compare_speed(arguments, samples, arguments.exports or Path(folder))
    if arguments.scored:
        compare_accuracy(arguments, names, spread_evenly(samples, arguments.scored))


if __name__ == "__main__":
    main()
