"""What Windows does differently, simulated. tests/deploy runs the demo under more of its rules."""

import errno
import ntpath
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from fsspec.implementations import local

from kompute_dask.cli import main
from kompute_dask.readers.tables import InputFile, find_files
from kompute_dask.storage import disk, store
from kompute_dask.storage.store import Store
from tests.engine.toy import run_toy, snapshot


def test_a_file_that_another_process_has_open_is_waited_for(tmp_path, monkeypatch):
    run_toy(tmp_path / "calm", None, numbers=[4, 5])
    refused = set()

    def busy_at_first(change):
        def strict(*paths):
            if (attempt := (change, str(paths[-1]))) not in refused:
                refused.add(attempt)
                raise PermissionError(errno.EACCES, "The file is being used by another process")
            refused.remove(attempt)
            return change(*paths)

        return strict

    monkeypatch.setattr(disk, "SHARING_PAUSES", (0,))
    monkeypatch.delattr(os, "rename")  # which there refuses a target that exists
    for name in ("replace", "remove"):
        monkeypatch.setattr(os, name, busy_at_first(getattr(os, name)))
    run_toy(tmp_path / "busy", None)
    run_toy(tmp_path / "busy", None, numbers=[4, 5], overwrite=True)
    assert snapshot(tmp_path / "busy").keys() == snapshot(tmp_path / "calm").keys()
    assert snapshot(tmp_path / "busy/results") == snapshot(tmp_path / "calm/results")


@pytest.mark.parametrize(
    ("typed", "folder", "for_fsspec"),
    [
        ("C:\\runs\\me@lab\\", "C:\\runs\\me@lab", "C:/runs/me@lab"),
        ("C:/runs/first", "C:\\runs\\first", "C:/runs/first"),
        ("file:///C:/runs/first", "C:\\runs\\first", "C:/runs/first"),
        ("file://C:/runs/first", "C:\\runs\\first", "C:/runs/first"),
        ("\\\\server\\share\\runs", "\\\\server\\share\\runs", "//server/share/runs"),
    ],
)
def test_drives_and_shares_are_local_folders(monkeypatch, typed, folder, for_fsspec):
    windows = SimpleNamespace(**vars(os) | {"path": ntpath, "sep": "\\", "name": "nt"})
    for module in (store, local):
        monkeypatch.setattr(module, "os", windows)
    out = Store.at(typed)
    assert (out.url, out.is_local) == (folder, True)
    assert out._call("a/b.json", lambda fs, path: path) == f"{for_fsspec}/a/b.json"
    file = InputFile(out.locate("mice.v2.CSV.gz"))
    assert (file.suffix, file.compression, file.is_web, file.has_credentials) == (
        ".csv",
        "gzip",
        False,
        False,
    )


def test_a_glob_is_an_invalid_name_and_not_an_absent_file(tmp_path, monkeypatch):
    (tmp_path / "a.csv").touch()
    stat = os.stat

    def strict(path, **options):
        if "*" in str(path):
            raise OSError(errno.EINVAL, "The filename syntax is incorrect")
        return stat(path, **options)

    monkeypatch.setattr(os, "stat", strict)
    assert [file.url for file in find_files([tmp_path / "*.csv"])] == [str(tmp_path / "a.csv")]


def test_the_command_to_resume_is_quoted_for_that_shell(monkeypatch):
    monkeypatch.setattr("kompute_dask.config.shell.sys", SimpleNamespace(platform="win32"))
    assert main._how_to_resume(["run", "C:\\my mice", "D:\\out"], ["kompute-dask"]).endswith(
        'run "C:\\my mice" D:\\out'
    )


def test_a_letter_that_the_console_lacks_does_not_fail_a_finished_run(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONIOENCODING": "cp1252"}
    options = [
        "--n-centres=1",
        "--n-genes=1",
        "--n-controls=24",
        "--n-parameters=1",
        "--out",
        tmp_path / "Tgfβ",
    ]
    printed = subprocess.check_output(
        [sys.executable, "-m", "kompute_dask", "simulate", *options], env=environment
    )
    assert b"Tgf\\u03b2" in printed
