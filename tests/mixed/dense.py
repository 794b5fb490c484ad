"""The IMPC's analyses from the textbook: one row per mouse, n × n matrices and a general optimiser."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import linalg, optimize, stats

FLOOR = 10 * np.sqrt(np.finfo(float).eps)


def as_frame(controls, mutants):
    mice = pd.concat(
        [
            pd.DataFrame(dict(zip(some._fields[:5], some, strict=False))).assign(Genotype=g)
            for g, some in enumerate([controls, mutants])
        ]
    )
    return mice.assign(Intercept=1.0, Sex=mice.sex, Weight=mice.weight, w=1.0).assign(
        **{"Genotype:Sex": mice.Genotype * mice.sex}
    )


@dataclass
class DenseFit:
    deviance: float
    beta: pd.Series
    se: pd.Series
    fitted: np.ndarray


def generalised_least_squares(x, y, covariance, restricted):
    """The profiled deviance, β, its covariance, and V⁻¹(y − Xβ)."""
    factor = linalg.cho_factor(covariance)
    solved = linalg.cho_solve(factor, x)
    information = x.T @ solved
    beta = np.linalg.solve(information, solved.T @ y)
    whitened = linalg.cho_solve(factor, y - x @ beta)
    df = len(y) - restricted * x.shape[1]
    squares = (y - x @ beta) @ whitened
    deviance = df * np.log(squares) + 2 * np.log(np.diag(factor[0])).sum()
    deviance += restricted * np.linalg.slogdet(information)[1]
    return deviance, beta, np.linalg.inv(information) * squares / df, whitened


def dense_fit(mice, terms, day_effect, own_variance, restricted):
    names = ["Intercept", *terms]
    x, y, day = mice[names].to_numpy(float), mice.value.to_numpy(), mice.day.to_numpy()
    same_day, genotype, variance = day[:, None] == day, mice.Genotype.to_numpy(), 1 / mice.w.to_numpy()

    def solve(gamma, log_ratio):
        covariance = gamma * same_day + np.diag(variance * np.exp(log_ratio * genotype))
        return generalised_least_squares(x, y, covariance, restricted)

    def minimise(function, bounds):
        return optimize.minimize_scalar(function, bounds=bounds, options={"xatol": 1e-7}).x

    gamma = log_ratio = 0.0
    if day_effect and own_variance:
        found = optimize.minimize(
            lambda at: solve(at[0] ** 2, at[1])[0], [0.5, 0.0], method="Nelder-Mead", options={"xatol": 1e-6}
        ).x
        gamma, log_ratio = found[0] ** 2, found[1]
    elif day_effect:
        gamma = minimise(lambda sd: solve(sd**2, 0.0)[0], (0, 6)) ** 2
    elif own_variance:
        log_ratio = minimise(lambda at: solve(0.0, at)[0], (-8, 8))
    deviance, beta, covariance, whitened = solve(gamma, log_ratio)
    fitted = x @ beta + gamma * same_day @ whitened
    return DenseFit(deviance, pd.Series(beta, names), pd.Series(np.sqrt(np.diag(covariance)), names), fitted)


def select(mice, terms, own_variance):
    """The terms, day effect and mutant variance that AICc keeps."""

    def aicc(terms, day_effect, own_variance):
        count = len(terms) + 2 + day_effect + own_variance
        penalty = 2 * count * len(mice) / (len(mice) - count - 1)
        return dense_fit(mice, terms, day_effect, own_variance, False).deviance + penalty

    while True:
        droppable = set(terms) & {"Weight", "Genotype:Sex" if "Genotype:Sex" in terms else "Sex"}
        choices = [terms] + [[term for term in terms if term != dropped] for dropped in sorted(droppable)]
        best = min(choices, key=lambda choice: aicc(choice, True, own_variance))
        if best is terms:
            break
        terms = best
    own_variance = own_variance and aicc(terms, True, True) < aicc(terms, True, False)
    return terms, aicc(terms, True, own_variance) < aicc(terms, False, own_variance), own_variance


def weights(mice, width, k):
    day = mice.day.to_numpy()[:, None] - np.unique(mice.day[mice.Genotype == 1])
    bumps = stats.logistic.cdf(k * (day + width)) * stats.logistic.sf(k * (day - width))
    w = 1 - np.prod(1 - bumps / bumps.max(axis=0), axis=1)
    return (w - w.min()) / np.ptp(w) if np.ptp(w) > FLOOR / 10 else w


def score(one, other):
    """Each argument is a candidate's residuals and fitted values."""
    p = []
    for a, b in zip(one, other, strict=True):
        lower = stats.f.cdf(a.var(ddof=1) / b.var(ddof=1), len(a) - 1, len(b) - 1)
        p += [2 * min(lower, 1 - lower), stats.ttest_ind(a, b, equal_var=False).pvalue]
    return np.prod(1 + np.array(p)) - 1


def candidate_scores(mice, terms, windows):
    """(score, mice, window) of each window that can be fitted, but the last."""
    fits = []
    for window in windows:
        kept = mice.assign(w=weights(mice, *window))
        kept = kept[(kept.w >= FLOOR) & kept.duplicated("day", keep=False)]
        if np.linalg.matrix_rank(kept[["Intercept", *terms]].to_numpy(float)) > len(terms):
            fitted = dense_fit(kept, terms, True, False, True).fitted
            fits.append((window, (kept.value.to_numpy() - fitted, fitted)))
    pairs = pairwise(fits)
    return [(score(one, other), len(one[0]), window) for (window, one), (_, other) in pairs]


def search(mice, terms):
    peaks, first, last = np.unique(mice.day[mice.Genotype == 1]), mice.day.min(), mice.day.max()
    widest = max(peaks[-1] - first, last - peaks[0], 1)
    widths = np.unique(np.round(np.geomspace(1, widest, min(500, last - first))))
    n, mutants = len(mice), mice.Genotype.sum()
    per_peak = 35 * mice.sex.nunique() if len(peaks) > 1 else max(np.pi * np.sqrt(n), 35)
    least = min(np.ceil(min(n, max(mutants, len(peaks) * per_peak))) + mutants, n)
    scores = [
        entry for entry in candidate_scores(mice, terms, [(w, 10) for w in widths]) if entry[1] >= least
    ]
    width = min(scores, key=lambda entry: entry[0])[2][0] if scores else widest
    scores = candidate_scores(mice, terms, [(width, k) for k in np.geomspace(10, 0.5, 50)])
    return min(scores, key=lambda entry: entry[0])[2]
