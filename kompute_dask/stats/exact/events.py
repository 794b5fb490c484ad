"""The calibrated test of an event: an unusual category, or a value beyond a limit."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.baseline import BANDWIDTHS, fit_baselines
from kompute_dask.stats.exact.eligibility import Booleans, Eligible
from kompute_dask.stats.exact.tally import Tally
from kompute_dask.stats.exact.urn import score_lines


class Event(NamedTuple):
    """Who has the event: of the controls, `order[a:b]` and `order[c:d]`, where `spans[i]` is a, b, c, d."""

    order: Integers  # every control, once
    spans: Integers
    in_mutant: Booleans


class Scores(NamedTuple):
    """Comparison x (FEMALE, MALE, BOTH); NaN for an untested sex or an unwanted comparison."""

    excess_p: Floats
    two_sided_p: Floats
    excess_share: Floats  # of mutants with the event, over what is expected
    se: Floats


def score_event(mice: Eligible, event: Event, wanted: Booleans) -> Scores:
    controls, lines, mutants = mice.controls, mice.lines, mice.lines.mutants
    days, position = np.unique(controls.day, return_inverse=True)
    decay = np.exp(-np.diff(days, prepend=days[0])[:, None] / np.array(BANDWIDTHS))
    cell, rank = 2 * position + controls.sex, np.empty_like(event.order)
    rank[event.order] = np.arange(len(rank))
    tally = Tally(
        everyone=np.bincount(cell, minlength=2 * len(days)).astype(float),
        cell=cell[event.order],
        spans=event.spans,
        left_out=rank[lines.left_out],
        left_out_start=lines.left_out_start,
        n_controls=mice.n_controls,
    )
    chosen = np.flatnonzero(wanted)
    nearest = np.searchsorted(days, mutants.day[:, None] + np.arange(2))
    nearest[:, 0] -= 1
    gap = np.abs(days[np.clip(nearest, 0, len(days) - 1)] - mutants.day[:, None])
    baseline = np.empty((len(mutants.day), 3))
    fit_baselines(chosen, tally, decay, lines.start, mutants.sex, nearest, gap, baseline)
    scores = np.full((len(Scores._fields), mice.size, 3), np.nan)
    score_lines(
        chosen, lines.start, mutants.day, mutants.sex, event.in_mutant, baseline, mice.n_controls, scores
    )
    return Scores(*scores)


class Findings(NamedTuple):
    """Comparison x (FEMALE, MALE, BOTH). Entries for an untested sex mean nothing."""

    standard_p: Floats  # the IMPC's
    p: Floats  # allows for every tail or category looked at, not yet for the sexes
    direction: Floats  # 1 or −1
    events: Floats | Integers  # mutants behind `p`
    estimate: Floats
    se: Floats
