import subprocess
import sys

from kompute_dask.jit.compiled import _with_imports


def test_a_kernels_cache_follows_all_the_source_that_it_imports():
    sources = {name.removeprefix("kompute_dask.") for name in _with_imports("kompute_dask.stats.impc.groups")}
    assert sources >= {
        "stats.outcomes",
        "stats.comparisons",
        "jit.compiled",
        "jit.lanes",
        "stats.impc.selection",
    }
    assert not any(name.startswith("stats.imputation") for name in sources)


def test_a_kernel_can_be_loaded_while_another_thread_imports_numba():
    script = """
import sys, threading, time
from kompute_dask.stats.imputation.mixture.kernels import fill_gaps
threading.Thread(target=__import__, args=["numba"]).start()
while "numba" not in sys.modules:
    time.sleep(0.001)
fill_gaps.dispatcher
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
