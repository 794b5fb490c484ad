"""Run a kompute-dask command on SLURM jobs that come and go with the work.

Usage: python launch.py CLUSTER.toml COMMAND [ARGUMENTS...]
"""

import asyncio
import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Security
from distributed.core import Status

from kompute_dask.cli.main import execute, main
from kompute_dask.engine.guard import LAUNCHER_TOPIC

MAKE_CERTIFICATES = Path(__file__).resolve().parents[1] / "tls" / "make-certificates.sh"
# Idle jobs are kept for two minutes, which spares them the queue between stages.
CHECK_INTERVAL, IDLE_CHECKS = "2s", 60
# While no worker is connected. Longer than Dask takes to replace a job whose worker has gone.
QUEUE_SECONDS = 20


class Job(SLURMJob):
    """A job that remembers why `sbatch` refused it. Dask would log that nowhere, and wait."""

    refusal = None

    async def start(self) -> None:
        try:
            await super().start()
        except (RuntimeError, OSError) as error:
            self.refusal = " ".join(str(error).rpartition("stderr:")[2].split())

    async def close(self) -> None:
        await super().close()
        self.status = Status.closed  # which Dask expects of any job that is still referred to


async def watch(cluster: SLURMCluster, logs: str) -> None:
    """Say why there is no worker, and stop the run if none will come."""
    told, ended, waited = set[str](), list[str](), 0

    def tell(news: str) -> None:
        if news not in told:
            told.add(news)
            print(news, file=sys.stderr, flush=True)

    while True:
        await asyncio.sleep(1)
        jobs = list(cluster.workers.values())
        accepted = sorted(job.job_id for job in jobs if job.job_id)
        for refusal in {job.refusal for job in jobs if job.refusal}:
            if not accepted:
                return cluster.scheduler.log_event(
                    LAUNCHER_TOPIC, {"fatal": f"SLURM refuses the job: {refusal}"}
                )
            tell(f"SLURM refuses a further job, so there are fewer workers: {refusal}")
        waited = 0 if cluster.scheduler.workers else waited + 1
        if accepted and waited % QUEUE_SECONDS == QUEUE_SECONDS - 1:
            states = await queue_states(accepted)
            if not states and accepted == ended:
                reason = f"SLURM ended the jobs {', '.join(ended)}, and no worker came. See {logs}."
                return cluster.scheduler.log_event(LAUNCHER_TOPIC, {"fatal": reason})
            ended = [] if states else accepted
            for state in states:
                tell(f"Waiting for a SLURM job, which is {state}.")


async def queue_states(jobs: list[str]) -> set[str]:
    """What the jobs that have not ended are doing, and why."""
    try:
        listed = await SLURMJob._call(
            ["squeue", "--noheader", "--format=%T (%R)", f"--jobs={','.join(jobs)}"]
        )
    except (RuntimeError, OSError) as error:
        return set() if "Invalid job id" in str(error) else {"unknown, as squeue fails"}
    return set(listed.splitlines())


def require_tls(folder: Path) -> None:
    """Other users of a shared machine could otherwise run code as you, through the scheduler."""
    subprocess.run(["sh", MAKE_CERTIFICATES, folder], check=True, stderr=subprocess.DEVNULL)
    settings = {"require-encryption": True, "tls.ca-file": str(folder / "ca.pem")}
    for role, name in {"scheduler": "scheduler", "worker": "worker", "client": "driver"}.items():
        settings[f"tls.{role}.cert"] = str(folder / f"{name}.pem")
        settings[f"tls.{role}.key"] = str(folder / f"{name}.key")
    dask.config.set({f"distributed.comm.{key}": value for key, value in settings.items()})


def share_kernels() -> str:
    """Compile here, for any of the nodes. Returns the line by which a job finds the kernels."""
    cache = os.environ["NUMBA_CACHE_DIR"] = os.path.abspath(os.environ.get("NUMBA_CACHE_DIR") or ".kernels")
    if status := execute(["compile", "--portable"]):
        sys.exit(status)
    return f"export NUMBA_CACHE_DIR={shlex.quote(cache)}"


def launch(cluster_file: str) -> None:
    settings = tomllib.loads(Path(cluster_file).read_text())
    settings["jobs"].setdefault("job_script_prologue", []).append(share_kernels())
    # The workers read their certificates from here, so it cannot be a node's own /tmp.
    with tempfile.TemporaryDirectory(prefix=".kompute-dask-", dir=Path.cwd()) as private:
        require_tls(Path(private, "tls"))
        scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with SLURMCluster(
            job_cls=Job, security=Security(), scheduler_options=scheduler, **settings["jobs"]
        ) as cluster:
            cluster.loop.add_callback(
                watch, cluster, settings["jobs"].get("log_directory", "the working folder")
            )
            cluster.adapt(
                minimum_jobs=1,
                maximum_jobs=settings["maximum_jobs"],
                interval=CHECK_INTERVAL,
                wait_count=IDLE_CHECKS,
            )
            os.environ["DASK_SCHEDULER_ADDRESS"] = cluster.scheduler_address
            main([sys.executable, sys.argv[0], cluster_file])


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    launch(sys.argv.pop(1))
