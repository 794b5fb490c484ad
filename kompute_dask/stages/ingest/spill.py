"""Write the scan's temporary files for each chunk, and read a range of their rows back."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.stages.ingest.parquet_writer import Coded, parquet
from kompute_dask.storage.schemas.series import GENE_NAMES
from kompute_dask.storage.store import Store

SPILL_GROUP_ROWS = 8192
LINE_LABELS = (
    *("phenotyping_center", "colony_id", "zygosity"),
    *("gene_symbol", "gene_accession_id", "allele_symbol", "genotype"),
)
# Few of their combinations occur, so they are saved as one label, the `profile`.
PROFILE_LABELS, PROFILE_CODES = ("colony_id", "zygosity", *GENE_NAMES), ("kind", "group", "sex", "is_named")
_BETWEEN = "\x1f"  # which no tidy label holds

# The used rows sorted by series; how many each series, line and day has; the rows about whole lines; the
# bad rows; and the rows and tally of a release's records.
Content = Literal["rows", "tally", "lines", "days", "breeding", "bad", "record-rows", "record-tally"]


def spill_path(content: Content, chunk: str) -> str:
    return f"work/scan/{content}/{chunk}.parquet"


def spilled_chunks(paths: Iterable[str], content: Content = "tally") -> list[str]:
    prefix, suffix = spill_path(content, "*").split("*")
    return sorted(path.removeprefix(prefix).removesuffix(suffix) for path in paths if path.startswith(prefix))


def join_profiles(columns: Mapping[str, pa.Array]) -> pa.Array:
    texts = [columns[name].cast(pa.string()) for name in PROFILE_LABELS]
    texts += [columns[name].cast(pa.int8()).cast(pa.string()) for name in PROFILE_CODES]
    return pc.binary_join_element_wise(*texts, _BETWEEN, null_handling="replace")


def split_profiles(profiles: pa.Array) -> tuple[dict[str, pa.Array], dict[str, np.ndarray]]:
    """Undo `join_profiles`: give the columns of labels, and those of codes."""
    fields = pc.split_pattern(profiles, _BETWEEN)
    texts = {name: pc.list_element(fields, at) for at, name in enumerate((*PROFILE_LABELS, *PROFILE_CODES))}
    labels = {name: pc.if_else(pc.equal(texts[name], ""), None, texts[name]) for name in PROFILE_LABELS}
    codes = {name: texts[name].cast(pa.int8()).to_numpy() for name in PROFILE_CODES}
    return labels, codes | {"is_named": codes["is_named"].astype(bool)}


def spilled(columns: Mapping[str, Coded | pa.Array], n_rows: int) -> bytes:
    groups = ((start, SPILL_GROUP_ROWS) for start in range(0, n_rows, SPILL_GROUP_ROWS))
    return parquet(columns, groups, compression="lz4", write_statistics=False)


class Stretch(NamedTuple):
    """Consecutive rows of one chunk."""

    chunk: str
    start: int
    stop: int

    def read(self, store: Store, content: Content = "rows") -> pa.Table:
        first, last = self.start // SPILL_GROUP_ROWS, (self.stop - 1) // SPILL_GROUP_ROWS
        rows = store.read_table(spill_path(content, self.chunk), row_groups=list(range(first, last + 1)))
        return rows.slice(self.start - first * SPILL_GROUP_ROWS, self.stop - self.start)
