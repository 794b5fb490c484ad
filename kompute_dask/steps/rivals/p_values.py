"""List the p-values on which each analysis, ours or a rival, makes its calls under each rule."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from kompute_dask.analyses import CALIBRATED, IMPC_ANALYSES
from kompute_dask.interpret.impc import impc_p, least_p
from kompute_dask.stats.comparisons import Floats
from kompute_dask.steps.rivals.running import RivalOutcome

# By analysis and rule.
PValues = dict[tuple[str, str], Floats]


def p_values_of(results: pa.Table, analyses: Sequence[str], rivals: Sequence[RivalOutcome]) -> PValues:
    return dict(_each(results, analyses, rivals))


def _each(
    results: pa.Table, analyses: Sequence[str], rivals: Sequence[RivalOutcome]
) -> Iterator[tuple[tuple[str, str], Floats]]:
    # Categories get a standard p-value also when only the windowed analysis is asked for.
    for analysis in IMPC_ANALYSES:
        yield (analysis, "genotype"), results[f"{analysis}_p"].to_numpy()
        yield (analysis, "impc"), impc_p(results, analysis)
    if CALIBRATED in analyses:
        yield (CALIBRATED, "genotype"), results["p_value"].to_numpy()
    for rival, _, p in rivals:
        yield (rival.name, "genotype"), p[:, 0]
        if rival.is_window:
            yield (rival.name, "impc"), np.where(np.isnan(p[:, 0]), np.nan, least_p(p.T))
