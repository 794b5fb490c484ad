"""A simulated release in memory, for tests that need no files."""

import pyarrow as pa

from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.stages.simulate.tables import simulate_part
from kompute_dask.stats.simulation.design import ReleaseDesign


def simulated_release(**settings):
    """The mice's observations and their truth as DataFrames. Takes the fields of SimulateSettings.

    Each gene has one colony unless `repeat_share` is given.
    """
    design = ReleaseDesign(**SimulateSettings(**{"repeat_share": 0} | settings).model_dump())
    parts = [
        simulate_part(design, centre, procedure)[:2]
        for centre in range(design.n_centres)
        for procedure in design.procedures()
    ]
    return tuple(_as_frame(pa.concat_tables(tables)) for tables in zip(*parts, strict=True))


def _as_frame(table):
    plain = [(f.name, pa.string() if pa.types.is_dictionary(f.type) else f.type) for f in table.schema]
    return table.cast(pa.schema(plain)).to_pandas()
