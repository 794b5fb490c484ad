"""Categorical parameters."""

import math
from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Comparisons, Integers, Mice
from kompute_dask.stats.compiled import kernel
from kompute_dask.stats.exact.findings import Findings, lacks_near_controls
from kompute_dask.stats.exact.fisher import fisher_p
from kompute_dask.stats.exact.sample import BOTH, Booleans, Pool, Sample, sample_of, tally
from kompute_dask.stats.exact.urn import EVENTS, EXCESS_P, EXCESS_SHARE, SHARE_SE, TWO_SIDED_P, score_event


class Categories(NamedTuple):
    counts: Integers  # of controls, sex x category
    members: Integers  # the controls in order of category
    start: Integers  # of each category in `members`


def categories_of(controls: Mice, mutants: Mice) -> Categories:
    code = controls.value.astype(np.int64)
    size = int(max(code.max(), mutants.value.max())) + 1
    counts = np.bincount(controls.sex * size + code, minlength=2 * size).reshape(2, size)
    return Categories(counts, np.argsort(code, stable=True), np.r_[0, counts.sum(axis=0).cumsum()])


@kernel
def find_in_categories(
    pool: Pool, categories: Categories, lines: Comparisons, tested: Booleans, calibrate: bool, found: Findings
) -> None:
    for i in range(len(tested)):
        if not (tested[i, 0] or tested[i, 1]):
            continue
        sample = sample_of(pool, lines, i, tested[i])
        mutants, controls = _tables(pool, categories, sample)
        for sex in range(3):
            if sex == BOTH or sample.tested[sex]:
                found.standard_p[i, sex] = fisher_p(mutants[sex], controls[sex])
        found.category[i] = _most_in_excess(mutants[BOTH], controls[BOTH])
        found.lacks_near_controls[i] = lacks_near_controls(pool, sample)
        usual = controls[BOTH].argmax()
        if not calibrate:
            _compare_shares(mutants, controls, usual, found, i)
            continue
        _test_unusual(pool, categories, sample, usual, found, i)
        others = np.count_nonzero(mutants[BOTH] + controls[BOTH]) - 1
        if others > 1:
            _test_each(pool, categories, sample, mutants[BOTH], usual, others, found, i)


@kernel
def _tables(pool: Pool, categories: Categories, sample: Sample) -> tuple[Integers, Integers]:
    """The mutants' and the controls' counts, (FEMALE, MALE, BOTH) x category."""
    size = categories.counts.shape[1]
    mutants, controls = np.zeros((3, size), np.int64), np.zeros((3, size), np.int64)
    for i in range(len(sample.value)):
        mutants[sample.sex[i], int(sample.value[i])] += 1
    for control in sample.left_out:
        controls[pool.sex[control], int(pool.value[control])] -= 1
    for sex in range(2):
        for c in range(size):
            controls[sex, c] = (controls[sex, c] + categories.counts[sex, c]) * sample.tested[sex]
            mutants[BOTH, c] += mutants[sex, c]
            controls[BOTH, c] += controls[sex, c]
    return mutants, controls


@kernel
def _most_in_excess(mutants: Integers, controls: Integers) -> float:
    """The category with the largest positive Pearson residual, else NaN."""
    category, largest, size, control_size = np.nan, 0.0, mutants.sum(), controls.sum()
    for c in range(len(mutants)):
        excess = mutants[c] * control_size - controls[c] * size
        if excess > 0 and excess / math.sqrt(mutants[c] + controls[c]) > largest:
            category, largest = float(c), excess / math.sqrt(mutants[c] + controls[c])
    return category


@kernel
def _compare_shares(mutants: Integers, controls: Integers, usual: int, found: Findings, i: int) -> None:
    """Without calibration, Fisher's test is the answer."""
    for sex in range(3):
        size = mutants[sex].sum()
        if size:
            found.p[i, sex], found.events[i, sex] = found.standard_p[i, sex], size - mutants[sex, usual]
            found.estimate[i, sex] = controls[sex, usual] / controls[sex].sum() - mutants[sex, usual] / size
            found.direction[i, sex] = math.copysign(1.0, found.estimate[i, sex])


@kernel
def _test_unusual(
    pool: Pool, categories: Categories, sample: Sample, usual: int, found: Findings, i: int
) -> None:
    """Are more, or fewer, mutants outside the controls' commonest category than expected?"""
    events = np.zeros_like(pool.per_day)
    tally(pool, sample, categories.members[: categories.start[usual]], events)
    tally(pool, sample, categories.members[categories.start[usual + 1] :], events)
    scores = score_event(pool, sample, events, sample.value != usual)
    for sex in range(3):
        found.p[i, sex], found.events[i, sex] = scores[sex, TWO_SIDED_P], scores[sex, EVENTS]
        found.estimate[i, sex], found.se[i, sex] = scores[sex, EXCESS_SHARE], scores[sex, SHARE_SE]
        found.direction[i, sex] = math.copysign(1.0, scores[sex, EXCESS_SHARE])


@kernel
def _test_each(
    pool: Pool,
    categories: Categories,
    sample: Sample,
    mutants: Integers,
    usual: int,
    others: int,
    found: Findings,
    i: int,
) -> None:
    """Is one of the `others` in excess by itself? These looks share half of the error rate."""
    for sex in range(3):
        found.p[i, sex] *= 2
    for c in range(len(mutants)):
        if c == usual or mutants[c] == 0:
            continue
        events = np.zeros_like(pool.per_day)
        tally(pool, sample, categories.members[categories.start[c] : categories.start[c + 1]], events)
        scores = score_event(pool, sample, events, sample.value == c)
        for sex in range(3):
            p = 2 * others * scores[sex, EXCESS_P]
            if p < found.p[i, sex]:
                found.p[i, sex], found.events[i, sex] = p, scores[sex, EVENTS]
                if sex == BOTH and p < 1:
                    found.category[i] = c
