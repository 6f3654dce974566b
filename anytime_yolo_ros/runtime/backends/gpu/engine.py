"""The backend and engine that `cuda` and `tensorrt` share."""

import logging
import os
import platform
import weakref
from collections.abc import Callable

import numpy as np

from anytime_yolo_ros.detections import DEFAULT_CONFIDENCE
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.images import PAD_VALUE, Image, Letterbox, Shape
from anytime_yolo_ros.planning.plan import Plan
from anytime_yolo_ros.runtime.backend import BackendOptions, Pass, Timings
from anytime_yolo_ros.runtime.backends.gpu.device import Device, Resources, free_unused, open_device
from anytime_yolo_ros.runtime.backends.gpu.failures import explained
from anytime_yolo_ros.runtime.backends.gpu.kernels import kernel_source, load_kernels
from anytime_yolo_ros.runtime.backends.gpu.mailbox import Mailbox
from anytime_yolo_ros.runtime.backends.gpu.network import Compiler, Network
from anytime_yolo_ros.runtime.backends.gpu.passes import Built, GpuPass, Lane
from anytime_yolo_ros.runtime.backends.gpu.program import Assembler
from anytime_yolo_ros.runtime.backends.gpu.records import MAX_CHUNKS
from anytime_yolo_ros.runtime.backends.gpu.self_check import SelfCheck
from anytime_yolo_ros.runtime.schedule import Schedule

_log = logging.getLogger(__name__)
HOST_LOOP_VARIABLE = "ANYTIME_YOLO_GPU_HOST_LOOP"
_CONDITIONAL_NODES_SINCE = 12040


class GpuBackend:
    def __init__(
        self, options: BackendOptions, make_compiler: Callable[[BackendOptions, Device], Compiler]
    ) -> None:
        self._options = options
        self.device = device = open_device(options.device)
        with device.building():
            self.compiler = make_compiler(options, device)
        self.name = self.compiler.name
        self._lane = Lane()
        self._resources: weakref.WeakSet[Resources] = weakref.WeakSet()
        is_wanted = os.environ.get(HOST_LOOP_VARIABLE, "") in ("", "0")
        self._tries_one_graph = is_wanted and device.driver_version >= _CONDITIONAL_NODES_SINCE
        machine = (device.name, device.architecture, device.driver_version, platform.machine())
        self.fingerprint: object = (
            self.name,
            self.compiler.version,
            machine,
            self._tries_one_graph,
        )
        loop = "one graph a frame" if self._tries_one_graph else "a host loop"
        _log.info("%s on GPU %d (%s), as %s", self.name, device.index, device.name, loop)

    def compile(self, plan: Plan, shape: Shape) -> "GpuEngine":
        if len(plan.chunks) > MAX_CHUNKS:
            raise AnytimeYoloError(f"a plan for a GPU can have at most {MAX_CHUNKS} chunks")
        with explained(self.name), self.device.building():
            resources = Resources(self.device)
            self._resources.add(resources)
            network = self.compiler.capture(plan, shape, resources)
            if not self._tries_one_graph:
                return self._assemble(plan, shape, network, resources, one_graph=False)
            try:
                return self._assemble(plan, shape, network, resources, one_graph=True)
            except (AnytimeYoloError, RuntimeError) as error:
                _log.warning("trying a host loop, because one graph a frame failed: %s", error)
                return self._assemble(plan, shape, network, resources, one_graph=False)

    def close(self) -> None:
        with explained(self.name):
            self._lane.close()
            with self.device.building():  # Another thread may be compiling.
                for resources in list(self._resources):
                    resources.close()
                free_unused()

    def _assemble(
        self, plan: Plan, shape: Shape, network: Network, resources: Resources, one_graph: bool
    ) -> "GpuEngine":
        mailbox = Mailbox(resources, shape, len(plan.exits))
        kernels = load_kernels(self.device, one_graph)
        info, cache = self._options.weights.info, self._options.cache
        assembler = Assembler(info, plan, shape, network, mailbox, kernels, resources)
        program = assembler.one_graph() if one_graph else assembler.host_loop()
        resources.synchronize()
        built = Built(plan, program, mailbox, resources)

        key = (self.fingerprint, kernel_source(one_graph), plan, shape, network.checksums)
        if not cache.read("checked", key):
            SelfCheck(self._options, built, shape).run()
            cache.write("checked", key, b"passed")
        return GpuEngine(built, shape, self._lane, one_graph)


class GpuEngine:
    def __init__(self, built: Built, shape: Shape, lane: Lane, is_one_graph: bool) -> None:
        self.plan = built.plan
        self.shape = shape
        self.is_solo = False
        self.is_one_graph = is_one_graph
        self._built = built
        self._lane = lane

    def start(self, image: Image, letterbox: Letterbox, schedule: Schedule) -> Pass:
        started = GpuPass(self._built, self._lane, image, letterbox, schedule)
        started.advance()
        return started

    def time_pieces(self) -> Timings:
        """Real passes, to the end and to each finisher, so that the guards are in the times."""
        plan = self.plan
        finishers = dict.fromkeys(filter(None, plan.finishers))
        last_chunks = [*map(plan.finishers.index, finishers), len(plan.chunks) - 1]
        grey = np.full((*self.shape, 3), PAD_VALUE, np.uint8)
        timings: Timings = {}
        for last in last_chunks:
            schedule = Schedule.first_chunks(plan, last + 1, DEFAULT_CONFIDENCE)
            run = self.start(grey, Letterbox.fit(self.shape, self.shape), schedule)
            run.join()
            timings.update(run.timings())
        return timings
