"""Read the IMPC's viability and fertility results, from its observations or its two reports.

Both become rows of the kind `BREEDING` under the IMPC's parameter ids, which ingest puts together.
"""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.readers.observations.schema import OBSERVATIONS, STRATEGY, Kind
from kompute_dask.readers.tables import RowBlock, Table, cells, name_key
from kompute_dask.readers.tables.groups import combine
from kompute_dask.readers.tables.text import TextTable

_PARAMETER = re.compile(r"IMPC_(VIA|FER)_(\d+)_\d+", re.IGNORECASE)
# Of the embryos' and EuroPhenome's screens, only the verdict is used.
_VERDICT_ONLY = re.compile(r"(?:IMPC_(?=EV)|(?=ESLIM))(EV[LMOP]|ESLIM_023)_(001)_001", re.IGNORECASE)
_VERDICT = re.compile(r"\b(lethal|sub-?viable|viable|infertile|fertile|reduced life ?span)\b", re.IGNORECASE)
_CROSS = re.compile(r"\b(het|hom|hem|wt)\w*? ?x ?(het|hom|hem|wt)", re.IGNORECASE)
_PARENT = re.compile(r"\b((?:fe)?male) parents?'? genotype ?= ?(het|hom|hem|w)", re.IGNORECASE)
_METADATA_ROWS = 50_000

# The report's headers of counts, and their parameters in the curated and in the computed procedure.
_COUNTS = {
    ("Total # Pups",): ("003", "057"),
    ("Total # WT Males", "Total # WT Females"): ("004", "058"),
    ("Total # Het Males", "Total # Het Females"): ("005", "059"),
    ("Total # Hom Males", "Total # Hom Females"): ("006", "060"),
    ("Total # Hem Males",): ("055", "055"),
}
_VIABILITY_HEADERS = ("Viability Phenotype HOMs/HEMIs", "Viability Phenotype")
REPORT_HEADERS = (*_VIABILITY_HEADERS, "Breeding Strategy", "Total # Pups")


def parameter_code(identifier: str) -> tuple[str, int] | None:
    """Split IMPC_VIA_057_001 into `("VIA", 57)`; None for a parameter of mice."""
    match = _PARAMETER.fullmatch(identifier) or _VERDICT_ONLY.fullmatch(identifier)
    return (match[1].upper(), int(match[2])) if match else None


def are_breeding(parameters: pa.DictionaryArray) -> np.ndarray:
    return cells.matches(parameters, lambda identifier: parameter_code(identifier) is not None)


def verdict_in(text: str) -> str | None:
    """The verdict in a text, such as `lethal`, or None. As at the IMPC, a reduced life span is subviable."""
    match = _VERDICT.search(text)
    return match and name_key(match[1]).replace("reducedlifespan", "subviable")


def strategy_in(text: str) -> str | None:
    """The cross as the curated procedure writes it, mother first: `HetXHem`."""
    parents = {sex.lower(): genotype for sex, genotype in _PARENT.findall(text)}
    cross = _CROSS.search(text)
    pair = (parents["female"], parents["male"]) if len(parents) == 2 else cross.groups() if cross else ()
    return "X".join("WT" if genotype[0] in "wW" else genotype.title() for genotype in pair) or None


def is_about_lines(table: Table) -> bool:
    """Whether a long table holds only viability and fertility, and so needs no sex or group column."""
    at = table.find("parameter_stable_id")
    found = (
        (are_breeding(batch.labels(at)).all() for batch in table.batches([at]))
        if at is not None
        else iter(())
    )
    return bool(next(found, False) and all(found))


def with_strategies(table: Table, rows: pa.Table, numbers: np.ndarray) -> Iterator[pa.Table]:
    """Copy the rows with these row numbers, and add the breeding cross from their `metadata`.

    That column is long and differs for each mouse, so it is read apart, and only where there are such rows.
    """
    if (at := table.find("metadata")) is None:
        return
    table = copy.copy(table)
    table.most_rows = _METADATA_ROWS
    texts: dict[int, Any] = {}
    for batch in (batch.filter(np.isin(batch.rows, numbers)) for batch in table.batches([at])):
        texts |= zip(batch.rows.tolist(), batch.cells[at].to_pylist(), strict=True)
    metadata = pa.array([str(texts.get(number)) for number in numbers.tolist()], pa.string())
    crosses = cells.relabel(cells.encode(metadata), strategy_in)
    kind = pa.array(np.full(len(rows), Kind.BREEDING_DETAIL, np.int8))
    rows = rows.set_column(rows.column_names.index("kind"), "kind", kind).append_column(STRATEGY, crosses)
    yield rows.filter(pc.is_valid(crosses))


def is_report(table: Table) -> bool:
    if table.find(*_VIABILITY_HEADERS) is not None:
        return True
    wanted = [table.find(header) for header in ("Phenotype", "Sex", "Colony Id", "Zygosity")]
    if (
        None in wanted
        or table.find("value", "category", "data_point", "external_sample_id", "mouse") is not None
    ):
        return False
    if isinstance(table, TextTable) and name_key(table.columns[-1]) == "comment":
        table.last_is_optional = True  # the fertility report leaves it out where it is empty
    at = wanted[0] or 0
    batch = next(table.batches([at]), None)
    labels = batch.labels(at).dictionary.to_pylist() if batch else []
    return bool(labels) and all(verdict_in(label) in ("fertile", "infertile") for label in labels)


def report_rows(batch: RowBlock, line: Mapping[str, Any]) -> Iterator[pa.Table]:
    """Convert a report to standard rows, given the columns of `line`. A row counts once, as its verdict."""
    table, nothing = batch.table, cells.repeated(None, len(batch))

    def labels(*headers: str) -> pa.DictionaryArray:
        return nothing if (at := table.find(*headers)) is None else batch.labels(at)

    def rows(parameter: pa.DictionaryArray, kind: Kind, **measured: Any) -> pa.Table:
        columns = {**line, "parameter_stable_id": parameter, "kind": np.full(len(batch), kind, np.int8)}
        columns |= {"value": np.full(len(batch), np.nan), "category": nothing} | measured
        return pa.table({name: columns[name] for name in (*OBSERVATIONS.names, STRATEGY) if name in columns})

    if table.find(*_VIABILITY_HEADERS) is None:
        ids = {"male": "IMPC_FER_001_001", "female": "IMPC_FER_019_001"}
        parameter = cells.relabel(labels("Sex"), lambda sex: ids.get(sex.casefold()))
        yield rows(parameter, Kind.BREEDING, category=labels("Phenotype"))
        return
    is_computed = cells.matches(
        labels("Viability Call Method"), lambda method: name_key(method) == "computed"
    )

    def parameters(numbers: tuple[str, str]) -> pa.DictionaryArray:
        return pa.DictionaryArray.from_arrays(
            is_computed.astype(np.int32), [f"IMPC_VIA_{n}_001" for n in numbers]
        )

    zygosity = cells.first_present(labels("Zygosity"), labels("Supporting Data"))
    verdict = combine(_with_zygosity, zygosity, labels(*_VIABILITY_HEADERS))
    strategy = cells.relabel(labels("Breeding Strategy"), strategy_in)
    yield rows(parameters(("001", "067")), Kind.BREEDING, category=verdict, **{STRATEGY: strategy})
    for headers, numbers in _COUNTS.items():
        places = [at for header in headers if (at := table.find(header)) is not None]
        if len(places) == len(headers):
            count = sum(map(batch.numbers, places))
            yield rows(parameters(numbers), Kind.BREEDING_DETAIL, value=count).filter(~np.isnan(count))


def _with_zygosity(zygosity: str | None, verdict: str | None) -> str | None:
    return verdict and f"{(zygosity or '').partition(' ')[0]} - {verdict}"
