"""Judge each series' days from all its mice, and then list the faulty ones over whole procedures."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.engine import Output
from kompute_dask.readers.observations.schema import MUTANT, Kind
from kompute_dask.stages.ingest.rows import SeriesRows
from kompute_dask.stages.ingest.time_axis import TIME_AXES
from kompute_dask.stats.faulty_days import CONTROL, LEAST_GENES, moved_days
from kompute_dask.storage.schemas.series import FAULTY_DAYS, SERIES_KEY
from kompute_dask.storage.store import Store

MovedDay = dict[str, Any]  # a row of `faulty_days`, which may be only suspect


def find_moved_days(mice: SeriesRows, series: pa.Table, axes: np.ndarray) -> Iterator[MovedDay]:
    """The faulty and suspect days of cleaned mice, which are in their final order."""
    gene = _genes(mice)
    if len(np.unique(gene[gene != CONTROL])) < LEAST_GENES:
        return
    starts, is_dated = np.searchsorted(mice["series"], np.arange(len(series) + 1)), mice.is_dated
    for at in np.flatnonzero(np.diff(starts)):
        rows = slice(starts[at], starts[at] + np.count_nonzero(is_dated[starts[at] : starts[at + 1]]))
        day = mice["day"][rows]
        found = moved_days(day, mice["sex"][rows], _values(mice, rows), gene[rows])
        if not len(found.day):
            continue
        (names,) = series.select(["series_id", *SERIES_KEY, "parameter_name"]).slice(at, 1).to_pylist()
        for moved in zip(*(column.tolist() for column in found), strict=True):
            row = dict(zip(found._fields, moved, strict=True))
            here = rows.start + np.flatnonzero(day == row["day"])
            n_mutants = int(np.count_nonzero(gene[here] != CONTROL))
            if TIME_AXES[axes[at]] == "dates":
                label = (date(1970, 1, 1) + timedelta(row["day"])).isoformat()
            else:
                label = mice.names["batch"][mice["batch"][here[0]]].as_py()
            row["control_z"] = None if np.isnan(row["control_z"]) else row["control_z"]
            yield names | row | {"date": label, "n_mutants": n_mutants, "n_controls": len(here) - n_mutants}


def _genes(mice: SeriesRows) -> np.ndarray:
    """Number each mutant's gene. A colony without a gene's symbol counts as a gene of its own."""
    symbol, unnamed = mice["gene_symbol"].astype(np.int64), mice.null("gene_symbol")
    gene = np.where(symbol == unnamed, unnamed + mice["colony_id"].astype(np.int64), symbol)
    return np.where(mice["group"] == MUTANT, gene, CONTROL)


def _values(mice: SeriesRows, rows: slice) -> np.ndarray:
    """The numbers or, of categories, whether each is other than the controls' commonest."""
    if not (mice["kind"][rows] == Kind.CATEGORICAL).any():
        return mice["value"][rows]
    category = mice["category"][rows]
    return 1.0 * (category != np.bincount(category, mice["group"][rows] != MUTANT).argmax())


def list_faulty_days(_: Store, moved: Iterable[MovedDay]) -> Output:
    """Keep the faulty days, and the suspect ones on which another parameter of the procedure is faulty."""

    def occasion(row: MovedDay) -> tuple[str, ...]:
        return row["phenotyping_center"], row["procedure_stable_id"], row["date"]

    failed = {occasion(row) for row in moved if row["is_faulty"]}
    rows = [
        row | {"evidence": "parameter" if row["is_faulty"] else "procedure"}
        for row in moved
        if occasion(row) in failed and row["series_id"] is not None
    ]
    table = FAULTY_DAYS.table({name: [row[name] for row in rows] for name in FAULTY_DAYS.names})
    return Output({f"{FAULTY_DAYS.name}/part-00000.parquet": table}, {"faulty_days": len(rows)})
