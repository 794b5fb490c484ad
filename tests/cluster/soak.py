"""Kill workers, drivers and schedulers at random moments, and compare each run with an undisturbed one.

Usage: python -m tests.cluster.soak [--kills 30] [--seed 0]
"""

import contextlib
import itertools
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.cluster.jobs import RELEASE, job, run_undisturbed
from tests.cluster.outputs import RUN_TABLES, Outputs
from tests.cluster.processes import wait_for
from tests.cluster.seaweed import OUTPUT_BUCKET, Seaweed
from tests.cluster.testbed import Testbed

VICTIMS = ["worker", "worker", "driver", "scheduler"]
LONGEST_DELAY_SECONDS = 3.0


def wait_for_work(bed, driver):
    """Kills would otherwise mostly meet processes that are still starting."""
    before = len(bed.witness.events("computing"))
    wait_for(lambda: len(bed.witness.events("computing")) > before or not driver.running, "a unit")


def disturbed_run(bed, out, chance, kills_left):
    """Run to the end, starting the driver again only if it or its scheduler was killed. Returns the kills."""
    kills = []
    driver = bed.driver(*job("run", out))
    while len(kills) < kills_left:
        wait_for_work(bed, driver)
        time.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        if not driver.running:
            break
        role = chance.choice(VICTIMS)
        {"worker": chance.choice(bed.workers), "driver": driver, "scheduler": bed.scheduler}[role].kill()
        kills.append(role)
        if role != "worker":
            # It may have been past its last unit.
            driver.ends_with(0, -signal.SIGKILL if role == "driver" else 1)
        bed.replace_the_dead()
        if role != "worker":
            bed.wait_for_workers()
            driver = bed.driver(*job("run", out))
    driver.ends_with(0)
    return kills


@click.command(help=__doc__)
@click.option("--kills", default=30)
@click.option("--seed", default=0)
def soak(kills, seed):
    chance, done = random.Random(seed), Counter()
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        store = Seaweed(folder / "store")
        cleanup.callback(store.process.kill)
        observations, undisturbed = run_undisturbed(folder / "undisturbed", size=[])
        rows = sum(len(undisturbed.read(table)) for table in RUN_TABLES)
        store.wait_until_ready()
        store.fs.put(str(observations), RELEASE, recursive=True)
        bed = cleanup.enter_context(contextlib.closing(Testbed(folder / "bed", store)))
        for number in itertools.count(1):
            bed.replace_the_dead()
            bed.wait_for_workers()
            out = Outputs(f"s3://{OUTPUT_BUCKET}/run-{number}", store)
            victims = disturbed_run(bed, out, chance, kills - done.total())
            out.assert_same(undisturbed, RUN_TABLES)
            bed.driver("status", out).ends_with(0)
            click.echo(
                f"Run {number}: all {rows:,} rows identical after killing {', '.join(victims) or 'nothing'}"
            )
            done.update(victims)
            if done.total() >= kills:
                break
    click.echo(f"{done.total()} kills {dict(done)} in {number} runs; no row was lost, doubled or changed.")


if __name__ == "__main__":
    soak()
