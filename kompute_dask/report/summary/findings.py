"""The strongest results of a run, and what stands against them."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.methods import METHODS
from kompute_dask.report.effects import (
    FINDING_FDR,
    IMPC_ANALYSES,
    SEXES,
    effect_text,
    finding,
    is_finding,
    note_on_males,
    sex_text,
    sexes_below,
    shown_effects,
)
from kompute_dask.report.reach import is_at_its_limit, is_out_of_reach, why_it_cannot_tell
from kompute_dask.report.summary import Conclusion
from kompute_dask.report.typesetting import aligned, listed
from kompute_dask.report.wording import DOUBTS, Row, doubts, line_name, p_text, parameter_name, printable
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, RESULTS
from kompute_dask.storage.stored_run import StoredRun, read_part

MOST_LISTED, MOST_GENES = 50, 5
SMALL_RUN_TESTS = 500
_LINES_ABOVE_ROWS = 3
_WITH_MICE = pa.array([name for name, method in METHODS.items() if method.has_mice])
_READ = [
    *("gene_symbol", "colony_id", "method", "category", "status", "significant"),
    *("p_value", "q_value", "least_possible_p", *DOUBTS),
]
_IMPC_P = [f"{analysis}_{test}p" for analysis in IMPC_ANALYSES for test in ("", "female_", "male_")]


class Survey(NamedTuple):
    """What a pass over a few columns of the results finds."""

    counts: Counter[str]
    ranked: pa.Table  # the findings among mice and each part's best result, strongest first
    verdicts: pa.Table  # the calls on whole lines
    by_sex: pa.Table  # without the calibrated analysis: what is no call, but below alpha in a sex
    least_p: float  # that any test could have given; NaN if that is not known


def conclude(run: StoredRun, room: int | None = None) -> Conclusion:
    counts, ranked, verdicts, by_sex, least_p = _survey(run)
    if not counts["made"]:
        return Conclusion(["Nothing could be tested, so this run says nothing about any phenotype."])
    alpha = run.testing.alpha
    headline = _headline(counts, len(verdicts), alpha)
    on_lines = [*_by_sex(run, by_sex), *_verdicts(verdicts)]
    if len(by_sex) and not counts["findings"]:
        ranked = ranked[:0]
    nearest = [] if counts["findings"] else _whole_rows(run, ranked[:1])
    is_hopeless = is_out_of_reach(np.array(least_p), counts["tests"], alpha)
    held_back = [why_it_cannot_tell(run, row) for row in nearest if is_hopeless or is_at_its_limit(row)]
    limits = held_back[0] if held_back else _limits(counts, alpha)
    trust = [*limits, *_trust(run, counts, is_brief=bool(room))] if counts["tests"] else []
    most = max(room - _LINES_ABOVE_ROWS - len(on_lines) - len(trust), 1) if room else MOST_LISTED
    is_small = counts["tests"] <= SMALL_RUN_TESTS
    title, chosen = _choose(ranked, counts["findings"], most, is_small)
    if held_back:
        title = "This design cannot tell whether there is an effect. The strongest result:"
    results = nearest or _whole_rows(run, chosen)
    first = [*results, *by_sex[:1].to_pylist(), *verdicts[:1].to_pylist()]
    table = [title, *_table(run, results)] if results else []
    return Conclusion([headline, *table, *on_lines], trust, line_name(first[0]) if first else None)


def _headline(counts: Counter[str], n_verdicts: int, alpha: float) -> str:
    """Viability and fertility are findings by their verdict, whatever their p and q."""
    if not counts["tests"]:
        return f"Calls: {n_verdicts:,} by their verdict on viability or fertility."
    calls, results = f"{counts['calls']:,} at p < {alpha:g}", "Results"
    if counts["made"] > counts["tests"]:
        calls = (
            f"{counts['calls']:,} ({counts['calls'] - n_verdicts:,} measured, at p < {alpha:g}; "
            f"{n_verdicts:,} by their verdict on viability or fertility)"
        )
        results = "Measured results"
    return f"Calls: {calls}. {results} with q < {FINDING_FDR}: {counts['discoveries']:,}."


def _by_sex(run: StoredRun, found: pa.Table) -> list[str]:
    alpha = run.testing.alpha
    rows = [
        f"  {printable(line_name(result), 24)} {result['zygosity'][:3]}  "
        f"{printable(parameter_name(result), 36)}  "
        + "; ".join(sex_text(result, sex) for sex in sexes_below(result, run.testing))
        for result in _whole_rows(run, found[:MOST_GENES])
    ]
    title = f"No call, but p < {alpha:g} in one sex by the IMPC's test: {len(found):,}."
    return [title, *rows] if rows else []


def _least_sex_p(rows: pa.Table) -> np.ndarray:
    """In the last of the IMPC's analyses that each row has."""
    least = np.full(len(rows), np.nan)
    for analysis in IMPC_ANALYSES:
        own = np.fmin(*(rows[f"{analysis}_{sex}_p"].to_numpy() for sex in SEXES))
        least = np.where(np.isnan(rows[f"{analysis}_p"].to_numpy()), least, own)
    return least


def _choose(ranked: pa.Table, found: int, most: int, is_small: bool) -> tuple[str, pa.Table]:
    """A title and its rows. In a screen, one gene's many findings would crowd out all others."""
    key = f"(* is a call; of results with q < {FINDING_FDR}, about 1 in 20 is false)"
    if not found:
        return "No measurement stands out. The nearest:", ranked[:1]
    if found <= most and (is_small or found <= MOST_GENES):
        return f"The findings {key}:", ranked[:found]
    if not is_small and len(genes := _best_of_each_gene(ranked[:found])) >= MOST_GENES:
        return f"The strongest genes {key}:", genes[: min(most, MOST_GENES)]
    shown = min(found, most if is_small else min(most, MOST_GENES))
    return f"The strongest {shown} of {found:,} findings {key}:", ranked[:shown]


def _survey(run: StoredRun) -> Survey:
    alpha, is_calibrated = run.testing.alpha, "calibrated" in run.testing.analyses

    def of_part(path: str) -> Survey:
        rows = read_part(run.store, path, _READ if is_calibrated else _READ + _IMPC_P)
        p, q, least = (rows[name].to_numpy() for name in ("p_value", "q_value", "least_possible_p"))
        is_call, has_mice = rows["significant"].to_numpy(), pc.is_in(rows["method"], _WITH_MICE).to_numpy()
        is_doubted = np.any([rows[flag].fill_null(False).to_numpy() for flag in DOUBTS], axis=0)
        is_test, is_found = has_mice & ~np.isnan(p), has_mice & (is_call | (q < FINDING_FDR))
        chosen = {
            "made": pc.equal(rows["status"], "ok").to_numpy(),
            "tests": is_test,
            "calls": is_call,
            "discoveries": has_mice & (q < FINDING_FDR),
            "findings": is_found,
            "doubted": is_call & is_doubted,
            "by_weight": ~is_call & rows["flag_weight_dependent"].fill_null(False).to_numpy(),
            "out_of_reach": least >= alpha,
        }
        rows = rows.append_column("row", pa.array(np.arange(len(rows))))
        rows = rows.append_column("path", pa.repeat(path, len(rows)))
        sex_p = np.full(len(rows), np.nan) if is_calibrated else _least_sex_p(rows)
        is_best = is_test & (p == p[is_test].min(initial=1))
        return Survey(
            Counter({name: int(marks.sum()) for name, marks in chosen.items()}),
            rows.take(np.union1d(np.flatnonzero(is_found), np.flatnonzero(is_best)[:1])),
            rows.filter(is_call & ~has_mice),
            rows.append_column("sex_p", pa.array(sex_p)).filter(is_test & ~is_call & (sex_p < alpha)),
            least[is_test].min(initial=1),
        )

    counts, ranked, verdicts, by_sex, least = zip(
        *run.store.each(of_part, run.parts(RESULTS.name)), strict=True
    )
    return Survey(
        sum(counts, Counter()),
        pa.concat_tables(ranked).sort_by("p_value"),
        pa.concat_tables(verdicts),
        pa.concat_tables(by_sex).sort_by("sex_p"),
        np.min(least),
    )


def _best_of_each_gene(ranked: pa.Table) -> pa.Table:
    names = pc.coalesce(ranked["gene_symbol"], ranked["colony_id"])
    return ranked.take(pc.index_in(pc.unique(names), names.combine_chunks()))


def _whole_rows(run: StoredRun, chosen: pa.Table) -> list[Row]:
    places = list(zip(chosen["path"].to_pylist(), chosen["row"].to_pylist(), strict=True))
    rows: dict[tuple[str, int], Row] = {}
    for path in {path for path, _ in places}:
        part = read_part(run.store, path)
        rows |= {(path, row): part.slice(row, 1).to_pylist()[0] for own, row in places if own == path}
    return [rows[place] for place in places]


def _table(run: StoredRun, results: list[Row]) -> list[str]:
    has_centres = len(pc.unique(run.catalog().table["phenotyping_center"])) > 1
    rows = [
        (
            "*" if result["significant"] else "",
            f"{printable(line_name(result), 24)} {result['zygosity'][:3]}",
            printable(result["phenotyping_center"], 16) if has_centres else "",
            printable(parameter_name(result), 36),
            *_finding_and_effect(result),
            p_text(result["p_value"]),
            p_text(result["q_value"]),
            "; ".join(filter(None, [doubts(result), note_on_males(result)])),
        )
        for result in results
    ]
    headings = ("", "line", "centre", "parameter", "finding", "effect (95% interval)", "p", "q", "doubts")
    return aligned(headings, rows, indent="  ")


def _finding_and_effect(result: Row) -> tuple[str, str]:
    """Each sex is named once."""
    effects = shown_effects(result)
    if not is_finding(result):
        return "", effect_text(result)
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
    tests, short = counts["tests"], counts["out_of_reach"]
    if short:
        which = "This design" if short == tests else f"The design of {short:,} of the {tests:,} tests"
        yield f"{which} has too few mice or days to reach p < {alpha:g}, whatever the effect."
    if tests * alpha < FINDING_FDR:  # stricter even than Bonferroni's correction
        advice = f"go by q < {FINDING_FDR}"
        yield f"This run has few tests ({tests:,}), and p < {alpha:g} is meant for thousands: {advice}."


def _allowances(run: StoredRun) -> str:
    """Without a litter column, the mice of a day or batch stand for litters."""
    axes = set(run.catalog().table["time_axis"].to_pylist())
    if axes != {"none"}:
        return f"They allow for {'days' if axes - {'batches', 'none'} else 'batches'} and litters"
    if run.recorded("ingest", "notes").get("has_litters"):
        return "They allow for litters, but the input names no days"
    return "The input names no days or litters to allow for"


def _trust(run: StoredRun, counts: Counter[str], is_brief: bool) -> Iterator[str]:
    question = "Can the p-values be trusted?"
    if run.has(FALSE_POSITIVES.name):
        from kompute_dask.report.summary.resamples import brief_lines

        yield from brief_lines(run)
    elif "calibrated" in run.testing.analyses:
        yield f"{question} {_allowances(run)}; `resample` checks them on your controls."
    else:
        yield f"{question} No: without the calibrated analysis, far more calls are false than p says."
    if is_brief:
        return
    if counts["doubted"]:
        yield f"  Calls with a doubt, such as a single test day: {counts['doubted']:,}. Look at their mice."
    if counts["by_weight"]:
        yield f"  Further calls if body weight were not adjusted for: {counts['by_weight']:,}. See `show`."
    changes = Counter(run.recorded("analyse", "counts"))
    extra, missed = changes["calibration_lost"], changes["calibration_gained"]
    parts = [f"miss {missed:,} of these calls"] if missed else []
    parts += [f"make {extra:,} more that are unproven here"] if extra else []
    if parts:
        yield f"  The IMPC's own analysis, which is often too bold, would {' and '.join(parts)}."
