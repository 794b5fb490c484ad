"""Print a gene's results and save its plots, for `show`."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import click
import pyarrow as pa

from kompute_dask.analyses import ANALYSES, IMPC_ANALYSES
from kompute_dask.errors import InputError
from kompute_dask.interpret.answers import FINDINGS, Answer
from kompute_dask.interpret.criteria import SUGGESTIVE_P, Criteria
from kompute_dask.interpret.disputes import impc_only_calls
from kompute_dask.methods import METHODS
from kompute_dask.report import effects, listings
from kompute_dask.report.answer import answer
from kompute_dask.report.commands import command_line, shortened
from kompute_dask.report.disputes import impc_effect, why_no_call
from kompute_dask.report.gene import Gene
from kompute_dask.report.plots.drawers import Mapper, image
from kompute_dask.report.typesetting import aligned, listed
from kompute_dask.report.wording import (
    ANSWERS,
    METHOD_TITLES,
    WHY_NOT_TESTED,
    Row,
    flag_words,
    joined,
    line_name,
    number,
    p_text,
    parameter_name,
    printable,
)
from kompute_dask.storage.schemas.results import GENES, KEY
from kompute_dask.storage.store import Store
from kompute_dask.storage.stored_run import StoredRun

MOST_OTHER_DISEASES = 5
_SECONDS_UNCOMPILED = 60
_LINE = ("gene_symbol", "zygosity", "colony_id", "phenotyping_center", "life_stage_name")
_P_VALUES = ("p_value", "q_value", *(ANALYSES[name].p_column for name in IMPC_ANALYSES))


def describe(run: StoredRun, gene: Gene) -> Iterator[str]:
    """What was measured, then what follows from it, then what is only predicted; and last the answer."""
    results = gene.results.to_pylist()
    tested = [result for result in results if result["status"] == "ok"]
    of_mice = [result for result in tested if METHODS[result["method"]].has_mice]
    yield from _section(
        "VIABILITY AND FERTILITY", _verdicts([row for row in tested if not METHODS[row["method"]].has_mice])
    )
    lines: dict[str, list[Row]] = {}
    for result in of_mice:
        lines.setdefault(joined(*(result[name] for name in _LINE)), []).append(result)
    for line, own in lines.items():
        yield from _section(f"MEASURED: {line}", _results(own))
    yield from _section("CALLED ONLY BY THE IMPC'S ANALYSES", _impc_calls(gene.results, Criteria.of(run)))
    untested = [row for row in results if row["status"] != "ok"]
    called = [
        ("*", parameter_name(row), _line(row), row["impc_terms"] or "")
        for row in untested
        if row["significant"]
    ]
    yield from _section(
        "CALLED BY THE IMPC'S RULES ALONE", aligned(("", "parameter", "line", "asserted"), called)
    )
    yield from _section("COULD NOT BE TESTED", _untested([row for row in untested if not row["significant"]]))
    yield from _section("POOLED over the gene's lines", _pooled(run, gene, of_mice))
    yield from _section(
        "DISEASE MODELS: how much of a disease the best line shows, from 0 to 100", _diseases(gene)
    )
    scores = gene.scores.to_pylist()
    measured = sorted((score for score in scores if score["measured"]), key=lambda score: -abs(score["z"]))
    if not results:
        cells = [
            (*listings.phenotype(row), row["zygosity"] or "", number(row["z"], "+.2f")) for row in measured
        ]
        yield from _section("MEASURED: Z-scores", aligned(("phenotype", "id", "zygosity", "z"), cells))
    imputed = [score for score in scores if not score["measured"] and score["z"] is not None]
    for text in _section(
        "IMPUTED: predictions (~) of Z-scores that were not measured", listings.imputed(imputed)
    ):
        yield click.style(text, fg="magenta", italic=True)
    yield from answer(run, gene, results)


def _section(title: str, lines: Sequence[str]) -> list[str]:
    return [click.style(title, bold=True), *lines, ""] if lines else []


def _line(result: Row) -> str:
    return joined(*(result[name] for name in _LINE[1:]))


def _verdicts(results: Sequence[Row]) -> list[str]:
    def pups(result: Row) -> str:
        if result["mutant_mean"] is None:
            return ""
        counts = f"{result['n_mutants']:,} of {result['n_mutants'] + result['n_controls']:,} pups"
        return counts + (f", {result['control_mean']:.0%} expected" if result["control_mean"] else "")

    cells = [
        (
            "*" if result["significant"] else "",
            METHOD_TITLES[result["method"]],
            _line(result),
            effects.finding(result),
            pups(result),
            "" if result["p_value"] is None else p_text(result["p_value"]),
        )
        for result in results
    ]
    return aligned(("", "", "line", "verdict", "homozygotes", "p_value"), cells)


def _results(results: Sequence[Row]) -> list[str]:
    cells = [
        (
            "*" if result["significant"] else "",
            printable(parameter_name(result), 80),
            "" if parameter_name(result) == result["parameter_stable_id"] else result["parameter_stable_id"],
            str(result["n_mutants"]),
            effects.effect_text(result),
            effects.fold_text(result),
            *("" if result[name] is None else p_text(result[name]) for name in _P_VALUES),
            "; ".join(_notes(result)),
        )
        for result in results
    ]
    headings = (
        "",
        "parameter",
        "id",
        "mutants",
        "mutants less controls (95% interval)",
        "fold",
        *_P_VALUES,
        "notes",
    )
    adjusted = Counter(name for result in results for name in effects.adjustments(result))
    shares = [
        name + ("" if n == len(results) else f" ({n:,} of {len(results):,})") for name, n in adjusted.items()
    ]
    return [*aligned(headings, cells), *([f"Adjusted for {listed(shares, 10)}."] if shares else [])]


def _notes(result: Row) -> Iterator[str]:
    is_suggestive, sole_sex = result["p_value"] < SUGGESTIVE_P, result["sole_sex"]
    if result["answer"] not in (Answer.CALL, Answer.NOTHING_FOUND):
        yield ANSWERS[result["answer"]]
    if result["answer"] in FINDINGS:
        yield effects.finding(result)
    else:
        if counted_as := effects.counted_categories(result):
            yield f"share {counted_as}"
        if sole_sex:
            yield f"only {sole_sex}s tested"
    if (
        not sole_sex
        and result["interaction_p"] is not None
        and any(effect.sex for effect in effects.shown_effects(result))
    ):
        yield f"interaction_p {p_text(result['interaction_p'])}"
    if note := effects.note_on_males(result):
        yield note
    if (is_suggestive or result["flag_subgroup"]) and flag_words(result):
        yield flag_words(result)
    if figures := effects.both_figures(result):
        yield figures
    if result["n_mutants_on_faulty_days"]:
        yield f"{result['n_mutants_on_faulty_days']:,} on faulty days left out"
    if result["frozen"]:
        yield "kept from the previous run"


def _impc_calls(results: pa.Table, criteria: Criteria) -> list[str]:
    cells = [
        (
            parameter_name(result),
            _line(result),
            " and ".join(analysis for analysis in IMPC_ANALYSES if result[f"{analysis}_call"]),
            impc_effect(result),
            p_text(result["impc_p"]),
            why_no_call(result, criteria.alpha),
        )
        for result in impc_only_calls(results, criteria).to_pylist()
    ]
    return aligned(("parameter", "line", "by", "effect", "p", "why it is no call"), cells)


def _untested(results: Sequence[Row]) -> list[str]:
    """A row for each line and reason, since a line that is too small is so for most parameters."""
    groups: dict[tuple[str, str], list[str]] = {}
    for result in results:
        groups.setdefault((_line(result), WHY_NOT_TESTED[result["status"]]), []).append(
            parameter_name(result)
        )
    return aligned(("line", "why", "parameters"), [(*key, listed(names)) for key, names in groups.items()])


def _pooled(run: StoredRun, gene: Gene, results: Sequence[Row]) -> list[str]:
    """The gene's pools of several lines, or the command that makes them."""
    repeats = Counter(
        (row["gene_symbol"], row["parameter_stable_id"], row["zygosity"], row["life_stage_name"])
        for row in results
        if row["gene_symbol"]
    )
    if not run.has(GENES.name) and max(repeats.values(), default=0) > 1:
        place = shortened(run.store.url)
        return [f"Not yet: {command_line('pool', place)}"]
    return listings.pooled([row for row in gene.pooled.to_pylist() if row["n_lines"] > 1 or not results])


def _diseases(gene: Gene) -> list[str]:
    models = listings.best_models(gene.diseases.to_pylist())
    others = [model for model in models if not model["known"]]
    lines = listings.disease_models(
        [model for model in models if model["known"]] + others[:MOST_OTHER_DISEASES]
    )
    left_out = len(others) - MOST_OTHER_DISEASES
    return lines + ([f"`export` has {left_out:,} more."] if left_out > 0 else [])


def save_plots(
    run: StoredRun, results: Sequence[Row], folder: str, mapper: Mapper, *, for_paper: bool = False
) -> Iterator[str]:
    """Draw each result, and say where. For a paper it is a plain figure as SVG, with its sentence."""
    from kompute_dask.jit.uncompiled import uncompiled
    from kompute_dask.report.mice import views_by_series
    from kompute_dask.report.sentence import sentence

    form = "svg" if for_paper else "png"
    views = (series.analysis(row).loaded() for series, rows in views_by_series(run, results) for row in rows)
    # The one small kernel behind a plot is over before numba could be imported.
    with uncompiled(_SECONDS_UNCOMPILED):
        for result, content in mapper(partial(image, form=form), views):
            name = f"{_file_name(run, result)}.{form}"
            path = os.path.join(folder, name)
            try:
                Store.at(folder).write_bytes(name, content)
            except OSError as error:
                raise InputError(
                    f"Cannot write {path}: {error.strerror}. Choose another --plots folder."
                ) from None
            yield f"Plot: {path}" + (f"\n  {sentence(result, run.testing.alpha)}" if for_paper else "")


def _file_name(run: StoredRun, result: Row) -> str:
    """Readable and safe on any system. The digest keeps apart analyses, and runs, of like name."""
    parts = (line_name(result), result["parameter_stable_id"], result["zygosity"])
    words = [re.sub(r"[^A-Za-z0-9_]+", "-", part).strip("-")[:40] for part in parts]
    identity = repr([run.store.url, *(result[name] for name in KEY)])
    return "_".join([*filter(None, words), hashlib.sha256(identity.encode()).hexdigest()[:8]])
