"""The few lines with which `show` answers "what about my gene?"."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from kompute_dask.methods import METHODS
from kompute_dask.report import effects
from kompute_dask.report.gene import Gene
from kompute_dask.report.reach import is_at_its_limit, is_out_of_reach, why_it_cannot_tell
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import Row, counted, parameter_name, printable
from kompute_dask.storage.schemas.series import SERIES_KEY
from kompute_dask.storage.stored_run import StoredRun


def answer(run: StoredRun, gene: Gene, results: Sequence[Row]) -> Iterator[str]:
    """`Found`, `nothing found`, `cannot tell` and `could not be tested` are different answers."""
    name, threshold = printable(gene.name), f"p < {run.testing.alpha:g}"
    tested = [result for result in results if result["status"] == "ok"]
    calls = [result for result in tested if result["significant"]]
    leads = [result for result in tested if effects.is_finding(result) and not result["significant"]]
    reasons = Counter(effects.why_not_tested(row["status"]) for row in results if row["status"] != "ok")
    pooled = [row for row in gene.pooled.to_pylist() if row["significant"] and row["n_lines"] > 1]
    by_sex = [
        f"{printable(parameter_name(result), 40)} in {effects.sex_text(result, sex)}"
        for result in tested
        for sex in effects.sexes_below(result, run.testing)
        if not result["significant"] or (sex == "male" and effects.is_p_of_females(result))
    ]
    tests = counted(len(tested), "chosen test" if gene.is_narrowed else "test")
    if not results:
        held = len(gene.scores) or len(gene.pooled) or len(gene.diseases)
        why = "this run holds no tests of its mice" if held else "nothing fits all of these choices"
        yield f"{name}: {why}."
    elif not tested:
        yield f"{name} could not be tested: {listed([reason for reason, _ in reasons.most_common()])}."
    elif calls:
        yield f"{name}: {counted(len(calls), 'call')} (*) in {tests}: {_named(calls)}."
    elif leads or pooled or by_sex:
        yield f"{name}: no call at {threshold} in {tests}."
    elif held_back := _held_back(run, tested):
        yield f"{name}: the design cannot tell whether there is an effect. No call at {threshold} in {tests}."
        yield from (f"  {reason}" for reason in why_it_cannot_tell(run, held_back))
    else:
        yield f"{name} was tested and nothing was found: no call at {threshold} in {tests}."
    if leads:
        yield f"  {len(leads):,} short of a call, but with q < {effects.FINDING_FDR}: {_named(leads)}."
    if by_sex:
        yield f"  By sex, {threshold} in the IMPC's uncalibrated test: {listed(by_sex, widest=160)}."
    if pooled:
        yield f"  Called over its lines together: {listed(list(dict.fromkeys(map(parameter_name, pooled))))}."
    if by_weight := [row for row in tested if row["flag_weight_dependent"] and not row["significant"]]:
        names = listed(list(dict.fromkeys(map(parameter_name, by_weight))), 5)
        yield f"  Called only if body weight is not adjusted for: {names}."
    if tested and reasons:
        yield f"  {reasons.total():,} more could not be tested."
    if short := sum((result["least_possible_p"] or 0) >= run.testing.alpha for result in tested):
        yield f"  In {short:,} of the tests, too few mice or days kept any effect from reaching {threshold}."
    if fates := sorted({result["homozygote_viability"] or "viable" for result in results} - {"viable"}):
        yield f"  Its homozygotes die early ({' or '.join(fates)}); mice tested are carriers or survivors."
    if len(gene.scores) and not results:
        measured = sum(gene.scores["measured"].to_pylist())
        imputed = len(gene.scores) - gene.scores["z"].null_count - measured
        yield f"  Z-scores: {measured:,} measured and {imputed:,} imputed, of {len(gene.scores):,}."
    undated = {entry.key for entry in run.catalog() if not entry.is_dated}
    if any(tuple(result[name] for name in SERIES_KEY) in undated for result in tested):
        yield "  The mice have no dates, so there is no window and no allowance for drift."


def _held_back(run: StoredRun, tested: Sequence[Row]) -> Row | None:
    """The strongest result, if it is at its design's limit or no test could have found anything."""
    of_mice = [result for result in tested if METHODS[result["method"]].has_mice]
    if not of_mice:
        return None
    best = min(of_mice, key=lambda result: result["p_value"])
    least = np.array([result["least_possible_p"] for result in of_mice], float)
    tests = run.recorded("analyse", "counts").get("status_ok", len(tested))
    return best if is_at_its_limit(best) or is_out_of_reach(least, tests, run.testing.alpha).all() else None


def _named(results: Sequence[Row]) -> str:
    names = (
        f"{printable(parameter_name(result), 40)} {effects.finding(result)}"
        if METHODS[result["method"]].has_mice
        else effects.finding(result)
        for result in results
    )
    return listed(list(dict.fromkeys(names)), widest=160)
