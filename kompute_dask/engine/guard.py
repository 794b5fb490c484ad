"""Fit each worker of a given cluster for the run, even one that joins late, and hear of its troubles."""

import contextlib
import logging
import socket
import time
import uuid
from collections.abc import Callable
from typing import Any

from distributed import Client, Worker, WorkerPlugin
from distributed.core import Status

from kompute_dask.engine.worker import BUILD, require_version
from kompute_dask.errors import RunError
from kompute_dask.storage import retry
from kompute_dask.storage.lock import Lock

# On this topic a launcher can stop the run, by logging an event {"fatal": its reason} on the scheduler.
LAUNCHER_TOPIC = "kompute-dask-launcher"
# A worker that cannot reach --out for so long, while the driver can, is not waited for any longer.
CUT_OFF_SECONDS = 30.0
REPEAT_SECONDS = 15.0

logger = logging.getLogger(__name__)


class Guard:
    """The driver's end. `check` raises what a worker or a launcher has reported."""

    def __init__(self, client: Client, lock: Lock) -> None:
        self._client, self._lock = client, lock
        self._name = f"kompute-dask-{uuid.uuid4().hex}"
        self._fatal: str | None = None
        self._warned = -REPEAT_SECONDS

    def start(self) -> None:
        for topic in (self._name, LAUNCHER_TOPIC):
            self._client.subscribe_topic(topic, self._hear)
        for event in self._client.get_events(LAUNCHER_TOPIC):
            self._hear(event)
        with contextlib.suppress(OSError):  # from a worker that has just left
            self._client.register_plugin(_plugin(self._name, BUILD), name=self._name)

    def check(self) -> None:
        if self._fatal:
            raise RunError(self._fatal)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # The scheduler, or a worker, may be gone.
            for topic in (self._name, LAUNCHER_TOPIC):
                self._client.unsubscribe_topic(topic)
            leave = self._client.scheduler.unregister_worker_plugin
            self._client.sync(leave, name=self._name, callback_timeout=2)

    def _hear(self, event: tuple[float, dict[str, Any]]) -> None:
        report = event[1]
        if "fatal" in report:
            self._fatal = self._fatal or report["fatal"]
        elif (
            report["place"].startswith(self._lock.store.url)
            and CUT_OFF_SECONDS < report["seconds"] < self._lock.steady_seconds()
        ):
            self._fatal = (
                f"For {report['who']}, {report['trouble']}, though it answers the driver. "
                "Mend that machine's network, or stop its workers."
            )
        elif time.monotonic() - self._warned > REPEAT_SECONDS:
            self._warned = time.monotonic()
            logger.warning("For %s, %s; it keeps trying.", report["who"], report["trouble"])


def _plugin(topic: str, build: str) -> WorkerPlugin:
    # A local class is sent by value, and this one names nothing of ours, so it loads without the package.
    class Greeting(WorkerPlugin):
        undo: Any = None

        async def setup(self, worker: Any) -> None:
            try:
                from kompute_dask.engine.guard import attach

                self.undo = attach(worker, topic, build)
            except Exception as error:
                where = f"the worker at {worker.address} on {socket.gethostname()}"
                reason = f"kompute-dask {build} is not installed on {where} ({error}). Install it there."
                is_ours = type(error).__name__ == "RunError"
                await worker.scheduler.log_event(
                    topic=topic, msg={"fatal": str(error) if is_ours else reason}
                )

        def teardown(self, worker: Any) -> None:
            if self.undo:
                self.undo()

    return Greeting()


def attach(worker: Worker, topic: str, build: str) -> Callable[[], None]:
    """On a worker: report lasting failures of storage, and never pause. Returns how to undo that."""
    require_version(build)
    who, memory = f"the worker at {worker.address} on {socket.gethostname()}", worker.memory_manager

    def report(place: str, trouble: str, seconds: float) -> None:
        worker.log_event(topic, {"who": who, "place": place, "trouble": trouble, "seconds": seconds})

    def undo() -> None:
        retry.listeners.remove(report)
        memory.memory_pause_fraction = pause or memory.memory_pause_fraction

    retry.listeners.append(report)
    # A worker holds no results that it could spill, so a paused one would never wake.
    pause, memory.memory_pause_fraction = memory.memory_pause_fraction, False
    if worker.status == Status.paused:
        worker.status = Status.running
    return undo
