"""Compiles one engine into the cache. `OpenVinoBackend` runs this as a child process."""

import pickle
import sys

from anytime_yolo_ros.runtime.backends.openvino_cpu import OpenVinoBackend

if __name__ == "__main__":
    options, plan, shape = pickle.load(sys.stdin.buffer)
    OpenVinoBackend(options).compile_here(plan, shape)
