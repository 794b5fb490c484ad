"""Print the end of a command: its strongest findings, whether to trust them, and what to open."""

import pkgutil
from collections.abc import Sequence
from typing import NamedTuple

from kompute_dask.report.commands import command_line, shortened
from kompute_dask.report.wording import printable
from kompute_dask.storage.stored_run import StoredRun

_REPORT = "report.html"
_LINES_AROUND = 4  # a gap before the findings, and after them what to open
# What sums up each table, imported only by a command that wrote it.
_CONCLUDERS = {
    "results": "findings:conclude",
    "false_positives": "resamples:conclude",
    "replication": "replication:conclude",
    "genes": "top_hits:pooled",
    "disease_models": "top_hits:diseases",
    "similar_genes": "top_hits:similar",
    "imputed": "top_hits:imputed",
    "correlation.csv": "top_hits:correlated",
}
_EXPORTED = {"results", "genes", "disease_models", "imputed"}
_REPORTED = {*_CONCLUDERS, "evaluation"}


class Conclusion(NamedTuple):
    findings: Sequence[str] = ()
    trust: Sequence[str] = ()
    gene: str | None = None  # the one to look at first


def ending(run: StoredRun, tables: Sequence[str], room: int | None = None) -> list[str]:
    """The last lines of a command that writes these tables, about the first. `run` has only `room`."""
    written, conclusion = list(filter(run.has, tables)), Conclusion()
    if written and (name := _CONCLUDERS.get(written[0])):
        conclude = pkgutil.resolve_name(f"{__name__}.{name}")
        conclusion = conclude(run, room - _LINES_AROUND) if room else conclude(run)
    where = f"Written to {run.store.url}" + ("." if room else f": {', '.join(written)}")
    found = [*conclusion.findings, *conclusion.trust]
    gaps = [""] * bool(found)
    return [*gaps, *found, *([] if room else gaps), *_next_steps(run, written, conclusion.gene, where)]


def _next_steps(run: StoredRun, written: Sequence[str], gene: str | None, where: str) -> list[str]:
    place, steps = shortened(run.store.url), {}
    if run.has(_REPORT):
        where += f" Open {shortened(run.store.locate(_REPORT))} in a browser."
    elif _REPORTED.intersection(written):
        steps["For a page with plots"] = command_line("report", place)
    if gene:
        steps["For one gene"] = command_line("show", place, "--gene", printable(gene))
    if _EXPORTED.intersection(written):
        steps["For Excel"] = command_line("export", place, "--to", "results.xlsx")
    if "observations" in written:
        knowledge = ["--knowledge", shortened(run.store.locate("knowledge"))] * ("knowledge" in written)
        observations = shortened(run.store.locate("observations"))
        steps["To analyse them"] = command_line("run", observations, *knowledge, "--out", f"{place}-run")
    width = max(map(len, steps), default=0) + 1
    return [where, *(f"  {purpose + ':':<{width}} {command}" for purpose, command in steps.items())]
