"""`dask scheduler`, `dask worker` and driver processes around one store."""

import functools
import itertools
import subprocess
import sys
from collections import Counter

from tests.cluster.processes import LOOPBACK, Process, free_port, wait_for

NO_DASHBOARD = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
KOMPUTE_DASK = [sys.executable, "-m", "kompute_dask"]
DRIVER = [sys.executable, "-m", "tests.cluster.driver"]
UNSHARE = ["unshare", "--map-root-user", "--mount"]
WORKERS = 2


@functools.cache
def can_hide_folders():
    return subprocess.run(" ".join([*UNSHARE, "true"]), shell=True, capture_output=True).returncode == 0


class Witness:
    """The tests' side of the preload in witness.py."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True)
        self.release()
        self.forget()

    def environment(self):
        """What makes a worker load the preload."""
        preload = "['tests.cluster.witness']"
        return {"WITNESS_FOLDER": str(self.folder), "DASK_DISTRIBUTED__WORKER__PRELOAD": preload}

    def hold(self, *patterns):
        (self.folder / "next").write_text("\n".join(patterns))
        (self.folder / "next").replace(self.folder / "hold")

    def release(self):
        self.hold()

    def forget(self):
        (self.folder / "journal").write_text("")

    def events(self, kind):
        """The subject and the worker's process id of each event of a kind."""
        whole_lines = (self.folder / "journal").read_text().split("\n")[:-1]
        return [(subject, int(pid)) for event, subject, pid in map(str.split, whole_lines) if event == kind]

    def computed(self):
        return Counter(unit for unit, _ in self.events("computing"))


class Testbed:
    __test__ = False

    def __init__(self, folder, store):
        self.folder = folder
        self.store = store
        self.witness = Witness(folder / "witness")
        self.driver_folder = folder / "driver"
        self.driver_folder.mkdir()
        self.port = free_port()
        self.address = f"tcp://{LOOPBACK}:{self.port}"
        self.scheduler = None
        self.workers = []
        self._others = []
        self._numbers = itertools.count()

    def start(self, command, environment=None, folder=None):
        """Start a process that `tidy` will end."""
        place = (folder or self.folder) / f"process-{next(self._numbers)}"
        self._others.append(Process(command, place, environment))
        return self._others[-1]

    def driver(self, *arguments, environment=None):
        settings = self.store.environment() | {"DASK_SCHEDULER_ADDRESS": self.address} | (environment or {})
        return self.start([*DRIVER, *arguments], settings, self.driver_folder)

    def add_worker(self, environment=None):
        """A worker without a nanny, so that killing it is like losing its machine."""
        command = ["dask", "worker", self.address, "--host", LOOPBACK, "--nthreads", 1, "--no-nanny"]
        command += NO_DASHBOARD
        if can_hide_folders():
            hide = 'mount -t tmpfs none "$0" && exec "$@"'
            command = [*UNSHARE, "sh", "-c", hide, self.driver_folder, *command]
        settings = self.store.environment() | self.witness.environment()
        place = self.folder / f"worker-{next(self._numbers)}"
        self.workers.append(Process(command, place, settings | (environment or {})))
        return self.workers[-1]

    def worker(self, pid):
        return next(worker for worker in self.workers if worker.pid == pid)

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()

    def replace_the_dead(self, workers=WORKERS, environment=None):
        """Start what is missing of one scheduler and so many workers."""
        if not (self.scheduler and self.scheduler.running):
            # Workers close when they lose their scheduler.
            self.kill_workers()
            command = ["dask", "scheduler", "--host", LOOPBACK, "--port", self.port, *NO_DASHBOARD]
            self.scheduler = Process(command, self.folder / f"scheduler-{next(self._numbers)}")
        self.workers = [worker for worker in self.workers if worker.running]
        while len(self.workers) < workers:
            self.add_worker(environment)

    def wait_for_workers(self):
        for worker in self.workers:
            worker.says("Registered to")

    def wait_until_held(self, driver, count=1):
        """The process ids of the first `count` workers to reach a held unit."""

        def holders():
            pids = list(dict.fromkeys(pid for _, pid in self.witness.events("held")))
            return pids[:count] if len(pids) >= count else None

        return wait_for(holders, "a held unit", driver)

    def tidy(self):
        while self._others:
            self._others.pop().kill()
        self.witness.release()

    def close(self):
        self.tidy()
        self.kill_workers()
        if self.scheduler:
            self.scheduler.kill()
