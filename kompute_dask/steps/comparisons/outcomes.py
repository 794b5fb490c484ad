"""Test a series' lines by its method, and turn the outcome into rows of a table."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import CALIBRATED, PUBLISHED
from kompute_dask.config.analysis import AnalyseSettings
from kompute_dask.errors import InputError
from kompute_dask.methods import METHODS, impc_least_mice, is_hearing_threshold
from kompute_dask.stats.ages import age_as_covariate, differs_in_age
from kompute_dask.stats.comparisons import Comparisons, Floats, Mice, restrict
from kompute_dask.stats.confounding import is_confounded
from kompute_dask.stats.outcomes import IMPC_PREFIXES, TERM_NAMES, CallDirection, EffectSex, Status, withhold
from kompute_dask.stats.result_columns import depends_on_adjusting, pay_for_points
from kompute_dask.steps.comparisons.slices import SeriesSlice
from kompute_dask.storage.lines import LINE_KEY, LINE_NAMES, SeriesMice, series_mice
from kompute_dask.storage.schemas.results import SERIES_KEY_COLUMNS, SERIES_NAME_COLUMNS, TEST_COLUMNS
from kompute_dask.storage.schemas.schema import TableSchema
from kompute_dask.storage.schemas.series import SeriesCatalog, SeriesEntry, read_each_series
from kompute_dask.storage.store import Store

Outcome = dict[str, Floats]

TESTS = TableSchema("tests", "What the tests of lines return.", TEST_COLUMNS)
_SERIES_COLUMNS = [column.name for column in (*SERIES_KEY_COLUMNS, *SERIES_NAME_COLUMNS)] + [
    "method",
    "summary",
]
_TERMS = [
    "+".join(name for bit, name in enumerate(TERM_NAMES) if code >> bit & 1)
    for code in range(1 << len(TERM_NAMES))
]
_CATEGORY_COLUMNS = ("category", "usual_category", "other_category")
_CODE_NAMES = {
    "status": [status.name.lower() for status in Status],
    "standard_status": [status.name.lower() for status in Status],
    "standard_sexes": [sex.name.lower() for sex in EffectSex],
    "effect_sex": [sex.name.lower() for sex in EffectSex],
    "direction": [direction.name.lower() for direction in CallDirection],
    "standard_terms": _TERMS,
    "windowed_terms": _TERMS,
    f"{PUBLISHED}_terms": _TERMS,
}


@dataclass(frozen=True)
class Tested:
    """Some tested lines of one series."""

    entry: SeriesEntry
    names: pa.Table  # as `SeriesMice.line_names`
    outcome: Outcome
    categories: pa.Array
    covariates: str | None


def require_comparisons(catalog: SeriesCatalog, *_: Any) -> None:
    """Refuse an input without mutants; ingest has refused one without controls."""
    if not any(entry.n_lines for entry in catalog) and not catalog.breeding_parts:
        raise InputError(
            "The input has no mutants with a date. Include rows whose biological_sample_group is "
            "'experimental', with their colony_id and date_of_experiment."
        )


def read_slices(
    store: Store, slices: Sequence[SeriesSlice]
) -> Iterator[tuple[SeriesSlice, pa.Table, SeriesMice]]:
    for series_slice, rows in zip(
        slices, read_each_series(store, [series_slice.entry for series_slice in slices]), strict=True
    ):
        yield (
            series_slice,
            rows,
            series_mice(rows, is_categorical=METHODS[series_slice.entry.method].holds_categories),
        )


def run_tests(
    entry: SeriesEntry, controls: Mice, lines: Comparisons, settings: AnalyseSettings, **options: Any
) -> Outcome:
    """Run the IMPC's analyses on all mice, and ours without faulty days and allowing for age."""
    method, options = METHODS[entry.method], dict(settings) | options
    if method.least_mice_for_hearing and is_hearing_threshold(
        entry.parameter_stable_id, entry.parameter_name
    ):
        options["min_mice"] = method.least_mice_for_hearing
    test = partial(
        method.test, **options, adjust_for_weight=entry.adjusts_for_weight, is_dated=entry.is_dated
    )
    sizes, impc = np.diff(lines.start), [name for name in options["analyses"] if name != CALIBRATED]
    impc_least = impc_least_mice(entry.parameter_stable_id, options["min_mice"])
    if CALIBRATED not in options["analyses"]:
        outcome = test(controls, lines, min_mice=impc_least)
    else:
        own: Outcome = {}
        if entry.course_points:  # The IMPC tests no time course, and a point is one of many.
            test = partial(test, analyses=[CALIBRATED], alpha=settings.alpha / entry.course_points)
        elif (entry.faulty_days or impc_least != options["min_mice"]) and impc:
            own = _of_impc(test(controls, lines, analyses=impc, min_mice=impc_least))
            test = partial(test, analyses=[CALIBRATED])
        if entry.faulty_days:
            controls, lines = restrict(
                controls, lines, sizes >= 0, lambda mice: ~np.isin(mice.day, entry.faulty_days)
            )
        outcome = (
            _adjusted(test, controls, lines)
            | own
            | {"n_mutants_on_faulty_days": sizes - np.diff(lines.start)}
        )
        if entry.course_points:
            pay_for_points(outcome, entry.course_points)
        outcome["flag_weight_dependent"] = depends_on_adjusting(outcome, settings.alpha)
    if entry.time_axis == "none":
        outcome.pop("flag_one_day", None)
    return outcome | {"n_mutants_left_out": np.diff(lines.start) - outcome["n_mutants"]}


def _of_impc(outcome: Outcome) -> Outcome:
    return {name: values for name, values in outcome.items() if name.startswith(IMPC_PREFIXES)}


def _adjusted(test: Callable[..., Outcome], controls: Mice, lines: Comparisons) -> Outcome:
    """Test the lines, and again with age as a covariate those whose ages differ from the controls'."""
    outcome = _unless_confounded(test(controls, lines), controls, lines)
    chosen = differs_in_age(controls, lines) & (outcome["status"] == Status.OK)
    if not chosen.any():
        return outcome
    controls, lines = restrict(controls, lines, chosen, lambda mice: mice.sex >= 0)
    controls, lines = age_as_covariate(controls), lines._replace(mutants=age_as_covariate(lines.mutants))
    aged = test(controls, lines, analyses=[CALIBRATED], has_age=True) | {
        "age_adjusted": np.ones(chosen.sum())
    }
    blank = np.full(len(chosen), np.nan)
    for name, source in (("unadjusted_p", "p_value"), ("unadjusted_estimate", "estimate")):
        is_weighed = outcome.get("weight_adjusted", blank) == 1
        aged[name] = np.where(is_weighed, outcome.get(name, blank), outcome[source])[chosen]
    for name in (outcome.keys() | _unless_confounded(aged, controls, lines).keys()) - _of_impc(
        outcome
    ).keys():
        outcome[name] = outcome.get(name, blank).astype(float)
        outcome[name][chosen] = aged.get(name, np.nan)
    return outcome


def _unless_confounded(outcome: Outcome, controls: Mice, lines: Comparisons) -> Outcome:
    if controls.covariates.size:
        withhold(
            outcome, (outcome["status"] == Status.OK) & is_confounded(controls, lines), Status.CONFOUNDED
        )
    return outcome


def adjusted_for(mice: SeriesMice, covariates: Sequence[str], settings: AnalyseSettings) -> str | None:
    """The names of the covariates that a series' results allow for."""
    is_adjusted = settings.is_calibrated
    return "; ".join(covariates[place] for place in mice.known_covariates if is_adjusted) or None


def naming_columns(tested: Sequence[Tested]) -> dict[str, Any]:
    """The key, the names and the method of every line."""
    series = np.repeat(np.arange(len(tested)), [len(lines.names) for lines in tested])
    columns: dict[str, Any] = {
        name: pa.array([getattr(lines.entry, name) for lines in tested], pa.string()).take(series)
        for name in _SERIES_COLUMNS
    }
    for name in LINE_KEY + LINE_NAMES:
        chunks = [chunk for lines in tested for chunk in lines.names[name].chunks]
        columns[name] = pa.chunked_array(chunks, pa.string()).combine_chunks()
    return columns


def outcome_table(tested: Sequence[Tested]) -> pa.Table:
    """The tests' columns, with names for codes and null for NaN."""
    stops = np.cumsum([0, *(len(lines.outcome["status"]) for lines in tested)])
    numbers = {name: np.full(stops[-1], np.nan) for name in TESTS.names}
    categories: list[str] = []
    for lines, start, stop in zip(tested, stops, stops[1:], strict=False):
        for name, values in lines.outcome.items():
            numbers[name][start:stop] = values
        for name in _CATEGORY_COLUMNS:
            numbers[name][start:stop] += len(categories)
        categories += lines.categories.to_pylist()
    columns = {name: pa.array(values, from_pandas=True) for name, values in numbers.items()}
    for name, code_names in (_CODE_NAMES | dict.fromkeys(_CATEGORY_COLUMNS, categories)).items():
        columns[name] = pa.array(code_names, pa.string()).take(columns[name].cast(pa.int64()))
    series = np.repeat(np.arange(len(tested)), np.diff(stops))
    columns["covariates"] = pa.array([lines.covariates for lines in tested], pa.string()).take(series)
    if tested and not tested[0].entry.has_sexes:
        columns["effect_sex"] = pc.replace_substring(columns["effect_sex"], "female", "both")
    return TESTS.table(columns)


def with_verdicts(outcomes: pa.Table, alpha: float) -> dict[str, Any]:
    significant = pc.fill_null(pc.less(outcomes["p_value"], alpha), False)
    columns = dict(zip(outcomes.column_names, outcomes.columns, strict=True))
    return columns | {
        "significant": significant,
        "direction": pc.if_else(significant, columns["direction"], None),
        "call_sex": pc.if_else(significant, columns["effect_sex"], None),
    }


def status_counts(table: pa.Table) -> dict[str, int]:
    return {
        f"status_{item['values']}": item["counts"] for item in pc.value_counts(table["status"]).to_pylist()
    }


def unmade_reasons(counts: Mapping[str, int], settings: AnalyseSettings) -> str:
    """The `status_counts` of analyses that could not be made, commonest first."""
    hints = {
        "status_too_few_mutants": f" (--min-mice asks for {settings.min_mice})",
        "status_confounded": " (a covariate is blank for a whole group, or tells mutants from controls)",
    }
    return ", ".join(
        f"{count:,} {name.removeprefix('status_')}{hints.get(name, '')}"
        for name, count in Counter(counts).most_common()
        if name.startswith("status_") and name != "status_ok"
    )
