"""Observations from the IMPC's Solr."""

from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.reading import Selection
from kompute_dask.stages.definition import Stage

STAGE = Stage(
    "fetch",
    revision=1,
    module=f"{__name__}.stage",
    help="Download mutants' observations from the IMPC's Solr, with their controls.",
    settings=(Selection, FetchSettings),
    tables=("observations",),
)
