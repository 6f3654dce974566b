"""The `detector_node` process. Its main thread only watches, so it can always report and exit."""

import logging
import os
import signal
import sys
import threading
import time
from queue import Empty, SimpleQueue
from typing import NoReturn

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.ros.diagnostics import Diagnostics
from anytime_yolo_ros.ros.logs import describe_failure, log_to_ros
from anytime_yolo_ros.ros.node import DetectorNode
from anytime_yolo_ros.ros.threads import start_thread

_WATCH_PERIOD_S = 1.0
_GRACE_S = 0.3  # For the frame in flight, when the process is to end.
# At Python's 5 ms, each engine call could wait that long to get the GIL back from the executor.
_SWITCH_INTERVAL_S = 0.0001

_log = logging.getLogger(__name__)


def run() -> NoReturn:
    # What ends the process: a failure, or None for a signal. Only SimpleQueue is signal-safe.
    endings: SimpleQueue[BaseException | None] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: endings.put(None))
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = DetectorNode(endings.put)
    except (RuntimeError, ParameterException) as error:  # Bad --ros-args or parameter file.
        sys.exit(f"detector_node: {error}")
    log_to_ros(node.get_logger())
    diagnostics = Diagnostics(node)
    executor, stopping = SingleThreadedExecutor(), threading.Event()
    spinner = start_thread("executor", lambda: _spin(node, executor, stopping), endings.put)

    failure = _watch(node, diagnostics, endings)
    if failure:
        if failure is not node.failure:  # A transition has logged its own.
            _log.error(describe_failure(failure))
        diagnostics.publish_failure(failure)
    executor.create_task(stopping.set)
    spinner.join(_GRACE_S)
    node.destroy_node()
    rclpy.shutdown()
    # Python's own exit is slow, and would wait for a build or a chunk, or crash beneath it.
    sys.stdout.flush()
    os._exit(1 if failure else 0)


def _spin(node: DetectorNode, executor: SingleThreadedExecutor, stopping: threading.Event) -> None:
    node.start()
    executor.add_node(node)
    while not stopping.is_set():
        executor.spin_once()
    node.unload()


def _watch(
    node: DetectorNode, diagnostics: Diagnostics, endings: SimpleQueue[BaseException | None]
) -> BaseException | None:
    while True:
        try:
            return endings.get(timeout=_WATCH_PERIOD_S)
        except Empty:
            if hang := _find_hang(node):
                return hang
        diagnostics.publish()


def _find_hang(node: DetectorNode) -> AnytimeYoloError | None:
    model, pipeline = node.model, node.pipeline
    if model and pipeline:
        busy_s = max(time.perf_counter() - pipeline.worker.busy_since, model.detector.stuck_s)
        if busy_s > model.values["hang_timeout_s"]:
            return AnytimeYoloError(
                f"the worker has hung: {busy_s:.1f} s on one frame is past hang_timeout_s"
            )
    return None
