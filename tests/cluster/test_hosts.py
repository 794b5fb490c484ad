"""The driver, the scheduler, two workers and the store as five hosts, with TLS on every connection."""

import itertools
import json
import sys
import uuid

import pandas as pd
import pytest

from tests.cluster.hosts import Host, can_make_hosts, cut, heal, wire
from tests.cluster.jobs import HELD, RELEASE, job, resume_command
from tests.cluster.outputs import RESAMPLE_TABLES, Outputs
from tests.cluster.processes import CHECKOUT, wait_for
from tests.cluster.seaweed import OUTPUT_BUCKET, Seaweed
from tests.cluster.testbed import DRIVER, NO_DASHBOARD, Witness

pytestmark = pytest.mark.skipif(not can_make_hosts(), reason="making hosts takes root, and iproute2's `ip`")

NAMES = ("store", "scheduler", "driver", "worker-1", "worker-2")
UPLOAD = """
import s3fs, sys
from tests.cluster.processes import wait_for
from tests.cluster.seaweed import INPUT_BUCKET, OUTPUT_BUCKET, takes_writes
fs = s3fs.S3FileSystem(use_listings_cache=False)
wait_for(lambda: takes_writes(fs, [INPUT_BUCKET, OUTPUT_BUCKET]), "the store")
fs.put(*sys.argv[1:], recursive=True)
"""
DOWNLOAD = "import s3fs, sys; s3fs.S3FileSystem().get(*sys.argv[1:], recursive=True)"
# A dead connection is noticed in seconds, where the defaults take 15 and 30.
IMPATIENT = {
    "FSSPEC_S3": json.dumps({"config_kwargs": {"connect_timeout": 1, "read_timeout": 3}}),
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "12s",
}


class Site:
    def __init__(self, folder):
        self.folder, self.local, self.tls = folder, folder / "local", folder / "tls"
        self.local.mkdir()
        self.witness, self.hosts, self.workers = Witness(folder / "witness"), {}, {}

    def open(self, observations):
        for number, name in enumerate(NAMES, 1):
            self.hosts[name] = Host(name, f"10.99.0.{number}", self.folder / name, self.local)
        store, scheduler, driver, *workers = self.hosts.values()
        for pair in (*itertools.product((store, scheduler), (driver, *workers)), workers):
            wire(*pair)
        driver.call("sh", CHECKOUT / "deploy/tls/make-certificates.sh", self.tls)
        certificate, key = self.tls / "store.pem", self.tls / "store.key"
        subject = ["-subj", "/CN=store", "-addext", f"subjectAltName=IP:{store.address}"]
        curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        store.call("openssl", "req", "-x509", *curve, *subject, "-keyout", key, "-out", certificate)
        server = Seaweed(store.folder / "seaweed", store, (certificate, key))
        self.keys = server.environment() | {"AWS_CA_BUNDLE": str(certificate)}
        self.address = f"tls://{scheduler.address}:8786"
        listening = ["--host", scheduler.address, *NO_DASHBOARD, *self.files("scheduler")]
        scheduler.start(["dask", "scheduler", *listening], environment=IMPATIENT)
        self.replace_the_dead()
        driver.start([sys.executable, "-c", UPLOAD, observations, RELEASE], environment=self.keys).ends_with(
            0
        )

    def files(self, role):
        own = ["--tls-cert", self.tls / f"{role}.pem", "--tls-key", self.tls / f"{role}.key"]
        return ["--tls-ca-file", self.tls / "ca.pem", *own]

    def replace_the_dead(self):
        for host in (self.hosts[name] for name in NAMES[3:]):
            if host not in self.workers or not self.workers[host].running:
                command = [
                    "dask",
                    "worker",
                    self.address,
                    "--host",
                    host.address,
                    "--nthreads",
                    1,
                    "--no-nanny",
                ]
                settings = self.keys | IMPATIENT | self.witness.environment()
                self.workers[host] = host.start(
                    [*command, *NO_DASHBOARD, *self.files("worker")], None, settings
                )

    def driver(self, *arguments, **variables):
        return self.hosts["driver"].start([*DRIVER, *arguments], environment=self.keys | variables)

    def resample(self, out, inputs=RELEASE, **variables):
        cluster = ["--scheduler", self.address, *self.files("driver")]
        return self.driver(*job("resample", out, inputs), *cluster, **variables)

    def holders(self):
        """The hosts whose workers have reached the held unit, in order."""
        hosts = {worker.pid: host for host, worker in self.workers.items()}
        return [hosts[pid] for _, pid in self.witness.events("held")]

    def halfway(self, out, **variables):
        self.witness.hold(HELD)
        driver = self.resample(out, **variables)
        return driver, wait_for(self.holders, "a held unit", driver)[0]

    def fetched(self, out):
        copy = self.folder / uuid.uuid4().hex
        self.hosts["driver"].start([sys.executable, "-c", DOWNLOAD, out, copy], None, self.keys).ends_with(0)
        return Outputs(copy)


@pytest.fixture(scope="module")
def _site(tmp_path_factory, undisturbed):
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        site.open(f"{undisturbed}/../release/observations")
        yield site
    finally:
        for host in site.hosts.values():
            host.close()


@pytest.fixture
def site(_site):
    _site.witness.forget()
    _site.replace_the_dead()
    for worker in _site.workers.values():
        worker.says("Registered to")
    yield _site
    _site.witness.release()
    for worker, other in itertools.product(_site.workers, ("store", "scheduler")):
        heal(worker, _site.hosts[other])


@pytest.fixture
def out():
    return f"s3://{OUTPUT_BUCKET}/{uuid.uuid4().hex}"


def test_a_worker_with_another_file_at_the_inputs_path_makes_no_result(site, out, undisturbed):
    rows = pd.read_parquet(f"{undisturbed}/../release/observations")
    rows.to_csv(site.folder / "ours.csv", index=False)
    theirs = (site.folder / "ours.csv").read_text().replace("homozygote", "hemizygote")
    (site.folder / "theirs.csv").write_text(theirs)
    path = site.local / "mice.csv"
    site.hosts["driver"].call("cp", site.folder / "ours.csv", path)
    for worker in site.workers:
        worker.call("cp", site.folder / "theirs.csv", path)
        worker.call("touch", "--reference", site.folder / "ours.csv", path)
    log = site.resample(out, path).ends_with(1)
    assert f"{path}, as worker-" in log
    assert "is not the file that the driver fingerprinted" in log
    for worker in site.workers:
        worker.call("cp", site.folder / "ours.csv", path)
    site.driver(*resume_command(log)).ends_with(0)
    site.fetched(out).assert_same(undisturbed, RESAMPLE_TABLES[1:])


def test_a_worker_cut_off_from_the_store_is_named_and_goes_on_once_healed(site, out, undisturbed):
    driver, holder = site.halfway(out, CUT_OFF_SECONDS="600")
    cut(holder, site.hosts["store"])
    site.witness.release()
    driver.says(f"on {holder.name}, {out}")
    heal(holder, site.hosts["store"])
    driver.ends_with(0)
    site.fetched(out).assert_same(undisturbed, RESAMPLE_TABLES)


def test_a_worker_that_stays_cut_off_from_the_store_stops_the_run(site, out, undisturbed):
    driver, holder = site.halfway(out, CUT_OFF_SECONDS="2")
    cut(holder, site.hosts["store"])
    site.witness.release()
    log = driver.ends_with(1)
    assert f"on {holder.name}, {out}" in log.partition("Error: ")[2]
    assert "though it answers the driver" in log
    heal(holder, site.hosts["store"])
    site.driver(*resume_command(log)).ends_with(0)
    site.fetched(out).assert_same(undisturbed, RESAMPLE_TABLES)


def test_the_unit_of_a_worker_cut_off_from_the_scheduler_goes_to_another(site, out, undisturbed):
    driver, holder = site.halfway(out)
    cut(holder, site.hosts["scheduler"])
    wait_for(lambda: set(site.holders()) - {holder}, "the unit to move", driver)
    # Both now have the unit, and both can still write.
    heal(holder, site.hosts["scheduler"])
    site.witness.release()
    driver.ends_with(0)
    site.fetched(out).assert_same(undisturbed, RESAMPLE_TABLES)
