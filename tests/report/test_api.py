import gc
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.storage.schemas.results import RESULTS
from kompute_dask.storage.store import Store
from tests.engine.servers import ftp_site
from tests.fetch.server import serving
from tests.format.store_run import archive
from tests.report.releases import CENTRE_AS_CODE, SCRIPT, drifting_series

SCRIPT_WITHOUT_A_GUARD = """
import kompute_dask as kd
only_numbers = dict(n_parameters=3, n_hearing=0, n_time_series=0)
observations, _ = kd.simulate(n_centres=1, n_genes=3, n_controls=60, **only_numbers)
print(kd.correlate(observations, workers=1).shape)
"""


def test_the_stages_alone_give_the_tables_of_a_run(release, whole_run, client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    results, correlation = kd.analyse(release, client=client), kd.correlate(release, client=client)
    pd.testing.assert_frame_equal(results, whole_run.results)
    pd.testing.assert_frame_equal(correlation, whole_run.correlation)
    pd.testing.assert_frame_equal(kd.resample(release, repeats=2, client=client), whole_run.false_positives)
    pd.testing.assert_frame_equal(
        kd.impute(results, correlation=correlation, client=client), whole_run.imputed
    )
    pd.testing.assert_frame_equal(kd.evaluate(whole_run, masks=1, client=client), whole_run.evaluation)
    assert list(tmp_path.iterdir()) == []


def test_a_plain_script_needs_no_cluster_and_no_folder(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT_WITHOUT_A_GUARD)
    environment = os.environ | {"PYTHONPATH": str(Path(kd.__file__).parents[1])}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout == "(3, 3)\n", done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]


def test_a_run_without_a_folder_lasts_as_long_as_it_is_held(release, client, tmp_path):
    run = kd.run(release, gene=SCRIPT, procedure="IMPC_ABR", repeats=0, masks=0, client=client)
    folder = Path(run.manifest.store.url)
    kd.write_report(run, copy_to=tmp_path / "kept.html")
    assert (tmp_path / "kept.html").read_bytes() == (folder / "report.html").read_bytes()
    lazy = run.table("results", lazy=True)
    del run
    gc.collect()
    assert len(lazy) > 0
    del lazy
    gc.collect()
    assert not folder.exists()


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_dask_dataframes_give_the_tables_of_a_run(release, whole_run, client):
    # A persisted one can be read only on its own cluster, which is therefore found without `client`.
    results = kd.analyse(client.persist(dd.from_pandas(release, npartitions=3)))
    pd.testing.assert_frame_equal(results, whole_run.results)
    lazy = {name: whole_run.table(name, lazy=True) for name in ("results", "correlation.csv")}
    imputed = kd.impute(lazy["results"], correlation=lazy["correlation.csv"], client=client)
    pd.testing.assert_frame_equal(imputed, whole_run.imputed)


def assert_lazy_tables_match(run):
    for name in run.tables:
        eager, lazy = run.table(name), run.table(name, lazy=True)
        assert list(lazy.columns) == list(eager.columns)
        pd.testing.assert_frame_equal(lazy.compute(scheduler="sync").reset_index(drop=True), eager)


def test_a_lazy_table_reads_only_the_parts_and_columns_that_are_needed(whole_run, monkeypatch):
    assert_lazy_tables_match(whole_run)
    choice = {"columns": ["gene_symbol", "p_value"], "filters": [("significant", "=", True)]}
    calls, reads, read = whole_run.table("results", **choice), [], Store.read_table
    monkeypatch.setattr(
        Store, "read_table", lambda *args, **options: reads.append(args[2]) or read(*args, **options)
    )
    lazy = whole_run.table("results", **choice, lazy=True)
    assert reads == []
    assert lazy["p_value"].max().compute(scheduler="sync") == calls["p_value"].max()
    assert reads == [["p_value"]] * lazy.npartitions
    assert len(lazy) == len(calls) > 0
    matrix = whole_run.table("correlation.csv", lazy=True).compute(scheduler="sync")
    pd.testing.assert_frame_equal(matrix, whole_run.correlation)


def test_a_lazy_table_of_the_first_format_on_s3_has_todays_columns(s3_bucket, client):
    stored, bucket = zipfile.ZipFile(archive(1)), Store.at(s3_bucket)
    for name in stored.namelist():
        if name.startswith(("run/results/part", "run/manifest")):
            bucket.write_bytes(name, stored.read(name))
    run = kd.open_run(f"{s3_bucket}/run")
    results = run.table("results", lazy=True).compute(scheduler=client).reset_index(drop=True)
    pd.testing.assert_frame_equal(results, run.results)
    assert list(results.columns) == RESULTS.names
    assert results["interaction_p"].isna().all()


def test_fetch_returns_a_gene_and_its_controls(release, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    mutant = release[release["gene_symbol"] == SCRIPT].iloc[0]
    rows = release[release["parameter_stable_id"] == mutant["parameter_stable_id"]]
    rows = rows[rows["phenotyping_center"] == mutant["phenotyping_center"]].assign(
        id=lambda rows: rows.index.astype(str)
    )
    with serving([row.dropna().to_dict() for _, row in rows.iterrows()]) as server:
        found = kd.fetch(gene=SCRIPT, solr_url=server.url)
    wanted = (rows["gene_symbol"] == SCRIPT) | (rows["biological_sample_group"] == "control")
    assert sorted(found["id"]) == sorted(rows["id"][wanted])


def test_a_run_agrees_with_itself(whole_run):
    assert kd.compare(whole_run, whole_run)["change"].tolist() == ["kept"] * len(whole_run.associations)


def test_tables_on_an_ftp_server_with_a_password_are_compared_and_imputed(whole_run, client, tmp_path):
    results = whole_run.results.query("status == 'ok'")
    results.to_csv(tmp_path / "results.csv", index=False)
    with ftp_site(tmp_path) as site:
        address = site.url.replace("://", "://ann:hunter%402@") + "/results.csv"
        assert set(kd.compare(address, whole_run)["change"]) == {"kept"}
        assert kd.impute(address, client=client)["measured"].sum() == whole_run.imputed["measured"].sum()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda run: kd.analyse("mice.csv", min_mise=3), "Did you mean `min_mice`"),
        (lambda run: kd.analyse("mice.csv", alpha=2), "alpha cannot be 2"),
        (lambda run: run.table("result"), "choose one of"),
        (lambda run: run.plot_qq(centre="Nowhere"), "no rows with"),
        (lambda run: run.plot_window(SCRIPT, center="A"), "Did you mean `centre`"),
    ],
)
def test_mistakes_are_named(whole_run, action, message):
    with pytest.raises(kd.InputError, match=message):
        action(whole_run)


def test_the_window_plot_holds_the_mice_and_the_three_p_values(whole_run):
    result = whole_run.results.query("windowed_n < standard_n").nsmallest(1, "p_value").iloc[0]
    heading, *panels, curve = whole_run.plot_window(result).axes
    written = [text.get_text() for text in heading.texts]
    names = {"IMPC's standard": "standard_p", "IMPC's windowed": "windowed_p", "Calibrated": "p_value"}
    for name, column in names.items():
        (shown,) = (text.split("=")[1] for text in written if text.startswith(f"{name} p"))
        assert float(shown) == pytest.approx(result[column], rel=0.06, abs=0)
    dots = sum(len(marks.get_offsets()) for panel in panels for marks in panel.collections)
    assert dots == len(whole_run.mice(result))
    assert curve.lines[0].get_ydata().max() == 1


def test_plots_of_one_place_and_of_any_series_show_in_a_notebook(whole_run):
    response, design, day, treated = drifting_series(0, per_day=1)
    window = kd.soft_window(response, design, pd.to_datetime(day, unit="D").astype(str), treated)
    figures = [
        kd.plot_soft_window(window),
        whole_run.plot_rates(centre=CENTRE_AS_CODE),
        whole_run.plot_qq(method="fisher"),
    ]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)


def test_the_api_loads_no_compiler_and_no_plotting():
    script = "import sys, kompute_dask.api.functions;"
    script += "print({'numba', 'matplotlib', 'xlsxwriter'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", script], cwd=Path(kd.__file__).parents[1]).strip()
        == b"set()"
    )


def test_every_exported_name_loads():
    assert all(getattr(kd, name) for name in kd.__all__)
