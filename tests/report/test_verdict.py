import re

import pandas as pd
import pytest
from scipy.stats import binomtest

from kompute_dask.report.plots.resamples import qq_curves
from kompute_dask.report.verdict import judge

TESTING = {"analyses": ["standard", "calibrated"], "alpha": 1e-4, "min_mice": 4}
STUDY = TESTING | {"effect": 0, "null": "structured", "repeats": 5}


def rates(
    tests,
    ratio,
    analysis="calibrated",
    level="overall",
    centre=None,
    procedure=None,
    sharing=1,
    rule="genotype",
):
    rows = []
    for threshold in (0.05, 1e-2, 1e-3, 1e-4):
        calls = round(tests * threshold * (ratio if threshold < 0.01 else 1))
        lower, upper = binomtest(calls // sharing, tests // sharing).proportion_ci()
        rows.append((threshold, tests, calls, calls / tests / threshold, lower, upper))
    frame = pd.DataFrame(rows, columns=["threshold", "tests", "calls", "rate_over_nominal", "lower", "upper"])
    place = {"level": level, "phenotyping_center": centre, "procedure_stable_id": procedure, "method": None}
    return frame.assign(analysis=analysis, rule=rule, measure="false_positive_rate", **place)


@pytest.mark.parametrize(
    ("tests", "ratio", "level", "words"),
    [
        (1_000_000, 1, "yes", "Yes."),
        (1_000_000, 0.2, "yes", "Yes."),
        (1_000_000, 3, "no", "No."),
        (2_000, 30, "no", "No."),
        (50_000, 2.2, "partly", "With caution"),
        (10_000, 1, "partly", "down to p < 0.001"),
        (20, 1, "unknown", "Too few"),
    ],
)
def test_the_verdict_follows_the_evidence(tests, ratio, level, words):
    verdict = judge(rates(tests, ratio), TESTING, STUDY, {})
    assert verdict.level == level
    assert words in verdict.headline


@pytest.mark.parametrize(
    ("tests", "ratio", "sharing", "words"),
    [
        (40_000, 1, 1, "should tell"),
        (40_000, 1.8, 1, "may never tell"),
        (40_000, 1, 4, "may never tell"),
        (3_000, 1, 1, "may never tell"),
        (200_000, 1, 60, "unlikely to tell"),
    ],
)
def test_more_repeats_are_promised_to_tell_only_where_they_will(tests, ratio, sharing, words):
    verdict = judge(rates(tests, ratio, sharing=sharing), TESTING, STUDY, {})
    assert verdict.level != "yes"
    assert words in verdict.reasons[0]
    if words == "should tell":
        repeats = int(re.search(r"--repeats (\d+)", verdict.reasons[0])[1])
        enough, far_fewer = (rates(tests * repeats // 5 // cut, 1) for cut in (1, 10))
        assert judge(enough, TESTING, STUDY, {}).level == "yes"
        assert judge(far_fewer, TESTING, STUDY, {}).level != "yes"


def test_a_yes_at_a_loose_threshold_names_it():
    loose = {"alpha": 0.05}
    assert judge(rates(10**6, 30), TESTING | loose, STUDY | loose, {}).headline.endswith("at p < 0.05.")


def test_no_repeats_are_promised_where_all_resamples_share_their_mice():
    verdict = judge(rates(10**6, 1).assign(lower=0.0, upper=1.0), TESTING, STUDY, {})
    assert verdict.level == "unknown"
    assert "no `--repeats` would" in " ".join(verdict.reasons)


def test_it_judges_the_analysis_that_makes_the_calls():
    both = pd.concat(
        [rates(10**6, 1), rates(10**6, 50, "standard"), rates(10**6, 90, "standard", rule="impc")]
    )
    verdict = judge(both, TESTING, STUDY, {})
    assert verdict.level == "yes"
    assert "90× (standard) the nominal rate at p < 1e-4" in " ".join(verdict.reasons)
    assert judge(both, TESTING | {"analyses": ["standard"]}, STUDY, {}).level == "no"


def test_a_bad_procedure_is_named_though_the_whole_holds():
    found = pd.concat([rates(10**6, 1.2), rates(10**4, 20, level="procedure", centre="TCP", procedure="DXA")])
    verdict = judge(found, TESTING, STUDY, {"DXA": "Body composition"})
    assert verdict.level == "partly"
    assert "TCP · Body composition" in " ".join(verdict.reasons)


@pytest.mark.parametrize("other", [{"analyses": ["standard"]}, {"min_mice": 7}, {"effect": 1}])
def test_another_kind_of_study_vouches_for_nothing(other):
    assert judge(rates(10**6, 1), TESTING, STUDY | other, {}).level == "unknown"


def test_uniform_p_values_lie_on_the_diagonal():
    histogram = pd.DataFrame(
        {"analysis": "windowed", "p_below": [1, 0.1, 0.01, 1], "tests": [400, 90, 10, 500]}
    )
    ((name, expected, observed),) = qq_curves(histogram)
    assert name == "windowed"
    assert expected == pytest.approx(observed)
