"""Read the IMPC's published results: statistical-results-ALL.csv.gz, or an export of that Solr core."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.reading import TableFormat
from kompute_dask.readers.exports import open_export
from kompute_dask.readers.tables import InputFile, RowBlock, Table

# Columns go by the names of our own tables where there is one; these are the IMPC's.
_OTHER_NAMES = {
    "gene_symbol": ("marker_symbol",),
    "gene_accession_id": ("marker_accession_id",),
    "phenotyping_center": ("phenotyping_centre",),
    "female_p": ("female_ko_effect_p_value",),
    "male_p": ("male_ko_effect_p_value",),
}
_NUMBER_ENDINGS = ("p_value", "_p", "_estimate", "_count")
_TRUE, _FALSE = ("true", "t", "yes", "1", "1.0"), ("false", "f", "no", "0", "0.0")
_HEADER_HINTS = ("parameter_stable_id", "marker_symbol", "gene_symbol", "colony_id", "zygosity", "p_value")


def open_published(file: InputFile, form: TableFormat | None = None) -> Table:
    return open_export(file, form, _HEADER_HINTS)


def published_columns(table: Table, names: Iterable[str]) -> dict[str, int]:
    """Where the table has each of these columns, if it does."""
    found = {name: table.find(name, *_OTHER_NAMES.get(name, ())) for name in names}
    return {name: column for name, column in found.items() if column is not None}


def read_published(table: Table, names: Iterable[str]) -> Iterator[pa.Table]:
    """Those of the named columns that the table has, in batches, with null for what is missing.

    P-values, estimates and counts are floats, `significant` and `*_significant` booleans, and the rest text.
    """
    columns = published_columns(table, names)
    for block in table.batches(columns.values()):
        yield pa.table({name: typed_column(block, name, column) for name, column in columns.items()})


def typed_column(block: RowBlock, name: str, column: int) -> pa.Array:
    if name.endswith(_NUMBER_ENDINGS):
        return pa.array(block.numbers(column), from_pandas=True)
    if name == "life_stage_name":
        # The life stage "NA" is no missing value.
        return block.labels(column, missing=("",)).cast(pa.string())
    text = block.labels(column).cast(pa.string())
    return _booleans(block, column, pc.utf8_lower(text)) if name.endswith("significant") else text


def _booleans(block: RowBlock, column: int, text: pa.Array) -> pa.Array:
    spelling = pc.index_in(text, pa.array(_TRUE + _FALSE))
    if spelling.null_count > text.null_count:
        index = int(np.argmax(pc.and_(spelling.is_null(), text.is_valid())))
        raise block.error(index, column, "is neither true nor false. Correct it, or leave the cell empty.")
    return pc.less(spelling, len(_TRUE))
