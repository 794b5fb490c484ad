"""Compress Arrow tables for the page's scripts, which get every cell as text."""

import base64
import gzip
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.figures import FIGURE

# Up to this size data stays plain JSON, where a text search of the file finds it.
PLAIN_BYTES = 5_000


def packed_table(table: pa.Table) -> dict[str, Any]:
    """Each column's distinct texts, its levels, and a code for each row. Null is the empty text."""
    columns, planes = {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        is_numeric = column.type != pa.string()
        levels, codes = _encoded(column.combine_chunks(), is_numeric)
        width = (max(len(levels) - 1, 0).bit_length() + 7) // 8
        # The codes' lowest bytes come first, then the next, which compresses better than whole codes.
        planes.append(codes.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :width].T.tobytes())
        columns[name] = {"levels": _lines(levels), "width": width, "isNumeric": is_numeric}
    rows = len(table)
    return {"rows": rows, "total": rows, "columns": packed(columns), "codes": _deflated(b"".join(planes))}


def packed_within(rows: pa.Table, arrange: Callable[[pa.Table], pa.Table], most_bytes: int) -> dict[str, Any]:
    """As many of the first rows as fit."""
    while (size := len(script_json(table := packed_table(arrange(rows))))) > most_bytes and len(rows):
        rows = rows[: max(int(0.95 * len(rows) * most_bytes / size), 0)]
    return table


def _encoded(column: pa.Array, is_numeric: bool) -> tuple[pa.Array, np.ndarray]:
    """The levels of numbers are in rising order, after the empty one."""
    if not is_numeric:
        coded = column.fill_null("").dictionary_encode()
        return coded.dictionary, coded.indices.to_numpy()
    coded = column.dictionary_encode("encode")
    values = coded.dictionary.cast(pa.float64()) if column.type == FIGURE else coded.dictionary
    order = np.argsort(np.nan_to_num(values.to_numpy(False).astype(float), nan=-np.inf), stable=True)
    levels = coded.dictionary.take(order).cast(pa.string()).fill_null("")
    return levels, np.argsort(order)[coded.indices.to_numpy()]


def _lines(texts: pa.Array) -> str:
    whole = pa.ListArray.from_arrays([0, len(texts)], pc.replace_substring(texts, "\n", " "))
    return pc.binary_join(whole, "\n")[0].as_py()


def packed(value: Any) -> Any:
    """The value itself or, if it is large, the base64 text of its gzipped JSON."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False)
    return value if len(text) <= PLAIN_BYTES else _deflated(text.encode())


def _deflated(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, 3, mtime=0)).decode()


def script_json(value: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
