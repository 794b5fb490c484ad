"""One comparison's controls, and their events, counted by day."""

from typing import NamedTuple

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.compiled import inner_kernel

OBSERVED, EXPECTED, MICE = range(3)


class Tally(NamedTuple):
    """A control is named by its place in the event's order; its cell is 2 × its day's number + its sex."""

    everyone: Floats  # controls in each cell
    cell: Integers
    spans: Integers
    left_out: Integers
    left_out_start: Integers
    n_controls: Integers


@inner_kernel
def count_days(tally: Tally, i: int, sums: Floats, by_sex: Floats) -> None:
    """Fill comparison i's day x (OBSERVED, EXPECTED, MICE), and the rates by sex behind EXPECTED."""
    for day in range(len(sums)):
        sums[day, OBSERVED] = 0.0
    by_sex[0] = by_sex[1] = 0.0
    a, b, c, d = tally.spans[i, 0], tally.spans[i, 1], tally.spans[i, 2], tally.spans[i, 3]
    for first, end in ((a, b), (c, d)):
        for control in range(first, end):
            day, sex = divmod(tally.cell[control], 2)
            if tally.n_controls[i, sex]:
                sums[day, OBSERVED] += 1
                by_sex[sex] += 1
    left_out = tally.left_out[tally.left_out_start[i] : tally.left_out_start[i + 1]]
    for control in left_out:
        if a <= control < b or c <= control < d:
            day, sex = divmod(tally.cell[control], 2)
            sums[day, OBSERVED] -= 1
            by_sex[sex] -= 1

    for sex in range(2):
        # As in Fisher's test, the controls are allowed one event more than they had.
        extra = 0.5 if tally.n_controls[i, 1 - sex] else 1.0
        by_sex[sex] = (by_sex[sex] + extra) / (tally.n_controls[i, sex] + 2 * extra)
    for day in range(len(sums)):
        females = tally.everyone[2 * day] if tally.n_controls[i, 0] else 0.0
        males = tally.everyone[2 * day + 1] if tally.n_controls[i, 1] else 0.0
        sums[day, EXPECTED], sums[day, MICE] = females * by_sex[0] + males * by_sex[1], females + males
    for control in left_out:
        day, sex = divmod(tally.cell[control], 2)
        sums[day, EXPECTED] -= by_sex[sex]
        sums[day, MICE] -= 1
