"""No table is made from other content than the run says, nor left beside another run's."""

import gzip
import os
import shutil

import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.errors import RunError
from kompute_dask.readers.tables import find_files
from kompute_dask.stages.ingest import stage as ingest
from kompute_dask.storage import blocks, proof
from kompute_dask.storage.pinned import pinned
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import open_stored_run
from tests.engine.servers import web_site
from tests.engine.toy import run_toy, snapshot

SMALL = ("--n-centres", 1, "--n-genes", 12, "--n-controls", 80, "--n-parameters", 3, "--effect-share", 0.3)
SMALL += ("--n-categorical", 0, "--n-hearing", 0, "--n-time-series", 0)
CONTENT = bytes(range(256)) * 40


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path):
    return Store.at(request.getfixturevalue("s3_bucket") if request.param == "s3" else tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(proof, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(blocks, "SMALL_BYTES", 4096)


def fingerprinted(url):
    (file,) = find_files([url])
    file.fingerprint()
    return file


@pytest.mark.parametrize("size", [0, 1, 1024, 4096, 5000, len(CONTENT)])
def test_a_fingerprinted_file_gives_its_bytes_from_any_place(folder, small_blocks, size):
    folder.write_bytes("a.csv", CONTENT[:size])
    with fingerprinted(folder.locate("a.csv")).open(seekable=True) as stream:
        for start, count in [(size // 2, 3000), (0, 5), (max(size - 1, 0), 9), (size + 5, 1), (0, size + 1)]:
            stream.seek(start)
            assert stream.read(count) == CONTENT[:size][start : start + count]


@pytest.mark.parametrize(
    "other",
    [CONTENT[:-1] + b"x", CONTENT + b"x", CONTENT[:9216], b""],
    ids=["byte", "longer", "cut", "empty"],
)
def test_other_content_at_a_fingerprinted_path_is_not_read(folder, small_blocks, other):
    folder.write_bytes("a.csv", CONTENT)
    file = fingerprinted(folder.locate("a.csv"))
    folder.write_bytes("a.csv", other)
    with pytest.raises(RunError, match=r"a\.csv.*changed since"), file.open() as stream:
        stream.read()


def test_nor_is_other_content_from_a_web_server(small_blocks, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with web_site(gzip.compress(CONTENT)) as site:
        file = fingerprinted(f"{site.url}/a.csv.gz")
        with file.open() as stream:
            assert stream.read() == CONTENT
        site.content = gzip.compress(CONTENT[::-1])
        with pytest.raises(RunError, match="changed since"), file.open() as stream:
            stream.read()


def test_a_file_replaced_after_its_header_was_read_gets_no_fingerprint(tmp_path):
    (tmp_path / "a.csv").write_bytes(CONTENT)
    (file,) = find_files([tmp_path / "a.csv"])
    with file.open() as stream:
        stream.read(10)
    Store.at(tmp_path).write_bytes("a.csv", CONTENT[::-1])
    with pytest.raises(RunError, match="changed since"):
        file.fingerprint()


def test_another_run_at_the_path_of_a_source_is_not_read(folder):
    run_toy(folder.url, None)
    source = pinned(open_stored_run(folder.url))
    assert source.store.read_table("results/part-00000.parquet")["value"].to_pylist() == [1]
    run_toy(folder.url, None, scale=2, overwrite=True)
    with pytest.raises(RunError, match="changed since"):
        source.store.read_table("results/part-00001.parquet")


@pytest.fixture(scope="module")
def releases(tmp_path_factory, cli):
    """Two releases, each analysed."""
    root = tmp_path_factory.mktemp("releases")
    for seed, name in enumerate("ab"):
        assert cli("simulate", *SMALL, "--seed", seed, "--out", root / name).exit_code == 0
        assert analyse(cli, root / name, root / f"{name}-run").exit_code == 0
    return root


def analyse(cli, release, out, *options):
    terms = ("--mp-terms", release / "knowledge/parameter_to_mp.csv")
    return cli("analyse", release / "observations", *terms, "--analyses", "standard", "--out", out, *options)


def test_an_input_swapped_before_the_scan_stops_the_run_whatever_its_size_and_date(
    releases, tmp_path, cli, monkeypatch
):
    path, cut = tmp_path / "mice.csv", ingest.cut_into_chunks
    pd.read_parquet(releases / "a/observations").to_csv(path, index=False)
    whole, stamp = path.read_bytes(), path.stat()

    def swap(*arguments):
        path.write_bytes(whole.replace(b"homozygote", b"hemizygote"))
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
        return cut(*arguments)

    monkeypatch.setattr(ingest, "cut_into_chunks", swap)
    outcome = cli("analyse", path, "--out", tmp_path / "out")
    assert (outcome.exit_code, "is not the file that the driver fingerprinted" in outcome.stderr) == (1, True)
    assert cli("status", tmp_path / "out").exit_code == 1


def derive(cli, releases, command, source, out):
    options = ("--knowledge", releases / "a/knowledge") if command == "diseases" else ()
    return cli(command, source, "--out", out, *options)


TABLES = {"pool": "genes", "impute": "imputed", "diseases": "disease_models"}


@pytest.mark.parametrize(
    ("command", "part"),
    [*((name, "") for name in TABLES), ("impute", "results"), ("diseases", "associations")],
)
def test_what_was_made_from_a_link_to_a_run_goes_with_its_results(releases, tmp_path, cli, command, part):
    real = shutil.copytree(releases / "a-run", tmp_path / "real")
    (tmp_path / "latest").symlink_to(real)
    assert derive(cli, releases, command, tmp_path / "latest" / part, real).exit_code == 0
    assert open_stored_run(real).has(TABLES[command])
    assert analyse(cli, releases / "b", real, "--overwrite").exit_code == 0
    assert not (real / TABLES[command]).exists()


@pytest.mark.parametrize("command", TABLES)
def test_a_run_takes_no_table_made_from_other_results(releases, cli, command):
    before = snapshot(releases / "b-run")
    outcome = derive(cli, releases, command, releases / "a-run", releases / "b-run")
    assert (outcome.exit_code, "holds other results" in outcome.stderr) == (2, True)
    assert snapshot(releases / "b-run") == before


def test_nor_do_other_results_arrive_beside_such_a_table(releases, tmp_path, cli):
    assert cli("pool", releases / "a-run", "--out", tmp_path).exit_code == 0
    assert len(kd.open_run(tmp_path).table("genes"))
    assert "another run's results" in analyse(cli, releases / "b", tmp_path).stderr
    assert analyse(cli, releases / "b", tmp_path, "--overwrite").exit_code == 0
    assert not (tmp_path / "genes").exists()
