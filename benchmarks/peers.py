"""Other ways to do the same work, timed in CPU seconds."""

import shutil
import subprocess
import warnings
from pathlib import Path
from time import process_time

import pandas as pd
import pyarrow.dataset as ds

from benchmarks.harness import SkippedError
from kompute_dask.config.analysis import AnalyseSettings

SERIES = ["parameter_stable_id", "metadata_group"]
LINE = ["colony_id", "zygosity"]


def mice_of(observations: Path, analyses: pd.DataFrame) -> pd.DataFrame:
    """The mice of each analysis, in the columns that window_search.R reads."""
    rows = pd.read_parquet(observations).dropna(subset="data_point")
    is_control, wanted = rows.biological_sample_group == "control", analyses.assign(analysis=analyses.index)
    controls = rows[is_control].merge(wanted[[*SERIES, "analysis"]])
    mice = pd.concat([controls, rows[~is_control].merge(wanted[[*SERIES, *LINE, "analysis"]])])
    mice = mice[mice.groupby(["analysis", "sex"]).biological_sample_group.transform(_has_enough_mutants)]
    return pd.DataFrame(
        {
            "analysis": mice.analysis,
            "day": (pd.to_datetime(mice.date_of_experiment) - pd.Timestamp(0, tz="UTC")).dt.days,
            "mutant": (mice.biological_sample_group != "control").astype(int),
            "male": (mice.sex == "male").astype(int),
            "y": mice.data_point,
        }
    )


def _has_enough_mutants(group: pd.Series) -> bool:
    return (group != "control").sum() >= AnalyseSettings().min_mice


def nlme_search(mice: pd.DataFrame, work: Path) -> pd.DataFrame:
    """Each analysis's l, k and cpu_seconds."""
    if not shutil.which("Rscript"):
        raise SkippedError("Rscript is not on PATH; install R with nlme")
    if subprocess.run(["Rscript", "-e", "library(nlme)"], capture_output=True).returncode:
        raise SkippedError("R has no nlme package")
    mice.to_csv(work / "mice.csv", index=False)
    script = Path(__file__).with_name("window_search.R")
    subprocess.run(["Rscript", script, work / "mice.csv", work / "nlme.csv"], check=True)
    return pd.read_csv(work / "nlme.csv", index_col="analysis")


def statsmodels_fit(mice: pd.DataFrame) -> float:
    """One unweighted fit with a day effect, averaged over the analyses."""
    try:
        from statsmodels.formula.api import mixedlm
    except ImportError:
        raise SkippedError("statsmodels is not installed; install the `benchmarks` extra") from None
    started = process_time()
    with warnings.catch_warnings(action="ignore"):
        for _, one in mice.groupby("analysis"):
            mixedlm(
                "y ~ mutant * male" if one.male.nunique() == 2 else "y ~ mutant",
                one.reset_index(),
                groups="day",
            ).fit()
    return (process_time() - started) / mice.analysis.nunique()


def pyarrow_read(observations: Path) -> float:
    """Decode every row, and keep none."""
    started = process_time()
    for _ in ds.dataset(observations).to_batches(use_threads=False):
        pass
    return process_time() - started
