"""Real processes on loopback, each with a folder and a log of its own."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[2]
LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 300


def wait_for(condition, what, *watched):
    """The condition's first true value. Fails as soon as a watched process has ended."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        for process in watched:
            assert process.running or condition(), f"Ended while waiting for {what}:\n{process.log}"
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.05)
    return value


# Below the range from which the system gives out ports, so nothing takes one while its server restarts.
_candidates = iter(range(20000 + os.getpid() % 100 * 100, 32000))


def free_port():
    for port in _candidates:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise RuntimeError("No port is free")


def base_environment():
    """Nothing of the caller's that could lead to AWS, to another scheduler or through a proxy."""
    cache = os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    return {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(CHECKOUT),
        "NUMBA_CACHE_DIR": os.environ.get("NUMBA_CACHE_DIR", cache),
        "MPLCONFIGDIR": f"{cache}/matplotlib",
        "AWS_EC2_METADATA_DISABLED": "true",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


class Process:
    def __init__(self, command, folder, environment=None):
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / "log.txt"
        own = {"HOME": str(folder), "TMPDIR": str(folder)}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env=base_environment() | own | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def running(self):
        return self._process.poll() is None

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        wait_for(lambda: text in self.log, repr(text), self)

    def signal(self, number):
        os.killpg(self.pid, number)

    def kill(self):
        if self.running:
            self.signal(signal.SIGKILL)
        self._process.wait()

    def kill_descendants(self):
        """For a daemon whose children leave its process group."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self.pid).children(recursive=True) if self.running else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()

    def ends_with(self, *statuses):
        """Wait for the end, check the exit status and return the log."""
        assert self._process.wait(PATIENCE_SECONDS) in statuses, self.log
        assert "Traceback" not in self.log, self.log
        return self.log

    def listening(self):
        """The addresses on which the process and its descendants accept connections."""
        found, parent = set(), psutil.Process(self.pid)
        for process in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                found |= {link.laddr for link in process.net_connections() if link.status == "LISTEN"}
        return found
