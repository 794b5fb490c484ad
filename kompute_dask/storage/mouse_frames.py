"""Build the DataFrame of mice that `run.mice()` returns and that users' tests and windows take."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from kompute_dask.stats.comparisons import Mice


def mouse_frame(
    mice: Mice, ids: pa.ChunkedArray, is_mutant: NDArray[np.bool_], categories: Sequence[str], is_dated: bool
) -> pd.DataFrame:
    names = np.array(categories, object)
    return pd.DataFrame(
        {
            "mouse_id": ids.combine_chunks().to_pandas(),
            "date": mice.day.astype("datetime64[D]") if is_dated else pd.NaT,
            "sex": np.array(["female", "male"])[mice.sex],
            "is_mutant": is_mutant,
            "value": names[mice.value.astype(int)] if len(names) else mice.value,
            "body_weight": mice.weight,
        }
    )
