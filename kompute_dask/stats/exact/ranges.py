"""Reference ranges: are too many mutants as extreme as the controls' outermost 2.5%?"""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice
from kompute_dask.stats.compiled import kernel
from kompute_dask.stats.exact.findings import Findings, lacks_near_controls
from kompute_dask.stats.exact.fisher import fisher_p
from kompute_dask.stats.exact.sample import BOTH, Booleans, Pool, Sample, is_left_out, sample_of, tally
from kompute_dask.stats.exact.urn import EVENTS, EXCESS_P, score_event

# One control in this many lies beyond a limit. The first is the IMPC's. The second lets a few mutants far
# outside the range, such as deaf ones, count for more than a few at its edge.
LIMITS = (40, 400)
SIGNS = (-1.0, 1.0)  # of the low and the high tail


class Ranking(NamedTuple):
    order: Integers  # tail x controls, outermost first: the females, then the males, then all together
    start: Integers  # of FEMALE, MALE and BOTH in `order`
    totals: Floats  # of each sex's values


def ranking_of(controls: Mice) -> Ranking:
    everyone = np.argsort(controls.value, stable=True)
    groups = [*(everyone[controls.sex[everyone] == sex] for sex in (FEMALE, MALE)), everyone]
    order = np.stack([np.concatenate([group[::step] for group in groups]) for step in (1, -1)])
    start = np.cumsum([0, *(len(group) for group in groups)])
    return Ranking(order, start, np.bincount(controls.sex, controls.value, minlength=2))


@kernel
def find_in_ranges(
    pool: Pool, ranking: Ranking, lines: Comparisons, tested: Booleans, calibrate: bool, found: Findings
) -> None:
    for i in range(len(tested)):
        if not (tested[i, 0] or tested[i, 1]):
            continue
        sample = sample_of(pool, lines, i, tested[i])
        found.lacks_near_controls[i] = lacks_near_controls(pool, sample)
        _compare_means(pool, ranking, sample, found.estimate[i])
        for sex in range(3):
            if sex == BOTH or sample.tested[sex]:
                _test_as_impc(pool, ranking, sample, sex, found, i)
        if calibrate:
            _test_calibrated(pool, ranking, sample, found, i)


@kernel
def _compare_means(pool: Pool, ranking: Ranking, sample: Sample, estimate: Floats) -> None:
    """Each sex's difference of means, and their average."""
    estimate[BOTH] = 0.0
    for sex in range(2):
        if not sample.tested[sex]:
            continue
        control_total, total, mutants = ranking.totals[sex], 0.0, 0
        for control in sample.left_out:
            control_total -= pool.value[control] * (pool.sex[control] == sex)
        for i in range(len(sample.value)):
            total += sample.value[i] * (sample.sex[i] == sex)
            mutants += sample.sex[i] == sex
        estimate[sex] = total / mutants - control_total / sample.controls[sex]
        estimate[BOTH] += estimate[sex] / (1 + sample.tested[1 - sex])


@kernel
def _tail(
    pool: Pool, ranking: Ranking, sample: Sample, tail: int, sex: int, one_in: int
) -> tuple[float, Integers, int]:
    """The limit times the tail's sign; the controls at or beyond it; how many of those are in the sample.

    The limit is a quantile by linear interpolation. Walking inwards from the outermost control finds it
    without sorting again for each set of controls left out.
    """
    order = ranking.order[tail][ranking.start[sex] : ranking.start[sex + 1]]
    controls = sample.controls.sum() if sex == BOTH else sample.controls[sex]
    whole, part = divmod(controls - 1, one_in)
    limit, beyond = -np.inf, 0
    for position in range(len(order)):
        control = order[position]
        if not sample.tested[pool.sex[control]] or is_left_out(sample, control):
            continue
        value = SIGNS[tail] * pool.value[control]
        if beyond == whole:
            limit = value
        elif beyond == whole + 1:
            limit += (value - limit) * part / one_in
        if value < limit:
            return limit, order[:position], beyond
        beyond += 1
    return limit, order, beyond


@kernel
def _test_as_impc(pool: Pool, ranking: Ranking, sample: Sample, sex: int, found: Findings, i: int) -> None:
    """The lesser of the two tails' Fisher tests; and, for want of calibration, twice that as the answer."""
    size = sample.controls.sum() if sex == BOTH else sample.controls[sex]
    found.standard_p[i, sex] = np.inf
    for tail in range(2):
        limit, _, beyond = _tail(pool, ranking, sample, tail, sex, LIMITS[0])
        mutants, controls = np.zeros(2, np.int64), np.zeros(2, np.int64)
        controls[0], controls[1] = size - beyond, beyond
        for mouse in range(len(sample.value)):
            if sex == BOTH or sample.sex[mouse] == sex:
                mutants[int(SIGNS[tail] * sample.value[mouse] >= limit)] += 1
        p = fisher_p(mutants, controls)
        if p < found.standard_p[i, sex]:
            in_excess = mutants[1] * size >= beyond * mutants.sum()
            found.standard_p[i, sex], found.p[i, sex], found.events[i, sex] = p, 2 * p, mutants[1]
            found.direction[i, sex] = SIGNS[tail] if in_excess else -SIGNS[tail]


@kernel
def _test_calibrated(pool: Pool, ranking: Ranking, sample: Sample, found: Findings, i: int) -> None:
    """Look for an excess beyond each limit in each tail, judging each mouse by its own sex's limit."""
    for sex in range(3):
        if sex == BOTH or sample.tested[sex]:
            found.p[i, sex], found.events[i, sex] = 1.0, 0
    for tail in range(2):
        for one_in in LIMITS:
            events, has_event = np.zeros_like(pool.per_day), np.zeros(len(sample.value), np.bool_)
            for sex in range(2):
                if sample.tested[sex]:
                    limit, members, _ = _tail(pool, ranking, sample, tail, sex, one_in)
                    tally(pool, sample, members, events)
                    for mouse in range(len(has_event)):
                        if sample.sex[mouse] == sex:
                            has_event[mouse] = SIGNS[tail] * sample.value[mouse] >= limit
            if not has_event.any():
                break
            scores = score_event(pool, sample, events, has_event)
            for sex in range(3):
                p = len(SIGNS) * len(LIMITS) * scores[sex, EXCESS_P]
                if p < found.p[i, sex]:
                    found.p[i, sex], found.events[i, sex] = p, scores[sex, EVENTS]
                    found.direction[i, sex] = SIGNS[tail]
