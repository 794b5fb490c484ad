"""Lock an output folder, so that only one driver at a time writes to it.

Not every object store can create a file exclusively, so the lock does not rely on that. The last driver to
write its token holds the lock, and every writer, workers included, checks the token first.
"""

import contextlib
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Mapping
from typing import Any

import psutil

from kompute_dask.errors import InputError, RunError
from kompute_dask.storage.ledger import LEDGER
from kompute_dask.storage.store import Store

LOCK = f"{LEDGER}/lock.json"
HEARTBEAT = f"{LEDGER}/heartbeat.json"
BEAT_SECONDS = 2.0
SILENT_SECONDS = 15.0
RELEASE_SECONDS = 3.0
LEASE_SECONDS = 5.0

logger = logging.getLogger(__name__)


class Lock:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.token = ""
        self.failure: RunError | None = None  # why the latest heartbeat was given up
        self._holder: dict[str, Any] = {}
        self._last_beat = self._steady_since = self._confirmed = time.monotonic()
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="kompute-dask-heartbeat", daemon=True)

    def acquire(self) -> None:
        holder = self.store.read_json(LOCK)
        if holder and self._is_working(holder):
            raise InputError(
                f"Another driver (process {holder['pid']} on {holder['host']}) is writing to "
                f"{self.store.url}. Wait for it, stop it, or choose another --out."
            )
        self.token, me = uuid.uuid4().hex, psutil.Process()
        self._holder = {
            "token": self.token,
            "host": socket.gethostname(),
            "pid": me.pid,
            "born": me.create_time(),
        }
        self.store.write_json(LOCK, self._holder)
        self._last_beat = self._steady_since = time.monotonic()
        self._heart.start()

    def require(self) -> None:
        """Refuse to go on without the lock. Nobody takes it from a driver whose heartbeat is steady."""
        is_fresh = time.monotonic() - self._confirmed < LEASE_SECONDS < self.steady_seconds()
        if self.store.is_local or not is_fresh:
            require_lock(self.store, self.token)
            self._confirmed = time.monotonic()

    def revoke(self, batch: str) -> None:
        """Stop the units that were sent out as this batch from writing any more."""
        require_lock(self.store, self.token)
        self._holder.setdefault("revoked", []).append(batch)
        self.store.write_json(LOCK, self._holder)

    def steady_seconds(self) -> float:
        """For how long the store has answered every heartbeat."""
        now = time.monotonic()
        return now - self._steady_since if now - self._last_beat < SILENT_SECONDS else 0.0

    def release(self) -> None:
        """Give up the lock, without waiting long for a store that is down."""
        self._released.set()
        self._heart.join(RELEASE_SECONDS)

    def _is_working(self, holder: Mapping[str, Any]) -> bool:
        alive = is_alive(holder)
        # A lock in this process's name may be left from an earlier call, whose store was down.
        if alive is not None and holder["pid"] != os.getpid():
            return alive
        logger.info("%s is locked; waiting to see whether its driver is still alive.", self.store.url)
        first = self.store.read_json(HEARTBEAT)
        deadline = time.monotonic() + SILENT_SECONDS
        while alive is not False and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 4)
            if self.store.read_json(HEARTBEAT) not in (first, None):
                return True
        return False

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            try:
                self.store.write_json(HEARTBEAT, time.time())
                self._steady_since = time.monotonic() - self.steady_seconds()
                self._last_beat, self.failure = time.monotonic(), None
            except RunError as failure:
                self.failure = failure
            except OSError:
                pass  # A refusal is reported at once by whichever real write meets it next.
        with contextlib.suppress(OSError, RunError):
            require_lock(self.store, self.token)
            self.store.sweep([LEDGER])
            self.store.remove([HEARTBEAT, LOCK])


def is_alive(holder: Mapping[str, Any]) -> bool | None:
    """Whether the lock's holder is running, or None if it is on another machine."""
    if holder["host"] != socket.gethostname():
        return None
    try:
        process = psutil.Process(holder["pid"])
        return abs(process.create_time() - holder["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def require_lock(store: Store, token: str, batch: str = "") -> None:
    """Refuse to go on unless the driver with this token still holds the lock, and still wants the batch."""
    holder = store.read_json(LOCK)
    if holder is None:
        raise RunError(
            f"{socket.gethostname()} does not see the driver's files in {store.url}. --out must be storage "
            "that the driver and every worker share, such as an s3:// URL or a network folder."
        )
    if holder["token"] != token:
        raise RunError(f"Another driver has taken over {store.url}, so this one has stopped writing.")
    if batch in holder.get("revoked", ()):
        raise RunError("The driver has given up this step.")
