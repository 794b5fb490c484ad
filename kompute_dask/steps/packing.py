"""Save and load our dataclasses of arrays under `work/`. Unlike a pickle, such a file runs no code."""

import io
import json
import pkgutil
import threading
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from kompute_dask.storage.store import Store

_HOMES = ("kompute_dask.stats.", "kompute_dask.readers.matrices.", "kompute_dask.steps.scores.")
# NumPy reads each array's header with Python's own parser, which in 3.11 fails if two threads are in it.
_parsing = threading.Lock()


def packed(value: Any) -> bytes:
    """A NumPy archive of the arrays, after a JSON outline of where each belongs. Tuples become lists."""
    arrays: list[np.ndarray] = []

    def outline(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays.append(item)
            return {"array": len(arrays) - 1}
        if isinstance(item, np.generic):
            return item.item()
        if is_dataclass(item):
            name = f"{type(item).__module__}:{type(item).__name__}"
            return {"class": name, "fields": [getattr(item, field.name) for field in fields(item)]}
        raise TypeError(f"Cannot pack {type(item)}")

    text, archive = json.dumps(value, default=outline).encode(), io.BytesIO()
    np.savez(archive, *arrays, outline=np.frombuffer(text, np.uint8))
    return archive.getvalue()


def read_packed(store: Store, path: str) -> Any:
    archive = np.load(io.BytesIO(store.read_bytes(path)))

    def rebuilt(node: dict[str, Any]) -> Any:
        if "array" in node:
            return archive[f"arr_{node['array']}"]
        kind = pkgutil.resolve_name(node["class"]) if node["class"].startswith(_HOMES) else None
        if not (isinstance(kind, type) and is_dataclass(kind) and kind.__module__.startswith(_HOMES)):
            raise TypeError(f"{store.locate(path)} names {node['class']}, which is not ours")
        return kind(*node["fields"])

    with _parsing:
        return json.loads(archive["outline"].tobytes(), object_hook=rebuilt)
