"""Warn of columns that may matter to the analysis: a second body weight, a confounder, or ticks."""

from collections.abc import Iterator

from kompute_dask.readers.observations import categories, design, headers
from kompute_dask.readers.observations.evidence import Evidence
from kompute_dask.readers.observations.layout import free_columns, possible_weights
from kompute_dask.readers.observations.measurements import CONDITIONS, Untested, why_untested_at_sight
from kompute_dask.readers.observations.profile import TableProfile, column_key
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.roles import stated_columns
from kompute_dask.readers.observations.schema import Kind


def column_warnings(reader: ObservationReader, survey: TableProfile) -> Iterator[str]:
    table, layout = reader.table, reader.layout
    is_open = "weight" not in layout.roles and "weight" not in stated_columns(reader.settings)
    if is_open and (weights := possible_weights(table, layout, survey)):
        yield (
            f"{' and '.join(repr(table.columns[at]) for at in weights[:4])} may each be the body weight, so "
            "none is adjusted for. Choose one with --column weight=HEADER."
        )
    for at in layout.covariates if survey.n_rows else ():
        is_known = survey.codes(column_key(table, at)) >= 0
        for group, rows in (
            ("mutant", survey.lines > design.CONTROLS),
            ("control", survey.lines == design.CONTROLS),
        ):
            if rows.any() and is_known.any() and not is_known[rows].any():
                yield (
                    f"Column {table.columns[at]!r} is blank for every {group}, so it cannot be adjusted for. "
                    "Fill it in, or leave it out of --covariates."
                )
    for at, header, seen in free_columns(table, layout, survey) if survey.n_rows else ():
        if _is_tick(header, seen, survey.n_rows) and (
            at in (layout.measurements or ()) or layout.untested.get(at) == Untested.CONSTANT
        ):
            yield (
                f"Column {header!r} has one value in {seen.n_words + seen.n_numbers:,} of "
                f"{survey.n_rows:,} rows and is blank in the others. Blanks are taken as missing, so there "
                "is nothing to compare. If a blank means no, fill the blanks with "
                f"{'0' if seen.n_numbers else 'N'} to have it tested."
            )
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


def _is_tick(header: str, seen: Evidence, n_rows: int) -> bool:
    """Whether the column has one mark, such as Y or 1, for some mice and nothing for the rest."""
    is_mark = seen.n_distinct == 1 and (seen.n_words > 0 or seen.low == 1)
    is_description = headers.is_condition(header) or headers.is_label(header)
    return is_mark and seen.n_words + seen.n_numbers < n_rows and not is_description


def _confounding(header: str, is_tested: bool, reason: Untested | None) -> str:
    option = f'--covariates "{header}"' if " " in header else f"--covariates {header}"
    if is_tested:
        advice = f"is tested as a phenotype. If it is a condition of the test, give {option} instead."
    else:
        advice = f"is not used, so its effect may be taken for the gene's. To adjust for it, give {option}."
    if reason == Untested.GENOTYPE:
        advice += " If it is a phenotype, name it in --measurements."
    return f"Column {header!r} differs sharply between mutants and controls, and {advice}"
