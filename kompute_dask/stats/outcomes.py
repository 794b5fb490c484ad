"""Define the codes for a result's status, sex and direction. Tables hold their names in lower case."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Status(IntEnum):
    OK = 0
    NO_CONTROLS = 1
    TOO_FEW_MUTANTS = 2
    TOO_FEW_CONTROLS = 3
    NO_VARIATION = 4
    TOO_FEW_DISTINCT_VALUES = 5
    FIT_FAILED = 6
    CONFOUNDED = 7
    NO_VERDICT = 8


STATUS_MEANINGS = {
    Status.OK: "The analysis was made.",
    Status.NO_CONTROLS: "The line's series has no controls.",
    Status.TOO_FEW_MUTANTS: "There are fewer than `--min-mice` mutants; for the IMPC, of each sex.",
    Status.TOO_FEW_CONTROLS: "There are fewer than `--min-mice` controls of the mutants' sexes.",
    Status.NO_VARIATION: (
        "All mice have the same value; for the IMPC's analyses, all mutants or all controls of each sex do."
    ),
    Status.TOO_FEW_DISTINCT_VALUES: (
        "Distinct values are at most 0.5% of all values, too few for the IMPC's mixed model."
    ),
    Status.FIT_FAILED: "The model could not be fitted, for instance because it explains the values exactly.",
    Status.CONFOUNDED: (
        "The genotype cannot be told from a covariate, as when every mutant and no control had one diet."
    ),
    Status.NO_VERDICT: "Too few pups were typed to judge viability, and the input gives no verdict.",
}


class EffectSex(IntEnum):
    """Where an effect lies. A line tested in one sex has its effect in that sex."""

    BOTH = 0
    FEMALE = 1
    MALE = 2


class CallDirection(IntEnum):
    """How a line differs. `ABNORMAL` is a difference without one clear shift."""

    ABNORMAL = 0
    INCREASED = 1
    DECREASED = 2


# A result is flagged when most of its mutants have no control within this many days.
NEAR_DAYS = 30

# The IMPC's fixed effects, as bits of the `standard_terms` and `windowed_terms` codes.
TERM_NAMES = ("Genotype", "Sex", "Weight", "Genotype:Sex")


IMPC_PREFIXES = ("standard_", "window")  # of the columns that the IMPC's analyses fill


def withhold(
    columns: dict[str, NDArray[np.float64]], rows: NDArray[np.bool_], status: Status | NDArray[np.float64]
) -> None:
    """Give some rows this status in place of an answer. They keep their counts and the IMPC's figures."""
    columns["status"][rows] = status
    for name in columns if rows.any() else ():
        if not name.startswith(("status", "n_", *IMPC_PREFIXES)):
            columns[name][rows] = np.nan
