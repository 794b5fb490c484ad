"""One gene's rows of a run, found without holding a whole table."""

import difflib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.job import refuse_unknown
from kompute_dask.errors import InputError
from kompute_dask.methods import METHODS
from kompute_dask.report.wording import printable
from kompute_dask.storage.schemas.imputation import IMPUTED
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.schemas.schema import TableSchema
from kompute_dask.storage.stored_run import StoredRun, read_part

_LINE_NAMES = ("gene_symbol", "gene_accession_id", "colony_id")
_READERS = 8  # on S3, reading many small parts is mostly waiting

# The columns that each choice is matched against.
_CHOICES = {
    "parameter": ("parameter_stable_id", "parameter_name", "phenotype"),
    "procedure": ("procedure_stable_id", "procedure_name"),
    "centre": ("phenotyping_center",),
    "colony": ("colony_id",),
    "zygosity": ("zygosity",),
}


class Gene(NamedTuple):
    name: str
    results: pa.Table  # smallest p-value first
    scores: pa.Table  # rows of `imputed`: the measured first, then the likeliest hits


class _NameIndex:
    """The names in each part of a table."""

    def __init__(self, run: StoredRun, schema: TableSchema, columns: Sequence[str]) -> None:
        self._run, self._schema, self._columns = run, schema, columns
        self._parts: dict[str, list[str]] = {}
        paths = run.parts(schema.name) if run.has(schema.name) else []
        with ThreadPoolExecutor(_READERS) as pool:
            for path, names in zip(paths, pool.map(self._names_in, paths), strict=True):
                for name in names:
                    self._parts.setdefault(name, []).append(path)
        self.names = set(self._parts)

    def rows(self, names: set[str]) -> pa.Table:
        paths = sorted({path for name in names for path in self._parts.get(name, ())})
        filters = [[(column, "in", sorted(names))] for column in self._columns]
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(lambda path: read_part(self._run.store, path, filters=filters), paths))
        return pa.concat_tables(found) if found else self._schema.arrow.empty_table()

    def _names_in(self, path: str) -> set[str]:
        table = read_part(self._run.store, path, self._columns)
        return {name for column in table.columns for name in pc.unique(column).to_pylist() if name}


def find_gene(run: StoredRun, query: str) -> Gene:
    """Look up a gene symbol, MGI id or colony. Letter case matters only to tell two names apart."""
    if not (run.has(RESULTS.name) or run.has(IMPUTED.name)):
        raise InputError(
            f"{run.store.url} has no results and no imputed scores. Run analyse or impute first."
        )
    lines, genes = _NameIndex(run, RESULTS, _LINE_NAMES), _NameIndex(run, IMPUTED, ["gene_symbol"])
    known, query = lines.names | genes.names, query.strip()
    names = {query} & known or {name for name in known if name.casefold() == query.casefold()}
    if not names:
        raise InputError(
            f"{run.store.url} has no gene or colony {printable(query)!r}. {_suggest(query, known)}"
        )
    results = lines.rows(names).sort_by("p_value")
    symbols = set(results["gene_symbol"].drop_null().to_pylist())
    scores = genes.rows(symbols | names).sort_by(
        [("measured", "descending"), ("hit_probability", "descending")]
    )
    return Gene(", ".join(sorted(symbols or names)), results, scores)


def narrow(gene: Gene, choices: Mapping[str, Sequence[str]]) -> Gene:
    """Keep the rows with the chosen parameters, centres and so on, by id or name."""
    refuse_unknown(choices, _CHOICES, "Choosing an analysis")
    results, scores = gene.results, gene.scores
    for choice, wanted in choices.items():
        columns = _CHOICES[choice]
        tables = [results, scores] if choice == "parameter" or not len(gene.results) else [results]
        known = {name for table in tables for name in _values(table, columns)}
        folded = {name.casefold() for name in known}
        for name in wanted:
            if name.casefold() not in folded:
                raise InputError(
                    f"{printable(gene.name)} has no {choice} {printable(name)!r}. {_suggest(name, known)}"
                )
        if wanted:
            results = _matching(results, columns, wanted)
            scores = _matching(scores, columns, wanted) if choice == "parameter" else scores
    return Gene(gene.name, results, scores)


def with_mice(results: pa.Table) -> pa.Table:
    """Viability and fertility are verdicts on a whole line, and have no mice to draw."""
    return results.filter(pc.field("method").isin([name for name, kind in METHODS.items() if kind.has_mice]))


def _values(table: pa.Table, columns: Sequence[str]) -> list[str]:
    return [
        name
        for column in columns
        if column in table.column_names
        for name in table[column].to_pylist()
        if name
    ]


def _matching(table: pa.Table, columns: Sequence[str], wanted: Sequence[str]) -> pa.Table:
    folded = {name.casefold() for name in wanted}
    rows = table.select([column for column in columns if column in table.column_names]).to_pylist()
    return table.filter(
        pa.array(
            [any(name and name.casefold() in folded for name in row.values()) for row in rows], pa.bool_()
        )
    )


def _suggest(query: str, known: set[str]) -> str:
    by_folded = {name.casefold(): name for name in sorted(known)}
    query = query.casefold()[:200]
    close = difflib.get_close_matches(query, by_folded, n=5) + [name for name in by_folded if query in name]
    if close:
        names = [printable(by_folded[name]) for name in dict.fromkeys(close)]
        return f"Did you mean {', '.join(names[:5])}?"
    return (
        f"It has, for example, {', '.join(map(printable, sorted(known)[:3]))}." if known else "It has none."
    )
