"""Which effect a row of `results` shows, and how it is put: the same in plots, the report and the terminal.

A row is any mapping with `EFFECT_COLUMNS` (for `impc_call`, `IMPC_COLUMNS`), from Arrow or from pandas.
"""

import math
from typing import Any, NamedTuple

from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.methods import METHODS
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import Row, p_text, printable

SEXES = ("female", "male")
IMPC_ANALYSES = ("standard", "windowed")
SUGGESTIVE_P = FINDING_FDR = 0.05
_MOST_DECIMALS, _LARGEST_PLAIN = 6, 1e9
_FIGURES = ("estimate", "lower", "upper", "se")

EFFECT_COLUMNS = (
    *("method", "status", "significant", "direction", "category", "effect_sex", "p_value", "average_p"),
    *(
        "usual_category",
        "other_category",
        "interaction_p",
        "standardised_effect",
        "shared_variance",
        "least_possible_p",
        *_FIGURES,
        "n_female_mutants",
        "n_male_mutants",
    ),
    *(f"{sex}_{name}" for sex in SEXES for name in (*_FIGURES, "p")),
    *(f"{analysis}_{name}" for analysis in IMPC_ANALYSES for name in ("p", "terms")),
)
_WHY_NOT_CALLED = {
    "flag_one_mouse": "it rests on one mouse",
    "flag_odd_day": "it rests on one odd day",
    "flag_no_near_controls": "no controls were tested near the mutants' days, so it may be drift",
    "flag_one_day": "all mutants were tested on one day, so it may be the day or the litter",
    "flag_weight_dependent": "it depends on whether body weight is allowed for",
}
_WHY_NOT_TESTED = {
    "no_controls": "there are no controls",
    "too_few_mutants": "too few mutants",
    "too_few_controls": "too few controls",
    "no_variation": "all mice have the same value",
    "too_few_distinct_values": "too few distinct values",
    "fit_failed": "the model could not be fitted",
    "confounded": "genotype cannot be told from a covariate",
    "no_verdict": "too few pups to judge",
}
IMPC_COLUMNS = (
    *EFFECT_COLUMNS,
    *("covariates", *_WHY_NOT_CALLED),
    *(
        f"{analysis}_{sex}{name}"
        for analysis in IMPC_ANALYSES
        for sex in ("", "female_", "male_")
        for name in ("estimate", "se", "p")
        if sex or name != "p"
    ),
)


class Effect(NamedTuple):
    """Mutants less controls, unrounded."""

    sex: str  # `female` or `male`; empty for both together
    estimate: float
    lower: float | None  # of the 95% interval, which the IMPC's analyses and format 1 lack
    upper: float | None
    se: float | None
    is_share: bool  # a difference of two shares, not of measurements
    in_sd: float | None = None  # the estimate in standard deviations of the controls, where that is known

    @property
    def interval(self) -> tuple[float, ...]:
        return () if self.lower is None or self.upper is None else (self.lower, self.upper)

    @property
    def excludes_zero(self) -> bool:
        """The IMPC's analyses give only `se`, and their effects are taken as they are."""
        return self.interval[0] > 0 or self.interval[1] < 0 if self.interval else self.se is not None

    def figures(self) -> tuple[str, str]:
        """The estimate and its interval, to the decimal place that gives the interval's width two digits."""
        scale = 100 if self.is_share else 1
        if spread := self.interval:
            width = spread[1] - spread[0]
        else:
            width, spread = 4 * (self.se or 0), (self.se,) if self.se else ()
        form = _form(scale * self.estimate, scale * width)
        ends = " to ".join(format(scale * end, f"z{form}") for end in spread)
        estimate = format(scale * self.estimate, f"+z{form}") + " points" * self.is_share
        return estimate, f"se {ends}" if len(spread) == 1 else ends

    def __str__(self) -> str:
        estimate, interval = self.figures()
        return " ".join(filter(None, (self.sex and f"{self.sex}s", estimate, interval and f"({interval})")))


class ImpcCall(NamedTuple):
    """A call that only the IMPC's analyses make."""

    analyses: tuple[str, ...]  # those that make it; the figures are of the last
    p: float
    effects: list[Effect]
    reason: str  # why it is no call here


def shown_effects(result: Row) -> list[Effect]:
    """The effect that the p-value is about: one sex's if it lies there, each sex's if they are opposite."""
    if result["status"] != "ok" or _known(result["estimate"]) is None:
        return []
    if are_opposite(result):
        return [_effect(result, sex, f"{sex}_") for sex in SEXES]
    sex = shown_sex(result)
    has_own = sex and not sole_sex(result) and _known(result[f"{sex}_estimate"]) is not None
    return [_effect(result, sex, f"{sex}_" if has_own else "")]


def each_effect(result: Row) -> list[Effect]:
    """Each sex's effect and that of both, whatever the p-value is about."""
    if sole_sex(result) or not shown_effects(result):
        return shown_effects(result)
    own = [_effect(result, sex, f"{sex}_") for sex in SEXES if _known(result[f"{sex}_estimate"]) is not None]
    return [*own, _effect(result, "", "")]


def effect_text(result: Row) -> str:
    """Such as `females +1.2 (0.8 to 1.6)`; empty where there is no estimate."""
    return "; ".join(map(str, shown_effects(result)))


def finding(result: Row) -> str:
    """What a call, or a suggestive result, found: `increased in females`, `cloudy`, `lethal`."""
    method, sex, effects = METHODS[result["method"]], shown_sex(result), shown_effects(result)
    where = f" in {sex}s" if sex else ""
    if not method.has_mice:
        return printable(_known(result["category"]) or "abnormal", 60) + where
    if len(effects) > 1:
        return ", ".join(f"{_change(result, effect)} in {effect.sex}s" for effect in effects)
    if sole_sex(result):
        where = f" (only {sex}s tested)"
    if not method.holds_categories:
        return (
            _change(result, effects[0]) + where
            if is_clear_shift(result)
            else f"differs{where}; direction not certain"
        )
    if is_clear_shift(result):
        return _change(result, effects[0]) + where + chief_category(result)
    # One category has taken another's place, which the figure does not show.
    aside = f"; the figure is for {counted_categories(result)}" if counted_categories(result) else ""
    return excess(result) + where + aside


def counted_categories(result: Row) -> str:
    """What a difference of shares counts: `"cloudy"`, or `other than "clear"`. Empty for any other effect."""
    if other := _known(result["other_category"]):
        return _quoted(other)
    return f"other than {_quoted(usual)}" if (usual := _known(result["usual_category"])) else ""


def how_often(result: Row, effect: Effect) -> str:
    return f"{'more' if effect.estimate > 0 else 'less'} often {counted_categories(result)}"


def excess(result: Row) -> str:
    return f"more often {_quoted(category)}" if (category := _known(result["category"])) else "abnormal"


def chief_category(result: Row) -> str:
    """Where several categories are counted together and have risen, a clause that names the chief one."""
    category = _known(result["category"])
    is_among_several = (
        category and category != result["usual_category"] and not _known(result["other_category"])
    )
    return (
        f", above all {_quoted(category)}"
        if is_among_several and shown_effects(result)[0].estimate > 0
        else ""
    )


def is_clear_shift(result: Row) -> bool:
    """A call's `direction` says so. Short of a call, the interval must exclude 0."""
    effects = shown_effects(result)
    if len(effects) != 1:
        return False
    if METHODS[result["method"]].holds_categories:  # whose `direction` is always `abnormal`
        is_named = _known(result["other_category"]) or (
            counted_categories(result) and effects[0].excludes_zero
        )
        return bool(is_named)
    return result["direction"] != "abnormal" if _known(result["direction"]) else effects[0].excludes_zero


def is_finding(result: Row) -> bool:
    """A call, or a result whose `q_value` makes it worth a mention."""
    has_mice = METHODS[result["method"]].has_mice
    return bool(result["significant"]) or (has_mice and _is_below(result["q_value"], FINDING_FDR))


def adjustments(result: Row) -> list[str]:
    """What a whole row of `results` allows for, beyond sex, days and litters."""
    covariates = _known(result["covariates"], "").split("; ")
    return ["body weight"] * bool(_known(result["weight_adjusted"])) + [name for name in covariates if name]


def sole_sex(result: Row) -> str:
    """The one sex that was tested, which says nothing of the other; else empty."""
    tested = [sex for sex in SEXES if _known(result[f"n_{sex}_mutants"])]
    return tested[0] if len(tested) == 1 else ""


def shown_sex(result: Row) -> str:
    """The sex of a call. Short of one, a suggestive p must be owed to that sex, or the sexes differ."""
    if is_p_of_females(result):
        return "female"
    p, average_p = _known(result["p_value"], 1.0), _known(result["average_p"], 0.0)
    stands_apart = p < SUGGESTIVE_P and (p < average_p or _is_below(result["interaction_p"], SUGGESTIVE_P))
    is_pointed = result["significant"] or stands_apart or not METHODS[result["method"]].has_mice
    return result["effect_sex"] if is_pointed and result["effect_sex"] in SEXES else sole_sex(result)


def _last_impc_analysis(result: Row) -> str:
    return "standard" if _known(result["windowed_p"]) is None else "windowed"


def is_p_of_females(result: Row) -> bool:
    """Uncalibrated, `p_value` is the IMPC's genotype p, which beside `Genotype:Sex` is about females only."""
    if _known(result["least_possible_p"]) is not None:
        return False
    analysis = _last_impc_analysis(result)
    return result["p_value"] == result[f"{analysis}_p"] and "Genotype:Sex" in _known(
        result[f"{analysis}_terms"], ""
    )


def sex_tests(result: Row) -> dict[str, float]:
    """The IMPC's p-value for each sex."""
    found = {sex: _known(result[f"{_last_impc_analysis(result)}_{sex}_p"]) for sex in SEXES}
    return {sex: p for sex, p in found.items() if p is not None}


def sexes_below(result: Row, testing: AnalyseSettings) -> list[str]:
    """None after a calibrated test, whose p-value takes in each sex."""
    tests = {} if "calibrated" in testing.analyses else sex_tests(result)
    return [sex for sex, p in tests.items() if p < testing.alpha]


def note_on_males(result: Row) -> str:
    """Empty unless `p_value` leaves them out."""
    is_left_out = is_p_of_females(result) and "male" in sex_tests(result)
    return f"p is the females'; {sex_text(result, 'male')}" if is_left_out else ""


def sex_effect(result: Row, sex: str) -> Effect | None:
    return None if _known(result[f"{sex}_estimate"]) is None else _effect(result, sex, f"{sex}_")


def sex_text(result: Row, sex: str) -> str:
    """One of `sex_tests`, such as `males +4.4 (3.8 to 5.1), p = 8e-23`."""
    return f"{sex_effect(result, sex) or sex + 's'}, p = {p_text(sex_tests(result)[sex])}"


def are_opposite(result: Row, prefix: str = "") -> bool:
    """Whether each sex has an effect of its own, one up and one down."""
    female, male = result[prefix + "female_estimate"] or 0, result[prefix + "male_estimate"] or 0
    return female * male < 0 and all(_is_below(result[f"{prefix}{sex}_p"], SUGGESTIVE_P) for sex in SEXES)


def why_not_tested(status: str) -> str:
    return _WHY_NOT_TESTED.get(status, status.replace("_", " "))


def impc_call(result: Row, alpha: float, is_calibrated: bool = True) -> ImpcCall | None:
    """None unless the IMPC's rule (genotype, female or male p-value below alpha) calls what we do not."""
    looks = {"": "p"} | {sex: f"{sex}_p" for sex in SEXES}
    least = {
        analysis: min((_known(result[f"{analysis}_{name}"], 1.0), sex) for sex, name in looks.items())
        for analysis in IMPC_ANALYSES
    }
    calling = tuple(analysis for analysis, (p, _) in least.items() if p < alpha)
    if result["significant"] or not calling:
        return None
    p, sex = least[calling[-1]]
    effects = _impc_effects(result, f"{calling[-1]}_", sex, alpha) or shown_effects(result)
    return ImpcCall(calling, p, effects, _why_no_call(result, alpha, is_calibrated))


def _impc_effects(result: Row, prefix: str, strongest_sex: str, alpha: float) -> list[Effect]:
    """Where the model kept `Genotype:Sex`, its genotype coefficient is only the females' effect."""
    called = [sex for sex in SEXES if _is_below(result[f"{prefix}{sex}_p"], alpha)]
    if are_opposite(result, prefix):
        sexes = list(SEXES)
    elif "Genotype:Sex" in _known(result[f"{prefix}terms"], ""):
        sexes = called or ["female"]
    else:
        sexes = [""] if _is_below(result[f"{prefix}p"], alpha) or len(called) > 1 else [strongest_sex]
    columns = {sex: f"{prefix}{sex}_" if sex else prefix for sex in sexes}
    return [
        Effect(sex or sole_sex(result), estimate, None, None, _known(result[f"{own}se"]), is_share=False)
        for sex, own in columns.items()
        if (estimate := _known(result[f"{own}estimate"])) is not None
    ]


def _why_no_call(result: Row, alpha: float, is_calibrated: bool) -> str:
    if result["status"] != "ok":
        return f"not tested here: {why_not_tested(result['status'])}"
    rounded = p_text(result["p_value"])
    here = f"p = {rounded} here" if float(rounded) > alpha else f"p is just above {rounded} here"
    if is_p_of_females(result):
        return f"without the calibrated analysis, calls go by p_value ({rounded}), which is the females'"
    if not is_calibrated:
        return f"{here}, and calls go by that alone"
    if _known(result["least_possible_p"], 0) >= alpha:
        return f"{here}; with these mice and days no effect could reach p < {p_text(alpha)}"
    if flagged := [why for flag, why in _WHY_NOT_CALLED.items() if _known(result[flag])]:
        return f"{here}; {flagged[0]}"
    covariates = printable(_known(result["covariates"], ""), 60)
    has_days = _known(result["flag_one_day"]) is not None
    allowed = [*filter(None, [covariates]), *["days", "litters"] * has_days, "outliers"]
    return f"{here}, which allows for {listed(allowed, 4)}"


def _effect(result: Row, sex: str, prefix: str) -> Effect:
    estimate, lower, upper, se = (_known(result[prefix + name]) for name in _FIGURES)
    in_sd = _known(result["standardised_effect"])
    if prefix and in_sd is not None:
        # Only the model that gives `shared_variance` standardises by one scale, which then serves each sex.
        is_scaled = _known(result["shared_variance"]) is not None and result["estimate"]
        in_sd = estimate * in_sd / result["estimate"] if is_scaled else None
    return Effect(sex, estimate, lower, upper, se, METHODS[result["method"]].holds_categories, in_sd)


def _change(result: Row, effect: Effect) -> str:
    if counted_categories(result):
        return how_often(result, effect)
    return "increased" if effect.estimate > 0 else "decreased"


def _quoted(category: str) -> str:
    return f'"{printable(category, 60)}"'


def _form(estimate: float, width: float) -> str:
    if not 0 < width < _LARGEST_PLAIN or abs(estimate) >= _LARGEST_PLAIN:
        return ".3g"
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return f".{decimals}f" if decimals <= _MOST_DECIMALS else ".3g"


def _is_below(p: float | None, threshold: float) -> bool:
    return p is not None and p < threshold


def _known(value: Any, otherwise: Any = None) -> Any:
    """Arrow gives None for a missing value, and pandas NaN."""
    return otherwise if value is None or value != value else value
