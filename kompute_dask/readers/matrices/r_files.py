"""Read matrices and data frames saved by R's `saveRDS` and `save`."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from kompute_dask.errors import InputError
from kompute_dask.readers.tables import InputFile

if TYPE_CHECKING:
    import pandas as pd


def read_r_frame(file: InputFile, name: str | None, *, square: bool) -> "pd.DataFrame":
    """The object called `name`, else the only matrix or data frame, else the only (non-)square one."""
    objects = {key: value for key, value in _objects(file).items() if getattr(value, "ndim", 0) == 2}
    if not objects:
        raise InputError(f"{file.name} holds no matrix or data frame. Save one with saveRDS().")
    fitting = [key for key, value in objects.items() if (value.shape[0] == value.shape[1]) == square]
    if len(objects) == 1 or name in fitting:
        return _as_frame(objects[name if name in objects else next(iter(objects))])
    if len(fitting) != 1:
        raise InputError(
            f"{file.name} holds {', '.join(objects)}. Choose one with --sheet, or save it alone."
        )
    return _as_frame(objects[fitting[0]])


def _objects(file: InputFile) -> dict[str, Any]:
    import rdata

    with file.open() as stream:
        content = stream.read()
    try:
        # rdata warns of every class that it has no converter for, such as a tibble's.
        with warnings.catch_warnings(action="ignore"):
            parsed = rdata.parser.parse_data(content, extension=".rds" if file.suffix == ".rds" else ".rda")
            classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _dates, "POSIXct": _moments}
            converted = rdata.conversion.convert(parsed, constructor_dict=classes)
    except Exception:  # a damaged file fails wherever the parser happens to be
        raise InputError(f"{file.name} is not a whole R data file. Save it again with saveRDS().") from None
    named = converted if isinstance(converted, dict) else {"": converted}
    return {str(key): value for key, value in named.items()}


def _dates(days: Any, _: Any) -> Any:
    import pandas as pd

    return pd.to_datetime(_floats(days), unit="D").array


def _moments(seconds: Any, attributes: Any) -> Any:
    """Convert POSIXct to timestamps in the zone in which R shows them, or in UTC if it has none."""
    import pandas as pd

    zone = next(iter(attributes.get("tzone", ())), "") or "UTC"
    return pd.to_datetime(_floats(seconds), unit="s", utc=True).tz_convert(str(zone)).array


def _floats(numbers: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(numbers, float), np.nan)


def _as_frame(value: Any) -> "pd.DataFrame":
    """Convert to a DataFrame. A matrix arrives as an xarray if it has dimnames, else as a NumPy array."""
    import pandas as pd

    frame = value.to_pandas() if hasattr(value, "to_pandas") else pd.DataFrame(value)
    return frame.rename_axis(index=None, columns=None)
