"""Which header is taken for the body weight."""

import pytest

import kompute_dask as kd
from kompute_dask.readers.observations.vocabulary import is_body_weight
from tests.report.studies import study


def test_short_and_dated_names_of_the_body_weight():
    weights = ["Wt at cull (g)", "Wt", "Body wt", "Weight at sacrifice", "Final wt (g)"]
    others = ["Liver wt", "EDL wt", "Final liver wt", "Final wt (%)", "Wt gain", "Final"]
    assert list(filter(is_body_weight, weights + others)) == weights


@pytest.mark.parametrize(
    ("header", "column", "is_adjusted"),
    [("Wt at cull (g)", {}, True), ("Size, g", {"weight": "Size, g"}, True), ("Wt", {"weight": None}, False)],
)
def test_the_weight_is_found_or_given_as_a_mapping(header, column, is_adjusted):
    results = kd.analyse(study({header: (0, 0), "Fat": (0, 0)}), column=column).set_index("parameter_name")
    assert results.loc["Fat", "weight_adjusted"] == is_adjusted
