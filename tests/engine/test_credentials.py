import pytest

from kompute_dask.engine import Step
from kompute_dask.errors import InputError
from kompute_dask.storage.credentials import redact
from tests.engine.toy import run_toy


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://ann:secret@host/a.csv", "https://***@host/a.csv"),
        ("https://secret@host/a.csv", "https://***@host/a.csv"),
        ("s3://KEY:sec/r+e@t@bucket/a.csv", "s3://***@bucket/a.csv"),
        ("https://host/a.csv?X-Amz-Signature=secret&b=1", "https://host/a.csv?***"),
        ("https://ann:secret@host:8080/a.csv?secret", "https://***@host:8080/a.csv?***"),
        ("ftp://ann@lab.org:secret@host:21/a.csv", "ftp://***@host:21/a.csv"),
        ("abfss://box:secret@account/a.csv", "abfss://***@account/a.csv"),
        ("s3://bucket/a.csv?token=secret", "s3://bucket/a.csv?***"),
    ],
)
def test_credentials_are_blanked_wherever_the_url_stands(url, shown):
    assert redact(f"cannot read '{url}' today") == f"cannot read '{shown}' today"
    assert Step("s", {"inputs": [{"name": url}]}, []).plan({}, "s", 1).identity["inputs"] == [{"name": shown}]


@pytest.mark.parametrize(
    "text",
    [
        "s3://bucket/part-?.csv",
        "s3://bucket/p?/k=v/a",
        "http://host:80/a@b",
        "/data/a@b?c=d",
        "why? a=b",
        "abfss://box@account.dfs.core.windows.net/a",
        "sftp://ann@host/a",
        "file://C:/Users/a@b/c",
    ],
)
def test_text_without_credentials_is_left_alone(text):
    assert redact(text) == text


def test_addresses_that_would_carry_credentials_to_workers_are_refused(tmp_path, client):
    scheduler = client.scheduler.address.replace("://", "://ann:secret@")
    for settings in ({"out": "s3://key:secret@bucket/out"}, {"out": tmp_path, "scheduler": scheduler}):
        with pytest.raises(InputError, match="credentials") as refusal:
            run_toy(client=None, **settings)
        assert "secret" not in str(refusal.value)
