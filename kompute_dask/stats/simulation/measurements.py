"""Simulate one procedure's values in one centre, and plant effects in them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from kompute_dask.stats.comparisons import FEMALE, Floats, Integers
from kompute_dask.stats.outcomes import EffectSex
from kompute_dask.stats.simulation.cohort import CONTROL, LITTER_CORRELATION, SimulatedCohort
from kompute_dask.stats.simulation.design import Parameters, Procedure, ProcedureKind, ReleaseDesign, Stream

# Shares of the controls' variance within a sex. The rest lies between the mice of one day.
DRIFT_VARIANCE, STEP_VARIANCE, DAY_VARIANCE = 0.09, 0.09, 0.12
TIME_POINTS = 24
_USUAL_SWING = 2.0  # of a time series about its level, in standard deviations
_TAIL_DF = 5
_DAYS_BETWEEN_STEPS = 300
_FAULT_SDS, _GENES_ON_A_FAULTY_DAY = 8.0, 3
_LOST_VALUE_SHARE = 0.01
_HEARING_MUTANTS_PER_SEX = 2
_HEARING_MEAN_DB, _HEARING_SD_DB, _HEARING_STEP_DB = 35.0, 8.0, 5


class SimulatedEffects(NamedTuple):
    """Gene, or colony, x parameter."""

    size: Floats  # signed, in standard deviations; 0 for none
    sex: Integers  # EffectSex
    is_shape: NDArray[np.bool_]  # a time series swings more or less, and keeps its level


class Measurements(NamedTuple):
    mouse: Integers  # positions in the cohort
    day: Integers
    values: Floats  # mouse x parameter (or time point); NaN where lost; a category's number
    effects: SimulatedEffects
    sd: Floats  # of each parameter in its own units; NaN for categories
    faulty_days: Integers


def measure(
    design: ReleaseDesign, centre: int, cohort: SimulatedCohort, procedure: Procedure
) -> Measurements:
    parameters = design.parameters(procedure)
    random = design.random(Stream.VALUES, centre, *procedure.key)
    day = cohort.day + 7 * (sum(procedure.key) % 8)
    score = _null_scores(design, centre, cohort, parameters, day, random)
    effects = colony_effects(design, cohort, procedure)
    shift = _shifts(cohort, effects)
    of_shape = shift * effects.is_shape[cohort.lines.colony[cohort.line]]
    mouse = np.flatnonzero(attends(design, centre, cohort, procedure))
    faulty_days = _faulty_days(design, centre, cohort, procedure, mouse, day[mouse])
    shift += _FAULT_SDS * np.isin(day, faulty_days)[:, None]
    values, sd = _in_own_units(procedure.kind, parameters, score, shift - of_shape, cohort.sex, random)
    if procedure.kind is ProcedureKind.TIME_SERIES:
        shapes = design.random(Stream.SHAPES, centre, *procedure.key)
        swing = _USUAL_SWING + _null_scores(design, centre, cohort, parameters, day, shapes) + of_shape
        rhythm = np.sin(2 * np.pi * np.arange(TIME_POINTS) / TIME_POINTS)
        values = np.round(values + sd * (swing * rhythm + random.normal(0, 0.5, (len(day), TIME_POINTS))), 3)
    values[random.random(values.shape) < _LOST_VALUE_SHARE] = np.nan
    return Measurements(mouse, day[mouse], values[mouse], effects, sd, faulty_days)


def _faulty_days(
    design: ReleaseDesign,
    centre: int,
    cohort: SimulatedCohort,
    procedure: Procedure,
    mouse: Integers,
    day: Integers,
) -> Integers:
    """Draw the days on which the procedure fails, among those on which it tests several genes alone."""
    line = cohort.line[mouse]
    gene = cohort.colonies.gene[cohort.lines.colony[line]]
    days, n_genes = np.unique(np.unique((day << 32) + gene) >> 32, return_counts=True)
    days = np.setdiff1d(days[n_genes >= _GENES_ON_A_FAULTY_DAY], day[line == CONTROL])
    return days[
        design.random(Stream.FAULTS, centre, *procedure.key).random(len(days)) < design.faulty_day_share
    ]


def _null_scores(
    design: ReleaseDesign,
    centre: int,
    cohort: SimulatedCohort,
    parameters: Parameters,
    day: Integers,
    random: np.random.Generator,
) -> Floats:
    """Draw mouse x parameter without effects, with mean 0 and variance 1 over all days and mice."""
    mice, litters = len(day), int(cohort.litter[-1]) + 1
    mouse = parameters.correlated(design.traits(Stream.MOUSE_TRAITS, centre, mice), random)
    mouse *= np.sqrt((_TAIL_DF - 2) / random.chisquare(_TAIL_DF, (mice, 1)))
    litter = parameters.correlated(design.traits(Stream.LITTER_TRAITS, centre, litters), random)
    own = np.sqrt(1 - LITTER_CORRELATION) * mouse + np.sqrt(LITTER_CORRELATION) * litter[cohort.litter]
    slope = parameters.weight_correlation
    within_day = slope * cohort.size[:, None] + np.sqrt(1 - slope**2) * own
    baseline = _baseline(random, parameters, int(np.ptp(day)) + 1)[day - day.min()]
    return baseline + np.sqrt(1 - DRIFT_VARIANCE - STEP_VARIANCE - DAY_VARIANCE) * within_day


def _baseline(random: np.random.Generator, parameters: Parameters, days: int) -> Floats:
    """Day x parameter: a random walk with seasons, step changes, and each day's own effect."""

    def draw(count: int) -> Floats:
        return parameters.correlated(random.standard_normal((count, len(parameters.common_loadings))), random)

    angle = 2 * np.pi * np.arange(days)[:, None] / 365.25
    season = np.sin(angle) * draw(1) + np.cos(angle) * draw(1)
    drift = _standardised(draw(days).cumsum(axis=0)) + 0.7 * season
    changes = np.sort(random.integers(1, days, 1 + days // _DAYS_BETWEEN_STEPS))
    steps = draw(len(changes) + 1)[np.searchsorted(changes, np.arange(days), side="right")]
    return (
        np.sqrt(DRIFT_VARIANCE) * _standardised(drift)
        + np.sqrt(STEP_VARIANCE) * _standardised(steps)
        + np.sqrt(DAY_VARIANCE) * draw(days)
    )


def _standardised(columns: Floats) -> Floats:
    return (columns - columns.mean(axis=0)) / columns.std(axis=0)


def colony_effects(design: ReleaseDesign, cohort: SimulatedCohort, procedure: Procedure) -> SimulatedEffects:
    """Each colony's effects, which are those of its gene wherever it is tested."""
    stacked = cohort.colonies.inherit(design, lambda home: np.dstack(_draw_effects(design, home, procedure)))
    size, sex, is_shape = np.moveaxis(stacked, -1, 0)
    return SimulatedEffects(size, sex.astype(np.int64), is_shape.astype(bool))


def _draw_effects(design: ReleaseDesign, centre: int, procedure: Procedure) -> SimulatedEffects:
    """Plant effects where a gene's liability, correlated as the phenotypes are, is most extreme."""
    random = design.random(Stream.EFFECTS, centre, *procedure.key)
    genes, parameters = len(design.genes_of(centre)), design.parameters(procedure)
    liability = parameters.correlated(design.traits(Stream.GENE_TRAITS, centre, genes), random)
    planted = np.abs(liability) > -ndtri(design.effect_share / 2)
    # A mutation makes abnormalities more common and hearing worse, not the reverse.
    sign = 1 if procedure.kind in (ProcedureKind.CATEGORICAL, ProcedureKind.HEARING) else np.sign(liability)
    one_sex = random.choice([EffectSex.FEMALE, EffectSex.MALE], genes)
    sex = np.where(random.random(genes) < design.one_sex_share, one_sex, EffectSex.BOTH)
    is_shape = (random.random(planted.shape) < 0.5) & (procedure.kind is ProcedureKind.TIME_SERIES)
    size = np.where(planted, sign * design.effect_size, 0.0)
    return SimulatedEffects(size, np.tile(sex[:, None], procedure.size), is_shape)


def _shifts(cohort: SimulatedCohort, effects: SimulatedEffects) -> Floats:
    """The effect on each mouse, as mouse x parameter."""
    colony = cohort.lines.colony[cohort.line]
    spared_by = np.where(cohort.sex == FEMALE, EffectSex.MALE, EffectSex.FEMALE)
    affected = (cohort.line != CONTROL)[:, None] & (effects.sex[colony] != spared_by[:, None])
    return effects.size[colony] * affected


def _in_own_units(
    kind: ProcedureKind,
    parameters: Parameters,
    score: Floats,
    shift: Floats,
    sex: Integers,
    random: np.random.Generator,
) -> tuple[Floats, Floats]:
    """The recorded values, and each parameter's standard deviation."""
    sex_effect = parameters.sex_difference * (sex[:, None] - 0.5)
    if kind is ProcedureKind.CATEGORICAL:
        liability = score + shift + sex_effect / 2
        threshold = -ndtri(parameters.abnormal_rate)
        has_three_categories = np.arange(len(threshold)) % 4 == 3
        severe = has_three_categories & (liability > threshold + 0.5)
        return (liability > threshold).astype(float) + severe, np.full(len(threshold), np.nan)
    skewed = _standardised(score * (1 + parameters.skew * np.tanh(score)))
    if kind is ProcedureKind.HEARING:
        decibels = _HEARING_MEAN_DB + _HEARING_SD_DB * (skewed + shift + sex_effect / 2)
        steps = np.round(np.clip(decibels, 0, 100) / _HEARING_STEP_DB)
        return _HEARING_STEP_DB * steps, np.full(score.shape[1], _HEARING_SD_DB)
    total = skewed + shift + sex_effect + random.normal(0, 1, score.shape[1])  # the centre's own level
    return np.round(parameters.mean + parameters.sd * total, 3), parameters.sd


def attends(
    design: ReleaseDesign, centre: int, cohort: SimulatedCohort, procedure: Procedure
) -> NDArray[np.bool_]:
    random = design.random(Stream.ATTENDANCE, centre, *procedure.key)
    colony_attends = random.random(len(cohort.colonies.gene)) >= design.missing_share
    litter_attends = random.random(cohort.litter[-1] + 1) >= design.missing_share
    colony = cohort.lines.colony[cohort.line]
    attending = np.where(cohort.line == CONTROL, litter_attends[cohort.litter], colony_attends[colony])
    if procedure.kind is ProcedureKind.HEARING:
        attending &= cohort.rank < _HEARING_MUTANTS_PER_SEX
    return attending
