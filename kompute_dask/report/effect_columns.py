"""Word the effects of many results at once, as `report/effects.py` words those of one."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of, numbers, only
from kompute_dask.interpret.results import FIGURES, SEXES, Direction
from kompute_dask.methods import CATEGORICAL_METHODS
from kompute_dask.report.effects import LARGEST_PLAIN, MOST_DECIMALS
from kompute_dask.report.figures import fixed, formatted, joined_text, p_figures
from kompute_dask.stats.comparisons import Floats


class EffectColumns(NamedTuple):
    """An `Effect` for each row; NaN where there is none."""

    estimate: Floats
    lower: Floats
    upper: Floats
    se: Floats

    @classmethod
    def of(cls, rows: pa.Table, prefixes: dict[str, Mask | bool]) -> "EffectColumns":
        """From the columns with the first prefix whose condition holds. Shares are in percentage points."""
        conditions = [np.broadcast_to(condition, len(rows)) for condition in prefixes.values()]
        scale = np.where(is_one_of(rows, "method", CATEGORICAL_METHODS), 100, 1)

        def figure(name: str) -> Floats:
            return numbers(rows, name) if name in rows.column_names else np.full(len(rows), np.nan)

        return cls(
            *(
                scale * np.select(conditions, [figure(prefix + name) for prefix in prefixes], np.nan)
                for name in FIGURES
            )
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def numerals(self) -> list[pa.Array]:
        """As `Effect.numerals`."""
        has_interval, is_there = ~np.isnan(self.upper - self.lower), ~np.isnan(self.estimate)
        width = np.where(has_interval, self.upper - self.lower, 4 * self.se)
        decimals = np.maximum(1 - np.floor(np.log10(width)), 0)
        is_plain = (decimals <= MOST_DECIMALS) & (np.maximum(width, np.abs(self.estimate)) < LARGEST_PLAIN)
        places = np.where(is_plain, decimals, 0).astype(int)

        def numeral(values: Floats, where: Mask, sign: str = "") -> pa.Array:
            plain, other = (np.where(is_there & where & own, values, np.nan) for own in (is_plain, ~is_plain))
            return pc.coalesce(fixed(plain, places, sign), formatted(other, f"{{:{sign}z.3g}}".format, 3))

        return [
            numeral(self.estimate, is_there, "+"),
            *(numeral(end, has_interval) for end in (self.lower, self.upper)),
            numeral(self.se, ~has_interval & (self.se != 0)),
        ]

    def named(self, name: str, prefix: str) -> dict[str, pa.Array]:
        return dict(zip((name, *(prefix + figure for figure in FIGURES[1:])), self.numerals(), strict=True))


@np.errstate(divide="ignore", invalid="ignore")
def shown_columns(rows: pa.Table) -> dict[str, pa.Array]:
    """As `shown_effects`: `effect` and, where the sexes go opposite ways, `second_effect`; also in SD."""
    is_shown = is_one_of(rows, "status", ["ok"]) & is_known(rows, "estimate")
    is_opposite = is_shown & is_one_of(rows, "shown_direction", [Direction.OPPOSITE])
    may_be_own = is_shown & is_one_of(rows, "sole_sex", [""])
    female, male = (
        may_be_own & is_one_of(rows, "shown_sex", [sex]) & is_known(rows, f"{sex}_estimate") for sex in SEXES
    )
    effects = {
        "effect": EffectColumns.of(rows, {"female_": is_opposite | female, "male_": male, "": is_shown}),
        "second_effect": EffectColumns.of(rows, {"male_": is_opposite}),
    }
    sexes = {sex: is_one_of(rows, "shown_sex", [sex]) for sex in SEXES}
    columns = {"effect_sex": first_that_holds({"female, male": is_opposite, **sexes, "both": is_shown}, "")}
    # Only the model that gives `shared_variance` standardises by one scale, which then serves all.
    in_sd = numbers(rows, "standardised_effect")
    scale = np.where(is_known(rows, "shared_variance"), in_sd / numbers(rows, "estimate"), np.nan)
    scale[np.isinf(scale)] = np.nan
    for name, effect in effects.items():
        is_of_both = is_shown & ~(is_opposite | female | male) & (name == "effect")
        columns |= effect.named(name, f"{name}_") | {
            f"{name}_sd": fixed(np.where(is_of_both, in_sd, effect.estimate * scale), 1, "+"),
            f"{name}_sd_lower": fixed(effect.lower * scale, 1, "+"),
            f"{name}_sd_upper": fixed(effect.upper * scale, 1, "+"),
        }
    return columns


def effect_texts(rows: pa.Table, effects: EffectColumns, sex: pa.Array) -> pa.Array:
    """As `str` of each `Effect`."""
    estimate, lower, upper, se = effects.numerals()
    spread = pc.coalesce(joined_text(" (", lower, " to ", upper, ")"), joined_text(" (se ", se, ")"), "")
    whose = pc.if_else(is_one_of(pa.table({"sex": sex}), "sex", SEXES), joined_text(sex, "s "), "")
    return joined_text(whose, estimate, _points(rows), spread)


def adjustment_texts(rows: pa.Table) -> pa.Array:
    """As `both_figures`."""
    is_told = ~is_one_of(rows, "decisive_adjustment", [""]) & is_known(rows, "unadjusted_p")
    scale = np.where(is_told, np.where(is_one_of(rows, "method", CATEGORICAL_METHODS), 100, 1), np.nan)
    adjusted, plain = (
        joined_text(formatted(scale * numbers(rows, name), "{:+z.3g}".format, 3), _points(rows))
        for name in ("estimate", "unadjusted_estimate")
    )
    p, plain_p = (p_figures(only(rows[name], is_told)) for name in ("p_value", "unadjusted_p"))
    return joined_text(
        *(adjusted, " for its ", rows["decisive_adjustment"], " (p = ", p, "); "),
        *(plain, " unadjusted (p = ", plain_p, ")"),
    )


@np.errstate(invalid="ignore")
def fold_columns(rows: pa.Table) -> dict[str, pa.Array]:
    """With the decimals of `fold_text`."""
    width = np.fmin(numbers(rows, "fold_upper") - numbers(rows, "fold_lower"), numbers(rows, "fold_change"))
    decimals = (1 - np.floor(np.log10(np.where(width > 0, width, 1)))).clip(0, MOST_DECIMALS).astype(int)
    return {name: fixed(rows[name], decimals) for name in ("fold_change", "fold_lower", "fold_upper")}


def _points(rows: pa.Table) -> pa.Array:
    return first_that_holds({" points": is_one_of(rows, "method", CATEGORICAL_METHODS)}, "")
