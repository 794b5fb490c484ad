"""A worker preload that records what is computed, and holds chosen units so that a fault lands mid-run."""

import fnmatch
import os
import time
from pathlib import Path

from distributed import WorkerPlugin

from kompute_dask.engine import worker as engine


def _folder():
    return Path(os.environ["WITNESS_FOLDER"])


def _record(event, subject):
    with (_folder() / "journal").open("a") as journal:
        journal.write(f"{event} {subject} {os.getpid()}\n")


def _is_held(unit):
    return any(fnmatch.fnmatch(unit, pattern) for pattern in (_folder() / "hold").read_text().split())


def _witnessed(perform):
    def witnessed_perform(assignment, *args):
        unit, task = f"{assignment.destination.step}/{assignment.unit}", assignment.task

        def witnessed_task(*task_args):
            _record("computing", unit)
            if _is_held(unit):
                _record("held", unit)
            while _is_held(unit):
                time.sleep(0.05)
            return task(*task_args)

        assignment.task = witnessed_task
        return perform(assignment, *args)

    return witnessed_perform


class ModelArrivals(WorkerPlugin):
    """Records each time the imputation model, which holds the correlation, enters this worker's memory."""

    def transition(self, key, start, finish, **details):
        if finish == "memory" and str(key).startswith("fit_model"):
            _record("model", "received" if start == "flight" else "computed")


async def dask_setup(worker):
    engine.perform = _witnessed(engine.perform)
    await worker.plugin_add(ModelArrivals())
