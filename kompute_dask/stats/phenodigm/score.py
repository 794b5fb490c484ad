"""Score a model M, a set of MP terms, against a disease D, a set of HP terms.

    max(M) = max s(h, m)
    avg(M) = (Σ_h max_m s(h, m) + Σ_m max_h s(h, m)) / (|D| + |M|)

D counts only terms that match some MP term; M counts all. Each part is taken in percent of that of the
ideal model, the set of the disease terms' best matches among all MP terms, and capped at 100.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.phenodigm.terms import incidence, row_of

_REMEMBERED_TERMS = 512


class Matches(NamedTuple):
    """Rows of a table of similarities, all above 0."""

    hp: Integers
    mp: Integers
    similarity: Floats

    def where(self, kept: np.ndarray) -> "Matches":
        return Matches(self.hp[kept], self.mp[kept], self.similarity[kept])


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
    best_of_mp: Floats  # max_h s, as the model's term × disease

    @property
    def score(self) -> Floats:
        return (self.max_score + self.average_score) / 2


def scorer(reference: Reference) -> Callable[[Sequence[int]], DiseaseScores]:
    """Make the function that scores a model's distinct terms. It caches each term's best matches."""
    similarities, holders = reference.similarities, reference.diseases.T.tocsr()
    diseases = reference.diseases.astype(float)

    @lru_cache(_REMEMBERED_TERMS)
    def best_in_diseases(term: int) -> Floats:
        return _best_in_diseases(similarities, term, holders)

    def score(terms: Sequence[int]) -> DiseaseScores:
        best_of_hp = np.zeros(similarities.shape[1])
        for term in terms:
            row = slice(*similarities.indptr[term : term + 2])
            np.maximum.at(best_of_hp, similarities.indices[row], similarities.data[row])
        best_of_mp = np.array([best_in_diseases(term) for term in terms])
        average = (diseases @ best_of_hp + best_of_mp.sum(axis=0)) / (reference.n_matchable + len(terms))
        return DiseaseScores(
            _percent(best_of_mp.max(axis=0), reference.ideal_max),
            _percent(average, reference.ideal_average),
            best_of_hp,
            best_of_mp,
        )

    return score


def _percent(part: Floats, ideal: Floats) -> Floats:
    return 100 * np.minimum(np.divide(part, ideal, out=np.zeros(len(part)), where=ideal > 0), 1)
