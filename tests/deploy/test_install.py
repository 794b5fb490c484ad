"""The demo from a wheel and from a git URL, each in a new environment. Needs a package index."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.cluster.processes import CHECKOUT
from tests.cluster.testbed import UNSHARE, can_hide_folders

UV = [sys.executable, "-m", "uv", "--quiet"]
SOURCES = ("pyproject.toml", "README.md", ".gitignore")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(CHECKOUT / "kompute_dask", folder / "kompute_dask", ignore=lambda *_: ["__pycache__"])
    for name in SOURCES:
        shutil.copy(CHECKOUT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for action in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Test"]):
        call(*git, *action)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    call(*UV, "build", "--wheel", "--out-dir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture
def venv(tmp_path_factory):
    """New for each test, but always at one path, by which numba finds the kernels that it has compiled."""
    folder = tmp_path_factory.getbasetemp() / "venv"
    call(*UV, "venv", "--python", sys.executable, folder)
    yield folder
    shutil.rmtree(folder)


def pip(venv, *arguments):
    call(*UV, "pip", *arguments, "--python", venv)


def assert_demo_runs(venv, folder, wrapper=()):
    environment = {"PATH": f"{venv}/bin{os.pathsep}{os.defpath}", "HOME": str(venv.parent / "home")}

    def there(*command):
        return call(*wrapper, *command, cwd=folder, env=environment)

    assert there("python", "-c", "import kompute_dask; print(kompute_dask.__file__)").startswith(str(venv))
    there("kompute-dask", "simulate", "--out", "demo-output/release", "--workers", 1)
    there("kompute-dask", "run", "--config", CHECKOUT / "jobs/demo.toml", "--workers", 1)
    assert there("kompute-dask", "status", "demo-output/run").endswith("Complete.\n")
    assert "Sim1" in (folder / "demo-output/run/report.html").read_text()


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = {str(path.relative_to(source)) for path in source.glob("kompute_dask/**/*") if path.is_file()}
    assert "kompute_dask/report/html/assets/report.css" in files
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == files


def test_the_wheel_runs_read_only_on_the_images_pinned_packages(wheel, venv, tmp_path):
    pip(
        venv,
        "install",
        "--no-deps",
        "--only-binary",
        ":all:",
        "-r",
        CHECKOUT / "deploy/requirements.txt",
        wheel,
    )
    pip(venv, "check")
    (package,) = venv.glob("lib/*/site-packages/kompute_dask")
    if can_hide_folders():
        wrapper = [*UNSHARE, "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', package]
    elif os.geteuid() == 0:
        pytest.skip("only a mount keeps root from writing, and that needs user namespaces")
    else:
        wrapper = ["sh", "-c", 'chmod -R a-w "$0"; "$@"; ended=$?; chmod -R u+w "$0"; exit $ended', package]
    assert_demo_runs(venv, tmp_path, wrapper)
    assert list(package.rglob("__pycache__")) == []


def test_a_git_url_installs_all_that_the_demo_needs(source, venv, tmp_path):
    pip(venv, "install", f"git+{source.as_uri()}")
    assert_demo_runs(venv, tmp_path)
