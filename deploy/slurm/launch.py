"""Run a kompute-dask command on SLURM jobs that come and go with the work.

Usage: python launch.py CLUSTER.toml COMMAND [ARGUMENTS...]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Security

from kompute_dask.cli.main import execute, main

MAKE_CERTIFICATES = Path(__file__).resolve().parents[1] / "tls" / "make-certificates.sh"
# Idle jobs are kept for two minutes, which spares them the queue between stages.
CHECK_INTERVAL, IDLE_CHECKS = "2s", 60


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
        with SLURMCluster(security=Security(), scheduler_options=scheduler, **settings["jobs"]) as cluster:
            cluster.adapt(
                minimum_jobs=1,
                maximum_jobs=settings["maximum_jobs"],
                interval=CHECK_INTERVAL,
                wait_count=IDLE_CHECKS,
            )
            os.environ["DASK_SCHEDULER_ADDRESS"] = cluster.scheduler_address
            main()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    launch(sys.argv.pop(1))
