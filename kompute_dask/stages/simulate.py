"""`simulate`: a synthetic release and its truth, one procedure of one centre to a unit."""

import itertools
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.io.simulated import simulate_part
from kompute_dask.io.store import Store
from kompute_dask.stages.engine import Output, Run, Stage, Unit, part_name
from kompute_dask.stats.simulation.design import Design, Kind, Procedure
from kompute_dask.stats.simulation.measurements import TIME_POINTS

_MUTANTS_PER_GENE = 17
_SECONDS_PER_ROW, _BYTES_PER_ROW = 8e-7, 250
_ROWS_PER_GROUP = 250_000
_FEW_ROWS = 2_000_000  # made in less time than a cluster takes to start


@dataclass(frozen=True)
class SimulateSummary:
    observations: str
    truth: str
    rows: int
    effects: int

    def lines(self) -> list[str]:
        return [
            f"Simulated {self.rows:,} observations: {self.observations}",
            f"Planted {self.effects:,} effects in measured lines: {self.truth}",
        ]


def simulate(run: Run, settings: SimulateSettings) -> SimulateSummary:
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
    counts = run.execute(Stage("simulate", {"settings": settings}, units)).counts
    return SimulateSummary(
        run.out.locate("observations"), run.out.locate("truth"), int(counts["rows"]), int(counts["effects"])
    )


def _most_rows(design: Design, procedure: Procedure) -> float:
    mice = design.n_controls + _MUTANTS_PER_GENE * design.n_genes / design.n_centres
    return mice * (TIME_POINTS if procedure.kind is Kind.TIME_SERIES else procedure.size)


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
