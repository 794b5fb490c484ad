"""Format command lines that a user can paste into a shell."""

import os
import shlex
import subprocess
import sys

PROGRAM = "kompute-dask"


def command_line(*arguments: str) -> str:
    """As this system's shell needs it."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([PROGRAM, *arguments])


def shortened(location: str) -> str:
    """Relative to the working folder, where it lies within that."""
    relative = location.removeprefix(os.getcwd() + os.sep)
    return location if relative.startswith(("-", "~")) else relative
