"""The report in a real browser."""

import os
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import kompute_dask as kd
from kompute_dask.report.html import listings, viewer
from kompute_dask.report.html.page import render
from tests.report.releases import CENTRE_AS_CODE, GENE_AS_CODE, PARAMETER_AS_CODE, SCRIPT

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
CALLS = "#calls-table tbody tr"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a file. Any error, dialog or request while it is open fails the test."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 900}), []

    def open_file(path):
        url = f"file://{path}"
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda sent: sent.url == url or sent.url.startswith("data:") or problems.append(sent.url),
        )
        page.goto(url)
        expect(page.locator(CALLS).first).to_be_visible()
        return page

    yield open_file
    page.close()
    assert problems == []


@pytest.fixture
def page(visit, whole_run):
    return visit(whole_run.manifest.store.locate("report.html"))


def search(page, text):
    page.locator("#calls-table [type=search]").fill(text)


def test_the_page_opens_with_the_verdict_and_every_picture(page, whole_run):
    expect(page.locator("#verdict .headline")).to_be_in_viewport()
    expect(page.locator("#verdict .headline")).to_contain_text(whole_run.verdict().headline)
    expect(page.locator("main")).not_to_contain_text("&nbsp;")
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 8
    assert all(widths)
    expect(page.locator("#gallery rect.mutant").first).to_be_visible()


def test_names_stay_text(page, whole_run):
    search(page, SCRIPT.upper())
    count = (whole_run.associations["gene_symbol"] == SCRIPT).sum()
    expect(page.locator(f"{CALLS} b")).to_have_text([SCRIPT] * count)
    page.locator(CALLS).first.click()
    expect(page.locator("#calls figcaption")).to_contain_text(SCRIPT)
    search(page, "onerror")
    expect(page.locator(CALLS).first).to_contain_text(PARAMETER_AS_CODE)
    expect(page.locator("#trust")).to_contain_text(CENTRE_AS_CODE)
    assert count
    assert page.locator("script").count() == 2
    assert page.locator("[onerror]").count() == 0


def test_search_needs_every_word(page, whole_run):
    calls = whole_run.associations
    wanted = ((calls["direction"] == "decreased") & (calls["phenotyping_center"] == CENTRE_AS_CODE)).sum()
    search(page, "decreased alert(3)")
    expect(page.locator("#calls-table [role=status]")).to_contain_text(f"of {wanted}")
    search(page, "no such thing")
    expect(page.locator(CALLS)).to_have_count(0)


def test_sorting_is_numeric_and_spans_all_pages(page, whole_run):
    def column(place):
        return [float(text) for text in page.locator(f"{CALLS} td:nth-child({place})").all_inner_texts()]

    calls = whole_run.associations
    p, effects = sorted(calls["p_value"]), sorted(calls["standardised_effect"].dropna())
    assert column(7) == pytest.approx(p[:15], rel=0.06, abs=0)
    page.locator("#calls-table").get_by_role("button", name="Next").click()
    assert column(7) == pytest.approx(p[15:30], rel=0.06, abs=0)
    for expected in (effects, effects[::-1]):
        page.locator("#calls-table").get_by_role("button", name="Effect").click()
        assert column(6) == pytest.approx(expected[:15], abs=0.1)


def test_a_row_opens_on_its_own_mice_and_a_command_that_works(page, whole_run, cli, tmp_path):
    search(page, "frac")
    page.locator(CALLS).first.click()
    best = whole_run.gene(GENE_AS_CODE).results.iloc[0]
    mutants = whole_run.mice(best).query("is_mutant")
    expect(page.locator("#calls rect.mutant")).to_have_count(len(mutants))
    labels = page.locator("#calls rect.mutant title").all_text_contents()
    assert {label.split(",")[0] for label in labels} == set(mutants["mouse_id"])
    page.locator("#calls").get_by_label("zoom").check()
    _, command, _, *options = shlex.split(page.locator("#calls pre").text_content())
    assert cli(command, whole_run.manifest.store.url, *options, "--plots", tmp_path).exit_code == 0
    assert len(list(tmp_path.iterdir())) == 1


def test_mutants_in_one_spot_are_counted(visit, release, client, tmp_path):
    rows = release[release["parameter_name"] == PARAMETER_AS_CODE]
    line = rows["colony_id"] == rows.query("gene_symbol.notna()")["colony_id"].iloc[0]
    rows = rows.assign(
        data_point=rows["data_point"].mask(line, rows["data_point"].max() + line.cumsum() % 3 // 2)
    )
    kd.analyse(
        rows[line | (rows["biological_sample_group"] == "control")], out=tmp_path, client=client, alpha=0.05
    )
    sizes = rows[line].value_counts(["sex", "date_of_experiment", "data_point"])
    expected = sorted(f"×{size}" for size in sizes if size > 1)
    labels = visit(kd.write_report(tmp_path)).locator("#gallery .pile")
    expect(labels.first).to_be_visible()
    assert sorted(labels.all_text_contents()) == expected
    run = kd.open_run(tmp_path)
    _, *panels = run.plot_window(run.results.iloc[0]).axes
    assert sorted(text.get_text() for panel in panels for text in panel.texts) == expected


def test_every_imputed_score_is_marked(page):
    rows = page.locator("#hits-table tbody tr")
    assert rows.count() == rows.locator(".imputed", has_text="≈").count() > 0
    assert page.locator("#calls .imputed, #changes .imputed").count() == 0


def test_a_phone_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.locator(CALLS).first.click()
    expect(page.locator("#calls rect.mutant").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    hidden = page.locator(".scroll").evaluate_all(
        "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
    )
    assert set(hidden) == {0}


def test_a_report_that_is_cut_short_says_so(visit, whole_run, monkeypatch, tmp_path):
    monkeypatch.setattr(listings, "CALLS", listings.Limit(rows=20, bytes=10**6))
    monkeypatch.setattr(listings, "_PLAIN_BYTES", 0)
    monkeypatch.setattr(viewer, "MOST_SERIES", 1)
    (tmp_path / "short.html").write_text(render(whole_run.manifest), encoding="utf-8")
    page = visit(tmp_path / "short.html")
    expect(page.locator("#calls .notice")).to_contain_text(f"20 strongest of {len(whole_run.associations)}")
    for row in page.locator(CALLS).element_handles():
        row.click()
    expect(page.locator("#calls").get_by_text("did not fit").first).to_be_visible()
    expect(page.locator("#calls rect.mutant").first).to_be_visible()
