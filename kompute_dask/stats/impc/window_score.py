"""Score the candidate windows, and pick the one whose fit differs most from the next one's."""

import math

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.stats.comparisons import Floats

# A candidate is a row: its mice, the mean and variance of its residuals, those of its fitted values, and the
# search's notes.
MICE, RESIDUALS, FITTED, STEP, SCORE_BOUND, CANDIDATE_LENGTH = 0, 1, 3, 5, 6, 7

_PEAK_NORMAL_DENSITY = 1 / math.sqrt(2 * math.pi)


@inner_kernel
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), by its forward recurrence."""
    older_top, top, older_bottom = 0.0, 1.0, 1.0
    for m in range(5000):
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        next_top, next_bottom = top + odd * older_top, 1.0 + odd * older_bottom
        scale = 1.0 / (next_bottom + even)
        previous = top
        older_top, top, older_bottom = next_top * scale, (next_top + even * top) * scale, next_bottom * scale
        if not abs(top - previous) > 1e-11 * abs(top):
            break
    return top


@inner_kernel
def beta_cdf(a: float, b: float, x: float) -> float:
    mirrored = x > (a + 1) / (a + b + 2)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta)
    if mirrored:
        return 1.0 - front * _beta_fraction(b, a, 1.0 - x) / b
    return front * _beta_fraction(a, b, x) / a


@inner_kernel
def score(one: Floats, other: Floats, as_published: bool) -> float:
    """Π(1 + p) over the F test and Welch's test, on residuals and on fitted values.

    The IMPC's copy of SmoothWin, which is behind its published results, repeats the F test for Welch's.
    """
    df, other_df = one[MICE] - 1, other[MICE] - 1
    product = 1.0
    for mean in (RESIDUALS, FITTED):
        squares, other_squares = df * one[mean + 1], other_df * other[mean + 1]
        lower = beta_cdf(df / 2, other_df / 2, squares / (squares + other_squares))
        f_p = 2.0 * min(lower, 1.0 - lower)
        if as_published:
            product *= (1.0 + f_p) ** 2
            continue
        error, other_error = one[mean + 1] / one[MICE], other[mean + 1] / other[MICE]
        t_squared = (one[mean] - other[mean]) ** 2 / (error + other_error)
        welch_df = (error + other_error) ** 2 / (error**2 / df + other_error**2 / other_df)
        welch_p = 1.0 - beta_cdf(0.5, welch_df / 2, t_squared / (t_squared + welch_df))
        product *= (1.0 + f_p) * (1.0 + welch_p)
    return product


@inner_kernel
def _least_factor(distance: float) -> float:
    """Of 1 + p: a two-sided p is at least 1 − 2·(peak density)·(distance from the median)."""
    return max(2.0 - 2.0 * _PEAK_NORMAL_DENSITY * distance, 1.0)


@inner_kernel
def _tests_bound(one: Floats, other: Floats, mean: int, as_published: bool) -> float:
    """The part of `score_bound` from the residuals, or from the fitted values."""
    inverse_df, other_inverse_df = 1.0 / (one[MICE] - 1), 1.0 / (other[MICE] - 1)
    per_log_f_sd = 1.0 / math.sqrt(2.0 * (inverse_df + other_inverse_df))
    log_f_median = abs(inverse_df - other_inverse_df)  # at most
    variance, other_variance = one[mean + 1], other[mean + 1]
    log_f = abs(variance - other_variance) / math.sqrt(variance * other_variance)  # at most
    t = abs(one[mean] - other[mean]) / math.sqrt(variance / one[MICE] + other_variance / other[MICE])
    f = (log_f + log_f_median) * per_log_f_sd
    return _least_factor(f) * _least_factor(f if as_published else t)


@inner_kernel
def score_bound(one: Floats, other: Floats, as_published: bool) -> float:
    """A lower bound of `score`."""
    return _tests_bound(one, other, RESIDUALS, as_published) * _tests_bound(one, other, FITTED, as_published)


@inner_kernel
def winner(candidates: Floats, count: int, least_mice: float, as_published: bool) -> int:
    """The first of `count` candidates with the lowest score among those with enough mice, or −1.

    The array is stored by columns, so that the bounds are found several at a time.
    """
    for index in range(count - 1):
        bound = score_bound(candidates[index], candidates[index + 1], as_published)
        candidates[index, SCORE_BOUND] = bound if candidates[index, MICE] >= least_mice else math.nan
    likeliest, lowest_bound = -1, math.inf
    for index in range(count - 1):
        if candidates[index, SCORE_BOUND] < lowest_bound:
            likeliest, lowest_bound = index, candidates[index, SCORE_BOUND]
    if likeliest < 0 or lowest_bound == 16.0:  # every fit equals the next, so all scores tie
        return likeliest

    best, best_score = likeliest, score(candidates[likeliest], candidates[likeliest + 1], as_published)
    for index in range(count - 1):
        if index != likeliest and candidates[index, SCORE_BOUND] <= best_score:
            exact = score(candidates[index], candidates[index + 1], as_published)
            if exact < best_score or (exact == best_score and index < best):
                best, best_score = index, exact
    return best
