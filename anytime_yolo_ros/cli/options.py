"""The arguments of every command that runs a detector."""

import argparse

from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE, DEFAULT_IOU
from anytime_yolo_ros.runtime.backends import BACKEND_NAMES
from anytime_yolo_ros.runtime.detector import DEFAULT_MIN_QUALITY, Detector


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("detector").add_argument
    add("--weights", metavar="FILE", help="a .safetensors file (default: the shipped model)")
    add("--backend", default="auto", help=f"{', '.join(BACKEND_NAMES)} (default: auto)")
    add("--mode", default="soft", help="soft or hard (default: soft)")
    add("--image-size", type=int, metavar="PX", help="the long side (default: the model's own)")
    add("--confidence", type=float, default=DEFAULT_CONFIDENCE, help="lowest score (%(default)s)")
    add("--iou", type=float, default=DEFAULT_IOU, help="overlap that NMS removes (%(default)s)")
    add("--classes", nargs="+", default=(), metavar="NAME", help="report only these classes")
    add(
        "--min-quality",
        type=float,
        default=DEFAULT_MIN_QUALITY,
        help="ignore exits below this share of the best AP50 (%(default)s)",
    )
    add("--fixed-size", action="store_true", help="never shrink the input to meet a deadline")
    add("--plan", metavar="FILE", help="a plan from `anytime-yolo plan --save`")
    add("--no-int8", action="store_true", help="stay in floating point on the CPU")
    add("--threads", type=int, default=0, metavar="N", help="CPU threads (default: all)")
    add("--device", type=int, default=0, metavar="N", help="which GPU (default: 0)")


def load_detector(arguments: argparse.Namespace, **changes: object) -> Detector:
    arguments = argparse.Namespace(**{**vars(arguments), **changes})
    return Detector.load(
        arguments.weights,
        arguments.backend,
        arguments.mode,
        arguments.confidence,
        arguments.image_size,
        iou=arguments.iou,
        classes=arguments.classes,
        min_quality=arguments.min_quality,
        adapt_size=not arguments.fixed_size,
        plan=arguments.plan,
        threads=arguments.threads,
        device=arguments.device,
        int8=not arguments.no_int8,
    )
