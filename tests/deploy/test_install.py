"""The demo from a wheel on the newest packages, and from a git URL on the oldest. Needs a package index."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.version import Version

from tests.cluster.processes import CHECKOUT
from tests.cluster.testbed import UNSHARE, can_hide_folders

UV = [sys.executable, "-m", "uv", "--quiet"]
SOURCES = ("pyproject.toml", "README.md", ".gitignore")
HERE = CHECKOUT / "tests/deploy"
COMPARISONS_WITH_R = (
    "analysis/test_references.py",
    "exact/test_published.py",
    "correlation/test_statistics.py",
    "correlation/test_correlate.py",
    "imputation/test_impute.py",
)


def call(*command, **options):
    encoding = options.get("env", {}).get("PYTHONIOENCODING", "utf-8")
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding=encoding, check=False, **options
    )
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
def venv(tmp_path):
    call(*UV, "venv", "--python", sys.executable, tmp_path / "venv")
    yield tmp_path / "venv"
    shutil.rmtree(tmp_path / "venv")


def pip(venv, *arguments):
    return call(*UV, "pip", *arguments, "--python", venv)


def shell(venv, wrapper=(), **variables):
    """Runs commands in that environment alone, in the folder that holds it."""
    environment = {"PATH": f"{venv}/bin{os.pathsep}{os.defpath}", "HOME": venv.parent / "home", **variables}
    return lambda *command: call(*wrapper, *command, cwd=venv.parent, env=environment)


def assert_demo_runs(venv, there):
    assert there("python", "-c", "import kompute_dask; print(kompute_dask.__file__)").startswith(str(venv))
    there("kompute-dask", "simulate", "--out", "demo-output/release")
    there("kompute-dask", "run", "--config", CHECKOUT / "jobs/demo.toml", "--workers", 1)
    assert there("kompute-dask", "status", "demo-output/run").endswith("Complete.\n")
    assert "Sim1" in (venv.parent / "demo-output/run/report.html").read_text()


def read_only(folder):
    if can_hide_folders():
        return [*UNSHARE, "sh", "-c", 'mount --bind -o ro "$0" "$0" && exec "$@"', folder]
    if os.geteuid() == 0:
        pytest.skip("only a mount keeps root from writing, and that needs user namespaces")
    return ["sh", "-c", 'chmod -R a-w "$0"; "$@"; ended=$?; chmod -R u+w "$0"; exit $ended', folder]


def test_the_wheel_holds_every_file_of_the_package(source, wheel):
    files = {str(path.relative_to(source)) for path in source.glob("kompute_dask/**/*") if path.is_file()}
    assert "kompute_dask/report/html/assets/report.css" in files
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == files


def resolved(source, platform, *options):
    target = ("--python-platform", platform, "--python-version", "3.11", "--no-header", "--no-annotate")
    return call(sys.executable, "-m", "uv", "pip", "compile", source / "pyproject.toml", *target, *options)


def test_an_intel_mac_is_given_only_packages_that_have_wheels(source):
    platform = "x86_64-apple-darwin"
    assert resolved(source, platform) == resolved(source, platform, "--only-binary", ":all:")


def test_glibc_2_17_has_wheels_of_everything(source):
    """No marker tells the version of glibc, so there the installer has to be told to prefer them."""
    assert "numba==" in resolved(source, "x86_64-manylinux2014", "--only-binary", ":all:")


def test_after_the_images_steps_a_read_only_install_compiles_nothing(source, wheel, venv):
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
    (step,) = re.findall(r"^RUN (kompute-dask compile.*)", (CHECKOUT / "deploy/Dockerfile").read_text(), re.M)
    variables = {"NUMBA_CACHE_DIR": venv / "kernels", "PYTHONPATH": HERE / "compile_witness"}
    compiled = venv.parent / "compiled.txt"
    shell(venv, **variables)(*step.split())
    texts = "".join(path.read_text() for path in source.glob("kompute_dask/**/*.py"))
    declared = set(re.findall(r"^@kernel\ndef (\w+)", texts, re.M))
    assert declared
    assert declared - set(compiled.read_text().split()) == set(), "stages/warm_ups.py never reaches these"

    compiled.unlink()
    assert_demo_runs(venv, shell(venv, read_only(venv), **variables))
    assert compiled.read_text() == ""


def test_the_lowest_versions_run_the_demo_under_the_rules_of_windows_and_agree_with_r(source, venv):
    lowest = venv.parent / "lowest.txt"
    wheels = ("--only-binary", ":all:")
    pip(venv, "compile", source / "pyproject.toml", "--resolution", "lowest-direct", *wheels, "-o", lowest)
    pip(venv, "install", "-r", lowest, f"git+{source.as_uri()}", "pytest", "hypothesis")
    if sys.version_info < (3, 12):  # Later Pythons have no wheels of some.
        pins = dict(re.findall(r"^([\w-]+)==(\S+)", lowest.read_text(), re.M))
        needs = tomllib.loads((source / "pyproject.toml").read_text())["project"]["dependencies"]
        floors = dict(re.match(r"([\w-]+).*>=([\d.]+)", need).groups() for need in needs if ">=" in need)
        assert {name: Version(pins[name]) for name in floors} == {n: Version(v) for n, v in floors.items()}

    windows = {
        "PYTHONPATH": HERE / "like_windows",
        "PYTHONIOENCODING": "cp1252",
        "PYTHONWARNDEFAULTENCODING": "1",
    }
    assert_demo_runs(venv, shell(venv, **windows))

    data = os.environ.get("KOMPUTE_DASK_TEST_DATA", CHECKOUT.parent / "shared/data")
    comparisons = [CHECKOUT / "tests" / name for name in COMPARISONS_WITH_R]
    there = shell(venv, KOMPUTE_DASK_TEST_DATA=os.path.abspath(data), PYTHONDONTWRITEBYTECODE="1")
    summary = there("pytest", "-q", "-p", "no:cacheprovider", "-m", "real_data", *comparisons).splitlines()[
        -1
    ]
    if "passed" not in summary:
        pytest.skip("the demo ran, but the comparisons need the real test data")
