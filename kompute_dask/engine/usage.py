"""Measure a unit's CPU time, retries and peak memory.

Dask's task metrics will not do: they reach the scheduler with a later heartbeat, when the receipt that a
resumed run reads is already written, and they know nothing of the driver's units or of memory.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from kompute_dask.storage import retry

MEMORY_SAMPLE_SECONDS = 0.05


class _Accounted(threading.local):
    """This thread's CPU time up to the end of its last unit, and whose run that was."""

    token: str | None = None
    cpu_seconds = 0.0


_accounted = _Accounted()


def start_account(token: str) -> None:
    """Charge nothing that this thread has done so far to the next unit."""
    _accounted.token = token
    _accounted.cpu_seconds = time.thread_time()


class Usage:
    def __init__(self) -> None:
        self._process = psutil.Process()
        self._peak = self._retries = 0

    def cpu_seconds(self) -> float:
        return round(time.thread_time() - _accounted.cpu_seconds, 3)

    def retries(self) -> int:
        """Those of the whole process, so that each is counted once, whichever thread made it."""
        self._retries += retry.uncounted.take()
        return self._retries

    def peak_memory(self) -> int:
        """The most resident memory seen. The system's own peak is no use: it cannot be reset per step."""
        self._peak = max(self._process.memory_info().rss, self._peak)
        return self._peak


@contextmanager
def measure(token: str) -> Iterator[Usage]:
    if _accounted.token not in (None, token):
        start_account(token)
    usage, finished = Usage(), threading.Event()

    def sample() -> None:
        usage.peak_memory()
        while not finished.wait(MEMORY_SAMPLE_SECONDS):
            usage.peak_memory()

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield usage
    finally:
        finished.set()
        start_account(token)
