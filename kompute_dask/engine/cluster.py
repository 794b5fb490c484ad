"""Connect to a Dask cluster, or start a local one on loopback."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security, Worker, WorkerPlugin
from distributed.system import MEMORY_LIMIT

from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError, RunError
from kompute_dask.storage.credentials import has_credentials, redact

LOOPBACK = "127.0.0.1"
LEAST_DEFAULT_MEMORY = 2e9

_LOCAL_CONFIG: dict[str, Any] = {
    # A worker holds no results that it could spill, so a paused one would never wake.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    # A long compilation can keep a healthy worker from answering.
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.http.routes": ["distributed.http.health"],
    "distributed.worker.http.routes": ["distributed.http.health"],
    # By Dask's default a worker returns each freed array to the system, and pays for its pages again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 4 << 20,
    "distributed.adaptive.target-duration": "20s",
}


def local_worker_limit(settings: RunSettings) -> int:
    affordable = int(MEMORY_LIMIT // (settings.memory_limit or LEAST_DEFAULT_MEMORY))
    return settings.max_workers or settings.workers or max(1, min(CPU_COUNT, affordable))


class Cluster:
    """Connects, or starts workers, when first asked for a client."""

    def __init__(self, settings: RunSettings, address: str | None, client: Client | None) -> None:
        self.settings = settings
        self.address = address
        self._client = client
        self._local: LocalCluster | None = None
        self._cleanup = contextlib.ExitStack()

    def client(self, tasks: int) -> Client:
        """A client for running this many tasks."""
        limit = local_worker_limit(self.settings)
        size = self.settings.workers or (1 if self.settings.max_workers else min(limit, tasks))
        if self._client is None:
            self._client = self._connect(self.address) if self.address else self._start(size, limit)
        elif self._local and not self.settings.max_workers and size > len(self._local.worker_spec):
            self._local.scale(size)
        return self._client

    def close(self) -> None:
        self._cleanup.close()

    def _connect(self, address: str) -> Client:
        if has_credentials(address if "://" in address else f"tcp://{address}"):
            raise InputError("The scheduler's address has credentials in it; Dask uses --tls-cert instead.")
        security = self._security()
        self._cleanup.enter_context(_dask_logs_silenced())
        try:
            client = Client(address, security=security, set_as_default=False)
        except (OSError, RuntimeError) as error:
            cause = error.__cause__ or error
            raise RunError(
                redact(
                    f"Cannot reach the scheduler at {address} ({cause}). Check the address and any TLS files."
                )
            ) from None
        except (ValueError, TypeError) as error:
            raise InputError(
                f"Cannot use the scheduler address {address} ({error}). Write it as tcp://HOST:PORT, "
                "or as tls://HOST:PORT with --tls-ca-file and --tls-cert."
            ) from None
        self._cleanup.callback(_close_quietly, client)
        return client

    def _security(self) -> Security | None:
        settings = self.settings
        if not settings.tls_cert:
            return None
        for path in (settings.tls_ca_file, settings.tls_cert, settings.tls_key):
            if path and not os.path.isfile(path):
                raise InputError(f"The TLS file {path} does not exist. Check the --tls options.")
        return Security(
            require_encryption=True,
            tls_ca_file=settings.tls_ca_file,
            tls_client_cert=settings.tls_cert,
            tls_client_key=settings.tls_key,
        )

    def _start(self, size: int, limit: int) -> Client:
        enter = self._cleanup.enter_context
        enter(dask.config.set(_LOCAL_CONFIG))
        enter(_dask_logs_silenced())
        enter(_main_module_hidden())
        scratch = enter(tempfile.TemporaryDirectory(prefix="kompute-dask-", ignore_cleanup_errors=True))
        with _signals_held():
            self._local = LocalCluster(
                n_workers=0,
                threads_per_worker=1,
                memory_limit=int(self.settings.memory_limit or MEMORY_LIMIT // limit),
                host=LOOPBACK,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                local_directory=scratch,
            )
            self._cleanup.callback(_stop_local, self._local)
            self._local.scale(size)
            if self.settings.max_workers:
                self._local.adapt(minimum=size, maximum=limit)
            client = Client(self._local, set_as_default=False)
            self._cleanup.callback(_close_quietly, client)
            client.register_plugin(_IgnoreCtrlC())
        return client


class _IgnoreCtrlC(WorkerPlugin):
    """The terminal sends Ctrl-C to every process, but it is meant for the driver."""

    def setup(self, worker: Worker) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _close_quietly(client: Client) -> None:
    with contextlib.suppress(OSError):
        client.close(timeout=2)


def _stop_local(cluster: LocalCluster) -> None:
    """Kill the workers rather than wait for their tasks: a part is whole or absent either way."""

    async def stop_workers() -> None:
        for nanny in cluster.workers.values():
            nanny.auto_restart = False
            if nanny.pid:
                with contextlib.suppress(OSError):
                    os.kill(nanny.pid, signal.SIGTERM)

    cluster.sync(stop_workers)
    with contextlib.suppress(OSError):
        cluster.close(timeout=10)


@contextlib.contextmanager
def _dask_logs_silenced() -> Iterator[None]:
    """Silence Dask's log; what matters in it reaches the user as a message of ours."""
    handlers = {handler: handler.level for handler in logging.getLogger("distributed").handlers}
    for handler in handlers:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in handlers.items():
            handler.setLevel(level)


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Act on Ctrl-C and SIGTERM only after the block, since a half-started cluster cannot be closed."""
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda got, _: held.append(got)) for number in numbers}
    try:
        with _ctrl_c_masked():
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


@contextlib.contextmanager
def _ctrl_c_masked() -> Iterator[None]:
    """Where there are signal masks, workers inherit this one, which covers them while they start."""
    if sys.platform != "win32" and hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # Its first start would lift the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    else:
        yield


@contextlib.contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Keep new processes from running the caller's script again, so that it needs no `__main__` guard."""
    main = sys.modules["__main__"]
    spec = getattr(main, "__spec__", None)
    main.__spec__ = ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
