"""Exports are read back with other libraries than the one that writes them."""

import io

import openpyxl
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.report import export
from kompute_dask.storage.store import Store
from tests.report.releases import SCRIPT
from tests.report.studies import study

AS_TEXT = ["=1+1", "March1", "2-Sep", "2310009E13", "007", "@SUM(A1)", "-x"]
HARMLESS = ["<r>not XML</r>", "http://example.org/a", "Größe", "Marcks", 'a,"b"']


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    mice = study({"Value": (0, 6)}).query("Genotype == 'WT' or Sex == 'M'")
    out = tmp_path_factory.mktemp("awkward")
    kd.analyse(pd.concat(mice.assign(Parameter=name) for name in AS_TEXT + HARMLESS), out=out)
    return out


def read_excel(book, sheet=0):
    return pd.read_excel(book, sheet, engine="openpyxl")


def read_csv(path):
    return pd.read_csv(path, keep_default_na=False, na_values=[""])


def test_every_figure_of_every_table_is_there_and_explained(whole_run, tmp_path):
    kd.export(whole_run, tmp_path)
    for name in ("results", "genes", "imputed"):
        stored, exported = whole_run.table(name), read_csv(tmp_path / f"{name}.csv")
        for column in stored.select_dtypes("number"):
            assert sorted(exported[column].dropna()) == pytest.approx(
                sorted(stored[column].dropna()), rel=1e-12, abs=0
            )
    calls = read_csv(tmp_path / "calls.csv")
    assert len(calls) == len(whole_run.associations)
    assert calls["p_value"].dropna().is_monotonic_increasing
    assert sorted(calls["mp_term_id"].dropna()) == sorted(whole_run.associations["mp_term_id"].dropna())
    for sheet, explained in read_csv(tmp_path / "columns.csv").groupby("sheet"):
        assert list(explained["column"]) == list(read_csv(tmp_path / f"{sheet}.csv"))
        assert explained["meaning"].notna().all()


def test_a_workbook_of_one_gene_equals_its_csv_files(whole_run, tmp_path):
    kd.export(whole_run, tmp_path / "gene.xlsx", gene=SCRIPT)
    kd.export(whole_run, tmp_path, gene=[SCRIPT.upper()])
    sheets, own = read_excel(tmp_path / "gene.xlsx", None), whole_run.gene(SCRIPT)
    assert list(sheets) == [
        "results",
        "calls",
        "genes",
        "imputed",
        "false_positives",
        "answers",
        "columns",
        "about",
    ]
    assert (len(sheets["results"]), len(sheets["imputed"])) == (
        len(own.results),
        len(own.measured) + len(own.imputed),
    )
    assert list(sheets["results"])[:4] == ["gene_symbol", "colony_id", "zygosity", "parameter_name"]
    for name in ("results", "calls", "genes", "imputed"):
        assert set(sheets[name]["gene_symbol"]) == {SCRIPT}
        numbers = read_csv(tmp_path / f"{name}.csv").select_dtypes("float")
        pd.testing.assert_frame_equal(sheets[name][list(numbers)].astype(float), numbers, rtol=1e-12, atol=0)


def test_text_stays_text(awkward, tmp_path, cli):
    kd.export(awkward, tmp_path / "a.xlsx")
    cells = [row[3] for row in openpyxl.load_workbook(tmp_path / "a.xlsx")["results"].iter_rows(min_row=2)]
    assert sorted(cell.value for cell in cells) == sorted(AS_TEXT + HARMLESS)
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}
    assert "An apostrophe leads" in cli("export", awkward, "--to", tmp_path).stdout
    results = read_csv(tmp_path / "results.csv")
    assert sorted(results["parameter_name"]) == sorted([f"'{text}" for text in AS_TEXT] + HARMLESS)
    assert set(results["finding"]) == {"increased (only males tested)"}


@pytest.mark.parametrize(("to", "mine"), [("a.xlsx", "a.xlsx"), ("", "about.csv")])
def test_no_file_is_lost_unasked(awkward, tmp_path, cli, to, mine):
    (tmp_path / mine).write_text("mine")
    refused = cli("export", awkward, "--to", tmp_path / to)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert cli("export", awkward, "--to", tmp_path / to, "--overwrite").exit_code == 0
    assert (tmp_path / mine).read_bytes() != b"mine"


def test_a_failure_leaves_the_old_file_whole(awkward, tmp_path, monkeypatch):
    def fail(path, sheets):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.xlsx").write_text("mine")
    monkeypatch.setattr(export, "write_workbook", fail)
    with pytest.raises(kd.InputError, match="No space left"):
        kd.export(awkward, tmp_path / "a.xlsx", overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_too_large_a_run_is_refused_and_the_ways_out_work(whole_run, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "MOST_ROWS", len(whole_run.results) - 1)
    with pytest.raises(kd.InputError, match=r"results is too large.*a folder.*--gene or --calls-only"):
        kd.export(whole_run, tmp_path / "a.xlsx")
    assert list(tmp_path.iterdir()) == []
    kd.export(whole_run, tmp_path / "a.xlsx", calls_only=True)
    assert len(read_excel(tmp_path / "a.xlsx")) == len(whole_run.associations)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "results.csv"], "neither FILE.xlsx nor a folder"),
        (["--to", "ftp://me:secret@127.0.0.1/a.xlsx"], "a path, or an s3:// URL"),
        (["--to", "file/a.xlsx"], "Cannot write"),
        (["--to", "a.xlsx", "--gene", "Abd"], "Did you mean Abc"),
    ],
)
def test_mistakes_are_named(awkward, cli, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    outcome = cli("export", awkward, *options)
    assert (outcome.exit_code, message in outcome.stderr, "secret" in outcome.output) == (2, True, False)


def test_it_writes_to_s3(awkward, s3_bucket):
    assert kd.export(awkward, f"{s3_bucket}/out/a.xlsx") == [f"{s3_bucket}/out/a.xlsx"]
    kd.export(awkward, f"{s3_bucket}/out")
    store = Store.at(f"{s3_bucket}/out")
    book, text = (io.BytesIO(store.read_bytes(name)) for name in ("a.xlsx", "results.csv"))
    assert len(read_excel(book)) == len(read_csv(text)) == len(AS_TEXT + HARMLESS)
    with pytest.raises(kd.InputError, match="exists"):
        kd.export(awkward, f"{s3_bucket}/out/a.xlsx")


def test_a_study_without_sexes_has_no_females(tmp_path):
    kd.analyse(study({"Glucose": (5, 5)}).drop(columns="Sex"), out=tmp_path / "run")
    kd.export(tmp_path / "run", tmp_path / "csv")
    for name in ("results", "calls"):
        text = (tmp_path / "csv" / f"{name}.csv").read_text(encoding="utf-8")
        assert "increased" in text
        assert "female" not in text
