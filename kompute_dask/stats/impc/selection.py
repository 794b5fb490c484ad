"""Choose the IMPC's model by AICc, refit it by REML and report its effects."""

import math

from kompute_dask.jit.compiled import inner_kernel
from kompute_dask.jit.lanes import Vector, times, total
from kompute_dask.stats.comparisons import Floats
from kompute_dask.stats.impc.variances import Model, Variances, aicc, fit_model
from kompute_dask.stats.lmm import design
from kompute_dask.stats.lmm.days import Days
from kompute_dask.stats.lmm.design import WITH_INTERACTION, WITH_SEX, WITH_WEIGHT, term_count, unit
from kompute_dask.stats.lmm.solver import Groups, Problem, contrast, freedom, hold_groups

# A report is a row of numbers: an estimate, standard error and df from each of the first four places.
GENOTYPE_EFFECT, AVERAGE_EFFECT, FEMALE_EFFECT, MALE_EFFECT = range(0, 12, 3)
MICE, TERMS, DAY_EFFECT, OWN_VARIANCE, RESIDUAL_SD, REPORT_LENGTH = range(12, 18)

FIRST_GAMMA = 0.3
_CONSTANT_WITHIN_DAYS = 1e-10


@inner_kernel
def _droppable(terms: int) -> int:
    return terms & (WITH_WEIGHT | (WITH_INTERACTION if terms & WITH_INTERACTION else WITH_SEX))


@inner_kernel
def _select(
    other_days: Problem, groups: Groups, days: Days, model: Model, drop_terms: bool
) -> tuple[Model, Variances]:
    score, variances = aicc(other_days, groups, days, model, Variances(FIRST_GAMMA, 0.0))
    while drop_terms:
        current = model
        for term in (WITH_INTERACTION, WITH_WEIGHT, WITH_SEX):
            if _droppable(current.terms) & term:
                smaller = Model(current.terms & ~term, current.day_effect, current.own_variance)
                smaller_score, smaller_variances = aicc(other_days, groups, days, smaller, variances)
                if smaller_score < score:
                    model, score, variances = smaller, smaller_score, smaller_variances
        drop_terms = model.terms != current.terms

    for keep_day_effect in (True, False):
        simpler = Model(
            model.terms, model.day_effect and keep_day_effect, model.own_variance and not keep_day_effect
        )
        if simpler.day_effect != model.day_effect or simpler.own_variance != model.own_variance:
            simpler_score, simpler_variances = aicc(other_days, groups, days, simpler, variances)
            if simpler_score <= score + 1e-9 or math.isnan(score):
                model, score, variances = simpler, simpler_score, simpler_variances
    return model, variances


@inner_kernel
def _varies_within_days(problem: Problem, column: Vector) -> bool:
    return total(times(problem.within, column) * column) > _CONSTANT_WITHIN_DAYS


@inner_kernel
def _nlme_df(problem: Problem, model: Model, genotype_column: Vector, tested_column: Vector) -> float:
    """nlme's degrees of freedom, which depend on whether the tested column varies within any day."""
    if not model.day_effect:
        return problem.mice - term_count(model.terms)
    inner = int(_varies_within_days(problem, genotype_column))
    for column in range(design.SEX, design.RESPONSE):
        if model.terms >> column & 1:
            inner += _varies_within_days(problem, unit(column))
    if _varies_within_days(problem, tested_column):
        return problem.mice - problem.days - inner
    return problem.days - (term_count(model.terms) - inner)


@inner_kernel
def _put(report: Floats, place: int, effect: tuple[float, float], df: float) -> None:
    report[place], report[place + 1], report[place + 2] = effect[0], effect[1], df


@inner_kernel
def select_and_report(
    other_days: Problem,
    groups: Groups,
    days: Days,
    terms: int,
    own_variance: bool,
    drop_terms: bool,
    report: Floats,
) -> None:
    """Analyse the mutants' days together with `other_days`, starting from the full model."""
    hold_groups(other_days, groups)
    several_days = other_days.days + len(days.peak) > 1
    model, variances = _select(other_days, groups, days, Model(terms, several_days, own_variance), drop_terms)
    problem, fitted, variances = fit_model(other_days, groups, days, model, True, variances)
    residual_df = freedom(problem, model.terms, True)
    genotype, interaction = unit(design.GENOTYPE), unit(design.INTERACTION)
    df = _nlme_df(problem, model, genotype, genotype)
    _put(report, GENOTYPE_EFFECT, contrast(fitted.solution, genotype, residual_df), df)
    _put(report, AVERAGE_EFFECT, contrast(fitted.solution, genotype + 0.5 * interaction, residual_df), df)
    report[MICE], report[TERMS] = problem.mice, model.terms
    report[DAY_EFFECT], report[OWN_VARIANCE] = model.day_effect, model.own_variance
    report[RESIDUAL_SD] = math.sqrt(fitted.solution.squares / residual_df)

    if terms & WITH_SEX:
        # y ~ sex + sex:genotype is the full model with other columns: female mutants, and male mutants.
        by_sex = Model(terms, model.day_effect, model.own_variance)
        problem, fitted, variances = fit_model(other_days, groups, days, by_sex, True, variances)
        residual_df, females = freedom(problem, terms, True), genotype - interaction
        female_df = _nlme_df(problem, by_sex, females, females)
        male_df = _nlme_df(problem, by_sex, females, interaction)
        _put(report, FEMALE_EFFECT, contrast(fitted.solution, genotype, residual_df), female_df)
        _put(report, MALE_EFFECT, contrast(fitted.solution, genotype + interaction, residual_df), male_df)
