"""Turn the fits of the IMPC's analyses into result columns."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from kompute_dask.analyses import PUBLISHED, STANDARD, WINDOWED
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc import selection
from kompute_dask.stats.impc.analysis import WINDOW_K, WINDOW_L
from kompute_dask.stats.lmm.design import WITH_GENOTYPE, WITH_INTERACTION, WITH_SEX, WITH_WEIGHT
from kompute_dask.stats.result_columns import BOTH, Columns, Effects, effect_columns, two_sided_p

_TERM_BITS = (WITH_GENOTYPE, WITH_SEX, WITH_WEIGHT, WITH_INTERACTION)  # in the order of outcomes.TERM_NAMES
_PLACES = {"": selection.GENOTYPE_EFFECT, "female_": selection.FEMALE_EFFECT, "male_": selection.MALE_EFFECT}


def impc_columns(prefix: str, reports: Floats, scale: float) -> Columns:
    """The columns of the standard or the windowed analysis."""
    terms = np.nan_to_num(reports[:, selection.TERMS]).astype(np.int64)
    columns = {
        f"{prefix}_df": reports[:, selection.GENOTYPE_EFFECT + 2],
        f"{prefix}_n": reports[:, selection.MICE],
        f"{prefix}_terms": ((terms[:, None] & _TERM_BITS) > 0) @ 2.0 ** np.arange(len(_TERM_BITS)),
        f"{prefix}_batch": reports[:, selection.DAY_EFFECT],
        f"{prefix}_unequal_variance": reports[:, selection.OWN_VARIANCE],
    }
    for name, place in _PLACES.items():
        estimate, se, df = reports[:, place : place + 3].T
        columns[f"{prefix}_{name}estimate"], columns[f"{prefix}_{name}se"] = scale * estimate, scale * se
        columns[f"{prefix}_{name}p"] = two_sided_p(estimate / se, df)
    if prefix != STANDARD:
        window = "window" if prefix == WINDOWED else PUBLISHED
        columns |= {f"{window}_l": reports[:, WINDOW_L], f"{window}_k": reports[:, WINDOW_K]}
    failed = np.isnan(columns[f"{prefix}_se"])
    return {name: np.where(failed, np.nan, values) for name, values in columns.items()}


def headline_columns(reports: Floats, sexes: NDArray[np.bool_], scale: float, alpha: float) -> Columns:
    """The main columns of a run without a calibrated analysis: the IMPC's genotype p and average effect."""
    places = np.array([selection.FEMALE_EFFECT, selection.MALE_EFFECT, selection.AVERAGE_EFFECT])
    estimate, se, df = scale * reports[:, places], scale * reports[:, places + 1], reports[:, places + 2]
    distinct_df, place = np.unique(df.ravel(), return_inverse=True)
    p, margin = two_sided_p(estimate / se, df), se * stdtrit(distinct_df, 0.975)[place].reshape(df.shape)
    genotype, error, genotype_df = reports[:, selection.GENOTYPE_EFFECT :][:, :3].T
    return effect_columns(Effects(estimate, estimate - margin, estimate + margin, se, p, p), sexes, alpha) | {
        "p_value": two_sided_p(genotype / error, genotype_df),
        "standardised_effect": estimate[:, BOTH] / (scale * reports[:, selection.RESIDUAL_SD]),
    }
