"""Compile the kernels that a job needs before its units start, in a process for each core."""

import contextlib
import json
import logging
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import ActiveRun, start_run
from kompute_dask.engine.progress import duration
from kompute_dask.errors import InputError, RunError
from kompute_dask.stages import warm_ups
from kompute_dask.stages.warm_ups import WarmUp
from kompute_dask.storage.schemas.series import CATALOG

if TYPE_CHECKING:
    from distributed import Client

MOST_PROCESSES = 4  # each takes over half a gigabyte, and more would only wait for the longest kernel

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def start_job(job: Job, client: "Client | None" = None) -> Iterator[ActiveRun]:
    """`start_run`; what the job lacks is compiled when this machine reaches its first stage with kernels."""
    with start_run(job.settings(RunSettings), client) as run:

        def prepare(stage: str) -> None:
            if stage in warm_ups.STAGES:
                run.before_local_work = None
                _compile_missing(run, job)

        run.before_local_work = prepare
        yield run


def compile_everything(*, portable: bool) -> Path:
    """Returns the cache's folder."""
    from kompute_dask.jit.kernel_cache import cache_root, is_writable, portable_processor

    if not is_writable(cache_root()):
        raise InputError(
            f"Cannot write to {cache_root()}. Set NUMBA_CACHE_DIR to a folder that you may write to."
        )
    processor = {"NUMBA_CPU_NAME": portable_processor(), "NUMBA_CPU_FEATURES": ""} if portable else {}
    if failure := _in_processes(warm_ups.everything(), None, processor):
        raise RunError(f"Compiling failed:\n{failure}")
    return cache_root()


def _compile_missing(run: ActiveRun, job: Job) -> None:
    stored = run.stored()
    series = stored.read(CATALOG.name, ["method"]) if stored.has(CATALOG.name) else None
    methods = series["method"].unique().to_pylist() if series else []
    missing = [item for item in warm_ups.needed(run.expected, methods, job) if not warm_ups.is_done(item)]
    if not missing:
        return
    from kompute_dask.jit.kernel_cache import cache_root, is_writable

    if not is_writable(cache_root()):
        logger.warning(
            "Compiling, which takes about %s. %s is not writable, so every process has to; "
            "set NUMBA_CACHE_DIR to a folder that is.",
            _time(missing, 1),
            cache_root(),
        )
    elif failure := _in_processes(missing, run.settings.max_workers or run.settings.workers, {}):
        # Nothing is lost: a unit compiles whatever it does not find.
        logger.debug("Compiling ahead failed:\n%s", failure)


def _time(pending: Sequence[WarmUp], processes: int) -> str:
    seconds = [warm_up.seconds for warm_up in pending]
    return duration(5 * math.ceil(max(sum(seconds) / processes, *seconds, 1) / 5))


def _in_processes(pending: Sequence[WarmUp], limit: int | None, variables: Mapping[str, str]) -> str | None:
    """Returns the end of the output, if a process failed."""
    from dask.system import CPU_COUNT

    count = min(limit or MOST_PROCESSES, MOST_PROCESSES, CPU_COUNT, len(pending))
    if missing := [warm_up for warm_up in pending if not warm_ups.is_done(warm_up)]:
        logger.warning(
            "Compiling, which takes about %s. Later runs of this kind reuse it.", _time(missing, count)
        )
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)}
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kompute-dask-")))
        (folder / warm_ups.LIST).write_bytes(json.dumps(pending).encode())
        log = cleanup.enter_context((folder / "log").open("ab"))
        command, processes = [sys.executable, "-P", "-m", warm_ups.__name__, str(folder)], []
        for _ in range(count):
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            processes.append(cleanup.enter_context(process))
            cleanup.callback(process.kill)
        statuses = [process.wait() for process in processes]
        if any(statuses):
            return (folder / "log").read_bytes()[-2000:].decode(
                errors="replace"
            ) or f"Exit statuses {statuses}."
    return None
