"""The report's searchable tables: the strongest rows of the calls, the changes and the imputed scores."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from kompute_dask.report.html.packing import columns, packed, script_json
from kompute_dask.report.wording import DOUBTS
from kompute_dask.storage.schemas.imputation import IMPUTED
from kompute_dask.storage.schemas.results import ASSOCIATIONS, CALL_CHANGES, KEY
from kompute_dask.storage.stored_run import StoredRun


class Limit(NamedTuple):
    rows: int
    bytes: int


CALLS, CHANGES, HITS = Limit(150_000, 5_000_000), Limit(40_000, 1_500_000), Limit(5_000, 400_000)
_PLAIN_BYTES = 200_000
_SHOWN_KEY = {
    "colony": "colony_id",
    "zygosity": "zygosity",
    "id": "parameter_stable_id",
    "centre": "phenotyping_center",
    "stage": "life_stage_name",
    "group": "metadata_group",
    "allele": "allele_symbol",
}


class Listing(NamedTuple):
    rows: pd.DataFrame  # strongest first
    total: int


def strongest(parts: Iterable[pa.Table], rank: Callable[[pa.Table], np.ndarray], most: int) -> Listing:
    """The rows of lowest rank, holding no more than twice that many at a time."""

    def best(tables: list[pa.Table]) -> pa.Table:
        table = pa.concat_tables(tables)
        return table.take(np.argsort(rank(table), stable=True)[:most])

    held, waiting, total = [], 0, 0
    for part in parts:
        held.append(part)
        waiting, total = waiting + len(part), total + len(part)
        if waiting > most:
            held, waiting = [best(held)], 0
    return Listing(best(held).to_pandas(), total)


def calls(run: StoredRun) -> Listing:
    return strongest(run.scan(ASSOCIATIONS.name), lambda table: table["p_value"].to_numpy(), CALLS.rows)


def changes(run: StoredRun) -> Listing:
    """Each kind of change takes its turn, so that the commonest cannot crowd out the others."""

    def turn(table: pa.Table) -> np.ndarray:
        frame = table.select(["step", "change", "p_before", "p_after"]).to_pandas()
        least = frame[["p_before", "p_after"]].min(axis=1)
        return least.groupby([frame["step"], frame["change"]]).rank(method="first").to_numpy()

    return strongest(run.scan(CALL_CHANGES.name), turn, CHANGES.rows)


def hits(run: StoredRun) -> Listing:
    def doubt(table: pa.Table) -> np.ndarray:
        return -table["hit_probability"].to_numpy() - 1e-9 * np.abs(table["z"].to_numpy())

    return strongest(
        run.scan(IMPUTED.name, filters=[("status", "in", ["imputed", "low_information"])]), doubt, HITS.rows
    )


def keys(analyses: pd.DataFrame) -> list[tuple[str, ...]]:
    return list(zip(*(analyses[name].tolist() for name in KEY), strict=True))


def calls_table(listing: Listing, plots: Mapping[tuple[str, ...], int]) -> dict[str, Any]:
    rows = listing.rows
    flagged = [np.where(rows[flag].eq(True), f"{text}, ", "") for flag, text in DOUBTS.items()]
    standard, windowed = rows["standard_call"].eq(True), rows["windowed_call"].eq(True)
    untested = rows["standard_call"].isna() & rows["windowed_call"].isna()
    shown = _names(rows, plots).assign(
        direction=rows["direction"],
        category=rows["category"],
        sex=rows["sex"],
        term=(rows["mp_term_id"] + " " + rows["mp_term_name"].fillna("")).str.strip(),
        p=rows["p_value"],
        q=rows["q_value"],
        effect=rows["standardised_effect"],
        estimate=rows["estimate"],
        se=rows["se"],
        mutants=rows["n_mutants"],
        doubts=["".join(texts).removesuffix(", ") for texts in zip(*flagged, strict=True)],
        impc=np.select(
            [untested, standard & windowed, standard, windowed],
            ["", "standard, windowed", "standard", "windowed"],
            "none",
        ),
    )
    return _within(shown, listing.total, CALLS)


def changes_table(listing: Listing, plots: Mapping[tuple[str, ...], int]) -> dict[str, Any]:
    rows = listing.rows
    shown = _names(rows, plots).assign(
        change=rows["change"] + " by " + rows["step"], before=rows["p_before"], after=rows["p_after"]
    )
    return _within(shown, listing.total, CHANGES)


def hits_table(listing: Listing, names: Mapping[str, str]) -> dict[str, Any]:
    rows = listing.rows
    sources = [
        "; ".join(names.get(name, name) for name in listed.split("; "))
        for listed in rows["contributors"].fillna("")
    ]
    shown = rows[["zygosity", "z", "lower", "upper", "hit_probability", "info"]].assign(
        gene=rows["gene_symbol"],
        parameter=rows["parameter_name"].fillna(rows["phenotype"]),
        id=rows["phenotype"],
        caveat=rows["status"].map({"imputed": "", "low_information": "little information"}),
        sources=pd.Series(sources, dtype=str),
    )
    return _within(shown, listing.total, HITS)


def _names(rows: pd.DataFrame, plots: Mapping[tuple[str, ...], int]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "gene": rows["gene_symbol"].fillna(rows["colony_id"]),
            "parameter": rows["parameter_name"].fillna(rows["parameter_stable_id"]),
            "procedure": rows["procedure_name"].fillna(rows["procedure_stable_id"]),
            "plot": np.array([plots.get(key, -1) for key in keys(rows)], int),
            **{name: rows[column] for name, column in _SHOWN_KEY.items()},
        }
    )


def _within(table: pd.DataFrame, total: int, limit: Limit) -> dict[str, Any]:
    """As many of the first rows as fit the limit."""
    while (size := len(script_json(data := packed(columns(table), _PLAIN_BYTES)))) > limit.bytes:
        table = table[: int(0.95 * len(table) * limit.bytes / size)]
    return {"rows": len(table), "total": total, "columns": data}
