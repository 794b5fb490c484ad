"""The table of test methods: one for each kind of parameter, such as numeric or categorical."""

import pkgutil
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_HEARING_ID = re.compile(r"_ABR_\d", re.IGNORECASE)
_HEARING_NAME = re.compile(r"ABR.?threshold", re.IGNORECASE)


@dataclass(frozen=True)
class Method:
    """Functions are named as `module:name` under `kompute_dask.stats`, so that only their users compile."""

    name: str
    title: str
    holds_categories: bool  # else numbers, which have a direction and a correlation
    tester: str = ""  # decides who is eligible, and tests them; a method without one judges whole lines
    planter: str = ""  # plants an effect in resampled lines
    seconds: float = 1e-4  # the rough cost of an analysis
    seconds_per_day: float = 0.0  # what each day of the series adds to it
    has_window: bool = False  # whether it is the IMPC's mixed model, which takes weights
    least_mice_for_hearing: int | None = None  # in place of --min-mice
    guide_quantiles: tuple[float, ...] = ()  # of the controls, drawn as lines in a plot
    guide_meaning: str = ""

    @property
    def has_mice(self) -> bool:
        return bool(self.tester)

    @property
    def test(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"kompute_dask.stats.{self.tester}")

    @property
    def plant(self) -> Callable[..., Any]:
        return pkgutil.resolve_name(f"kompute_dask.stats.{self.planter}")


MIXED_MODEL = Method(
    "mixed_model",
    "Mixed model",
    holds_categories=False,
    tester="numeric:analyse_lines",
    planter="resampling.effects:shift_values",
    seconds=4e-5,
    seconds_per_day=1e-7,
    has_window=True,
    guide_quantiles=(0.5,),
    guide_meaning="controls' median",
)
FISHER = Method(
    "fisher",
    "Categorical",
    holds_categories=True,
    tester="exact.analysis:analyse_categories",
    planter="resampling.effects:shift_categories",
)
REFERENCE_RANGE = Method(
    "reference_range",
    "Reference range",
    holds_categories=False,
    tester="exact.analysis:analyse_reference_ranges",
    planter="resampling.effects:shift_values",
    least_mice_for_hearing=1,  # so few are tested that the IMPC asks for no more
    guide_quantiles=(0.025, 0.975),
    guide_meaning="controls' 2.5% and 97.5%",
)

VIABILITY = Method("viability", "Viability", holds_categories=True)
FERTILITY = Method("fertility", "Fertility", holds_categories=True)
# A call of the IMPC's on mice that cannot be tested, such as unsexed embryos.
IMPC_RULE = Method("impc_rule", "IMPC's rule", holds_categories=True)

# In the order in which they are shown.
METHODS = {
    method.name: method for method in (MIXED_MODEL, FISHER, REFERENCE_RANGE, VIABILITY, FERTILITY, IMPC_RULE)
}
METHOD_NAMES = "One of " + ", ".join(f"`{name}`" for name in METHODS) + "."
METHODS_WITH_MICE = [name for name, method in METHODS.items() if method.has_mice]
CATEGORICAL_METHODS = [name for name, method in METHODS.items() if method.holds_categories]


def method_for(holds_categories: bool, wants_reference_range: bool) -> Method:
    return FISHER if holds_categories else REFERENCE_RANGE if wants_reference_range else MIXED_MODEL


def impc_least_mice(parameter_id: str, min_mice: int) -> int:
    """The IMPC takes a single mouse for any parameter of the hearing test."""
    return 1 if _HEARING_ID.search(parameter_id) else min_mice


def is_hearing_threshold(parameter_id: str, parameter_name: str | None) -> bool:
    name = parameter_name or ""
    return (
        bool(_HEARING_ID.search(parameter_id) or _HEARING_NAME.search(name)) and "weight" not in name.lower()
    )
