"""Declare `simulate`, which writes a synthetic release and the effects planted in it."""

from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.stages.definition import Stage

STAGE = Stage(
    "simulate",
    revision=1,
    module=f"{__name__}.stage",
    help="Write a synthetic release, with invented diseases and the truth beside it.",
    settings=(SimulateSettings,),
    tables=("observations", "truth", "true_viability", "true_diseases", "knowledge"),
    returned=2,
)
