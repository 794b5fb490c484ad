import numpy as np
import pytest

from kompute_dask.steps.comparisons.slices import LONGEST_UNIT_SECONDS, plan_slices, unit_seconds
from kompute_dask.storage.schemas.series import SeriesEntry


def catalog(lines):
    blank = SeriesEntry(*[0] * len(SeriesEntry._fields))._replace(
        method="mixed_model", n_controls=2665, n_days=376
    )
    return [blank._replace(series_id=i, n_lines=int(n), n_mutants=12 * int(n)) for i, n in enumerate(lines)]


@pytest.mark.parametrize("repeats", [1, 5, 3000])
def test_every_analysis_is_planned_once_in_units_of_bounded_cost(repeats):
    entries = catalog(np.random.default_rng(repeats).pareto(1, 300).clip(max=900))
    units = plan_slices(entries, lambda entry: entry.n_lines * repeats)
    planned = dict.fromkeys(range(300), 0)
    for series_slice in (series_slice for unit in units for series_slice in unit):
        assert (
            series_slice.analyses.start == planned[series_slice.entry.series_id] < series_slice.analyses.stop
        )
        planned[series_slice.entry.series_id] = series_slice.analyses.stop
    assert list(planned.values()) == [entry.n_lines * repeats for entry in entries]
    assert max(map(unit_seconds, units)) <= 2 * LONGEST_UNIT_SECONDS


@pytest.mark.parametrize(
    ("lines", "repeats", "fewest", "most"),
    [
        ([805] * 40, 1, 10, 80),
        ([805] * 40, 84, 250, 400),
        ([60] * 50_000, 1, 500, 1400),
        ([1], 100_000, 20, 80),
    ],
)
def test_the_number_of_units_suits_the_job(lines, repeats, fewest, most):
    assert fewest <= len(plan_slices(catalog(lines), lambda entry: entry.n_lines * repeats)) <= most
