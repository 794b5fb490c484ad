"""The IMPC's rule for a call, against the answers of its own code."""

import csv
import gzip

import pytest

from kompute_dask.interpret import impc
from kompute_dask.interpret.impc_terms import from_text
from kompute_dask.readers.mp_terms import MpTerms, Situation, Term, read_mp_terms
from kompute_dask.readers.tables import find_files
from kompute_dask.storage.schemas.results import RESULTS

METHODS = {"MM": "mixed_model", "FE": "fisher", "RR": "reference_range"}
# The IMPC's code matches these parameters' unusual entries by accident.
STRAY = {("FE", "ESLIM_001_001_011"), ("FE", "ESLIM_001_001_112"), ("RR", "IMPC_FOR_023_001")}


def result(method, sexes="both", **tests):
    row = {"method": METHODS[method], "standard_sexes": sexes}
    for test, prefix in impc.TESTS.items():
        if outcome := tests.get(test):
            row[f"standard_{prefix}p"] = 0.5 if outcome == "no" else 1e-6
            if method == "MM":
                row[f"standard_{prefix}estimate"] = -1 if outcome == "down" else 1
            if method == "RR":
                row |= {f"standard_{prefix}{end}_p": 1e-6 if outcome == end else 1 for end in ("low", "high")}
    return row


def table(rows):
    return RESULTS.table({name: [row.get(name) for row in rows] for name in set().union(*rows)})


def test_every_pattern_gets_the_released_term(shared_data):
    with gzip.open(shared_data / "release/term_choice.csv.gz", "rt") as file:
        patterns = [
            row for row in csv.DictReader(file) if (row["method"], row["parameter_stable_id"]) not in STRAY
        ]
    terms = read_mp_terms(find_files([str(shared_data / "release/parameter_to_mp.csv.gz")]))
    rows = [
        result(row["method"], row["sexes"], both=row["both_sexes"], female=row["female"], male=row["male"])
        | {name: row[name] for name in ("pipeline_stable_id", "parameter_stable_id")}
        for row in patterns
    ]
    found = impc.asserted(table(rows), 1e-4, terms.listed).to_pylist()
    departures = 0
    for row, text in zip(patterns, found, strict=True):
        ours = "; ".join(f"{sex} {outcome.upper()} {term}" for sex, outcome, term in from_text(text))
        # The IMPC publishes a sex's decrease as an increase, and its rewrite mends that.
        is_turned = any(
            row[sex] == "down" and f" {sex} INCREASED" in f" {row['released']}" for sex in ("female", "male")
        )
        departures += is_turned
        assert ours.replace("both", "not_considered") == row["rewritten" if is_turned else "released"], row
    assert (len(patterns), departures) == (310, 10)


@pytest.mark.parametrize(
    ("row", "expected", "is_call"),
    [
        (result("MM", both="no", female="no", male="up"), "male increased MP:1", True),
        (result("MM", both="up") | {"windowed_p": 0.1, "windowed_estimate": 1}, None, False),
        (result("MM", both="no") | {"windowed_p": 1e-5, "windowed_estimate": 1}, "both increased MP:1", True),
        (result("MM", both="up") | {"standard_p": 1e-4}, None, False),
        (result("MM", both="down"), None, False),
        (result("MM", both="up") | {"summary": "slope"}, None, False),
        (result("MM", both="up") | {"procedure_stable_id": "ALTIMPC_HEM_001"}, "both increased MP:1", False),
        (result("FE", "male", both="yes", male="yes"), "male abnormal MA:2", False),
        ({"method": "fisher", "impc_terms": "male abnormal MPATH:4"}, "male abnormal MPATH:4", True),
    ],
)
def test_a_call_needs_a_passing_test_of_the_published_fit_and_a_phenotype_term(row, expected, is_call):
    listed = {"mixed_model": ("increased", "MP:1"), "fisher": ("abnormal", "MA:2")}
    outcome, term = listed[row["method"]]
    terms = MpTerms({"x": {Situation("", outcome, "unspecified", "overall"): Term(term, None)}})
    results = table([row | {"parameter_stable_id": "x"}])
    texts = impc.asserted(results, 1e-4, terms.listed)
    assert (texts.to_pylist(), impc.makes_call(results, texts).tolist()) == ([expected], [is_call])
