"""Score a model M, a set of MP terms, against a disease D, a set of HP terms.

    max(M) = max s(h, m)
    avg(M) = (Σ_h max_m s(h, m) + Σ_m max_h s(h, m)) / (|D| + |M|)

D counts only terms that match some MP term; M counts all. Each part is taken in percent of that of the
ideal model, the set of the disease terms' best matches among all MP terms, and capped at 100.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.phenodigm.terms import MergedOntology, incidence, row_of

_REMEMBERED_TERMS = 1024
_MODELS_AT_ONCE = 16  # one pass through the diseases serves them all, within the processor's cache


class Matches(NamedTuple):
    """Rows of a table of similarities, all above 0."""

    hp: Integers
    mp: Integers
    similarity: Floats

    def where(self, kept: np.ndarray) -> "Matches":
        return Matches(self.hp[kept], self.mp[kept], self.similarity[kept])


def needed_matches(ontology: MergedOntology, hp: Integers, mp: Integers, called: Integers) -> list[Matches]:
    """The rows of the ontology's table that scoring reads: those of called terms and of ideal models' terms.

    `called` and the rows hold places in `hp` and `mp`.
    """
    partners = [
        mp_places[values.argmax()] for _, mp_places, values in ontology.matches(hp, mp) if len(values)
    ]
    needed = np.union1d(called, np.array(partners, int))
    rows = sorted(ontology.matches(mp[needed], hp), key=lambda row: row[0])
    if not rows:
        return []
    _, places, values = zip(*rows, strict=True)
    return [
        Matches(np.concatenate(places), np.repeat(needed, list(map(len, places))), np.concatenate(values))
    ]


@dataclass(frozen=True)
class Reference:
    """All that scoring needs of the diseases and of the table of similarities."""

    diseases: sparse.csr_array  # disease × HP term
    similarities: sparse.csr_array  # MP term × HP term, for the terms that models have
    n_matchable: Integers  # |D|
    ideal_max: Floats
    ideal_average: Floats

    @classmethod
    def of(
        cls, diseases: sparse.csr_array, table: Callable[[], Iterable[Matches]], is_called: np.ndarray
    ) -> "Reference":
        """Build from the pieces that `table` gives, read twice. `is_called` marks the models' MP terms."""
        (n_diseases, n_hp), n_mp = diseases.shape, len(is_called)
        best, partner = _best_matches(table(), n_hp)
        is_matchable = best > 0
        # A term of an ideal model matches the disease at least as well as the term that chose it.
        floor = np.full(n_mp, np.inf)
        np.minimum.at(floor, partner[is_matchable], best[is_matchable])
        floor[is_called] = 0
        kept = _as_matrix([piece.where(piece.similarity >= floor[piece.mp]) for piece in table()], n_mp, n_hp)

        matchable = np.flatnonzero(is_matchable)
        ideals = diseases @ incidence(matchable, partner[matchable], (n_hp, n_mp))
        holders, users = diseases.T.tocsr(), ideals.T.tocsr()
        total = diseases @ best
        for term in np.flatnonzero(np.diff(users.indptr)).tolist():
            total[row_of(users, term)] += _best_in_diseases(kept, term, holders)[row_of(users, term)]
        n_matchable = diseases @ is_matchable.astype(np.int64)
        ideal_max = np.zeros(n_diseases)
        disease, term = diseases.nonzero()
        np.maximum.at(ideal_max, disease, best[term])
        ideal_average = total / np.maximum(n_matchable + np.diff(ideals.indptr), 1)
        called = sparse.csr_array(sparse.diags_array(is_called.astype(float)) @ kept)
        called.sort_indices()
        return cls(diseases, called, n_matchable, ideal_max, ideal_average)


def _best_matches(table: Iterable[Matches], n_hp: int) -> tuple[Floats, Integers]:
    """Each HP term's greatest similarity, and the MP term of the first row that has it."""
    best, partner = np.zeros(n_hp), np.zeros(n_hp, np.int64)
    for piece in table:
        raised = best.copy()
        np.maximum.at(raised, piece.hp, piece.similarity)
        leading = piece.where((piece.similarity == raised[piece.hp]) & (raised > best)[piece.hp])
        terms, first = np.unique(leading.hp, return_index=True)
        best, partner[terms] = raised, leading.mp[first]
    return best, partner


def _as_matrix(pieces: Sequence[Matches], n_mp: int, n_hp: int) -> sparse.csr_array:
    """Join the pieces into a matrix of MP × HP terms. A pair listed twice keeps its greater similarity."""
    if not pieces:
        return sparse.csr_array((n_mp, n_hp))
    hp, mp, values = map(np.concatenate, zip(*pieces, strict=True))
    cells, place = np.unique(mp.astype(np.int64) * n_hp + hp, return_inverse=True)
    greatest = np.zeros(len(cells))
    np.maximum.at(greatest, place, values)
    return sparse.csr_array((greatest, np.divmod(cells, n_hp)), shape=(n_mp, n_hp))


def _best_in_diseases(similarities: sparse.csr_array, term: int, holders: sparse.csr_array) -> Floats:
    """max_h s(h, m) of one MP term in every disease. `holders` is HP term × disease."""
    row = slice(*similarities.indptr[term : term + 2])
    holding = holders[similarities.indices[row]]
    best = np.zeros(holders.shape[1])
    np.maximum.at(best, holding.indices, np.repeat(similarities.data[row], np.diff(holding.indptr)))
    return best


class DiseaseScores(NamedTuple):
    """One model against every disease."""

    max_score: Floats
    average_score: Floats
    best_of_hp: Floats  # max_m s, for every HP term
    best_of_mp: list[Floats]  # max_h s in every disease, for each of the model's terms


class Scorer:
    """Scores models, and remembers each term's best matches for as long as it stays in one process."""

    def __init__(self, reference: Reference) -> None:
        self.reference, self._diseases = reference, reference.diseases.astype(float)
        best = partial(_best_in_diseases, reference.similarities, holders=reference.diseases.T.tocsr())
        self._best_in_diseases = lru_cache(_REMEMBERED_TERMS)(best)
        # A disease that nothing matches then scores 0.
        self._ideal_max, self._ideal_average = (
            np.where(ideal > 0, ideal, np.inf) for ideal in (reference.ideal_max, reference.ideal_average)
        )

    def __reduce__(self) -> tuple[type, tuple[Reference]]:
        return Scorer, (self.reference,)

    def scores(self, models: Sequence[Sequence[int]]) -> Iterator[DiseaseScores]:
        """Score each model, which is given as its distinct terms."""
        similarities, n_matchable = self.reference.similarities, self.reference.n_matchable.astype(float)
        for first in range(0, len(models), _MODELS_AT_ONCE):
            block = models[first : first + _MODELS_AT_ONCE]
            best_of_hp = np.zeros((similarities.shape[1], len(block)))
            for terms, best in zip(block, best_of_hp.T, strict=True):
                for term in terms:
                    row = slice(*similarities.indptr[term : term + 2])
                    np.maximum.at(best, similarities.indices[row], similarities.data[row])
            for terms, best, total in zip(block, best_of_hp.T, (self._diseases @ best_of_hp).T, strict=True):
                best_of_mp = list(map(self._best_in_diseases, terms))
                average = (total + reduce(np.add, best_of_mp)) / (n_matchable + len(terms))
                max_score = _percent(reduce(np.maximum, best_of_mp), self._ideal_max)
                yield DiseaseScores(max_score, _percent(average, self._ideal_average), best, best_of_mp)


def _percent(part: Floats, ideal: Floats) -> Floats:
    return 100 * np.minimum(part / ideal, 1)
