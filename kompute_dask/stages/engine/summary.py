"""The content of `manifest.json`, drawn from the ledger."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

from kompute_dask.io.ledger import StageRecord
from kompute_dask.io.manifest import FORMAT_VERSION, PRODUCT, RowCounts
from kompute_dask.version import __version__

PACKAGES = ("dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "scipy")
INPUT_STAGE = "ingest"


def manifest_content(records: Sequence[StageRecord], skipped: Mapping[str, str]) -> dict[str, Any]:
    stages = {record.plan.name: _describe(record) for record in records}
    # The top level speaks of the run's input: the observations, where it has any.
    leading = sorted(stages, key=lambda name: name != INPUT_STAGE)

    def first(key: str, default: Any) -> Any:
        return next((stages[name][key] for name in leading if stages[name].get(key)), default)

    return {
        "product": PRODUCT,
        "format_version": FORMAT_VERSION,
        "versions": {
            PRODUCT: __version__,
            "python": platform.python_version(),
            **{package: metadata.version(package) for package in PACKAGES},
        },
        "settings": {
            key: value for name in reversed(leading) for key, value in stages[name]["settings"].items()
        },
        "inputs": first("inputs", []),
        "rows": first("rows", asdict(RowCounts(0, 0))),
        "skipped": {name: reason for name, reason in skipped.items() if name not in stages},
        "stages": stages,
    }


def _describe(record: StageRecord) -> dict[str, Any]:
    plan, receipts, rows = record.plan, record.receipts, record.rows
    return {
        "digest": plan.digest,
        "settings": plan.identity.get("settings", {}),
        "inputs": plan.identity.get("inputs", []),
        "after": plan.after,
        "units": len(plan.units),
        "counts": dict(record.counts),
        **({"rows": asdict(rows)} if rows else {}),
        "notes": plan.notes,
        "seconds": round(plan.seconds, 1),
        "cpu_seconds": round(sum(receipt.cpu_seconds for receipt in receipts), 2),
        "peak_memory_bytes": max((receipt.peak_memory for receipt in receipts), default=0),
        "retries": plan.retries + sum(receipt.retries for receipt in receipts),
        "files": {path: asdict(checksum) for path, checksum in record.files.items()},
    }
