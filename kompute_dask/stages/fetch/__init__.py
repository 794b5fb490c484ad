"""Declare `fetch`, which downloads observations from the IMPC's Solr, or the files for `diseases`."""

from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.reading import Selection
from kompute_dask.stages.definition import Stage

STAGE = Stage(
    "fetch",
    revision=1,
    module=f"{__name__}.stage",
    help="Download observations from the IMPC's Solr, or the files that `diseases` needs.",
    settings=(Selection, FetchSettings),
    tables=("observations", "knowledge_files"),
)
