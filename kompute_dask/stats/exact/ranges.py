"""Reference ranges: are too many mutants as extreme as the controls' outermost 2.5%?"""

import numpy as np

from kompute_dask.stats.comparisons import FEMALE, MALE, Floats, Integers
from kompute_dask.stats.exact.eligibility import BOTH, Eligible
from kompute_dask.stats.exact.events import Event, Findings, score_event
from kompute_dask.stats.exact.fisher import fisher_tests

# One control in this many lies beyond a limit. The first is the IMPC's. The second lets a few mutants far
# outside the range, such as deaf ones, count for more than a few at its edge.
LIMITS = (40, 400)


class _Tail:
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

    def limit(self, one_in: int) -> Floats:
        """Each comparison's quantile, by linear interpolation, without sorting again for those left out."""
        if len(self.values) == 0:
            return np.full(len(self.controls), -np.inf)
        last = np.maximum(self.controls - 1, 0)
        whole, part = np.divmod(last, one_in)
        outer, inner = self._remaining(whole), self._remaining(np.minimum(whole + 1, last))
        return outer + (inner - outer) * part / one_in

    def _remaining(self, place: Integers) -> Floats:
        """The value in this place among the controls that each comparison keeps."""
        earlier_left_out = np.arange(len(self.left_by)) - np.searchsorted(self.left_by, self.left_by)
        is_passed = self.left_rank - earlier_left_out <= place[self.left_by]
        return self.values[place + np.bincount(self.left_by[is_passed], minlength=len(place))]

    def reach(self, limit: Floats) -> Integers:
        """How much of `order` lies at or beyond each limit."""
        return np.searchsorted(self.values, limit, side="right")

    def controls_beyond(self, limit: Floats) -> Integers:
        reach = self.reach(limit)
        return reach - np.bincount(self.left_by[self.left_rank < reach[self.left_by]], minlength=len(reach))


def find_in_ranges(mice: Eligible, calibrate: bool) -> Findings:
    tails = {
        direction: [_Tail(mice, direction, sex) for sex in (FEMALE, MALE, BOTH)] for direction in (-1, 1)
    }
    # Each look gives a p-value, a direction and the mutants behind it.
    looks = np.array([_as_impc(mice, direction, tails[direction]) for direction in tails])
    standard_p = looks[:, 0].min(axis=0)
    if calibrate:
        looks = np.array([_calibrated(mice, d, tails[d], one_in) for d in tails for one_in in LIMITS])
    p, direction, events = np.take_along_axis(looks, looks[:, :1].argmin(axis=0)[None], axis=0)[0]
    estimate = _difference_of_means(mice)
    return Findings(standard_p, len(looks) * p, direction, events, estimate, np.full_like(p, np.nan))


def _as_impc(mice: Eligible, direction: int, tails: list[_Tail]) -> tuple[Floats, Floats, Floats]:
    """Fisher's test in each sex by its own limit, and in both by their pooled limit."""
    mutants, controls = np.zeros((2, mice.size, 3), np.int64)
    for sex, tail in enumerate(tails):
        limit = tail.limit(LIMITS[0])
        mutants[:, sex] = mice.mutant_sums(tail.mutant_values <= limit[mice.line])[:, sex]
        controls[:, sex] = tail.controls_beyond(limit) * (mice.n_controls[:, sex] > 0)
    has_one_sex = (mice.n_mutants == 0).any(axis=1)
    for counts in (mutants, controls):
        counts[has_one_sex, BOTH] = counts[has_one_sex, :BOTH].sum(axis=1)
    p = fisher_tests(
        np.stack([mutants, mice.n_mutants - mutants], axis=2),
        np.stack([controls, mice.n_controls - controls], axis=2),
    )
    in_excess = mutants * mice.n_controls >= controls * mice.n_mutants
    return p, np.where(in_excess, direction, -direction), mutants.astype(float)


def _calibrated(
    mice: Eligible, direction: int, tails: list[_Tail], one_in: int
) -> tuple[Floats, Floats, Floats]:
    """An excess of mutants beyond the limit of their own sex."""
    females, males = tails[FEMALE], tails[MALE]
    limits = np.stack([females.limit(one_in), males.limit(one_in)])
    first_male = np.full(mice.size, len(females.order))
    spans = [
        0 * first_male,
        females.reach(limits[FEMALE]),
        first_male,
        first_male + males.reach(limits[MALE]),
    ]
    is_beyond = females.mutant_values <= limits[mice.lines.mutants.sex, mice.line]
    event = Event(np.r_[females.order, males.order], np.stack(spans, axis=1), is_beyond)
    events = mice.mutant_sums(is_beyond)
    p = score_event(mice, event, wanted=events[:, BOTH] > 0).excess_p
    return np.where(events > 0, p, 1.0), np.full_like(p, direction), events


def _difference_of_means(mice: Eligible) -> Floats:
    """In each sex, and averaged over those tested."""
    controls = mice.controls
    totals = np.bincount(controls.sex, controls.value, minlength=2)
    remaining = totals - mice.left_out_sums(controls.value[mice.lines.left_out])[:, :BOTH]
    means = (mice.mutant_sums(mice.lines.mutants.value) / mice.n_mutants)[:, :BOTH]
    by_sex = means - remaining / mice.n_controls[:, :BOTH]
    return np.column_stack([by_sex, np.nanmean(by_sex, axis=1)])
