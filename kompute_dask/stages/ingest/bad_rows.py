"""List the rows with a cell that cannot be read, and stop at them unless they are to be set aside."""

from collections.abc import Mapping

import pyarrow as pa

from kompute_dask.engine import Output, Unit, part_name
from kompute_dask.errors import InputError
from kompute_dask.readers.observations.bad_rows import BAD
from kompute_dask.readers.observations.schema import ROW_BITS
from kompute_dask.stages.ingest.spill import spill_path, spilled_chunks
from kompute_dask.storage.ledger import StepRecord
from kompute_dask.storage.schemas.series import BAD_ROWS
from kompute_dask.storage.store import Store

SHOWN = 20
_ORDER = [("file", "ascending"), ("row", "ascending")]


def listed(rows: Mapping[str, pa.Array]) -> pa.Table:
    """`BAD_ROWS` from the reader's rows of the kind `BAD`."""
    labels = {name: rows[BAD + name].dictionary_decode() for name in BAD_ROWS.names if name != "row"}
    return BAD_ROWS.table(labels | {"row": rows["position"].to_numpy() % (1 << ROW_BITS)}).sort_by(_ORDER)


def bad_row_units(store: Store, scan: StepRecord, policy: str) -> list[Unit]:
    """The units that write `bad_rows/`. Under the policy `stop`, raise instead."""
    paths = [spill_path("bad", chunk) for chunk in spilled_chunks(scan.files, "bad")]
    if paths and policy == "stop":
        first = pa.concat_tables(store.read_table(path)[:SHOWN] for path in paths).sort_by(_ORDER)[:SHOWN]
        raise InputError(_message(first, scan.rows.set_aside["bad_row"] if scan.rows else 0))
    return [
        Unit(f"bad-rows-{index}", _copy, (path, part_name(index)), 0.01, needs=(), on_driver=True)
        for index, path in enumerate(paths)
    ]


def _copy(store: Store, path: str, part: str) -> Output:
    return Output({f"{BAD_ROWS.name}/{part}.parquet": store.read_table(path)})


def _message(first: pa.Table, total: int) -> str:
    lines = [
        f"{row['file']}, row {row['row']}, column {row['column']!r}: {row['text']!r} {row['reason']}"
        for row in first.to_pylist()
    ]
    if total == 1:
        return lines[0]
    shown = f"; these are the first {SHOWN}" if total > SHOWN else ""
    advice = (
        f"{total:,} rows have a cell that cannot be read{shown}. To go on without them: --bad-rows set-aside"
    )
    return "\n".join([*lines, advice])
