"""Declare and read the ingested tables: a row per mouse and series, and the catalog of series."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from kompute_dask.methods import METHOD_NAMES
from kompute_dask.storage.schemas.schema import Column, TableSchema
from kompute_dask.storage.store import Store

MAX_SERIES_ROWS = 1_000_000
MAX_COURSE_POINTS = 5_000_000
METADATA_DIGEST = r"(^|, )[0-9a-f]{32}$"  # the part of a metadata group that is the IMPC's, and says nothing
FILE_ORDER_FOLDER = "work/file-order"

POINT = "point"  # the `summary` of a series that is one time of a course

_SUMMARY_ENDING = re.compile(
    r"(?: \(|_)(mean|slope|curvature|at[ _]-?[\d.]+(?:e[+-]\d+)?)\)?$", re.IGNORECASE
)
_TEXT = pa.string()
_SERIES_ID = Column("series_id", pa.int32(), "Number of the series, which joins `series` to `catalog`")

KEY_COLUMNS = (
    Column("phenotyping_center", _TEXT, "Centre that measured the mice"),
    Column("pipeline_stable_id", _TEXT, "Pipeline; its name where the input has no id"),
    Column("procedure_stable_id", _TEXT, "Procedure; its name where the input has no id"),
    Column("parameter_stable_id", _TEXT, "Parameter; its name where the input has no id"),
    Column("strain_accession_id", _TEXT, "Background strain; its name where the input has no id"),
    Column("metadata_group", _TEXT, "Equipment and conditions that split an analysis"),
    Column("life_stage_name", _TEXT, "Life stage"),
)
NAME_COLUMNS = (
    Column("pipeline_name", _TEXT, "Name of the pipeline"),
    Column("procedure_name", _TEXT, "Name of the procedure"),
    Column("parameter_name", _TEXT, "Name of the parameter"),
    Column("strain_name", _TEXT, "Name of the background strain"),
)
GENE_COLUMNS = (
    Column("gene_symbol", _TEXT, "Gene of the line; null for controls"),
    Column("gene_accession_id", _TEXT, "MGI id of the gene"),
    Column("allele_symbol", _TEXT, "Allele of the line"),
    Column("allele_accession_id", _TEXT, "MGI id of the allele"),
)
MOUSE_COLUMNS = (
    Column("mouse_id", _TEXT, "The centre's name for the mouse; null where the input has none"),
    Column("is_control", pa.bool_(), "Whether the mouse is a control"),
    Column("sex", pa.int8(), "0 for a female, 1 for a male; 0 for all where the input gives no sex"),
    Column(
        "day",
        pa.int32(),
        "Day of the test from 1970-01-01, or as `time_axis` says; null for an undated control",
    ),
    Column("value", pa.float64(), "The measurement; null for a categorical parameter"),
    Column("category", _TEXT, "The category; null for a numeric parameter"),
    Column("weight", pa.float64(), "Body weight, where known"),
    Column("colony_id", _TEXT, "Colony; null for a control of no known colony"),
    Column("zygosity", _TEXT, "Zygosity of a mutant; null for controls"),
    Column("litter", _TEXT, "Litter, where the input names it"),
    Column("cage", _TEXT, "Cage, where the input names it"),
    Column("age", pa.float64(), "Age at the test, where the input gives it or the date of birth"),
    Column("batch", _TEXT, "The batch's label, in a series without dates"),
    Column("covariates", pa.list_(_TEXT), "The mouse's value of each of `--covariates`; null without any"),
)
SERIES_KEY = tuple(column.name for column in KEY_COLUMNS)
SERIES_NAMES = tuple(column.name for column in NAME_COLUMNS)
GENE_NAMES = tuple(column.name for column in GENE_COLUMNS)

SERIES = TableSchema(
    "series",
    "The observations that were used: one row per mouse and series, in order of series and day.",
    (_SERIES_ID, *MOUSE_COLUMNS, *GENE_COLUMNS),
)
CATALOG = TableSchema(
    "catalog",
    "One row per series. A key column that the input lacks is an empty string.",
    (
        _SERIES_ID,
        *KEY_COLUMNS,
        *NAME_COLUMNS,
        Column("method", _TEXT, METHOD_NAMES),
        Column(
            "time_axis",
            _TEXT,
            "`dates`; `batches`, where `day` only numbers the labels in `batch`; or `none`, where it is 0",
        ),
        Column("is_body_weight", pa.bool_(), "Whether it is body weight, which is not adjusted for itself"),
        Column("n_controls", pa.int32(), "Controls with a date"),
        Column("n_undated_controls", pa.int32(), "Controls without one, which only `correlate` uses"),
        Column("n_mutants", pa.int32(), "Mutants"),
        Column("n_lines", pa.int32(), "Lines: pairs of colony and zygosity among the mutants"),
        Column("n_days", pa.int32(), "Days on which a mouse was tested"),
        Column("n_control_colonies", pa.int32(), "Known colonies among the controls with a date"),
        Column("path", _TEXT, "File that holds the series"),
        Column("row_group", pa.int32(), "Its Parquet row group"),
        Column("first_row", pa.int32(), "Its first row within that group"),
        Column(
            "summary", _TEXT, "`mean`, `slope`, `curvature` or `point`, where it summarises a time course"
        ),
        Column("curves_row_group", pa.int32(), "The row group of that course in the part of `curves`"),
        Column("course_points", pa.int32(), "For a `point`: how many points of its course are tested"),
    ),
)
FAULTY_DAYS = TableSchema(
    "faulty_days",
    "The days that the calibrated analysis leaves out: one row per series and day.",
    (
        _SERIES_ID,
        *KEY_COLUMNS,
        Column("parameter_name", _TEXT, "Name of the parameter"),
        Column("date", _TEXT, "The date or, in a series without dates, the batch"),
        Column("day", pa.int32(), "The same, as `day` of `series`"),
        Column("n_mutants", pa.int32(), "Mutants of that day, of all genes"),
        Column("n_controls", pa.int32(), "Controls of that day"),
        Column("n_genes", pa.int32(), "Genes tested that day"),
        Column("n_genes_moved", pa.int32(), "Those that moved together, and not so on their other days"),
        Column("z", pa.float64(), "The genes' mean distance from the neighbouring controls, in SDs by rank"),
        Column("control_z", pa.float64(), "The same for the day's controls; null without any"),
        Column(
            "evidence",
            _TEXT,
            "`parameter`; or `procedure`, where it moved less and another parameter of the procedure failed",
        ),
    ),
)
_TIME = Column("time", pa.float64(), "Position in the time course, in the input's unit")
CURVES = TableSchema(
    "curves",
    "The points of each time course, in order of course, mouse and time.",
    (
        Column("series_id", pa.int32(), "The series of the course's mean; its slope and curvature follow it"),
        *(c for c in MOUSE_COLUMNS if c.name in ("mouse_id", "is_control", "sex", "colony_id", "zygosity")),
        _TIME,
        Column("value", pa.float64(), "The measurement at that time"),
    ),
)
BREEDING = TableSchema(
    "breeding",
    "Viability and fertility as the input gives them: one row per line and verdict.",
    (
        *KEY_COLUMNS,
        *NAME_COLUMNS,
        Column("colony_id", _TEXT, "Colony of the line"),
        Column("zygosity", _TEXT, "Zygosity that the verdict is about"),
        *GENE_COLUMNS,
        Column("assay", _TEXT, "`viability` or `fertility`"),
        Column("sex", pa.int8(), "0 for females, 1 for males; null for both. The counts are of this sex"),
        Column("breeding_strategy", _TEXT, "The cross, mother first, such as `HetXHet`; null if not given"),
        Column("n_pups", pa.int32(), "Pups that were typed"),
        Column("n_wildtypes", pa.int32(), "Wild types among them"),
        Column("n_heterozygotes", pa.int32(), "Heterozygotes among them"),
        Column("n_homozygotes", pa.int32(), "Homozygotes among them"),
        Column("n_hemizygotes", pa.int32(), "Hemizygotes among them"),
        Column(
            "expected_share",
            pa.float64(),
            "Of homozygotes, by Mendel; null where the counts do not decide, as for a gene on the X",
        ),
        Column("call_method", _TEXT, "`curated` by the centre, or `computed` by the IMPC"),
        Column(
            "supplied_verdict", _TEXT, "`lethal`, `subviable`, `viable`, `infertile` or `fertile`, if given"
        ),
    ),
)
CONFLICTS = TableSchema(
    "conflicts",
    "Rows that give one mouse different data in one series.",
    (
        *KEY_COLUMNS,
        *MOUSE_COLUMNS,
        _TIME,
        Column(
            "resolution",
            _TEXT,
            "`averaged`; `set_aside` where the rows disagree on group, sex, line or category",
        ),
    ),
)
BAD_ROWS = TableSchema(
    "bad_rows",
    "With `--bad-rows set-aside`: the rows of the input that have a cell that cannot be read.",
    (
        Column("file", _TEXT, "The input"),
        Column("row", pa.int64(), "The row, as a spreadsheet numbers it; in Parquet, from 1"),
        Column("column", _TEXT, "The header of the first bad cell found in it"),
        Column("text", _TEXT, "The cell's first 60 characters"),
        Column("reason", _TEXT, "What is wrong, and how to mend it"),
    ),
)
FILE_ORDER = TableSchema(
    "file_order",
    "What depends on the order of the input, row for row with `series`.",
    (
        Column("position", pa.int64(), "Place of the mouse's first row; rises through the input"),
        Column("first_value", pa.float64(), "The value in that row; null if the mouse has no other"),
    ),
)


class SeriesEntry(NamedTuple):
    """A row of the catalog; see `CATALOG` for the meanings."""

    series_id: int
    phenotyping_center: str
    pipeline_stable_id: str
    procedure_stable_id: str
    parameter_stable_id: str
    strain_accession_id: str
    metadata_group: str
    life_stage_name: str
    pipeline_name: str | None
    procedure_name: str | None
    parameter_name: str | None
    strain_name: str | None
    method: str
    time_axis: str | None
    is_body_weight: bool | None
    n_controls: int
    n_undated_controls: int
    n_mutants: int
    n_lines: int
    n_days: int
    n_control_colonies: int
    path: str
    row_group: int
    first_row: int
    summary: str | None = None
    curves_row_group: int | None = None
    course_points: int | None = None
    faulty_days: tuple[int, ...] = ()  # `SeriesCatalog` fills these in from `faulty_days`
    has_sexes: bool = True

    @property
    def key(self) -> tuple[str, ...]:
        """The values of `SERIES_KEY`. Unlike `series_id`, they do not depend on what else was loaded."""
        return tuple(getattr(self, name) for name in SERIES_KEY)

    @property
    def is_dated(self) -> bool:
        return self.time_axis in (None, "dates")  # format 1 had only dates

    @property
    def adjusts_for_weight(self) -> bool:
        """Whether weight may be a covariate: not for body weight itself, which format 1 knew only by name."""
        name = re.sub(r"[\W_]", "", self.parameter_name or self.parameter_stable_id)
        return not self.is_body_weight and name.casefold() != "bodyweight"

    @property
    def n_rows(self) -> int:
        return self.n_controls + self.n_undated_controls + self.n_mutants


@dataclass(frozen=True)
class SeriesCatalog:
    """Every series of a run, in the order of its key and of the files."""

    table: pa.Table
    breeding_parts: tuple[str, ...] = ()  # the files of `breeding`; an input may have only these
    covariates: tuple[str, ...] = ()  # their headers, in the stored order; only `ingest` fills these in
    faulty_days: pa.Table = field(default_factory=FAULTY_DAYS.arrow.empty_table)
    has_sexes: bool = True  # whether the input gave any; likewise filled in by `ingest`

    @classmethod
    def load(cls, store: Store, files: Iterable[str]) -> "SeriesCatalog":
        """Open the catalog, given the paths that the ingest stage wrote."""
        paths = sorted(files)

        def read(schema: TableSchema) -> pa.Table:
            own = [path for path in paths if path.startswith(f"{schema.name}/")]
            parts = store.each(lambda path: schema.read(store, path), own)
            return pa.concat_tables([schema.arrow.empty_table(), *parts])

        breeding = tuple(path for path in paths if path.startswith(f"{BREEDING.name}/"))
        return cls(read(CATALOG), breeding, faulty_days=read(FAULTY_DAYS))

    def __len__(self) -> int:
        return self.table.num_rows

    def __iter__(self) -> Iterator[SeriesEntry]:
        days = defaultdict(list)
        for series_id, day in zip(
            *self.faulty_days.select(["series_id", "day"]).to_pydict().values(), strict=True
        ):
            days[series_id].append(day)
        for batch in self.table.to_batches():
            for row in zip(*batch.to_pydict().values(), strict=True):
                yield SeriesEntry._make((*row, tuple(days.get(row[0], ())), self.has_sexes))


def summary_names(identifier: str, name: str | None, summary: str) -> tuple[str, str | None]:
    """A summary's id and name: `IMPC_IPG_002_001_at_15`, `Glucose (at 15)`. A name used as id stays one."""
    named = name and f"{name} ({summary})"
    return named if named and name == identifier else f"{identifier}_{summary.replace(' ', '_')}", named


def summary_in(label: str) -> str | None:
    """The summary with which an id or a name ends, as `summary_names` takes it."""
    return found[1].replace("_", " ") if (found := _SUMMARY_ENDING.search(label)) else None


def course_name(label: str) -> str:
    """The id or name of a summary's time course."""
    return _SUMMARY_ENDING.sub("", label)


def read_series(store: Store, entry: SeriesEntry, columns: Sequence[str] | None = None) -> pa.Table:
    """The mice of one series, with the columns of `SERIES`, sorted by day; undated controls come last."""
    return next(read_each_series(store, [entry], columns))


def read_each_series(
    store: Store,
    entries: Iterable[SeriesEntry],
    columns: Sequence[str] | None = None,
    schema: TableSchema = SERIES,
) -> Iterator[pa.Table]:
    """`read_series` for each entry in turn. Small neighbours in the catalog share one read."""
    groups = [
        (place, list(own)) for place, own in groupby(entries, lambda entry: (entry.path, entry.row_group))
    ]
    places = (place for place, _ in groups)
    tables = store.ahead(
        lambda place: schema.read(store, place[0], columns, row_groups=[place[1]]), places, most=2
    )
    for (_, neighbours), rows in zip(groups, tables, strict=True):
        for entry in neighbours:
            yield rows.slice(entry.first_row, entry.n_rows)


def read_curves(store: Store, entry: SeriesEntry) -> pa.Table | None:
    """The points behind a summary of a time course, with the columns of `CURVES`; None for any other series.

    Each mouse's points are together, in order of time. `mouse_id` joins them to `read_series`.
    """
    if entry.curves_row_group is None:
        return None
    return CURVES.read(store, curves_path(entry.path), row_groups=[entry.curves_row_group])


def curves_path(series_path: str) -> str:
    return CURVES.name + series_path.removeprefix(SERIES.name)


def file_order_path(series_path: str) -> str:
    return FILE_ORDER_FOLDER + series_path.removeprefix(SERIES.name)
