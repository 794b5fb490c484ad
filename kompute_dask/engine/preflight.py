"""Check that a remote cluster has the right version and can reach the data, before any long work."""

import socket
import uuid
from collections.abc import Sequence
from functools import partial

from kompute_dask.engine.dispatch import Watch
from kompute_dask.engine.worker import Destination, require_version
from kompute_dask.errors import RunError, StoreRefusal
from kompute_dask.storage.downloads import reach
from kompute_dask.storage.filesystems import DOWNLOADED, filesystem, protocol_of
from kompute_dask.storage.ledger import LEDGER
from kompute_dask.storage.lock import require_lock
from kompute_dask.storage.retry import retrying

INPUTS_TRIED = 3


def preflight(watch: Watch, destination: Destination, reads: Sequence[str], writing: bool = True) -> None:
    """Check every present worker. Those that join later check the version and the store with each unit."""
    client = watch.client
    watch.first_worker()
    check = partial(_check_worker, destination, list(reads[:INPUTS_TRIED]), writing)
    try:
        client.run_on_scheduler(require_version, destination.version)
    except (RunError, OSError):
        raise
    except Exception as error:
        raise RunError(_not_installed("the scheduler", error, destination)) from None
    answers = client.run(check, on_error="return")
    watch.check()
    for worker, answer in answers.items():
        if isinstance(answer, RunError):
            raise answer
        # A failure to unpickle the check comes as a bare Exception; an OSError is a worker that just left.
        if answer is not None and not isinstance(answer, OSError):
            raise RunError(_not_installed(f"the worker at {worker}", answer, destination))


def _not_installed(where: str, error: Exception, destination: Destination) -> str:
    return f"kompute-dask {destination.version} is not installed on {where} ({error}). Install it there."


def _try_reading(url: str) -> None:
    if protocol_of(url) in DOWNLOADED:
        reach(url)
    else:
        fs, path = filesystem(url)
        fs.cat_file(path, start=0, end=1)  # by keyword: the second argument of s3fs's is a version


def _check_worker(destination: Destination, reads: Sequence[str], writing: bool) -> None:
    require_version(destination.version)
    store, probe = destination.locked, f"{LEDGER}/probe-{uuid.uuid4().hex}"
    action = f"use {store.url}"
    try:
        if writing:
            require_lock(store, destination.token)
            action = f"write to {store.url}"
            store.write_bytes(probe, b"")
            store.remove([probe])
        for url in reads:
            action = f"read {url}"
            retrying(partial(_try_reading, url), url)
    except RunError:
        raise
    except Exception as error:
        cause = error if isinstance(error, StoreRefusal) else f"{type(error).__name__}: {error}."
        raise RunError(
            f"The worker on {socket.gethostname()} cannot {action}. {cause} "
            "Workers need their own access to the inputs and to --out: the driver's credentials are not sent."
        ) from None
