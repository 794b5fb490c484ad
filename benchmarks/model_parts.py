"""What each part of the calibrated model buys: figures on the blood data with it and without it."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, Row
from kompute_dask.stats.calibrated.constants import Constants
from kompute_dask.stats.comparisons import (
    MALE,
    NO_COLONY,
    Comparisons,
    Floats,
    Integers,
    Mice,
    owners,
    plain_mice,
    real_lines,
)
from kompute_dask.stats.numeric import analyse_lines
from kompute_dask.stats.resampling.colonies import colony_lines
from kompute_dask.stats.resampling.effects import robust_sd, shift_values
from kompute_dask.stats.resampling.structured import structured_lines
from kompute_dask.storage.lines import SeriesMice, series_mice
from kompute_dask.storage.schemas.series import read_series
from kompute_dask.storage.stored_run import open_stored_run

WITHOUT = {
    "nothing": {},
    "segments": {"segment_step": math.inf},
    "the choice of near controls": {"nearest_controls": 1e9},
    "blocks": {"block_variance": math.inf},
    "a scale for each sex": {"sex_scale_shrinkage": 1e12},
    "the local baseline": {"local_days": 1e9},
    "the controls' own shape": {"prior_controls": 1e9},
    "the prior shape": {"prior_controls": 0.01},
    "the limit on the scores' slope": {"steepest": 1e9},
    "the knee": {"beyond_knee": 1.0},
    "groups": {"group_variance": 1e-9, "group_df": 1e12, "most_shrinkage": 1e9},
    "the usual group variance": {"group_df": 1e-9},
    "the controls' own group variance": {"group_df": 1e12, "most_shrinkage": 1e9},
    "siblings": {"siblings": 0.0},
    "the largest group": {"mutant_group": 1e9, "control_group": 1e9},
    "the colony": {"colony": 0.0},
    "drift": {"drift": 0.0},
    "the local variance": {"local_variance_df": 1e12},
    "heavy tails": {"tail_penalty": 0.0},
    "fewer df under ties": {"tie_penalty": 0.0},
    "skewness": {"skewness": 0.0},
    "the mutants' own spread": {"own_spread": 0.0},
    "the difference of means": {"mostly_tied": math.inf},
}
Case = tuple[Mice, Comparisons]


class Figure(NamedTuple):
    cases: list[Case]
    measure: Callable[[pd.DataFrame], float]


def run(bench: Bench) -> Iterator[Row]:
    figures = _figures(bench)
    for part, changes in WITHOUT.items():
        constants = Constants()._replace(**changes)
        measured = (
            f"{name} {measure(_analysed(cases, constants)):.2f}" for name, (cases, measure) in figures.items()
        )
        yield Row(f"without {part}", "; ".join(measured))


def _figures(bench: Bench) -> dict[str, Figure]:
    blood, wild = (
        _series(bench, bench.shared(f"observations/{name}.parquet"))
        for name in ("blood", "blood_wildtype_lines")
    )
    random = np.random.default_rng(0)
    null, planted = [], []
    for mice in blood:
        lines = np.flatnonzero(np.diff(mice.lines.start) >= 4)[: bench.scaled(1000, 10)]
        streams = random.integers(1 << 62, size=len(lines)).astype(np.uint64)
        drawn = structured_lines(mice.controls, mice.lines, lines, streams, empty_days=True)
        null.append((mice.controls, drawn))
        drawn = structured_lines(mice.controls, mice.lines, lines[::4], streams[::4])
        planted.append((mice.controls, shift_values(mice.controls, drawn, streams[::4], 1.25)[0]))
    colonies = [(mice.controls, mice.lines) for mice in wild] + [_colonies(mice.controls) for mice in blood]
    return {
        "resamples": Figure(null, _excess),
        "colonies": Figure(colonies, _excess),
        "mostly zeros": Figure([_changed(case, _mostly_zeros) for case in colonies], _excess),
        "males ×3": Figure([_changed(case, _wider_males) for case in colonies], _excess),
        "rare values": Figure([_changed(case, _rare_values) for case in null], _excess),
        "seasons": Figure([_changed(case, _seasons) for case in null], _excess),
        "changing spread": Figure([_changed(case, _changing_spread) for case in null], _excess),
        "alike siblings": Figure([_alike_siblings(*case) for case in colonies], _excess),
        "power, seasons": Figure([_changed(case, _seasons) for case in planted], _power),
        "power, one small study": Figure([_small_study(random) for _ in range(300)], _power),
        "power, one odd day": Figure([_odd_day(random) for _ in range(300)], _power),
        "coverage, 0 and 1": Figure(
            [_zeros_and_ones(random) for _ in range(300)], partial(_coverage, truth=0.3)
        ),
        "−log p, one stray mouse": Figure([_one_stray_mouse(*case) for case in null[:1]], _median_log_p),
        "power": Figure(planted, _power),
        "power, new units": Figure([_changed(case, _new_units) for case in planted], _power),
        "coverage, spread ×3": Figure([_wider_mutants(*case) for case in null[::4]], _coverage),
    }


def _series(bench: Bench, observations: Path) -> list[SeriesMice]:
    bench.command("analyse", observations, "--analyses", "standard", "--out", f"parts-{observations.stem}")
    stored = open_stored_run(bench.work / f"parts-{observations.stem}")
    return [series_mice(read_series(stored.store, entry), is_categorical=False) for entry in stored.catalog()]


def _colonies(controls: Mice) -> Case:
    return controls, colony_lines(
        controls, np.flatnonzero(np.bincount(controls.colony[controls.colony >= 0]) >= 4)
    )


def _analysed(cases: list[Case], constants: Constants) -> pd.DataFrame:
    options: dict[str, Any] = {
        "min_mice": 4,
        "alpha": 1e-4,
        "analyses": ["calibrated"],
        "adjust_for_weight": False,
    }
    found = (pd.DataFrame(analyse_lines(*case, **options, constants=constants)) for case in cases)
    return pd.concat(found).dropna(subset="p_value")


def _excess(results: pd.DataFrame) -> float:
    return (results.p_value < 1e-3).mean() / 1e-3


def _power(results: pd.DataFrame) -> float:
    return (results.p_value < 1e-4).mean()


def _median_log_p(results: pd.DataFrame) -> float:
    return -np.log10(results.p_value.median())


def _coverage(results: pd.DataFrame, truth: float = 0.0) -> float:
    return ((results.lower <= truth) & (results.upper >= truth)).mean()


def _changed(case: Case, change: Callable[[Mice, Mice], Floats]) -> Case:
    """Controls and mutants alike."""
    controls, lines = case
    mutants = lines.mutants._replace(value=change(lines.mutants, controls))
    return controls._replace(value=change(controls, controls)), lines._replace(mutants=mutants)


def _mostly_zeros(mice: Mice, controls: Mice) -> Floats:
    return np.maximum(mice.value - np.quantile(controls.value, 0.9), 0)


def _rare_values(mice: Mice, controls: Mice) -> Floats:
    return 1.0 * (mice.value > np.quantile(controls.value, 0.99))


def _seasons(mice: Mice, controls: Mice) -> Floats:
    return mice.value + 3 * robust_sd(controls.value) * np.sin(2 * np.pi * mice.day / 365)


def _changing_spread(mice: Mice, controls: Mice) -> Floats:
    return (mice.value - np.median(controls.value)) * 2 ** np.sin(2 * np.pi * mice.day / 365)


def _alike_siblings(controls: Mice, lines: Comparisons) -> Case:
    """Each colony and day gains an effect of 1 SD, in both sexes."""
    random, spread = np.random.default_rng(0), robust_sd(controls.value)

    def moved(mice: Mice, colony: Integers) -> Mice:
        litter = np.unique((colony << 32) + mice.day, return_inverse=True)[1]
        return mice._replace(value=mice.value + random.normal(0, spread, len(litter))[litter])

    return moved(controls, controls.colony), lines._replace(mutants=moved(lines.mutants, owners(lines.start)))


def _one_stray_mouse(controls: Mice, lines: Comparisons) -> Case:
    """Every mouse has 0, but for one of each line."""
    value = np.zeros(len(lines.mutants.day))
    value[lines.start[:-1]] = 1.0
    return controls._replace(value=0 * controls.value), lines._replace(
        mutants=lines.mutants._replace(value=value)
    )


def _study(day: Integers, value: Floats, is_mutant: Integers) -> Case:
    sex, chosen = np.arange(len(day)) % 2, is_mutant > 0
    mice = plain_mice(day, sex, value, np.nan * value, np.full(len(day), NO_COLONY))
    return mice.take(~chosen), real_lines(mice.take(chosen), np.array([0, chosen.sum()]))


def _small_study(random: np.random.Generator) -> Case:
    """14 mutants that lie 10 SD from 14 controls, all of one day."""
    is_mutant = np.arange(28) // 14
    return _study(0 * is_mutant, random.normal(size=28) + 10 * is_mutant, is_mutant)


def _odd_day(random: np.random.Generator) -> Case:
    """Six mutants lie 2 SD from six controls on each of four days, of which one is 5 SD off."""
    day, is_mutant = np.arange(48) // 12, np.arange(48) // 6 % 2
    return _study(day, random.normal(size=48) + 2 * is_mutant + 5 * (day == 1), is_mutant)


def _zeros_and_ones(random: np.random.Generator) -> Case:
    """5% of the controls have a 1, and 35% of the mutants."""
    day, is_mutant = np.arange(48) // 12, np.arange(48) // 6 % 2
    return _study(day, 1.0 * (random.random(48) < 0.05 + 0.3 * is_mutant), is_mutant)


def _wider_males(mice: Mice, controls: Mice) -> Floats:
    return mice.value * np.where(mice.sex == MALE, 3, 1)


def _new_units(mice: Mice, controls: Mice) -> Floats:
    return mice.value * np.where(mice.day > np.median(controls.day), 18, 1)


def _wider_mutants(controls: Mice, lines: Comparisons) -> Case:
    """Each mutant gains the difference of two controls, twice over, which leaves its centre where it was."""
    one, other = np.random.default_rng(0).choice(controls.value, (2, len(lines.mutants.day)))
    return controls, lines._replace(
        mutants=lines.mutants._replace(value=lines.mutants.value + 2 * (one - other))
    )
