"""Declare `evaluate`, which measures the accuracy of each imputation method."""

from dataclasses import replace

from kompute_dask.config.imputation import EvaluateSettings, QuickEvaluation
from kompute_dask.stages.definition import SCORES, Stage

STAGE = Stage(
    "evaluate",
    revision=2,
    module=f"{__name__}.stage",
    help="Score each imputation method on hidden or simulated Z-scores.\n\n"
    "Z is as for `impute`; a simulation needs only --correlation.",
    takes=replace(SCORES, is_required=False),
    settings=(EvaluateSettings,),
    tables=("evaluation",),
    frames=("correlation", "mask"),
    in_run=(QuickEvaluation,),
    needs=("impute",),
    off_at_zero="masks",
    quiet_in_run=True,
)
