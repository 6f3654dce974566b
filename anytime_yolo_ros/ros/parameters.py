"""The node's parameters as a table.

The launch file reads it with the system's Python, so it needs only the standard library.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from anytime_yolo_ros.errors import AnytimeYoloError

_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: type  # bool, int, float, str, or list for a list of strings.
    default: Any
    description: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None  # Both ends are allowed.
    step: int = 1  # Whole numbers must be multiples of it.
    live: bool = False  # May change while a model is loaded.

    def checked(self, value: Any) -> Any:
        """The value as this parameter's kind, or an error that says why it will not do."""
        if value == "" == self.default:
            return value
        value = self._names(value) if self.kind is list else self._scalar(value)
        if self.choices and value not in self.choices:
            raise self._refusal(f"one of {', '.join(self.choices)}", value)
        if self.limits and not self.limits[0] <= value <= self.limits[1]:
            raise self._refusal(f"from {self.limits[0]:g} to {self.limits[1]:g}", value)
        if self.kind is int and value % self.step:
            raise self._refusal(f"a multiple of {self.step}", value)
        return value

    def _scalar(self, value: Any) -> Any:
        # `ros2 param load` sends a file's .inf as text.
        if self.kind is float and (type(value) is int or value == "inf"):
            return float(value)
        is_nan = isinstance(value, float) and math.isnan(value)
        if is_nan or type(value) is not self.kind:
            raise self._refusal(_KIND_NAMES[self.kind], value)
        return value

    def _names(self, value: Any) -> list[str]:
        if isinstance(value, str):
            return [value] if value else []
        if not isinstance(value, Sequence) or not all(isinstance(name, str) for name in value):
            raise self._refusal("a list of names", value)
        # Some ROS tools cannot write an empty list, so [""] is the customary stand-in.
        return [name for name in value if name]

    def _refusal(self, wanted: str, value: Any) -> AnytimeYoloError:
        return AnytimeYoloError(f"{self.name} must be {wanted}, not {value!r}")


# These go to Detector.load under the same names.
MODEL_PARAMETERS = (
    Parameter("weights", str, "", "Path of a .safetensors file. Empty is the shipped model."),
    Parameter(
        "backend",
        str,
        "auto",
        "What runs the network. auto takes the fastest that works on this machine.",
        choices=("auto", "openvino", "cuda", "tensorrt", "torch"),
    ),
    Parameter(
        "mode",
        str,
        "soft",
        "On a stop, soft finishes the best exit reached; hard answers at once with the last one.",
        choices=("soft", "hard"),
    ),
    Parameter(
        "image_size",
        int,
        0,
        "Long side of the network's input, in pixels. 0 is the model's own.",
        limits=(0, 4096),
        step=32,
    ),
    Parameter(
        "min_quality",
        float,
        0.3,
        "Exits and input sizes below this fraction of the best AP50 are not used.",
        limits=(0.0, 1.0),
    ),
    Parameter("adapt_size", bool, True, "Let a short deadline pick a smaller input size."),
    Parameter("plan", str, "", "Path of a saved plan. Empty plans for this machine."),
    Parameter("int8", bool, True, "Use INT8 on the CPU, if it was measured to suit the weights."),
    Parameter("threads", int, 0, "CPU threads for the network. 0 is all.", limits=(0, 1024)),
    Parameter("device", int, 0, "Number of the GPU to use.", limits=(0, 255)),
    Parameter("confidence", float, 0.25, "Lowest score to publish.", limits=(0.0, 1.0), live=True),
    Parameter(
        "iou",
        float,
        0.6,
        "Overlap above which the weaker of two boxes of a class is dropped.",
        limits=(0.0, 1.0),
        live=True,
    ),
    Parameter("classes", list, [], "Names of the classes to publish. Empty is all.", live=True),
)

_DEADLINE = Parameter(
    "deadline_ms",
    float,
    math.inf,
    "Time allowed for a frame, in milliseconds. .inf is no limit; 0 is as soon as possible.",
    live=True,
)
_TRANSPORT = Parameter(
    "transport",
    str,
    "raw",
    "raw reads Image from the image topic; compressed reads CompressedImage from its /compressed.",
    choices=("raw", "compressed"),
)
_RELIABILITY = Parameter(
    "reliability",
    str,
    "auto",
    "QoS of the image subscription. auto follows the camera's.",
    choices=("auto", "reliable", "best_effort"),
)

PARAMETERS = (
    *MODEL_PARAMETERS,
    _DEADLINE,
    Parameter(
        "deadline_from",
        str,
        "arrival",
        "Whether the deadline counts from a frame's arrival or from its header's stamp.",
        choices=("arrival", "stamp"),
    ),
    Parameter(
        "max_stamp_age_ms",
        float,
        5000.0,
        "A stamp older than this on arrival, in milliseconds, is taken for a wrong clock.",
        limits=(0.0, math.inf),
    ),
    Parameter(
        "preempt",
        bool,
        False,
        "A new frame ends the one in flight once that has an exit, to keep the camera's rate.",
    ),
    Parameter("cameras", list, [], "Names of several cameras. Empty is one camera, on image."),
    _TRANSPORT,
    _RELIABILITY,
    Parameter(
        "class_id_format",
        str,
        "name",
        "Whether class_id holds the class's name or its number.",
        choices=("name", "index"),
    ),
    Parameter("autostart", bool, True, "Configure and activate without a lifecycle manager."),
    Parameter(
        "silence_timeout_s",
        float,
        3.0,
        "Seconds without a frame after which a camera is reported as silent.",
        limits=(0.1, math.inf),
    ),
    Parameter(
        "hang_timeout_s",
        float,
        10.0,
        "Seconds on one frame after which the node reports an error and exits.",
        limits=(0.1, math.inf),
    ),
)


def camera_parameters(cameras: Sequence[str]) -> list[Parameter]:
    """What each named camera can set for itself. Left empty, each follows the node's."""
    parameters = []
    for camera in cameras:
        if not re.fullmatch(r"[A-Za-z]\w*(/[A-Za-z]\w*)*", camera, re.ASCII):
            raise AnytimeYoloError(
                f"cameras must hold names such as front_left, not {camera!r}; "
                "a camera's topic goes in the parameter NAME.topic"
            )
        if cameras.count(camera) > 1:
            raise AnytimeYoloError(f"cameras names {camera} twice")
        parameters.append(
            Parameter(f"{camera}.topic", str, "", f"Image topic. Empty is {camera}/image.")
        )
        parameters += [
            replace(
                shared,
                name=f"{camera}.{shared.name}",
                default="",
                description=f"{shared.description} Empty follows {shared.name}.",
            )
            for shared in (_DEADLINE, _TRANSPORT, _RELIABILITY)
        ]
    return parameters
