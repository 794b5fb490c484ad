"""Hide measured cells in several patterns, so that a method can be scored on them."""

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform


def hide_at_random(measured: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    cells = np.flatnonzero(measured)
    hidden = np.zeros(measured.shape, bool)
    hidden.flat[rng.choice(cells, max(1, round(share * len(cells))), replace=False)] = True
    return hidden


def hide_one_group(measured: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For every gene, hide all cells of one group of phenotypes, unless it has no other."""
    chosen = labels[np.argmax(measured * rng.random(measured.shape), axis=1)]
    hidden = measured & (labels == chosen[:, None])
    return hidden & (measured & ~hidden).any(axis=1, keepdims=True)


def _hide_few(measured: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    draws = np.where(measured, rng.random(measured.shape), np.inf)
    return measured & (draws <= np.maximum(draws.min(axis=1, keepdims=True), 0.1))


def _hide_many(measured: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return measured & (rng.random(measured.shape) < 0.8 * rng.random((len(measured), 1)) ** 2)


# The gaps that genes really have.
REPLICATE_MASKS = (_hide_few, _hide_many, hide_one_group)


def hide_procedures(
    measured: np.ndarray, procedures: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Take one whole procedure from one gene after another, until `share` of the cells are hidden."""
    hidden = hide_one_group(measured, procedures, rng)
    order = rng.permutation(len(hidden))
    sizes = hidden.sum(axis=1)[order]
    hidden[order[np.cumsum(sizes) - sizes >= share * measured.sum()]] = False
    return hidden


def gap_blocks(measured: np.ndarray) -> np.ndarray:
    """Label the phenotypes so that those which tend to be missing from the same genes share a label."""
    gaps = (~measured).astype(float)
    both = gaps.T @ gaps
    either = np.diag(both)[:, None] + np.diag(both) - both
    if len(both) == 1:
        return np.zeros(1, int)
    distance = squareform((either - both) / np.maximum(either, 1), checks=False)
    return hierarchy.fcluster(hierarchy.linkage(distance, "average"), 0.5, "distance")
