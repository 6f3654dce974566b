"""One GPU backend and one network against the speed targets, side by side in one run.

python benchmarks/gpu_targets.py --backend cuda --network gelan-t

Exits with 1 if a target is missed. The targets are set for an H100 at 640 px.
"""

import argparse
import logging
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import torch
from cuda.bindings import driver

from anytime_yolo_ros import AnytimeYoloError, Detector
from anytime_yolo_ros.evaluation.speed import time_in_turns, time_interrupts
from anytime_yolo_ros.images import Letterbox
from anytime_yolo_ros.model.network import AnytimeYolo, load_model, save_model
from anytime_yolo_ros.planning.planner import optimal_path
from anytime_yolo_ros.runtime.backend import BackendOptions
from anytime_yolo_ros.runtime.backends import start_backend
from anytime_yolo_ros.runtime.backends.gpu.device import Resources, call
from anytime_yolo_ros.runtime.backends.gpu.graph import Graph
from anytime_yolo_ros.runtime.backends.gpu.kernels import load_kernels
from anytime_yolo_ros.runtime.backends.gpu.mailbox import Mailbox
from anytime_yolo_ros.runtime.backends.gpu.program import Assembler
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.profiling import in_one_piece
from anytime_yolo_ros.runtime.schedule import Schedule
from anytime_yolo_ros.runtime.sizes import PlanRequest
from anytime_yolo_ros.runtime.startup import sample_frame
from anytime_yolo_ros.tables import format_table
from anytime_yolo_ros.variants import gelan
from anytime_yolo_ros.weights import Weights

CONFIDENCE = 0.25
HARD_EXITS = 4
SWITCH_INTERVAL_S = 0.0001  # As in the node.


def weights_for(network, folder):
    """GELAN-m is untrained, which costs the same. It borrows the shipped model's exit ranking."""
    shipped = Weights.open()
    if network == "gelan-t":
        return shipped
    tiny, class_count = shipped.info.architecture, len(shipped.info.class_names)
    medium = gelan(tiny.name.replace("gelan-t", network, 1), len(tiny.heads), "light", class_count)
    torch.manual_seed(0)
    path = Path(folder) / f"{network}.safetensors"
    save_model(path, AnytimeYolo(medium, class_count), replace(shipped.info, architecture=medium))
    return Weights.open(path)


def plain_graph(backend, info, frame):
    """The baseline: the same upload, letterbox, network and top-k, with no guard and no polling."""
    shape, device = frame.shape[:2], backend.device
    plan, letterbox = in_one_piece(info.architecture, max(shape)), Letterbox.fit(shape, shape)
    with device.building():
        resources = Resources(device)
        network = backend.compiler.capture(plan, shape, resources)
        mailbox, graph = Mailbox(resources, shape, exit_count=1), Graph(resources)
        kernels = load_kernels(device, False)
        Assembler(info, plan, shape, network, mailbox, kernels, resources).add_chunk(graph, 0)
        executable = graph.instantiate()
    mailbox.orders.confidence = CONFIDENCE

    def run():
        mailbox.stage(frame, letterbox)
        with device.current():
            mailbox.upload()
            call(driver.cuGraphLaunch, executable, resources.stream)
            resources.synchronize()

    return run


def anytime(backend, plan, frame):
    shape = frame.shape[:2]
    engine, letterbox = backend.compile(plan, shape), Letterbox.fit(shape, shape)
    schedule = Schedule.first_chunks(plan, len(plan.chunks), CONFIDENCE)
    return lambda: engine.start(frame, letterbox, schedule).wait()


def eager(weights, size, device):
    """The fused float16 network alone, on an input that is already on the GPU."""
    place = {"device": f"cuda:{device}", "memory_format": torch.channels_last}
    model = load_model(weights).fused().half().to(**place)
    image = torch.rand(1, 3, size, size).half().to(**place)

    @torch.inference_mode()
    def run():
        model(image, weights.info.architecture.last_exit)
        torch.cuda.synchronize(device)

    return run


def time_networks(detectors, arguments):
    weights, size = detectors["soft"].weights, arguments.size
    plans = {mode: detector.plans[size] for mode, detector in detectors.items()}
    if len(plans["hard"].exits) < HARD_EXITS:
        request = PlanRequest(
            weights.info, size, "hard", min_quality=0.0, adapt_size=False, pinned={}
        )
        graph = request.exit_graph(detectors["hard"].profile, size)
        plans["hard"] = graph.plan(optimal_path(graph, HARD_EXITS), size)
    frame = cv2.resize(sample_frame(), (size, size))
    options = BackendOptions(weights, Cache(weights.sha256), device=arguments.device)
    with closing(start_backend(arguments.backend, options, lambda opened: opened)) as backend:
        rivals = {mode: anytime(backend, plan, frame) for mode, plan in plans.items()}
        rivals["plain graph"] = plain_graph(backend, weights.info, frame)
        if torch.cuda.is_available():
            rivals["eager torch"] = eager(weights, size, arguments.device)
        return time_in_turns(rivals, arguments.frames), len(plans["hard"].exits)


def time_detector(detector, frames):
    """From a 1280×720 frame to boxes, and from an interrupt after the first exit to the answer."""
    frame = cv2.resize(sample_frame(), (1280, 720))
    whole = time_in_turns({"": partial(detector.detect, frame)}, frames)[""]
    first_ms = min(detector.detect_all_exits(frame)[0].latency_ms for _ in range(10))
    interrupts = time_interrupts(detector, frame, first_ms, whole.median_ms, frames)
    if interrupts is None:
        raise AnytimeYoloError("no interrupt met a frame")
    return {f"{detector.mode}, 720p": whole, f"{detector.mode}, interrupt": interrupts}


def targets(times, hard_exits, network):
    """Each is a name, what was measured, and its least and greatest allowed value."""
    ms = {name: spread.median_ms for name, spread in times.items()}
    soft_stop = times["soft, interrupt"].p99_ms / ms["soft, 720p"]
    yield "soft ÷ plain graph", ms["soft"] / ms["plain graph"], 0, 1.15
    yield "hard ÷ plain graph", ms["hard"] / ms["plain graph"], 0, 1.35
    yield "exits in that hard plan", hard_exits, HARD_EXITS, float("inf")
    if "eager torch" in ms:
        yield "eager torch ÷ soft", ms["eager torch"] / ms["soft"], 4, float("inf")
    if network == "gelan-t":
        yield "720p frame to boxes, ms", ms["soft, 720p"], 0, 1.5
    yield "hard interrupt, p99 ms", times["hard, interrupt"].p99_ms, 0, 0.3
    yield "soft interrupt p99 ÷ a pass", soft_stop, 0, 0.35


def measure(arguments):
    with tempfile.TemporaryDirectory() as folder:
        load = partial(
            Detector.load,
            weights_for(arguments.network, folder).path,
            arguments.backend,
            image_size=arguments.size,
            adapt_size=False,
            device=arguments.device,
        )
        with closing(load("soft")) as soft, closing(load("hard")) as hard:
            print(soft.describe(), hard.describe(), sep="\n")
            times, hard_exits = time_networks({"soft": soft, "hard": hard}, arguments)
            for detector in (soft, hard):
                times.update(time_detector(detector, arguments.frames))
    return times, hard_exits


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", choices=["cuda", "tensorrt"], default="cuda")
    parser.add_argument("--network", choices=["gelan-t", "gelan-m"], default="gelan-t")
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--device", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("anytime_yolo_ros").setLevel(logging.INFO)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    try:
        times, hard_exits = measure(arguments)
    except AnytimeYoloError as error:
        return str(error)

    spreads = [
        {"what": name, "median ms": f"{spread.median_ms:.3f}", "p99 ms": f"{spread.p99_ms:.3f}"}
        for name, spread in times.items()
    ]
    verdicts = [
        {
            "target": name,
            "measured": f"{value:.2f}",
            "limit": f"≥ {least}" if least else f"≤ {most}",
            "met": "yes" if least <= value <= most else "NO",
        }
        for name, value, least, most in targets(times, hard_exits, arguments.network)
    ]
    print("", format_table(spreads), format_table(verdicts), sep="\n\n")
    if "eager torch" not in times:
        print("Eager torch was not measured: this torch cannot use the GPU.")
    return int(any(row["met"] == "NO" for row in verdicts))


if __name__ == "__main__":
    sys.exit(main())
