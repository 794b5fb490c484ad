"""Decide what `day` means in each series: a date, the number of a batch, or nothing."""

import re

import numpy as np

from kompute_dask.readers.observations.schema import MUTANT
from kompute_dask.readers.tables.groups import group_rows
from kompute_dask.stages.ingest.rows import SeriesRows

TIME_AXES = ("dates", "batches", "none")
DATES, BATCHES, NO_AXIS = range(3)


def set_time_axes(mice: SeriesRows, axes: np.ndarray) -> SeriesRows:
    """Fill in `axes` for the series of these rows, and give a `day` to the mice of those without dates."""
    series, is_dated = mice["series"], mice.is_dated
    if is_dated.all() and "batch" not in mice.names:
        return mice
    axes[series] = NO_AXIS
    if "batch" in mice.names:
        axes[series[mice["batch"] != mice.null("batch")]] = BATCHES
    axes[series[is_dated]] = DATES
    axis = axes[series]
    mice.columns["day"] = np.where(axis == DATES, mice["day"], 0)
    if "batch" in mice.names:
        mice.columns["batch"] = np.where(axis == BATCHES, mice["batch"], mice.null("batch"))
        mice["day"][axis == BATCHES] = _batch_numbers(mice)[axis == BATCHES]
    return mice.without(~mice.is_dated & (mice["group"] == MUTANT), "no_date")


def _batch_numbers(mice: SeriesRows) -> np.ndarray:
    """Number each series' batches from 0, with B2 before B10. Mice without a label are the last batch."""
    *labels, _ = mice.names["batch"].to_pylist()
    in_order = sorted(range(len(labels)), key=lambda at: _natural(labels[at]))
    ranks = np.append(np.argsort(in_order), len(labels))
    pairs, first = group_rows([mice["series"], mice["batch"]])
    series = mice["series"][first]
    order = np.lexsort((ranks[mice["batch"][first]], series))
    return (np.argsort(order) - np.searchsorted(series[order], series))[pairs]


def _natural(label: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", label.casefold()))]
