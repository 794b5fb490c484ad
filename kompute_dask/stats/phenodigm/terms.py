"""Compute the similarity of two ontology terms, s = √(IC × J).

J is the Jaccard index of their sets of ancestors, themselves included. IC is the information content of
their most informative shared ancestor: −log₂ of the share of diseases and genes annotated at or below it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kompute_dask.stats.comparisons import Floats, Integers

# Below this, two terms share nothing but generalities, and do not match.
LEAST_INFORMATION = 2.5


def similarity(jaccard: Floats, information: Floats) -> Floats:
    return np.sqrt(jaccard * np.where(information >= LEAST_INFORMATION, information, 0))


def incidence(rows: Integers, columns: Integers, shape: tuple[int, int]) -> sparse.csr_array:
    """True at each row and column given."""
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def row_of(matrix: sparse.csr_array, row: int) -> Integers:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


@dataclass(frozen=True)
class MergedOntology:
    """Two ontologies as one, in which terms that lie below each other are one concept."""

    ancestors: sparse.csr_array  # term × concept; concepts are numbered by their information
    information: Floats  # of each concept

    @classmethod
    def of(cls, parents: sparse.csr_array, corpus: sparse.csr_array) -> "MergedOntology":
        """Merge, given `parents` (term × term) and `corpus` (disease or gene × term)."""
        n_concepts, concept = connected_components(parents, connection="strong")
        child, parent = (concept[terms] for terms in parents.nonzero())
        reach = incidence(child, parent, (n_concepts, n_concepts)) + sparse.eye_array(n_concepts, dtype=bool)
        while (further := reach @ reach).nnz > reach.nnz:
            reach = further
        ancestors = sparse.csr_array(reach)[concept]
        annotated = np.bincount((corpus @ ancestors).indices, minlength=n_concepts)
        information = -np.log2(np.maximum(annotated, 1) / np.count_nonzero(np.diff(corpus.indptr)))
        order = np.argsort(information)
        return cls(ancestors[:, order], information[order])

    def matches(self, terms: Integers, others: Integers) -> Iterator[tuple[int, Integers, Floats]]:
        """Each term's place in `terms`, the places in `others` of its matches, and their similarities."""
        descendants, sizes = self.ancestors[others].T.tocsr(), np.diff(self.ancestors.indptr)
        is_shared, other_sizes = np.diff(descendants.indptr) > 0, sizes[others]
        first_specific = np.searchsorted(self.information, LEAST_INFORMATION)

        @cache
        def lies_below(concept: int) -> np.ndarray:
            return descendants[[concept]].toarray()[0]

        # Most terms have the same shared ancestors as some other.
        alike = defaultdict(list)
        for place, term in enumerate(terms):
            above = row_of(self.ancestors, term)
            own = sorted(above[is_shared[above]].tolist())
            cut = bisect_left(own, first_specific)
            alike[tuple(own[:cut]), tuple(own[cut:])].append(place)
        for (general, specific), places in alike.items():
            shared, information = (
                sum(map(lies_below, general), np.zeros(len(others), np.int16)),
                np.zeros(len(others)),
            )
            for concept in specific:
                below = row_of(descendants, concept).astype(np.intp)
                shared[below] += 1
                information[below] = self.information[concept]
            matching = np.flatnonzero(information > 0)
            shared, information = shared[matching], information[matching]
            unshared = other_sizes[matching] - shared
            for place in places:
                yield place, matching, similarity(shared / (sizes[terms[place]] + unshared), information)
