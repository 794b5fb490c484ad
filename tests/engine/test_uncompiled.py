"""Kernels that run as Python, against the compiled ones."""

import logging
import math
import threading

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.jit import compiled, lanes, plain_lanes
from kompute_dask.jit.compiled import INDEX, kernel
from kompute_dask.jit.uncompiled import uncompiled
from kompute_dask.stages import compiling, warm_ups


@pytest.fixture
def fallbacks(caplog):
    caplog.set_level(logging.DEBUG, compiled.logger.name)
    return lambda: [record.exc_text for record in caplog.records if record.name == compiled.logger.name]


def simulated(path, **sizes):
    kd.simulate(n_centres=1, n_genes=2, n_controls=80, **sizes).observations.to_parquet(path)
    return path


@pytest.mark.parametrize("is_dated", [True, False])
def test_every_analysis_gives_the_same_results_both_ways(tmp_path, fallbacks, is_dated):
    path = simulated(tmp_path / "mice.parquet", n_parameters=3, n_categorical=2, n_hearing=1)
    mice = pd.read_parquet(path).drop(columns=[] if is_dated else ["date_of_experiment"])
    expected = kd.analyse(mice)
    with uncompiled(600):
        found = kd.analyse(mice)
    assert fallbacks() == []
    assert set(found.method[found.status == "ok"]) >= {"mixed_model", "fisher", "reference_range"}
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("name", ["as_saved/phenstat_wide_sparc.csv", "observations/portal.parquet"])
def test_real_studies_give_the_same_results_both_ways(shared_data, fallbacks, name):
    with uncompiled(600):
        found = kd.analyse(shared_data / name)
    assert fallbacks() == []
    pd.testing.assert_frame_equal(found, kd.analyse(shared_data / name), rtol=1e-7, atol=1e-10)


def test_every_instruction_of_the_lanes_has_a_stand_in():
    instructions = {name for name, value in vars(lanes).items() if hasattr(value, "_defn")}
    assert "load" in instructions
    assert instructions <= set(vars(plain_lanes))


@kernel
def awkward(small, flags, zero):
    quotient, total = 1.0, 0
    quotient /= zero
    for number in small:
        total += number * 200
    first, second = small
    integers = (total, first - second, INDEX(1) - len(small) * small[0], flags[0] + flags[1], int(~flags[0]))
    floats = (quotient, zero / zero, math.log(zero), math.sqrt(-1 - zero), math.exp(1e3), (zero - 2) ** 0.5)
    return integers, floats


def test_arithmetic_is_that_of_compiled_code(fallbacks):
    arguments = np.array([2, 3], np.int8), np.array([True, True]), 0.0
    with uncompiled(600):
        found = awkward(*arguments)
    assert fallbacks() == []
    np.testing.assert_equal(found, awkward(*arguments))


@kernel
def count_up(counts, *numbers):
    turns, divisor = numbers
    for _ in range(turns):
        counts[0] += 1
    return turns // divisor


@pytest.mark.parametrize(("seconds", "turns", "divisor"), [(600, 3, 0), (0.05, 10**10, 1)])
def test_a_kernel_that_fails_or_outlasts_its_time_starts_again_compiled(fallbacks, seconds, turns, divisor):
    counts, threads = np.zeros(1, int), set(threading.enumerate())
    with uncompiled(seconds):
        assert count_up(counts, turns, divisor) == turns * divisor
    assert (counts[0], len(fallbacks())) == (turns, 1)
    assert not any(isinstance(thread, threading.Timer) for thread in set(threading.enumerate()) - threads)


def test_small_analyses_go_uncompiled_until_compiling_would_have_paid(tmp_path, monkeypatch):
    small = simulated(tmp_path / "small.parquet", n_parameters=1, n_categorical=0, n_hearing=0)
    large = simulated(tmp_path / "large.parquet", n_parameters=25, n_categorical=0, n_hearing=0)
    kd.analyse(small)  # so that the kernels are loaded before their folder is moved
    ways = []
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "_UNCOMPILED_SHARE", 0.5)
    monkeypatch.setattr(compiling, "_in_processes", lambda *_: ways.append("compiled"))
    monkeypatch.setattr(
        "kompute_dask.jit.uncompiled.uncompiled", lambda seconds: ways.append("python") or uncompiled(seconds)
    )
    kd.analyse(large)
    kd.analyse(small)
    assert ways == ["compiled", "python"]
    monkeypatch.setattr(compiling, "_uncompiled_seconds", lambda _: 7.0)
    for _ in range(3):
        kd.analyse(small)
    assert ways[2:] == ["python", "python", "compiled"]
    monkeypatch.setattr(warm_ups, "is_done", lambda _: True)
    kd.analyse(small)
    assert len(ways) == 5
