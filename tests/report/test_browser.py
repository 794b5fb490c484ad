"""The report in real browsers, opened from disk."""

import io
import shlex
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from playwright.sync_api import expect

import kompute_dask as kd
from kompute_dask.interpret.criteria import Criteria
from kompute_dask.interpret.results import interpreted
from kompute_dask.report.effects import effect_text
from kompute_dask.report.html import page_tables, viewer
from kompute_dask.report.html.building import build
from kompute_dask.report.html.page import render
from kompute_dask.report.mice import views_by_series
from kompute_dask.report.wording import p_text
from kompute_dask.storage.schemas.results import RESULTS
from tests.report.browsing import in_each_browser, saved, saved_table, search
from tests.report.releases import (
    CENTRE_AS_CODE,
    FORMULA,
    GENE_AS_CODE,
    ODD_GENE,
    PARAMETER_AS_CODE,
    SCRIPT,
    small_study,
)
from tests.report.studies import study, time_course

CALLS = "#calls-table .row"
pytestmark = in_each_browser


@pytest.fixture(scope="module")
def screen(whole_run):
    return whole_run.manifest.store.locate("report.html")


@pytest.fixture(scope="module")
def small_run(client, tmp_path_factory):
    out = tmp_path_factory.mktemp("small")
    kd.analyse(small_study(), out=out, client=client)
    return kd.open_run(out)


@pytest.fixture(scope="module")
def small(small_run):
    return kd.write_report(small_run.manifest.store.url)


def find(page, table, text):
    page.locator(f"#{table}-table [type=search]").fill(text)


def test_a_screen_opens_on_the_verdict_and_has_every_picture(visit, screen, whole_run):
    page = visit(screen)
    expect(page.locator("#verdict .headline")).to_be_in_viewport()
    expect(page.locator("#verdict .headline")).to_contain_text(whole_run.verdict().headline)
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) >= 8
    assert all(widths)
    expect(page.locator("#trust")).to_contain_text(CENTRE_AS_CODE)
    rows = visit(screen, "imputation").locator("#imputed-table .row")
    assert rows.count() == rows.locator(".imputed", has_text="≈").count() > 0


def test_names_stay_text(visit, screen, whole_run):
    page = visit(screen, "calls")
    find(page, "calls", SCRIPT.upper())
    count = (whole_run.associations["gene_symbol"] == SCRIPT).sum()
    expect(page.locator(f"{CALLS} .gene")).to_have_text([SCRIPT] * count)
    page.locator(f"{CALLS} .opener").first.click()
    expect(page.locator("#calls-table figcaption")).to_contain_text(SCRIPT)
    find(page, "calls", "onerror")
    expect(page.locator(CALLS).first).to_contain_text(PARAMETER_AS_CODE)
    search(page, SCRIPT)
    expect(page.locator("#gene h2")).to_contain_text(SCRIPT)
    assert count
    assert page.locator("script").count() == 2
    assert page.locator("[onerror]").count() == 0


def test_a_gene_gets_one_of_three_answers_or_its_calls(visit, small):
    page = visit(small)
    answers = {
        "quiet": "Tested, and nothing found",
        "Few": "Could not be tested",
        "Hit": "2 calls in 2 tests",
        "Qiuet": "Qiuet: not in this run",
        "colony2": "1 call in 2 tests",
    }
    for name, answer in answers.items():
        search(page, name)
        expect(page.locator(".answer .headline")).to_have_text(answer)
    search(page, "Quiet, Few Pax6")
    expect(page.locator(".answer .headline")).to_have_text("Pax6: not in this run")
    expect(page.locator("#genes-table .finding:not(th)")).to_have_text([answers["Few"], answers["quiet"]])
    search(page, "gluc")
    page.locator("#parameters-table a").click()
    expect(page.locator("#parameter")).to_contain_text("2 calls in 5 tests. Another 1 could not be tested.")


def test_a_gene_called_only_by_pooling_is_not_said_to_have_nothing(visit, client, tmp_path):
    centres = [study({"Y": (1, 1)}, seed=seed).assign(Centre=f"C{seed}") for seed in range(8)]
    found = kd.analyse(pd.concat(centres, ignore_index=True), out=tmp_path, client=client, alpha=1e-6)
    pooled = kd.pool(tmp_path, out=tmp_path, client=client)
    page = visit(kd.write_report(tmp_path), "gene?name=Abc")
    assert not found["significant"].any()
    assert pooled["significant"].all()
    expect(page.locator(".answer .headline")).to_have_text("Called only when its lines are pooled")
    expect(page.locator("#gene #pooled-table td[data-title=p]")).to_have_text(p_text(pooled["p_value"][0]))


def test_a_filter_takes_several_genes_and_whole_words(visit, small):
    page = visit(small)
    genes = page.locator("#results-table .gene")
    for query, found in {
        "Hit glucose": ["Hit"],
        "hit2,few gluc": ["Hit2", "Few"],
        "female gluc": ["Hit2"],
    }.items():
        find(page, "results", query)
        expect(genes).to_have_text(found)
    find(page, "results", "male gluc")
    expect(genes).to_have_count(0)


def test_a_call_shows_the_effect_of_its_sex_or_of_each(visit, small, small_run):
    page, table = visit(small), small_run.results.set_index(["gene_symbol", "parameter_stable_id"])
    for key, sexes in {
        ("Hit2", "Glucose"): {"♀": "female"},
        ("Hit", "@Fat"): {"♀": "female", "♂": "male"},
    }.items():
        find(page, "results", " ".join(key))
        shown = page.locator("#results-table td[data-title=Effect] > div").all_inner_texts()
        ends = [
            table.loc[key, [f"{sex}_{name}" for name in ("estimate", "lower", "upper")]]
            for sex in sexes.values()
        ]
        assert shown == [
            "{}\xa0{:+.1f}\n{:.1f} to {:.1f}".format(sign, *own)
            for sign, own in zip(sexes, ends, strict=True)
        ]


def test_a_link_reopens_its_view_and_back_returns_to_it(visit, small):
    page = visit(small)
    find(page, "results", "glucose")
    page.get_by_role("button", name="Gene").click()
    page.locator("#results-table .opener").nth(1).click()
    rows, link = page.locator("#results-table .row"), page.url
    seen = rows.all_inner_texts()
    page.get_by_role("link", name=ODD_GENE).click()
    expect(page.locator("#gene h2")).to_have_text(ODD_GENE)
    assert page.url[-1].isalnum()
    page.reload()
    expect(page.locator("#gene h2")).to_have_text(ODD_GENE)
    for come_back in (page.go_back, lambda: (page.goto("about:blank"), page.goto(link))):
        come_back()
        expect(page.locator("#results-table figure svg").first).to_be_visible()
        expect(page.locator("#results-table [type=search]")).to_have_value("glucose")
        assert rows.all_inner_texts() == seen
    assert len(seen) == 6


def test_the_keyboard_reaches_a_gene_and_its_mice(visit, small):
    page = visit(small, "genes")
    page.keyboard.press("/")
    page.keyboard.type("hit2\n")
    expect(page.locator("#gene h2")).to_be_focused()
    for _ in range(25):
        page.keyboard.press("Tab")
        if page.locator(".opener:focus").count():
            break
    page.keyboard.press("Enter")
    expect(page.locator("#profile-table rect.mutant")).to_have_count(16)
    page.keyboard.press("Space")
    expect(page.locator("#profile-table figure")).to_have_count(0)


def test_a_saved_table_has_its_filter_and_no_formula(visit, small):
    page = visit(small)
    find(page, "results", "fat")
    table = saved_table(page.locator("#results-table"))
    assert set(table["gene_symbol"]) == {"Hit", "Hit2", "Quiet", "Few", ODD_GENE, f"'{FORMULA}"}
    assert list(table["parameter_name"]) == ["'@Fat"] * 6
    assert float(table["effect"][0]) < -4


def test_plots_are_saved_as_svg_and_png(visit, screen):
    page = visit(screen, "calls")
    find(page, "calls", "frac")
    page.locator(f"{CALLS} .opener").first.click()
    for place in (page.locator("#calls-table figure"), page.locator("#calls-table .pager")):
        drawing = ElementTree.fromstring(saved(place, "Save SVG"))
        assert "frac" in "".join(drawing.itertext())
        assert any(mark.get("fill") == "rgb(213, 94, 0)" for mark in drawing.iter())
    picture = Image.open(io.BytesIO(saved(page.locator("#calls-table .pager"), "Save PNG"))).convert("RGB")
    assert picture.width > 2000
    assert (np.asarray(picture) == (213, 94, 0)).all(axis=2).any()
    page = visit(screen, "correlation")
    assert Image.open(io.BytesIO(saved(page.locator(".heat-map"), "Save PNG"))).width > 1000
    assert saved_table(page.locator("#correlation"))["r"].astype(float).abs().is_monotonic_decreasing


def test_every_figure_is_the_tables_rounded_once(visit, screen, whole_run):
    page = visit(screen, "search?for=Early")
    shown = saved_table(page.locator("#results-table"))
    key = ["colony_id", "zygosity", "parameter_stable_id", "metadata_group"]
    stored = whole_run.results.set_index(key).loc[pd.MultiIndex.from_frame(shown[key])].reset_index()
    assert len(shown) == len(stored) == len(whole_run.results)
    for name in ("p_value", "q_value", "female_p", "interaction_p", "unadjusted_p"):
        assert list(shown[name]) == [p_text(p).replace("–", "") for p in stored[name]]
    points = np.where(shown["effect_unit"] == "points", 100, 1)
    sexless = (shown["effect_sex"] == "both").to_numpy()
    pairs = {
        name: points * stored[name]
        for name in ("estimate", "lower", "upper", "male_estimate", "female_upper")
    }
    pairs |= {"effect_sd": stored["standardised_effect"].where(sexless), "mutant_mean": stored["mutant_mean"]}
    for name, values in pairs.items():
        known = values.notna() & ~shown[name].str.contains("e")
        decimals = shown[name][known].str.partition(".")[2].str.len()
        assert list(shown[name][known].astype(float)) == [
            round(*pair) for pair in zip(values[known], decimals, strict=True)
        ]
        assert known.sum() > 100
    rows = interpreted(
        pa.Table.from_pandas(stored.reset_index(), RESULTS.arrow), Criteria.of(whole_run.manifest)
    )
    for text, row in zip(shown["effect"], rows.to_pylist(), strict=True):
        assert text in effect_text(row)
    assert (np.diff(shown["p_value"][shown["p_value"] != ""].astype(float)) >= 0).all()


def test_sorting_is_numeric_and_spans_all_pages(visit, screen, whole_run):
    page = visit(screen, "calls")
    table, p = page.locator("#calls-table"), sorted(whole_run.associations["p_value"].dropna())
    cells = table.locator("td[data-title=p]")
    expect(cells).to_have_text(list(map(p_text, p[:25])))
    table.get_by_role("button", name="Next").click()
    expect(cells.first).to_have_text(p_text(p[25]))
    table.get_by_role("button", name="p ▲").click()
    expect(cells).to_have_text(list(map(p_text, p[::-1][:25])))


def test_a_row_opens_on_its_own_mice(visit, screen, whole_run):
    page = visit(screen, "calls?calls.find=frac")
    page.locator(f"{CALLS} .opener").first.click()
    mutants = whole_run.mice(whole_run.gene(GENE_AS_CODE).results.iloc[0]).query("is_mutant")
    expect(page.locator("#calls-table .mutant")).to_have_count(len(mutants))
    labels = page.locator("#calls-table .mutant title").all_text_contents()
    assert {label.split(",")[0] for label in labels} == set(mutants["mouse_id"])
    page.locator("#calls-table").get_by_label("zoom").check()


PLOTS = """async (wanted) => {
  const rows = TABLES.results.where("plot", Boolean).map((index) => TABLES.results.row(index));
  const keyOf = (row) => [row.colony_id, row.zygosity, row.parameter_stable_id, row.metadata_group].join();
  const named = new Map(rows.map((row) => [keyOf(row), row]));
  const plots = await Promise.all(wanted.map((key) => plotOf(named.get(key.join()))));
  return plots.map(({ mice, limits, panels, course, curve }) => ({
    limits: [...limits, ...(course ? course.limits : [])],
    titles: panels.map((panel) => panel.title),
    guides: panels.flatMap((panel) => panel.guides),
    weight: mice.reduce((sum, mouse) => sum + (mouse.weight ?? 0), 0),
    means: course ? course.panels.flatMap((panel) => panel.mutants[1]) : [],
    is_windowed: Boolean(curve),
  }));
}"""


def test_the_page_draws_what_show_draws(visit, screen, whole_run):
    run = whole_run.manifest
    rows = interpreted(run.read("results"), Criteria.of(run)).to_pylist()[::11]
    views = [series.analysis(row) for series, own in views_by_series(run, rows) for row in own]
    key = ("colony_id", "zygosity", "parameter_stable_id", "metadata_group")
    plots = visit(screen).evaluate(PLOTS, [[view.result[name] for name in key] for view in views])
    for plot, view in zip(plots, views, strict=True):
        course, panels = view.course, view.panels()
        assert plot["titles"] == [panel.title for panel in panels]
        assert plot["is_windowed"] == view.is_windowed
        figures = {
            "limits": [*view.limits, *(course.limits if course else ())],
            "guides": [guide for panel in panels for guide in panel.guides],
            "weight": view.weight[view._shown].sum(),
            "means": [mean for panel in course.panels for mean in panel.mutants.mean] if course else [],
        }
        for name, expected in figures.items():
            assert plot[name] == pytest.approx(expected, rel=1e-3, abs=1e-3), (name, view.title)
    assert any(view.is_windowed for view in views)
    assert any(view.course for view in views)


def test_plurals_and_directions_find_their_rows(visit, small):
    page = visit(small, "gene?name=Hit&profile.find=fat")
    for query, rows in {
        "fats": 1,
        "higher glucose": 1,
        "increases in glucose": 1,
        "decreased glucose": 0,
    }.items():
        find(page, "profile", query)
        expect(page.locator("#profile-table .row")).to_have_count(rows)
    expect(page.locator("#profile-table [role=status]")).to_have_text("No result matches all of that.")
    search(page, "Quiet elevated glucose")
    expect(page.locator("#search")).to_contain_text("No result here matches all of these words.")
    expect(page.locator("#search .absent")).to_have_count(0)
    page = visit(small)
    page.get_by_label("Any direction").select_option("increased")
    page.get_by_label("Any sex").select_option(label="females only")
    expect(page.locator("#results-table .gene")).to_have_text(["Hit2"])
    expect(page.locator("#verdict .headline")).to_be_in_viewport()


def test_a_word_that_the_run_lacks_leads_to_what_was_measured(visit, screen):
    page = visit(screen, "search?for=deafness")
    page.get_by_role("link", name="what was measured").click()
    expect(page.locator("#parameters-table")).to_be_visible()


def test_an_uncertain_direction_is_found_and_names_no_threshold(visit, screen):
    page = visit(screen)
    row = {"direction_code": "uncertain", "effect": "-5", "effect_lower": "-6", "effect_upper": "-3"}
    assert "second test" in page.evaluate("whyUncertain", row)
    assert page.evaluate("beginsWord('uncertain')('not certain')")


def test_a_link_scrolls_to_its_row_and_more_plots_take_the_focus(visit, screen):
    page = visit(screen, "calls")
    page.get_by_role("button", name="Show more").press("Enter")
    expect(page.locator(".gallery > figure").nth(6)).to_be_focused()
    page.locator(f"{CALLS} .opener").last.click()
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator(f"{CALLS} .opener[aria-expanded=true]")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 500


def test_likely_hits_are_in_order_of_their_unrounded_chance(visit, screen, whole_run):
    shown = saved_table(visit(screen, "imputation").locator("#imputed-table"))
    stored = whole_run.imputed.set_index(["gene_symbol", "phenotype"])["hit_probability"]
    chances = stored[pd.MultiIndex.from_frame(shown[["gene_symbol", "phenotype"]])].dropna()
    assert shown["hit_percent"].duplicated().any()
    assert (np.diff(chances) < 2e-9).all()


def test_a_power_study_opens_on_its_design_and_each_parameter(visit, tmp_path):
    mice = study({"Glucose": (0, 0), "Fat": (0, 0)})
    rates = kd.resample(mice, out=tmp_path, effect=2, line_mice=10, line_days=2, repeats=30)
    page = visit(kd.write_report(tmp_path))
    expect(page.locator(".headline")).to_contain_text("a line of 10 mice tested on 2 days, an effect of 2 SD")
    own = rates.query("parameter_stable_id == 'Fat' and analysis == 'calibrated'")
    expected = [f"{rate:.0%}" for rate in own.sort_values("threshold", ascending=False)["rate"]]
    expect(page.locator("#power-table .row", has_text="Fat").locator(".number")).to_have_text(
        [*expected, "30"]
    )
    assert ((own["lower"] == 0) & (own["upper"] == 1)).all()
    assert "0% to 100%" not in page.content()


def test_a_small_study_opens_on_its_curves_and_counts_mice_in_one_spot(visit, client, tmp_path):
    points = time_course(0.1)
    twins = points["Mouse"].isin(
        points.query("Genotype != 'WT' and Sex == 'F' and Date == '2024-03-04'")["Mouse"]
    )
    kd.analyse(
        points.assign(Glucose=points["Glucose"].mask(twins, 10 + 0.1 * points["Time"])),
        out=tmp_path,
        client=client,
    )
    figures = visit(kd.write_report(tmp_path)).locator("#summary figure")
    expect(figures).to_have_count(len(kd.open_run(tmp_path).results))
    expect(figures.first.locator("polyline.mouse-curve")).to_have_count(16)
    expect(figures.first.locator(".pile")).to_have_text(["×2"])


def test_mice_of_unstated_sex_are_not_called_females(visit, tmp_path):
    kd.analyse(study({"Glucose": (3, 3)}).drop(columns="Sex"), out=tmp_path, analyses="calibrated")
    figure = visit(kd.write_report(tmp_path)).locator("#summary figure")
    expect(figure).to_contain_text("All mice: 16 mutants, 48 controls")
    assert "female" not in figure.text_content().lower()


def test_a_run_of_imputation_alone_has_gene_pages(visit, client, tmp_path):
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    z = z.add(2 * z["a"], axis=0).mask(z > 1)
    kd.impute(z.rename("Gene{}".format).rename_axis("gene_symbol"), out=tmp_path, client=client)
    gene = z.index[z.isna().sum(axis=1) == 1][0]
    page = visit(kd.write_report(tmp_path), "genes")
    search(page, f"gene{gene}")
    measured = page.locator("#measured-table td.number")
    expect(measured).to_have_count(2)
    assert sorted(measured.all_inner_texts()) == sorted(f"{score:+z.1f}" for score in z.loc[gene].dropna())
    expect(page.locator("#imputed-table .imputed")).to_have_count(1)


def test_a_phone_needs_no_sideways_scrolling_and_loses_no_column(visit, screen):
    page = visit(screen)
    page.set_viewport_size({"width": 375, "height": 700})
    for view in ("summary", "gene?name=Sim1", "genes", "changes", "trust", "imputation", "settings", "calls"):
        visit(screen, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        boxes = page.locator(".scroll").evaluate_all(
            "all => all.map(box => box.scrollWidth - box.clientWidth)"
        )
        assert set(boxes) <= {0}, view
    page.locator(f"{CALLS} .opener").first.click()
    expect(page.locator("#calls-table .mutant").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    expect(page.locator(f"{CALLS} .finding").first).to_be_visible()


def test_a_report_that_is_cut_short_keeps_every_gene_and_says_so(
    visit, small_run, monkeypatch, cli, tmp_path
):
    limited = page_tables.PAGE_TABLES["results"]._replace(most_rows=6)
    monkeypatch.setitem(page_tables.PAGE_TABLES, "results", limited)
    monkeypatch.setattr(viewer, "_BYTES_PER_FILE", 1e9)
    short = render(small_run.manifest, *build(small_run.manifest))
    (tmp_path / "short.html").write_text(short, encoding="utf-8")
    page = visit(tmp_path / "short.html")
    expect(page.locator("#summary .notice")).to_contain_text("6 of 12 rows")
    search(page, ODD_GENE)
    expect(page.locator(".answer")).to_contain_text("No call in 2 tests")
    expect(page.locator("#gene > .notice")).to_contain_text("1 of this gene's 2 results")
    strongest = small_run.gene(ODD_GENE).results.iloc[0]
    expect(page.locator("#profile-table td[data-title=p]")).to_have_text([p_text(strongest["p_value"])])
    page.locator("#profile-table .opener").click()
    _, command, _, *options = shlex.split(page.locator("#profile-table pre").text_content())
    assert cli(command, small_run.manifest.store.url, *options, "--plots", tmp_path / "plots").exit_code == 0
    assert len(list((tmp_path / "plots").iterdir())) == 1
