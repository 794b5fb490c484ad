import shutil
from dataclasses import replace

import pandas as pd
import pytest

from kompute_dask.stages.registry import STAGES
from kompute_dask.steps.comparisons import slices
from kompute_dask.storage.lines import arrivals
from kompute_dask.storage.schemas.series import read_series
from kompute_dask.storage.stored_run import open_stored_run
from tests.analysis.releases import analysed, small_release, succeed, table

OF_THE_RUN = ["q_value", "frozen", "fitted_in_release", "refit_reason"]


@pytest.fixture(scope="module")
def releases():
    """Three growing releases. The second brings later controls and a gene; the third, back-dated controls."""
    rows = small_release(n_centres=1, n_genes=8)[0]
    is_control = rows.biological_sample_group == "control"
    dates = rows.date_of_experiment[is_control].sort_values()
    later = is_control & (rows.date_of_experiment > dates.iloc[len(dates) * 3 // 4])
    backdated = is_control & ~later & rows.external_sample_id.str.endswith("7")
    new_gene = rows.gene_symbol == rows.gene_symbol.dropna().min()
    return rows[~later & ~backdated & ~new_gene], rows[~backdated], rows


@pytest.fixture(scope="module")
def chain(cli, releases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chain")
    analysed(cli, releases[0], folder / "1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(slices, "analysis_seconds", lambda entry: 0.06)
        analysed(cli, releases[1], folder / "2", "--previous", folder / "1")
    first = table(folder / "1")
    shutil.rmtree(folder / "1")
    analysed(cli, releases[2], folder / "3", "--previous", folder / "2")
    return first[first.status == "ok"], folder / "2", folder / "3"


def assert_same(results, expected):
    left, right = (frame.drop(columns=OF_THE_RUN) for frame in (results.loc[expected.index], expected))
    pd.testing.assert_frame_equal(left, right, check_exact=True, check_dtype=False)


def test_an_unchanged_line_is_the_same_bit_for_bit_along_a_chain(chain):
    first, second, third = chain[0], table(chain[1]), table(chain[2])
    assert_same(second, first)
    assert_same(third, second[second.status == "ok"])
    assert second.index[second.frozen].equals(first.index)
    assert set(third.fitted_in_release[first.index]) == {1}
    assert set(third.fitted_in_release[third.frozen].drop(first.index)) == {2}


def test_new_lines_are_fitted_as_without_previous_and_kept_ones_would_have_moved(
    cli, releases, chain, tmp_path
):
    second, afresh = table(chain[1]), analysed(cli, releases[1], tmp_path / "run")
    assert_same(afresh, second[~second.frozen])
    kept = second[second.frozen & (second.method == "mixed_model")]
    assert (afresh.standard_p[kept.index] != kept.standard_p).all()


def test_the_controls_of_each_release_can_be_told(releases, chain):
    run = open_stored_run(chain[2])
    entry = next(e for e in run.catalog() if e.method == "mixed_model")
    rows = read_series(run.store, entry).to_pandas()
    arrived = arrivals(entry, run.read("late_controls", filters=[("series_id", "=", entry.series_id)]))
    for number, release in enumerate(releases, 1):
        series = release[release.parameter_stable_id == entry.parameter_stable_id]
        expected = series.external_sample_id[series.biological_sample_group == "control"]
        assert set(rows.mouse_id[rows.is_control & (arrived <= number)]) == set(expected)


@pytest.mark.parametrize("how", ["changed", "removed"])
@pytest.mark.parametrize("arrived", [1, 2, 3])
def test_a_control_refits_only_the_lines_that_used_it(cli, releases, chain, tmp_path, arrived, how):
    rows = releases[2]
    new = releases[arrived - 1].drop(releases[arrived - 2].index if arrived > 1 else [])
    row = new[(new.biological_sample_group == "control") & new.data_point.notna()].index[0]
    edited = (
        rows.drop(row) if how == "removed" else rows.assign(data_point=rows.data_point + (rows.index == row))
    )
    results, third = analysed(cli, edited, tmp_path / "run", "--previous", chain[2]), table(chain[2])
    in_series = third.index.get_level_values("parameter_stable_id") == rows.parameter_stable_id[row]
    assert results.frozen.equals((third.status == "ok") & ~(in_series & (third.fitted_in_release >= arrived)))


def test_a_changed_mutant_refits_its_line_alone(cli, releases, chain, tmp_path):
    rows = releases[2]
    mouse = rows[(rows.biological_sample_group == "experimental") & rows.data_point.notna()].iloc[0]
    edited = rows.assign(data_point=rows.data_point + (rows.index == mouse.name))
    results = analysed(cli, edited, tmp_path / "run", "--previous", chain[2]).reset_index()
    line = ["parameter_stable_id", "colony_id", "zygosity"]
    assert results.loc[~results.frozen & (results.status == "ok"), line].values.tolist() == [
        list(mouse[line])
    ]
    assert results.refit_reason[results.status == "ok"].value_counts().to_dict() == {"mutants": 1}


def test_a_withdrawn_control_refits_only_the_lines_that_gave_it_weight(cli, tmp_path):
    rows = small_release(n_centres=1, n_genes=30, n_controls=3000, n_parameters=1, n_hearing=0)[0]
    controls = rows[rows.biological_sample_group == "control"]
    mouse = controls.sort_values("date_of_experiment").external_sample_id.iloc[0]
    first = analysed(cli, rows, tmp_path / "1", "--release-name", "23.0")
    rows = rows[rows.external_sample_id != mouse]
    second = analysed(cli, rows, tmp_path / "2", "--previous", tmp_path / "1", "--release-name", "24.0")
    afresh = analysed(cli, rows, tmp_path / "afresh")

    kept = second[second.frozen]
    assert set(kept.method) == {"mixed_model"}
    assert len(kept) >= 10
    assert set(second.refit_reason[~second.frozen & (second.status == "ok")].dropna()) == {"controls"}
    assert (second.refit_reason[second.method == "mixed_model"] == "controls").any()
    same = ["p_value", "estimate", "windowed_p", "window_l"]
    pd.testing.assert_frame_equal(kept[same], first.loc[kept.index, same], check_exact=True)
    pd.testing.assert_series_equal(kept.standard_p, afresh.standard_p[kept.index])
    # The mouse indeed meant next to nothing to them.
    pd.testing.assert_series_equal(kept.z, afresh.z[kept.index], atol=0.02)
    notes = open_stored_run(tmp_path / "2").recorded("analyse", "notes")
    assert (notes["previous_release_name"], notes["release_name"]) == ("23.0", "24.0")
    succeed(cli, "publish", tmp_path / "2")


def test_compare_gives_each_change_its_cause(cli, releases, chain, tmp_path):
    rows, called = releases[2], table(chain[2]).query("significant and method == 'mixed_model'").reset_index()
    is_parameter = rows.parameter_stable_id == called.parameter_stable_id[0]
    is_line, is_control = rows.colony_id == called.colony_id[0], rows.biological_sample_group == "control"
    spread = rows.data_point.mask(is_parameter & is_control, rows.data_point + 1e3 * (rows.index % 7 - 3))
    usual = (
        rows.data_point[is_parameter & is_control].sample(len(rows), replace=True, random_state=0).to_numpy()
    )
    changes = {
        "mutants": (rows.assign(data_point=rows.data_point.mask(is_parameter & is_line, usual)),),
        "controls": (rows.assign(data_point=spread),),
        "threshold": (rows, "--alpha", "0.2"),
        "method": (rows, "--calls", "impc"),
    }
    analysed(cli, rows, tmp_path / "first")
    for cause, (edited, *options) in changes.items():
        analysed(cli, edited, tmp_path / cause, *options)
        succeed(
            cli, "compare", tmp_path / "first", tmp_path / cause, "--csv", f"memory://changes/{cause}.csv"
        )
        found = pd.read_csv(f"memory://changes/{cause}.csv")
        assert set(found.cause[found.change != "kept"]) == {cause}
        assert found.cause[found.change == "kept"].isna().all()


def test_other_settings_refit_every_line(cli, releases, chain, tmp_path):
    assert not analysed(
        cli, releases[2], tmp_path / "run", "--previous", chain[2], "--min-mice", "3"
    ).frozen.any()


def test_the_previous_run_cannot_be_overwritten(cli, chain):
    outcome = cli(
        "analyse", chain[1].with_suffix(".parquet"), "--out", chain[2], "--previous", chain[2], "--overwrite"
    )
    assert outcome.exit_code == 2
    assert "its own --out" in outcome.stderr
    assert table(chain[2]).frozen.any()


def test_a_line_fitted_by_another_revision_is_fitted_again(cli, releases, chain, tmp_path, monkeypatch):
    raised = replace(STAGES["analyse"], revision=STAGES["analyse"].revision + 1)
    monkeypatch.setitem(STAGES, "analyse", raised)
    results = analysed(cli, releases[2], tmp_path / "next", "--previous", chain[2])
    assert not results.frozen.any()
    assert set(results.fitted_by_revision) == {raised.revision}
