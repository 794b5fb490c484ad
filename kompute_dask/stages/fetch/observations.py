"""Download the selected mutants and their controls from Solr, one centre and parameter per unit."""

import difflib
import hashlib
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import pyarrow as pa

from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.reading import Selection
from kompute_dask.engine import ActiveRun, Output, RowCounts, Step, Unit, part_name
from kompute_dask.errors import InputError, RunError
from kompute_dask.readers.observations.breeding import parameter_code
from kompute_dask.readers.solr import UNIQUE_KEY, Document, Solr, any_of
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY
from kompute_dask.storage.store import Store

CENTRE, PARAMETER, GENE = "phenotyping_center", "parameter_stable_id", "gene_symbol"
# With the centre and the parameter, these make a series.
SERIES_FIELDS = tuple(name for name in SERIES_KEY if name not in (CENTRE, PARAMETER))
TEXT_FIELDS = (
    *(UNIQUE_KEY, CENTRE, PARAMETER, *SERIES_FIELDS, "procedure_group", "procedure_name", "parameter_name"),
    *("external_sample_id", "biological_sample_group", "colony_id", "zygosity", "sex"),
    *GENE_NAMES,
    *("date_of_experiment", "observation_type", "category", "text_value"),
)
NUMBER_FIELDS = ("data_point", "discrete_point", "weight")
# A long list in every row. It is asked for only beside a count of pups, where it gives the cross.
METADATA = "metadata"

# The fields in which each part of a selection is looked up.
_NAMED_BY = {
    "centre": (CENTRE,),
    "procedure": ("procedure_stable_id", "procedure_group", "procedure_name"),
    "parameter": (PARAMETER, "parameter_name"),
    "gene": ("gene_symbol", "gene_accession_id"),
}
_MUTANTS, _CONTROLS = (any_of("biological_sample_group", [group]) for group in ("experimental", "control"))
# Viability and fertility rows describe a whole line, and have no mouse, date or controls.
_LINE_LEVEL = any_of("procedure_group", ["IMPC_VIA", "IMPC_FER"])
_VALUES_PER_FILTER = 40  # keeps a request within the 8 kB that servers allow
_ROWS_PER_PART = 50_000
_SECONDS_PER_ROW = 2e-4

Query = tuple[str, ...]
Place = tuple[str, str]  # a centre and a parameter


def fetch_observations(run: ActiveRun, selection: Selection, settings: FetchSettings) -> list[str]:
    solr = Solr(settings.solr_url, settings.page_size, settings.solr_timeout)
    selected = _queries(solr, selection)
    queries, rows = _find_mutants(solr, selected)
    if not rows:
        raise InputError(f"No mutant at {solr.url} matches all of the selection. Leave a part of it out.")
    # Viability and fertility come with any part of a gene's results, since they explain its zygosities.
    genes: dict[Place, frozenset[str]] = {}
    if selection.procedure or selection.parameter:
        whole_lines = _queries(solr, Selection(centre=selection.centre, gene=selection.gene))
        more, counted = _find_mutants(solr, [(*query, _LINE_LEVEL) for query in whole_lines])
        found = frozenset(gene for query in selected for gene in solr.counts(GENE, query))
        for place in counted.keys() - rows.keys():
            queries[place], rows[place], genes[place] = more[place], counted[place], found
    for centre in {centre for centre, _ in rows}:
        controls = solr.counts(PARAMETER, (_CONTROLS, any_of(CENTRE, [centre])))
        rows.update({(centre, name): n for name, n in controls.items() if (centre, name) in rows})
    # One request at a time, from this process, is all that a shared public server should be asked for.
    units = []
    for index, place in enumerate(sorted(rows)):
        args = (solr, *place, queries[place], genes.get(place), part_name(index))
        units.append(Unit(part_name(index), _download, args, _SECONDS_PER_ROW * rows[place], on_driver=True))
    # The counts change with the release, so that a resumed download does not mix two.
    release = hashlib.sha256(json.dumps(sorted(rows.items())).encode()).hexdigest()
    identity = {"settings": [selection], "inputs": [{"url": solr.url, "counts_sha256": release}]}
    counts = run.execute(Step("download-observations", identity, units)).counts
    return [
        f"Fetched {counts['mutant_rows']:,} observations of mutants and {counts['control_rows']:,} of their "
        f"controls: {run.out.locate('observations')}"
    ]


def _queries(solr: Solr, selection: Selection) -> list[Query]:
    """Queries whose matches together are the selected mutants."""
    choices = [_filters(solr, part, names) for part, names in selection.model_dump().items() if names]
    return [(_MUTANTS, *filters) for filters in itertools.product(*choices)]


def _filters(solr: Solr, part: str, names: Sequence[str]) -> list[str]:
    """Filters for the names as the server spells them, since Solr minds letter case."""
    missing, filters = {name.casefold(): name for name in names}, []
    known: dict[str, str] = {}
    for field in _NAMED_BY[part]:
        values = sorted(solr.counts(field, (_MUTANTS,)))
        found = [value for value in values if value.casefold() in missing]
        batches = range(0, len(found), _VALUES_PER_FILTER)
        filters += [any_of(field, found[first : first + _VALUES_PER_FILTER]) for first in batches]
        known |= {value.casefold(): value for value in values}
        missing = {folded: name for folded, name in missing.items() if folded not in known}
        if not missing:
            return filters
    folded, name = next(iter(missing.items()))
    close = [known[match] for match in difflib.get_close_matches(folded, known)]
    advice = f"Did you mean {' or '.join(close)}?" if close else "Check the spelling."
    raise InputError(f"--{part}: {solr.url} has no mutants of the {part} {name!r}. {advice}")


def _find_mutants(solr: Solr, queries: Sequence[Query]) -> tuple[dict[Place, list[Query]], Counter[Place]]:
    """By centre and parameter, the queries that have matches there, and how many."""
    matching, rows = defaultdict(list), Counter[Place]()
    for query in queries:
        for centre in solr.counts(CENTRE, query):
            for parameter, count in solr.counts(PARAMETER, (*query, any_of(CENTRE, [centre]))).items():
                matching[centre, parameter].append(query)
                rows[centre, parameter] += count
    return matching, rows


def _download(
    store: Store,
    solr: Solr,
    centre: str,
    parameter: str,
    queries: Sequence[Query],
    genes: frozenset[str] | None,
    name: str,
) -> Iterator[Output]:
    """Download one parameter of one centre into Parquet files. With `genes`, only their mutants are kept."""
    counts = Counter[str](mutant_rows=0, control_rows=0)
    fields = (*TEXT_FIELDS, *NUMBER_FIELDS, *([METADATA] if parameter_code(parameter) else []))
    place = any_of(CENTRE, [centre]), any_of(PARAMETER, [parameter])
    documents = _mutants_then_controls(solr, fields, place, queries, genes, counts)
    for piece in itertools.count():
        if not (batch := list(itertools.islice(documents, _ROWS_PER_PART))):
            break
        yield Output(files={f"observations/{name}-{piece:03}.parquet": _as_table(batch)})
    used = counts["mutant_rows"] + counts["control_rows"]
    set_aside = {why: counts.pop(why, 0) for why in ("selected_twice", "other_gene", "other_series")}
    yield Output(counts=counts, rows=RowCounts(used + sum(set_aside.values()), used, set_aside))


def _mutants_then_controls(
    solr: Solr,
    fields: Sequence[str],
    place: Query,
    queries: Sequence[Query],
    genes: frozenset[str] | None,
    counts: Counter[str],
) -> Iterator[Document]:
    seen, series = set(), set()
    for query in queries:
        for document in itertools.chain.from_iterable(solr.pages((*query, *place), fields)):
            if genes is not None and document.get(GENE) not in genes:
                counts["other_gene"] += 1
                continue
            is_new = document[UNIQUE_KEY] not in seen
            counts["mutant_rows" if is_new else "selected_twice"] += 1
            if is_new:
                seen.add(document[UNIQUE_KEY])
                series.add(_series_of(document))
                yield document
    if genes is not None:
        return
    if not series:
        raise RunError(
            f"{solr.url} changed while it was read: it no longer has mutants for {' '.join(place)}."
        )
    narrowing = [
        any_of(field, sorted(values))
        for field, values in zip(SERIES_FIELDS, map(set, zip(*series, strict=True)), strict=True)
        if None not in values and len(values) <= _VALUES_PER_FILTER
    ]
    for document in itertools.chain.from_iterable(solr.pages((_CONTROLS, *place, *narrowing), fields)):
        is_matched = _series_of(document) in series
        counts["control_rows" if is_matched else "other_series"] += 1
        if is_matched:
            yield document


def _series_of(document: Document) -> tuple[str | None, ...]:
    return tuple(document.get(field) for field in SERIES_FIELDS)


def _as_table(documents: Sequence[Document]) -> pa.Table:
    """Convert Solr's documents to a table, with null for the fields that a document leaves out."""
    kinds = dict.fromkeys(TEXT_FIELDS, pa.string()) | dict.fromkeys(NUMBER_FIELDS, pa.float64())
    columns = {name: pa.array([doc.get(name) for doc in documents]).cast(kinds[name]) for name in kinds}
    metadata = ["::".join(doc.get(METADATA, ())) or None for doc in documents]  # as in the IMPC's Parquet
    return pa.table(columns | {METADATA: pa.array(metadata, pa.string())})
