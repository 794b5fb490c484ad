"""What every benchmark is given, and what it gives back."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread
from time import perf_counter
from typing import Any

import psutil
from distributed import Client, LocalCluster

GB = 1e9
_SAMPLE_SECONDS = 0.2


class SkippedError(Exception):
    """Something that a benchmark needs is absent."""


@dataclass(frozen=True)
class Row:
    """A line of the table. `met` is None where there is no target."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


@dataclass
class Usage:
    """A command's wall time, and the CPU time and peak resident memory of its processes, sampled."""

    seconds: float = 0.0
    driver_memory: int = 0
    worker_memory: int = 0
    total_memory: int = 0
    _cpu: dict[int, float] = field(default_factory=dict)

    @property
    def cpu_seconds(self) -> float:
        return sum(self._cpu.values())

    def sample(self, driver: psutil.Process) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            memory = []
            for process in (driver, *driver.children(recursive=True)):
                memory.append(process.memory_info().rss)
                self._cpu[process.pid] = sum(process.cpu_times()[:2])
            self.driver_memory = max(self.driver_memory, memory[0])
            self.worker_memory = max([self.worker_memory, *memory[1:]])
            self.total_memory = max(self.total_memory, sum(memory))


@dataclass
class Bench:
    """`work` is an empty folder. Sizes are multiplied by `scale`; only at 1 do the targets apply."""

    data: Path
    work: Path
    scale: float
    baseline: Path | None = None  # the Python of an environment that holds 0.2.0
    _is_warm: bool = False

    def scaled(self, size: int, least: int = 1) -> int:
        return max(least, round(size * self.scale))

    def shared(self, name: str) -> Path:
        if not (self.data / name).exists():
            raise SkippedError(f"{self.data / name} is absent; give --data")
        return self.data / name

    def command(self, *arguments: object, environment: Mapping[str, str] | None = None) -> Usage:
        """Run `kompute-dask` in a process of its own, on a local cluster."""
        checkout = {"PYTHONPATH": str(Path(__file__).parents[1])}
        return self._timed(sys.executable, arguments, checkout | dict(environment or {}))

    def baseline_seconds(self, *arguments: object, environment: Mapping[str, str] | None = None) -> float:
        """The time of the same command in the baseline, once that has compiled its kernels too."""
        if self.baseline is None:
            raise SkippedError("give --baseline to compare with 0.2.0")
        alone = {"PYTHONPATH": ""}
        if not (self.work / "baseline-warm").exists():
            warm = ("run", "warm/observations", "--repeats", 1, "--workers", 1, "--out", "baseline-warm")
            self._timed(self.baseline, warm, alone)
        return self._timed(self.baseline, arguments, alone | dict(environment or {})).seconds

    def _timed(
        self, python: Path | str, arguments: Iterable[object], environment: Mapping[str, str]
    ) -> Usage:
        variables = {**os.environ, **environment}
        variables.pop("DASK_SCHEDULER_ADDRESS", None)
        line = [str(python), "-m", "kompute_dask", *map(str, arguments)]
        usage, finished, started = Usage(), Event(), perf_counter()
        with tempfile.TemporaryFile("w+") as log:
            process = psutil.Popen(line, cwd=self.work, env=variables, stdout=log, stderr=subprocess.STDOUT)

            def watch() -> None:
                while not finished.wait(_SAMPLE_SECONDS):
                    usage.sample(process)

            Thread(target=watch, daemon=True).start()
            status = process.wait()
            usage.seconds = perf_counter() - started
            finished.set()
            if status:
                log.seek(0)
                raise RuntimeError(f"{' '.join(line[2:])} failed:\n{log.read()[-2000:]}")
        return usage

    def simulate(self, name: str, **settings: float) -> Path:
        options = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
        self.command("simulate", *options, "--out", name)
        return self.work / name / "observations"

    def warm(self) -> None:
        """Compile every kernel, once, so that no benchmark but `startup` pays for it."""
        if not self._is_warm:
            release = self.simulate("warm", n_centres=1, n_genes=60, n_controls=200, n_parameters=6)
            self.command("run", release, "--repeats", 1, "--workers", 1, "--out", "warm-run")
            self._is_warm = True

    @contextlib.contextmanager
    def cluster(self, workers: int) -> Iterator[Client]:
        """A local cluster that outlives a command, so that its workers load the kernels only once."""
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
        with (
            LocalCluster(n_workers=workers, threads_per_worker=1, **options) as local,
            Client(local) as client,
        ):
            yield client

    def stages(self, out: str) -> dict[str, dict[str, Any]]:
        """The manifest's account of each step: seconds, cpu_seconds, units, counts."""
        return json.loads((self.work / out / "manifest.json").read_text())["stages"]


def milliseconds(seconds: float) -> str:
    return f"{1e3 * seconds:.3g} ms"


def gigabytes(size: float) -> str:
    return f"{size / GB:.2f} GB"
