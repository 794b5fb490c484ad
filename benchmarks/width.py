"""Every command and function, on a small study, on blood and on a release, against the baseline's."""

import itertools
import shutil
import statistics
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import kompute_dask as kd
from benchmarks.harness import Bench, Row

TURNS = 3
# As a share of the baseline's time.
TARGETS = {
    "blood: analyse": 0.8,
    "blood: report": 0.5,
    "blood: show": 0.5,
    "blood: export to a workbook": 0.35,
    "CC_z.csv: impute": 0.35,
    "release 15.1: diseases": 0.4,
    "a small study, empty cache: analyse": 0.4,
}
NEW_COMMANDS = {"similar", "replicate", "publish"}  # which the baseline lacks
# In a command, each version's own finished run and a new folder.
RUN, OUT = "{run}", "{out}"


def run(bench: Bench) -> Iterator[Row]:
    """The rows that have a target."""
    bench.warm()
    study, blood = (
        bench.shared("as_saved/phenstat_wide_sparc.csv"),
        bench.shared("observations/blood.parquet"),
    )
    yield _compared(bench, "a small study, empty cache: analyse", ("analyse", study, "--out", OUT), cold=True)
    commands = _commands(blood, "Bach2")
    yield from _each(
        bench, "blood", {name: line for name, line in commands.items() if f"blood: {name}" in TARGETS}
    )
    yield _compared(bench, "CC_z.csv: impute", ("impute", bench.shared("imputation/CC_z.csv"), "--out", OUT))
    calls, knowledge = bench.shared("calls/gene_mp_calls_dr15.1.csv.gz"), bench.shared("knowledge")
    yield _compared(
        bench, "release 15.1: diseases", ("diseases", calls, "--knowledge", knowledge, "--out", OUT)
    )
    for phenotypes in (300, 1000):
        matrix = _wide_matrix(bench, bench.scaled(phenotypes, 30))
        yield _compared(bench, f"{matrix.stem}: impute", ("impute", matrix, "--out", OUT), turns=1)


def everything(bench: Bench) -> Iterator[Row]:
    """Each command and function once, to find the worst gap."""
    bench.warm()
    inputs = {
        "a small release": (bench.simulate("small", n_centres=1, n_genes=30, n_controls=120), "Sim1"),
        "blood": (bench.shared("observations/blood.parquet"), "Bach2"),
        "a large release": (bench.simulate("large", n_genes=bench.scaled(900, 30), n_parameters=60), "Sim1"),
    }
    for name, (observations, gene) in inputs.items():
        yield from _each(bench, name, _commands(observations, gene), turns=1)
        yield from _functions(bench, name, observations, gene)


def _commands(observations: Path, gene: str) -> dict[str, tuple[object, ...]]:
    return {
        **{name: (name, observations, "--out", OUT) for name in ("analyse", "correlate", "replicate")},
        **{name: (name, observations, "--repeats", 1, "--out", OUT) for name in ("resample", "run")},
        **{name: (name, RUN, "--out", OUT) for name in ("pool", "impute", "similar", "publish")},
        "evaluate": ("evaluate", RUN, "--masks", 1, "--methods", "learned,svd", "--out", OUT),
        "report": ("report", OUT),
        "status": ("status", RUN),
        "show": ("show", OUT, "--gene", gene),
        "compare": ("compare", RUN, RUN),
        "export to a workbook": ("export", RUN, "--to", f"{OUT}.xlsx", "--overwrite"),
        "export to CSV": ("export", RUN, "--to", OUT),
    }


def _each(
    bench: Bench, title: str, commands: Mapping[str, tuple[object, ...]], turns: int = TURNS
) -> Iterator[Row]:
    analysis = ("analyse", commands["analyse"][1], "--overwrite", "--out")
    bench.command(*analysis, "finished-ours")
    if bench.baseline:
        bench.baseline_seconds(*analysis, "finished-baseline")
    for name, line in commands.items():
        yield _compared(bench, f"{title}: {name}", line, turns=turns)


def _compared(
    bench: Bench, what: str, line: tuple[object, ...], turns: int = TURNS, cold: bool = False
) -> Row:
    """The two versions take turns, so that a machine that slows down slows both."""
    versions = ["ours", *(["baseline"] if bench.baseline and line[0] not in NEW_COMMANDS else [])]
    times: dict[str, list[float]] = {version: [] for version in versions}
    for _, version in itertools.product(range(bench.scaled(turns)), versions):
        finished, out, cache = (bench.work / name for name in (f"finished-{version}", "out", "empty-cache"))
        for folder in (out, cache):
            shutil.rmtree(folder, ignore_errors=True)
        if line[1] == OUT:  # the command writes into a finished run
            shutil.copytree(finished, out)
        arguments = [str(word).replace(RUN, str(finished)).replace(OUT, str(out)) for word in line]
        environment = {"NUMBA_CACHE_DIR": str(cache)} if cold else {}
        if version == "ours":
            times[version].append(bench.command(*arguments, environment=environment).seconds)
        else:
            times[version].append(bench.baseline_seconds(*arguments, environment=environment))
    ours, *baseline = map(statistics.median, times.values())
    if not baseline:
        return Row(what, f"{ours:.2f} s")
    ratio, most = ours / baseline[0], TARGETS.get(what)
    measured = f"{ours:.2f} s, {ratio:.2f} × the baseline's {baseline[0]:.2f} s"
    return Row(what, measured, f"≤ {most} ×", ratio <= most) if most else Row(what, measured)


def _functions(bench: Bench, title: str, observations: Path, gene: str) -> Iterator[Row]:
    finished = bench.work / "finished-ours"
    calls = {
        **{name: partial(getattr(kd, name), observations) for name in ("analyse", "correlate", "replicate")},
        "resample": partial(kd.resample, observations, repeats=1),
        **{name: partial(getattr(kd, name), finished) for name in ("pool", "impute", "similar")},
        "open_run().table": lambda: kd.open_run(finished).table("results"),
        "open_run().gene": lambda: kd.open_run(finished).gene(gene),
    }
    for name, call in calls.items():
        started = perf_counter()
        call()
        yield Row(f"{title}: `kd.{name}`", f"{perf_counter() - started:.2f} s")


def _wide_matrix(bench: Bench, phenotypes: int, genes: int = 4000) -> Path:
    """Procedures of 15 correlated phenotypes. A gene lacks half of them, and 3% of its other scores."""
    random, procedure = np.random.default_rng(0), np.arange(phenotypes) // 15
    shared, lacking = random.normal(size=(2, genes, procedure[-1] + 1))[:, :, procedure]
    z = random.standard_t(6, shared.shape) + shared * random.normal(size=phenotypes)
    z[(lacking > 0) | (random.random(z.shape) < 0.03)] = np.nan
    path = bench.work / f"{genes} × {phenotypes}.parquet"
    pd.DataFrame(z).add_prefix("P", axis=1).add_prefix("Gene", axis=0).rename_axis("gene_symbol").to_parquet(
        path
    )
    return path
