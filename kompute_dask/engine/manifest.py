"""Build `manifest.json`, the list of a run's finished steps and their files."""

import functools
import platform
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from typing import Any

from kompute_dask.storage.formats import FORMAT_VERSION
from kompute_dask.storage.ledger import Plan, StepRecord
from kompute_dask.storage.stored_run import PRODUCT, RowCounts
from kompute_dask.version import __version__

PACKAGES = ("dask", "distributed", "numba", "numpy", "pandas", "pyarrow", "scipy")
INPUT_STAGE = "ingest"
_ORIGIN = ("stage", "revision", "version", "ends_stage", "digest", "after", "notes")


def manifest_content(steps: Mapping[str, Mapping[str, Any]], skipped: Mapping[str, str]) -> dict[str, Any]:
    # The top level speaks of the run's input: the observations, where it has any.
    of_input = [name for name in reversed(list(steps)) if steps[name]["stage"] == INPUT_STAGE]
    others = (name for name in steps if name not in of_input)
    leading = [*of_input, *sorted(others, key=lambda name: not steps[name]["ends_stage"])]
    stages = {step["stage"] for step in steps.values()}

    def first(key: str, default: Any) -> Any:
        return next((steps[name][key] for name in leading if steps[name].get(key)), default)

    return {
        "product": PRODUCT,
        "format_version": FORMAT_VERSION,
        "versions": dict(_versions()),
        "settings": {
            key: value for name in reversed(leading) for key, value in steps[name]["settings"].items()
        },
        "inputs": first("inputs", []),
        "rows": first("rows", asdict(RowCounts(0, 0))),
        "skipped": {name: reason for name, reason in skipped.items() if name not in stages},
        "stages": steps,
    }


@functools.cache
def _versions() -> dict[str, str]:
    packages = {package: metadata.version(package) for package in PACKAGES}
    return {PRODUCT: __version__, "python": platform.python_version(), **packages}


def manifest_entry(record: StepRecord) -> dict[str, Any]:
    plan, receipts, rows = record.plan, record.receipts, record.rows
    return {
        **{key: getattr(plan, key) for key in _ORIGIN},
        "settings": plan.identity.get("settings", {}),
        "inputs": plan.identity.get("inputs", []),
        "units": len(plan.units),
        "counts": dict(record.counts),
        **({"rows": asdict(rows)} if rows else {}),
        "seconds": round(plan.seconds, 1),
        "cpu_seconds": round(sum(receipt.cpu_seconds for receipt in receipts), 2),
        "peak_memory_bytes": max((receipt.peak_memory for receipt in receipts), default=0),
        "retries": plan.retries + sum(receipt.retries for receipt in receipts),
        "files": {path: asdict(checksum) for path, checksum in record.files.items()},
    }


def plan_from_entry(name: str, entry: Mapping[str, Any]) -> Plan:
    """What the manifest tells of a plan that the ledger has lost: all but its units."""
    identity = {"settings": entry["settings"], "inputs": entry["inputs"]}
    return Plan(name, identity=identity, units=[], finished=True, **{key: entry[key] for key in _ORIGIN})
