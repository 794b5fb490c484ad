import pandas as pd
import pytest

from kompute_dask.config.job import Job
from kompute_dask.readers.knowledge import kinds
from kompute_dask.readers.knowledge.collection import collect, read_knowledge
from kompute_dask.readers.mp_terms import Term
from kompute_dask.steps.mp_terms import given_terms
from kompute_dask.storage import retry
from tests.diseases.invented import World, write
from tests.fetch.server import serving

FILES = World.draw(0).files()
PIPELINE = [
    {"pipeline_stable_id": "P", "parameter_stable_id": "weight", "increased_mp_id": ["MP:0000009"]},
    {"pipeline_stable_id": "P", "parameter_stable_id": "comment"},
]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.001)
    with serving([]) as server:
        names = [kinds.saved_as(address) for kind in kinds.KINDS for address in kind.addresses]
        server.files = {name: FILES.get(name, FILES["mp_hp_test.sssom.tsv"]).encode() for name in names}
        server.pipeline = PIPELINE
        yield server


@pytest.fixture
def fetch(cli, server, tmp_path):
    addresses = ("--solr-url", server.url, "--knowledge-url", server.url.replace("solr", "files"))
    return lambda *options: cli("fetch", *addresses, "--out", tmp_path / "out", *options)


def test_the_folder_serves_as_knowledge_and_as_mp_terms(fetch, server, tmp_path):
    server.fault = lambda number, parameters: {2: 503, 4: "cut short", 6: "hang up"}.get(number)
    assert "hp.obo releases/2020-02-02" in fetch("--knowledge").stdout
    out = tmp_path / "out"
    expected = read_knowledge(collect([str(write(tmp_path / "original", FILES))]))
    for sources in ([out], out.iterdir()):
        assert read_knowledge(collect(map(str, sources))) == expected
    for option in ("knowledge", "mp_terms"):
        terms, _ = given_terms(Job(options={option: out}))
        assert terms.choose("P", "weight", "increased", "male", None) == Term(
            "MP:0000009", "name of MP:0000009"
        )
    listed = pd.read_parquet(out / "knowledge_files").set_index("file")
    assert listed.version["mp.obo"] == "releases/2020-02-02"
    assert listed.version.notna().all()
    assert all((out / name).exists() for name in listed.index)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "HTTP 404"),
        (b"<html>Moved</html>", "does not hold"),
        (FILES["phenotype.hpoa"].encode()[:900], "cut short"),
    ],
    ids=["absent", "wrong", "cut"],
)
def test_a_bad_download_is_not_kept_and_a_rerun_fetches_the_rest(fetch, server, tmp_path, content, message):
    whole, server.files["phenotype.hpoa"] = server.files["phenotype.hpoa"], content
    outcome = fetch("--knowledge")
    assert outcome.exit_code == 2
    assert "/files/phenotype.hpoa" in outcome.stderr
    assert message in outcome.stderr
    assert not (tmp_path / "out/phenotype.hpoa").exists()
    server.files["phenotype.hpoa"] = whole
    del server.files["mp.obo"]
    assert fetch("--knowledge").exit_code == 0


def test_a_map_that_the_server_cuts_short_is_refused(fetch, server):
    server.row_cap = 1
    assert "1 of its 2 parameters" in fetch("--knowledge").stderr


def test_one_job_file_serves_fetch_and_diseases(cli, fetch, server, tmp_path):
    job, calls = tmp_path / "job.toml", tmp_path / "calls.csv"
    World.draw(0).calls.to_csv(calls)
    diseases = ("diseases", calls, "--config", job, "--out", tmp_path / "scores")
    job.write_text("knowledge = true")
    assert fetch("--config", job).exit_code == 0
    assert "--knowledge is needed" in cli(*diseases).stderr
    job.write_text(f"knowledge = ['{tmp_path / 'out'}']")
    assert "Say what to fetch" in fetch("--config", job).stderr
    assert fetch("--config", job, "--knowledge").exit_code == 0
    assert cli(*diseases).exit_code == 0
