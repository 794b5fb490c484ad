"""Say why a call differs between two sets of results."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kompute_dask.interpret.columns import Mask, first_that_holds
from kompute_dask.stats.comparisons import Floats

# What each side says of an analysis, NaN where it does not.
FIGURES = ("p", "mutants", "mutant_mean", "controls")


class Footing(NamedTuple):
    """How a side made its calls. A published table has no `method`."""

    alpha: float
    method: Mapping[str, Any] | None


def causes(
    first: Mapping[str, Floats],
    second: Mapping[str, Floats],
    footings: tuple[Footing, Footing],
    is_changed: Mask,
) -> pa.Array:
    """The first of `mutants`, `threshold`, `method` and `controls` that can explain each change."""

    def differs(name: str) -> Mask:
        return np.abs(first[name] - second[name]) > 1e-9 * np.abs(first[name])

    (alpha, method), (other_alpha, other_method) = footings
    is_alike, has_table = method is not None and method == other_method, None in (method, other_method)
    is_absent = np.isnan(first["mutants"]) != np.isnan(second["mutants"])
    low, high = sorted([alpha, other_alpha])
    is_between = [(low <= side["p"]) & (side["p"] < high) for side in (first, second)]
    # Another method may count other mice, so between runs their numbers tell only under the same one.
    rules = {
        "mutants": (differs("mutants") & (is_alike or has_table))
        | ((differs("mutant_mean") | is_absent) & is_alike),
        "threshold": is_between[0] & is_between[1],
        "controls": is_alike | (differs("controls") & has_table),
    }
    return first_that_holds(rules, "method").take(pa.array(np.arange(len(is_changed)), mask=~is_changed))
