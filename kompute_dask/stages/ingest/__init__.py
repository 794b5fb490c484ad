"""The stage `ingest`, which regroups observations of any layout and order into series.

It shuffles through storage, so that a lost worker costs one unit. The scan cleans each chunk of the input,
and saves it sorted by series with a tally of its rows per series. From the tallies the driver cuts the series
into parts. Each part is then gathered from one stretch of consecutive rows in every chunk.
"""
