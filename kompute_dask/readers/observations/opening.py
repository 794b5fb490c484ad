"""Open all inputs together and plan how to read each, or ask at once about all that is in doubt."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import ReadSettings
from kompute_dask.config.shell import shell_words
from kompute_dask.errors import InputError
from kompute_dask.readers.observations import cell_doubts, identities, joining, sheets, words
from kompute_dask.readers.observations.doubts import Doubt, answered, question
from kompute_dask.readers.observations.first_plan import ONLY_GROUPS, first_plan
from kompute_dask.readers.observations.joining import Planned
from kompute_dask.readers.observations.plan import COVARIATE, GROUP, ID, IGNORE, is_impc
from kompute_dask.readers.observations.planner import Planner, is_export
from kompute_dask.readers.observations.profile import SampledRows, TableProfile
from kompute_dask.readers.observations.questions import Questions, shared_measurements
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.statements import Statements, missing_column, unknown_header
from kompute_dask.readers.observations.vocabulary import header_is
from kompute_dask.readers.tables import InputFile, Table, cells
from kompute_dask.readers.tables.excel import ExcelTable
from kompute_dask.readers.tables.held import filled_down, sources_of, with_columns
from kompute_dask.readers.tables.lazy import Compute, LazyTable
from kompute_dask.storage.retry import retrying

# Of a Parquet file in an object store, little but the footer is read, so the time goes on waiting.
_OPENING_THREADS, _WAITING_THREADS = 4, 32
_MOST_ROUNDS = 6


@dataclass
class Inputs:
    stated: Statements
    readers: list[ObservationReader] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    plans: list[Planned] = field(default_factory=list)  # also of keys, which have no reader


def open_inputs(
    sources: Sequence[Any], settings: ReadSettings, compute: Compute, needs_groups: bool
) -> Inputs:
    """Open files and DataFrames, or raise `OpenQuestion`.

    An answer can bring further doubts to light, so the likeliest answers are tried until none is left.
    """
    inputs = _Opening(settings, compute, needs_groups).open(sources)
    doubts, new = list(inputs.doubts), inputs.doubts
    for _ in range(_MOST_ROUNDS):
        if not any(doubt.answers for doubt in new):
            break
        settings = answered(settings, new)
        try:
            found = _Opening(settings, compute, needs_groups).open(sources).doubts
        except InputError as error:
            found = [Doubt(str(error))]
        doubts += (new := [doubt for doubt in found if doubt.text not in (old.text for old in doubts)])
    if doubts:
        raise question(doubts)
    return inputs


class _Opening:
    def __init__(self, settings: ReadSettings, compute: Compute, needs_groups: bool) -> None:
        self.settings, self.compute, self.needs_groups = settings, compute, needs_groups
        self.stated = Statements.of(settings)
        self.found = Inputs(self.stated)
        self._is_alone = True

    def open(self, sources: Sequence[Any]) -> Inputs:
        is_waiting = all(
            isinstance(file, InputFile) and file.etag and file.suffix == ".parquet" for file in sources
        )
        with ThreadPoolExecutor(_WAITING_THREADS if is_waiting else _OPENING_THREADS) as threads:
            opened = [table for tables in threads.map(self._tables, sources) for table in tables]
            self._is_alone = len(opened) == 1
            tables = self._joined(self._with_sources(list(threads.map(self._planned, opened))))
            self.stated.require_columns([table for table, _ in tables])
            samples = list(threads.map(self._sampled, tables, range(len(tables))))
        whole = SampledRows()
        for sample in samples:
            whole.merge(sample)
        self._finish(tables, TableProfile(whole), [sample.n_rows for sample in samples])
        self.found.warnings = list(dict.fromkeys(self.found.warnings))
        # Files of one layout raise the same doubts.
        self.found.doubts = list(
            {tuple(doubt.answers) or doubt.text: doubt for doubt in self.found.doubts}.values()
        )
        return self.found

    def _tables(self, source: Any) -> Sequence[Table]:
        name = source.name if isinstance(source, InputFile) else ""
        return retrying(
            lambda: sheets.open_tables(source, self.settings, self.stated.headers, self.compute), name
        )

    def _planned(self, table: Table) -> Planned:
        def attempt() -> Planned:
            own = table
            if not is_impc(own):
                blanks = (own.find(name) for name in rejoined(self.settings.fill_down, own.columns))
                if chosen := [at for at in blanks if at is not None]:
                    own = filled_down(own, chosen)
                own = sheets.upright(own, self._subject(own), self.settings.control_genotype)
            return self._first_plan(own)

        return retrying(attempt, table.name)

    def _first_plan(self, table: Table, found: Planned | None = None) -> Planned:
        plan = self.stated.plan(table)
        plan = plan.adding(use for use in found.plan.of(ID) if plan.is_open(ID)) if found else plan
        return Planned(table, first_plan(table, plan, bool(self.settings.control_genotype)))

    def _subject(self, table: Table) -> str:
        """The name of values whose headers give none."""
        kind, name = sheets.origin(table)
        name = words.without_sex(name) if kind == "Sheet" or not self._is_alone else ""
        return (
            name if name and not header_is(name, "unnamed_sheet") and not words.is_genotype(name) else "Value"
        )

    def _with_sources(self, tables: list[Planned]) -> list[Planned]:
        """Pass over sheets that hold no mice. Where a sheet's or file's name is needed, make it a column."""
        labs = iter(joining.with_key_ids([own for own in tables if _is_joinable(own)]))
        tables = [next(labs) if _is_joinable(own) else own for own in tables]
        tables = [own for own in tables if self._holds_mice(own, tables)]
        of_mice = [own for own in tables if not own.plan.is_about_lines]
        names = [sheets.origin(own.table)[1] for own in of_mice]
        are_groups = not any(own.plan.has_groups for own in of_mice) and all(
            map(words.is_genotype, map(words.without_sex, names))
        )
        are_sexes = not any("sex" in own.plan.roles for own in of_mice) and all(
            words.read_sex(name) >= 0 for name in names
        )
        stated = set(map(cells.fold, self.stated.headers))

        def with_source(own: Planned) -> Planned:
            kind, name = sheets.origin(own.table)
            is_wanted = kind.casefold() in stated or ((are_groups or are_sexes) and len(of_mice) > 1)
            if not is_wanted or own.plan.is_about_lines or own.table.find(kind) is not None:
                return own
            return self._first_plan(with_columns(own.table, {kind: pa.repeat(name, len(own.block))}), own)

        return list(map(with_source, tables))

    def _holds_mice(self, own: Planned, tables: Sequence[Planned]) -> bool:
        sheet = _sheet(own.table)
        if not sheet or not sheet.has_neighbours or self.settings.sheet or own.plan.is_about_lines:
            return True

        def rank(other: Planned) -> int:
            theirs = _sheet(other.table)
            if not theirs or theirs.file != sheet.file or not theirs.is_table:
                return 0
            return 3 if ID in other.plan.roles else 2 if other.plan.has_groups else 1

        best = max(map(rank, tables))
        if rank(own) < best:
            self.found.warnings.append(
                f"{sheet.name} is not read, as it names no {'mice' if best == 3 else 'genotypes'}."
            )
        return rank(own) == best

    def _joined(self, tables: list[Planned]) -> list[Planned]:
        def is_named(own: Planned) -> bool:
            return _is_joinable(own) and ID in own.plan.roles and own.has_rows

        def again(own: Planned, joined: Planned) -> Planned:
            return own if joined is own else self._first_plan(joined.table, own)

        def sure(own: Planned) -> Planned:
            """A column named `Group` is the genotype only if no key gives one."""
            is_weak = any(use.rule == ONLY_GROUPS for use in own.plan.uses)
            return own._replace(plan=own.plan.without("genotype", GROUP)) if is_weak else own

        keys = [own for own in tables if own.plan.has_groups and is_named(own)]
        firm = [key for key in keys if sure(key) is key]
        for at, whole in enumerate(tables if keys else ()):
            own = sure(whole) if firm else whole
            if not (own.plan.has_groups and "sex" in own.plan.roles) and is_named(own):
                others = [key for key in firm or keys if not own.plan.has_groups or "sex" in key.plan.roles]
                joined = joining.with_key(own, others, self.found.warnings)
                tables[at] = whole if joined is own else again(own, joined)
        named = [at for at, own in enumerate(tables) if is_named(own)]
        for at, weighed in zip(named, joining.with_weights([tables[at] for at in named]), strict=True):
            tables[at] = again(tables[at], weighed)
        return tables

    def _sampled(self, own: Planned, number: int) -> SampledRows:
        return retrying(lambda: SampledRows.of(*own, self.settings, number), own.table.name)

    def _finish(self, tables: list[Planned], survey: TableProfile, sizes: list[int]) -> None:
        everyone = [Planner(*own, survey, self._subject(own.table)) for own in tables]
        planners = [planner for planner in everyone if not planner.plan.is_about_lines]

        def current() -> list[Planned]:
            return [Planned(planner.table, planner.plan) for planner in planners]

        cohorts = identities.find_cohorts(current(), survey)
        are_reused = identities.renumber_mice(survey, cohorts)
        for planner in planners:
            planner.plan_design()
        if are_reused:
            plans, warning = identities.tell_mice_apart(current(), survey, cohorts)
            self.found.warnings.append(warning)
            for planner, plan in zip(planners, plans, strict=True):
                planner.plan = plan
        everywhere = set.intersection(*({*map(cells.fold, p.table.columns)} for p in planners or everyone))
        for planner in planners:
            planner.plan_columns(everywhere)
        lenders = {id(origin) for planner in planners for origin in sources_of(planner.table)[1:]}
        for planner, n_rows in zip(everyone, sizes, strict=True):
            self.found.plans.append(Planned(planner.table, planner.plan))
            is_key = id(sources_of(planner.table)[0]) in lenders
            if planner.plan.measurements != {} or not is_key:
                self.found.readers.append(
                    ObservationReader(
                        planner.table, len(self.found.readers), self.settings, planner.plan, n_rows
                    )
                )
        read = {id(reader.table): reader for reader in self.found.readers}
        self._ask([planner for planner in planners if id(planner.table) in read], read, survey)
        self.found.doubts += identities.recurring_ids(current(), survey)
        self.found.warnings += _untyped(survey)

    def _ask(
        self, planners: list[Planner], readers: dict[int, ObservationReader], survey: TableProfile
    ) -> None:
        doubts = self.found.doubts
        for planner in planners:
            reader, table = readers[id(planner.table)], planner.table
            questions = Questions(planner, self.settings)
            doubts += (of_design := questions.doubts(self.needs_groups))
            if not of_design:
                self._require_columns(reader, planners)
            self.found.warnings += questions.warnings()
            if is_impc(table) or isinstance(table, LazyTable) or not (block := planner.first_rows.block):
                continue
            doubts += [
                *cell_doubts.unreadable_cells(reader, block),
                *cell_doubts.missing_codes(reader, survey),
            ]
            if (midnights := cell_doubts.local_midnights(reader, block)) and is_export(table):
                option = shell_words(midnights.answers[0].arguments)
                self.found.warnings.append(
                    f"{midnights.text} As at the IMPC, the days are as written; {option} moves them."
                )
            elif midnights:
                doubts.append(midnights)
        doubts += shared_measurements(planners)

    def _require_columns(self, reader: ObservationReader, planners: Sequence[Planner]) -> None:
        table, plan = reader.table, reader.plan
        if plan.is_open("sex") and (is_impc(table) or any("sex" in other.plan.roles for other in planners)):
            raise missing_column(table, "sex")
        if self.needs_groups and not plan.has_groups:
            role = "biological_sample_group" if plan.is_long else "genotype"
            raise missing_column(table, role, " to tell the controls from the mutants")
        for other in planners:
            for use in other.plan.of(COVARIATE):
                if table.find(other.table.columns[use.column]) is None:
                    raise unknown_header(table, other.table.columns[use.column], "--covariates")
        if (
            reader.n_rows
            and plan.measurements == {}
            and not any(other.plan.measurements for other in planners if plan.is_stated("measurement"))
        ):
            untested = [f"{table.columns[use.column]!r}: {use.rule}" for use in plan.of(IGNORE)]
            raise InputError(
                f"{table.name} has no column 'data_point', nor any column of measurements"
                f"{' (' + '; '.join(untested[:8]) + ')' if untested else ''}. "
                "Name the columns to analyse with --measurements."
            )


def _is_joinable(own: Planned) -> bool:
    return not (own.plan.is_about_lines or is_impc(own.table) or isinstance(own.table, LazyTable))


def _sheet(table: Table) -> ExcelTable | None:
    first = sources_of(table)[0]
    return first if isinstance(first, ExcelTable) else None


def _untyped(survey: TableProfile) -> Iterator[str]:
    labels = survey.labels(":genotype")
    is_untyped = cells.matches(labels, words.is_untyped) & (survey.lines < 0)
    if is_untyped.any():
        listed = " or ".join(map(repr, sorted(set(labels.filter(is_untyped).to_pylist()))[:4]))
        n_mice = len(set(survey.mice[is_untyped].tolist()))
        yield f"{n_mice:,} mice have the genotype {listed}. They count as never typed, and are set aside."
