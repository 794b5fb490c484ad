"""What a command prints at its end."""

import re
import shlex

import pandas as pd
import pytest

from tests.report.studies import study


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def summary(name, mice, *options):
        mice.to_csv("mice.csv", index=False)
        outcome = cli(name, "mice.csv", "--out", "my out", "--progress", "none", *options)
        assert outcome.exit_code == 0, outcome.output
        return outcome

    return summary


def listed(summary):
    """Each parameter in the table of findings, and whether it is starred."""
    return {name: star == "*" for star, name in re.findall(r"(?m)^  (\*?) *Abc hom +(\w+)", summary)}


def test_a_small_study_lists_its_findings_and_the_next_commands_work(command, cli):
    summary = command("analyse", study({"Large": (5, 5), "Modest": (1.2, 1.2), "Nothing": (0, 0)})).stdout
    results = pd.read_parquet("my out/results").query("q_value < 0.05")
    assert listed(summary) == dict(zip(results.parameter_name, results.significant, strict=True))
    assert listed(summary) == {"Large": True, "Modest": False}
    assert "few tests (3)" in summary
    assert "too few mice or days" not in summary
    suggested = re.findall(r": +kompute-dask ((?:show|export).*)", summary)
    assert [cli(*shlex.split(line)).exit_code for line in suggested] == [0, 0]


def test_a_design_that_cannot_reach_alpha_is_said_to(command):
    summary = command("analyse", study({"Huge": (50, 50)}, per_sex=2, controls_per_sex=2, days=1)).stdout
    assert pd.read_parquet("my out/results")["least_possible_p"].min() > 1e-4
    assert "This design has too few mice or days to reach p < 0.0001" in summary


def test_no_test_is_not_taken_for_no_finding(command):
    summary = command("analyse", study({"Huge": (50, 50)}, per_sex=1)).stdout
    assert "Nothing could be tested" in summary
    assert "Calls" not in summary


def test_all_that_run_prints_fits_in_25_lines(command):
    outcome = command(
        "run", study({f"Trait{number}": (4, 4) for number in range(30)}), "--repeats", 1, "--masks", 0
    )
    assert len(outcome.output.splitlines()) == 25
    assert f"The strongest {len(listed(outcome.stdout))} of 30 findings" in outcome.stdout


def test_planning_prints_the_power_of_the_table(command):
    design = ("--effect", 2, "--line-mice", 10, "--line-days", 2, "--repeats", 40, "--alpha", 0.01)
    summary = command("resample", study({"Glucose": (0, 0)}).query("Genotype == 'WT'"), *design).stdout
    rates = pd.read_parquet("my out/false_positives")
    (power,) = rates.query("level == 'overall' and analysis == 'calibrated' and threshold == 0.01")["rate"]
    assert 0 < power < 1
    assert "10 mice tested on 2 days, an effect of 2 SD" in summary
    assert f"is called {power:.0%} of the time at p < 0.01" in summary


def test_run_names_the_covariates_as_analyse_does(command):
    mice = study({"Large": (5, 5)})
    mice["Diet, kind"] = ["chow", "fat", "fat"] * 21 + ["chow"]
    command("run", mice, "--covariates", "diet, kind", "--repeats", 1, "--masks", 0)
    for table in ("results", "resamples"):
        assert set(pd.read_parquet(f"my out/{table}")["covariates"]) == {"Diet, kind"}


def test_a_clear_but_tiny_study_does_not_read_as_negative(command, cli):
    mice = study({"Huge": (6, 6)}, per_sex=3, controls_per_sex=3).query("Sex == 'M'").drop(columns="Date")
    summary = command("analyse", mice, "--min-mice", 3).stdout
    shown = cli("show", "my out", "--paper", "--max-plots", 1).stdout
    assert "design cannot tell" in summary
    assert "design cannot tell" in shown
    assert "could not tell whether Huge differed" in shown
    assert "names no days or litters" in summary
    assert not re.search("stands out|go by q|nothing was found|share no test day", summary + shown)


def test_days_that_go_with_genotype_are_named_as_the_cause(command):
    mice = study({"Huge": (5, 5)})
    mice["Date"] = mice["Genotype"].map({"WT": "2024-03-13", "Abc/Abc": "2024-03-20"})
    assert "day and genotype cannot be told apart" in command("analyse", mice).stdout


def test_a_good_design_without_an_effect_finds_nothing(command):
    summary = command("analyse", study({"Nothing": (0, 0)})).stdout
    assert "No measurement stands out" in summary
    assert "They allow for days and litters" in summary


def test_power_needs_no_days_without_dates_but_does_need_controls(command, cli):
    design = ("--effect", 2, "--line-mice", 8, "--repeats", 20)
    summary = command("resample", study({"Y": (0, 0)}).drop(columns="Date"), *design).stdout
    assert "Power: with a line of 8 mice, an effect" in summary
    few = study({"Y": (0, 0)}, per_sex=3, controls_per_sex=3).drop(columns="Date")
    assert "Power could not be measured" in command("resample", few, "--effect", 2, "--overwrite").stdout
    refused = cli("resample", "mice.csv", "--out", "other", *design)
    assert refused.exit_code == 2
    assert "Power could not be measured: it takes at least 12 controls" in refused.output


@pytest.mark.parametrize(("tick", "filler"), [("Y", "N"), (1, 0)])
def test_a_column_of_ticks_gets_a_warning_whose_advice_works(command, tick, filler):
    mice = study({"Y": (0, 0)})
    mice["Coat"] = mice["Genotype"].map({"Abc/Abc": tick})
    assert f"fill the blanks with {filler}" in command("analyse", mice).output
    filled = command("analyse", mice.fillna(filler), "--overwrite")
    assert "Coat" in listed(filled.stdout)
    assert "Blanks" not in filled.output


def test_what_body_weight_explains_is_listed_with_both_figures(command):
    mice = study({"Weight": (8, 8), "Fat": (0, 0)}).replace({"Abc/Abc": "Abc"})
    summary = command("analyse", mice.assign(Fat=mice["Fat"] / 3 + mice["Weight"])).stdout
    assert re.search(r"Abc  Fat  \S+ for its body weight .*; \+[78]\.\d+ unadjusted", summary)
