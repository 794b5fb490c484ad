"""Detect an IMPC download that was pivoted to a row per mouse but kept its column of parameters."""

import numpy as np

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import ReadSettings
from kompute_dask.readers.observations import design
from kompute_dask.readers.observations.measurements import why_untested_at_sight
from kompute_dask.readers.observations.profile import SampledRows, TableProfile, column_key
from kompute_dask.readers.observations.roles import find_roles, stated_columns
from kompute_dask.readers.tables import Table


def is_pivoted(table: Table, settings: ReadSettings) -> bool:
    """Whether a table that names parameters is wide. If not, and it has no values, it is refused later."""
    parameter, stated = table.find("parameter_stable_id", "parameter_name"), stated_columns(settings)
    if parameter is None or stated.get("data_point") or stated.get("category"):
        return False
    values = table.find("data_point", "value")
    if measurements := rejoined(settings.measurements, table.columns):
        return all(table.find(header) not in (None, values) for header in measurements)
    if values is not None or table.find("sex", "gender") is None or _has_categories(table):
        return False
    roles = find_roles(table, settings, is_wide=True)
    columns = [at for at, header in enumerate(table.columns) if header and at not in roles.values()]
    survey = TableProfile(SampledRows.of(table, roles, columns, settings))
    keys = {at: column_key(table, at) for at in columns if at != parameter}
    measured = [
        key for at, key in keys.items() if not why_untested_at_sight(table.columns[at], survey.evidence[key])
    ]
    parameters = survey.codes(column_key(table, parameter))
    if len(np.unique(parameters)) == 1:
        return bool(measured)
    # One column of values for several parameters is a long table, whatever the column is called.
    is_varied = (
        design.varies_within_mice(survey.codes(key), survey.mice, 0 * parameters) for key in measured
    )
    return bool(survey.n_rows) and len(measured) > 1 and not any(is_varied)


def _has_categories(table: Table) -> bool:
    at = table.find("category")
    return at is not None and any(batch.labels(at).null_count < len(batch) for batch in table.batches([at]))
