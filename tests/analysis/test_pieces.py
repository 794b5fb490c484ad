import numpy as np
import pytest

from kompute_dask.stages.comparisons.pieces import LONGEST_UNIT_SECONDS, plan_pieces, unit_seconds
from kompute_dask.storage.schemas.series import SeriesEntry


def catalog(lines):
    blank = SeriesEntry(*[0] * len(SeriesEntry._fields))._replace(
        method="mixed_model", n_controls=2665, n_days=376
    )
    return [blank._replace(series_id=i, n_lines=int(n), n_mutants=12 * int(n)) for i, n in enumerate(lines)]


@pytest.mark.parametrize("repeats", [1, 5, 3000])
def test_every_analysis_is_planned_once_in_units_of_bounded_cost(repeats):
    entries = catalog(np.random.default_rng(repeats).pareto(1, 300).clip(max=900))
    units = plan_pieces(entries, lambda entry: entry.n_lines * repeats)
    planned = dict.fromkeys(range(300), 0)
    for piece in (piece for unit in units for piece in unit):
        assert piece.analyses.start == planned[piece.entry.series_id] < piece.analyses.stop
        planned[piece.entry.series_id] = piece.analyses.stop
    assert list(planned.values()) == [entry.n_lines * repeats for entry in entries]
    assert max(map(unit_seconds, units)) <= 2 * LONGEST_UNIT_SECONDS


@pytest.mark.parametrize(
    ("lines", "repeats", "fewest", "most"),
    [
        ([805] * 40, 1, 20, 80),
        ([805] * 40, 84, 800, 1200),
        ([60] * 50_000, 1, 1000, 1400),
        ([1], 100_000, 20, 80),
    ],
)
def test_the_number_of_units_suits_the_job(lines, repeats, fewest, most):
    assert fewest <= len(plan_pieces(catalog(lines), lambda entry: entry.n_lines * repeats)) <= most
