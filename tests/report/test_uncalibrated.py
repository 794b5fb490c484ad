"""What is said of a run without the calibrated analysis, and the commands that follow a run."""

import pytest

import kompute_dask as kd
from tests.report.studies import study, time_course


def test_an_effect_in_males_alone_is_not_denied(cli, tmp_path):
    study({"Albumin": (0, 5)}).to_csv(path := tmp_path / "mice.csv", index=False)
    summary = cli("analyse", path, "--analyses", "standard", "--out", out := tmp_path / "run").stdout
    shown = cli("show", out, "--paper", "--plots", tmp_path).stdout
    result = kd.open_run(out).table("results").iloc[0]
    assert result.male_p < 1e-4 < result.p_value
    assert result.significant
    assert "increased in males" in summary
    assert "p is the females'; males +" in summary
    assert f"p = {result.p_value:.2g}, q" not in shown
    assert "was higher in male" in shown
    for untrue in (
        "stands out",
        "nothing was found",
        "did not differ",
        "allows for",
        f"{result.estimate:+.2f}",
    ):
        assert untrue not in summary + shown


@pytest.mark.parametrize("command", ["analyse", "resample", "run"])
def test_covariates_need_the_calibrated_analysis(cli, tmp_path, command):
    outcome = cli(command, "unread.csv", "--covariates", "Age", "--analyses", "standard", "--out", tmp_path)
    assert outcome.exit_code == 2
    assert "Add calibrated to --analyses" in outcome.stderr


def test_no_window_is_not_blamed_on_the_controls(cli, tmp_path):
    study({"Albumin": (0, 0)}).drop(columns="Date").to_csv(path := tmp_path / "mice.csv", index=False)
    said = cli("resample", path, "--analyses", "windowed", "--out", tmp_path / "run").output
    assert "needs dates" in said


def test_a_course_goes_by_its_own_name_and_pool_writes_into_the_run(cli, tmp_path):
    kd.analyse(time_course(0.1), out=tmp_path, analyses="standard")
    shown = cli("show", tmp_path, "--parameter", "glucose", "--plots", tmp_path / "plots").stdout
    assert "7 chosen tests" in shown
    assert cli("pool", tmp_path).exit_code == 0
    run = kd.open_run(tmp_path)
    assert len(run.table("genes")) == 7
    assert run.sentence(run.table("results").colony_id[0], parameter="Glucose").startswith("Glucose (")


def test_viability_is_counted_by_its_verdict(cli, tmp_path):
    (path := tmp_path / "viability.csv").write_text(
        "Gene Symbol,Colony Id,Total # Pups,Total # Hom Males,Total # Hom Females,"
        "Viability Phenotype HOMs/HEMIs\n"
        "Abc1,A,200,0,0,lethal\nXyz2,X,1000,90,90,viable\n"
    )
    said = cli("analyse", path, "--out", tmp_path / "run").output
    assert "Calls: 1 by their verdict" in said
    assert "q <" not in said
