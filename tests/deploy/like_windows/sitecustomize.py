"""Makes every Python process that finds it on its path as strict as Windows, as far as Linux can be."""

import contextlib
import errno
import os
import signal
import warnings

for module, names in {
    signal: (
        "pthread_sigmask",
        "pthread_kill",
        "alarm",
        "SIGHUP",
        "SIGQUIT",
        "SIGUSR1",
        "SIGALRM",
        "SIGPIPE",
    ),
    errno: ("EREMOTEIO",),
    os: ("fork", "killpg", "setsid", "sched_getaffinity", "statvfs"),
}.items():
    for name in names:
        with contextlib.suppress(AttributeError):
            delattr(module, name)

# With PYTHONWARNDEFAULTENCODING: text that would be read or written in the system's code page.
warnings.filterwarnings("ignore", category=EncodingWarning)
warnings.filterwarnings("error", category=EncodingWarning, module="kompute_dask")


def _is_open(path):
    with contextlib.suppress(OSError):
        links = (f"/proc/self/fd/{number}" for number in os.listdir("/proc/self/fd"))
        return os.path.realpath(path) in map(os.path.realpath, links)


def _refusing_open_files(change):
    def strict(*paths, **options):
        if any(os.fspath(path).endswith((".json", ".parquet", ".html")) and _is_open(path) for path in paths):
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        if change.__name__ == "rename" and os.path.exists(paths[1]):
            raise FileExistsError(errno.EEXIST, "Cannot create a file when that file already exists")
        return change(*paths, **options)

    return strict


for name in ("rename", "replace", "remove", "unlink"):
    setattr(os, name, _refusing_open_files(getattr(os, name)))
