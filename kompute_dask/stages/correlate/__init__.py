"""The stage `correlate`: the correlation between phenotypes in control mice."""

from kompute_dask.config.imputation import CorrelateSettings
from kompute_dask.stages.definition import OBSERVATIONS, Stage

STAGE = Stage(
    "correlate",
    revision=2,
    module=f"{__name__}.stage",
    help="Correlate the phenotypes of the control mice.\n\nThe observations need no dates and no mutants.",
    takes=OBSERVATIONS,
    settings=(CorrelateSettings,),
    tables=("correlation.csv", "pvca.csv"),
    in_run=(CorrelateSettings,),
    compares=False,
    quiet_in_run=True,
)
