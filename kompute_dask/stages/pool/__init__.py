"""The stage `pool`: combine each gene's lines over colonies and centres."""

from kompute_dask.stages.definition import Input, Stage

STAGE = Stage(
    "pool",
    revision=2,
    module=f"{__name__}.stage",
    help="Pool each gene's lines over colonies and centres.\n\n"
    "RUN is the --out of `analyse` or `run`. Without --out, the table is written into RUN.",
    takes=Input("run", "RUN", is_default_out=True),
    tables=("genes",),
    in_run=(),
)
