"""Inputs on web and FTP servers."""

import base64
import gzip
import random
import socket

import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.errors import InputError, RunError
from kompute_dask.readers.tables import InputFile, find_files
from kompute_dask.storage import retry, web
from tests.engine.servers import ftp_site, web_site
from tests.engine.toy import run_toy

CONTENT = random.Random(0).randbytes(600_000)


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def site():
    with web_site(CONTENT) as site:
        yield site


def read(url, **options):
    (file,) = find_files([url])
    with file.open(**options) as stream:
        return stream.read()


@pytest.mark.parametrize("serves_ranges", [True, False])
@pytest.mark.parametrize("seekable", [True, False])
def test_a_download_survives_dropped_connections_and_busy_servers(site, serves_ranges, seekable):
    site.serves_ranges, site.head_faults = serves_ranges, [503] * 4
    site.faults = [429, "drop", 503, 503, 502, 500, "drop", "drop"]
    assert read(f"{site.url}/moved/my mice é.csv", seekable=seekable) == CONTENT
    assert site.faults == site.head_faults == []
    assert (site.sent == len(CONTENT)) == serves_ranges


def test_only_silence_times_out_and_patience_is_renewed_by_progress(site, monkeypatch):
    monkeypatch.setattr(web, "SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 0)
    site.faults = ["stall", "drop", "drop", "drop", "drop"]
    assert read(f"{site.url}/a.csv") == CONTENT
    site.pause, site.requests = 0.06, []
    assert read(f"{site.url}/a.csv") == CONTENT
    assert len(site.requests) == 2


@pytest.mark.parametrize("serves_ranges", [True, False])
@pytest.mark.parametrize("later", [CONTENT[::-1], CONTENT[:1000]], ids=["reordered", "shorter"])
def test_two_editions_are_never_joined(site, serves_ranges, later):
    site.serves_ranges, site.faults = serves_ranges, ["drop", later]
    with pytest.raises(RunError, match="changed while it was read"):
        read(f"{site.url}/a.csv")


def test_gzip_in_transit_is_undone_once(site):
    site.gzips, site.faults = True, ["drop"]
    assert read(f"{site.url}/a.csv") == read(f"{site.url}/a.csv.gz") == CONTENT


@pytest.mark.parametrize(
    ("status", "kind", "message"),
    [
        (404, InputError, "no such file"),
        (403, InputError, "permission denied"),
        (400, InputError, "HTTP 400"),
        (503, RunError, r"not answering \(HTTP 503\)"),
    ],
)
def test_each_refusal_is_named_without_the_credentials(site, monkeypatch, caplog, status, kind, message):
    monkeypatch.setattr(retry, "PATIENCE_SECONDS", 0)
    site.faults, site.head_faults = [status] * 99, [status] * 99
    with pytest.raises(kind, match=message) as refusal:
        read(site.url.replace("://", "://ann:hunter%402@") + "/a.csv?key=hunter2")
    assert site.requests[0]["Authorization"] == "Basic " + base64.b64encode(b"ann:hunter@2").decode()
    assert "hunter" not in f"{refusal.value}{caplog.text}"


def test_an_address_that_is_good_for_get_alone(site):
    site.head_faults = [403]
    assert find_files([f"{site.url}/a.csv?signature=1"])[0].size == len(CONTENT)
    assert site.sent == 1


def test_the_proxy_of_the_environment_is_used(site, monkeypatch):
    with web_site(b"from the proxy") as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert read(f"{site.url}/a.csv") == CONTENT
        monkeypatch.setenv("no_proxy", "")
        assert read(f"{site.url}/a.csv") == b"from the proxy"


@pytest.mark.parametrize("scheme", ["http", "ftp"])
def test_a_misspelt_host_is_refused_at_once(monkeypatch, scheme):
    def unknown(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(InputError, match="no server has that name"):
        find_files([f"{scheme}://localhost/a.csv"])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pub/sex=male").mkdir(parents=True)
    (tmp_path / "pub/a.csv").write_bytes(CONTENT)
    (tmp_path / "pub/sex=male/b.csv.gz").write_bytes(gzip.compress(b"b"))
    return tmp_path


@pytest.mark.parametrize("lacking", [(), ("MLSD", "REST"), ("SIZE", "MDTM")], ids=str)
def test_ftp_files_folders_and_globs(folder, lacking):
    with ftp_site(folder, lacking) as site:
        site.faults = {
            "LIST" if "MLSD" in lacking else "MLSD": [None, None, "425 No channel", None, "hang up"]
        }
        both = [f"{site.url}/pub/a.csv", f"{site.url}/pub/sex=male/b.csv.gz"]
        for source in ("pub", "pub/", "", "p*/*"):
            assert [file.url for file in find_files([f"{site.url}/{source}"])] == both
        assert find_files([f"{site.url}/pub"])[1].partition == (("sex", "male"),)
        assert read(both[1]) == b"b"
        site.faults = {"USER": [None, "421 Too many users"], "RETR": ["hang up", "426 Aborted"]}
        site.faults["RETR"] += [] if "SIZE" in lacking else ["drop", "drop"]
        assert read(both[0]) == CONTENT
        assert not any(site.faults.values())
        assert site.starts[-1] == (0 if lacking else len(CONTENT) * 3 // 4)
        with pytest.raises(InputError, match="no such file"):
            find_files([f"{site.url}/pub/absent.csv"])


def test_ftp_with_a_password_and_as_an_output(folder):
    with ftp_site(folder) as site:
        (file,) = find_files([site.url.replace("://", "://ann:hunter%402@") + "/pub/*.csv"])
        assert file.has_credentials
        assert "hunter" not in file.name
        assert file.fingerprint() == InputFile(str(folder / "pub/a.csv")).fingerprint()
        with pytest.raises(InputError, match="permission denied"):
            find_files([site.url.replace("://", "://ann:wrong@") + "/pub"])
        with pytest.raises(InputError, match="Cannot write to"):
            run_toy(f"{site.url}/out", None)


def test_a_release_on_an_ftp_server_gives_the_results_of_its_copy(tmp_path, client):
    mice = kd.simulate(n_centres=1, n_genes=3, n_controls=60, n_parameters=2, client=client).observations
    mice[::2].to_parquet(tmp_path / "a.parquet")
    mice[1::2].to_csv(tmp_path / "b.csv.gz", index=False)
    with ftp_site(tmp_path) as site:
        site.faults["RETR"] = ["drop", None, None] * 9
        found = kd.correlate(site.url, client=client)
    pd.testing.assert_frame_equal(found, kd.correlate(tmp_path, client=client))
