"""`detector_node` starts here, with memory settings that a library must not force on others."""

import ctypes
import os
import sys
from typing import NoReturn

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # From glibc's malloc.h.
_MALLOC_SETTINGS = {
    # By default a large frame's memory goes back to the system, and the next frame faults it in.
    _M_MMAP_THRESHOLD: 32 * 2**20,  # The most that glibc allows.
    _M_TRIM_THRESHOLD: 128 * 2**20,
    # A frame passes through three threads, which would each keep room for it.
    _M_ARENA_MAX: 1,
}


def main() -> NoReturn:
    _tune_memory()
    # Only now, because importing NumPy starts threads, and each would get an arena.
    from anytime_yolo_ros.ros.process import run

    run()


def _tune_memory() -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in _MALLOC_SETTINGS.items():
            mallopt(setting, value)
    # OpenVINO imports its model converter if it can. That is 9 MB which the node never uses.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    # About one engine's kernels. By default, those of freed engines stay and pin 45 MB of pages.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "256")


if __name__ == "__main__":
    main()
