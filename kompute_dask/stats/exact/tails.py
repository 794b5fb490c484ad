"""Find the limits of the controls' reference range, and count the mice beyond them."""

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.eligibility import BOTH, Eligible
from kompute_dask.stats.exact.fisher import fisher_tests

LOW, HIGH = -1, 1
IMPC_LIMIT = 40  # one control in this many lies beyond it


class Tail:
    """One tail of one sex's controls, or of both sexes'. Values are negated for the high tail."""

    def __init__(self, mice: Eligible, direction: int, sex: int) -> None:
        controls, left_out = mice.controls, mice.lines.left_out
        is_member = (controls.sex == sex) | (sex == BOTH)
        members, values = np.flatnonzero(is_member), -direction * controls.value
        self.order = members[np.argsort(values[members], stable=True)]  # outermost first
        self.values = values[self.order]
        self.mutant_values = -direction * mice.lines.mutants.value
        self.controls = mice.n_controls[:, sex]
        rank = np.zeros(len(values), np.int64)
        rank[self.order] = np.arange(len(members))
        self.left_by = mice.left_by[is_member[left_out]]
        keys = np.sort(self.left_by * len(values) + rank[left_out[is_member[left_out]]])
        self.left_rank = keys - self.left_by * len(values)
        first_left_out = np.searchsorted(self.left_by, np.arange(mice.size))[self.left_by]
        self.kept_before = self.left_rank - (np.arange(len(keys)) - first_left_out)

    def limit(self, one_in: int) -> Floats:
        """Each comparison's quantile, by linear interpolation, without sorting again for those left out."""
        if len(self.values) == 0:
            return np.full(len(self.controls), -np.inf)
        last = np.maximum(self.controls - 1, 0)
        whole, part = np.divmod(last, one_in)
        outer, inner = self._remaining(whole), self._remaining(np.minimum(whole + 1, last))
        return outer + (inner - outer) * part / one_in

    def extreme(self) -> Floats:
        return self._remaining(0 * self.controls) if len(self.values) else np.zeros(len(self.controls))

    def _remaining(self, place: Integers) -> Floats:
        """The value in this place among the controls that each comparison keeps."""
        is_passed = self.kept_before <= place[self.left_by]
        return self.values[place + np.bincount(self.left_by[is_passed], minlength=len(place))]

    def controls_beyond(self, limit: Floats) -> Integers:
        reach = np.searchsorted(self.values, limit, side="right")  # counts those left out too
        return reach - np.bincount(self.left_by[self.left_rank < reach[self.left_by]], minlength=len(reach))


def range_tables(mice: Eligible, tails: list[Tail]) -> tuple[Integers, Integers]:
    """The mutants and the controls beyond and within the limit: each sex's own, and their pooled one."""
    mutants, controls = np.zeros((2, mice.size, 3), np.int64)
    for sex, tail in enumerate(tails):
        limit = tail.limit(IMPC_LIMIT)
        mutants[:, sex] = mice.mutant_sums(tail.mutant_values <= limit[mice.line])[:, sex]
        controls[:, sex] = tail.controls_beyond(limit) * (mice.n_controls[:, sex] > 0)
    has_one_sex = (mice.n_mutants == 0).any(axis=1)
    for counts in (mutants, controls):
        counts[has_one_sex, BOTH] = counts[has_one_sex, :BOTH].sum(axis=1)
    return (
        np.stack([mutants, mice.n_mutants - mutants], axis=2),
        np.stack([controls, mice.n_controls - controls], axis=2),
    )


def tail_test(mice: Eligible, direction: int, tails: list[Tail]) -> tuple[Floats, Floats, Floats]:
    """Fisher's p-values for one tail, the way in which the mutants lie, and how many are beyond the limit."""
    mutants, controls = range_tables(mice, tails)
    in_excess = mutants[:, :, 0] * mice.n_controls >= controls[:, :, 0] * mice.n_mutants
    return (
        fisher_tests(mutants, controls),
        np.where(in_excess, direction, -direction),
        mutants[:, :, 0].astype(float),
    )
