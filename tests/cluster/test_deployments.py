"""The commands of deploy/, run as plain processes with only their addresses and paths changed."""

import secrets

import pytest

from tests.cluster.jobs import RELEASE, job
from tests.cluster.processes import CHECKOUT, LOOPBACK, free_port, wait_for
from tests.cluster.seaweed import loopback_options, s3_client, takes_writes
from tests.deploy.platforms import commands, compose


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
