"""Combine each line's rows on viability or fertility into one row per verdict."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.engine import Output
from kompute_dask.readers.observations.breeding import parameter_code, verdict_in
from kompute_dask.readers.observations.schema import STRATEGY, Kind
from kompute_dask.readers.observations.words import HEMIZYGOTE, HETEROZYGOTE, HOMOZYGOTE, read_genotype
from kompute_dask.readers.tables import cells
from kompute_dask.stats.comparisons import FEMALE, MALE
from kompute_dask.storage.schemas.series import BREEDING, CATALOG, CONFLICTS, GENE_NAMES, SERIES, SERIES_KEY
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts

Row = dict[str, Any]

_COUNTS = ("n_pups", "n_wildtypes", "n_heterozygotes", "n_homozygotes", "n_hemizygotes")
_PLACE = tuple(name for name in SERIES_KEY if name not in ("procedure_stable_id", "parameter_stable_id"))
_NAMES = ("pipeline_name", "strain_name", "colony_id", *GENE_NAMES)
_SHARES = {"HetXHet": 0.25, "HetXHom": 0.5, "HomXHet": 0.5}
_FIRST_COMPUTED = 49  # the parameters from here on are those of IMPC_VIA_002


class _Assay(NamedTuple):
    name: str
    sex: int | None
    zygosity: str | None  # None where the rows say it
    counts: Sequence[int | None] = ()  # the parameters that hold `_COUNTS`
    halves: Sequence[Sequence[int | None]] = ()  # those of each sex, for a total that is missing


_MALES, _FEMALES = (61, 49, 51, 53, 55), (62, 50, 52, 54, None)
# By procedure, and by the number of the parameter that holds the verdict.
_ASSAYS = {
    "IMPC_VIA_001": {
        1: _Assay("Viability", None, None, (3, 4, 5, 6, None), [(10, 7, 8, 9, None), (14, 11, 12, 13, None)])
    },
    "IMPC_VIA_002": {
        63: _Assay("Viability of homozygous males", MALE, HOMOZYGOTE, _MALES),
        64: _Assay("Viability of homozygous females", FEMALE, HOMOZYGOTE, _FEMALES),
        65: _Assay("Viability of hemizygous males", MALE, HEMIZYGOTE, _MALES),
        66: _Assay("Viability of heterozygotes", None, HETEROZYGOTE),
        67: _Assay("Viability", None, None, (57, 58, 59, 60, 55), [_MALES, _FEMALES]),
    },
    "IMPC_FER_001": {1: _Assay("Male fertility", MALE, None), 19: _Assay("Female fertility", FEMALE, None)},
    "ESLIM_023_001": {1: _Assay("Viability", None, None)},
    **{
        f"IMPC_EV{letter}_001": {1: _Assay(f"Viability at {age}", None, None)}
        for letter, age in zip("LMOP", ("E9.5", "E12.5", "E15.5", "E18.5"), strict=True)
    },
}
_NEEDED = {
    procedure: {n for own, assay in assays.items() for ns in ([own], assay.counts, *assay.halves) for n in ns}
    for procedure, assays in _ASSAYS.items()
}


@dataclass
class Breeding:
    table: pa.Table  # with the columns of `BREEDING`
    lines: np.ndarray  # for each of its rows, the place in `n_rows` of its line and procedure
    n_rows: np.ndarray  # of the input, that went into each
    set_aside: Counter[str]
    conflicts: pa.Table

    def selected(self, is_wanted: np.ndarray, colonies: Collection[str] | None) -> tuple[pa.Table, int]:
        """Some of the verdicts, and the number of rows behind them."""
        if colonies is not None:
            colony = cells.encode(self.table["colony_id"])
            is_wanted = is_wanted & cells.matches(colony, lambda name: cells.fold(name) in colonies)
        return self.table.filter(is_wanted), int(self.n_rows[np.unique(self.lines[is_wanted])].sum())


def assemble(rows: pa.Table) -> Breeding:
    by_line: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in rows.to_pylist():
        kind, row["number"] = parameter_code(row["parameter_stable_id"]) or ("", 0)
        version = 2 if kind == "VIA" and row["number"] >= _FIRST_COMPUTED else 1
        procedure = f"{kind if kind.startswith('ESLIM') else 'IMPC_' + kind}_00{version}"
        zygosity = row["zygosity"] if kind == "FER" else ""
        labels = (cells.fold(row[name] or "") for name in ("colony_id", *_PLACE))
        by_line[procedure, *labels, zygosity].append(row)
    # A report has no pipeline. It repeats what the observations say of the same colony.
    observed = {key[:3] for key in by_line if key[3]}
    n_rows: list[int] = []
    results, lines, conflicts, set_aside = [], [], [], Counter[str]()
    for key, own in sorted(by_line.items(), key=lambda item: item[0]):
        facts, reasons = _facts(key[0], own)
        found = list(_results(key[0], facts, own))
        if not key[3] and key[:3] in observed:
            reasons, found = ["duplicate"] * len(own), []
        elif "conflict" in reasons:
            conflicts += [row for row, reason in zip(own, reasons, strict=True) if reason == "conflict"]
            reasons, found = ["conflict"] * len(own), []
        counted = (reason for row, reason in zip(own, reasons, strict=True) if row["kind"] == Kind.BREEDING)
        set_aside.update(reason or ("used" if found else "breeding_detail") for reason in counted)
        results += found
        lines += [len(n_rows)] * len(found)
        n_rows.append(set_aside.pop("used", 0))
    listed = {repr(row): row for row in map(_listed, conflicts)}
    return Breeding(
        pa.Table.from_pylist(results, BREEDING.arrow),
        np.array(lines, int),
        np.array(n_rows, int),
        set_aside,
        pa.Table.from_pylist([listed[key] for key in sorted(listed)], CONFLICTS.arrow),
    )


def save_breeding(
    _: Store, table: pa.Table, conflicts: pa.Table, is_alone: bool, rows: RowCounts, findings: dict[str, Any]
) -> Output:
    """Write `breeding/` and its conflicts, and empty `series/` and `catalog/` if the input has no mice."""
    tables = {BREEDING.name: table, CONFLICTS.name: conflicts}
    tables |= {schema.name: schema.arrow.empty_table() for schema in (SERIES, CATALOG) if is_alone}
    counts = Counter(table["assay"].to_pylist()) | Counter(conflicting_rows=len(conflicts))
    files = {f"{name}/{BREEDING.name}.parquet": content for name, content in tables.items()}
    return Output(files, counts, rows, data=findings)


def _listed(row: Row) -> Row:
    labels = {name: row[name] for name in (*SERIES_KEY, "colony_id", "category")}
    return labels | {"value": None if np.isnan(row["value"]) else row["value"], "resolution": "set_aside"}


def _facts(procedure: str, rows: Sequence[Row]) -> tuple[dict[int, Any], list[str | None]]:
    """Each parameter's count, or its verdict and zygosity; and why each row is not used, if it is not."""
    facts: dict[int, Any] = {}
    reasons: list[str | None] = []
    torn = set()
    for row in rows:
        number, text = row["number"], row["category"] or ""
        is_verdict = number in _ASSAYS[procedure]
        fact: Any = (
            (verdict_in(text), read_genotype(text.partition(" ")[0]).zygosity) if is_verdict else row["value"]
        )
        if number not in _NEEDED[procedure]:
            reasons.append("breeding_detail")
        elif not (fact[0] if is_verdict else fact >= 0 and fact.is_integer()):
            reasons.append("missing_category" if is_verdict else "missing_value")
        else:
            reasons.append("duplicate" if number in facts else None)
            torn |= {number} if facts.setdefault(number, fact) != fact else set()
    return facts, [
        "conflict" if row["number"] in torn else why for row, why in zip(rows, reasons, strict=True)
    ]


def _results(procedure: str, facts: dict[int, Any], rows: Sequence[Row]) -> Iterator[Row]:
    line = {name: _commonest(rows, name) for name in _NAMES}
    line |= {name: _commonest(rows, name) or "" for name in _PLACE}
    strategy, is_fertility = _commonest(rows, STRATEGY), "FER" in procedure
    for number, assay in _ASSAYS[procedure].items():
        verdict, zygosity = facts.get(number, (None, None))
        zygosity = rows[0]["zygosity"] if is_fertility else assay.zygosity or zygosity or HOMOZYGOTE
        counts = {name: _count(facts, assay, at) for at, name in enumerate(_COUNTS[: len(assay.counts)])}
        tested = f"n_{zygosity}s" if zygosity != "wildtype" else "n_pups"
        has_counts = counts.get("n_pups") and counts[tested] is not None
        if not verdict and (not has_counts or (zygosity == HEMIZYGOTE and not counts["n_hemizygotes"])):
            continue
        is_autosomal = zygosity == HOMOZYGOTE and not is_fertility and not facts.get(55)
        found = {
            "procedure_stable_id": procedure
            if assay.counts
            else _commonest(rows, "procedure_stable_id") or procedure,
            "procedure_name": "Fertility" if is_fertility else "Viability",
            "parameter_stable_id": f"{procedure[:-4]}_{number:03}_001",
            "parameter_name": assay.name,
            "zygosity": zygosity,
            "assay": "fertility" if is_fertility else "viability",
            "sex": assay.sex,
            "breeding_strategy": strategy,
            "expected_share": _SHARES.get(strategy or "HetXHet") if is_autosomal else None,
            "call_method": "computed" if procedure == "IMPC_VIA_002" else "curated",
            "supplied_verdict": verdict,
        }
        yield line | counts | found


def _count(facts: dict[int, Any], assay: _Assay, place: int) -> int | None:
    halves = [facts.get(half[place] or 0, np.nan) for half in assay.halves]
    count = facts.get(assay.counts[place] or 0, sum(halves) if halves else np.nan)
    return None if np.isnan(count) else int(count)


def _commonest(rows: Sequence[Row], name: str) -> str | None:
    counts = Counter(filter(None, (row.get(name) for row in rows)))
    return min(counts, key=lambda label: (-counts[label], label), default=None)
