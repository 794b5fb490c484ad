"""Replace and move files atomically on a local or network disk, on any operating system."""

import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

# Unfinished files also start with a dot, which makes Parquet readers pass over them.
UNFINISHED_SUFFIX = ".kompute-dask-unfinished"
# Windows refuses to replace or remove a file that another process has open, and to open one meanwhile.
SHARING_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0) if sys.platform == "win32" else ()


def when_free(action: Callable[[], Result]) -> Result:
    for pause in SHARING_PAUSES:
        try:
            return action()
        except PermissionError:
            time.sleep(pause)
    return action()


def replace_file(path: Path, content: bytes) -> None:
    """Write a file atomically: readers see the old content or the new, and never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def move_file(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
