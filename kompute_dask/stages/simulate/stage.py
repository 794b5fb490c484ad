"""`simulate`: a synthetic release and its truth, one procedure of one centre to a unit."""

import itertools

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kompute_dask.config.job import Job
from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.stages.simulate.tables import simulate_part
from kompute_dask.stats.simulation.design import Design, Procedure, ProcedureKind
from kompute_dask.stats.simulation.measurements import TIME_POINTS
from kompute_dask.storage.store import Store

_MUTANTS_PER_GENE = 17
_SECONDS_PER_ROW, _BYTES_PER_ROW = 8e-7, 250
_ROWS_PER_GROUP = 250_000
_FEW_ROWS = 2_000_000  # made in less time than a cluster takes to start


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings = job.settings(SimulateSettings)
    design = Design(**settings.model_dump())
    places = list(itertools.product(range(design.n_centres), design.procedures()))
    rows = [_most_rows(design, procedure) for _, procedure in places]
    is_small = sum(rows) < _FEW_ROWS
    units = [
        Unit(
            part_name(index),
            _write_part,
            (design, *place, part_name(index)),
            seconds=_SECONDS_PER_ROW * rows[index],
            memory=_BYTES_PER_ROW * rows[index],
            on_driver=is_small,
        )
        for index, place in enumerate(places)
    ]
    counts = run.execute(Step("simulate-release", {"settings": [settings]}, units)).counts
    return [
        f"Simulated {counts['rows']:,} observations: {run.out.locate('observations')}",
        f"Planted {counts['effects']:,} effects in measured lines: {run.out.locate('truth')}",
    ]


def _most_rows(design: Design, procedure: Procedure) -> float:
    mice = design.n_controls + _MUTANTS_PER_GENE * design.n_genes / design.n_centres
    return mice * (TIME_POINTS if procedure.kind is ProcedureKind.TIME_SERIES else procedure.size)


def _write_part(store: Store, design: Design, centre: int, procedure: Procedure, name: str) -> Output:
    observations, truth = simulate_part(design, centre, procedure)
    effects = truth.filter(pc.field("measured") & (pc.field("true_effect") != 0)).num_rows
    return Output(
        files={f"observations/{name}.parquet": _as_plain_text(observations), f"truth/{name}.parquet": truth},
        counts={"rows": observations.num_rows, "effects": effects},
    )


def _as_plain_text(table: pa.Table) -> bytes:
    """Parquet whose text reads back as plain strings, as the IMPC's does, not as dictionaries."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, _ROWS_PER_GROUP, compression="zstd", store_schema=False)
    return sink.getvalue().to_pybytes()
