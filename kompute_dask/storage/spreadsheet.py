"""Write CSV that is safe to open in a spreadsheet."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_STARTS_FORMULA = r"^([=+\-@\t\r])"


def csv_bytes(table: pa.Table, *, header: bool = True) -> bytes:
    """Encode a table as CSV, with an apostrophe before any text or header that would run as a formula."""
    columns = [_as_text(column) if pa.types.is_string(column.type) else column for column in table.columns]
    names = _as_text(pa.array(table.column_names, pa.string())).to_pylist()
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names), sink, pyarrow.csv.WriteOptions(include_header=header))
    return sink.getvalue().to_pybytes()


def _as_text(cells: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(cells, _STARTS_FORMULA, r"'\1")
