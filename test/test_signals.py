"""OpenVINO installs signal stacks, which must outlive our detectors."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "drop",
    [
        "detectors.append(load()); free(); free()",
        "thread = threading.Thread(target=free); thread.start(); thread.join()",
    ],
    ids=["oldest first", "in another thread"],
)
def test_a_signal_still_arrives_once_detectors_are_freed(drop):
    program = f"""
import gc, signal, threading
from anytime_yolo_ros import Detector
def load():
    return Detector.load(backend="openvino", adapt_size=False)
def free():
    detectors.pop(0).close()
    gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("arrived"))
detectors = [load()]
{drop}
signal.raise_signal(signal.SIGTERM)
"""
    child = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (child.returncode, child.stdout) == (0, "arrived\n"), child.stderr
