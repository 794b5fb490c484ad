from kompute_dask.stats.compiled import _with_imports


def test_a_kernels_cache_follows_all_the_source_that_it_imports():
    sources = {
        name.removeprefix("kompute_dask.stats.") for name in _with_imports("kompute_dask.stats.impc.groups")
    }
    assert sources >= {"outcomes", "comparisons", "compiled", "lmm.lanes", "impc.selection"}
    assert not any(name.startswith("imputation") for name in sources)
