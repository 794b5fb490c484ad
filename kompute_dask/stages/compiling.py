"""Compile the kernels that a job needs before its units start, in a process for each core; or do without."""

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

import pyarrow as pa

from kompute_dask.config.job import Job
from kompute_dask.config.run import RunSettings
from kompute_dask.engine import ActiveRun, start_run
from kompute_dask.engine.progress import duration
from kompute_dask.errors import InputError, RunError
from kompute_dask.methods import METHODS
from kompute_dask.stages import warm_ups
from kompute_dask.stages.warm_ups import WarmUp
from kompute_dask.storage.schemas.series import CATALOG

if TYPE_CHECKING:
    from distributed import Client

MOST_PROCESSES = 4  # each takes over half a gigabyte, and more would only wait for the longest kernel
# A job runs uncompiled if that takes less than this share of the time to compile on one core.
_UNCOMPILED_SHARE = 0.5
_SIZES = ("n_controls", "n_mutants", "n_lines", "n_days")

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def start_job(job: Job, client: "Client | None" = None) -> Iterator[ActiveRun]:
    """`start_run`; what the job lacks is compiled when this machine reaches its first stage with kernels."""
    with start_run(job.settings(RunSettings), client) as run, contextlib.ExitStack() as until_the_end:

        def prepare(stage: str) -> None:
            if stage in warm_ups.STAGES:
                run.before_local_work = None
                _compile_missing(run, job, until_the_end)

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


def _compile_missing(run: ActiveRun, job: Job, until_the_end: contextlib.ExitStack) -> None:
    stored = run.stored()
    series = stored.read(CATALOG.name, ["method", *_SIZES]) if stored.has(CATALOG.name) else None
    methods = series["method"].unique().to_pylist() if series else []
    missing = [item for item in warm_ups.needed(run.expected, methods, job) if not warm_ups.is_done(item)]
    if not missing:
        return
    from kompute_dask.jit.kernel_cache import cache_root, is_writable

    compiling = sum(warm_up.seconds for warm_up in missing)
    if series and _is_plain_analysis(run) and _afford(_uncompiled_seconds(series), compiling):
        from kompute_dask.jit.uncompiled import uncompiled

        run.executor.stays_in_process = True
        until_the_end.enter_context(uncompiled(compiling))
    elif not is_writable(cache_root()):
        logger.warning(
            "Compiling, which takes about %s. %s is not writable, so every process has to; "
            "set NUMBA_CACHE_DIR to a folder that is.",
            _time(missing, 1),
            cache_root(),
        )
    elif failure := _in_processes(missing, run.settings.max_workers or run.settings.workers, {}):
        # Nothing is lost: a unit compiles whatever it does not find.
        logger.debug("Compiling ahead failed:\n%s", failure)


def _is_plain_analysis(run: ActiveRun) -> bool:
    """Whether `analyse` is the only stage with kernels, and nobody has asked for workers."""
    settings = run.settings
    has_workers = (
        run.executor.has_cluster or settings.workers or settings.max_workers or settings.memory_limit
    )
    return not has_workers and set(run.expected) & set(warm_ups.STAGES) == {"analyse"}


def _uncompiled_seconds(series: pa.Table) -> float:
    """Roughly. A series' controls cost about as much as one of its lines, and exact tests a fifth as much."""
    controls, mutants, lines, days = (series[name].to_numpy().astype(float) for name in _SIZES)
    seconds = (lines + (lines > 0)) * (0.08 + 8e-5 * controls) + 2e-5 * mutants * days
    return float(seconds @ [1 if METHODS[name].has_window else 0.2 for name in series["method"].to_pylist()])


def _afford(seconds: float, compiling: float) -> bool:
    """Whether to go without compiling, until such runs together have taken as long. Keeps that account."""
    from kompute_dask.jit.kernel_cache import cache_root

    account, spent = cache_root() / "uncompiled-seconds", 0.0
    with contextlib.suppress(OSError, ValueError):
        spent = float(account.read_text())
    is_affordable = seconds < _UNCOMPILED_SHARE * compiling and spent + seconds < compiling
    with contextlib.suppress(OSError):
        account.parent.mkdir(parents=True, exist_ok=True)
        account.write_text(str(spent + seconds if is_affordable else 0))
    return is_affordable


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
