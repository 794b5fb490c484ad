"""A gene's lines, pooled over colonies and centres."""

from kompute_dask.stages.definition import Input, Stage

STAGE = Stage(
    "pool",
    revision=1,
    module=f"{__name__}.stage",
    help="Pool each gene's lines over colonies and centres.\n\nRUN is the --out of `analyse` or `run`.",
    takes=Input("run", "RUN"),
    tables=("genes",),
    in_run=(),
)
