"""Store a small simulated run in today's format, as tests/format/version-N.zip.

Usage: python -m tests.format.store_run

Run it once for each format version. Never replace a released archive: later versions must open it.
"""

import contextlib
import shlex
import tempfile
import zipfile
from pathlib import Path

from kompute_dask.cli.main import execute
from kompute_dask.storage.formats import FORMAT_VERSION

SIMULATE = shlex.split(
    "simulate --out release --n-centres 1 --n-genes 30 --n-controls 100 --n-parameters 4 "
    "--n-categorical 1 --n-hearing 1 --n-time-series 1 --effect-share 0.2"
)
RUN = shlex.split("run release/observations --out run --repeats 1")
KNOWLEDGE = ["--knowledge", "release/knowledge"]


def archive(version: int) -> Path:
    return Path(__file__).resolve().with_name(f"version-{version}.zip")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for command in (SIMULATE, RUN + KNOWLEDGE):
            if status := execute([*command, "--workers", "1"]):
                raise SystemExit(status)
        paths = [
            *Path("release/observations").iterdir(),
            *Path("release/knowledge").iterdir(),
            *Path("run").rglob("*"),
        ]
        with zipfile.ZipFile(archive(FORMAT_VERSION), "w") as stored:
            for path in sorted(filter(Path.is_file, paths)):
                # The manifest and the plans say where the input lay, and have no checksum to spoil.
                content = path.read_bytes()
                if path.suffix == ".json":
                    content = content.replace(f"{Path.cwd()}/".encode(), b"")
                stored.writestr(zipfile.ZipInfo(str(path)), content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
