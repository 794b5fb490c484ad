"""Open an input as tables, one for each sheet, and give each a row per mouse or per value."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.observations import breeding, words
from kompute_dask.readers.observations.first_plan import FirstRows
from kompute_dask.readers.observations.vocabulary import EXPECTED_NAMES, ROLE_NAMES, header_is
from kompute_dask.readers.tables import InputFile, Table, cells, name_key, open_table
from kompute_dask.readers.tables.excel import ExcelTable, open_sheets
from kompute_dask.readers.tables.files import EXCEL_SUFFIXES
from kompute_dask.readers.tables.held import HeldTable, sources_of
from kompute_dask.readers.tables.lazy import Compute, LazyTable, is_lazy

_GROUP_HEADERS = ("genotype", *ROLE_NAMES["any"]["genotype"], "group", "biological_sample_group")
_MOST_SUMMARIES = 4  # mean, SD, SEM and n
_MOUSE_NUMBER = re.compile(r"(?<=[^\d\s_.#-])[\s_.#-]*\d+$")


def open_tables(source: Any, settings: ReadSettings, named: set[str], compute: Compute) -> Sequence[Table]:
    """`named` are the headers that the user mentions."""
    if not isinstance(source, InputFile):
        return [LazyTable(source, settings, compute) if is_lazy(source) else open_table(source, settings)]
    expected = {*EXPECTED_NAMES, *breeding.REPORT_HEADERS, *named}
    if source.suffix in EXCEL_SUFFIXES:
        return open_sheets(source, settings, frozenset(map(name_key, expected)))
    return [open_export(source, settings, expected)]


def origin(table: Table) -> tuple[str, str]:
    """`Sheet` or `File`, and its name."""
    table = sources_of(table)[0]
    if isinstance(table, ExcelTable) and (
        table.has_neighbours or not header_is(table.sheet, "unnamed_sheet")
    ):
        return "Sheet", table.sheet
    return "File", PurePosixPath(table.file.name).name.partition(".")[0] if table.file else table.name


def upright(table: Table, subject: str, controls: Sequence[str]) -> Table:
    """The table itself, unless its columns are groups or mice. Unnamed values are named `subject`."""
    if isinstance(table, LazyTable) or any(
        name_key(name) in map(name_key, _GROUP_HEADERS) for name in table.columns[1:]
    ):
        return table
    stated = set(map(cells.fold, controls))

    def is_control(label: str) -> bool:
        return (
            cells.fold(label) in stated
            if stated
            else words.is_wild(label) and "baseline" not in cells.fold(label)
        )

    labels = [words.without_sex(header) for header in table.columns]
    unnumbered = [words.without_sex(_MOUSE_NUMBER.sub("", header)) for header in table.columns]
    beside = [at for at, header in enumerate(table.columns) if _is_beside_groups(header)]
    if len(labels) > 4 and any(map(is_control, unnumbered[1:])) and _are_mice(table.columns, unnumbered):
        return _column_per_mouse(table, subject)
    columns = [at for at in range(len(labels)) if at not in beside]
    parts = {at: words.split_condition(labels[at]) for at in columns}
    if len(columns) < 2 or not words.are_crossed(labels[at] for at in columns):
        parts = {at: (labels[at], subject) for at in columns}
    groups = {genotype for genotype, _ in parts.values()}
    # `Wt` beside `Glucose` is a weight, so without sure genotypes the table must say nothing of its mice.
    is_sure = all(words.is_genotype(group) or is_control(group) for group in groups)
    is_bare = not any(table.columns[at] for at in beside) and not any(
        name_key(g) in map(name_key, EXPECTED_NAMES) for g in groups
    )
    if (
        len(groups) > 1
        and any(map(is_control, groups))
        and (is_sure or (is_bare and _are_numbers(table, columns)))
    ):
        return _column_per_group(table, parts, beside)
    return _transposed(table)


def _is_beside_groups(header: str) -> bool:
    return not header or header_is(header, "id") or name_key(header) in ("mouse", "animal", "sex", "gender")


def _are_numbers(table: Table, columns: Sequence[int]) -> bool:
    return all(map(FirstRows(table).is_numeric, columns))


def _are_mice(headers: Sequence[str], unnumbered: Sequence[str]) -> bool:
    """Whether the headers after the first are like `WT, WT, KO, KO`, `WT1, WT2, KO1` or `WT, , KO, `."""
    names_mice = name_key(headers[0]) in map(name_key, ("id", *ROLE_NAMES["any"]["external_sample_id"]))
    are_repeated = 2 <= len(set(unnumbered[1:]) - {""}) <= (len(headers) - 1) / 2
    return are_repeated and not names_mice and not words.is_genotype(unnumbered[0] or "-")


def _column_per_group(table: Table, parts: dict[int, tuple[str, str]], beside: list[int]) -> Table:
    """Stack the columns of each group, as Prism has them. `parts` gives each one's genotype and parameter."""
    block = table.read()
    for at in beside:
        block = block.filter(~cells.matches(block.labels(at), words.is_summary))
    gaps = np.flatnonzero(np.diff(block.rows) > 1) + 1
    if len(gaps) == 1 and len(block) - gaps[0] <= min(_MOST_SUMMARIES, gaps[0] - 1):
        raise InputError(
            f"{table.name}: the last rows, from row {block.rows[gaps[0]]}, stand apart from the others. "
            "If they are means or errors, delete them. If they are mice, delete the empty row above them."
        )
    stacks: dict[tuple[str, int], dict[str, pa.Array]] = {}
    for at, (genotype, name) in parts.items():
        stack = stacks.setdefault((genotype, words.read_sex(table.columns[at])), {})
        if name in stack:
            return table
        stack[name] = block.labels(at, [""]).dictionary_decode()
    has_sexes, sex_column = all(sex >= 0 for _, sex in stacks), table.find("sex", "gender")
    tables = []
    for (genotype, sex), stack in stacks.items():
        who = {"Genotype": pa.repeat(genotype, len(block))}
        if has_sexes or sex_column is not None:
            who["Sex"] = (
                pa.repeat("FM"[sex], len(block))
                if has_sexes
                else block.labels(sex_column or 0).dictionary_decode()
            )
        is_filled = np.logical_or.reduce([cells.present(values) for values in stack.values()])
        tables.append(pa.table({"": block.rows} | who | stack).filter(is_filled))
    whole = pa.concat_tables(tables, promote_options="default")
    columns = [(name, whole[name].combine_chunks()) for name in whole.column_names[1:]]
    return HeldTable([table], columns, whole[""].to_numpy())


def _column_per_mouse(table: Table, subject: str) -> Table:
    """Stack a table whose first column names the parameter or the time, and whose others are mice."""
    block, n_mice = table.read(), len(table.columns) - 1
    names = block.labels(0).dictionary_decode()
    headers = pa.array([_MOUSE_NUMBER.sub("", header) or None for header in table.columns[1:]])
    are_names = not header_is(table.columns[0], "mentions_time") and not all(
        name[0].isdigit() for name in names.drop_null().to_pylist()
    )
    mouse = np.repeat(np.arange(n_mice), len(block))
    columns = {
        "Mouse": pa.array([f"column {number + 2}" for number in range(n_mice)]).take(mouse),
        "Genotype": pc.fill_null_forward(headers).take(mouse),
        "Parameter" if are_names else table.columns[0] or "Time": pa.concat_arrays([names] * n_mice),
        "Value" if are_names else subject: pa.concat_arrays(
            [block.labels(at + 1, [""]).dictionary_decode() for at in range(n_mice)]
        ),
    }
    return HeldTable([table], list(columns.items()), np.tile(block.rows, n_mice))


def _transposed(table: Table) -> Table:
    """Turn a table round if its first column holds the headers, as a row named `Genotype` shows."""
    if (
        len(table.columns) < 5
        or sum(name_key(name) in map(name_key, EXPECTED_NAMES) for name in table.columns) > 1
    ):
        return table
    first = next(table.batches([0]), None)
    if not first or not cells.matches(first.labels(0), lambda name: name_key(name) in _GROUP_HEADERS).any():
        return table
    block = table.read()
    headers = [table.columns[0], *block.labels(0).to_pylist()]
    mice = ([name, *block.labels(at, [""]).to_pylist()] for at, name in enumerate(table.columns) if at)
    columns = [pa.array(column, pa.string()) for column in zip(*mice, strict=True)]
    names = [headers[0] or "Mouse", *(header or "" for header in headers[1:])]
    turned = HeldTable([table], list(zip(names, columns, strict=True)), np.arange(2, len(table.columns) + 1))
    turned.name += ", turned so that each column is a row"
    return turned
