"""Word the last lines of `show`: the gene's answer, and what qualifies it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from kompute_dask.interpret.answers import Answer, GeneAnswer, gene_answers, is_pooled_call, tally
from kompute_dask.interpret.criteria import FDR, Criteria
from kompute_dask.methods import METHODS
from kompute_dask.report import effects
from kompute_dask.report.gene import Gene
from kompute_dask.report.typesetting import listed
from kompute_dask.report.underpowered import why_it_cannot_tell
from kompute_dask.report.wording import WHY_NOT_TESTED, Row, counted, parameter_name, printable
from kompute_dask.storage.schemas.series import SERIES_KEY
from kompute_dask.storage.stored_run import StoredRun

HEADLINES = {
    GeneAnswer.CALL: "{name}: {calls} (*) in {tests}: {called}.",
    GeneAnswer.POOLED_CALL: "{name}: called only when its lines are pooled. "
    "No call at {threshold} in {tests}.",
    GeneAnswer.DISCOVERY: "{name}: no call at {threshold} in {tests}.",
    GeneAnswer.ONE_SEX: "{name}: no call at {threshold} in {tests}.",
    GeneAnswer.CANNOT_TELL: "{name}: the design cannot tell whether there is an effect. "
    "No call at {threshold} in {tests}.",
    GeneAnswer.NOTHING_FOUND: "{name} was tested and nothing was found: no call at {threshold} in {tests}.",
    GeneAnswer.NOT_TESTED: "{name} could not be tested: {reasons}.",
    GeneAnswer.NO_RESULTS: "{name}: {absence}.",
}


def answer(run: StoredRun, gene: Gene, results: Sequence[Row]) -> Iterator[str]:
    """`results` are the gene's, smallest p-value first."""
    criteria, pooled = Criteria.of(run), gene.pooled.filter(is_pooled_call(gene.pooled)).to_pylist()
    code = gene_answers(tally(gene.results, [], criteria), bool(pooled))[0].as_py()
    calls, discoveries, untested = (
        [row for row in results if row["answer"] == kind]
        for kind in (Answer.CALL, Answer.DISCOVERY, Answer.NOT_TESTED)
    )
    tested, threshold = [row for row in results if row["status"] == "ok"], f"p < {criteria.alpha:g}"
    is_held = len(gene.scores) or len(gene.pooled) or len(gene.diseases)
    yield HEADLINES[code].format(
        name=printable(gene.name),
        threshold=threshold,
        tests=counted(len(tested), "chosen test" if gene.is_narrowed else "test"),
        calls=counted(len(calls), "call"),
        called=_named(calls),
        reasons=listed(
            [WHY_NOT_TESTED[why] for why, _ in Counter(r["status"] for r in untested).most_common()]
        ),
        absence="this run holds no tests of its mice" if is_held else "nothing fits all of these choices",
    )
    if code == GeneAnswer.CANNOT_TELL:
        strongest = next(row for row in tested if METHODS[row["method"]].has_mice)
        yield from (f"  {reason}" for reason in why_it_cannot_tell(run, strongest))
    if discoveries:
        yield f"  {len(discoveries):,} short of a call, but with q < {FDR}: {_named(discoveries)}."
    if by_sex := [
        f"{printable(parameter_name(result), 40)} in {effects.sex_text(result, sex)}"
        for result in tested
        for sex in effects.sexes_below(result, criteria.alpha)
        if not result["significant"] or (sex == "male" and result["is_p_of_females"])
    ]:
        yield f"  By sex, {threshold} in the IMPC's uncalibrated test: {listed(by_sex, widest=160)}."
    if pooled:
        yield f"  Called over its lines together: {listed(list(dict.fromkeys(map(parameter_name, pooled))))}."
    if by_weight := [row for row in tested if row["is_call_unadjusted"]]:
        names = listed(list(dict.fromkeys(map(parameter_name, by_weight))), 5)
        yield f"  Called only if {by_weight[0]['decisive_adjustment']} is not adjusted for: {names}."
    if tested and untested:
        yield f"  {len(untested):,} more could not be tested."
    if short := sum(result["is_underpowered"] for result in tested):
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


def _named(results: Sequence[Row]) -> str:
    names = (
        f"{printable(parameter_name(result), 40)} {effects.finding(result)}"
        if METHODS[result["method"]].has_mice
        else effects.finding(result)
        for result in results
    )
    return listed(list(dict.fromkeys(names)), widest=160)
