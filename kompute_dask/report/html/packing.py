"""Round and compress tables for the page's scripts, which get every figure as text."""

import base64
import gzip
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Up to this size data stays plain JSON, where a text search of the file finds it.
PLAIN_BYTES = 20_000


class PackedColumn(NamedTuple):
    """Each distinct text once, and a code for each row. A missing value is the empty text."""

    levels: np.ndarray  # of numbers, in rising order
    codes: np.ndarray
    is_numeric: bool


Columns = Mapping[str, PackedColumn]


def texts(values: Any) -> PackedColumn:
    array = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, pa.string())
    array = pc.fill_null(array, "")
    levels = pc.unique(array).sort()
    return PackedColumn(np.array(levels.to_pylist(), object), np.asarray(pc.index_in(array, levels)), False)


def numerals(values: Sequence[str]) -> PackedColumn:
    """Numbers that are already text."""
    levels, codes, _ = texts(values)
    order = np.argsort([float(level or "-inf") for level in levels], stable=True)
    return PackedColumn(levels[order], np.argsort(order)[codes], True)


def padded(column: PackedColumn, rows: int) -> PackedColumn:
    """With empty cells up to so many rows."""
    if not len(column.levels) or column.levels[0]:
        column = column._replace(levels=np.append("", column.levels), codes=column.codes + 1)
    return column._replace(codes=np.pad(column.codes, (0, rows - len(column.codes))))


def figures(values: Any, form: Callable[[float], str] = "{:.0f}".format) -> PackedColumn:
    numbers = np.asarray(values, float)
    known = np.isfinite(numbers)
    rising, place = np.unique(numbers[known], return_inverse=True)
    levels, starts = _steps(rising.tolist(), form)
    codes = np.zeros(len(numbers), np.int32)
    codes[known] = np.searchsorted(starts, place, side="right")
    return PackedColumn(np.array(["", *levels], object), codes, True)


def _steps(rising: Sequence[float], form: Callable[[float], str]) -> tuple[list[str], list[int]]:
    """Each text, and where it starts. Numbers between two that read alike need not be formatted."""
    if not rising:
        return [], []
    levels, starts = [form(rising[0])], [0]

    def advance(first: int, last: int, last_text: str) -> None:
        if last_text == levels[-1]:
            return
        if last == first + 1:
            levels.append(last_text)
            starts.append(last)
            return
        middle = (first + last) // 2
        advance(first, middle, form(rising[middle]))
        advance(middle, last, last_text)

    advance(0, len(rising) - 1, form(rising[-1]))
    return levels, starts


def packed_table(columns: Columns, rows: np.ndarray | None = None) -> dict[str, Any]:
    """These rows, in this order; by default all."""
    if rows is None:
        rows = np.arange(len(next(iter(columns.values())).codes))
    packs = {name: _packed_column(column, rows) for name, column in columns.items()}
    return {"rows": len(rows), "total": len(rows), "columns": packs}


def packed_within(columns: Columns, order: np.ndarray, most_bytes: int) -> dict[str, Any]:
    """As many of the first rows as fit, arranged as in `order`."""
    while (size := len(script_json(table := packed_table(columns, order)))) > most_bytes and len(order):
        order = order[order < int(0.95 * len(order) * most_bytes / size)]
    return table


def _packed_column(column: PackedColumn, rows: np.ndarray) -> dict[str, Any]:
    """The codes' lowest bytes come first, then the next, which compresses better than whole codes."""
    codes = column.codes[rows]
    is_used = np.bincount(codes, minlength=len(column.levels)) > 0
    codes = (np.cumsum(is_used) - 1)[codes].astype("<u4")
    width = (int(codes.max(initial=0)).bit_length() + 7) // 8
    planes = codes.view(np.uint8).reshape(-1, 4)[:, :width].T
    levels = column.levels[is_used].tolist()
    return {"levels": packed(levels), "codes": _deflated(planes.tobytes()), "isNumeric": column.is_numeric}


def packed(value: Any) -> Any:
    """The value itself or, if it is large, the base64 text of its gzipped JSON."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return value if len(text) <= PLAIN_BYTES else _deflated(text.encode())


def _deflated(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 5, mtime=0)).decode()


def script_json(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")


def rounded(values: np.ndarray, digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if np.isfinite(value) else None for value in values.tolist()]
