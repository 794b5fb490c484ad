"""Summarise `results` for the terminal: the counts, the strongest findings and their caveats."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import (
    ANSWER_COLUMNS,
    FINDINGS,
    SUMS,
    Answer,
    GeneAnswer,
    answers,
    gene_answers,
    merged,
    sex_p_values,
    tally,
)
from kompute_dask.interpret.columns import is_one_of, is_true, numbers
from kompute_dask.interpret.criteria import FDR, Criteria
from kompute_dask.interpret.impc import IMPC_ALPHA
from kompute_dask.interpret.results import interpreted, is_call_unadjusted
from kompute_dask.methods import IMPC_RULE, METHODS_WITH_MICE
from kompute_dask.report.effects import (
    both_figures,
    effect_text,
    finding,
    fold_text,
    note_on_males,
    sex_text,
    sexes_below,
    shown_effects,
)
from kompute_dask.report.summary import Conclusion
from kompute_dask.report.typesetting import aligned, listed
from kompute_dask.report.underpowered import why_it_cannot_tell
from kompute_dask.report.wording import (
    FLAG_WORDS,
    Row,
    flag_words,
    line_name,
    p_text,
    parameter_name,
    printable,
    short_line,
)
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, RESULTS
from kompute_dask.storage.stored_run import StoredRun, read_part

MOST_LISTED, MOST_GENES, MOST_LEADING = 50, 5, 5
SMALL_RUN_TESTS = 500
_LINES_ABOVE_ROWS = 3
_READ = ["gene_symbol", "colony_id", "category", "unadjusted_p", *ANSWER_COLUMNS, *FLAG_WORDS]


class ResultSummary(NamedTuple):
    """What a pass over a few columns of the results finds."""

    counts: Counter[str]
    answer: str  # of the whole run, as if it were one gene
    ranked: pa.Table  # the findings among mice and each part's best results, strongest first
    verdicts: pa.Table  # the calls on whole lines
    by_sex: pa.Table  # the results whose answer is `ONE_SEX`
    unadjusted: pa.Table  # those that are calls only without adjusting for weight or age


def conclude(run: StoredRun, room: int | None = None) -> Conclusion:
    counts, answer, ranked, verdicts, by_sex, unadjusted = _summarise(run)
    if not counts["tested"]:
        return Conclusion(["Nothing could be tested, so this run says nothing about any phenotype."])
    alpha = run.testing.alpha
    headline = _headline(counts, verdicts, alpha)
    on_lines = [*_by_sex(run, by_sex), *_verdicts(verdicts)]
    if len(by_sex) and not counts["findings"]:
        ranked = ranked[:0]
    nearest = [] if counts["findings"] else _whole_rows(run, ranked[:1])
    held_back = [why_it_cannot_tell(run, row) for row in nearest if answer == GeneAnswer.CANNOT_TELL]
    limits = held_back[0] if held_back else _limits(counts, alpha)
    trust = [*limits, *_trust(run, counts, is_brief=bool(room))] if counts["of_mice"] else []
    is_small = counts["of_mice"] <= SMALL_RUN_TESTS
    on_lines += _unadjusted(run, unadjusted, is_small) if is_small or not room else ()
    trust += _sharpening(run) if is_small and not counts["findings"] else ()
    most = max(room - _LINES_ABOVE_ROWS - len(on_lines) - len(trust), 1) if room else MOST_LISTED
    title, chosen = _choose(ranked, counts["findings"], most, is_small)
    if held_back:
        title = "This design cannot tell whether there is an effect. The leading effects:"
    results = _whole_rows(run, chosen[:1] if held_back and not is_small else chosen)
    first = [*results, *by_sex[:1].to_pylist(), *verdicts[:1].to_pylist()]
    table = [title, *_table(run, results)] if results else []
    return Conclusion([headline, *table, *on_lines], trust, line_name(first[0]) if first else None)


def _headline(counts: Counter[str], verdicts: pa.Table, alpha: float) -> str:
    """The counts of calls and discoveries. Viability and fertility count by their verdict."""
    n_verdicts, n_findings = len(verdicts), is_one_of(verdicts, "method", [IMPC_RULE.name]).sum()
    by_rule = f"{n_verdicts - n_findings:,} by their verdict on viability or fertility"
    by_rule += f"; {n_findings:,} by the IMPC's rules for pathology and embryos" if n_findings else ""
    if not counts["of_mice"]:
        return f"Calls: {by_rule}."
    calls, results = f"{counts[Answer.CALL]:,} at p < {alpha:g}", "Results"
    if counts["tested"] > counts["of_mice"]:
        calls = (
            f"{counts[Answer.CALL]:,} ({counts[Answer.CALL] - n_verdicts:,} measured, at p < {alpha:g}; "
            f"{by_rule})"
        )
        results = "Measured results"
    return f"Calls: {calls}. {results} with q < {FDR}: {counts['discoveries']:,}."


def _by_sex(run: StoredRun, found: pa.Table) -> list[str]:
    alpha = run.testing.alpha
    rows = [
        _named(result) + "; ".join(sex_text(result, sex) for sex in sexes_below(result, alpha))
        for result in _whole_rows(run, found[:MOST_GENES])
    ]
    title = f"No call, but p < {alpha:g} in one sex by the IMPC's test: {len(found):,}."
    return [title, *rows] if rows else []


def _unadjusted(run: StoredRun, found: pa.Table, is_small: bool) -> list[str]:
    rows = [_named(own) + both_figures(own) for own in _whole_rows(run, found[: MOST_LEADING * is_small])]
    title = f"Further calls without adjusting for weight and age: {len(found):,}. See `show`."
    return [title, *rows] if len(found) else []


def _named(result: Row) -> str:
    return f"  {short_line(line_name(result), result['zygosity'])}  {printable(parameter_name(result), 36)}  "


def _choose(ranked: pa.Table, found: int, most: int, is_small: bool) -> tuple[str, pa.Table]:
    """A title and its rows. In a screen, one gene's many findings would crowd out all others."""
    key = f"(* is a call; of results with q < {FDR}, about 1 in 20 is false)"
    if not found:
        if is_small:
            title = (
                "No measurement stands out, which does not show that there is no effect. The leading effects:"
            )
            return title, ranked[: min(most, MOST_LEADING)]
        return "No measurement stands out. The nearest:", ranked[:1]
    if found <= most and (is_small or found <= MOST_GENES):
        return f"The findings {key}:", ranked[:found]
    if not is_small and len(genes := _best_of_each_gene(ranked[:found])) >= MOST_GENES:
        return f"The strongest genes {key}:", genes[: min(most, MOST_GENES)]
    shown = min(found, most if is_small else min(most, MOST_GENES))
    return f"The strongest {shown} of {found:,} findings {key}:", ranked[:shown]


def _summarise(run: StoredRun) -> ResultSummary:
    criteria = Criteria.of(run)

    def of_part(path: str) -> tuple[pa.Table, pa.Table]:
        """The part's tally, and its rows that might be named."""
        rows = read_part(run.store, path, _READ)
        p = np.where(is_one_of(rows, "method", METHODS_WITH_MICE), numbers(rows, "p_value"), np.nan)
        notes = {
            "answer": answers(rows, criteria),
            "sex_p": pa.array(np.fmin(*sex_p_values(rows, criteria))),
            "row": pa.array(np.arange(len(rows))),
            "path": pa.repeat(path, len(rows)),
        }
        rows = pa.table([*rows.columns, *notes.values()], [*rows.column_names, *notes])
        is_notable = is_one_of(rows, "answer", [*FINDINGS, Answer.ONE_SEX]) | is_true(
            rows, "flag_weight_dependent"
        )
        is_notable[np.argsort(p, kind="stable")[: min(MOST_LEADING, np.count_nonzero(p >= 0))]] = True
        return tally(rows, [], criteria), rows.filter(is_notable)

    tallies, parts = zip(*run.store.each(of_part, run.parts(RESULTS.name)), strict=True)
    total, rows = merged(tallies, []), pa.concat_tables(parts).sort_by("p_value")
    is_call, has_mice = is_true(rows, "significant"), is_one_of(rows, "method", METHODS_WITH_MICE)
    is_found = has_mice & is_one_of(rows, "answer", FINDINGS)
    counts = Counter(total.select(SUMS).to_pylist()[0])
    counts["findings"] = int(is_found.sum())
    counts["flagged"] = int(np.sum(is_call & np.any([is_true(rows, flag) for flag in FLAG_WORDS], axis=0)))
    return ResultSummary(
        counts,
        gene_answers(total)[0].as_py(),
        rows.filter(is_found if is_found.any() else has_mice),
        rows.filter(is_call & ~has_mice),
        rows.filter(is_one_of(rows, "answer", [Answer.ONE_SEX])).sort_by("sex_p"),
        rows.filter(is_call_unadjusted(rows, criteria.alpha)).sort_by("unadjusted_p"),
    )


def _best_of_each_gene(ranked: pa.Table) -> pa.Table:
    names = pc.coalesce(ranked["gene_symbol"], ranked["colony_id"])
    return ranked.take(pc.index_in(pc.unique(names), names.combine_chunks()))


def _whole_rows(run: StoredRun, chosen: pa.Table) -> list[Row]:
    places = list(zip(chosen["path"].to_pylist(), chosen["row"].to_pylist(), strict=True))
    rows: dict[tuple[str, int], Row] = {}
    for path in {path for path, _ in places}:
        own = [row for other, row in places if other == path]
        chosen = interpreted(read_part(run.store, path).take(own), Criteria.of(run))
        rows |= {(path, row): result for row, result in zip(own, chosen.to_pylist(), strict=True)}
    return [rows[place] for place in places]


def _table(run: StoredRun, results: list[Row]) -> list[str]:
    has_centres = len(pc.unique(run.catalog().table["phenotyping_center"])) > 1
    rows = [
        (
            "*" if result["significant"] else "",
            short_line(line_name(result), result["zygosity"]),
            printable(result["phenotyping_center"], 16) if has_centres else "",
            printable(parameter_name(result), 36),
            *_finding_and_effect(result),
            p_text(result["p_value"]),
            p_text(result["q_value"]),
            "; ".join(filter(None, [flag_words(result), both_figures(result), note_on_males(result)])),
        )
        for result in results
    ]
    headings = ("", "line", "centre", "parameter", "finding", "effect (95% interval)", "p", "q", "doubts")
    return aligned(headings, rows, indent="  ")


def _finding_and_effect(result: Row) -> tuple[str, str]:
    """Two cells of a row, which name each sex only once."""
    effects = shown_effects(result)
    if result["answer"] not in FINDINGS:
        return "", "; ".join(
            filter(None, [effect_text(result), "" if result["shown_sex"] else fold_text(result)])
        )
    if len(effects) > 1:
        return "opposite in the sexes", effect_text(result)
    return finding(result), "".join(str(effect._replace(sex="")) for effect in effects)


def _verdicts(verdicts: pa.Table) -> list[str]:
    genes: dict[str, set[str]] = {}
    for verdict in verdicts.to_pylist():
        genes.setdefault(verdict["category"], set()).add(line_name(verdict))
    parts = [f"{category}: {listed(sorted(names), 2)}" for category, names in sorted(genes.items())]
    return [f"Genes with lines that are {'; '.join(parts)}."] if parts else []


def _limits(counts: Counter[str], alpha: float) -> Iterator[str]:
    """Why the lack of a call may mean little."""
    tests, short = counts["of_mice"], counts["underpowered"]
    if short:
        which = "This design" if short == tests else f"The design of {short:,} of the {tests:,} tests"
        yield f"{which} has too few mice or days to reach p < {alpha:g}, whatever the effect."
    if alpha <= IMPC_ALPHA and tests * alpha < FDR:  # stricter even than Bonferroni's correction
        advice = f"go by q < {FDR}"
        yield f"This run has few tests ({tests:,}), and p < {alpha:g} is meant for thousands: {advice}."


def _allowances(run: StoredRun) -> str:
    """What the p-values allow for. Without a litter column, a day or batch stands for litters."""
    axes, notes = set(run.catalog().table["time_axis"].to_pylist()), run.recorded("ingest", "notes")
    if axes != {"none"}:
        days = "days" if axes - {"batches", "none"} else "batches"
        return f"They allow for {days}{', cages' * bool(notes.get('has_cages'))} and litters"
    if named := [unit for unit in ("litters", "cages") if notes.get(f"has_{unit}")]:
        return f"They allow for {' and '.join(named)}, but the input names no days"
    return "The input names no days or litters to allow for"


def _sharpening(run: StoredRun) -> Iterator[str]:
    """Without litters or cages, the model must suppose that mice of one group and day are siblings."""
    notes = run.recorded("ingest", "notes")
    if (
        run.testing.is_calibrated
        and notes.get("is_labs")
        and not (notes["has_litters"] or notes["has_cages"])
    ):
        is_undated = set(run.catalog().table["time_axis"].to_pylist()) == {"none"}
        yield (
            f"A column for each mouse's {'litter, cage or test date' if is_undated else 'litter or cage'} "
            "may narrow these intervals: without one, a genotype's mice are taken to share litters."
        )


def _trust(run: StoredRun, counts: Counter[str], is_brief: bool) -> Iterator[str]:
    question = "Can the p-values be trusted?"
    if run.has(FALSE_POSITIVES.name):
        from kompute_dask.report.summary.resamples import brief_lines

        yield from brief_lines(run)
    elif run.testing.is_calibrated:
        yield f"{question} {_allowances(run)}; `resample` checks them on your controls."
    else:
        yield f"{question} No: without the calibrated analysis, far more calls are false than p says."
    if is_brief:
        return
    if counts["flagged"]:
        yield f"  Calls with a doubt, such as a single test day: {counts['flagged']:,}. Look at their mice."
    changes = Counter(run.recorded("analyse", "counts"))
    extra, missed = changes["calibration_lost"], changes["calibration_gained"]
    parts = [f"miss {missed:,} of these calls"] if missed else []
    parts += [f"make {extra:,} more that are unproven here"] if extra else []
    if parts and run.recorded("analyse", "notes").get("calls") != "impc":
        yield f"  The IMPC's own analysis, which is often too bold, would {' and '.join(parts)}."
