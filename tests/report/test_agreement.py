"""Terminal, page and export give the same answer for every value of every enum of `interpret/`."""

import json
from dataclasses import asdict

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kompute_dask as kd
from kompute_dask.interpret.answers import Answer, GeneAnswer
from kompute_dask.interpret.disputes import WhyNoCall
from kompute_dask.interpret.results import Direction
from kompute_dask.interpret.trust import Trust
from kompute_dask.report import verdict
from kompute_dask.report.summary.resamples import verdict_lines
from kompute_dask.storage.schemas import SCHEMAS
from kompute_dask.storage.store import Checksum
from tests.report.studies import study

CALL = {"significant": True, "p_value": 1e-6, "q_value": 1e-5, "estimate": 3, "lower": 2, "upper": 4}
FALL = {"estimate": -3, "lower": -4, "upper": -2, "direction": "decreased"}
SEXES = {"female_estimate": -2, "male_estimate": 2, "female_p": 1e-4, "male_p": 1e-4}
IMPC = {"standard_p": 1e-7, "impc_call": True}
# By an enum's value: what a gene's one result has, and the words for it.
CALIBRATED = {
    Answer.CALL: (CALL | {"direction": "increased"}, "1 call"),
    Answer.DISCOVERY: ({"p_value": 1e-3, "q_value": 0.01}, "no call, but q < 0.05"),
    Answer.CANNOT_TELL: ({"p_value": 0.02, "least_possible_p": 0.01}, "the design cannot tell"),
    # Too small for a call, but not for a small q-value among so few tests.
    Answer.NOTHING_FOUND: ({"least_possible_p": 1e-3}, "nothing"),
    Answer.NOT_TESTED: ({"status": "no_variation", "p_value": None}, "could not be tested"),
    GeneAnswer.POOLED_CALL: ({}, "only when its lines are pooled"),
    Direction.INCREASED: (CALL | {"direction": "increased"}, "increased"),
    Direction.DECREASED: (CALL | FALL, "decreased"),
    Direction.OPPOSITE: (CALL | SEXES, "decreased in females, increased in males"),
    Direction.UNCERTAIN: (CALL | {"direction": "abnormal"}, "direction not certain"),
    Direction.OTHER_CATEGORY: (CALL | {"method": "fisher", "category": "red"}, 'more often "red"'),
    Direction.VERDICT: (CALL | {"method": "fertility", "category": "infertile"}, "infertile"),
    "impc_not_tested": (IMPC | {"status": "no_variation", "p_value": None}, "not tested here"),
    WhyNoCall.BY_RULE: (
        {"impc_call": True, "standard_p": None, "mutant_mean": 0.5, "control_mean": 0.3},
        "50% of mutants and 30% of controls",
    ),
    WhyNoCall.UNDERPOWERED: (IMPC | {"least_possible_p": 1e-3}, "no effect could reach"),
    WhyNoCall.ONE_MOUSE: (IMPC | {"flag_one_mouse": True}, "rests on one mouse"),
    WhyNoCall.ODD_DAY: (IMPC | {"flag_odd_day": True}, "rests on one odd day"),
    WhyNoCall.NO_NEAR_CONTROLS: (IMPC | {"flag_no_near_controls": True}, "may be drift"),
    WhyNoCall.ONE_DAY: (IMPC | {"flag_one_day": True}, "the day or the litter"),
    WhyNoCall.WEIGHT_DEPENDENT: (IMPC | {"flag_weight_dependent": True}, "whether body weight"),
    WhyNoCall.FAULTY_DAY: (IMPC | {"n_mutants_on_faulty_days": 2}, "the assay failed"),
    WhyNoCall.NEAR_MISS: (IMPC | {"p_value": 1e-3, "q_value": 0.01}, "a near miss"),
    WhyNoCall.SMALLER_EFFECT: (IMPC | {"standard_estimate": 50}, "under half of the impc's"),
    WhyNoCall.ONE_SEX_PASSES: (
        IMPC | {"standard_p": 0.01, "standard_male_p": 1e-7, "standard_male_estimate": None},
        "only that of one sex",
    ),
    WhyNoCall.WITHIN_DAYS_AND_LITTERS: (IMPC, "allows for days, litters"),
    WhyNoCall.WITHIN_OUTLIERS: (IMPC | {"flag_one_day": None}, "allows for outliers"),
}
# Only runs in formats 1 and 2, which have no `impc_call`, go by the genotype p-value alone.
UNCALIBRATED = {
    Answer.ONE_SEX: ({"standard_male_p": 1e-9}, "no call, but a small p in one sex"),
    WhyNoCall.UNCALIBRATED: ({"standard_male_p": 1e-9}, "calls go by that alone"),
    WhyNoCall.P_IS_OF_FEMALES: (
        {"standard_male_p": 1e-9, "standard_terms": "Genotype:Sex"},
        "is the females'",
    ),
}
CASES = CALIBRATED | UNCALIBRATED


def symbol(case):
    return f"Gene{list(CASES).index(case)}"


def replace_table(run, table, rows):
    manifest, path = json.loads((run / "manifest.json").read_text()), f"{table}/part-00000.parquet"
    pq.write_table(pa.Table.from_pylist(rows, SCHEMAS[table].arrow), run / path)
    for step in (step for step in manifest["stages"].values() if path in step["files"]):
        step["files"][path] = asdict(Checksum.of((run / path).read_bytes()))
    (run / "manifest.json").write_text(json.dumps(manifest))


def rendered(cli, folder, cases, analyses):
    """A run with a gene for each case, its page and its export."""
    run = folder / "run"
    kd.analyse(study({"Marker": (0, 0)}), out=run, analyses=analyses)
    kd.pool(run, out=run)
    (plain,), (pooled,) = (pq.read_table(run / table).to_pylist() for table in ("results", "genes"))
    plain |= {
        "p_value": 0.4,
        "q_value": 0.9,
        "effect_sex": "both",
        "standard_terms": "Genotype",
        "impc_call": None,
    }
    replace_table(
        run, "results", [plain | own | {"gene_symbol": symbol(gene)} for gene, (own, _) in cases.items()]
    )
    replace_table(
        run, "genes", [pooled | {"gene_symbol": symbol("pooled_call"), "significant": True, "n_lines": 2}]
    )
    for command in (("report", run), ("export", run, "--to", folder / "csv")):
        assert cli(*command).exit_code == 0
    return folder


@pytest.fixture(scope="module")
def folders(cli, tmp_path_factory):
    calibrated = rendered(cli, tmp_path_factory.mktemp("calibrated"), CALIBRATED, ["standard", "calibrated"])
    uncalibrated = rendered(cli, tmp_path_factory.mktemp("uncalibrated"), UNCALIBRATED, ["standard"])
    return dict.fromkeys(CALIBRATED, calibrated) | dict.fromkeys(UNCALIBRATED, uncalibrated)


def test_every_value_has_a_case():
    assert {*Answer, *GeneAnswer, *Direction, *WhyNoCall} - CASES.keys() == {GeneAnswer.NO_RESULTS}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_terminal_page_and_export_agree(cli, visit, folders, case):
    folder, words, gene = folders[case], CASES[case][1], symbol(case)
    page = visit(folder / "run/report.html", f"gene?name={gene}")
    page.locator("#gene .opener").click()
    rows = (
        pd.read_csv(folder / f"csv/{sheet}.csv").set_index("gene_symbol") for sheet in ("results", "answers")
    )
    result, answer = (table.loc[gene] for table in rows)
    texts = {
        "terminal": cli("show", folder / "run", gene, "--max-plots", 0).stdout,
        "page": page.locator("#gene").inner_text(),
        "export": " ".join([*result.dropna().astype(str), answer.answer, f"{answer.call} call"]),
    }
    others = {"the design cannot tell", "nothing", "could not be tested"} - {words}
    for rendering, text in texts.items():
        text = " ".join(text.lower().split())
        assert words in text, rendering
        assert not isinstance(case, Answer) or not any(other in text for other in others), rendering


def test_a_gene_without_results_is_not_said_to_have_been_tested(cli, visit, whole_run, tmp_path):
    kd.impute(whole_run, out=tmp_path)
    gene = whole_run.imputed.gene_symbol.iloc[-1]
    assert "holds no tests of its mice" in cli("show", tmp_path, gene).stdout
    page = visit(kd.write_report(tmp_path), f"gene?name={gene}")
    assert "No results of its own" in page.locator("#gene").inner_text()
    assert "answers.csv" not in " ".join(kd.export(tmp_path, tmp_path / "csv"))


@pytest.mark.parametrize("trust", Trust)
def test_all_three_give_one_verdict_on_the_p_values(trust, monkeypatch, tmp_path):
    run = kd.run(study({"Marker": (0, 0)}), out=tmp_path / "run", masks=0)
    row = None if len(verdict.WORDS[trust]) > 2 else run.false_positives.iloc[0]
    monkeypatch.setattr(verdict, "trust_in", lambda *_: (trust, row))
    (tmp_path / "run/report.html").unlink()
    kd.write_report(run), kd.export(run, tmp_path)
    words = verdict.WORDS[trust][1].partition(" p < ")[0].partition("'")[0]
    assert words in verdict_lines(run.manifest, 0)[0]
    assert words in (tmp_path / "run/report.html").read_text()
    assert words in (tmp_path / "about.csv").read_text()
