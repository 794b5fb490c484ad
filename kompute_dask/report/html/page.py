"""Render the HTML page from its templates, with a section for each stage that the run has."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jinja2 import Environment, PackageLoader, StrictUndefined

from kompute_dask.interpret.criteria import FDR
from kompute_dask.readers.observations.schema import SET_ASIDE_REASONS
from kompute_dask.report import wording
from kompute_dask.report.figures import fixed
from kompute_dask.report.frames import csv_frame
from kompute_dask.report.html.packing import packed_table, script_json
from kompute_dask.report.html.page_tables import by_preference
from kompute_dask.report.html.side_by_side import replication_tables
from kompute_dask.report.html.tables import Findings
from kompute_dask.report.html.trust import trust_section
from kompute_dask.report.plots.canvas import Plot
from kompute_dask.report.plots.imputation import FEW_CELLS, correlation_plot, pvca_plot, reliability_plot
from kompute_dask.report.power import PLACE, PowerStudy, power_study
from kompute_dask.report.verdict import verdict_on
from kompute_dask.report.wording import counted, printable, readable_names
from kompute_dask.stats.outcomes import STATUS_MEANINGS
from kompute_dask.storage.schemas.diseases import DISEASE_COUNTS
from kompute_dask.storage.schemas.imputation import (
    CORRELATION_FILE,
    EVALUATION,
    IMPUTED,
    IMPUTED_STATUSES,
    PVCA_FILE,
)
from kompute_dask.storage.schemas.series import SeriesCatalog
from kompute_dask.storage.stored_run import StoredRun

SCRIPTS = (
    *("elements", "data", "address", "saving", "matching", "listing", "axes", "mice", "window_plot"),
    *("course_plot", "figure", "profile", "result", "layouts", "gene", "disease", "search", "views"),
)
# The scripts are modules for the linter's sake. The page holds them as one, in the order above.
_MODULE_SYNTAX = re.compile(r"^(import [^;]*;\n|export )", re.MULTILINE)
STYLES = ("report", "drawings")
STRONGEST_PAIRS, MOST_INPUTS = 10, 3
_LONGEST_NOTE = 2000


def render(run: StoredRun, data: dict[str, Any], found: Findings) -> str:
    catalog, power = run.catalog(), power_study(run)
    if power:
        data = data | {"tables": data["tables"] | {"power": packed_table(_power_table(power))}}
    # A small study's correlation serves nothing, since there are too few genes to impute.
    correlation = None if found.is_small else _correlation(run, catalog)
    imputation = _imputation(run)
    unshown = {
        "The controls' correlation is in `correlation.csv`.": not correlation and run.has(CORRELATION_FILE),
        "Nothing was imputed: every score was measured, or there are too few genes to learn from.": (
            not imputation and run.has(IMPUTED.name)
        ),
    }
    script = '"use strict";\n' + "\n".join(_MODULE_SYNTAX.sub("", _asset(f"{name}.js")) for name in SCRIPTS)
    return (
        _templates()
        .get_template("report.html")
        .render(
            found=found,
            power_study=power,
            opens_on_power=power is not None and not found.genes,
            replication=replication_tables(run),
            is_site="edition" in data,
            has_terms="terms" in data["tables"],
            fdr=FDR,
            verdict=verdict_on(run),
            testing=run.testing,
            overview=_overview(run, catalog),
            trust=trust_section(run, readable_names(catalog, "procedure")),
            diseases=_diseases(run) if "models" in data["tables"] else None,
            correlation=correlation,
            imputation=imputation,
            unshown=[reason for reason, applies in unshown.items() if applies],
            data_json=script_json(data),
            style="".join(_asset(f"{name}.css") for name in STYLES),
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
        "counted": counted,
        "name": wording.printable,
        "number": wording.number,
        "p": wording.p_text,
        "image": _image,
    }
    return environment


def _image(figure: Plot) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(figure.encode('svg')).decode()}"


def _overview(run: StoredRun, catalog: SeriesCatalog) -> dict[str, Any]:
    counts, notes = run.recorded("analyse", "counts"), run.recorded("ingest", "notes")
    inputs = {path: path.rsplit("/", 1)[-1] for path in notes.get("files", ())}
    parameters, centres = (
        len(pc.unique(catalog.table[name])) for name in ("parameter_stable_id", "phenotyping_center")
    )

    def shareable(note: str) -> str:
        """A report is passed on, and needs no folder of the machine that made it."""
        for path, name in inputs.items():
            note = note.replace(path, name)
        return printable(
            note.replace(f"{run.store.url}/", "").replace(run.store.url, "The run"), _LONGEST_NOTE
        )

    return {
        "inputs": ", ".join(inputs.values()) if len(inputs) <= MOST_INPUTS else f"{len(inputs):,} files",
        "extent": counted(parameters, "parameter") + f" from {centres} centres" * (centres > 1)
        if parameters
        else "",
        **{kind: list(map(shareable, notes.get(kind, ()))) for kind in ("reading", "warnings")},
        "rows": run.rows,
        "set_aside": [
            (reason, count, SET_ASIDE_REASONS.get(reason, "")) for reason, count in run.rows.set_aside.items()
        ],
        "not_made": [
            (name, count, meaning.replace("`--min-mice`", str(run.testing.min_mice)))
            for status, meaning in STATUS_MEANINGS.items()
            if (name := status.name.lower()) != "ok" and (count := counts.get(f"status_{name}"))
        ],
        "frozen": counts.get("frozen"),
        "resamples": run.recorded("resample", "counts").get("resamples"),
        "settings": {name: value for name, value in run.settings.items() if value not in (None, [], "")},
        "versions": run.content["versions"],
        "skipped": {stage: shareable(reason) for stage, reason in run.content["skipped"].items()},
    }


def _power_table(power: PowerStudy) -> pa.Table:
    rows = power.parameters
    return pa.table(
        {name: pa.array(rows[name], pa.string()) for name in ("parameter_name", *PLACE)}
        | {"resamples": rows["resamples"].to_numpy()}
        | {f"percent_at_{wording.p_text(at)}": fixed(100 * rows[at]) for at in power.overall.index}
    )


def _diseases(run: StoredRun) -> dict[str, Any]:
    counts = by_preference(run.read(DISEASE_COUNTS.name))
    modelled = counts[-1]["modelled_diseases"] if counts[-1]["known_pairs"] else None
    return {"counts": counts, "modelled": modelled, "is_approximate": counts[-1]["approximate"]}


def _correlation(run: StoredRun, catalog: SeriesCatalog) -> dict[str, Any] | None:
    if not run.has(CORRELATION_FILE):
        return None
    matrix = csv_frame(run, CORRELATION_FILE).rename(index=readable_names(catalog, "parameter"))
    has_centres = len(pc.unique(catalog.table["phenotyping_center"])) > 1
    first, second = np.triu_indices(len(matrix), 1)
    values = matrix.to_numpy(float)[first, second]
    strongest = np.argsort(-np.abs(values), stable=True)[:STRONGEST_PAIRS]
    return {
        "size": len(matrix),
        "unknown_pairs": run.recorded("correlate", "counts").get("unknown_pairs"),
        "heat_map": correlation_plot(run),
        "pairs": [
            (matrix.index[first[pair]], matrix.index[second[pair]], values[pair]) for pair in strongest
        ],
        "pvca": pvca_plot(shares) if has_centres and len(shares := csv_frame(run, PVCA_FILE)) else None,
    }


def _imputation(run: StoredRun) -> dict[str, Any] | None:
    evaluation = run.read(EVALUATION.name).to_pandas() if run.has(EVALUATION.name) else None
    if evaluation is None and not run.has(IMPUTED.name):
        return None
    counts = run.recorded("impute", "counts")
    section: dict[str, Any] = {
        "counts": counts,
        "imputed": counts.get("imputed", 0) + counts.get("low_information", 0),
        "method": run.settings.get("method"),
        "statuses": [
            (status, counts[status], meaning)
            for status, meaning in IMPUTED_STATUSES.items()
            if counts.get(status)
        ],
        "accuracy": [],
        "too_few": True,
        "mantel": [],
        "reliability": {},
    }
    if evaluation is not None:
        is_mantel = evaluation["design"] == "mantel"
        scored = evaluation[~is_mantel & (evaluation["cells"] > 0)]
        section["accuracy"] = scored[scored["subset"] == "all"].to_dict("records")
        section["mantel"] = evaluation[is_mantel].dropna(subset="r").to_dict("records")
        telling = set(scored["subset"][scored["cells"] >= FEW_CELLS])
        section["too_few"] = "all" not in telling
        subsets = [subset for subset in ("info", "hit_probability") if subset in telling]
        section["reliability"] = {subset: reliability_plot(run, subset) for subset in subsets}
    return section if section["imputed"] or not section["too_few"] else None
