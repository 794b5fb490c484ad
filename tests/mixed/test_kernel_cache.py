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
