import gzip
import json
import re
from base64 import b64decode

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import kompute_dask as kd
from kompute_dask.report.html import listings, viewer
from kompute_dask.report.html.packing import script_json
from tests.simulate.releases import simulated_release


@pytest.fixture(scope="module")
def no_effects():
    settings = {"n_categorical": 0, "n_hearing": 0, "n_time_series": 0, "effect_share": 0}
    return simulated_release(n_centres=1, n_genes=6, n_controls=150, n_parameters=2, **settings)[0]


def reported(cli, out):
    outcome = cli("report", out)
    assert outcome.exit_code == 0, outcome.output
    return kd.open_run(out).manifest.store.read_bytes("report.html").decode()


def sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def test_the_report_follows_the_stages_in_the_folder(cli, client, no_effects, tmp_path):
    kd.analyse(no_effects, out=tmp_path, client=client)
    page = reported(cli, tmp_path)
    assert sections(page) == ["verdict", "calls", "changes", "settings"]
    assert "Not checked: this run has no false-positive study" in page
    assert "No line differs from its controls" in page

    kd.resample(no_effects, out=tmp_path, client=client, effect=2)
    page = reported(cli, tmp_path)
    assert "resamples measure power" in page
    assert "<h2>Power</h2>" in page
    assert "Q-Q" not in page


def test_a_run_of_imputation_alone_has_a_report(cli, client, tmp_path):
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    kd.impute(z.mask(z > 1).rename("Gene{}".format).rename_axis("gene_symbol"), out=tmp_path, client=client)
    assert sections(reported(cli, tmp_path)) == ["verdict", "imputation", "settings"]
    assert "imputed" in cli("show", tmp_path, "--gene", "gene3").output


def test_a_tiny_run_says_what_it_cannot_tell(shared_data, client, tmp_path):
    kd.run(shared_data / "observations/portal.parquet", out=tmp_path, client=client, repeats=1)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Too few resamples to tell" in page
    assert "Too few scores could be hidden" in page
    # Its two centres measured six phenotypes each, and none in common.
    assert "Pairs that share too few mice (36)" in page
    assert "Mantel" not in page


def test_the_report_on_s3_is_the_report_on_disk(cli, client, no_effects, s3_bucket, tmp_path):
    pages = []
    for out in (tmp_path, f"{s3_bucket}/run"):
        kd.analyse(no_effects, out=out, client=client, alpha=0.5, analyses="windowed")
        pages.append(reported(cli, out))
    assert "windows" in sections(pages[0])
    assert pages[0] == pages[1]
    assert (
        "Plot:"
        in cli(
            "show",
            out,
            "--gene",
            no_effects["gene_symbol"].dropna().iloc[0],
            "--plots",
            tmp_path / "plots",
            "--max-plots",
            1,
        ).output
    )


def test_a_folder_that_is_no_run_is_left_alone(cli, tmp_path):
    outcome = cli("report", tmp_path)
    assert outcome.exit_code == 2
    assert "holds no finished run" in outcome.output
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("most", [1, 7, 40, 500])
def test_streaming_finds_the_strongest_rows(most):
    p = np.random.default_rng(most).random(200).round(2)
    table = pa.table({"p": p, "row": range(200)})
    found = listings.strongest(
        (table[at : at + 9] for at in range(0, 200, 9)), lambda part: part["p"].to_numpy(), most
    )
    assert found.total == 200
    assert found.rows["row"].tolist() == np.argsort(p, stable=True)[:most].tolist()


def test_a_table_is_cut_to_its_bytes(whole_run, monkeypatch):
    calls = listings.calls(whole_run.manifest)
    monkeypatch.setattr(listings, "CALLS", listings.Limit(rows=10**6, bytes=1800))
    monkeypatch.setattr(listings, "_PLAIN_BYTES", 0)
    table = listings.calls_table(calls, {})
    assert 0 < table["rows"] < table["total"] == len(whole_run.associations)
    assert len(table["columns"]) <= 1800
    kept = json.loads(gzip.decompress(b64decode(table["columns"])))["p"]["values"]
    assert kept == pytest.approx(sorted(whole_run.associations["p_value"])[: table["rows"]], rel=0.01, abs=0)


def test_the_mice_are_cut_to_their_bytes_from_the_weakest_call(whole_run, monkeypatch):
    run = whole_run.manifest
    calls, changes = listings.calls(run).rows, listings.changes(run).rows
    assert set(viewer.collect(run, calls, changes).plots) == {*listings.keys(calls), *listings.keys(changes)}
    monkeypatch.setattr(viewer, "MOST_BYTES", 30_000)
    some = viewer.collect(run, calls, changes)
    assert len(script_json(some.series)) <= 30_100
    assert listings.keys(calls)[0] in some.plots
    assert not set(listings.keys(calls)) <= set(some.plots)
