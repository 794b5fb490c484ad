"""Look up a gene's rows in a run's tables, without loading a whole table."""

import difflib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.config.job import refuse_unknown
from kompute_dask.errors import InputError
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.results import interpreted
from kompute_dask.methods import METHODS_WITH_MICE
from kompute_dask.report.wording import printable
from kompute_dask.storage.schemas.diseases import DISEASE_COUNTS, DISEASE_MODELS
from kompute_dask.storage.schemas.imputation import IMPUTED
from kompute_dask.storage.schemas.results import GENES, RESULTS
from kompute_dask.storage.schemas.schema import TableSchema
from kompute_dask.storage.schemas.series import course_name
from kompute_dask.storage.store import PARALLEL_REQUESTS, made_ahead
from kompute_dask.storage.stored_run import StoredRun, read_part

# The columns by which each table's rows can be asked for.
NAME_COLUMNS = {
    RESULTS.name: ("gene_symbol", "gene_accession_id", "colony_id"),
    IMPUTED.name: ("gene_symbol",),
    GENES.name: ("gene_symbol",),
    DISEASE_MODELS.name: ("gene_symbol", "gene_accession_id"),
}
_MOST_NAMES_OF_A_GENE = 12
_READERS, _ROW_READERS = 8, 2  # of parts on disk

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
    results: pa.Table  # `interpreted`, smallest p-value first
    scores: pa.Table  # rows of `imputed`: the measured first, then the likeliest hits
    pooled: pa.Table  # rows of `genes`, smallest p-value first
    diseases: pa.Table  # rows of `disease_models` for the run's own calls, best first
    is_narrowed: bool = False  # to some of its analyses


class _NameIndex:
    """The names in each part of a table."""

    def __init__(self, run: StoredRun, schema: TableSchema) -> None:
        self._run, self._schema, self._columns = run, schema, NAME_COLUMNS[schema.name]
        self._parts: dict[str, list[str]] = {}
        paths = run.parts(schema.name) if run.has(schema.name) else []
        readers = _READERS if run.store.is_local else PARALLEL_REQUESTS
        for path, names in zip(paths, made_ahead(self._names_in, paths, readers), strict=True):
            for name in names:
                self._parts.setdefault(name, []).append(path)
        self.names = set(self._parts)

    def rows(self, names: set[str]) -> pa.Table:
        paths = sorted({path for name in names for path in self._parts.get(name, ())})
        filters = [[(column, "in", sorted(names))] for column in self._columns]
        readers = _ROW_READERS if self._run.store.is_local else 2 * _READERS
        found = list(
            made_ahead(lambda path: read_part(self._run.store, path, filters=filters), paths, readers)
        )
        return pa.concat_tables(found) if found else self._schema.arrow.empty_table()

    def _names_in(self, path: str) -> set[str]:
        table = read_part(self._run.store, path, self._columns)
        return {name for column in table.columns for name in pc.unique(column).to_pylist() if name}


class GeneFinder:
    """Looks up gene symbols, MGI ids and colonies. Letter case matters only to tell two names apart."""

    def __init__(self, run: StoredRun) -> None:
        if not any(map(run.has, NAME_COLUMNS)):
            raise InputError(
                f"{run.store.url} has no results and no imputed scores. Run analyse or impute first."
            )
        self._run = run
        self._indexes = run.store.each(
            lambda schema: _NameIndex(run, schema), (RESULTS, IMPUTED, GENES, DISEASE_MODELS)
        )
        self._known = set[str]().union(*(index.names for index in self._indexes))

    def find_all(self, queries: Sequence[str]) -> list[Gene]:
        """A query that is no name may be several, between commas. None means a small study's only gene."""
        if not queries:
            return [self._only_gene()]
        lists = ([query] if self._names(query) else query.split(",") for query in queries)
        parts = [part.strip() for names in lists for part in names if part.strip()] or queries
        return [self.find(query) for query in dict.fromkeys(parts)]

    def find(self, query: str) -> Gene:
        if not (names := self._names(query)):
            raise InputError(
                f"{printable(query.strip())!r} is not in this run, which says nothing of its phenotype: "
                f"{self._run.store.url} has no such gene or colony. {_suggest(query.strip(), self._known)}"
            )
        lines, scores, pooled, models = self._indexes
        results = lines.rows(names).sort_by("p_value")
        symbols = set(results["gene_symbol"].drop_null().to_pylist())
        diseases = models.rows(symbols | names).sort_by([("score", "descending")])
        return Gene(
            ", ".join(sorted(symbols or names)),
            interpreted(results, Criteria.of(self._run)),
            scores.rows(symbols | names).sort_by(
                [("measured", "descending"), ("hit_probability", "descending")]
            ),
            pooled.rows(symbols | names).sort_by("p_value"),
            diseases.filter(pc.field("analysis") == leading_analysis(self._run))
            if len(diseases)
            else diseases,
        )

    def _names(self, query: str) -> set[str]:
        query = query.strip()
        return {query} & self._known or {name for name in self._known if name.casefold() == query.casefold()}

    def _only_gene(self) -> Gene:
        names = sorted(self._known)
        for gene in map(self.find, names if len(names) <= _MOST_NAMES_OF_A_GENE else ()):
            own = {gene.name, *_values(gene.results, NAME_COLUMNS[RESULTS.name])}
            if own >= self._known:
                return gene
        raise InputError(f"Say which gene, with --gene. {_suggest('?', self._known)}")


def find_gene(run: StoredRun, query: str) -> Gene:
    return GeneFinder(run).find(query)


def leading_analysis(run: StoredRun) -> str:
    """Of the analyses whose calls were scored against diseases, the one that makes the run's calls."""
    return run.read(DISEASE_COUNTS.name, ["analysis"])["analysis"][-1].as_py()


def narrow(gene: Gene, choices: Mapping[str, Sequence[str]]) -> Gene:
    """Keep the rows with the chosen parameters, centres and so on, by id or name."""
    refuse_unknown(choices, _CHOICES, "Choosing an analysis")
    results, scores = gene.results, gene.scores
    for choice, wanted in choices.items():
        columns = _CHOICES[choice]
        tables = [results, scores] if choice == "parameter" or not len(gene.results) else [results]
        known = {name for table in tables for name in _values(table, columns)}
        folded = {name.casefold() for name in known}
        if choice == "parameter":
            wanted = [own for name in wanted for own in _with_summaries(name, folded)]
        for name in wanted:
            if name.casefold() not in folded:
                raise InputError(
                    f"{printable(gene.name)} has no {choice} {printable(name)!r}. {_suggest(name, known)}"
                )
        if wanted:
            results = _matching(results, columns, wanted)
            scores = _matching(scores, columns, wanted) if choice == "parameter" else scores
    kept = set(zip(*results.select(["parameter_stable_id", "zygosity"]).to_pydict().values(), strict=True))
    pooled = gene.pooled
    if len(gene.results):
        places = zip(*pooled.select(["parameter_stable_id", "zygosity"]).to_pydict().values(), strict=True)
        pooled = pooled.filter(pa.array([place in kept for place in places], pa.bool_()))
    return gene._replace(results=results, scores=scores, pooled=pooled, is_narrowed=any(choices.values()))


def _with_summaries(name: str, known: set[str]) -> list[str]:
    """The known forms of a parameter's name. A time course is stored only as its summaries."""
    return sorted(form for form in known if name.casefold() in (form, course_name(form))) or [name]


def with_mice(results: pa.Table) -> pa.Table:
    """The results that have mice to draw, which viability and fertility lack."""
    return results.filter(pc.field("method").isin(METHODS_WITH_MICE))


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
