"""Summarise the resamples for the terminal: the false-positive rate, or the power."""

from collections.abc import Iterator

from kompute_dask.config.analysis import AnalyseSettings, ResampleSettings
from kompute_dask.interpret.answers import is_underpowered
from kompute_dask.report.power import PowerStudy, power_study
from kompute_dask.report.rivals import analysis_name, in_order, power_comparisons, with_interval
from kompute_dask.report.summary import Conclusion
from kompute_dask.report.typesetting import aligned
from kompute_dask.report.verdict import NO_WINDOW, lacks_windows, verdict_on
from kompute_dask.report.wording import METHOD_TITLES, counted, joined
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, RESAMPLES
from kompute_dask.storage.stored_run import StoredRun

MOST_PARAMETERS = 12
_NOTABLE_SHARE = 0.05


def conclude(run: StoredRun) -> Conclusion:
    study, testing = (
        run.settings_of(ResampleSettings, "resample"),
        run.settings_of(AnalyseSettings, "resample"),
    )
    alpha, analysis = testing.alpha, testing.analyses[-1]
    if measured := power_study(run):
        power = _power(measured)
        for table in power_comparisons(run):
            power += ["", f"{table.title}:", *aligned(table.headings, table.cells, indent="  ")]
        return Conclusion(power, list(_power_caveats(run, analysis, alpha)))
    if study.effect:
        return Conclusion([_why_no_power(run, testing.min_mice)])
    return Conclusion(_false_positives(run, alpha), verdict_lines(run, most_reasons=3))


def brief_lines(run: StoredRun) -> list[str]:
    """For the summary of the results: the verdict, and any power that was measured in its place."""
    if run.settings_of(ResampleSettings, "resample").effect:
        return [*verdict_lines(run, most_reasons=0), *conclude(run).findings[:1]]
    return verdict_lines(run, most_reasons=1)


def verdict_lines(run: StoredRun, most_reasons: int) -> list[str]:
    verdict = verdict_on(run)
    return [
        f"Can the p-values be trusted? {verdict.headline}",
        *(f"  {text}" for text in verdict.reasons[:most_reasons]),
    ]


def _false_positives(run: StoredRun, alpha: float) -> list[str]:
    rates = run.read(FALSE_POSITIVES.name, filters=[("level", "=", "method"), ("threshold", "=", alpha)])
    methods, analyses = list(METHOD_TITLES), in_order(rates["analysis"].to_pylist())
    rows = sorted(
        rates.to_pylist(),
        key=lambda row: (methods.index(row["method"]), analyses.index(row["analysis"]), row["rule"]),
    )
    cells = [
        (
            METHOD_TITLES[row["method"]],
            analysis_name(row),
            f"{row['calls']:,} of {row['tests']:,}",
            f"{row['tests'] * alpha:.2g}" if row["tests"] * alpha < 10 else f"{row['tests'] * alpha:,.0f}",
            with_interval(row["rate"], row["lower"], row["upper"], alpha),
        )
        for row in rows
    ]
    headings = ("method", "analysis", "called", "expected", "called / expected (95% interval)")
    title = f"False-positive rate at p < {alpha:g}, among controls that posed as mutant lines:"
    return [title, *aligned(headings, cells, indent="  ")] if cells else []


def _power(power: PowerStudy) -> list[str]:
    """Overall, and for each parameter, weakest first."""
    table, thresholds = power.parameters, list(power.overall.index)
    has_centres = table["phenotyping_center"].nunique() > 1
    rows = [
        (joined(row["parameter_name"], row["phenotyping_center"] if has_centres else None), row)
        for _, row in table[:MOST_PARAMETERS].iterrows()
    ]
    if len(table) > 1:
        rows.insert(
            0, ("all" if len(table) == len(rows) else f"all {len(table):,}; then the weakest", power.overall)
        )
    cells = [(name, *(f"{rates[at]:.0%}" for at in thresholds)) for name, rates in rows]
    headings = ("parameter", *(f"p < {at:g}" for at in thresholds))
    return [f"Power: {power.sentence}", *aligned(headings, cells, indent="  ")]


def _why_no_power(run: StoredRun, min_mice: int) -> str:
    if lacks_windows(run):
        return f"Power could not be measured. {NO_WINDOW}"
    most = max(entry.n_controls for entry in run.catalog())
    return (
        "Power could not be measured: no resample could be analysed. It takes a control to pose as each "
        f"mutant of a line and {min_mice:,} more (--min-mice) to compare them with; "
        f"here a parameter has at most {counted(most, 'control')}."
    )


def _power_caveats(run: StoredRun, analysis: str, alpha: float) -> Iterator[str]:
    tests = short = 0
    for part in run.scan(RESAMPLES.name, ["p_value", "least_possible_p"]):
        tests += len(part) - part["p_value"].null_count
        short += int(is_underpowered(part, alpha).sum())
    if short > _NOTABLE_SHARE * tests:
        yield (
            f"In {short:,} of the {tests:,} resamples no effect could reach p < {alpha:g}: "
            "add mice or days, or raise --alpha."
        )
    yield (
        f"This is the {analysis} analysis on your own controls. Each resample takes its mutants from them, "
        "so it has fewer controls than a real line would."
    )
