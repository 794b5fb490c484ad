"""Categorical parameters."""

import numpy as np

from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.eligibility import BOTH, Eligible, with_both
from kompute_dask.stats.exact.events import Event, Findings, score_event
from kompute_dask.stats.exact.fisher import fisher_tests


def find_in_categories(mice: Eligible, calibrate: bool) -> tuple[Findings, Floats]:
    """The findings, and the number of the category most in excess."""
    mutants, controls = _tables(mice)
    standard_p = fisher_tests(mutants, controls)
    rows, usual = np.arange(mice.size), controls[:, BOTH].argmax(axis=1)
    unusual = mice.n_mutants - mutants[rows, :, usual]
    category = _most_in_excess(mutants[:, BOTH], controls[:, BOTH])
    if not calibrate:
        estimate = unusual / mice.n_mutants - (1 - controls[rows, :, usual] / mice.n_controls)
        se = np.full_like(estimate, np.nan)
        return Findings(standard_p, standard_p, np.copysign(1, estimate), unusual, estimate, se), category

    code, total = mice.lines.mutants.value, len(mice.controls.value)
    order = np.argsort(mice.controls.value, stable=True)
    start = np.searchsorted(mice.controls.value[order], np.arange(mutants.shape[2] + 1))
    outside = np.stack(
        [np.zeros_like(usual), start[usual], start[usual + 1], np.full_like(usual, total)], axis=1
    )
    scores = score_event(mice, Event(order, outside, code != usual[mice.line]), np.full(mice.size, True))
    # With several unusual categories, half of the error rate goes to looking at each by itself.
    others = np.count_nonzero(mutants[:, BOTH] + controls[:, BOTH], axis=1)[:, None] - 1
    p = scores.two_sided_p * np.where(others > 1, 2, 1)
    for c in range(mutants.shape[2]):
        wanted = (others[:, 0] > 1) & (usual != c) & (mutants[:, BOTH, c] > 0)
        if wanted.any():
            inside = np.tile([start[c], start[c + 1], 0, 0], (mice.size, 1))
            alone = 2 * others * score_event(mice, Event(order, inside, code == c), wanted).excess_p
            is_better = alone < np.minimum(p, 1)
            p, unusual = np.where(is_better, alone, p), np.where(is_better, mutants[:, :, c], unusual)
            category[is_better[:, BOTH]] = c
    direction = np.copysign(1, scores.excess_share)
    return Findings(standard_p, p, direction, unusual, scores.excess_share, scores.se), category


def _tables(mice: Eligible) -> tuple[Integers, Integers]:
    """The mutants' and the controls' counts: comparison x (FEMALE, MALE, BOTH) x category."""
    controls, mutants = mice.controls, mice.lines.mutants
    categories = int(max(controls.value.max(), mutants.value.max())) + 1

    def count(line: Integers | int, sex: Integers, value: Floats, size: int) -> Integers:
        cell = (2 * line + sex) * categories + value.astype(np.int64)
        return np.bincount(cell, minlength=2 * size * categories).reshape(size, 2, categories)

    left_out = controls.take(mice.lines.left_out)
    everyone = count(0, controls.sex, controls.value, 1) * (mice.n_controls[:, :BOTH, None] > 0)
    return (
        with_both(count(mice.line, mutants.sex, mutants.value, mice.size)),
        with_both(everyone - count(mice.left_by, left_out.sex, left_out.value, mice.size)),
    )


def _most_in_excess(mutants: Integers, controls: Integers) -> Floats:
    """The category with the largest positive Pearson residual, else NaN."""
    excess = mutants * controls.sum(axis=1, keepdims=True) - controls * mutants.sum(axis=1, keepdims=True)
    residual = excess / np.sqrt(np.maximum(mutants + controls, 1))
    return np.where(residual.max(axis=1) > 0, residual.argmax(axis=1), np.nan)
