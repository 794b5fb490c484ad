"""Separate hosts on one machine: each has its own network, name and local disk, and wires to chosen others.

A host's namespaces last as long as its processes, and nothing is added to this machine's own network.
"""

import functools
import itertools
import os
import subprocess

from tests.cluster.processes import Process

NAMESPACES = ["--net", "--mount", "--uts"]
NOBODY = "02:00:00:00:00:01"  # a hardware address


@functools.cache
def can_make_hosts():
    command = " ".join(["unshare", *NAMESPACES, "ip link add name one type veth peer name two"])
    return subprocess.run(command, shell=True, capture_output=True).returncode == 0


class Host:
    """`local` is a folder that is empty and private on each host."""

    def __init__(self, name, address, folder, local):
        self.name, self.address, self.folder = name, address, folder
        self._numbers = itertools.count()
        setup = 'hostname "$0"; mount -t tmpfs -o mode=700 none "$1"; ip link set lo up; echo up; sleep 3600'
        holder = Process(["unshare", *NAMESPACES, "sh", "-ec", setup, name, local], folder)
        self.processes, self.pid = [holder], holder.pid
        holder.says("up\n")

    def _entering(self, folder):
        return ["nsenter", f"--target={self.pid}", *NAMESPACES, f"--wd={folder}"]

    def call(self, *command, environment=None):
        line = list(map(str, [*self._entering(self.folder), *command]))
        done = subprocess.run(line, capture_output=True, text=True, env=os.environ | (environment or {}))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, command, folder=None, environment=None):
        folder = folder or self.folder / f"process-{next(self._numbers)}"
        self.processes.append(Process([*self._entering(folder), *command], folder, environment))
        return self.processes[-1]

    def close(self):
        for process in reversed(self.processes):
            process.kill_descendants()
            process.kill()


def wire(one, other):
    """Join two hosts by a cable of their own. Each end is named after the host that it leads to."""
    one.call(
        "ip", "link", "add", "name", other.name, "type", "veth", "peer", "name", one.name, "netns", other.pid
    )
    for near, far in ((one, other), (other, one)):
        near.call("ip", "address", "add", near.address, "peer", far.address, "dev", far.name)
        near.call("ip", "link", "set", "dev", far.name, "up")


def cut(one, other):
    """Lose every packet between two hosts, in silence, as a failed switch does."""
    for near, far in ((one, other), (other, one)):
        near.call("ip", "neighbour", "replace", far.address, "lladdr", NOBODY, "dev", far.name)


def heal(one, other):
    for near, far in ((one, other), (other, one)):
        near.call("ip", "neighbour", "flush", "dev", far.name, "nud", "permanent")
