"""Run `simulate`: write a synthetic release and its truth, one procedure of one centre per unit."""

import itertools

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kompute_dask.config.job import Job
from kompute_dask.config.simulation import SimulateSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.stages.simulate.knowledge import simulate_knowledge
from kompute_dask.stages.simulate.line_rows import simulate_line_rows
from kompute_dask.stages.simulate.tables import OBSERVATIONS, simulate_part
from kompute_dask.stats.simulation.design import Design, Procedure, ProcedureKind
from kompute_dask.stats.simulation.measurements import TIME_POINTS
from kompute_dask.storage.schemas.simulation import TRUE_DISEASES, TRUE_FAULTY_DAYS, TRUE_VIABILITY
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
    units = []
    for index, place in enumerate(places):
        name, costs = part_name(index), (_SECONDS_PER_ROW * rows[index], _BYTES_PER_ROW * rows[index])
        units.append(Unit(name, _write_part, (design, *place, name), *costs, on_driver=is_small))
    for centre in range(design.n_centres if design.viability else 0):
        name = part_name(len(units))
        units.append(Unit(name, _write_line_rows, (design, centre, name), 0.1, on_driver=is_small))
    units.append(Unit("knowledge", _write_knowledge, (design,), 0.1, on_driver=is_small))
    counts = run.execute(Step("simulate-release", {"settings": [settings]}, units)).counts
    return [
        f"Simulated {counts['rows']:,} observations: {run.out.locate('observations')}",
        f"Planted {counts['effects']:,} effects in measured lines: {run.out.locate('truth')}",
        f"Planted {counts['disease_models']:,} models of invented diseases: {run.out.locate('knowledge')}",
    ]


def _most_rows(design: Design, procedure: Procedure) -> float:
    mutants = _MUTANTS_PER_GENE * design.n_genes * (1 + 1.5 * design.repeat_share) / design.n_centres
    mice = design.n_controls + mutants
    return mice * (TIME_POINTS if procedure.kind is ProcedureKind.TIME_SERIES else procedure.size)


def _write_part(store: Store, design: Design, centre: int, procedure: Procedure, name: str) -> Output:
    observations, truth, faulty_days = simulate_part(design, centre, procedure)
    effects = truth.filter(pc.field("measured") & (pc.field("true_effect") != 0)).num_rows
    tables = {
        "observations": _as_plain_text(observations),
        "truth": truth,
        TRUE_FAULTY_DAYS.name: faulty_days,
    }
    files = {f"{table}/{name}.parquet": content for table, content in tables.items()}
    return Output(files, {"rows": observations.num_rows, "effects": effects})


def _write_line_rows(store: Store, design: Design, centre: int, name: str) -> Output:
    rows, truth = simulate_line_rows(design, centre)
    observations = _as_plain_text(pa.Table.from_pylist(rows, OBSERVATIONS))
    files = {f"observations/{name}.parquet": observations, f"{TRUE_VIABILITY.name}/{name}.parquet": truth}
    return Output(files, {"rows": len(rows)})


def _write_knowledge(store: Store, design: Design) -> Output:
    texts, truth = simulate_knowledge(design)
    files = {f"knowledge/{name}": text.encode() for name, text in texts.items()}
    counts = {"disease_models": truth["planted"].to_numpy().sum()}
    return Output(files | {f"{TRUE_DISEASES.name}/{part_name(0)}.parquet": truth}, counts)


def _as_plain_text(table: pa.Table) -> bytes:
    """Parquet whose text reads back as plain strings, as the IMPC's does, not as dictionaries."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, _ROWS_PER_GROUP, compression="zstd", store_schema=False)
    return sink.getvalue().to_pybytes()
