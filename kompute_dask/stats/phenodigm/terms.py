"""Compute the similarity of two ontology terms, s = √(IC × J).

J is the Jaccard index of their sets of ancestors, themselves included. IC is the information content of
their most informative shared ancestor: −log₂ of the share of diseases and genes annotated at or below it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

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

    ancestors: sparse.csr_array  # term × concept
    information: Floats  # of each concept
    mouse_descendants: sparse.csr_array  # concept × mouse term
    mouse_ancestor_counts: Integers

    @classmethod
    def of(cls, parents: sparse.csr_array, corpus: sparse.csr_array, mouse: Integers) -> "MergedOntology":
        """Merge, given `parents` (term × term), `corpus` (disease or gene × term) and the MP terms."""
        n_concepts, concept = connected_components(parents, connection="strong")
        child, parent = (concept[terms] for terms in parents.nonzero())
        reach = incidence(child, parent, (n_concepts, n_concepts)) + sparse.eye_array(n_concepts, dtype=bool)
        while (further := reach @ reach).nnz > reach.nnz:
            reach = further
        ancestors = sparse.csr_array(reach)[concept]
        annotated = np.bincount((corpus @ ancestors).indices, minlength=n_concepts)
        information = -np.log2(np.maximum(annotated, 1) / np.count_nonzero(np.diff(corpus.indptr)))
        return cls(ancestors, information, ancestors[mouse].T.tocsr(), np.diff(ancestors.indptr)[mouse])

    def matches(self, terms: Integers) -> Iterator[tuple[Integers, Floats]]:
        """For each term, the mouse terms that match it, as places in `mouse`, and their similarities."""
        n_mouse = len(self.mouse_ancestor_counts)
        for term in terms:
            own = row_of(self.ancestors, term)
            own = own[np.argsort(self.information[own])]
            below = [row_of(self.mouse_descendants, concept) for concept in own]
            information = np.zeros(n_mouse)
            for content, descendants in zip(self.information[own], below, strict=True):
                if content >= LEAST_INFORMATION:
                    information[descendants] = content
            matching = np.flatnonzero(information)
            shared = np.bincount(np.concatenate(below), minlength=n_mouse)[matching]
            jaccard = shared / (len(own) + self.mouse_ancestor_counts[matching] - shared)
            yield matching, similarity(jaccard, information[matching])
