"""The report as a site, and the pages that lead from a disease or a term to genes."""

import functools
import http.server
import re
import shutil
import threading
import urllib.request
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from playwright.sync_api import expect

import kompute_dask as kd
from kompute_dask.report.html import building, shelves, viewer
from tests.report.browsing import in_each_browser, saved, saved_table, search
from tests.report.releases import GENE_AS_CODE, SCRIPT, in_several_parts
from tests.report.studies import study

DATE_LIKE = "March1"


@pytest.fixture(scope="module")
def run(client, tmp_path_factory):
    """With diseases, and genes renamed to hostile names."""
    folder = tmp_path_factory.mktemp("portal")
    sizes = {
        "n_centres": 1,
        "n_genes": 24,
        "n_controls": 200,
        "n_parameters": 6,
        "n_categorical": 1,
        "n_hearing": 0,
    }
    mice, truth = kd.simulate(out=folder / "release", effect_share=0.25, seed=3, **sizes)
    names = truth.query("measured and true_effect != 0")["gene_symbol"].astype(str).value_counts().index
    renamed = dict(zip(names, (SCRIPT, GENE_AS_CODE, DATE_LIKE), strict=False))
    mice = mice.astype({"gene_symbol": object}).replace({"gene_symbol": renamed})
    options = {"knowledge": folder / "release/knowledge", "repeats": 0, "masks": 0}
    return kd.run(mice, out=folder / "run", client=client, **options)


@pytest.fixture(scope="module")
def site(run, tmp_path_factory):
    """Cut into many files, from several parts, with hardly any rows in its first page."""
    folder = tmp_path_factory.mktemp("site")
    with pytest.MonkeyPatch.context() as patch:
        for module, name, value in (
            (building, "SHARE_BYTES", 1),
            (building, "FIRST_PAGE_ROWS", 3),
            (shelves, "ROWS_PER_FILE", 40),
            (viewer, "VALUES_PER_FILE", 200),
        ):
            patch.setattr(module, name, value)
        # In this process, where the patches hold.
        patch.setattr("kompute_dask.engine.executor.CLUSTER_START_SECONDS", 1e9)
        return kd.write_report(in_several_parts(run, folder / "run"), site=folder / "site")


@pytest.fixture(params=["page", "site"])
def report(request, run, site):
    return site if request.param == "site" else run.manifest.store.locate("report.html")


@pytest.fixture(scope="module")
def models(run):
    models = run.table("disease_models").query("analysis == 'calibrated'")
    return models.sort_values(["score", "known"], ascending=False)


@in_each_browser
def test_a_diseases_name_leads_to_the_mice_of_its_best_model(visit, report, run, models):
    best, page = models.iloc[0], visit(report)
    search(page, best["disease_name"].upper())
    expect(page.locator("#disease .headline")).to_contain_text(best["gene_symbol"])
    calls = run.associations.query("gene_symbol == @best.gene_symbol and zygosity == @best.zygosity")
    plotted = calls[calls["mp_term_id"].isin(best["matched_mp_ids"].split("; "))]["parameter_name"]
    expect(page.locator("#disease .mutant").first).to_be_visible()
    title = page.locator("#disease figcaption b").first.text_content()
    assert title in {f"{best['gene_symbol']}: {name}" for name in plotted}
    scores = [f"{score:.1f}" for score in models.query("disease_id == @best.disease_id")["score"]]
    expect(page.locator("#models-table td[data-title=Score]")).to_have_text(scores[:10])

    term = best["matched_mp_ids"].split("; ")[0]
    page.locator("#models-table .terms a").first.click()
    genes = run.associations.query("mp_term_id == @term")["gene_symbol"]
    expect(page.locator("#term h2")).to_contain_text(term)
    assert sorted(page.locator("#term .row .gene").all_text_contents()) == sorted(genes)


def test_a_known_gene_that_scores_nothing_is_explained(visit, site, models):
    best = models.query("known").drop_duplicates(["gene_symbol", "disease_id"])
    model = best.query("score == 0 and n_model_terms == 0 and n_disease_terms > 0").iloc[0]
    page = visit(site)
    search(page, model["disease_id"])
    expect(page.locator("#disease li", has_text=model["gene_symbol"])).to_contain_text(
        "no call with an MP term"
    )


def test_the_site_has_every_row_and_plot_of_the_page(visit, site, run):
    page = run.manifest.store.locate("report.html")
    parameter = run.results["parameter_stable_id"].iloc[0]
    views = {
        f"parameter?id={parameter}": "results",
        "calls": "calls",
        "gene?name=Sim1": "profile",
        f"search?for=Sim1,Sim9,{DATE_LIKE},Sim20": "results",
    }
    for view, table in views.items():
        tables = [
            saved_table(visit(form, view).locator(f"main > :visible #{table}-table")) for form in (site, page)
        ]
        tables = [own.loc[:, (own != "").any()] for own in tables]
        pd.testing.assert_frame_equal(*(own.sort_values(list(own), ignore_index=True) for own in tables))
    assert f"'{DATE_LIKE}" in set(tables[0]["gene_symbol"])
    page = visit(site, "gene?name=Sim1")
    page.locator("#profile-table .opener").evaluate_all("all => all.forEach(opener => opener.click())")
    results = run.gene("Sim1").results.query("method not in ('viability', 'fertility')")
    expect(page.locator("#profile-table figure:has(.mutant)")).to_have_count(len(results))


@in_each_browser
def test_hostile_names_stay_text_and_name_no_file(visit, site, run):
    folder = Path(site).parent
    names = [path.relative_to(folder).as_posix() for path in (folder / "data").rglob("*.js")]
    assert len(names) > 40
    assert all(re.fullmatch(r"data/[a-z]+/\d+-\d+\.js", name) for name in names)
    page = visit(site)
    for gene in (SCRIPT, GENE_AS_CODE):
        search(page, gene)
        expect(page.locator("#gene figcaption").first).to_contain_text(gene[:12])
        alike = run.similar(gene)["other_gene_symbol"]
        assert sorted(page.locator("#similar-table .gene").all_text_contents()) == sorted(alike)
    assert len(run.similar(SCRIPT)) + len(run.similar(GENE_AS_CODE))
    assert page.locator("script").count() == 2


@in_each_browser
def test_a_saved_figure_keeps_lethal_and_infertile_rows(visit, site, run):
    page = visit(site, "calls?calls.find=lethal")
    drawing = ElementTree.fromstring(saved(page.locator("#calls-table .pager"), "Save SVG"))
    lethal = sum(text.startswith("lethal") for text in drawing.itertext())
    assert lethal == (run.associations["category"] == "lethal").sum() > 0


@in_each_browser
def test_a_static_server_is_asked_only_for_what_a_gene_needs(visit, site):
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.append(self.path.split("/")[2:3])

    handler = functools.partial(Handler, directory=Path(site).parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = visit(f"http://127.0.0.1:{server.server_port}/index.html", "gene?name=Sim1")
        expect(page.locator("#gene .mutant").first).to_be_visible()
        page.goto("about:blank")
        server.shutdown()
    assert asked.count(["results"]) == 1
    assert 1 <= asked.count(["plot"]) <= 2
    assert len(asked) <= 10


def test_a_first_page_without_its_files_says_so(tab, site, tmp_path):
    page, _ = tab
    page.goto(f"file://{shutil.copy(site, tmp_path)}#gene?name=Sim1")
    expect(page.get_by_role("alert")).to_contain_text("A site needs its whole folder")


def test_a_site_in_a_bucket_is_served_as_pages_and_follows_its_run(cli, s3_bucket, s3_endpoint, tmp_path):
    import s3fs

    for parameters in (["A", "B"], ["A"]):
        kd.analyse(study(dict.fromkeys(parameters, (0, 0))), out=tmp_path, overwrite=True)
        assert cli("report", tmp_path, "--site", f"{s3_bucket}/site").exit_code == 0
        files = s3fs.S3FileSystem(use_listings_cache=False)
        assert len(files.ls(f"{s3_bucket}/site/data/plot")) == len(parameters)
    with urllib.request.urlopen(files.url(f"{s3_bucket}/site/index.html")) as answer:
        assert answer.url.startswith(s3_endpoint)
        assert answer.headers["Content-Type"].startswith("text/html")


def test_a_site_replaces_no_run_and_no_foreign_page(cli, run, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    for folder, reason in ((run.manifest.store.url, "holds a run"), (tmp_path, "in the way")):
        outcome = cli("report", run.manifest.store.url, "--site", folder)
        assert (outcome.exit_code, reason in outcome.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
