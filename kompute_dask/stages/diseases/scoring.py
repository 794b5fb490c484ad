"""Score models against every disease, and count the known diseases that have a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from kompute_dask.engine import Output, part_name
from kompute_dask.stages.diseases import work
from kompute_dask.stages.diseases.calls import LINE
from kompute_dask.stages.diseases.models import NO_PHENOTYPE
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.phenodigm.score import DiseaseScores, Reference, scorer
from kompute_dask.stats.phenodigm.terms import row_of
from kompute_dask.storage.schemas.diseases import DISEASE_COUNTS, DISEASE_MODELS, LIST_SEPARATOR, MODEL_SCORE
from kompute_dask.storage.store import Store

_UNANNOTATED = {"score": 0.0, "max_score": 0.0, "average_score": 0.0, "n_disease_terms": 0}


@dataclass(frozen=True)
class Labels:
    ids: np.ndarray
    names: np.ndarray
    places: dict[str, int]

    @classmethod
    def of(cls, table: pa.Table) -> "Labels":
        ids = table["id"].to_numpy()
        return cls(ids, table["name"].to_numpy(), {key: place for place, key in enumerate(ids)})

    def matched(self, ontology: str, terms: Integers, best: Floats) -> dict[str, str | None]:
        """The columns that list the terms with any match, best first."""
        listed = terms[np.argsort(-best, stable=True)[: np.count_nonzero(best)]]
        return {
            f"matched_{ontology}_ids": LIST_SEPARATOR.join(self.ids[listed]) or None,
            f"matched_{ontology}_names": LIST_SEPARATOR.join(self.names[listed]) or None,
        }


@dataclass(frozen=True)
class Shared:
    """The data that every scoring unit needs. One task loads it, so it reaches each worker once."""

    reference: Reference
    diseases: Labels
    hp: Labels
    mp: Labels


def load_shared(store: Store) -> Shared:
    diseases, hp, mp, ideals = map(
        store.read_table, (work.DISEASES, work.HP_TERMS, work.MP_TERMS, work.IDEALS)
    )
    matches, values = mp["matches"].combine_chunks(), mp["similarities"].combine_chunks()
    arrays = (array.to_numpy() for array in (values.flatten(), matches.flatten(), matches.offsets))
    reference = Reference(
        work.membership(diseases["terms"], hp["id"].combine_chunks()),
        sparse.csr_array(tuple(arrays), shape=(len(mp), len(hp))),
        **{name: ideals[name].to_numpy() for name in work.IDEAL_COLUMNS},
    )
    return Shared(reference, *map(Labels.of, (diseases, hp, mp)))


def score_models(
    store: Store, index: int, analyses: Sequence[str], top: int, is_approximate: bool, shared: Shared
) -> Output:
    score = scorer(shared.reference)

    @cache  # a model's calls are often the same in every analysis
    def pairs(terms: tuple[str, ...], known: tuple[str, ...]) -> list[dict[str, Any]]:
        places = np.array([shared.mp.places[term] for term in terms or (NO_PHENOTYPE,)])
        found = _pairs(shared, places, score(places.tolist()), known, top)
        return sorted(found, key=lambda pair: (-pair["score"], pair["disease_id"]))

    rows = []
    for model in store.read_table(work.MODELS, row_groups=[index]).to_pylist():
        line = {name: model[name] for name in LINE} | {"approximate": is_approximate}
        for analysis, terms in zip(analyses, model["terms"], strict=True):
            own = line | {"analysis": analysis, "n_model_terms": len(terms)}
            rows += [own | pair for pair in pairs(tuple(terms), tuple(model["known"]))]
    table = pa.Table.from_pylist(rows, DISEASE_MODELS.arrow)
    known = table.filter(table["known"]).select(["analysis", "gene_symbol", "disease_id", "score"])
    return Output({f"{DISEASE_MODELS.name}/{part_name(index)}.parquet": table, _known_path(index): known})


def _pairs(
    shared: Shared, terms: Integers, scores: DiseaseScores, known: Sequence[str], top: int
) -> Iterator[dict[str, Any]]:
    """The known diseases, and the `top` best others that match at all."""
    total, places = scores.score, shared.diseases.places
    annotated = [places[disease] for disease in known if disease in places]
    others = total.copy()
    others[annotated] = 0
    for place in (*annotated, *_greatest(others, top)):
        hp = row_of(shared.reference.diseases, place)
        yield {
            "disease_id": shared.diseases.ids[place],
            "disease_name": shared.diseases.names[place],
            "score": total[place],
            "max_score": scores.max_score[place],
            "average_score": scores.average_score[place],
            "known": place in annotated,
            "n_disease_terms": len(hp),
            **shared.mp.matched("mp", terms, scores.best_of_mp[:, place]),
            **shared.hp.matched("hp", hp, scores.best_of_hp[hp]),
        }
    yield from ({"disease_id": key, "known": True, **_UNANNOTATED} for key in known if key not in places)


def _greatest(values: Floats, count: int) -> list[int]:
    """The places of the greatest positive values; of equal ones, the first."""
    places = np.flatnonzero(values > 0)
    if len(places) > count > 0:
        places = places[values[places] >= np.partition(values[places], -count)[-count]]
    return places[np.argsort(-values[places], stable=True)[:count]].tolist()


def _known_path(index: int) -> str:
    return f"{work.FOLDER}/known-scores/{part_name(index)}.parquet"


def count_models(store: Store, units: int, analyses: Sequence[str], is_approximate: bool) -> Output:
    """Count modelled genes, diseases and pairs. The soft-windowing paper does not say which it counted."""
    scores = pa.concat_tables(store.read_table(_known_path(index)) for index in range(units))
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
