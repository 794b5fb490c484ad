import json
import os
import re
import threading

import pytest

import kompute_dask as kd
from kompute_dask.report.html import building, tables, viewer
from kompute_dask.report.html.packing import script_json
from kompute_dask.storage.store import Store
from tests.report.packed import unpacked
from tests.report.releases import in_several_parts
from tests.report.studies import study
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
    """Those that the menu offers."""
    return re.findall(r'href="#(\w+)"', page[page.index("<nav") : page.index("</nav>")])


def page_data(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


def test_the_report_follows_the_stages_in_the_folder(cli, client, no_effects, tmp_path):
    kd.analyse(no_effects, out=tmp_path, client=client)
    page = reported(cli, tmp_path)
    assert sections(page) == ["summary", "genes", "settings"]
    assert "Not checked: this run has no false-positive study" in page
    assert "0 calls in" in page

    kd.resample(no_effects, out=tmp_path, client=client, effect=2)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "resamples measure power" in page
    assert cli("status", tmp_path).exit_code == 0
    assert "<h2>Power</h2>" in page
    assert 'alt="Q-Q' not in page


def test_a_small_study_has_no_empty_section_and_says_how_it_was_read(client, tmp_path):
    study({"Glucose": (3, 3), "Fat": (0, 0)}).to_csv(tmp_path / "mice.csv", index=False)
    run = kd.run(tmp_path / "mice.csv", out=tmp_path / "run", client=client, repeats=1)
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert {"false_positives", "imputed"} <= set(run.tables)
    assert sections(page) == ["summary", "settings"]
    assert "Too few resamples to tell" in page
    assert "Read mice.csv, with a row per mouse" in page
    assert str(tmp_path) not in page
    assert len(page_data(page)["files"]) == len(run.results) == 2


def test_the_report_on_s3_is_the_report_on_disk(cli, client, no_effects, s3_bucket, tmp_path):
    pages = []
    for out in (tmp_path, f"{s3_bucket}/run"):
        kd.analyse(no_effects, out=out, client=client, alpha=0.5, analyses="windowed")
        pages.append(reported(cli, out))
    assert page_data(pages[0])["files"]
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


def test_a_report_is_cut_to_its_bytes(whole_run, monkeypatch):
    monkeypatch.setattr(viewer, "_BYTES_PER_FILE", 1e9)
    whole = len(script_json(building.build(whole_run.manifest)[0]))
    monkeypatch.setattr(tables, "MOST_BYTES", whole - 10_000)
    data, found = building.build(whole_run.manifest)
    assert len(script_json(data)) <= whole - 9_900
    assert 0 < data["tables"]["results"]["rows"] < found.results == len(whole_run.results)


def test_every_result_has_its_mice_while_there_is_room_and_calls_lose_them_last(whole_run, monkeypatch):
    def rows_with_mice():
        data = building.build(whole_run.manifest)[0]
        rows = unpacked(data["tables"]["results"]).query("verdict == ''")
        assert set(rows["plot"]) - {""} <= data["files"].keys()
        return rows.assign(is_plotted=rows["plot"] != "")

    assert rows_with_mice()["is_plotted"].all()
    monkeypatch.setattr(tables, "_BYTES_PER_DETAILS", 1e6)
    monkeypatch.setattr(tables, "LEAST_MICE_BYTES", 30_000)
    rows = rows_with_mice()
    assert set(rows.query("is_plotted")["answer"]) == {"call"}
    assert rows["is_plotted"][rows["p_value"].replace("", "1").astype(float).idxmin()]


def test_tasks_on_workers_build_the_same_page_and_the_driver_reads_no_table(
    whole_run, client, monkeypatch, tmp_path
):
    folder = in_several_parts(whole_run, tmp_path / "run")
    kd.write_report(folder)
    page = (folder / "report.html").read_bytes()
    (folder / "report.html").unlink()
    monkeypatch.setattr(building, "SHARE_BYTES", 1)
    assert len(building.shares_of(kd.open_run(folder).manifest)["results"]) > 1
    driver, read_table = (os.getpid(), threading.get_ident()), Store.read_table

    def read_elsewhere(*arguments, **options):
        assert (os.getpid(), threading.get_ident()) != driver
        return read_table(*arguments, **options)

    monkeypatch.setattr(Store, "read_table", read_elsewhere)
    kd.write_report(folder, client=client)
    assert (folder / "report.html").read_bytes() == page
