"""Run the IMPC's Fisher tests of categories and reference ranges, on the lines that its rules admit."""

from typing import NamedTuple

import numpy as np

from kompute_dask.stats.comparisons import Comparisons, Floats, Integers, Mice, count_by_sex, owners
from kompute_dask.stats.exact.eligibility import BOTH, Booleans, eligible_mice, with_both
from kompute_dask.stats.exact.fisher import fisher_tests
from kompute_dask.stats.exact.tails import HIGH, LOW, Tail, range_tables
from kompute_dask.stats.outcomes import EffectSex, Status
from kompute_dask.stats.result_columns import SMALLEST_P, Columns

LEAST_MUTANTS = 2  # of one sex
LEAST_RANGE_CONTROLS = 61  # of one sex that has mutants
LEAST_DISTINCT_SHARE = 0.005
_PREFIXES = ("standard_female_", "standard_male_", "standard_")  # by FEMALE, MALE and BOTH


class ExactTests(NamedTuple):
    """`p` and `effect` are by tail, comparison and FEMALE, MALE or BOTH; categories have one tail."""

    status: Integers
    sexes: Booleans  # by comparison and sex: those analysed
    p: Floats
    effect: Floats  # the largest difference between the genotypes in a category's share

    def columns(self) -> Columns:
        """A range's `standard_p` is the least of its six tests, and each sex's the lesser of its two."""
        p = np.maximum(self.p, SMALLEST_P)
        columns = {
            "standard_status": self.status.astype(float),
            "standard_sexes": sex_codes(self.sexes, self.status),
        }
        for stratum, prefix in enumerate(_PREFIXES):
            columns[f"{prefix}p"] = p[:, :, stratum].min(axis=0)
            if len(p) > 1:
                columns[f"{prefix}low_p"], columns[f"{prefix}high_p"] = p[:, :, stratum]
        if len(p) > 1:
            columns["standard_p"] = np.fmin.reduce(p, axis=(0, 2))
        return columns


def sex_codes(sexes: Booleans, status: Integers) -> Floats:
    codes = np.where(sexes.all(axis=1), EffectSex.BOTH, EffectSex.FEMALE + sexes.argmax(axis=1))
    return np.where(status == Status.OK, codes, np.nan)


def category_tests(mutants: Integers, controls: Integers) -> ExactTests:
    """Test counts by comparison, sex and category."""
    sexes, reasons = _admitted(mutants.sum(axis=2), controls.sum(axis=2))
    mutants, controls = (with_both(counts * sexes[:, :, None]) for counts in (mutants, controls))
    reasons[Status.NO_VARIATION] = np.count_nonzero((mutants + controls)[:, BOTH], axis=1) < 2
    status = np.select(list(reasons.values()), list(reasons), Status.OK)
    p, effect = np.full((2, 1, len(status), 3), np.nan)
    is_ok = status == Status.OK
    p[0, is_ok], effect[0, is_ok] = _tested(mutants[is_ok], controls[is_ok])
    return ExactTests(status, sexes, p, effect)


def range_tests(controls: Mice, lines: Comparisons, min_mice: int) -> ExactTests:
    """Test the low tail and the high one, without a sex that has under `min_mice` of either genotype."""
    n_controls, n_mutants = (counts * (counts >= min_mice) for counts in count_by_sex(controls, lines))
    sexes, reasons = _admitted(n_mutants, n_controls)
    line = owners(lines.start)
    is_kept = sexes[line, lines.mutants.sex]
    line, mutants = line[is_kept], lines.mutants.take(is_kept)
    n_mice, distinct = (
        ((n_controls + n_mutants) * sexes).sum(axis=1),
        _distinct(controls, mutants, line, sexes),
    )
    reasons[Status.TOO_FEW_CONTROLS] |= (n_controls * sexes).max(axis=1) < LEAST_RANGE_CONTROLS
    reasons[Status.NO_VARIATION] = distinct < 2
    reasons[Status.TOO_FEW_DISTINCT_VALUES] = distinct <= LEAST_DISTINCT_SHARE * n_mice
    status = np.select(list(reasons.values()), list(reasons), Status.OK)
    p, effect = np.full((2, 2, len(status), 3), np.nan)
    if (is_ok := status == Status.OK).any():
        start = np.searchsorted(line[is_ok[line]], np.arange(len(status) + 1))
        admitted = lines._replace(mutants=mutants.take(is_ok[line]), start=start)
        _, mice = eligible_mice(controls, admitted, 1, is_dated=False)
        for place, side in enumerate((LOW, HIGH)):
            tails = [Tail(mice, side, stratum) for stratum in range(3)]
            p[place, is_ok], effect[place, is_ok] = _tested(*range_tables(mice, tails))
    return ExactTests(status, sexes, p, effect)


def _admitted(n_mutants: Integers, n_controls: Integers) -> tuple[Booleans, dict[Status, Booleans]]:
    """The sexes that have both genotypes, and the reasons for making no test."""
    sexes = (n_mutants > 0) & (n_controls > 0)
    return sexes, {
        Status.NO_CONTROLS: ~n_controls.any(axis=1),
        Status.TOO_FEW_MUTANTS: n_mutants.max(axis=1) < LEAST_MUTANTS,
        Status.TOO_FEW_CONTROLS: ~sexes.any(axis=1),
    }


def _tested(mutants: Integers, controls: Integers) -> tuple[Floats, Floats]:
    is_tested = mutants.any(axis=2)
    mutants, controls = mutants[is_tested], controls[is_tested]
    p, effect = np.full((2, *is_tested.shape), np.nan)
    shares = [counts / counts.sum(axis=1, keepdims=True) for counts in (mutants, controls)]
    p[is_tested] = fisher_tests(mutants, controls)
    effect[is_tested] = np.abs(shares[0] - shares[1]).max(axis=1, initial=0)
    return p, effect


def _distinct(controls: Mice, mutants: Mice, line: Integers, sexes: Booleans) -> Integers:
    """The number of distinct values among each comparison's mice of the sexes analysed."""
    values, code = np.unique(np.append(controls.value, mutants.value), return_inverse=True)
    # For each value and each comparison, a bit for each sex whose controls have it, or that is analysed.
    seen, analysed = np.zeros(len(values), np.int64), sexes @ [1, 2]
    np.bitwise_or.at(seen, code[: len(controls.value)], 1 << controls.sex)
    own, value = np.divmod(np.unique(line * len(values) + code[len(controls.value) :]), max(len(values), 1))
    of_controls = np.array([np.count_nonzero(seen & bits) for bits in range(4)])
    return of_controls[analysed] + np.bincount(own[seen[value] & analysed[own] == 0], minlength=len(sexes))
