"""Format command lines that a user can paste into a shell."""

import os

from kompute_dask.config.shell import shell_words

PROGRAM = "kompute-dask"


def command_line(*arguments: str) -> str:
    return shell_words([PROGRAM, *arguments])


def shortened(location: str) -> str:
    """Relative to the working folder, where it lies within that."""
    relative = location.removeprefix(os.getcwd() + os.sep)
    return location if relative.startswith(("-", "~")) else relative
