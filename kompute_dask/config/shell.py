"""Quote arguments so that they can be pasted into this system's shell."""

import shlex
import subprocess
import sys
from collections.abc import Sequence


def shell_words(arguments: Sequence[str]) -> str:
    return subprocess.list2cmdline(arguments) if sys.platform == "win32" else shlex.join(arguments)
