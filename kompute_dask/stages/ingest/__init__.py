"""Ingest: observations in any layout and order become compact series.

It regroups through storage, so that a lost worker costs one unit and not a whole shuffle. The scan cleans
each piece of the input and saves it sorted by series. From the pieces' tallies the driver cuts the series
into parts, and each part is gathered from one stretch of every piece.
"""

from kompute_dask.stages.ingest.stage import ingest

__all__ = ["ingest"]
