"""What a pass costs by the number of confident cells, beside one that computes every box.

scripts/run python benchmarks/sparse_boxes.py ADOPTED.safetensors
"""

import argparse
from functools import partial
from unittest import mock

import numpy as np

from anytime_yolo_ros.evaluation.speed import time_in_turns
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import openvino_cpu
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.profiling import in_one_piece
from anytime_yolo_ros.runtime.startup import sample_frame
from anytime_yolo_ros.tables import format_table
from anytime_yolo_ros.weights import Weights

CELLS = (0, 16, 48, 95, 200)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("weights")
    weights, frame = Weights.open(parser.parse_args().weights), sample_frame()
    architecture, shape = weights.info.architecture, frame.shape[:2]
    backend = openvino_cpu.OpenVinoBackend(BackendOptions(weights, Cache(weights.sha256)))
    plan = in_one_piece(architecture, max(shape))
    # An engine for each, so that every rival begins its turn with cold caches.
    sparse = {count: backend.compile_here(plan, shape) for count in CELLS}
    with mock.patch.object(openvino_cpu, "tower_cuts", return_value={}):
        dense = backend.compile_here(plan, shape)
    [piece] = plan.pieces
    for engine in (*sparse.values(), dense):
        engine.load(frame, Letterbox.fit(shape, shape))
        engine.run(piece, 0.0)

    logits = dense.head_output(architecture.last_exit[0]).class_logits.max(axis=2)
    scores = np.sort(1 / (1 + np.exp(-logits.astype(float))), axis=None)[::-1]
    rivals = {f"{n} cells": partial(sparse[n].run, piece, scores[n]) for n in CELLS}
    times = time_in_turns({**rivals, "every box": partial(dense.run, piece, 0.0)}, 200)
    print(format_table([{"": name, "ms": f"{one.median_ms:.1f}"} for name, one in times.items()]))


if __name__ == "__main__":
    main()
