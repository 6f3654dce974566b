"""A CPU stand-in for the NVIDIA driver, torch's graph capture and TensorRT's runtime.

It runs the real kernels and the real graph-building code, and enforces some rules from NVIDIA's
documentation. It tests our logic. It says nothing of what a GPU does, or how fast.
"""

import ctypes
import itertools
import re
import subprocess
import tempfile
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from cuda.bindings import driver
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from anytime_yolo_ros.runtime.backends.gpu import device, failures, kernels, presence
from anytime_yolo_ros.runtime.backends.gpu import torch_compiler as compiler

CONTEXT = 0xC0
HAS_DRIVER = presence.why_no_gpu() is None


@cache
def cpu_kernels(conditional):
    source = kernels.kernel_source(conditional, Path(__file__).with_suffix(".cuh"))
    source += "".join(f"EXPORT({name})\n" for name in re.findall(r"__global__ void (\w+)", source))
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-o", f"{folder}/kernels.so"]
        subprocess.run(["g++", *flags, "-x", "c++", "-"], input=source.encode(), check=True)
        return ctypes.CDLL(f"{folder}/kernels.so")


def require_compiler():
    with suppress(FileNotFoundError):
        probe = ["g++", "-fsyntax-only", "-x", "c++", "-"]
        if not subprocess.run(probe, input=b"_Float16 x;", capture_output=True).returncode:
            return
    pytest.skip("the CPU stand-in for a GPU needs g++ 12 or newer")


class Refusal(Exception):
    """Carries the name of the status to return."""


class Driver:
    """Each `cu` method returns the results of the binding of that name, without the status."""

    def __init__(self, version):
        self.version = version
        self.accepts_conditions = True
        self.before_piece = lambda: None
        self.launches = 0
        self.memory = {}
        self.failure = None
        self._thread = threading.local()
        self._numbers = itertools.count(1)
        self._objects = {}
        self._streams = defaultdict(lambda: ThreadPoolExecutor(1))
        self._last_work = {}
        self.captures = {}
        self._conditions = {}

    def install(self, patch):
        for name in dir(self):
            if name.startswith("cu"):
                patch.setattr(driver, name, self._binding(name, getattr(driver, name)))
        for module in (presence, failures):
            patch.setattr(module, "why_no_gpu", lambda: None)
        patch.setattr(kernels, "compile_kernels", lambda _, conditional: bytes([conditional]))
        patch.setattr(device, "_BINDINGS_MAJOR", self.version // 1000)
        patch.setattr(device, "_unused", deque())  # No other driver must free what is ours.
        self.forget_devices()

    @staticmethod
    def forget_devices():
        device.open_device.cache_clear()
        kernels.load_kernels.cache_clear()

    def _binding(self, name, real):
        is_checked = HAS_DRIVER  # A real driver must not be handed our addresses.

        def binding(*arguments):
            nonlocal is_checked
            if not is_checked:
                # The real binding checks its arguments before it finds that there is no driver.
                with pytest.raises(RuntimeError, match=r"libcuda|not found|cuda\""):
                    real(*arguments)
                is_checked = True
            if not re.match("cu(Init|Driver|Device|CtxPush)", name):
                assert getattr(self._thread, "depth", 0), f"{name} with no current context"
            try:
                results = getattr(self, name)(*arguments)
            except Refusal as refusal:
                return (getattr(driver.CUresult, str(refusal)),)
            results = results if isinstance(results, tuple) else (results,)
            return driver.CUresult.CUDA_SUCCESS, *(r for r in results if r is not None)

        binding.__name__ = name
        return binding

    def new(self, value):
        handle = next(self._numbers)
        self._objects[handle] = value
        return handle

    def enqueue(self, stream, work):
        if stream in self.captures:
            self._objects[self.captures[stream]].append(work)
        else:
            self._last_work[stream] = self._streams[stream].submit(self._work, work)

    def _work(self, work):
        try:
            if not self.failure:
                work()
        except Exception as error:
            self.failure = error

    def _destroy(self, handle):
        del self._objects[handle]

    cuGraphDestroy = cuGraphExecDestroy = cuStreamDestroy = _destroy

    def cuInit(self, flags):
        pass

    def cuDriverGetVersion(self):
        return self.version

    def cuDeviceGetCount(self):
        return 1

    def cuDeviceGet(self, index):
        return index

    def cuDeviceGetName(self, length, handle):
        return b"CPU stand-in\0".ljust(length)

    def cuDeviceGetAttribute(self, attribute, handle):
        return 8

    def cuDevicePrimaryCtxRetain(self, handle):
        return driver.CUcontext(CONTEXT)

    def cuCtxPushCurrent(self, context):
        self._thread.depth = getattr(self._thread, "depth", 0) + 1

    def cuCtxPopCurrent(self):
        self._thread.depth -= 1

    def cuCtxSynchronize(self):
        assert not self.captures, "synchronising the context would spoil a capture"
        for work in list(self._last_work.values()):
            work.result()

    def cuStreamCreate(self, flags):
        return driver.CUstream(self.new(None))

    def cuStreamSynchronize(self, stream):
        if stream in self._last_work:
            self._last_work[stream].result()
        self.cuStreamQuery(stream)

    def cuStreamQuery(self, stream):
        if self.failure:
            raise Refusal("CUDA_ERROR_ILLEGAL_ADDRESS")
        if stream in self._last_work and not self._last_work[stream].done():
            raise Refusal("CUDA_ERROR_NOT_READY")

    def cuMemAlloc(self, size):
        block = np.full(size, 0xFF, np.uint8)  # Not a number, in any floating-point type.
        self.memory[block.ctypes.data] = block
        return block.ctypes.data

    def cuMemHostAlloc(self, size, flags):
        return self.cuMemAlloc(size)

    def cuMemHostGetDevicePointer(self, address, flags):
        return address

    def cuMemFree(self, address):
        assert not self.captures, "freeing memory would spoil a capture"
        del self.memory[address]

    cuMemFreeHost = cuMemFree

    def cuMemsetD8Async(self, address, value, size, stream):
        self.enqueue(stream, partial(self.memory[address][:size].fill, value))

    def cuMemcpyHtoDAsync(self, target, source, size, stream):
        assert size <= min(len(self.memory[target]), len(self.memory[source]))
        self.enqueue(stream, partial(ctypes.memmove, target, source, size))

    def cuModuleLoadData(self, image):
        if image[0] and self.version < 12030:
            raise Refusal("CUDA_ERROR_NOT_FOUND")
        return self.new(cpu_kernels(bool(image[0])))

    def cuModuleGetFunction(self, module, name):
        library = self._objects[module]
        bind = library[f"bind_{name.decode()}"]
        bind.restype = ctypes.c_void_p
        return self.new((bind, library.run))

    def _kernel(self, function, parameters, blocks, threads):
        assert blocks > 0 and 0 < threads <= 1024
        bind, run = self._objects[function]
        return partial(run, ctypes.c_void_p(bind(ctypes.c_void_p(parameters))), blocks, threads)

    def cuLaunchKernel(self, function, blocks, _y, _z, threads, *rest):
        *_, stream, parameters, _ = rest
        self.enqueue(stream, self._kernel(function, parameters, blocks, threads))
        if stream not in self.captures:  # The stand-in for torch does not queue its own work.
            self.cuStreamSynchronize(stream)

    def cuStreamBeginCapture(self, stream, mode):
        self.captures[stream] = self.new([])

    def cuStreamGetCaptureInfo(self, stream):
        return driver.CUstreamCaptureStatus(1), 1, self.captures[stream], [], 0

    def cuStreamEndCapture(self, stream):
        return self.captures.pop(stream)

    def cuGraphCreate(self, flags):
        return driver.CUgraph(self.new([]))

    def cuGraphClone(self, graph):
        return self.new(list(self._objects[graph]))

    def cuGraphGetNodes(self, graph):
        return [], len(self._objects[graph])

    def _add(self, graph, after, count, work):
        nodes = self._objects[graph]
        assert list(map(int, after[:count])) == ([len(nodes)] if nodes else []), "not a chain"
        nodes.append(work)
        return driver.CUgraphNode(len(nodes))

    def cuGraphAddKernelNode(self, graph, after, count, node):
        work = self._kernel(int(node.func), node.kernelParams, node.gridDimX, node.blockDimX)
        return self._add(graph, after, count, work)

    def cuGraphAddChildGraphNode(self, graph, after, count, child):
        works = [lambda: self.before_piece(), *self._objects[child]]
        return self._add(graph, after, count, partial(run_all, works))

    def cuGraphConditionalHandleCreate(self, graph, context, default, flags):
        value = ctypes.c_uint(default)
        self._conditions[ctypes.addressof(value)] = graph, value
        return ctypes.addressof(value)

    def cuGraphAddNode(self, graph, after, *rest):
        count, node = rest[-2:]
        owner, value = self._conditions.pop(int(node.conditional.handle))
        assert (owner, int(node.conditional.ctx), node.conditional.size) == (graph, CONTEXT, 1)
        if not self.accepts_conditions:
            raise Refusal("CUDA_ERROR_INVALID_VALUE")
        body = []
        out = ctypes.c_void_p(self.new(body))
        self.new(out)
        ctypes.c_void_p.from_address(node.conditional.getPtr() + 16).value = ctypes.addressof(out)
        return self._add(graph, after, count, lambda: run_all(body if value.value else []))

    def cuGraphInstantiate(self, graph, flags):
        assert graph not in (owner for owner, _ in self._conditions.values()), "an unused handle"
        return self.new(list(self._objects[graph]))

    def cuGraphUpload(self, executable, stream):
        pass

    def cuGraphLaunch(self, executable, stream):
        self.launches += 1
        self.enqueue(stream, partial(run_all, self._objects[executable]))


def run_all(works):
    for work in works:
        work()


def install_torch(patch, gpu, keeps_graphs=True):
    """A capture records each operator, to run it again on the very same tensors."""
    stream = SimpleNamespace(cuda_stream=None)

    def use_stream(handle):
        stream.cuda_stream = handle
        return nullcontext()

    def replay(operator, arguments, keywords, outputs):
        again = operator(*arguments, **keywords)
        for old, new in zip(tree_leaves(outputs), tree_leaves(again), strict=True):
            old.copy_(new)

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), kwargs=None):
            outputs = operator(*arguments, **(kwargs or {}))
            if not operator.is_view:
                work = partial(replay, operator, arguments, kwargs or {}, outputs)
                gpu.enqueue(stream.cuda_stream, work)
            return outputs

    class CUDAGraph:
        def __init__(self, keep_graph=False):
            self._is_kept = keep_graph

        def capture_begin(self, pool=None, capture_error_mode="global"):
            gpu.cuStreamBeginCapture(stream.cuda_stream, capture_error_mode)
            self._recorder = Recorder().__enter__()

        def capture_end(self):
            self._recorder.__exit__(None, None, None)
            self._graph = gpu.cuStreamEndCapture(stream.cuda_stream)
            if not self._is_kept:
                gpu.cuGraphDestroy(self._graph)

        def raw_cuda_graph(self):
            return self._graph

    patch.setattr(torch.version, "cuda", "stand-in")
    patch.setattr(compiler, "_torch_device", lambda _: torch.device("cpu"))
    patch.setattr(compiler, "_KEEPS_GRAPHS", keeps_graphs)
    for name, stand_in in {
        "CUDAGraph": CUDAGraph,
        "ExternalStream": lambda handle, device: handle,
        "current_stream": lambda: stream,
        "stream": use_stream,
        "graph_pool_handle": lambda: (0, 1),
    }.items():
        patch.setattr(torch.cuda, name, stand_in)


def install_tensorrt_runtime(patch, gpu, trt):
    """Engines are really built. With no GPU to load them on, OpenVINO runs their ONNX."""
    from anytime_yolo_ros.runtime.backends.gpu import tensorrt_builder as builder
    from anytime_yolo_ros.runtime.offline_openvino import core

    models, build = {}, builder.EngineStore.build

    def build_and_remember(store, borders, shape):
        engine = build(store, borders, shape)
        models[engine] = builder.to_float16(store._graphs.cut(borders, shape)).SerializeToString()
        return engine

    class Engine:
        device_memory_size_v2 = 0

        def __init__(self, onnx):
            settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
            self._model = core.compile_model(core.read_model(onnx), "CPU", settings)
            self._ports = {
                name: port for port in (*self._model.inputs, *self._model.outputs)
                for name in port.names
            }  # fmt: skip
            self._views = {}

        def get_tensor_shape(self, name):
            return trt.Dims(list(self._ports[name].shape))

        def create_execution_context(self, strategy):
            return self

        def set_device_memory(self, address, size):
            assert size <= len(gpu.memory[address])

        def set_tensor_address(self, name, address):
            _, channels, rows, columns = self.get_tensor_shape(name)
            hwc8 = gpu.memory[address].view(np.float16).reshape(rows, columns, (channels + 7) & ~7)
            self._views[self._ports[name]] = hwc8[None, ..., :channels].transpose(0, 3, 1, 2)
            return True

        def execute_async_v3(self, stream):
            gpu.enqueue(stream, self._infer)
            return True

        def _infer(self):
            inputs = [self._views[port].copy() for port in self._model.inputs]
            results = self._model(inputs).to_tuple()
            for port, values in zip(self._model.outputs, results, strict=True):
                self._views[port][:] = values

    def deserialize(engine):
        return Engine(models[engine]) if engine in models else None

    real_names = {*dir(trt.ICudaEngine), *dir(trt.IExecutionContext)}
    assert {name for name in vars(Engine) if name[0] != "_"} <= real_names
    assert hasattr(trt.Runtime, "deserialize_cuda_engine")
    patch.setattr(builder.EngineStore, "build", build_and_remember)
    patch.setattr(trt, "Runtime", lambda _: SimpleNamespace(deserialize_cuda_engine=deserialize))
    patch.setattr(trt, "__version__", "10.3.0")
    return models
