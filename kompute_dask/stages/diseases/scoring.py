"""Score models against every disease, and count the known diseases that have a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.engine import Output, part_name
from kompute_dask.stages.diseases import work
from kompute_dask.stages.diseases.calls import LINE
from kompute_dask.stages.diseases.models import NO_PHENOTYPE
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.phenodigm.score import DiseaseScores, Reference, Scorer
from kompute_dask.stats.phenodigm.terms import row_of
from kompute_dask.storage.schemas.diseases import DISEASE_COUNTS, DISEASE_MODELS, LIST_SEPARATOR, MODEL_SCORE
from kompute_dask.storage.store import Store

_RUN = 128  # diseases that are searched for one greatest score


@dataclass(frozen=True)
class Shared:
    """The data that every scoring unit needs. One task loads it, so it reaches each worker once."""

    scorer: Scorer
    diseases: pa.Table  # each has the columns id and name
    hp: pa.Table
    mp: pa.Table


class _Pairs(NamedTuple):
    """A model's listed diseases, best first."""

    disease: Integers
    known: np.ndarray
    score: Floats
    max_score: Floats
    average_score: Floats
    # Pair after pair: the disease's terms and the model's, and the best match of each on the other side.
    hp: Integers
    best_of_hp: Floats
    mp: Integers
    best_of_mp: Floats


def load_shared(store: Store) -> Shared:
    diseases = work.scored_diseases(store)
    hp, mp, ideals = map(store.read_table, (work.HP_TERMS, work.MP_TERMS, work.IDEALS))
    matches, values = mp["matches"].combine_chunks(), mp["similarities"].combine_chunks()
    arrays = (array.to_numpy() for array in (values.flatten(), matches.flatten(), matches.offsets))
    reference = Reference(
        work.membership(diseases["terms"], hp["id"].combine_chunks()),
        sparse.csr_array(tuple(arrays), shape=(len(mp), len(hp))),
        **{name: ideals[name].to_numpy() for name in work.IDEAL_COLUMNS},
    )
    return Shared(Scorer(reference), *(table.select(["id", "name"]) for table in (diseases, hp, mp)))


def score_models(
    store: Store, index: int, analyses: Sequence[str], top: int, is_approximate: bool, shared: Shared
) -> Output:
    models, diseases = store.read_table(work.MODELS, row_groups=[index]), shared.scorer.reference.diseases
    # A case is a model in one analysis. Many cases have the same calls, which are scored once.
    calls = pc.list_flatten(models["terms"])
    terms = _rows(work.membership(calls, shared.mp["id"]))
    known = _rows(work.membership(models["known"], shared.diseases["id"]))
    uncalled = (shared.mp["id"].index(NO_PHENOTYPE).as_py(),)
    cases = defaultdict(list)
    for case, own in enumerate(terms):
        cases[own or uncalled].append(case)
    found, distinct = dict[int, _Pairs](), sorted(cases)
    for own, scores in zip(distinct, shared.scorer.scores(distinct), strict=True):
        pairs_with = cache(partial(_pairs, diseases, own, scores, top))
        found |= {case: pairs_with(known[case // len(analyses)]) for case in cases[own]}
    each = [found[case] for case in range(len(terms))]
    pairs = _Pairs(*map(np.concatenate, zip(*each, strict=True)))
    of_case = np.repeat(np.arange(len(each)), [len(listed.disease) for listed in each])
    n_terms, n_disease_terms = (
        np.array(list(map(len, terms)))[of_case],
        np.diff(diseases.indptr)[pairs.disease],
    )
    columns = {
        **{name: models[name].take(of_case // len(analyses)) for name in LINE},
        "analysis": pa.array(analyses).take(of_case % len(analyses)),
        **{f"disease_{name}": shared.diseases[name].take(pairs.disease) for name in ("id", "name")},
        **{name: getattr(pairs, name) for name in ("score", "max_score", "average_score", "known")},
        "approximate": np.full(len(of_case), is_approximate),
        "n_model_terms": n_terms,
        "n_disease_terms": n_disease_terms,
        **_matched("mp", shared.mp, pairs.mp, pairs.best_of_mp, np.maximum(n_terms, 1)),
        **_matched("hp", shared.hp, pairs.hp, pairs.best_of_hp, n_disease_terms),
    }
    table = pa.table(columns, DISEASE_MODELS.arrow)
    of_known = table.select(["analysis", "gene_symbol", "disease_id", "score"]).filter(table["known"])
    return Output({f"{DISEASE_MODELS.name}/{part_name(index)}.parquet": table, _known_path(index): of_known})


def _rows(matrix: sparse.csr_array) -> list[tuple[int, ...]]:
    return [tuple(row_of(matrix, row).tolist()) for row in range(matrix.shape[0])]


def _pairs(
    diseases: sparse.csr_array, terms: Sequence[int], scores: DiseaseScores, top: int, known: Sequence[int]
) -> _Pairs:
    """The known diseases, and the `top` best others that match at all."""
    others = scores.max_score + scores.average_score
    others[list(known)] = 0
    places = np.array([*known, *_greatest(others, top)], int)
    total = (scores.max_score[places] + scores.average_score[places]) / 2
    order = np.lexsort((places, -total))
    places = places[order]
    hp = np.concatenate([diseases.indices[:0], *(row_of(diseases, place) for place in places.tolist())])
    best_of_mp = np.array([best[places] for best in scores.best_of_mp]).T
    return _Pairs(
        *(places, order < len(known), total[order], scores.max_score[places], scores.average_score[places]),
        *(hp, scores.best_of_hp[hp], np.array([*terms] * len(places), int), best_of_mp.ravel()),
    )


def _greatest(values: Floats, count: int) -> list[int]:
    """The places of the greatest positive values; of equal ones, the first."""
    # As many values as are wanted reach the least of that many runs' greatest, so no lower one is sorted.
    peaks = np.sort(np.maximum.reduceat(values, np.arange(0, len(values), _RUN)))
    floor = peaks[-count] if count <= len(peaks) else 0
    places = np.flatnonzero(values >= floor if floor else values > 0)
    return places[np.argsort(-values[places], stable=True)[:count]].tolist()


def _matched(
    ontology: str, labels: pa.Table, terms: Integers, best: Floats, counts: Integers
) -> dict[str, pa.Array]:
    """The columns that list each pair's terms with any match, best first. A pair has `counts` terms."""
    pair = np.repeat(np.arange(len(counts)), counts)[best > 0]
    # Complex numbers sort by their two parts in one pass.
    listed = terms[best > 0][np.argsort(pair - 1j * best[best > 0], stable=True)]
    offsets = np.searchsorted(pair, np.arange(len(counts) + 1)).astype(np.int32)
    is_empty = pa.array(np.diff(offsets) == 0)
    return {
        f"matched_{ontology}_{name}s": pc.binary_join(
            pa.ListArray.from_arrays(offsets, labels[name].combine_chunks().take(listed), mask=is_empty),
            LIST_SEPARATOR,
        )
        for name in ("id", "name")
    }


def _known_path(index: int) -> str:
    return f"{work.FOLDER}/known-scores/{part_name(index)}.parquet"


def count_models(store: Store, units: int, analyses: Sequence[str], is_approximate: bool) -> Output:
    """Count modelled genes, diseases and pairs. The soft-windowing paper does not say which it counted."""
    scores = pa.concat_tables(store.read_tables(map(_known_path, range(units))))
    rows = []
    for analysis in analyses:
        known = scores.filter(pc.field("analysis") == analysis)
        row: dict[str, Any] = {"analysis": analysis, "approximate": is_approximate}
        modelled = known.filter(pc.field("score") >= MODEL_SCORE)
        for name, chosen in (("known", known), ("modelled", modelled)):
            genes, diseases = chosen["gene_symbol"].to_pylist(), chosen["disease_id"].to_pylist()
            row[f"{name}_genes"], row[f"{name}_diseases"] = len(set(genes)), len(set(diseases))
            row[f"{name}_pairs"] = len(set(zip(genes, diseases, strict=True)))
        rows.append(row)
    table = pa.Table.from_pylist(rows, DISEASE_COUNTS.arrow)
    return Output({f"{DISEASE_COUNTS.name}/{part_name(0)}.parquet": table}, data=rows)
