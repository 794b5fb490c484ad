"""The commands of deploy/, run as plain processes with only their addresses and paths changed."""

import secrets
import sys

import pytest

from tests.cluster.jobs import RELEASE, job
from tests.cluster.outputs import RESAMPLE_TABLES, Outputs
from tests.cluster.processes import CHECKOUT, LOOPBACK, free_port, wait_for
from tests.cluster.seaweed import loopback_options, s3_client, takes_writes
from tests.deploy.platforms import DEPLOY, commands, compose

# Stand-ins for SLURM's two commands. A job's id is that of the shell which runs its script.
SLURM = {
    "sbatch": 'cat "$1" >> ~/scripts; bash -c "$(cat "$1")" >> ~/jobs 2>&1 & echo $!',
    "scancel": 'kill $(cat "/proc/$1/task/$1/children") "$1" 2>/dev/null; exit 0',
}


def changed(text, changes):
    for old, new in changes.items():
        text = text.replace(old, str(new))
    return text


@pytest.mark.parametrize("platform", ["compose", "kubernetes", "aws"])
def test_a_platforms_scheduler_worker_and_driver_finish_a_run(bench, store, out, undisturbed, platform):
    port = free_port()
    changes = {
        "0.0.0.0": LOOPBACK,
        ":8787": ":0",
        "8786": port,
        "$(DASK_WORKER_NAME)": "first",
        "s3://BUCKET/release/observations": RELEASE,
        "s3://${Bucket}/${Inputs}": RELEASE,
        "s3://BUCKET/results": out,
        "s3://${Bucket}/${Out}": out,
        "/opt/kompute-dask": CHECKOUT,
    }
    roles = {role: [changed(word, changes) for word in words] for role, words in commands(platform).items()}
    # Compose takes the driver's arguments from the command line.
    driver = [roles["driver"][0], *job("run", out)] if platform == "compose" else roles["driver"]
    settings = store.environment() | {"DASK_SCHEDULER_ADDRESS": f"tcp://{LOOPBACK}:{port}"}
    bench.start(roles["scheduler"])
    bench.start([*roles["worker"], "--host", LOOPBACK], settings).says("Registered to")
    bench.start([*driver, "--masks", 0], settings).ends_with(0)
    out.assert_same(undisturbed, ["results", "imputed"])


def test_the_compose_store_serves_only_those_with_its_keys(bench):
    port, key, secret = free_port(), secrets.token_hex(10), secrets.token_hex(20)
    words = [changed(word, {"=/data": "=."}) for word in compose()["services"]["store"]["command"]]
    keys = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    # Of two options with one name, the later counts.
    server = bench.start(["weed", *words, *loopback_options(port)], keys)
    endpoint = f"http://{LOOPBACK}:{port}"
    wait_for(lambda: takes_writes(s3_client(endpoint, key=key, secret=secret), ["runs"]), "the store", server)
    for stranger in ({"anon": True}, {"key": key, "secret": "another"}):
        with pytest.raises(PermissionError):
            s3_client(endpoint, **stranger).cat_file("runs/ready")


def test_the_slurm_launcher_starts_jobs_for_the_work_over_tls(bench, undisturbed, tmp_path):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    changes = {'# interface = "ib0"': 'interface = "lo"', "maximum_jobs = 64": "maximum_jobs = 2"}
    (tmp_path / "cluster.toml").write_text(changed((DEPLOY / "slurm/cluster.toml").read_text(), changes))
    out, inputs = Outputs(tmp_path / "out"), f"{undisturbed}/../release/observations"
    launch = [sys.executable, DEPLOY / "slurm/launch.py", tmp_path / "cluster.toml"]
    command = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', tmp_path, *launch, *job("resample", out, inputs)]
    bench.start(command, {"HOME": str(tmp_path)}).ends_with(0)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    script = (tmp_path / "scripts").read_text()
    for wanted in (
        "#SBATCH -t 02:00:00",
        f"tls://{LOOPBACK}:",
        "--tls-cert",
        "--lifetime 105m",
        "export NUMBA_CACHE_DIR=/",
    ):
        assert wanted in script
