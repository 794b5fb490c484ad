"""Predict from the controls what a line's mutants would show with no effect, and with what variance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kompute_dask.jit.compiled import INDEX, kernel
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact import cell_sums, weights
from kompute_dask.stats.exact import shares as variance
from kompute_dask.stats.exact.cell_sums import FITTED, MICE, RESPONSE, VALUE
from kompute_dask.stats.exact.design_arrays import DesignArrays
from kompute_dask.stats.exact.eligibility import BOTH, Booleans, Eligible
from kompute_dask.stats.exact.shares import ResidualSums
from kompute_dask.stats.exact.weights import BETWEEN_SEXES, Work

_GAPS = np.arange(2500)  # days, beyond which nothing is left of either correlation
_NEIGHBOUR_FADE, _DRIFT_FADE = np.exp(-_GAPS / variance.NEIGHBOUR_DAYS), np.exp(-_GAPS / weights.DRIFT_DAYS)


class _Found(NamedTuple):
    """The arrays that `_compare` fills, with a row per comparison."""

    near: Floats  # x sex x sum, before the weights are matched
    matched: Floats  # x sex x sum
    own: Floats  # x sex
    noise: Floats  # x (FEMALES, MALES, BETWEEN_SEXES)
    shared: Floats
    shares: Floats
    scores: Floats  # by mutant


class Baseline(NamedTuple):
    """The prediction, as comparison x (FEMALE, MALE, BOTH). Variances are in units of one control's."""

    response: Floats  # the controls' weighted mean
    value: Floats
    variance: Floats  # of the mutants' mean less that
    noise: Floats  # the part of it that more controls would remove
    own: Floats  # of a single mutant, given its relatives
    residual: Floats  # the part of that which it shares with no other
    support: Floats  # the controls like the mutants in sex and covariates
    shares: Floats  # comparison x (DRIFT, DAY, LITTER)
    interaction_variance: Floats  # of the females' difference less the males'; by comparison


def event_baseline(
    mice: Eligible, arrays: DesignArrays, limits: Floats, wanted: Booleans, usual_shares: ArrayLike
) -> Baseline:
    """The baseline rate of values at or beyond `limits`, which is comparison x sex x (low, high)."""
    found = _find(mice, arrays, limits, wanted, usual_shares)
    mice_near, observed, expected = (found.near[..., k] for k in (MICE, RESPONSE, FITTED))
    fitted = found.matched[..., RESPONSE] - observed + expected
    # Neighbours scale the odds, so that a rare event's rate cannot be pushed below 0.
    usual, observed, expected = (
        np.clip(rate, 0, 1).round(12)
        for rate in (fitted, observed + (1 - mice_near) * fitted, expected + (1 - mice_near) * fitted)
    )
    events, others = usual * observed * (1 - expected), (1 - usual) * (1 - observed) * expected
    return _baseline(mice, arrays, found, np.where(events + others > 0, events / (events + others), usual))


def score_baseline(mice: Eligible, arrays: DesignArrays, usual_shares: ArrayLike) -> tuple[Baseline, Floats]:
    """The baseline of the mice's normal scores among the controls of their sex, and the mutants' scores."""
    found = _find(mice, arrays, np.empty((0, 2, 2)), np.full(mice.size, True), usual_shares)
    return _baseline(mice, arrays, found, found.matched[..., RESPONSE]), found.scores


def _baseline(mice: Eligible, arrays: DesignArrays, found: _Found, response: Floats) -> Baseline:
    share = mice.n_mutants[:, :BOTH] / mice.n_mutants[:, BOTH:]

    def of_means(matrix: Floats) -> Floats:
        both = (share**2 * matrix[:, :BOTH]).sum(axis=1) + 2 * share.prod(axis=1) * matrix[:, BETWEEN_SEXES]
        return np.column_stack([matrix[:, :BOTH], both])

    leverage = (arrays.target @ arrays.inverse @ arrays.target.mT)[:, [0, 1, 0], [0, 1, 1]]
    # No weights can match covariates that only mutants have, and the leverage is then huge.
    is_unmatched = (leverage[:, :BOTH] > 1.001 * found.noise[:, :BOTH]).any(axis=1, keepdims=True)
    residual = 1 - found.shares.sum(axis=1, keepdims=True)
    noise = residual * np.where(is_unmatched, leverage, found.noise)
    total = noise + found.shared
    total[:, :BOTH] += residual / np.maximum(mice.n_mutants[:, :BOTH], 1)
    return Baseline(
        response=mice.averaged(response),
        value=mice.averaged(found.matched[..., VALUE]),
        variance=of_means(total),
        noise=of_means(noise),
        own=mice.averaged(found.own),
        residual=residual,
        support=1 / of_means(leverage),
        shares=found.shares,
        interaction_variance=total @ [1, 1, -2]
        + (found.shares[:, [variance.LITTER]] / mice.n_mutants[:, :BOTH]).sum(axis=1),
    )


def _find(
    mice: Eligible, arrays: DesignArrays, limits: Floats, wanted: Booleans, usual_shares: ArrayLike
) -> _Found:
    cells, levels, lines = arrays.cells, arrays.levels, mice.lines
    shapes = [(mice.size, *shape) for shape in ((2, 4), (2, 4), (2,), (3,), (3,), (3,))]
    found = _Found._make(map(np.zeros, [*shapes, (len(mice.line),)]))
    found.shares[:] = usual_shares
    largest, days, families = mice.n_mutants.max(), len(cells.days), len(cells.litter_size)
    work = Work(
        dates=np.zeros((days + largest, weights.DATE_COLUMNS)),
        families=np.zeros((families + largest, weights.FAMILY_COLUMNS)),
        cells=np.zeros((len(cells.size), 2)),
        gaps=np.zeros((2, cells.design.shape[1])),
        date_of_day=np.zeros(days, INDEX),
        date_of_mutant=np.zeros(largest, INDEX),
    )
    chosen = np.flatnonzero(wanted)
    # Real lines keep every control, and most can use the tally of the line before.
    asked = np.hstack([mice.n_controls, limits.reshape(mice.size, -1)])[chosen]
    keeps_all = np.diff(lines.left_out_start)[chosen] == 0
    is_new = np.append(True, (asked[1:] != asked[:-1]).any(axis=1) | ~keeps_all[1:] | ~keeps_all[:-1])
    neighbour_fade = _NEIGHBOUR_FADE[: len(_GAPS) * mice.is_dated]
    _compare(
        chosen,
        is_new,
        arrays,
        np.column_stack([lines.start, lines.left_out_start]),
        np.ascontiguousarray(mice.n_controls),
        np.ascontiguousarray(limits),
        _places(mice, arrays) if len(limits) == 0 else np.empty((0, 2), np.int64),
        (cell_sums.rank_powers(len(levels.cell)), neighbour_fade, _DRIFT_FADE),
        ResidualSums(*(np.zeros((count, 3)) for count in (len(cells.unit_day), days, families))),
        work,
        found,
    )
    return found


def _places(mice: Eligible, arrays: DesignArrays) -> Integers:
    """For each mutant, the first level of its sex that is not below it, and the first above it."""
    mutants, levels = mice.lines.mutants, arrays.levels
    places = np.zeros((len(mutants.day), 2), np.int64)
    for sex in range(BOTH):
        values, has_sex = levels.value[levels.sex == sex], mutants.sex == sex
        first = np.sum(levels.sex < sex)
        for side, name in enumerate(("left", "right")):
            places[has_sex, side] = first + values.searchsorted(mutants.value[has_sex], name)
    return places


@kernel
def _compare(
    chosen: Integers,
    is_new: Booleans,
    arrays: DesignArrays,
    starts: Integers,
    n_controls: Integers,
    limits: Floats,
    places: Integers,
    tables: tuple[Floats, Floats, Floats],
    groups: ResidualSums,
    work: Work,
    found: _Found,
) -> None:
    """Weigh the controls of each chosen comparison. Without limits, the response is the normal score."""
    cells, levels, mutants = arrays.cells, arrays.levels, arrays.mutants
    powers, neighbour_fade, drift_fade = tables
    sums, response = np.zeros((len(cells.size), 4)), np.zeros(len(levels.value))
    below, shares = np.zeros(len(response) + 1, np.int64), np.zeros(3)
    for turn in range(len(chosen)):
        i = chosen[turn]
        first, end, kept = starts[i, 0], starts[i + 1, 0], n_controls[i]
        if is_new[turn]:
            left_out = arrays.left_out[starts[i, 1] : starts[i + 1, 1]]
            if len(limits):
                cell_sums.mark_events(levels, limits[i], response)
            else:
                cell_sums.score_ranks(levels, left_out, kept, powers, below, response)
            total = cell_sums.sum_cells(cells, levels, left_out, kept, response, sums)
            squares = total - cell_sums.regress(cells.design, arrays.inverse[i], sums, work.gaps[0])
            usual, scale = found.shares[i], 1.0
            if len(limits):
                scale = variance.event_scale((total + 0.5) / (kept[BOTH] + 1), usual[0] + usual[1] + usual[2])
            variance.sum_groups(cells, sums, groups)
            # What is left of a perfect fit is rounding.
            squares = squares if squares > 1e-6 * max(total, 1.0) else np.nan
            for k in range(3):
                shares[k] = scale * usual[k]
            variance.estimate_shares(groups, cells.days, neighbour_fade, squares, shares)
        if not len(limits):
            for mouse in range(first, end):
                sex = mutants.sex[mouse]
                twice_rank = below[places[mouse, 0]] + below[places[mouse, 1]] - (2 * kept[0] if sex else 0)
                found.scores[mouse] = cell_sums.normal_score(twice_rank + 1, 2 * kept[sex] + 2, powers)
        dates = work.dates[: weights.merge_dates(cells.days, mutants.day[first:end], drift_fade, work)]
        weights.weigh_relatives(cells, groups, mutants, first, end, shares, work, found.own[i])
        weights.weigh_neighbours(dates, shares[variance.DRIFT])
        weights.weigh_cells(cells, sums, work, found.near[i])
        weights.match_design(cells.design, sums, arrays.inverse[i], arrays.target[i], work)
        weights.subtract_controls(cells, sums, work, found.matched[i], found.noise[i])
        weights.shared_variance(
            dates, work.families[: len(groups.families) + end - first], shares, found.shared[i]
        )
        for k in range(3):
            found.shares[i, k] = shares[k]
