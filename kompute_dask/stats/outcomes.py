"""Coded outcomes of an analysis. Tables hold each member's name in lower case."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    NO_CONTROLS = 1
    TOO_FEW_MUTANTS = 2
    TOO_FEW_CONTROLS = 3
    NO_VARIATION = 4
    TOO_FEW_DISTINCT_VALUES = 5
    FIT_FAILED = 6


STATUS_MEANINGS = {
    Status.OK: "The analysis was made.",
    Status.NO_CONTROLS: "The line's series has no controls.",
    Status.TOO_FEW_MUTANTS: "Neither sex has `--min-mice` mutants.",
    Status.TOO_FEW_CONTROLS: "No sex with enough mutants has `--min-mice` controls.",
    Status.NO_VARIATION: "In each sex with enough mice, all mutants or all controls have the same value.",
    Status.TOO_FEW_DISTINCT_VALUES: (
        "Distinct values are at most 0.5% of all values, too few for a mixed model."
    ),
    Status.FIT_FAILED: "The model could not be fitted, for instance because it explains the values exactly.",
}


class EffectSex(IntEnum):
    """Where an effect lies. A line tested in one sex has its effect in that sex."""

    BOTH = 0
    FEMALE = 1
    MALE = 2


class Direction(IntEnum):
    """How a line differs. `ABNORMAL` is a difference without one clear shift."""

    ABNORMAL = 0
    INCREASED = 1
    DECREASED = 2


# A result is flagged when most of its mutants have no control within this many days.
NEAR_DAYS = 30

# The IMPC's fixed effects, as bits of the `standard_terms` and `windowed_terms` codes.
TERM_NAMES = ("Genotype", "Sex", "Weight", "Genotype:Sex")
