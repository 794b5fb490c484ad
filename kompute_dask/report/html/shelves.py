"""Cut a site's tables into small files, so that a page loads only the rows that it shows.

A shelf holds one table's rows by one key, such as the results by gene. Its files are named by numbers alone,
and the first page lists the file of each key.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import Answer
from kompute_dask.report.html.packing import packed_table, script_json
from kompute_dask.report.html.page_tables import PAGE_TABLES
from kompute_dask.report.html.source import codes

ROWS_PER_FILE = 1000  # and the rest of the last key's


class Shelf(NamedTuple):
    table: str
    key: str  # rows without one are left out
    only: str = ""  # the one key that is wanted
    is_small: bool = False  # enough for one task

    def rows(self, rows: pa.Table) -> pa.Table:
        keys = rows[self.key]
        return rows.filter(pc.equal(keys, self.only) if self.only else pc.not_equal(keys, ""))


SHELVES = {name: Shelf(name, "gene_symbol") for name in PAGE_TABLES} | {
    "parameter": Shelf("results", "parameter_stable_id"),
    "calls": Shelf("results", "answer_code", Answer.CALL.value, is_small=True),
    "disputes": Shelf("results", "dispute", is_small=True),
    "term": Shelf("results", "mp_term_id", is_small=True),
    "disease": Shelf("models", "disease_id"),
}


def shelf_files(name: str, bucket: int, rows: pa.Table) -> Iterator[tuple[str, dict[str, Any], pa.Array]]:
    """The name, content and keys of each file for these rows, which are all those of their keys."""
    shelf = SHELVES[name]
    rows = PAGE_TABLES[shelf.table].arranged(rows, shelf.key).combine_chunks()
    starts = np.unique(codes(rows[shelf.key]), return_index=True)[1]
    cuts = starts[np.unique(starts // ROWS_PER_FILE, return_index=True)[1]].tolist()
    for number, (start, stop) in enumerate(zip(cuts, [*cuts[1:], len(rows)], strict=False)):
        own = rows[start:stop]
        yield f"{name}/{bucket}-{number}", packed_table(own), pc.unique(own[shelf.key])


def data_file(name: str, content: Any) -> tuple[str, bytes]:
    """Its path and bytes. It is a script, since a page opened from disk may load no other kind of file."""
    return f"data/{name}.js", f"receiveData({script_json(name)},{script_json(content)});\n".encode()
