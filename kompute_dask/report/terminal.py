"""What `show` prints and draws for a gene."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from kompute_dask.errors import InputError
from kompute_dask.report.gene import Gene
from kompute_dask.report.wording import (
    METHOD_TITLES,
    Row,
    amount,
    doubts,
    joined,
    line_name,
    number,
    p_text,
    parameter_name,
    printable,
)
from kompute_dask.storage.schemas.results import KEY
from kompute_dask.storage.stored_run import StoredRun

_DOUBTED_BELOW = 0.05  # above this there is no finding to doubt
_RESULT_HEADINGS = (
    "",
    "parameter",
    "id",
    "mutants",
    "estimate",
    "se",
    "p_value",
    "q_value",
    "standard_p",
    "windowed_p",
    "notes",
)


def describe(run: StoredRun, gene: Gene) -> Iterator[str]:
    """Measured results by line, then measured scores, then imputed ones, each under its own heading."""
    lines: dict[str, list[Row]] = {}
    for result in gene.results.to_pylist():
        names = ("gene_symbol", "zygosity", "colony_id", "phenotyping_center", "life_stage_name")
        lines.setdefault(joined(*(result[name] for name in names)), []).append(result)
    for line, results in lines.items():
        yield click.style(f"MEASURED: {line}", bold=True)
        yield from _aligned(_RESULT_HEADINGS, [_result_cells(result) for result in results])
    if lines and "calibrated" in run.testing.analyses:
        yield "p_value tests ranks and allows for days and litters, so it need not follow estimate / se.\n"
    scores = gene.scores.to_pylist()
    if measured := [score for score in scores if score["measured"]]:
        measured.sort(key=lambda score: -abs(score["z"]))
        yield click.style("MEASURED: Z-scores, pooled over the gene's lines", bold=True)
        yield from _aligned(
            ("phenotype", "id", "z"), [(*_phenotype(score), number(score["z"], "+.2f")) for score in measured]
        )
    imputed = [score for score in scores if not score["measured"] and score["z"] is not None]
    if imputed:
        yield click.style(
            "IMPUTED: predictions (~) where the gene has no measured Z-score", bold=True, fg="magenta"
        )
        headings = ("", "phenotype", "id", "z", "95% interval", "hit_probability", "info", "notes")
        for text in _aligned(headings, [_imputed_cells(score) for score in imputed]):
            yield click.style(text, fg="magenta", italic=True)
    yield _summary(run, gene, len(measured), len(imputed))


def _summary(run: StoredRun, gene: Gene, measured: int, imputed: int) -> str:
    parts = []
    if len(gene.results):
        made, calls = (
            gene.results["status"].to_pylist().count("ok"),
            sum(gene.results["significant"].to_pylist()),
        )
        parts.append(f"analyses made: {made:,} of {len(gene.results):,}")
        parts.append(f"calls (*) at p < {p_text(run.testing.alpha)}: {calls:,}")
    if len(gene.scores):
        parts.append(f"Z-scores: {measured:,} measured, {imputed:,} imputed")
        if empty := len(gene.scores) - measured - imputed:
            parts[-1] += f", {empty:,} with nothing to go on"
    return f"{printable(gene.name)}: {'; '.join(parts) or 'no analysis fits all of these choices'}."


def _result_cells(result: Row) -> tuple[str, ...]:
    notes = (
        result["status"] != "ok" and result["status"],
        _sex_note(result),
        result["method"] != next(iter(METHOD_TITLES)) and METHOD_TITLES[result["method"]].lower(),
        result["significant"] and result["category"] and f'"{result["category"]}"',
        result["frozen"] and "frozen",
        doubts(result) if _has_finding(result) else "",
    )
    return (
        "*" if result["significant"] else "",
        parameter_name(result),
        result["parameter_stable_id"],
        str(result["n_mutants"]),
        amount(result["estimate"], 3, "+"),
        amount(result["se"], 2),
        *(p_text(result[name]) for name in ("p_value", "q_value", "standard_p", "windowed_p")),
        ", ".join(filter(None, notes)),
    )


def _has_finding(result: Row) -> bool:
    """An effect that shows only without body weight is one too."""
    return result["status"] == "ok" and (
        result["p_value"] < _DOUBTED_BELOW or result["flag_weight_dependent"]
    )


def _sex_note(result: Row) -> str:
    """A call in the one sex that was analysed says nothing of the other."""
    analysed = [sex for sex in ("female", "male") if result[f"n_{sex}_mutants"]]
    if result["status"] == "ok" and len(analysed) == 1:
        return f"only {analysed[0]}s analysed"
    return f"in {result['call_sex']}s" if result["call_sex"] in ("female", "male") else ""


def _phenotype(score: Row) -> tuple[str, str]:
    name = score["parameter_name"] or score["phenotype"]
    identifier = "" if name == score["phenotype"] else score["phenotype"]
    return f"{name} ({score['zygosity']})" if score["zygosity"] else name, identifier


def _imputed_cells(score: Row) -> tuple[str, ...]:
    return (
        "imputed",
        *_phenotype(score),
        "~" + number(score["z"], "+.1f"),
        f"{number(score['lower'], '+.1f')} to {number(score['upper'], '+.1f')}",
        number(score["hit_probability"], ".0%"),
        number(score["info"], ".2f"),
        "little information" if score["status"] == "low_information" else "",
    )


def _aligned(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Plain columns that never wrap or cut a number, so that they can be searched and piped."""
    cells = [[printable(cell, 80) for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip()
    yield ""


def save_plots(run: StoredRun, results: Sequence[Row], folder: Path) -> Iterator[Path]:
    from kompute_dask.report.mice import views_by_series
    from kompute_dask.report.plots.windows import window_plot

    for series, members in views_by_series(run, results):
        for result in members:
            path, image = folder / _file_name(run, result), window_plot(series.analysis(result)).encode("png")
            try:
                folder.mkdir(parents=True, exist_ok=True)
                path.write_bytes(image)
            except OSError as error:
                raise InputError(
                    f"Cannot write {path}: {error.strerror}. Choose another --plots folder."
                ) from None
            yield path


def _file_name(run: StoredRun, result: Row) -> str:
    """Readable and safe on any system. The digest keeps apart analyses, and runs, of like name."""
    parts = (line_name(result), result["parameter_stable_id"], result["zygosity"])
    words = [re.sub(r"[^A-Za-z0-9_]+", "-", part).strip("-")[:40] for part in parts]
    identity = repr([run.store.url, *(result[name] for name in KEY)])
    return "_".join([*filter(None, words), hashlib.sha256(identity.encode()).hexdigest()[:8]]) + ".png"
