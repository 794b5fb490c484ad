"""The package's version, and a digest of its source that tells two commits apart."""

import hashlib
from pathlib import Path

__version__ = "0.3.0"


def source_digest(folder: Path = Path(__file__).parent) -> str:
    """A digest of the source under a folder, whatever its place and its line endings."""
    digest = hashlib.sha256()
    paths = (path for path in folder.rglob("[!.]*") if path.suffix in (".py", ".html", ".js", ".css"))
    for name in sorted(path.relative_to(folder).as_posix() for path in paths):
        digest.update(name.encode() + (folder / name).read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]
