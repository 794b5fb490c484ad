"""Fit the IMPC's mixed model with a given weight for each mouse."""

import numpy as np
from numpy.typing import NDArray

from kompute_dask.jit.compiled import kernel
from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice
from kompute_dask.stats.impc import selection
from kompute_dask.stats.impc.eligibility import eligibility
from kompute_dask.stats.impc.selection import REPORT_LENGTH, select_and_report
from kompute_dask.stats.impc.window import FLOOR
from kompute_dask.stats.lmm.days import (
    ALL_MICE,
    CONTROLS_ONLY,
    MUTANTS_ONLY,
    CellTable,
    Days,
    allocate_table,
    put_cell,
)
from kompute_dask.stats.lmm.design import Cell, design_row, empty_cell, full_terms, grown
from kompute_dask.stats.lmm.solver import Groups, allocate_groups, empty_problem, with_day
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.result_columns import two_sided_p

_EFFECTS = np.array([selection.GENOTYPE_EFFECT, selection.FEMALE_EFFECT, selection.MALE_EFFECT])


class GivenWindows:
    """Fits comparisons one at a time, as the windowed analysis does once it has chosen its window.

    Mice are numbered as in `mice`: the controls, and then the mutants of all comparisons.
    """

    def __init__(
        self, controls: Mice, lines: Comparisons, mice: Mice, min_mice: int, use_weight: bool
    ) -> None:
        self._eligible = eligibility(controls, lines, min_mice, use_weight)
        self.can_fit = self._eligible.status == Status.OK
        self._mice, self._is_mutant = mice, np.arange(len(mice.day)) >= len(controls.day)
        # Centred and scaled, so that sums of squares keep their digits whatever the units.
        deviations = np.abs(controls.value - (centre := np.median(controls.value)))
        self._value = (mice.value - centre) / (
            np.median(deviations[deviations > 0]) if deviations.any() else 1
        )
        self._weight = np.nan_to_num(
            mice.weight - np.nanmedian(controls.weight) if use_weight else 0 * mice.value
        )
        days = len(np.unique(mice.day))
        self._table, self._groups = allocate_table(3 * days), allocate_groups(days)

    def p_values(self, line: int, rows: Integers, weights: Floats) -> Floats:
        """The genotype, female and male p-values. Equal weights give the standard analysis."""
        mice, sexes, use_weight = (
            self._mice,
            self._eligible.sexes[line],
            bool(self._eligible.use_weight[line]),
        )
        enters = sexes[mice.sex[rows]] & ~(use_weight & np.isnan(mice.weight[rows]))
        rows, weights = rows[enters], weights[enters] / (weights[enters].max() or 1)
        inside = np.flatnonzero(weights > FLOOR)
        inside = inside[np.argsort(mice.day[rows[inside]], stable=True)]
        report = np.full(REPORT_LENGTH, np.nan)
        if self._is_mutant[rows[inside]].any():
            _fit(
                (mice.day, mice.sex, self._weight, self._value, self._is_mutant),
                rows[inside],
                weights[inside],
                full_terms(bool(sexes.all()), use_weight),
                bool(weights.var(ddof=1) < FLOOR),
                self._table,
                self._groups,
                report,
            )
        with np.errstate(all="ignore"):
            return two_sided_p(report[_EFFECTS] / report[_EFFECTS + 1], report[_EFFECTS + 2])


@kernel
def _fit(
    columns: tuple[Integers, Integers, Floats, Floats, NDArray[np.bool_]],
    rows: Integers,
    weights: Floats,
    terms: int,
    own_variance: bool,
    table: CellTable,
    groups: Groups,
    report: Floats,
) -> None:
    """`rows` are in order of day. Days with mutants go into the table, and the others into the problem."""
    day, sex, body_weight, value, is_mutant = columns
    other_days, controls, mutants = empty_problem(), empty_cell(), empty_cell()
    peak_rows, peak, peaks, mice = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), 0, 0.0
    for place in range(len(rows)):
        row = rows[place]
        point = design_row(1.0 * is_mutant[row], sex[row], body_weight[row], value[row])
        if is_mutant[row]:
            mutants = grown(mutants, weights[place], point)
        else:
            controls = grown(controls, weights[place], point)
        mice += 1.0
        if place + 1 < len(rows) and day[rows[place + 1]] == day[row]:
            continue
        if mutants.size > 0.0:
            # Of the row for all of a day's mice, only their number is read.
            put_cell(table, 3 * peaks + ALL_MICE, Cell(mice, controls.mean, controls.within))
            put_cell(table, 3 * peaks + CONTROLS_ONLY, controls)
            put_cell(table, 3 * peaks + MUTANTS_ONLY, mutants)
            peak[peaks], peak_rows[peaks] = peaks, 3 * peaks
            peaks += 1
        else:
            other_days = with_day(other_days, groups, controls, mice, 1.0)
        controls, mutants, mice = empty_cell(), empty_cell(), 0.0
    days = Days(table, peak[:peaks], peak_rows[:peaks], peak[:peaks])
    select_and_report(other_days, groups, days, terms, own_variance, True, report)
