import json
import uuid

import pandas as pd
import pytest

from kompute_dask.stages.fetch import observations as stage
from kompute_dask.storage import retry
from tests.fetch.server import serving
from tests.simulate.releases import simulated_release

SERIES = [stage.CENTRE, stage.PARAMETER, *stage.SERIES_FIELDS]
HOSTILE = 'a\\" OR *:* "(b)&rows=1<+>'


@pytest.fixture(scope="module")
def release():
    """Series that differ by strain and metadata group, one of which is null."""
    rows, _ = simulated_release(
        n_centres=2,
        n_genes=8,
        n_controls=96,
        n_parameters=2,
        n_categorical=1,
        n_hearing=0,
        n_time_series=0,
        missing_share=0,
    )
    number = rows.external_sample_id.str[-3:].astype(int)
    group = number.where(rows.gene_symbol.isna(), rows.gene_symbol.str[3:].astype(float) // 2) % 4
    return rows.assign(
        id=[str(uuid.uuid5(uuid.NAMESPACE_OID, str(row))) for row in rows.index],
        strain_accession_id=(group % 2).map({0: "MGI:1", 1: "MGI:2"}),
        metadata_group=group.map({0: "early", 1: "late", 2: "late"}),
        procedure_group=rows.procedure_stable_id.str[:-4],
        gene_symbol=rows.gene_symbol.replace("Sim8", HOSTILE),
    )


def documents_of(rows):
    return [{key: value for key, value in row.items() if pd.notna(value)} for row in rows.to_dict("records")]


@pytest.fixture
def server(release, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.001)
    with serving(documents_of(release)) as server:
        yield server


@pytest.fixture
def fetch(cli, server, tmp_path):
    return lambda *options: cli("fetch", "--solr-url", server.url, "--out", tmp_path / "out", *options)


@pytest.fixture
def assert_fetched(release, tmp_path):
    def check(selected):
        mutants = release[release.biological_sample_group == "experimental"].query(selected)
        controls = release[release.biological_sample_group == "control"].merge(
            mutants[SERIES].drop_duplicates()
        )
        assert len(mutants) > 0 < len(controls)
        found = pd.read_parquet(tmp_path / "out/observations").sort_values("id", ignore_index=True)
        expected = pd.concat([mutants, controls]).sort_values("id", ignore_index=True)
        pd.testing.assert_frame_equal(found, expected.reindex(columns=found.columns), check_dtype=False)
        rows = json.loads((tmp_path / "out/manifest.json").read_text())["rows"]
        assert rows["read"] - sum(rows["set_aside"].values()) == rows["used"] == len(found)

    return check


@pytest.mark.parametrize(
    ("options", "selected"),
    [
        (["--gene", "sim1,SIM3"], "gene_symbol in ['Sim1', 'Sim3']"),
        (["--gene", "Sim1,SIM:1,SIM:7"], "gene_symbol in ['Sim1', 'Sim7']"),
        (["--gene", HOSTILE], "gene_accession_id == 'SIM:8'"),
        (["--centre", "centre 2"], "phenotyping_center == 'Centre 2'"),
        (["--procedure", "SIM_NUM01,Examination 1"], "procedure_group in ['SIM_NUM01', 'SIM_CAT01']"),
        (
            ["--parameter", "Assay 2 trait 1", "--gene", "Sim2"],
            "procedure_name == 'Assay 2' and gene_symbol == 'Sim2'",
        ),
    ],
)
def test_fetches_the_mutants_and_only_their_controls(fetch, assert_fetched, options, selected):
    assert fetch(*options).exit_code == 0
    assert_fetched(selected)


def test_pages_are_joined_whatever_the_server_caps_them_at(fetch, server, assert_fetched, monkeypatch):
    monkeypatch.setattr(stage, "_ROWS_PER_PART", 50)
    server.row_cap = 17
    assert fetch("--centre", "Centre 1", "--page-size", 30).exit_code == 0
    assert_fetched("phenotyping_center == 'Centre 1'")


def test_a_long_list_of_genes(fetch, server, tmp_path):
    mutant = next(document for document in server.documents if "gene_symbol" in document)
    genes = [f"Gene-number-{number}" for number in range(600)]
    server.documents = [mutant | {"id": gene, "gene_symbol": gene} for gene in genes]
    assert fetch("--gene", ",".join(genes)).exit_code == 0
    assert sorted(pd.read_parquet(tmp_path / "out/observations").gene_symbol) == sorted(genes)


@pytest.mark.parametrize("fault", [500, 503, 429, "hang up", "cut short", "html", "partial", "silence"])
def test_passing_faults_are_waited_out(fetch, server, assert_fetched, fault):
    server.fault = lambda number, parameters: fault if number in (2, 7) else None
    assert fetch("--gene", "Sim1", "--solr-timeout", 0.5).exit_code == 0
    assert server.requests[6] == server.requests[7]
    assert_fetched("gene_symbol == 'Sim1'")


def downloaded_parameters(requests):
    filters = (text for request in requests if "fl" in request for text in request["fq"])
    return {text for text in filters if text.startswith(stage.PARAMETER)}


def test_a_rerun_fetches_only_what_is_missing(fetch, server, assert_fetched, monkeypatch, tmp_path):
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 0.02)
    last = 'parameter_stable_id:"SIM_NUM02_001_001"'
    server.fault = lambda number, parameters: 503 if last in parameters["fq"] else None
    outcome = fetch("--gene", "Sim1")
    assert outcome.exit_code == 1
    assert "To resume" in outcome.stderr
    assert not (tmp_path / "out/manifest.json").exists()

    server.fault, server.requests = lambda number, parameters: None, []
    assert fetch("--gene", "Sim1").exit_code == 0
    assert downloaded_parameters(server.requests) == {last}
    assert_fetched("gene_symbol == 'Sim1'")


def test_a_new_release_is_not_mixed_with_the_old(fetch, server):
    fetch("--gene", "Sim1")
    server.documents.pop(0)
    assert fetch("--gene", "Sim1").exit_code == 2
    assert fetch("--gene", "Sim1", "--overwrite").exit_code == 0


@pytest.mark.parametrize("trouble", ["unstable order", "runs out", "shrinks"])
def test_a_count_that_does_not_add_up_is_an_error(fetch, server, trouble):
    def on_second_page(number, parameters):
        if parameters.get("start") != ["20"]:
            return None
        if trouble == "shrinks":
            server.documents = server.documents[::2]
        return "empty" if trouble == "runs out" else None

    server.sorts, server.fault = trouble != "unstable order", on_second_page
    outcome = fetch("--centre", "Centre 1", "--page-size", 20)
    assert outcome.exit_code == 1
    assert ("changed while" if trouble == "shrinks" else "repeated rows or ran out") in outcome.stderr


def test_a_refused_query_is_not_repeated(fetch, server):
    server.fault = lambda number, parameters: 400
    outcome = fetch("--gene", "Sim1")
    assert (outcome.exit_code, len(server.requests)) == (1, 1)
    assert "something is amiss" in outcome.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Say what to fetch"),
        (["--gene", "Sim1,Simm3"], "Did you mean Sim3"),
        (["--gene", "*"], "no mutants of the gene '*'"),
        (["--gene", "Sim1", "--centre", "Centre 2"], "matches all of the selection"),
    ],
)
def test_bad_selections(fetch, tmp_path, options, message):
    outcome = fetch(*options)
    assert outcome.exit_code == 2
    assert message in outcome.stderr
    assert not (tmp_path / "out/observations").exists()


def test_addresses(fetch, server):
    assert fetch("--gene", "Sim1", "--solr-url", f"{server.url}/experiment/select").exit_code == 0
    for address in (
        f"{server.url}/other",
        server.url.replace("http", "ftp"),
        server.url.replace("//", "//me:s3cret@"),
    ):
        outcome = fetch("--gene", "Sim1", "--solr-url", address)
        assert outcome.exit_code == 2
        assert "--solr-url" in outcome.stderr
        assert "s3cret" not in outcome.output


def test_analyse_gives_the_same_as_on_the_whole_release(cli, fetch, release, tmp_path):
    fetch("--gene", "Sim1", "--procedure", "SIM_CAT01")
    release.to_parquet(tmp_path / "whole.parquet")
    cli("analyse", tmp_path / "out/observations", "--out", tmp_path / "fetched")
    cli(
        "analyse",
        tmp_path / "whole.parquet",
        "--gene",
        "Sim1",
        "--procedure",
        "SIM_CAT01",
        "--out",
        tmp_path / "whole",
    )
    fetched, whole = (pd.read_parquet(tmp_path / run / "results") for run in ("fetched", "whole"))
    assert (fetched.status == "ok").any()
    pd.testing.assert_frame_equal(fetched, whole)


@pytest.mark.parametrize("genes", [(), ("--gene", "Sim1,Sim3")])
def test_viability_and_time_series_come_whole(cli, fetch, server, tmp_path, genes):
    cli(
        "simulate",
        "--n-centres",
        2,
        "--n-genes",
        8,
        "--n-controls",
        24,
        "--missing-share",
        0,
        "--out",
        tmp_path / "all",
    )
    rows = pd.read_parquet(tmp_path / "all/observations")
    rows = rows.assign(id=rows.index.astype(str), procedure_group=rows.procedure_stable_id.str[:-4])
    is_course, is_line_level = rows.procedure_group == "SIM_SER01", rows.external_sample_id.isna()
    rows = rows[(is_course & (rows.discrete_point < 2) & (rows.gene_symbol != "Sim3")) | is_line_level]
    server.documents = [
        row | {"metadata": ["Breeding Strategy = HetXHet", "a = b"]} for row in documents_of(rows)
    ]
    assert fetch("--procedure", "SIM_SER01", *genes).exit_code == 0
    found = pd.read_parquet(tmp_path / "out/observations").set_index("id")
    expected = rows[
        rows.gene_symbol.eq("Sim1") if genes else rows.gene_symbol.notna() & rows.gene_symbol.ne("Sim3")
    ]
    assert found.metadata.eq("Breeding Strategy = HetXHet::a = b").equals(found.external_sample_id.isna())
    columns = ["data_point", "discrete_point", "category", "text_value"]
    assert expected[columns[:3]].notna().any().all()
    assert genes or expected.text_value.notna().any()
    pd.testing.assert_frame_equal(
        found.dropna(subset="gene_symbol")[columns].sort_index(),
        expected.set_index("id")[columns].sort_index(),
        check_dtype=False,
    )
