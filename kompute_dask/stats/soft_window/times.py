"""Convert times, peaks and lengths to plain numbers. Dates and durations are counted in days."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kompute_dask.stats.comparisons import Floats

_EPOCH, _DAY = pd.Timestamp(0, tz="UTC"), pd.Timedelta(days=1)


def times_and_peaks(times: ArrayLike, peaks: ArrayLike) -> tuple[Floats, Floats]:
    """The times, NaN where missing, and the distinct peaks. Booleans in `peaks` pick them from the times."""
    points, are_dates = _numbers(times, "times")
    if pd.api.types.is_bool_dtype(_series(peaks)):
        if len(_series(peaks)) != len(points):
            raise ValueError("Boolean peaks need one entry for each of the times.")
        centres = points[_series(peaks).to_numpy(bool, na_value=False)]
    else:
        centres, peaks_are_dates = _numbers(peaks, "peaks")
        if len(centres) and peaks_are_dates != are_dates:
            raise ValueError("Give times and peaks both as dates or both as numbers.")
    centres = np.unique(centres[~np.isnan(centres)])
    if not len(centres) or np.isnan(points).all():
        raise ValueError("A window needs at least one time and one peak.")
    return points, centres


def lengths(values: Any, name: str) -> Floats:
    """Convert positive numbers or durations to numbers."""
    numbers, are_dates = _numbers(values, name)
    if are_dates or not len(numbers) or not (numbers > 0).all():
        raise ValueError(f"{name} must be positive numbers.")
    return numbers


def _series(values: Any) -> pd.Series:
    return pd.Series(list(values) if isinstance(values, set) else values).infer_objects()


def _numbers(values: Any, name: str) -> tuple[Floats, bool]:
    series = _series(values)
    if pd.api.types.is_timedelta64_dtype(series):
        return (series / _DAY).to_numpy(float), False
    if pd.api.types.is_numeric_dtype(series):
        numbers = series.to_numpy(float, na_value=np.nan)
        if np.isinf(numbers).any():
            raise ValueError(f"{name} must be finite.")
        return numbers, False
    try:
        dates = pd.to_datetime(series, format="ISO8601", utc=True)
    except (ValueError, TypeError):
        raise ValueError(f"{name} must be numbers, dates, or text such as 2024-03-01.") from None
    return ((dates - _EPOCH) / _DAY).to_numpy(float), True
