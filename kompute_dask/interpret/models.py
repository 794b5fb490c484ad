"""Decide why a disease model scores 0."""

from enum import StrEnum, auto

import pyarrow as pa

from kompute_dask.interpret.columns import first_that_holds, numbers


class WhyZero(StrEnum):
    NO_SIGNS = auto()  # the disease has no annotations
    NO_CALLS = auto()  # the model has no MP term
    NO_MATCH = auto()


def why_zero(models: pa.Table) -> pa.Array:
    """For each row of `disease_models`; null where the score is above 0."""
    is_zero = numbers(models, "score") == 0
    rules = {
        WhyZero.NO_SIGNS: is_zero & (numbers(models, "n_disease_terms") == 0),
        WhyZero.NO_CALLS: is_zero & (numbers(models, "n_model_terms") == 0),
        WhyZero.NO_MATCH: is_zero,
    }
    return first_that_holds(rules, None)
