import json
import shutil

import pandas as pd
import pytest

from kompute_dask.engine import plan
from kompute_dask.errors import InputError
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import RowCounts, open_stored_run
from tests.engine import toy
from tests.engine.toy import run_toy, snapshot

PART = "results/part-00001.parquet"


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return f"{request.getfixturevalue('s3_bucket')}/out" if request.param == "s3" else str(tmp_path / "out")


def values(out):
    run = open_stored_run(out)
    return [run.store.read_table(part)["value"][0].as_py() for part in run.parts("results")]


def test_a_run_writes_its_tables_and_manifest_and_leaves_no_temporary_files(out, client):
    assert len(run_toy(out, client)) == 7
    manifest = open_stored_run(out)
    assert values(out) == [1, 4, 9]
    assert manifest.rows == RowCounts(9, 6, {"odd": 3})
    assert manifest.settings == {"scale": 1}
    assert manifest.stages["publish"]["counts"] == {"total": 14}
    assert manifest.stages["publish"]["peak_memory_bytes"] > 1e7
    assert set(manifest.store.listing("")) == {"ledger", "manifest.json", "remark.txt", "results"}


def test_a_rerun_does_nothing_and_needs_no_cluster(tmp_path, client):
    run_toy(tmp_path, client)
    before = snapshot(tmp_path)
    assert run_toy(tmp_path, None, scheduler="unusable://") == []
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("damage", [lambda data: data[:50], lambda data: data[::-1], None])
def test_only_a_damaged_part_is_redone(out, client, damage):
    run_toy(out, client)
    store = Store.at(out)
    whole = store.read_bytes(PART)
    store.write_bytes(PART, damage(whole)) if damage else store.remove([PART])
    assert run_toy(out, client) == ["publish part-00001", "square part-00001"]
    assert store.read_bytes(PART) == whole
    assert store.listing("work") == {}


@pytest.mark.parametrize(
    "path", ["manifest.json", "ledger/plans/publish.json", "ledger/receipts/publish/part-00001.json"]
)
def test_damaged_bookkeeping_is_repaired(tmp_path, client, path):
    run_toy(tmp_path, client)
    (tmp_path / path).write_text('{"cut')
    assert "publish part-00000" not in run_toy(tmp_path, client)
    assert values(tmp_path) == [1, 4, 9]


def test_the_same_command_recovers_from_a_deleted_ledger(tmp_path, client):
    run_toy(tmp_path, client)
    shutil.rmtree(tmp_path / "ledger")
    run_toy(tmp_path, client)
    assert values(tmp_path) == [1, 4, 9]


def test_reading_a_truncated_table_is_refused(tmp_path, client):
    run_toy(tmp_path, client)
    (tmp_path / PART).write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"part-00001\.parquet is missing or damaged"):
        values(tmp_path)


@pytest.mark.parametrize(
    ("change", "named"), [({"scale": 2}, "scale was 1, now 2"), ({"numbers": (5,)}, "the inputs differ")]
)
def test_another_identity_is_refused_by_name(tmp_path, client, change, named):
    run_toy(tmp_path, client)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=f"{named}.*--overwrite"):
        run_toy(tmp_path, client, **change)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("change", "expected"), [({"scale": 2}, [2, 8, 18]), ({"numbers": (5,)}, [25])])
def test_overwrite_replaces_our_files_and_what_was_built_on_them(out, client, change, expected):
    run_toy(out, client)
    store = Store.at(out)
    store.write_bytes("results/_notes.txt", b"mine")
    run_toy(out, client, overwrite=True, with_remark=False, **change)
    assert values(out) == expected
    assert len(store.listing("results")) == len(expected) + 1
    assert store.read_bytes("results/_notes.txt") == b"mine"
    assert set(store.listing("")) == {"ledger", "manifest.json", "results"}
    assert run_toy(out, client, overwrite=True, with_remark=False, **change) == []


def test_bad_input_found_late_leaves_earlier_results_whole(tmp_path, client):
    run_toy(tmp_path, client)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match="negative"):
        run_toy(tmp_path, client, numbers=(*range(20), -1), overwrite=True)
    assert snapshot(tmp_path) == before


def test_mended_input_needs_no_overwrite(tmp_path, client):
    with pytest.raises(InputError):
        run_toy(tmp_path, client, numbers=(1, -2))
    run_toy(tmp_path, client, numbers=(1, 2))
    assert pd.read_parquet(tmp_path / "results")["value"].tolist() == [1, 4]


@pytest.mark.parametrize("name", ["remark.txt", "manifest.json", PART])
def test_foreign_files_are_never_overwritten(tmp_path, client, name):
    Store.at(tmp_path).write_bytes(name, b"mine")
    for _ in range(2):
        with pytest.raises(InputError, match="Move it"):
            run_toy(tmp_path, client, overwrite=True)
    assert (tmp_path / name).read_bytes() == b"mine"


def test_a_newer_format_is_refused(tmp_path, client):
    run_toy(tmp_path, client)
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    for action in (lambda: open_stored_run(tmp_path), lambda: run_toy(tmp_path, client, overwrite=True)):
        with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
            action()


def test_what_an_overwrite_removes_is_named(tmp_path, client, caplog):
    run_toy(tmp_path, client)
    assert "Removed" not in caplog.text
    run_toy(tmp_path, client, scale=2, with_remark=False, overwrite=True)
    assert "was replaced: remark." in caplog.text


def test_a_file_of_the_users_among_a_tables_parts_is_kept_and_named(out, client, caplog):
    store = Store.at(out)
    for path in ("results/notes.txt", "results/_ignored_by_readers", "elsewhere.txt"):
        store.write_bytes(path, b"mine")
    run_toy(out, client)
    (warning,) = (message for message in caplog.messages if "is not ours" in message)
    assert "results/notes.txt" in warning
    assert store.read_bytes("results/notes.txt") == b"mine"


def test_another_version_resumes_and_only_a_stage_with_a_new_revision_is_redone(
    tmp_path, client, monkeypatch
):
    run_toy(tmp_path, client, with_remark=False)
    first_version = plan.__version__
    monkeypatch.setattr(plan, "__version__", "99")
    assert run_toy(tmp_path, client) == ["remark"]
    versions = {name: step["version"] for name, step in open_stored_run(tmp_path).stages.items()}
    assert versions == {"square": first_version, "publish": first_version, "remark": "99"}
    with pytest.raises(InputError, match=f"publish: its method was that of kompute-dask {first_version}"):
        run_toy(tmp_path, client, revision=2)
    assert len(run_toy(tmp_path, client, revision=2, overwrite=True)) == 7


def test_a_new_setting_at_its_default_changes_no_identity(tmp_path, client, monkeypatch):
    class Wider(toy.Scale):
        offset: int = 0

    run_toy(tmp_path, client)
    monkeypatch.setattr(toy, "Scale", Wider)
    assert run_toy(tmp_path, client) == []


def test_what_only_the_manifest_names_is_still_ours(tmp_path, client):
    run_toy(tmp_path, client)
    shutil.rmtree(tmp_path / "ledger")
    (tmp_path / PART).write_bytes(b"torn")
    with pytest.raises(InputError, match="scale was 1, now 2"):
        run_toy(tmp_path, client, scale=2)
    run_toy(tmp_path, client)
    assert values(tmp_path) == [1, 4, 9]
    shutil.rmtree(tmp_path / "ledger")
    run_toy(tmp_path, client, numbers=[5], overwrite=True)
    assert pd.read_parquet(tmp_path / "results")["value"].tolist() == [25]
