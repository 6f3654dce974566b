"""Child processes, for work whose imports and leftovers would stay in this one's memory."""

import os
import subprocess
import sys


def run_module(
    name: str, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """`python -m name`, able to import whatever this process can."""
    return subprocess.run(
        [sys.executable, "-m", name, *arguments],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        input=stdin,
        capture_output=True,
    )
