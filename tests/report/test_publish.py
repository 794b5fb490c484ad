"""The release files, against what the IMPC's own code made of a small release."""

import gzip
import json

import fsspec
import numpy as np
import pandas as pd
import pytest

from kompute_dask.report.compare import compare
from kompute_dask.stages.ingest import records
from tests.analysis.releases import succeed

RESULTS, ASSERTIONS = "statistical-results-ALL.csv.gz", "genotype-phenotype-assertions-ALL.csv.gz"
ORDER = ["colony_id", "parameter_stable_id", "data_type", "sex", "mp_term_id"]
# The second departure: the IMPC's refits with a window use other weights than the window's.
REFITTED = "^((fe)?male_)?(effect_size|percentage_change)$"
WITH_WINDOW = ["IMPC_HEM_037_001", "IMPC_DXA_006_001"]


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def in_order(frame):
    return frame.sort_values(list(frame)).reset_index(drop=True)


def plain(frame):
    """Text, with each list in order."""

    def text(value):
        items = ",".join(value) if isinstance(value, np.ndarray) else "" if pd.isna(value) else str(value)
        return items.lower() if items in ("True", "False") else ",".join(sorted(items.split(",")))

    return frame.astype(object).map(text).sort_values(ORDER).reset_index(drop=True)


def assert_alike(ours, theirs, ignored):
    assert list(ours) == list(theirs)
    ours, theirs = (plain(frame).drop(columns=ignored) for frame in (ours, theirs))
    for frame in (ours, theirs):
        frame.loc[frame.parameter_stable_id.isin(WITH_WINDOW), frame.filter(regex=REFITTED).columns] = ""
    theirs = theirs.replace("Only available for 2x2 tables", "").replace(
        r"pvalue = +[-.e\d]+", "", regex=True
    )
    ours = ours.replace(r"pvalue = +[-.e\d]+", "", regex=True)
    for name in ours:
        mine, other = (pd.to_numeric(frame[name], errors="coerce") for frame in (ours, theirs))
        is_p = "p_value" in name
        is_close = np.isclose(mine, other, rtol=1e-2 if is_p else 1e-3, atol=1e-100 * is_p)
        assert ((ours[name] == theirs[name]) | is_close).all(), name


@pytest.fixture(scope="module")
def options(shared_data):
    given = {
        "release/parameter_to_mp.csv.gz": "--mp-terms",
        "knowledge/mp.obo.gz": "--mp-terms",
        "as_saved/MethodMap.conf": "--method-map",
        "as_saved/ExceptionMap.list": "--exception-list",
    }
    return [word for path, option in given.items() for word in (option, shared_data / path)]


@pytest.fixture(scope="module")
def mini(cli, shared_data, options, tmp_path_factory):
    folder, expected = tmp_path_factory.mktemp("mini"), shared_data / "release/mini"
    for calls in ("impc", "calibrated"):
        succeed(
            cli,
            "analyse",
            expected / "observations.csv.gz",
            "--out",
            folder / calls,
            "--calls",
            calls,
            *options,
        )
    succeed(cli, "publish", folder / "impc", "--out", folder / "files")
    return folder, expected


def test_the_results_are_the_impcs(mini):
    folder, expected = mini
    ours, theirs = (
        pd.read_parquet(folder / "files/statistical_results"),
        read(expected / "statistical_results.csv.gz"),
    )
    assert_alike(ours, theirs, ["metadata", "full_mp_term", "mpath_term_id", "mpath_term_name"])


def test_the_assertions_are_the_impcs(mini):
    folder, expected = mini
    ours, theirs = (
        pd.read_parquet(folder / "files/genotype_phenotype"),
        read(expected / "genotype_phenotype.csv.gz"),
    )
    assert_alike(ours, theirs, ["doc_id"])


def test_the_csv_files_have_the_impcs_headers_and_the_successful_rows(mini):
    folder, expected = mini
    headers = json.loads((expected.parent / "columns.json").read_text())
    results, assertions = (read(folder / "files" / name) for name in (RESULTS, ASSERTIONS))
    assert (list(results), list(assertions)) == (
        headers["statistical_results_csv"],
        headers["assertions_csv"],
    )
    theirs = read(expected / "statistical_results.csv.gz").query("status == 'Successful'")
    assert sorted(results.doc_id + results.significant) == sorted(theirs.doc_id + theirs.significant)
    assert len(assertions) == 58


def test_the_window_weights_are_the_statpackets(mini):
    folder, expected = mini
    ours = pd.read_parquet(folder / "files/window_weights").astype({"observation_id": str})
    theirs = []
    for line in gzip.decompress((expected / "statpackets.jsonl.gz").read_bytes()).decode().splitlines():
        window = json.loads(line[line.index("{") :])["Result"]["Details"].get("Window parameters") or {}
        theirs += zip(window.get("observation_id", ()), window.get("Window weights", ()), strict=True)
    theirs = pd.DataFrame(theirs, columns=["observation_id", "window_weight"]).query("window_weight > 1.5e-7")
    ours, theirs = (frame.sort_values(["observation_id", "window_weight"]) for frame in (ours, theirs))
    assert list(ours.observation_id) == list(theirs.observation_id)
    np.testing.assert_allclose(ours.window_weight, theirs.window_weight, atol=1e-7)


def test_calibrated_calls_are_published_with_the_same_weights_and_each_sexs_term(cli, mini, tmp_path):
    folder, _ = mini
    succeed(cli, "publish", folder / "calibrated", "--out", tmp_path / "files")
    ours, theirs = (
        in_order(
            pd.read_parquet(own / "files/window_weights")[["observation_id", "window_weight"]].astype(str)
        )
        for own in (tmp_path, folder)
    )
    assert len(ours)
    assert ours.equals(theirs)
    # The map has a term for each sex's genitalia, and none for both.
    asserted = read(tmp_path / "files" / ASSERTIONS).query("colony_id == 'SIMA_027'")
    assert sorted(asserted.sex + " " + asserted.mp_term_id) == ["female MP:0009208", "male MP:0009198"]


def test_the_folder_of_release_files_is_told_from_a_run(cli, mini):
    assert "name its .csv.gz" in cli("compare", mini[0] / "impc", mini[0] / "files").stderr


def test_findings_are_not_counted_as_verdicts_on_viability(cli, mini, options):
    folder, expected = mini
    again = cli(
        "analyse", expected / "observations.csv.gz", "--out", folder / "impc", "--calls", "impc", *options
    )
    assert "12 by their verdict on viability or fertility; 9 by the IMPC's rules" in again.stdout


def test_impc_call_is_the_same_under_either_rule_and_every_difference_is_listed(mini):
    folder, expected = mini
    key = ["colony_id", "parameter_stable_id"]
    called = set(read(expected / "genotype_phenotype.csv.gz")[key].itertuples(index=False))
    theirs, ours = (
        pd.read_parquet(folder / calls / "results").set_index(key) for calls in ("impc", "calibrated")
    )
    assert set(theirs.index[theirs.significant]) == set(ours.index[ours.impc_call]) == called
    changes = (
        pd.read_parquet(folder / "calibrated/call_changes").query("step == 'calibration'").set_index(key)
    )
    assert set(changes.index[changes.change == "lost"]) == set(ours.index[ours.impc_call & ~ours.significant])
    # One spleen in four is a call by rule, though three controls in eight have it too.
    spleen = ours.loc["SIMA_047"].iloc[0]
    assert (spleen.impc_call, spleen.significant, spleen.mutant_mean, spleen.control_mean) == (
        True,
        False,
        1 / 4,
        3 / 8,
    )


def test_calls_by_rule_reach_the_genes_page(cli, mini, visit):
    for calls in ("impc", "calibrated"):
        succeed(cli, "report", mini[0] / calls)
        for gene, parameter in (("Sima47", "Spleen"), ("Sima43", "tactile"), ("Sima55", "lethal")):
            assert (
                parameter
                in visit(mini[0] / calls / "report.html", f"gene?name={gene}").locator("#gene").inner_text()
            )


def test_neither_the_order_of_rows_nor_the_size_of_parts_matters(cli, mini, options, tmp_path, monkeypatch):
    folder, expected = mini
    rows = read(expected / "observations.csv.gz").sample(frac=1, random_state=0).replace("", None)
    (tmp_path / "parts").mkdir()
    for part in range(3):
        rows[part::3].to_parquet(tmp_path / f"parts/part-{part}.parquet", index=False)
    monkeypatch.setattr(records, "PART_ROWS", 250)
    succeed(cli, "analyse", tmp_path / "parts", "--out", tmp_path / "run", "--calls", "impc", *options)
    succeed(cli, "publish", tmp_path / "run")
    assert len(list((tmp_path / "run/statistical_results").iterdir())) > 10
    for name in (RESULTS, ASSERTIONS):
        pd.testing.assert_frame_equal(
            read(tmp_path / "run" / name).pipe(in_order), read(folder / "files" / name).pipe(in_order)
        )


def test_one_gene_can_be_planned_and_published(cli, mini, options, tmp_path):
    command = (
        "run",
        mini[1] / "observations.csv.gz",
        "--out",
        tmp_path,
        "--gene",
        "Sima47",
        "--calls",
        "impc",
    )
    command += ("--publish", "--repeats", 0, "--masks", 0, *options)
    assert "test-lines" in succeed(cli, *command, "--dry-run").output
    succeed(cli, *command)
    assert list(read(tmp_path / ASSERTIONS).mp_term_id) == ["MP:0000691"]


def test_files_on_s3_are_those_on_disk(cli, mini, s3_bucket):
    succeed(cli, "publish", mini[0] / "impc", "--out", s3_bucket)
    for name in (RESULTS, ASSERTIONS):
        pd.testing.assert_frame_equal(read(f"{s3_bucket}/{name}"), read(mini[0] / "files" / name))
    succeed(cli, "show", mini[0] / "impc", "Sima47", "--plots", f"{s3_bucket}/plots")
    assert len(fsspec.open_files(f"{s3_bucket}/plots/*.png")) == 1


def test_calls_by_rule_reach_the_gene_and_the_export(cli, mini, tmp_path):
    for calls in ("impc", "calibrated"):
        for gene, parameter in (("Sima47", "Spleen"), ("Sima43", "tactile"), ("Sima55", "lethal")):
            shown = succeed(cli, "show", mini[0] / calls, gene, "--plots", tmp_path).stdout
            assert parameter in shown
            assert ("COULD NOT BE" in shown) == (calls == "calibrated" and gene == "Sima43")
            assert ("CALLED ONLY BY" in shown) == (calls == "calibrated" and gene != "Sima55")
        succeed(cli, "export", mini[0] / calls, "--to", tmp_path / calls)
        exported = "".join(path.read_text() for path in (tmp_path / calls).iterdir())
        assert "MP:0013292" in exported
        assert {"impc": "MP:0000218; MP:0000221", "calibrated": "MP:0009198; MP:0009208"}[calls] in exported


def test_the_portals_results_get_their_published_call_term_sex_and_id(cli, shared_data, options, tmp_path):
    observations = shared_data / "observations/portal.parquet"
    options = [*options, "--mp-terms", shared_data / "calls/parameter_to_mp.csv.gz"]
    succeed(cli, "analyse", observations, "--out", tmp_path, "--analyses", "standard,windowed", *options)
    succeed(cli, "publish", tmp_path)
    key, columns = ["colony_id", "parameter_stable_id"], ["doc_id", "significant", "mp_term_id", "sex"]
    ours, theirs = (
        read(path).set_index(key)
        for path in (tmp_path / RESULTS, shared_data / "release/published_results.csv.gz")
    )
    shared = ours.index.intersection(theirs.index)
    assert len(shared) == 9
    pd.testing.assert_frame_equal(*(frame.loc[shared, columns].map(str.lower) for frame in (ours, theirs)))


@pytest.mark.parametrize("calls", ["impc", "calibrated"])
def test_a_simulated_release_in_the_real_shape_is_published_and_read_back(cli, calls, tmp_path):
    release, run = tmp_path / "release", tmp_path / "run"
    size = (
        "--n-centres",
        2,
        "--n-genes",
        24,
        "--n-controls",
        200,
        "--n-parameters",
        4,
        "--effect-share",
        0.2,
    )
    succeed(cli, "simulate", "--real-shape", *size, "--out", release)
    observations = pd.read_parquet(release / "observations")
    assert (observations.shape[1], observations.observation_type.nunique()) == (67, 6)
    knowledge = ("--knowledge", release / "knowledge")
    succeed(
        cli, "analyse", release / "observations", "--out", run, "--calls", calls, "--mp-terms", knowledge[1]
    )
    succeed(cli, "publish", run, "--out", tmp_path / "files")
    results, weights = read(tmp_path / "files" / RESULTS), pd.read_parquet(tmp_path / "files/window_weights")
    assert set(weights.observation_id) < set(observations.observation_id)
    assert set(results.resource_name) == {"IMPC", "EuroPhenome"}
    if calls == "impc":
        assert {"adult-gross-path", "histopathology", "embryo", "line"} < set(
            results.data_type[results.significant == "true"]
        )
    else:
        on_slopes = pd.read_parquet(run / "associations").dropna(subset="summary")
        assert set(on_slopes.mp_term_id.notna()) == {True}
    assert set(compare(run, tmp_path / "files" / RESULTS).table["change"].to_pylist()) == {"kept"}
    succeed(cli, "impute", tmp_path / "files" / RESULTS, "--out", tmp_path / "imputed", "--method", "svd")
    succeed(cli, "diseases", run, *knowledge, "--out", tmp_path / "of_run")
    analyses = set(pd.read_parquet(tmp_path / "of_run/disease_models").analysis)
    assert ("windowed" in analyses, "calibrated" in analyses) == (True, calls == "calibrated")
    succeed(cli, "diseases", tmp_path / "files" / ASSERTIONS, *knowledge, "--out", tmp_path / "diseases")
