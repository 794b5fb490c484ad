"""Explain why a design is too small to reach significance."""

import numpy as np

from kompute_dask.report.wording import Row, p_text, parameter_name, printable
from kompute_dask.storage.lines import LINE_KEY, series_mice
from kompute_dask.storage.schemas.series import SERIES_KEY, read_series
from kompute_dask.storage.stored_run import StoredRun


def why_it_cannot_tell(run: StoredRun, result: Row) -> list[str]:
    """Sentences that say what keeps this result from a smaller p-value."""
    name, least = printable(parameter_name(result), 40), p_text(result["least_possible_p"])
    reasons = [
        f"{name} has p = {p_text(result['p_value'])}, and even an enormous effect would get only {least}."
    ]
    if _shares_no_day(run, result):
        reasons.append(
            "Its mutants and controls share no test day or batch, so day and genotype cannot be told apart. "
            "Test both together."
        )
    return reasons


def _shares_no_day(run: StoredRun, result: Row) -> bool:
    key = tuple(result[name] for name in SERIES_KEY)
    entry = next(entry for entry in run.catalog() if entry.key == key)
    mice = series_mice(read_series(run.store, entry), is_categorical=False)
    line = mice.line_names.select(LINE_KEY).to_pylist().index({name: result[name] for name in LINE_KEY})
    return not np.isin(mice.subset(np.array([line])).mutants.day, mice.controls.day).any()
