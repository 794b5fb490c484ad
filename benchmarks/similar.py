"""Check `similar` on real data: wild-type colonies look like nothing, and half a line like the rest."""

from collections.abc import Iterator

import pandas as pd

import kompute_dask as kd
from benchmarks.harness import Bench, Row

_HALVES = {0: " (even days)", 1: " (odd days)"}


def run(bench: Bench) -> Iterator[Row]:
    colonies = pd.read_parquet(bench.shared("observations/blood_wildtype_lines.parquet"))
    pairs, total = _similar(bench, "wild", colonies)[0], colonies["gene_symbol"].nunique()
    alike = pairs["gene_symbol"].nunique()
    yield Row(
        "wild-type colonies that look like another", f"{alike} of {total}", "≤ 1%", alike <= total / 100
    )
    mice = pd.read_parquet(bench.shared("observations/blood.parquet"))
    yield _finding_itself(*_similar(bench, "halves", _halved(mice)))


def _similar(bench: Bench, name: str, mice: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    results = kd.analyse(mice, out=bench.work / f"similar-{name}", analyses="calibrated")
    return kd.similar(bench.work / f"similar-{name}"), results


def _halved(mice: pd.DataFrame) -> pd.DataFrame:
    """Each line's alternate test days, as two genes."""
    is_mutant = mice["biological_sample_group"] != "control"
    mice = mice.astype({"gene_symbol": object, "colony_id": object})
    mutants = mice[is_mutant]
    turn = mutants.groupby(["colony_id", "zygosity"], observed=True)["date_of_experiment"].rank("dense")
    half = (turn % 2).map(_HALVES)
    mice.loc[is_mutant, "gene_symbol"] = mutants["gene_symbol"].fillna(mutants["colony_id"]) + half
    mice.loc[is_mutant, "colony_id"] = mutants["colony_id"] + half
    return mice


def _finding_itself(pairs: pd.DataFrame, results: pd.DataFrame) -> Row:
    """Of the halves that have a call and whose other half was tested, those that list it."""

    def whole(halves: pd.Series) -> pd.Series:
        return halves.str.rpartition(" (")[0]

    tested = results.dropna(subset="z")["gene_symbol"].drop_duplicates()
    called = set(results.query("significant")["gene_symbol"]) & set(
        tested[whole(tested).duplicated(keep=False)]
    )
    pairs = pairs.assign(rank=pairs.groupby("gene_symbol").cumcount())
    own = pairs[
        pairs["gene_symbol"].isin(called) & (whole(pairs["gene_symbol"]) == whole(pairs["other_gene_symbol"]))
    ]
    measured = (
        f"{len(own)} of {len(called)}; first for {(own['rank'] == 0).sum()}, among {len(tested):,} halves"
    )
    return Row("halves with a call that list their other half", measured)
