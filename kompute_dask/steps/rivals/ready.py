"""Rivals that come with the package. Each is written as a user's would be: it takes `mice`, a DataFrame."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.soft_window.rules import Rule
from kompute_dask.stats.soft_window.search import soft_window

# In days. The default grids of `soft_window` are ten times as fine, which is too slow for every resample.
WIDTHS, SHARPNESSES = np.geomspace(2, 2048, 21), (0.5, 2, 10)


def welch(mice: pd.DataFrame) -> float | None:
    """Welch's t-test against the controls of the mutants' own days."""
    groups = _same_day_groups(mice)
    if groups is None:
        return None
    summaries = (figure for group in groups for figure in (group.mean(), group.std(ddof=1), len(group)))
    return stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue


def wilcoxon(mice: pd.DataFrame) -> float | None:
    """Wilcoxon's rank-sum test against the controls of the mutants' own days."""
    groups = _same_day_groups(mice)
    return None if groups is None else stats.mannwhitneyu(*groups).pvalue


def _same_day_groups(mice: pd.DataFrame) -> tuple[Floats, Floats] | None:
    """Mutants and controls less their sex's mean, from the days that have both. None if they are too few."""
    if mice["value"].dtype != float:
        return None
    day, is_mutant = mice["date"].to_numpy().view(np.int64), mice["is_mutant"].to_numpy()
    kept = np.isin(day, day[is_mutant])
    kept[kept] = np.isin(day[kept], day[kept & ~is_mutant])
    value, is_mutant = mice["value"].to_numpy()[kept], is_mutant[kept]
    _, sex = np.unique(mice["sex"].array[kept].to_numpy(), return_inverse=True)
    value = value - (np.bincount(sex, value) / np.bincount(sex))[sex]
    if min(is_mutant.sum(), (~is_mutant).sum()) < 2 or not np.ptp(value):
        return None
    return value[is_mutant], value[~is_mutant]


def hard_window(mice: pd.DataFrame, days: int) -> Any:
    """Weight 1 within so many days of a mutant's test day, and 0 beyond."""
    dates = mice["date"].to_numpy()
    gaps = np.abs(dates - np.unique(dates[mice["is_mutant"]])[:, None])
    return (gaps <= np.timedelta64(days, "D")).any(axis=0)


def searched_window(mice: pd.DataFrame, rule: Rule) -> Floats | None:
    """The window that a rule of `soft_window` chooses for a model of genotype and sex."""
    if mice["date"].isna().any():
        return None
    is_mutant, sexes = mice["is_mutant"], pd.get_dummies(mice["sex"])
    design = np.column_stack([sexes, is_mutant])
    return soft_window(
        mice["value"], design, mice["date"], is_mutant, l=WIDTHS, k=SHARPNESSES, rule=rule
    ).weights
