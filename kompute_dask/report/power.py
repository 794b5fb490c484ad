"""Word a power study: its design and effect, and the power of each parameter at each threshold."""

from typing import NamedTuple

import pandas as pd

from kompute_dask.report.wording import counted, readable_names
from kompute_dask.storage.schemas.results import FALSE_POSITIVES
from kompute_dask.storage.stored_run import StoredRun

PLACE = ["parameter_stable_id", "phenotyping_center"]


class PowerStudy(NamedTuple):
    """Of the analysis that makes the calls."""

    sentence: str
    overall: pd.Series  # by threshold, the loosest first
    parameters: pd.DataFrame  # `PLACE`, `parameter_name`, `resamples` and each threshold; the weakest first


def power_study(run: StoredRun) -> PowerStudy | None:
    """None unless the resamples have a planted effect, and some could be analysed."""
    study = run.study
    if not (run.has(FALSE_POSITIVES.name) and study["effect"]):
        return None
    wanted = [
        ("level", "in", ["overall", "parameter"]),
        ("analysis", "=", study["analyses"][-1]),
        ("rule", "=", "genotype"),
    ]
    rates, catalog, alpha = (
        run.read(FALSE_POSITIVES.name, filters=wanted).to_pandas(),
        run.catalog(),
        study["alpha"],
    )
    if rates.empty:
        return None
    overall = rates[rates["level"] == "overall"].set_index("threshold")["rate"].sort_index(ascending=False)
    counts = rates[rates["level"] == "parameter"].groupby([*PLACE, "threshold"])[["calls", "tests"]].sum()
    table = (counts["calls"] / counts["tests"]).unstack().reindex(columns=overall.index)
    table = table.assign(resamples=counts["tests"].groupby(PLACE).max()).reset_index()
    table["parameter_name"] = (
        table[PLACE[0]].map(readable_names(catalog, "parameter")).fillna(table[PLACE[0]])
    )

    design = f"a line of {study['line_mice']:,} mice" if study["line_mice"] else "lines like the real ones"
    if study["line_days"] and any(entry.time_axis != "none" for entry in catalog):
        design += f" tested on {counted(study['line_days'], 'day')}"
    sentence = (
        f"with {design}, an effect of {study['effect']:g} SD of the controls is called "
        f"{overall[alpha]:.0%} of the time at p < {alpha:g}."
    )
    weakest_first = table.sort_values([alpha, *overall.index.drop(alpha)], kind="stable")
    return PowerStudy(sentence, overall, weakest_first)
