"""The stage `resample`: measure the false-positive rate or, with a planted effect, the power."""

from kompute_dask.config.analysis import AnalyseSettings, OptionalResampling, ResampleSettings
from kompute_dask.stages.definition import OBSERVATIONS, Stage

STAGE = Stage(
    "resample",
    revision=1,
    module=f"{__name__}.stage",
    help="Measure the false-positive rate on controls presented as mutants; with --effect, the power.",
    takes=OBSERVATIONS,
    settings=(ResampleSettings, AnalyseSettings),
    tables=("false_positives", "resamples"),
    in_run=(OptionalResampling, AnalyseSettings),
    off_at_zero="repeats",
    quiet_in_run=True,
)
