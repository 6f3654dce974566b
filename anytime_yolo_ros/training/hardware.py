"""The device that this process trains on, and its place among the processes of a run."""

import ctypes
import logging
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import cv2
import torch
from torch import Tensor, distributed

from anytime_yolo_ros.errors import AnytimeYoloError

Answer = TypeVar("Answer")

# The others wait while the leader validates. A process that dies is noticed by torchrun instead.
_PATIENCE = timedelta(hours=6)
_MAX_WORKERS = 16
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    fast_dtype: torch.dtype  # bfloat16 only where it is native: emulating it is slow.
    rank: int = 0
    processes: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader validates, reports and touches files."""
        return self.rank == 0

    def default_workers(self) -> int:
        """A GPU would wait for photos. On a CPU, the network has a use for every core."""
        if self.device.type == "cpu":
            return 0
        cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(_MAX_WORKERS, max(1, cores - 1))

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.fast_dtype == torch.bfloat16)

    def ask_leader(self, question: Callable[[], Answer]) -> Answer:
        """Only the leader calls `question`. Every process gets its answer, or its refusal."""
        try:
            message: list[Any] = [question() if self.leads else None]
        except (AnytimeYoloError, OSError) as error:
            message = [error]
        if self.processes > 1:
            distributed.broadcast_object_list(message, 0)
        if isinstance(message[0], Exception):
            raise message[0]
        return message[0]

    def average_gradients(self, parameters: list[Tensor], *also: Tensor) -> None:
        """Average the gradients, and `also`, over the processes, in one message.

        The message always has the same length, whichever gradients each process happens to have.
        """
        if self.processes == 1:
            return
        used = torch.tensor([float(one.grad is not None) for one in parameters], device=self.device)
        gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
        # Memory order, whatever the layout: no copy is needed to get there or back.
        views = [tensor.as_strided((tensor.numel(),), (1,)) for tensor in (*gradients, used, *also)]
        flat = torch.cat(views).div_(self.processes)
        distributed.all_reduce(flat)
        torch._foreach_copy_(views, flat.split([len(view) for view in views]))
        for parameter, gradient, share in zip(parameters, gradients, used.tolist(), strict=True):
            parameter.grad = gradient if share else None


@contextmanager
def training_hardware() -> Iterator[Hardware]:
    """Pick the device, and join the other processes if torchrun started this one.

    Enter it before any network runs: oneDNN reads its settings once.
    """
    _tune_process()
    device, fast_dtype = _pick_device()
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Hardware(device, fast_dtype)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_PATIENCE)
    hardware = Hardware(device, fast_dtype, distributed.get_rank(), distributed.get_world_size())
    if not hardware.leads:
        logging.getLogger("anytime_yolo_ros").setLevel(logging.ERROR)
    yield hardware
    distributed.destroy_process_group()


def _pick_device() -> tuple[torch.device, torch.dtype]:
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device = torch.device("cpu")
        has_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return device, torch.bfloat16 if has_bfloat16 else torch.float32


def _tune_process() -> None:
    cv2.setNumThreads(0)  # Its threads would compete with torch's.
    # Each input size has its own kernels, and together they overflow the default caches.
    for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(cache, "16384")
    # Otherwise each step hands its activations back to the system, and the next faults them in.
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
