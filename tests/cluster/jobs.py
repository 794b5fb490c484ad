"""The small jobs that the faults are aimed at."""

import shlex

from tests.cluster.outputs import Outputs
from tests.cluster.processes import Process, wait_for
from tests.cluster.seaweed import INPUT_BUCKET
from tests.cluster.testbed import KOMPUTE_DASK

RELEASE = f"s3://{INPUT_BUCKET}/release/observations"
SMALL = ("--n-centres", 2, "--n-genes", 40, "--n-controls", 120, "--n-parameters", 6)
SMALL += ("--n-categorical", 1, "--n-hearing", 1, "--n-time-series", 0)
REPEATS = 16
# The stage that draws and tests the resamples.
STAGE = "test-null-lines"
HELD = f"{STAGE}/part-00001"


def job(command, out, inputs=RELEASE):
    return [command, str(inputs), "--out", str(out), "--repeats", str(REPEATS)]


def resume_command(log, program=("kompute-dask",)):
    """The arguments of the command that a stopped run printed."""
    words = shlex.split(log.split("To resume:\n")[1].splitlines()[0])
    assert words[: len(program)] == list(map(str, program))
    return words[len(program) :]


def finish_locally(arguments, folder):
    process = Process([*KOMPUTE_DASK, *arguments, "--workers", 1], folder)
    try:
        process.ends_with(0)
    finally:
        process.kill()


def run_undisturbed(folder, size=SMALL):
    """Simulate a release and run every stage on it. Returns the observations' folder and the run."""
    observations, run = folder / "release" / "observations", Outputs(folder / "run")
    finish_locally(["simulate", *size, "--out", observations.parent], folder)
    finish_locally(job("run", run, observations), folder)
    return observations, run


def halfway(bed, arguments, out, **options):
    """Start a driver. Returns it, with a worker's process id, once that one is stuck inside a resample."""
    bed.witness.hold(HELD)
    driver = bed.driver(*arguments, **options)
    (holder,) = bed.wait_until_held(driver)
    wait_for(lambda: out.finished_units(STAGE), "a finished resample", driver)
    return driver, holder


def assert_computed_once(bed, units):
    """Units that the driver performs itself are not witnessed."""
    computed = bed.witness.computed()
    assert any(unit.startswith(f"{STAGE}/") for unit in units & computed.keys())
    assert {unit: computed[unit] for unit in units if computed[unit] > 1} == {}
