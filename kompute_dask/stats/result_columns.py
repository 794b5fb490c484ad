"""From fitted effects to result columns: p-values, Z-scores and the sex in which an effect lies."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr

from kompute_dask.stats.calibrated.analysis import ON_SCORES, ON_SCORES_WITHOUT_WEIGHT, ON_VALUES, Calibrated
from kompute_dask.stats.calibrated.fit import AVERAGE, DF, ERROR, ESTIMATE
from kompute_dask.stats.comparisons import FEMALE, MALE, Floats
from kompute_dask.stats.impc import selection
from kompute_dask.stats.impc.analysis import WINDOW_K, WINDOW_L
from kompute_dask.stats.lmm.design import WITH_GENOTYPE, WITH_INTERACTION, WITH_SEX, WITH_WEIGHT
from kompute_dask.stats.outcomes import EffectSex

Columns = dict[str, Floats]
Sexes = NDArray[np.bool_]

SMALLEST_P = 1e-300
# Of the threshold, for the tests of the females, the males and their average.
SHARES = (0.1, 0.1, 0.8)
# An effect lies in both sexes if it is this clear in each, however unequal they are.
CLEAR_IN_ONE_SEX = 0.01

_SEX_NAMES = {FEMALE: "female", MALE: "male"}
_TERM_BITS = (WITH_GENOTYPE, WITH_SEX, WITH_WEIGHT, WITH_INTERACTION)  # in the order of outcomes.TERM_NAMES


def impc_columns(prefix: str, reports: Floats, scale: float) -> Columns:
    """The columns of the standard or the windowed analysis."""
    terms = reports[:, selection.TERMS].astype(np.int64)
    columns = {
        f"{prefix}_df": reports[:, selection.GENOTYPE_EFFECT + DF],
        f"{prefix}_n": reports[:, selection.MICE],
        f"{prefix}_terms": ((terms[:, None] & _TERM_BITS) > 0) @ 2.0 ** np.arange(len(_TERM_BITS)),
        f"{prefix}_batch": reports[:, selection.DAY_EFFECT],
        f"{prefix}_unequal_variance": reports[:, selection.OWN_VARIANCE],
    }
    places = {
        "": selection.GENOTYPE_EFFECT,
        "female_": selection.FEMALE_EFFECT,
        "male_": selection.MALE_EFFECT,
    }
    for name, place in places.items():
        effect = _effect_at(reports, place)
        columns |= _effect_columns(f"{prefix}_{name}", effect * [scale, scale, 1], _p(effect))
    if prefix == "windowed":
        columns |= {"window_l": reports[:, WINDOW_L], "window_k": reports[:, WINDOW_K]}
    failed = np.isnan(columns[f"{prefix}_se"])
    return {name: np.where(failed, np.nan, values) for name, values in columns.items()}


def impc_answer(reports: Floats, sexes: Sexes, scale: float) -> Columns:
    """Without a calibrated analysis: the IMPC's genotype p-value, and its model's average effect."""
    places = (selection.FEMALE_EFFECT, selection.MALE_EFFECT, selection.AVERAGE_EFFECT)
    effects = np.stack(
        [_effect_at(reports, place if sexes.all() else places[AVERAGE]) for place in places], axis=1
    )
    return _answer(effects, effects * [scale, scale, 1], sexes) | {
        "p_value": _p(_effect_at(reports, selection.GENOTYPE_EFFECT)),
        "standardised_effect": effects[:, AVERAGE, ESTIMATE] / reports[:, selection.RESIDUAL_SD],
    }


def calibrated_answer(reports: Calibrated, sexes: Sexes, scale: float, alpha: float) -> Columns:
    sizes = reports.effects[:, ON_VALUES]
    columns = _answer(reports.effects[:, ON_SCORES], sizes * [scale, scale, 1], sexes)
    without_weight = _combined_p(_p(reports.effects[:, ON_SCORES_WITHOUT_WEIGHT]), sexes)
    return columns | {
        "standardised_effect": (sizes[:, :AVERAGE, ESTIMATE] / reports.scales)[:, sexes].mean(axis=1),
        "flag_one_mouse": reports.one_mouse,
        "flag_no_near_controls": reports.no_near_controls,
        "flag_weight_dependent": np.where(
            np.isnan(without_weight), np.nan, (without_weight < alpha) != (columns["p_value"] < alpha)
        ),
    }


def _answer(tests: Floats, sizes: Floats, sexes: Sexes) -> Columns:
    """Both arrays are by comparison, by sex or average, and by estimate, error or df."""
    p = _p(tests)
    columns = {
        "p_value": _combined_p(p, sexes),
        "z": -np.sign(tests[:, AVERAGE, ESTIMATE]) * ndtri(p[:, AVERAGE] / 2),
        "estimate": sizes[:, AVERAGE, ESTIMATE],
        "se": sizes[:, AVERAGE, ERROR],
        "average_p": p[:, AVERAGE],
        "effect_sex": _effect_sex(p, sexes),
    }
    for sex in np.flatnonzero(sexes).tolist():
        columns |= _effect_columns(f"{_SEX_NAMES[sex]}_", sizes[:, sex], p[:, sex])
    return columns


def _effect_at(reports: Floats, place: int) -> Floats:
    return reports[:, place : place + DF + 1]


def _effect_columns(prefix: str, effect: Floats, p: Floats) -> Columns:
    return {f"{prefix}estimate": effect[:, ESTIMATE], f"{prefix}se": effect[:, ERROR], f"{prefix}p": p}


def _p(effects: Floats) -> Floats:
    t = effects[..., ESTIMATE] / effects[..., ERROR]
    return np.maximum(2 * stdtr(effects[..., DF], -np.abs(t)), SMALLEST_P)


def _combined_p(p: Floats, sexes: Sexes) -> Floats:
    """Weighted Bonferroni over the average and each sex."""
    if not sexes.all():
        return p[:, AVERAGE]
    return np.minimum((p / SHARES).min(axis=1), 1.0)


def _effect_sex(p: Floats, sexes: Sexes) -> Floats:
    """The best supported of an effect in females, in males and in both."""
    codes = np.array([EffectSex.FEMALE, EffectSex.MALE, EffectSex.BOTH], float)
    if not sexes.all():
        return np.full(len(p), codes[sexes.argmax()])
    clear_in_both = (p[:, :AVERAGE] < CLEAR_IN_ONE_SEX).all(axis=1)
    return codes[np.where(clear_in_both, AVERAGE, p.argmin(axis=1))]
