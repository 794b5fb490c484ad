"""What the scan saves for each portion, and reading a stretch of it back."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import pyarrow as pa

from kompute_dask.storage.store import Store

SPILL_GROUP_ROWS = 8192
LINE_LABELS = ("phenotyping_center", "colony_id", "zygosity", "gene_symbol", "gene_accession_id")

# The used rows sorted by series; how many each series has; and the distinct `LINE_LABELS` of the mutants.
Content = Literal["rows", "tally", "lines"]


def spill_path(content: Content, portion: str) -> str:
    return f"work/scan/{content}/{portion}.parquet"


def spilled_portions(paths: Iterable[str]) -> list[str]:
    prefix, suffix = spill_path("tally", "*").split("*")
    return sorted(path.removeprefix(prefix).removesuffix(suffix) for path in paths if path.startswith(prefix))


class Stretch(NamedTuple):
    """Consecutive rows of one portion."""

    portion: str
    start: int
    stop: int

    def read(self, store: Store) -> pa.Table:
        first, last = self.start // SPILL_GROUP_ROWS, (self.stop - 1) // SPILL_GROUP_ROWS
        rows = store.read_table(spill_path("rows", self.portion), row_groups=list(range(first, last + 1)))
        return rows.slice(self.start - first * SPILL_GROUP_ROWS, self.stop - self.start)
