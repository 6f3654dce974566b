"""Child processes, for work whose imports and leftovers would stay in this one's memory."""

import subprocess
import sys


def run_module(
    name: str, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """`python -m name`, able to import what this process can and nothing else.

    The real `-m` would also find, and prefer, any Python file in the working folder.
    """
    set_path = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}"
    run = f"import runpy; runpy.run_module({name!r}, run_name='__main__')"
    command = [sys.executable, "-c", f"{set_path}; {run}", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True)
