"""Plant effects in resampled lines, to measure power."""

import numpy as np
from scipy.special import ndtr, ndtri

from kompute_dask.stats.comparisons import FEMALE, MALE, Comparisons, Floats, Integers, Mice
from kompute_dask.stats.resampling.streams import FIRST_CATEGORY, SIGN, Streams, uniforms

MAD_TO_SD = 1.4826


def robust_sd(values: Floats) -> float:
    """1.4826 × the median absolute deviation; the plain standard deviation where ties make that zero."""
    if len(values) == 0:
        return 0.0
    return float(MAD_TO_SD * np.median(np.abs(values - np.median(values))) or values.std())


def shift_values(
    controls: Mice, lines: Comparisons, streams: Streams, effect: float
) -> tuple[Comparisons, Integers]:
    """Move each line by ``effect`` robust standard deviations of its sex; also give the signs."""
    signs = np.where(uniforms(streams, np.full(len(streams), SIGN)) < 0.5, -1, 1)
    spread = np.array([robust_sd(controls.value[controls.sex == sex]) for sex in (FEMALE, MALE)])
    mutants = lines.mutants
    value = mutants.value + effect * np.repeat(signs, np.diff(lines.start)) * spread[mutants.sex]
    weight = mutants.weight
    weighed = ~np.isnan(controls.weight)
    if np.array_equal(controls.value[weighed], controls.weight[weighed]):
        # The parameter is body weight itself, and must still be recognised as such.
        weight = np.where(np.isnan(weight), np.nan, value)
    return lines._replace(mutants=mutants._replace(value=value, weight=weight)), signs


def shift_categories(
    controls: Mice, lines: Comparisons, streams: Streams, effect: float
) -> tuple[Comparisons, Integers]:
    """Raise the liability to leave the controls' commonest category by ``effect`` standard deviations.

    The share outside that category rises from p to Φ(Φ⁻¹(p) + effect); mice that leave it take the next
    commonest. The sign is always 1, since a rare category cannot become noticeably rarer.
    """
    counts = np.bincount(controls.value.astype(np.int64), minlength=2)
    usual, unusual = np.argsort(-counts, stable=True)[:2]
    share = (counts.sum() - counts[usual] + 0.5) / (counts.sum() + 1)
    leaves = (ndtr(ndtri(share) + effect) - share) / (1 - share)
    sizes, mutants = np.diff(lines.start), lines.mutants
    position = np.arange(len(mutants.value)) - np.repeat(lines.start[:-1], sizes)
    draws = uniforms(np.repeat(streams, sizes), FIRST_CATEGORY + position)
    moved = (mutants.value == usual) & (draws < leaves)
    value = np.where(moved, float(unusual), mutants.value)
    return lines._replace(mutants=mutants._replace(value=value)), np.ones(len(streams), np.int64)
