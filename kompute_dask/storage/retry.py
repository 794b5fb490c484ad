"""Waiting out a store that is briefly unavailable."""

import errno
import logging
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from kompute_dask.errors import RunError
from kompute_dask.storage.credentials import redact

Result = TypeVar("Result")

PATIENCE_SECONDS = 90.0
FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5.0

_PASSING_ERRNOS = {errno.EIO, errno.EBUSY, errno.ESTALE, errno.EAGAIN, errno.EHOSTUNREACH, errno.ENETUNREACH}
# Matched by name, so that a run on local disk never imports the S3 and HTTP clients.
_PASSING_CLASSES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteReadError",
    "ClientConnectionError",
    "ClientPayloadError",
}

logger = logging.getLogger(__name__)


class _RetryCount(threading.local):
    retries = 0


counted = _RetryCount()


def is_transient(error: BaseException) -> bool:
    if _PASSING_CLASSES & {kind.__name__ for kind in type(error).__mro__}:
        return True
    # s3fs reports a server's 5xx answers as EREMOTEIO, which only Linux defines.
    passing = _PASSING_ERRNOS | {getattr(errno, "EREMOTEIO", errno.EIO)}
    return isinstance(error, OSError) and error.errno in passing


def retrying(action: Callable[[], Result], place: str) -> Result:
    """Call `action`, which uses the storage at `place`, again after growing pauses while it may yet work."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    pause = FIRST_PAUSE_SECONDS
    while True:
        try:
            return action()
        except Exception as error:
            if not is_transient(error):
                raise
            trouble = redact(f"{place} is not answering ({error})")
            if time.monotonic() > deadline:
                raise RunError(f"{trouble}. Gave up after {PATIENCE_SECONDS:.0f} s.") from None
            if pause == FIRST_PAUSE_SECONDS:
                logger.warning("%s; trying again for up to %.0f s.", trouble, PATIENCE_SECONDS)
        counted.retries += 1
        time.sleep(pause)
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
