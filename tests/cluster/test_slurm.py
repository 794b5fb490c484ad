"""The launcher on a real SLURM of one node, in a network of its own."""

import shutil
import sys

import pytest

from tests.cluster.hosts import Host, can_make_hosts
from tests.cluster.jobs import HELD, job, resume_command
from tests.cluster.outputs import RESAMPLE_TABLES, Outputs
from tests.cluster.processes import LOOPBACK, wait_for
from tests.cluster.testbed import Witness
from tests.deploy.platforms import DEPLOY

pytestmark = pytest.mark.skipif(
    not (shutil.which("slurmctld") and shutil.which("slurmd") and can_make_hosts()),
    reason="needs Debian's slurmctld, slurmd and slurm-client, and root",
)

# Nobody else can reach that network, so the daemons need no keys.
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node({address})
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MailProg=/bin/true
KillWait=1
StateSaveLocation={local}
SlurmdSpoolDir={local}/spool
SlurmctldPidFile={local}/controller.pid
SlurmdPidFile={local}/node.pid
NodeName=node NodeAddr={address} CPUs=2 RealMemory=16000
PartitionName=work Nodes=node Default=YES MaxTime=INFINITE
"""


class Slurm:
    def __init__(self, folder):
        self.folder = folder
        (folder / "local").mkdir()
        self.node = Host("node", LOOPBACK, folder / "node", folder / "local")
        self.settings = {"SLURM_CONF": str(folder / "slurm.conf")}

    def start(self):
        (self.folder / "slurm.conf").write_text(
            CONFIGURATION.format(address=LOOPBACK, local=self.folder / "local")
        )
        # SLURM looks its addresses up in a way that finds none where 127.0.0.1 is the only one.
        self.node.call("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        daemons = [self.node.start([name, "-D"], None, self.settings) for name in ("slurmctld", "slurmd")]
        wait_for(
            lambda: "idle" in self.ask("sh", "-c", "sinfo --noheader --format=%T; true"), "a node", *daemons
        )

    def ask(self, *command):
        return self.node.call(*command, environment=self.settings)

    def launcher(self, folder, **changes):
        text = (DEPLOY / "slurm/cluster.toml").read_text().replace('# interface = "ib0"', 'interface = "lo"')
        extra = "".join(f"{key} = {value}\n" for key, value in changes.items())
        (folder / "cluster.toml").write_text(text.replace("maximum_jobs = 64", "maximum_jobs = 1") + extra)
        return [sys.executable, DEPLOY / "slurm/launch.py", folder / "cluster.toml"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    slurm = Slurm(tmp_path_factory.mktemp("slurm"))
    try:
        slurm.start()
        yield slurm
    finally:
        try:
            slurm.ask("scancel", "--user=root", "--signal=KILL", "--full")
        finally:
            slurm.node.close()


def test_a_refused_job_stops_the_run_and_a_job_at_its_time_limit_is_replaced(slurm, undisturbed, tmp_path):
    out, witness = Outputs(tmp_path / "out"), Witness(tmp_path / "witness")
    arguments = job("resample", out, f"{undisturbed}/../release/observations")
    settings = (
        slurm.settings | witness.environment() | {"DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "1s"}
    )
    launcher = slurm.launcher(tmp_path, queue='"no-such-queue"')
    log = slurm.node.start([*launcher, *arguments], None, settings).ends_with(1)
    assert "SLURM refuses the job: sbatch: error: invalid partition" in log
    assert resume_command(log, launcher) == arguments

    witness.hold(HELD)
    driver = slurm.node.start([*slurm.launcher(tmp_path), *arguments], None, settings)
    wait_for(lambda: witness.events("held"), "a held unit", driver)
    (first,) = slurm.ask("squeue", "--noheader", "--format=%i").split()
    script = slurm.ask("scontrol", "write", "batch_script", first, "-")
    assert all(
        text in script for text in ("#SBATCH -t 02:00:00", "tls://", "--tls-cert", "NUMBA_CACHE_DIR=/")
    )
    # A limit cannot be asked for in seconds, but it can be brought forward.
    slurm.ask("scontrol", "update", f"JobId={first}", "EndTime=now+1")
    wait_for(lambda: len(witness.events("held")) == 2, "another job to take the unit", driver)
    witness.release()
    driver.ends_with(0)
    assert "JobState=TIMEOUT" in slurm.ask("scontrol", "show", "job", first)
    out.assert_same(undisturbed, RESAMPLE_TABLES)
    wait_for(lambda: not slurm.ask("squeue", "--noheader"), "the launcher's jobs to end")
