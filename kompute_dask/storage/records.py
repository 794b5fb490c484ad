"""Read a release's records: its observations as they were given, on which the IMPC's rules work.

`series/` holds what can be tested. The IMPC also counts and calls what cannot, such as unscored or unsexed
mice and pathologists' terms. So `ingest` keeps the records of an input that has a release's columns.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.storage.schemas.results import KEY
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun

FOLDER = "work/records"
INDEX = f"{FOLDER}/series.parquet"  # a row per series: its key, names, `part`, `rows` and `is_skipped`
ORIGIN = ("production_center", "datasource_name", "project_name", "genetic_background", "life_stage_acc")
# What the rows of a group share, besides their series.
GROUP_LABELS = ("colony_id", "zygosity", *GENE_NAMES, *ORIGIN, "observation_type", "sex")
# `given` is the category, the text, or the terms' ids and then their names. `visit` ties a mouse's rows.
ROW_LABELS = ("mouse_id", "given", "visit", "observation_id")
BETWEEN = "\x1f"


class RecordPart(NamedTuple):
    """Whole series, with all others that their rules need."""

    name: str
    series: pa.Table  # their rows of the index

    def groups(self, store: Store) -> pa.Table:
        """A row per group, with `series`, `is_control`, its labels and those of its series."""
        groups = store.read_table(part_path("groups", self.name))
        series = self.series.select([*SERIES_KEY, *SERIES_NAMES, "is_skipped"]).take(groups["series"])
        return pa.table([*groups.columns, *series.columns], [*groups.column_names, *series.column_names])

    def rows(self, store: Store, columns: Sequence[str]) -> pa.Table:
        """A row per observation, in order of `group`, with `value` and `ROW_LABELS` to choose from."""
        return store.read_table(part_path("rows", self.name), ["group", *columns])


def part_path(content: str, name: str) -> str:
    return f"{FOLDER}/{content}/{name}.parquet"


def record_parts(run: StoredRun) -> list[RecordPart]:
    if not run.has(INDEX):
        return []
    index = run.store.read_table(run.parts(INDEX)[0])
    runs = pc.run_end_encode(index["part"].combine_chunks())
    stops = runs.run_ends.to_pylist()
    # A slice would be pickled with its whole table.
    return [
        RecordPart(name, index.take(list(range(start, stop))))
        for name, start, stop in zip(runs.values.to_pylist(), [0, *stops], stops, strict=False)
    ]


def folded_keys(rows: pa.Table, names: Sequence[str] = KEY) -> pa.Array:
    """One text for each row, by which records and results are matched whatever their letter case."""
    columns = (rows[name].cast(pa.string()) for name in names)
    joined = pc.binary_join_element_wise(*columns, BETWEEN, null_handling="replace")
    return pc.utf8_lower(joined).combine_chunks()
