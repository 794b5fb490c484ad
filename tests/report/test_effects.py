import re

import numpy as np
import pyarrow as pa
import pytest

import kompute_dask as kd
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.disputes import impc_only_calls
from kompute_dask.interpret.results import interpreted
from kompute_dask.report import effects
from kompute_dask.report.disputes import impc_effect, why_no_call
from kompute_dask.report.effect_columns import fold_columns
from kompute_dask.report.effects import Effect
from kompute_dask.report.sentence import sentence
from kompute_dask.storage.schemas.results import RESULTS
from tests.report.studies import study

SHIFTS = {"Both": (5, 5), "Males": (0, 6), "Opposite": (-5, 5), "Nothing": (0, 0)}


CRITERIA = Criteria(1e-4, 4, is_calibrated=True)


def interpret(*rows):
    return interpreted(pa.Table.from_pylist(rows, RESULTS.arrow), CRITERIA)


@pytest.fixture(scope="module")
def results():
    found = interpreted(pa.Table.from_pandas(kd.analyse(study(SHIFTS)), RESULTS.arrow), CRITERIA)
    return {row["parameter_name"]: row for row in found.to_pylist()}


@pytest.mark.parametrize(
    ("name", "expected", "words"),
    [
        ("Both", {"": 5}, "increased"),
        ("Males", {"male": 6}, "increased in males"),
        ("Opposite", {"female": -5, "male": 5}, "decreased in females, increased in males"),
        ("Nothing", {"": 0}, None),
    ],
)
def test_a_row_shows_the_effect_that_was_planted(results, name, expected, words):
    shown = effects.shown_effects(results[name])
    assert {effect.sex: effect.estimate for effect in shown} == pytest.approx(expected, abs=1)
    assert {effect.sex: effect.in_sd for effect in shown} == pytest.approx(expected, rel=0.3, abs=0.7)
    assert all(effect.lower < effect.estimate < effect.upper for effect in shown)
    assert words is None or effects.finding(results[name]) == words


def test_figures_are_rounded_once_and_keep_the_ends_apart():
    rng = np.random.default_rng(0)
    for _ in range(500):
        width = 10 ** rng.uniform(-4, 5)
        estimate = width * rng.normal() * 10 ** rng.uniform(-1, 2)
        exact = (estimate, estimate - width / 3, estimate + 2 * width / 3)
        texts = re.findall(r"-?[\d.]+", str(Effect("", *exact, None, is_share=False)))
        decimals = len(texts[0].partition(".")[2])
        assert [float(text) for text in texts] == [round(value, decimals) for value in exact]
        assert len(set(texts)) == 3
    assert str(Effect("male", 0.5, 0.249, 0.81, None, is_share=True)) == "males +50 points (25 to 81)"


def test_a_call_of_the_impc_alone_has_its_own_effect_and_a_reason(results):
    flagged = results["Males"] | {"significant": False, "p_value": 0.01, "flag_one_mouse": True}
    (call,) = impc_only_calls(interpret(results["Both"], flagged, results["Nothing"]), CRITERIA).to_pylist()
    assert impc_effect(call) == str(
        Effect("male", flagged["windowed_male_estimate"], se=flagged["windowed_male_se"])
    )
    assert (call["standard_call"], call["windowed_call"]) == (True, True)
    assert "one mouse" in why_no_call(call, 1e-4)


@pytest.mark.parametrize(
    ("controls", "mutants", "words", "share"),
    [
        ("n", "yyyn", 'more often "y"', 0.75),
        ("nnnyy", "n", 'less often "y"', -0.4),
        ("n", "ssmn", 'more often other than "n", above all "s"', 0.75),
        ("nnnmm", "nnnss", 'more often "s"; the figure is for other than "n"', 0),
    ],
)
def test_the_words_for_categories_are_about_what_the_figure_counts(controls, mutants, words, share):
    mice = study({}, per_sex=60, controls_per_sex=120, days=3)
    mice["Score"] = np.where(
        mice["Genotype"] == "WT", *(np.resize(list(labels), len(mice)) for labels in (controls, mutants))
    )
    (result,) = interpret(
        *pa.Table.from_pandas(kd.analyse(mice, measurements="Score")).to_pylist()
    ).to_pylist()
    assert effects.finding(result) == words
    assert result["estimate"] == pytest.approx(share, abs=0.05)
    assert words.partition(";")[0] in sentence(result, 1e-4)
    assert effects.counted_categories(result) in sentence(result, 1e-4)


def test_one_sex_alone_is_not_taken_for_an_effect_of_that_sex(results):
    males, unclear = interpret(
        results["Males"] | {"n_female_mutants": 0}, results["Both"] | {"direction": "abnormal"}
    ).to_pylist()
    assert effects.finding(males) == "increased (only males tested)"
    assert effects.finding(unclear) == "differs; direction not certain"


def test_a_wide_interval_leaves_a_fold_change_two_digits():
    row = {"fold_change": 3.4, "fold_lower": 1.2, "fold_upper": 260.0}
    assert effects.fold_text(row) == "3.4× (1.2 to 260.0)"
    assert [own[0].as_py() for own in fold_columns(pa.Table.from_pylist([row])).values()] == [
        "3.4",
        "1.2",
        "260.0",
    ]
