"""Group the calls into mouse models, in one task, and keep only the similarities that they need."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine import Output
from kompute_dask.errors import NothingToDo
from kompute_dask.stages.diseases import work
from kompute_dask.stages.diseases.calls import LINE
from kompute_dask.stages.diseases.knowledge import computed_table
from kompute_dask.stats.phenodigm.score import Matches, Reference
from kompute_dask.storage.store import Store

# What the IMPC gives a model that has no call: "no abnormal phenotype detected".
NO_PHENOTYPE = "MP:0002169"
MODELS_PER_UNIT = 500
_EMBRYO = re.compile(r"E\d+(\.\d)?|embryo.*", re.IGNORECASE)
_USUAL_LIFE_STAGE = "Early adult"
# `terms` has a list for each analysis.
_SCHEMA = pa.schema(dict.fromkeys(LINE, pa.string()) | {"known": work.TEXTS, "terms": pa.list_(work.TEXTS)})


def gather_models(
    store: Store, calls: Sequence[str], pieces: Sequence[str], analyses: Sequence[str], is_approximate: bool
) -> Output:
    names = work.as_dict(store.read_table(work.TERMS, ["id", "name"]), "id", "name")
    successors = work.as_dict(store.read_table(work.SUCCESSORS), "id", "current")
    if not is_approximate:
        names = work.as_dict(store.read_table(work.TABLE_NAMES), "id", "name") | names
    names |= {term: names[current] for term, current in successors.items() if current in names}
    models = _models(list(map(store.read_table, calls)), analyses, successors if is_approximate else {})
    if not models:
        raise NothingToDo("no line that was tested has a gene symbol, so there is no model to score.")
    called = {term for model in models for terms in model["terms"] for term in terms}
    mp_ids = pa.array(sorted(called | {NO_PHENOTYPE}))
    annotations = work.scored_diseases(store)["terms"]
    hp_ids = work.distinct_items(annotations)
    if is_approximate:
        all_mp_ids, computed = computed_table(store, hp_ids, mp_ids)
        rows: Callable[[], Iterable[Matches]] = computed.copy
    else:
        all_mp_ids, rows = _stored_table(store, pieces, hp_ids, mp_ids)
    is_called = np.arange(len(all_mp_ids)) < len(mp_ids)
    reference = Reference.of(work.membership(annotations, hp_ids), rows, is_called)
    table = pa.Table.from_pylist(_with_known(models, store.read_table(work.GENES)), _SCHEMA)
    groups = [table.slice(first, MODELS_PER_UNIT) for first in range(0, len(table), MODELS_PER_UNIT)]
    matches = reference.similarities[: len(mp_ids)]
    offsets = matches.indptr.astype(np.int32)
    files = {
        work.MODELS: groups,
        work.HP_TERMS: _named(hp_ids, names),
        work.MP_TERMS: _named(mp_ids, names)
        .append_column("matches", pa.ListArray.from_arrays(offsets, matches.indices.astype(np.int32)))
        .append_column("similarities", pa.ListArray.from_arrays(offsets, matches.data)),
        work.IDEALS: pa.table({name: getattr(reference, name) for name in work.IDEAL_COLUMNS}),
    }
    counts = {
        "models": len(models),
        "genes": len({model["gene_symbol"] for model in models}),
        "called_terms": len(called),
        "diseases_matchable": int(np.count_nonzero(reference.n_matchable)),
    }
    unknown = sorted(called - names.keys()) if is_approximate else []
    return Output(files, counts, data={"units": len(groups), "unknown": len(unknown), "such_as": unknown[:3]})


def _models(
    parts: Sequence[pa.Table], analyses: Sequence[str], successors: Mapping[str, str]
) -> list[dict[str, Any]]:
    """Group calls by allele, zygosity and life stage, with the terms of all sexes, colonies and centres."""
    grouped = pa.concat_tables(parts).group_by([*LINE, "analysis"])
    rows = grouped.aggregate([("mp_term_id", "distinct")]).to_pylist()
    stages = {row["life_stage_name"] for row in rows} - {None, "", "NA"}
    # Where other calls state their life stage, those that do not are of the usual one, as at the IMPC.
    unstated = _USUAL_LIFE_STAGE if stages else None
    stage_of = {stage: "Embryo" if _EMBRYO.fullmatch(stage) else stage for stage in stages}
    members = defaultdict(list)
    for row in rows:
        row["life_stage_name"] = stage_of.get(row["life_stage_name"], unstated)
        allele = row["allele_symbol"] or row["allele_accession_id"]
        key = (row["gene_symbol"], allele, row["zygosity"], row["life_stage_name"])
        members[tuple(part or "" for part in key)].append(row)
    models = []
    for _, own in sorted(members.items()):
        terms: dict[str, set[str]] = {analysis: set() for analysis in analyses}
        for row in own:
            terms[row["analysis"]].update(successors.get(term, term) for term in row["mp_term_id_distinct"])
        line = {name: min(filter(None, (row[name] for row in own)), default=None) for name in LINE}
        models.append(line | {"terms": list(map(sorted, terms.values()))})
    return models


def _with_known(models: Sequence[dict[str, Any]], known: pa.Table) -> list[dict[str, Any]]:
    """Add each model's known diseases. A gene is found by its MGI id, as symbols change; else by symbol."""
    by_name = defaultdict[str, set[str]](set)
    for gene in known.to_pylist():
        for name in filter(None, (gene["accession"], gene["symbol"])):
            by_name[name.casefold()].update(gene["diseases"])

    def diseases(model: Mapping[str, Any]) -> set[str]:
        accession = (model["gene_accession_id"] or "").casefold()
        return by_name.get(accession, by_name.get(model["gene_symbol"].casefold(), set()))

    return [model | {"known": sorted(diseases(model))} for model in models]


def _stored_table(
    store: Store, pieces: Sequence[str], hp_ids: pa.Array, called: pa.Array
) -> tuple[pa.Array, Callable[[], Iterable[Matches]]]:
    """The MP ids of the table of similarities, the called ones first, and a reader of its pieces."""
    mp_ids = called
    for piece in store.ahead(lambda path: store.read_table(path, ["mp"]), pieces, most=4):
        listed = piece["mp"].combine_chunks().dictionary
        mp_ids = pc.unique(pa.concat_arrays([mp_ids, listed]))

    def table() -> Iterator[Matches]:
        for piece in store.ahead(store.read_table, pieces, most=2):
            hp, mp = _places(piece["hp"], hp_ids), _places(piece["mp"], mp_ids)
            yield Matches(hp, mp, piece["similarity"].to_numpy()).where(hp >= 0)

    return mp_ids, table


def _places(column: pa.ChunkedArray, ids: pa.Array) -> np.ndarray:
    terms = column.combine_chunks()
    return work.places(terms.dictionary, ids)[terms.indices.to_numpy()]


def _named(ids: pa.Array, names: Mapping[str, str]) -> pa.Table:
    listed = [names.get(term, term) for term in ids.to_pylist()]
    return pa.table({"id": ids, "name": pa.array(listed, pa.string())})
