"""Opening the inputs together: their layouts, and what the user should hear about them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.observations import categories, design, headers
from kompute_dask.readers.observations.layout import (
    choose_measurements,
    free_columns,
    lay_out,
    open_columns,
    possible_weights,
)
from kompute_dask.readers.observations.measurements import CONDITIONS, Judge, Untested, why_untested_at_sight
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.roles import (
    EXPECTED_NAMES,
    find_roles,
    is_impc,
    is_long,
    stated_columns,
)
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.survey import Sample, Survey, column_key
from kompute_dask.readers.tables import InputFile, Table, cells, open_table
from kompute_dask.storage.retry import retrying

if TYPE_CHECKING:
    import pandas as pd

_OPENING_THREADS = 4


@dataclass
class Inputs:
    readers: list[ObservationReader]
    warnings: list[str]
    repeats_differ_in: list[str]  # unused columns in which the rows of one mouse and parameter differ


def open_inputs(sources: "Sequence[InputFile | pd.DataFrame]", settings: ReadSettings) -> Inputs:
    """A lab's table is read through once, to tell what its columns are."""
    expected = {*EXPECTED_NAMES, *stated_columns(settings).values(), *settings.measurements} - {""}

    def inspect(source: "InputFile | pd.DataFrame") -> tuple[Table, dict[str, int], Sample]:
        table = open_table(source, settings, expected)
        roles = find_roles(table, settings)
        columns = list(dict.fromkeys(open_columns(table, roles, settings)))
        is_plain = is_long(roles) and is_impc(table) and not columns
        return table, roles, Sample() if is_plain else Sample.of(table, roles, columns, settings)

    def inspect_patiently(source: "InputFile | pd.DataFrame") -> tuple[Table, dict[str, int], Sample]:
        return retrying(lambda: inspect(source), source.name if isinstance(source, InputFile) else "")

    opened, whole = [], Sample()
    with ThreadPoolExecutor(_OPENING_THREADS) as threads:
        for table, roles, sample in threads.map(inspect_patiently, sources):
            opened.append((table, roles, sample.n_rows))
            whole.merge(sample)
    survey = Survey(whole)
    reused = _reused_ids(survey)
    readers = [
        ObservationReader(table, number, settings, lay_out(table, roles, survey, settings), n_rows)
        for number, (table, roles, n_rows) in enumerate(opened)
    ]
    warnings = []
    if reused:
        warnings.append(_tell_mice_apart(readers, survey))
    judge = Judge(survey, _keys(readers, "date_of_experiment", "batch"))
    for reader in readers:
        if not is_long(reader.layout.roles):
            choose_measurements(reader.table, reader.layout, judge, settings)
            _require_measurements(reader)
    unlike = list({tuple(reader.table.columns): reader for reader in readers}.values())
    warnings += [warning for reader in unlike for warning in _doubts(reader, survey)]
    return Inputs(readers, list(dict.fromkeys(warnings)), _telling_columns(unlike, survey))


def _keys(readers: Sequence[ObservationReader], *roles: str) -> list[str]:
    found = ((reader.table, reader.layout.roles.get(role)) for reader in readers for role in roles)
    return sorted({column_key(table, at) for table, at in found if at is not None})


def _reused_ids(survey: Survey) -> bool:
    """If each group numbers its mice anew, the survey's mice become those of id, line, sex and litter."""
    identities = design.joined(survey.lines, survey.sexes, survey.codes(":litter"))
    is_known = (survey.lines >= 0) & (survey.sexes >= 0)
    mice, lines = survey.mice[is_known], survey.lines[is_known]
    if not design.ids_are_reused(mice, identities[is_known], lines > design.CONTROLS):
        return False
    survey.mice = design.joined(survey.mice, identities)
    return True


def _tell_mice_apart(readers: Sequence[ObservationReader], survey: Survey) -> str:
    moment = design.joined(survey.mice, survey.series, *map(survey.codes, _keys(readers, "time")))
    cages = [key for key in survey.evidence if headers.is_cage(key)]
    cages = [key for key in cages if design.n_values(moment, survey.codes(key)).max() > 1]
    survey.mice = design.joined(survey.mice, *map(survey.codes, cages))
    for reader in readers:
        names = reader.table.columns
        reader.layout.id_scope = tuple(at for at, name in enumerate(names) if cells.fold(name) in cages)
    return (
        "The same ids are reused for mice of different groups, so a mouse is taken to be an id within its "
        f"line, sex{', cage' if cages else ''} and litter. If they are the same mice, correct the table."
    )


def _require_measurements(reader: ObservationReader) -> None:
    if reader.n_mice and not reader.layout.measurements:
        untested = [f"{reader.table.columns[at]!r}: {why}" for at, why in reader.layout.untested.items()]
        raise InputError(
            f"{reader.table.name} has no column 'data_point', nor any column of measurements"
            f"{' (' + '; '.join(untested[:8]) + ')' if untested else ''}. "
            "Name the columns to analyse with --measurements."
        )


def _doubts(reader: ObservationReader, survey: Survey) -> Iterator[str]:
    table, layout = reader.table, reader.layout
    is_open = "weight" not in layout.roles and "weight" not in stated_columns(reader.settings)
    if is_open and (weights := possible_weights(table, layout, survey)):
        yield (
            f"{' and '.join(repr(table.columns[at]) for at in weights[:4])} may each be the body weight, so "
            "none is adjusted for. Choose one with --column weight=HEADER."
        )
    for at, header, seen in free_columns(table, layout, survey) if survey.n_rows else ():
        if at in (layout.measurements or ()):
            is_suspect = seen.kind == Kind.CATEGORICAL and not reader.settings.measurements
            is_suspect &= not (categories.are_findings(seen.words) or categories.may_be_findings(seen.words))
            is_suspect &= not headers.is_part_of_mouse(header)
        else:
            reason = layout.untested.get(at) or why_untested_at_sight(header, seen)
            is_suspect = reason in CONDITIONS or (reason is None and layout.measurements is None)
        if not is_suspect:
            continue
        values = survey.codes(column_key(table, at))
        if design.differs_sharply(values, seen.kind == Kind.NUMERIC, survey.mice, survey.lines):
            yield _confounding(header, at in (layout.measurements or ()), layout.untested.get(at))


def _confounding(header: str, is_tested: bool, reason: Untested | None) -> str:
    option = f'--covariates "{header}"' if " " in header else f"--covariates {header}"
    if is_tested:
        advice = f"is tested as a phenotype. If it is a condition of the test, give {option} instead."
    else:
        advice = f"is not used, so its effect may be taken for the gene's. To adjust for it, give {option}."
    if reason == Untested.GENOTYPE:
        advice += " If it is a phenotype, name it in --measurements."
    return f"Column {header!r} differs sharply between mutants and controls, and {advice}"


def _telling_columns(readers: Sequence[ObservationReader], survey: Survey) -> list[str]:
    if not survey.n_rows:
        return []
    moment = design.joined(survey.mice, survey.series, *map(survey.codes, _keys(readers, "time")))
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
