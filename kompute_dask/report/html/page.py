"""Gathering a run's sections, whichever it has, into the page."""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined

from kompute_dask.readers.observations.schema import SET_ASIDE_REASONS
from kompute_dask.report import wording
from kompute_dask.report.finished import FinishedRun
from kompute_dask.report.html import listings, viewer
from kompute_dask.report.html.packing import script_json
from kompute_dask.report.html.trust import trust_section
from kompute_dask.report.plots.canvas import Plot
from kompute_dask.report.plots.imputation import FEW_CELLS
from kompute_dask.report.wording import readable_names
from kompute_dask.stats.outcomes import STATUS_MEANINGS
from kompute_dask.storage.schemas.imputation import (
    CORRELATION_FILE,
    EVALUATION,
    IMPUTED,
    IMPUTED_STATUSES,
    PVCA_FILE,
)
from kompute_dask.storage.schemas.results import ASSOCIATIONS
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.stored_run import StoredRun

SCRIPTS = ("page.js", "window_plot.js", "table.js", "listings.js")
STRONGEST_PAIRS, MOST_INPUTS = 10, 3


def render(manifest: StoredRun) -> str:
    run, catalog = FinishedRun(manifest), manifest.catalog()
    parameters = readable_names(catalog, "parameter")
    data = _listings(manifest, parameters)
    script = "\n".join(_asset(name) for name in SCRIPTS)
    return (
        _templates()
        .get_template("report.html")
        .render(
            verdict=run.verdict(),
            testing=dict(manifest.testing),
            overview=_overview(manifest, catalog),
            trust=trust_section(run, readable_names(catalog, "procedure")),
            call_counts=manifest.recorded("analyse", "counts"),
            correlation=_correlation(run, parameters),
            imputation=_imputation(run),
            data=data,
            data_json=script_json(data),
            style=_asset("report.css"),
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath("assets", name).read_text(encoding="utf-8")


def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "thousands": "{:,.0f}".format,
        "name": wording.printable,
        "number": wording.number,
        "p": wording.p_text,
        "image": _image,
    }
    return environment


def _image(figure: Plot, form: str = "svg") -> str:
    kind = "svg+xml" if form == "svg" else form
    return f"data:image/{kind};base64,{base64.b64encode(figure.encode(form)).decode()}"


def _listings(run: StoredRun, parameters: Mapping[str, str]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    if run.has(ASSOCIATIONS.name):
        calls, changes = listings.calls(run), listings.changes(run)
        mice = viewer.collect(run, calls.rows, changes.rows)
        data |= {
            "calls": listings.calls_table(calls, mice.plots),
            "changes": listings.changes_table(changes, mice.plots),
            "places": mice.places,
            "series": mice.series,
        }
    if run.has(IMPUTED.name):
        data["hits"] = listings.hits_table(listings.hits(run), parameters)
    return data


def _overview(run: StoredRun, catalog: SeriesCatalog) -> dict[str, Any]:
    counts = run.recorded("analyse", "counts")
    inputs = [name.rsplit("/", 1)[-1] for name in run.recorded("ingest", "notes").get("files", ())]
    return {
        "inputs": ", ".join(inputs) if len(inputs) <= MOST_INPUTS else f"{len(inputs):,} files",
        "rows": run.rows,
        "reasons": SET_ASIDE_REASONS,
        "series": len(catalog),
        "centres": len(pc.unique(catalog.table["phenotyping_center"])),
        "parameters": len(pc.unique(catalog.table["parameter_stable_id"])),
        "counts": counts,
        "statuses": [
            (status.name.lower(), count, meaning)
            for status, meaning in STATUS_MEANINGS.items()
            if (count := counts.get(f"status_{status.name.lower()}"))
        ],
        "resamples": run.recorded("resample", "counts").get("resamples"),
        "settings": {name: value for name, value in run.settings.items() if value not in (None, [], "")},
        "versions": run.content["versions"],
        "skipped": run.content["skipped"],
    }


def _correlation(run: FinishedRun, names: Mapping[str, str]) -> dict[str, Any] | None:
    if not run.manifest.has(CORRELATION_FILE):
        return None
    matrix = run.correlation.rename(index=names)
    first, second = np.triu_indices(len(matrix), 1)
    values = matrix.to_numpy(float)[first, second]
    strongest = np.argsort(-np.abs(values), stable=True)[:STRONGEST_PAIRS]
    return {
        "size": len(matrix),
        "unknown_pairs": run.manifest.recorded("correlate", "counts").get("unknown_pairs"),
        "heat_map": run.plot_correlation(),
        "pairs": [
            (matrix.index[first[pair]], matrix.index[second[pair]], values[pair]) for pair in strongest
        ],
        "pvca": run.plot_pvca() if run.manifest.has(PVCA_FILE) and len(run.pvca) else None,
    }


def _imputation(run: FinishedRun) -> dict[str, Any] | None:
    evaluation = run.evaluation if run.manifest.has(EVALUATION.name) else None
    if evaluation is None and not run.manifest.has(IMPUTED.name):
        return None
    counts = run.manifest.recorded("impute", "counts")
    section: dict[str, Any] = {
        "counts": counts,
        "method": run.manifest.settings.get("method"),
        "statuses": [
            (status, counts[status], meaning)
            for status, meaning in IMPUTED_STATUSES.items()
            if counts.get(status)
        ],
        "accuracy": [],
        "too_few": False,
        "mantel": [],
        "reliability": {},
    }
    if evaluation is not None:
        is_mantel = evaluation["design"] == "mantel"
        scored = evaluation[~is_mantel & (evaluation["cells"] > 0)]
        section["accuracy"] = scored[scored["subset"] == "all"].to_dict("records")
        section["mantel"] = evaluation[is_mantel].dropna(subset="r").to_dict("records")
        telling = set(scored["subset"][scored["cells"] >= FEW_CELLS])
        section["too_few"] = bool(section["accuracy"]) and "all" not in telling
        subsets = [subset for subset in ("info", "hit_probability") if subset in telling]
        section["reliability"] = {subset: run.plot_reliability(subset) for subset in subsets}
    return section
