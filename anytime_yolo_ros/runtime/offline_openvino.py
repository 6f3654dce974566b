"""OpenVINO, imported without the usage event that it would otherwise send over the network."""

import sys

# When its telemetry package fails to import, OpenVINO falls back on a stub that does nothing.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as ops  # noqa: E402

# The only Core, and never freed. Each one installs a signal stack for a thread. Freed out of order
# or by another thread, it leaves that stack unmapped but in use, and the next signal is a segfault.
core = ov.Core()

__all__ = ["core", "ops", "ov"]
