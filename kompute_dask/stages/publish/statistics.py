"""Fill the columns of the IMPC's results that describe a line's mice and its tests."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import PUBLISHED
from kompute_dask.interpret.columns import Mask, first_that_holds, is_known, is_one_of, is_true, numbers
from kompute_dask.interpret.impc import published
from kompute_dask.readers.tables import cells
from kompute_dask.stats.comparisons import Floats, Integers
from kompute_dask.stats.exact.eligibility import BOTH
from kompute_dask.stats.exact.impc_tests import ExactTests
from kompute_dask.stats.exact.odds_ratios import odds_ratios
from kompute_dask.steps.release.lines import SEXES, RecordedLines

FISHER_METHOD = "Fisher Exact Test framework"
RANGE_METHOD = "Reference Range Plus Test framework; quantile = 0.95 (Tails probability = 0.025)"
BY_RULE = "Supplied as data"
_MODELS = ("Linear Model Using Generalized Least Squares framework, GLS", "Linear Mixed Model framework, LME")
TAILS = ("low_vs_normal_high", "low_normal_vs_high")
_STRATA = ("female", "male", "genotype")
_INFINITE_ODDS = 1e16

Columns = dict[str, Any]


def mouse_summaries(recorded: RecordedLines) -> Columns:
    """For each line, the count, mean and spread of each sex's mutants and controls, before any is dropped."""
    rows, group, series = recorded.rows, recorded.group, recorded.series[recorded.first]
    value, is_number = numbers(rows, "value"), is_one_of(recorded.groups, "observation_type", _NUMBERS)[group]
    is_given = np.where(is_number, np.isfinite(value), is_known(rows, "given"))
    code = cells.codes(pa.array(value).dictionary_encode())  # The IMPC counts categories as one value.
    is_course = is_one_of(recorded.groups, "observation_type", ["time_series"])[group]
    owners = {
        "control": (np.where(recorded.is_control, recorded.series, -1), series),
        "mutant": (recorded.line, np.arange(len(series))),
    }
    columns: Columns = {}
    for genotype, (owner, wanted) in owners.items():
        kept, size = (
            np.flatnonzero(is_given & (owner >= 0)[group]),
            len(SEXES) * (owner.max(initial=series.max(initial=0)) + 1),
        )
        cell = (len(SEXES) * owner + recorded.sex)[group[kept]].astype(np.int64)
        count, unique_n = _sums(cell, None, size), _distinct(cell, code[kept], size)
        with np.errstate(all="ignore"):
            mean = _sums(cell, value[kept], size) / count
            sd = np.sqrt(_sums(cell, (value[kept] - mean[cell]) ** 2, size) / np.maximum(count - 1, 1))
        if genotype == "mutant" and (points := is_course[kept]).any():  # whose mice are counted
            mice = _distinct(
                cell[points], cells.codes(cells.encode(rows["mouse_id"].take(kept[points]))), size
            )
            count = np.where(mice > 0, mice, count)
        figures = {
            "count": count,
            "mean": mean,
            "sd": sd,
            "unique_n": unique_n,
            "diversity_in_response": unique_n > 1,
        }
        for code_of_sex, sex in enumerate(SEXES):
            place = len(SEXES) * wanted + code_of_sex
            for name, values in figures.items():
                columns[f"{sex}_{genotype}_{name}"] = pa.array(
                    values[place], mask=count[place] == 0, from_pandas=True
                )
    return columns


_NUMBERS = ("unidimensional", "time_series")


def _sums(cell: Integers, values: Floats | None, size: int) -> np.ndarray:
    return np.bincount(cell, values, size)


def _distinct(cell: Integers, code: np.ndarray, size: int) -> Integers:
    codes = int(code.max(initial=0)) + 1
    return _sums(pa.array(cell * codes + code).unique().to_numpy() // codes, None, size)


def fisher_columns(tests: ExactTests, squares: Integers) -> Columns:
    p, odds = tests.p[0], np.nan_to_num(odds_ratios(squares), posinf=_INFINITE_ODDS)
    columns = {"p_value": p[:, BOTH], "effect_size": tests.effect[0, :, BOTH]}
    for code, sex in enumerate(SEXES[:BOTH]):
        columns[f"{sex}_ko_effect_p_value"] = p[:, code]
        columns[f"{sex}_ko_parameter_estimate"] = np.where(
            squares[:, code].any(axis=(1, 2)), odds[:, code] + 0 * p[:, code], np.nan
        )
    return columns


def range_columns(tests: ExactTests) -> Columns:
    """The IMPC's ETL puts the females' effect sizes in place of their p-values, and `p_value` reads them."""
    p = tests.p.copy()
    p[:, :, 0] = tests.effect[:, :, 0]
    columns = {
        "p_value": np.fmin.reduce(p, axis=(0, 2)),
        "effect_size": np.fmax.reduce(tests.effect, axis=(0, 2)),
    }
    for place, tail in enumerate(TAILS):
        for stratum, name in enumerate(_STRATA):
            columns[f"{name}_pvalue_{tail}"] = p[place, :, stratum]
            columns[f"{name}_effect_size_{tail}"] = tests.effect[place, :, stratum]
    return columns


def window(results: pa.Table, name: str) -> pa.ChunkedArray:
    """The `l` or the `k` of the window that the IMPC publishes."""
    return pc.coalesce(results[f"{PUBLISHED}_{name}"], results[f"window_{name}"])


def model_columns(results: pa.Table, is_model: Mask) -> Columns:
    """The figures that `results` holds of the mixed model that the IMPC publishes."""

    def figure(name: str) -> pa.ChunkedArray:
        return pc.if_else(is_model, published(results, name), None)

    columns = {}
    for test, name in (("", "genotype_effect"), ("female_", "female_ko"), ("male_", "male_ko")):
        effect = name if not test else f"{name}_effect"
        columns[f"{name}_parameter_estimate"] = figure(f"{test}estimate")
        columns |= {f"{effect}_stderr_estimate": figure(f"{test}se"), f"{effect}_p_value": figure(f"{test}p")}
    chosen = pa.table({"batch": figure("batch"), "weight": pc.match_substring(figure("terms"), "Weight")})
    methods = {
        f"{model}, {'' if has_weight else 'not '}including Weight": is_model
        & (is_true(chosen, "batch") == has_batch)
        & (is_true(chosen, "weight") == has_weight)
        for has_batch, model in enumerate(_MODELS)
        for has_weight in (False, True)
    }
    has_both_sexes = pc.if_else(is_one_of(results, "standard_sexes", ["both"]), True, None)
    return columns | {
        "p_value": figure("p"),
        "statistical_method": first_that_holds(methods, None),
        "batch_significant": chosen["batch"],
        "variance_significant": pc.invert(figure("unequal_variance")),  # The IMPC's true means equal.
        "interaction_significant": pc.and_(
            has_both_sexes, pc.match_substring(figure("terms"), "Genotype:Sex")
        ),
        "group_1_genotype": first_that_holds({"control": is_model}, None),
        "group_2_genotype": first_that_holds({"experimental": is_model}, None),
        "soft_windowing_bandwidth": pc.if_else(is_model, window(results, "l"), None),
        "soft_windowing_shape": pc.if_else(is_model, window(results, "k"), None),
    }
