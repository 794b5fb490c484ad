"""Retry requests to a store or server that is briefly unavailable."""

import errno
import logging
import random
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from kompute_dask.errors import RunError
from kompute_dask.storage.credentials import redact

Result = TypeVar("Result")

PATIENCE_SECONDS = 45.0  # from the first failure; it leaves a run the time to stop within a minute
LEAST_ATTEMPTS = 3  # since a single long read can outlast that patience
# A busy store refuses a request now and then, which is no news.
QUIET_ATTEMPTS, QUIET_SECONDS = 2, 5.0
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 5.0

PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
_PASSING_S3_CODES = {"RequestTimeout", "OperationAborted", "KMS.ThrottlingException"}
# By name: each system defines only some.
_PASSING_ERRNOS = {"EIO", "EREMOTEIO", "EBUSY", "ESTALE", "EAGAIN", "EHOSTUNREACH", "ENETUNREACH", "ENETDOWN"}
# By name, so that a run on local disk never imports the S3 and HTTP clients.
_PASSING_CLASSES = {
    "ConnectionError",
    "TimeoutError",
    "HTTPClientError",
    "IncompleteReadError",
    "ResponseParserError",
    "ClientConnectionError",
    "ClientPayloadError",
    "ListingInterruptedError",
    "error_temp",  # FTP's 4xx
}

logger = logging.getLogger(__name__)


class ListingInterruptedError(Exception):
    """A listing broke off. It is no `OSError`, which fsspec would take for an empty folder."""


class _RetryCount:
    """The retries of all this process's threads that no receipt or plan has taken on yet."""

    def __init__(self) -> None:
        self._count, self._turn = 0, threading.Lock()

    def add(self, retries: int) -> None:
        with self._turn:
            self._count += retries

    def take(self) -> int:
        with self._turn:
            taken, self._count = self._count, 0
        return taken


uncounted = _RetryCount()
# Each is told of a lasting failure: the place, the trouble in words, and the seconds that it has lasted.
listeners: list[Callable[[str, str, float], None]] = []


def errno_name(error: BaseException) -> str:
    """The error's errno name, such as ENOSPC, without the prefix WSA that Windows gives some."""
    return errno.errorcode.get(getattr(error, "errno", None) or 0, "").removeprefix("WSA")


def is_transient(error: BaseException) -> bool:
    if _PASSING_CLASSES & {kind.__name__ for kind in type(error).__mro__}:
        return True
    if isinstance(error, socket.gaierror):
        return error.errno == socket.EAI_AGAIN
    # s3fs gives every refusal that it does not know, such as KMS's, as EIO; botocore's status tells more.
    answer: Any = getattr(error.__cause__, "response", None)
    status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0) if isinstance(answer, dict) else 0
    if status > 299:
        return status in PASSING_STATUSES or answer.get("Error", {}).get("Code") in _PASSING_S3_CODES
    return errno_name(error) in _PASSING_ERRNOS or _ftp_hung_up(error)


def _ftp_hung_up(error: BaseException) -> bool:
    """Whether an FTP server hung up: ftplib raises a bare EOFError, where a decompressor gives a reason."""
    return isinstance(error, EOFError) and not error.args


def retrying(action: Callable[[], Result], place: str) -> Result:
    """Call `action`, which uses the storage at `place`, again after growing pauses while it may yet work."""
    pause, started, first_failure, attempt, is_told = FIRST_PAUSE_SECONDS, time.monotonic(), 0.0, 0, False
    while True:
        attempt, asked = attempt + 1, time.monotonic()
        try:
            return action()
        except Exception as error:
            if not is_transient(error):
                raise
            trouble = f"{redact(place)} is not answering ({redact(str(error)) or 'it hung up or timed out'})"
        first_failure = time.monotonic() if attempt == 1 else first_failure
        lasted = time.monotonic() - first_failure
        # A server that has fallen silent would keep the next attempt waiting as long as this one.
        if attempt >= LEAST_ATTEMPTS and lasted + pause + time.monotonic() - asked > PATIENCE_SECONDS:
            raise RunError(f"{trouble}. Gave up after {attempt} attempts.")
        if not is_told and (attempt > QUIET_ATTEMPTS or time.monotonic() - started > QUIET_SECONDS):
            is_told = True
            logger.warning("%s; trying again for up to %.0f s.", trouble, PATIENCE_SECONDS)
        for listener in listeners if is_told else ():
            listener(redact(place), trouble, lasted)
        uncounted.add(1)
        time.sleep(pause * random.uniform(0.5, 1))  # so that workers do not all come back at once
        pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
