"""The stage `analyse`: test every line against its controls."""

from kompute_dask.config.analysis import AnalyseSettings, ReleaseSettings
from kompute_dask.stages.definition import OBSERVATIONS, Stage

STAGE = Stage(
    "analyse",
    revision=1,
    module=f"{__name__}.stage",
    help="Test every line against its controls, and list the calls.",
    takes=OBSERVATIONS,
    settings=(AnalyseSettings, ReleaseSettings),
    tables=("results", "associations"),
    in_run=(AnalyseSettings, ReleaseSettings),
)
