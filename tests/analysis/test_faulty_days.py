"""A day on which unrelated genes move together is left out of the calibrated analysis, and of no other."""

import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd

FAULTY = pd.Timestamp("2015-12-24")


def screen(genes=10, seed=0):
    """Weekly controls, and lines of which half the mice were tested on one day without controls."""
    random = np.random.default_rng(seed)
    weeks = np.append(np.repeat(np.arange(60), 8), random.integers(44, 56, 14 * genes))
    line = np.append(np.full(480, -1), np.repeat(np.arange(genes), 14))
    is_shared = (line >= 0) & (np.arange(len(line)) // 2 % 2 == 0)
    dates = pd.Timestamp("2015-01-05") + pd.to_timedelta(7 * weeks, "D")
    return pd.DataFrame(
        {
            "external_sample_id": np.arange(len(line)),
            "biological_sample_group": np.where(line >= 0, "experimental", "control"),
            "colony_id": [f"L{at}" if at >= 0 else "baseline" for at in line],
            "gene_symbol": [f"Gene{at}" if at >= 0 else None for at in line],
            "sex": np.resize(["female", "male"], len(line)),
            "date_of_experiment": dates.where(~is_shared, FAULTY),
            "procedure_stable_id": "HEM",
            "parameter_stable_id": "count",
            "data_point": random.normal(size=len(line)),
        }
    )


def moved(mice, shift, **columns):
    return mice.assign(data_point=mice.data_point + shift * (mice.date_of_experiment == FAULTY), **columns)


def analysed(mice, out, **options):
    results = kd.analyse(mice, out=out, overwrite=True, **options)
    return results.set_index(["parameter_stable_id", "colony_id"]), kd.open_run(out).table("faulty_days")


def test_the_day_is_listed_and_its_lines_are_as_without_it(tmp_path):
    mice = moved(screen(), 30)
    results, days = analysed(mice, tmp_path / "all")
    n_mutants = (mice.date_of_experiment == FAULTY).sum()
    assert days[["date", "n_genes", "n_mutants"]].values.tolist() == [["2015-12-24", 10, n_mutants]]
    assert results.n_mutants_on_faulty_days.sum() == n_mutants
    without, _ = analysed(mice[mice.date_of_experiment != FAULTY], tmp_path / "without")
    np.testing.assert_allclose(results.p_value, without.p_value)
    theirs, _ = analysed(mice, tmp_path / "theirs", analyses=["standard"])
    np.testing.assert_array_equal(results.standard_p, theirs.standard_p)
    assert not np.allclose(results.standard_p, without.standard_p)
    assert "2015-12-24" in kd.open_run(tmp_path / "all").manifest.recorded("ingest", "notes")["reading"][-2]


def test_a_failed_parameter_is_evidence_about_the_others_whatever_is_selected(tmp_path):
    mild = moved(screen(seed=1), 1.7, parameter_stable_id="size")
    assert analysed(mild, tmp_path)[1].empty
    mice = pd.concat([moved(screen(), 30), mild])
    results, days = analysed(mice, tmp_path)
    assert days.evidence.tolist() == ["parameter", "procedure"]
    narrowed, _ = analysed(mice, tmp_path, gene="Gene3", parameter="size")
    assert narrowed.p_value.item() == results.p_value["size", "L3"]
    assert narrowed.n_mutants_on_faulty_days.item() > 0


def test_categories_have_faulty_days_too(tmp_path):
    mice = moved(screen(), 30)
    mice = mice.assign(category=np.where(mice.pop("data_point") > 2, "abnormal", "normal"))
    results, days = analysed(mice, tmp_path)
    assert (days.date.tolist(), results.significant.sum()) == (["2015-12-24"], 0)


@pytest.mark.parametrize(
    "mice",
    [
        moved(screen(), 30, gene_symbol="Gene0"),
        moved(screen(genes=4), 30),
        screen().pipe(
            lambda mice: mice.assign(data_point=mice.data_point + 6 * (mice.colony_id != "baseline"))
        ),
    ],
    ids=["one gene", "a few related lines", "effects that follow their genes"],
)
def test_lines_do_not_condemn_their_own_day(mice, tmp_path):
    assert analysed(mice, tmp_path)[1].empty


def test_a_day_newly_found_faulty_refits_its_lines(tmp_path):
    mice = moved(screen(), 30)
    before, _ = analysed(mice[mice.colony_id.isin(["baseline", "L0", "L1"])], tmp_path / "before")
    after, _ = analysed(mice, tmp_path / "after", previous=tmp_path / "before")
    assert before.n_mutants_on_faulty_days.sum() == 0
    assert not after.frozen.any()
    assert after.n_mutants_on_faulty_days["count", "L0"] > 0


def test_younger_mutants_are_compared_for_their_age(tmp_path):
    mice = screen()
    age = np.random.default_rng(1).integers(50, 64, len(mice)) - 10 * (mice.colony_id != "baseline")
    mice = mice.assign(data_point=mice.data_point + age / 3.5)
    born = mice.assign(date_of_birth=mice.date_of_experiment - pd.to_timedelta(age, "D"))
    results, _ = analysed(mice.assign(age_in_days=age), tmp_path)
    assert results.age_adjusted.all()
    assert not results.significant.any()
    assert (results.unadjusted_p < 1e-4).all()
    from_birth, _ = analysed(born.rename(columns={"parameter_stable_id": "parameter"}), tmp_path)
    np.testing.assert_allclose(from_birth.p_value, results.p_value)
    assert analysed(mice.assign(age_in_days=age), tmp_path, column={"age": ""})[0].significant.all()


def test_the_days_that_simulate_plants_are_found(tmp_path):
    sizes = {"n_centres": 1, "n_genes": 150, "n_parameters": 3, "n_hearing": 0, "n_time_series": 0}
    kd.simulate(out=tmp_path / "release", faulty_day_share=0.1, **sizes)
    planted = kd.open_run(tmp_path / "release").table("true_faulty_days")
    _, found = analysed(tmp_path / "release/observations", tmp_path / "run", analyses=["calibrated"])
    planted, found = (set(zip(days.procedure_stable_id, days.date, strict=True)) for days in (planted, found))
    assert len(found & planted) >= 0.85 * len(planted) > 10
    assert len(found - planted) <= 0.2 * len(found)
