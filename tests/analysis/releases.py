"""Small releases on disk, and their tables."""

import pandas as pd

from kompute_dask.storage.schemas.results import KEY
from tests.simulate.releases import simulated_release

SMALL = {
    "n_centres": 2,
    "n_genes": 16,
    "n_controls": 300,
    "n_parameters": 3,
    "n_categorical": 1,
    "n_hearing": 1,
    "n_time_series": 0,
    "missing_share": 0,
    "effect_share": 0.2,
    "seed": 5,
}


def small_release(**settings):
    return simulated_release(**SMALL | settings)


def saved(observations, path):
    observations.to_parquet(path, index=False)
    return path


def succeed(cli, *arguments):
    outcome = cli(*arguments)
    assert outcome.exit_code == 0, outcome.output
    return outcome


def table(run, name="results"):
    """A table indexed by its key."""
    frame = pd.read_parquet(run / name)
    return frame.set_index([*KEY, "repeat"] if name == "resamples" else KEY).sort_index()


def analysed(cli, observations, out, *options):
    succeed(cli, "analyse", saved(observations, out.with_suffix(".parquet")), "--out", out, *options)
    return table(out)
