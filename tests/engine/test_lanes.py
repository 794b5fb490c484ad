"""Stages side by side."""

import threading

import pytest

from kompute_dask.config.run import RunSettings
from kompute_dask.engine import Output, Step, Unit, start_run
from kompute_dask.errors import InputError, NothingToDo
from kompute_dask.storage.stored_run import open_stored_run

happened = {}  # The tests' workers are threads of this process.


@pytest.fixture(autouse=True)
def _events():
    happened.update({name: threading.Event() for name in ("slow", "quick", "last")})
    yield
    for event in happened.values():
        event.set()


def write(store, name, after=None):
    assert after is None or happened[after].wait(60)
    return Output({f"{name}.txt": b"done"})


def refuse(store, kind):
    raise kind("no good")


def run_stages(out, client, units, follows):
    with start_run(RunSettings(out=str(out)), client) as run:

        def stage(name):
            try:
                with run.stage(name, 1):
                    run.execute(Step(name, {}, [units[name]], after=follows[name]))
            except NothingToDo:
                pass
            happened[name].set()

        run.side_by_side({name: lambda name=name: stage(name) for name in units}, follows)


def test_a_stage_waits_only_for_those_that_it_follows_and_the_manifest_keeps_their_order(tmp_path, client):
    units = {
        "slow": Unit("only", write, ("slow", "quick"), on_driver=True),
        "last": Unit("only", write, ("last",)),
        "quick": Unit("only", write, ("quick",)),
    }
    run_stages(tmp_path, client, units, {"slow": (), "last": ("slow",), "quick": ()})
    steps = open_stored_run(tmp_path).stages
    assert [(name, step["stage"]) for name, step in steps.items()] == [(name, name) for name in units]


def test_a_stage_with_nothing_to_do_leaves_the_others_units_alone(tmp_path, client):
    units = {
        "slow": Unit("only", write, ("slow", "quick"), on_driver=True),
        "quick": Unit("only", refuse, (NothingToDo,)),
    }
    run_stages(tmp_path, client, units, {"slow": (), "quick": ()})
    assert list(open_stored_run(tmp_path).stages) == ["slow"]


def test_a_failure_does_not_wait_for_the_other_stages(tmp_path, client):
    units = {
        "slow": Unit("only", write, ("slow", "last"), on_driver=True),
        "quick": Unit("only", refuse, (InputError,)),
        "last": Unit("only", write, ("last",)),
    }
    with pytest.raises(InputError, match="no good"):
        run_stages(tmp_path, client, units, {"slow": (), "quick": (), "last": ("quick",)})
    assert not list(tmp_path.glob("*.txt"))
