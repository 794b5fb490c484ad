"""Reshape a row per mouse into a row per value, derive body weights, and make mouse ids distinct."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.readers.observations.schema import MUTANT, TIME, UNKNOWN, Kind
from kompute_dask.readers.tables import cells
from kompute_dask.readers.tables.groups import combine, group_rows
from kompute_dask.stats.comparisons import FEMALE, MALE

BODY_WEIGHT = "Body weight"  # the procedure and the parameter of weighings
_STACKED_ROWS = 250_000
_SEXES = {FEMALE: "female", MALE: "male"}


def stacked(mice: Mapping[str, Any], measured: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Repeat the mice for each measurement, which is an array of floats or of labels."""
    table, names = pa.table(mice), list(measured)
    n_mice = len(table)
    numeric = np.full(n_mice, Kind.NUMERIC, np.int8)
    if TIME in mice:
        numeric[~np.isnan(mice[TIME])] = Kind.TIME_SERIES
    no_label, no_value = cells.repeated(None, n_mice), np.full(n_mice, np.nan)
    categorical = np.full(n_mice, Kind.CATEGORICAL, np.int8)
    step = max(1, _STACKED_ROWS // n_mice)
    for some in (names[start : start + step] for start in range(0, len(names), step)):
        kinds, values, labels = zip(
            *(
                (categorical, no_value, column)
                if isinstance(column, pa.Array)
                else (numeric, column, no_label)
                for column in map(measured.__getitem__, some)
            ),
            strict=True,
        )
        rows = table.take(np.tile(np.arange(n_mice), len(some)))
        name = pa.DictionaryArray.from_arrays(np.repeat(np.arange(len(some), dtype=np.int32), n_mice), some)
        yield dict(zip(rows.column_names, rows.columns, strict=True)) | {
            "parameter_stable_id": name,
            "parameter_name": name,
            "kind": np.concatenate(kinds),
            "value": np.concatenate(values),
            "category": pa.concat_arrays(labels),
        }


def weighings(rows: pa.Table, has_strata: bool) -> pa.Table:
    """The body weights in a long table's rows, as a parameter under a procedure of its own."""
    rows = rows.drop_columns([TIME] if TIME in rows.column_names else [])
    rows = rows.filter(~np.isnan(rows["weight"].to_numpy()) & rows["is_named"].to_numpy())
    name, nothing = cells.repeated(BODY_WEIGHT, len(rows)), cells.repeated(None, len(rows))
    columns = {column: rows[column].combine_chunks() for column in rows.column_names}
    stratum = columns["metadata_group"] if has_strata else nothing
    columns |= dict.fromkeys(
        ("procedure_stable_id", "procedure_name", "parameter_stable_id", "parameter_name"), name
    )
    columns |= {"metadata_group": stratum, "category": nothing, "value": columns["weight"]}
    columns["kind"] = pa.array(np.full(len(rows), Kind.WEIGHING, np.int8))
    contents = (column.dictionary_encode() for key, column in columns.items() if key != "position")
    return pa.table(columns).take(group_rows(map(cells.codes, contents))[1])


def content_names(features: Sequence[Any]) -> pa.DictionaryArray:
    """Name mice without an id by a hash of their row, which does not depend on the order of the rows."""
    lists = [f.dictionary_decode().to_pylist() if isinstance(f, pa.Array) else f.tolist() for f in features]
    digests = (hashlib.blake2b(repr(row).encode(), digest_size=8) for row in zip(*lists, strict=True))
    return pa.array((f"unnamed-{digest.hexdigest()}" for digest in digests), pa.string()).dictionary_encode()


def qualified_ids(mice: Mapping[str, Any], others: Sequence[pa.DictionaryArray]) -> pa.DictionaryArray:
    """Ids that each group uses anew, made distinct: `3 (akt2 homozygote female)`."""

    def qualified(mouse: str | None, *scope: str | None) -> str | None:
        return mouse and f"{mouse} ({' '.join(map(cells.fold, filter(None, scope)))})"

    is_mutant = mice["group"] == MUTANT
    line = [cells.only(mice[name], is_mutant) for name in ("colony_id", "zygosity")]
    sex = cells.relabel(
        cells.encode(pa.array(mice["sex"], mask=mice["sex"] == UNKNOWN)), lambda code: _SEXES[int(code)]
    )
    litter = [mice["litter"]] if "litter" in mice else []
    return combine(qualified, mice["mouse_id"], *line, sex, *litter, *others)
