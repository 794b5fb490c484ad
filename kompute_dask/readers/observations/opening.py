"""Open all inputs together, plan how to read each, and collect the warnings about them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.observations import breeding, design, identities, words
from kompute_dask.readers.observations.identities import role_keys
from kompute_dask.readers.observations.layout import (
    ReadPlan,
    choose_measurements,
    free_columns,
    lay_out,
    open_columns,
)
from kompute_dask.readers.observations.measurements import Judge
from kompute_dask.readers.observations.pivots import is_pivoted
from kompute_dask.readers.observations.profile import SampledRows, TableProfile
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.roles import (
    EXPECTED_NAMES,
    find_roles,
    is_impc,
    is_long,
    report_roles,
    stated_columns,
)
from kompute_dask.readers.observations.warnings import column_warnings
from kompute_dask.readers.tables import InputFile, Table, cells, open_table
from kompute_dask.readers.tables.lazy import Compute, LazyTable, is_lazy
from kompute_dask.storage.retry import retrying

_OPENING_THREADS = 4


@dataclass
class Inputs:
    readers: list[ObservationReader]
    warnings: list[str]
    repeats_differ_in: list[str]  # unused columns in which the rows of one mouse and parameter differ


def open_inputs(sources: Sequence[Any], settings: ReadSettings, compute: Compute) -> Inputs:
    """Open files and DataFrames. A lab's table is read through once, to tell what its columns are."""

    def inspect(source: Any) -> tuple[Table, ReadPlan, SampledRows]:
        name = source.name if isinstance(source, InputFile) else ""
        return retrying(lambda: _inspect(_open(source, settings, compute), settings), name)

    readers, whole = [], SampledRows()
    with ThreadPoolExecutor(_OPENING_THREADS) as threads:
        for number, (table, layout, sample) in enumerate(threads.map(inspect, sources)):
            readers.append(ObservationReader(table, number, settings, layout, sample.n_rows))
            whole.merge(sample)
    survey = TableProfile(whole)
    of_mice = [reader for reader in readers if not reader.layout.is_about_lines]
    cohorts = identities.find_cohorts(of_mice, survey)
    reused = identities.renumber_mice(survey, cohorts)
    for reader in of_mice:
        reader.layout = lay_out(reader.table, reader.roles, survey, settings)
    warnings = [identities.tell_mice_apart(of_mice, survey, cohorts)] if reused else []
    unsure = list(identities.id_warnings(of_mice, survey))
    warnings += [*unsure, *_untyped(survey)]
    judge = Judge(survey, role_keys(of_mice, "date_of_experiment", "batch"), role_keys(of_mice, "time"))
    for reader in of_mice:
        if not is_long(reader.roles):
            choose_measurements(reader.table, reader.layout, judge, settings)
            _require_measurements(reader)
    unlike = list({tuple(reader.table.columns): reader for reader in of_mice}.values())
    warnings += [warning for reader in unlike for warning in column_warnings(reader, survey)]
    return Inputs(readers, list(dict.fromkeys(warnings)), [] if unsure else _telling_columns(unlike, survey))


def _open(source: Any, settings: ReadSettings, compute: Compute) -> Table:
    if isinstance(source, InputFile):
        named = (*stated_columns(settings).values(), *settings.measurements, *settings.covariates)
        return open_export(source, settings, {*EXPECTED_NAMES, *breeding.REPORT_HEADERS, *named} - {""})
    return LazyTable(source, settings, compute) if is_lazy(source) else open_table(source, settings)


def _inspect(table: Table, settings: ReadSettings) -> tuple[Table, ReadPlan, SampledRows]:
    """Give the columns the roles that their headers settle, and sample the cells of the others."""
    if breeding.is_report(table):
        return table, ReadPlan(report_roles(table), is_about_lines=True, is_report=True), SampledRows()
    is_incomplete = None in map(table.find, ("sex", "biological_sample_group")) or settings.covariates
    if (is_incomplete or table.find("data_point", "category") is None) and breeding.is_about_lines(table):
        roles = find_roles(table, settings.model_copy(update={"covariates": ()}), is_about_lines=True)
        return table, ReadPlan(roles, is_about_lines=True), SampledRows()
    roles = find_roles(table, settings, is_wide=is_pivoted(table, settings))
    columns = list(dict.fromkeys(open_columns(table, roles, settings)))
    is_plain = is_long(roles) and is_impc(table) and not columns and "external_sample_id" in roles
    return (
        table,
        ReadPlan(roles),
        SampledRows() if is_plain else SampledRows.of(table, roles, columns, settings),
    )


def _untyped(survey: TableProfile) -> Iterator[str]:
    labels = survey.labels(":genotype")
    is_untyped = cells.matches(labels, words.is_untyped) & (survey.lines < 0)
    if is_untyped.any():
        listed = " or ".join(map(repr, sorted(set(labels.filter(is_untyped).to_pylist()))[:4]))
        n_mice = len(set(survey.mice[is_untyped].tolist()))
        yield f"{n_mice:,} mice have the genotype {listed}. They count as never typed, and are set aside."


def _require_measurements(reader: ObservationReader) -> None:
    if reader.n_rows and not reader.layout.measurements:
        untested = [f"{reader.table.columns[at]!r}: {why}" for at, why in reader.layout.untested.items()]
        raise InputError(
            f"{reader.table.name} has no column 'data_point', nor any column of measurements"
            f"{' (' + '; '.join(untested[:8]) + ')' if untested else ''}. "
            "Name the columns to analyse with --measurements."
        )


def _telling_columns(readers: Sequence[ObservationReader], survey: TableProfile) -> list[str]:
    if not survey.n_rows:
        return []
    moment = design.joined(survey.mice, survey.series, *map(survey.codes, role_keys(readers, "time")))
    if moment.max() + 1 == survey.n_rows:
        return []
    found = {
        header: survey.codes(cells.fold(header))
        for reader in readers
        for at, header, _ in free_columns(reader.table, reader.layout, survey)
        if at not in (reader.layout.measurements or ())
    }
    differing = [header for header, values in found.items() if design.n_values(moment, values).max() > 1]
    return sorted(differing, key=lambda header: found[header].max())
