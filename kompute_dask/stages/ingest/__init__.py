"""Ingest: observations in any layout and order become compact series.

It regroups through storage, so that a lost worker costs one unit and not a whole shuffle. The scan cleans
each chunk of the input and saves it sorted by series. From the chunks' tallies the driver cuts the series
into parts, and each part is gathered from one stretch of every chunk.
"""

from kompute_dask.stages.definition import Stage

STAGE = Stage("ingest", revision=1, module=f"{__name__}.stage")
