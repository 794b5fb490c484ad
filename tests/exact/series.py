"""Series as the exact tests take them, from observations in a DataFrame."""

import numpy as np
import pandas as pd

from kompute_dask.stats.comparisons import FEMALE, MALE, NO_COLONY, Mice, plain_mice, real_lines
from kompute_dask.stats.exact.analysis import analyse_categories, analyse_reference_ranges
from kompute_dask.stats.resampling import effects, streams
from kompute_dask.stats.resampling.structured import structured_lines

ALL = ("standard", "windowed", "calibrated")


def mice(day, sex, value):
    order = np.argsort(day, stable=True)
    day, sex = (np.asarray(column, np.int64)[order] for column in (day, sex))
    return plain_mice(
        day, sex, np.asarray(value, float)[order], np.full(len(day), np.nan), np.full(len(day), NO_COLONY)
    )


def line(females, males, day=None):
    size = len(females) + len(males)
    day = 100 + 7 * np.arange(size) if day is None else np.full(size, day)
    return mice(day, [FEMALE] * len(females) + [MALE] * len(males), [*females, *males])


def steady(values, size=2000):
    value = np.random.default_rng(0).permutation(np.resize(values, size))
    return mice(np.arange(size) // 5, np.arange(size) % 2, value)


def lines_of(*lines):
    joined = Mice(*(np.concatenate(columns) for columns in zip(*lines, strict=True)))
    return real_lines(joined, np.cumsum([0, *(len(line.day) for line in lines)]))


def analyse(is_categorical, controls, lines, min_mice=4, analyses=ALL, **options):
    method = analyse_categories if is_categorical else analyse_reference_ranges
    return pd.DataFrame(method(controls, lines, min_mice=min_mice, alpha=1e-4, analyses=analyses, **options))


def each_series(rows):
    """Yields the key, the controls, the lines and the lines' names."""
    rows = rows[rows.category != "No data"]
    day = pd.to_datetime(rows.date_of_experiment).dt.tz_localize(None).to_numpy("datetime64[D]")
    rows = rows.assign(day=day.astype(np.int64), male=rows.sex == "male")
    for key, series in rows.groupby(["phenotyping_center", "parameter_stable_id", "metadata_group"]):
        series = series.assign(value=series.data_point.fillna(series.category.rank(method="dense") - 1))
        series = series.sort_values(["day", "external_sample_id"])
        is_control = series.biological_sample_group == "control"
        controls, mutants = series[is_control], series[~is_control].groupby(["colony_id", "zygosity"])
        lines = [mice(line.day, line.male, line.value) for _, line in mutants]
        yield key, mice(controls.day, controls.male, controls.value), lines_of(*lines), list(mutants.groups)


def resampled(series, is_categorical, repeats, *, effect=0, empty_days=False, min_mice=4):
    """The results of structured resamples of every line."""
    results = []
    for key, controls, lines, names in series:
        line, repeat = np.indices((len(names), repeats)).reshape(2, -1)
        random = streams.repeat_streams(streams.line_streams(0, key, map(str, names))[line], repeat)
        fake = structured_lines(controls, lines, line, random, empty_days=empty_days)
        if effect:
            shift = effects.shift_categories if is_categorical else effects.shift_values
            fake, _ = shift(controls, fake, random, effect)
        results.append(analyse(is_categorical, controls, fake, min_mice).dropna(subset="p_value"))
    return pd.concat(results, ignore_index=True)


def power_ratio(null, planted, rate=1e-3):
    """The power of `p_value` over that of the IMPC's figure, each where it makes `rate` false calls."""
    ours, impc = (
        (planted[column] < null[column].quantile(rate, interpolation="lower")).mean()
        for column in ("p_value", "standard_p")
    )
    return ours / impc
