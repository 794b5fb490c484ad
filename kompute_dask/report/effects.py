"""Word the effect and the finding of a result, alike for the terminal, the page, plots and exports.

A result here is a row of `interpret.results.interpreted`, with None for what is missing.
"""

import math
from typing import NamedTuple

from kompute_dask.interpret.results import FIGURES, SEXES, Direction
from kompute_dask.methods import METHODS
from kompute_dask.report.wording import Row, p_text, printable

MOST_DECIMALS, LARGEST_PLAIN = 6, 1e9


class Effect(NamedTuple):
    """Mutants less controls, unrounded."""

    sex: str  # `female` or `male`; empty for both together
    estimate: float
    lower: float | None = None  # of the 95% interval, which the IMPC's analyses and format 1 lack
    upper: float | None = None
    se: float | None = None
    is_share: bool = False  # a difference of two shares, not of measurements
    in_sd: float | None = None  # the estimate in standard deviations of the controls, where that is known

    @property
    def interval(self) -> tuple[float, ...]:
        return () if self.lower is None or self.upper is None else (self.lower, self.upper)

    def numerals(self) -> tuple[str, ...]:
        """The estimate, the interval's ends and, without those, the standard error; empty where unknown.

        They are rounded to the decimal place that gives the interval's width two digits.
        """
        scale = 100 if self.is_share else 1
        width = self.interval[1] - self.interval[0] if self.interval else 4 * (self.se or 0)
        form = _form(scale * self.estimate, scale * width)
        spread = (*self.interval, None) if self.interval else (None, None, self.se or None)
        rest = ("" if value is None else format(scale * value, f"z{form}") for value in spread)
        return format(scale * self.estimate, f"+z{form}"), *rest

    def figures(self, points: str = "points") -> tuple[str, str]:
        """The estimate with its unit, and its interval or standard error."""
        estimate, lower, upper, se = self.numerals()
        return estimate + f" {points}" * self.is_share, f"{lower} to {upper}" if lower else se and f"se {se}"

    def __str__(self) -> str:
        estimate, interval = self.figures()
        return " ".join(filter(None, (self.sex and f"{self.sex}s", estimate, interval and f"({interval})")))


def shown_effects(result: Row) -> list[Effect]:
    """The effect that the p-value is about: one sex's if it lies there, each sex's if they are opposite."""
    if result["status"] != "ok" or result["estimate"] is None:
        return []
    if result["shown_direction"] == Direction.OPPOSITE:
        return [_effect(result, sex, f"{sex}_") for sex in SEXES]
    sex = result["shown_sex"]
    has_own = sex and not result["sole_sex"] and result[f"{sex}_estimate"] is not None
    return [_effect(result, sex, f"{sex}_" if has_own else "")]


def each_effect(result: Row) -> list[Effect]:
    """Each sex's effect and that of both, whatever the p-value is about."""
    if result["sole_sex"] or not shown_effects(result):
        return shown_effects(result)
    own = [_effect(result, sex, f"{sex}_") for sex in SEXES if result[f"{sex}_estimate"] is not None]
    return [*own, _effect(result, "", "")]


def effect_text(result: Row) -> str:
    """Such as `females +1.2 (0.8 to 1.6)`; empty where there is no estimate."""
    return "; ".join(map(str, shown_effects(result)))


def finding(result: Row) -> str:
    """What a result found, such as `increased in females`, `more often "cloudy"` or `lethal`."""
    sex, direction, effects = result["shown_sex"], result["shown_direction"], shown_effects(result)
    where = f" in {sex}s" if sex else ""
    if direction == Direction.VERDICT:
        return printable(result["category"] or "abnormal", 60) + where
    if direction == Direction.OPPOSITE:
        return ", ".join(f"{change(result, effect)} in {effect.sex}s" for effect in effects) + for_its(result)
    where = for_its(result) + (f" (only {sex}s tested)" if result["sole_sex"] else where)
    if direction == Direction.UNCERTAIN:
        return f"differs{where}; direction not certain"
    if direction == Direction.OTHER_CATEGORY:
        aside = f"; the figure is for {counted_categories(result)}" if counted_categories(result) else ""
        return excess(result) + where + aside
    return change(result, effects[0]) + where + chief_category(result)


def for_its(result: Row) -> str:
    """` for its body weight`, where adjusting changes the call or the sign."""
    return result["decisive_adjustment"] and f" for its {result['decisive_adjustment']}"


def both_figures(result: Row) -> str:
    """The result with and without the adjustment, where that changes the call or the sign."""
    if not result["decisive_adjustment"] or result["unadjusted_p"] is None:
        return ""
    is_share = METHODS[result["method"]].holds_categories
    adjusted, plain = (
        Effect("", result[name], is_share=is_share) for name in ("estimate", "unadjusted_estimate")
    )
    return (
        f"{adjusted}{for_its(result)} (p = {p_text(result['p_value'])}); "
        f"{plain} unadjusted (p = {p_text(result['unadjusted_p'])})"
    )


def fold_text(result: Row) -> str:
    """Such as `2.1× (1.6 to 2.8)`; empty where there is no fold change."""
    if None in (folds := [result[f"fold_{name}"] for name in ("change", "lower", "upper")]):
        return ""
    digits = min(max(1 - math.floor(math.log10(min(folds[2] - folds[1], folds[0]) or 1)), 0), MOST_DECIMALS)
    return "{:.{n}f}× ({:.{n}f} to {:.{n}f})".format(*folds, n=digits)


def counted_categories(result: Row) -> str:
    """What a difference of shares counts: `"cloudy"`, or `other than "clear"`. Empty for any other effect."""
    if other := result["other_category"]:
        return _quoted(other)
    return f"other than {_quoted(usual)}" if (usual := result["usual_category"]) else ""


def change(result: Row, effect: Effect, words: tuple[str, str] = ("decreased", "increased")) -> str:
    if counted_as := counted_categories(result):
        return f"{'more' if effect.estimate > 0 else 'less'} often {counted_as}"
    return words[effect.estimate > 0]


def excess(result: Row) -> str:
    return f"more often {_quoted(category)}" if (category := result["category"]) else "abnormal"


def chief_category(result: Row) -> str:
    """Where several categories are counted together and have risen, a clause that names the chief one."""
    is_among_several = (
        result["category"] not in (None, result["usual_category"]) and not result["other_category"]
    )
    has_risen = result["shown_direction"] == Direction.INCREASED
    return f", above all {_quoted(result['category'])}" if is_among_several and has_risen else ""


def adjustments(result: Row) -> list[str]:
    """What a whole row of `results` allows for, beyond sex, days and litters."""
    covariates = (result["covariates"] or "").split("; ")
    own = {"body weight": result["weight_adjusted"], "age": result["age_adjusted"]}
    return [*filter(own.get, own), *filter(None, covariates)]


def sex_tests(result: Row) -> dict[str, float]:
    """The IMPC's p-value for each sex, in a run without the calibrated analysis."""
    return {sex: p for sex in SEXES if (p := result[f"{sex}_test_p"]) is not None}


def sexes_below(result: Row, alpha: float) -> list[str]:
    return [sex for sex, p in sex_tests(result).items() if p < alpha]


def note_on_males(result: Row) -> str:
    """Empty unless `p_value` leaves them out."""
    is_left_out = result["is_p_of_females"] and "male" in sex_tests(result)
    return f"p is the females'; {sex_text(result, 'male')}" if is_left_out else ""


def sex_effect(result: Row, sex: str) -> Effect | None:
    """Of `female`, of `male` or, given nothing, of both."""
    prefix = sex and f"{sex}_"
    return None if result[f"{prefix}estimate"] is None else _effect(result, sex, prefix)


def sex_text(result: Row, sex: str) -> str:
    """One of `sex_tests`, such as `males +4.4 (3.8 to 5.1), p = 8e-23`."""
    return f"{sex_effect(result, sex) or sex + 's'}, p = {p_text(sex_tests(result)[sex])}"


def _effect(result: Row, sex: str, prefix: str) -> Effect:
    estimate, lower, upper, se = (result[prefix + name] for name in FIGURES)
    in_sd = result["standardised_effect"]
    if prefix and in_sd is not None:
        # Only the model that gives `shared_variance` standardises by one scale, which then serves each sex.
        is_scaled = result["shared_variance"] is not None and result["estimate"]
        in_sd = estimate * in_sd / result["estimate"] if is_scaled else None
    return Effect(sex, estimate, lower, upper, se, METHODS[result["method"]].holds_categories, in_sd)


def _quoted(category: str) -> str:
    return f'"{printable(category, 60)}"'


def _form(estimate: float, width: float) -> str:
    if not 0 < width < LARGEST_PLAIN or abs(estimate) >= LARGEST_PLAIN:
        return ".3g"
    decimals = max(1 - math.floor(math.log10(width)), 0)
    return f".{decimals}f" if decimals <= MOST_DECIMALS else ".3g"
