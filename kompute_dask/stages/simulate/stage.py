"""Run `simulate`: write a synthetic release and its truth, one procedure of one centre per unit."""

import itertools
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kompute_dask.config.job import Job
from kompute_dask.config.simulation import ShapeSettings, SimulateSettings
from kompute_dask.engine import ActiveRun, Output, Step, Unit, part_name
from kompute_dask.engine.plan import Content
from kompute_dask.engine.shuffle import Bucket, buckets_of
from kompute_dask.stages.simulate import release_shape
from kompute_dask.stages.simulate.findings import simulate_findings, term_lines
from kompute_dask.stages.simulate.knowledge import simulate_knowledge
from kompute_dask.stages.simulate.line_rows import simulate_line_rows
from kompute_dask.stages.simulate.tables import OBSERVATIONS, simulate_part
from kompute_dask.stats.simulation.design import Procedure, ProcedureKind, ReleaseDesign
from kompute_dask.stats.simulation.measurements import TIME_POINTS
from kompute_dask.storage.schemas.simulation import TRUE_DISEASES, TRUE_FAULTY_DAYS, TRUE_VIABILITY
from kompute_dask.storage.store import Store

_MUTANTS_PER_GENE = 17
_SECONDS_PER_ROW, _BYTES_PER_ROW = 8e-7, 250
_ROWS_PER_GROUP = 250_000
_FEW_ROWS = 2_000_000  # made in less time than a cluster takes to start


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings, shape = job.settings(SimulateSettings), job.settings(ShapeSettings)
    design = ReleaseDesign(**settings.model_dump())
    places = list(itertools.product(range(design.n_centres), design.procedures()))
    rows = [_most_rows(design, procedure) for _, procedure in places]
    is_small = sum(rows) < _FEW_ROWS
    # The number of parts among which the rows are dealt; 0 leaves them where they are made.
    parts = math.ceil(sum(rows) / release_shape.ROWS_PER_PART) + 1 if shape.real_shape else 0
    units = []
    for index, place in enumerate(places):
        name, costs = part_name(index), (_SECONDS_PER_ROW * rows[index], _BYTES_PER_ROW * rows[index])
        units.append(Unit(name, _write_part, (design, *place, name, parts), *costs, on_driver=is_small))
    for centre in range(design.n_centres if design.viability else 0):
        name = part_name(len(units))
        units.append(Unit(name, _write_line_rows, (design, centre, name, parts), 0.1, on_driver=is_small))
    for centre in range(design.n_centres if parts else 0):
        name = part_name(len(units))
        units.append(Unit(name, _write_findings, (design, centre, name, parts), 0.5, on_driver=is_small))
    units.append(Unit("knowledge", _write_knowledge, (design, shape.real_shape), 0.1, on_driver=is_small))
    record = run.execute(Step("simulate-release", {"settings": [settings, shape]}, units))
    counts = record.counts
    if parts:
        costs = 5 * _SECONDS_PER_ROW * sum(rows) / parts, 6 * _BYTES_PER_ROW * sum(rows) / parts
        units = [
            Unit(
                part_name(index), _write_wide, (design, part_name(index), bucket), *costs, on_driver=is_small
            )
            for index, bucket in enumerate(buckets_of(record))
        ]
        run.execute(Step("mix-observations", {}, units, consumes=record.plan.name))
    return [
        f"Simulated {counts['rows']:,} observations: {run.out.locate('observations')}",
        f"Planted {counts['effects']:,} effects in measured lines: {run.out.locate('truth')}",
        f"Planted {counts['disease_models']:,} models of invented diseases: {run.out.locate('knowledge')}",
    ]


def _most_rows(design: ReleaseDesign, procedure: Procedure) -> float:
    mutants = _MUTANTS_PER_GENE * design.n_genes * (1 + 1.5 * design.repeat_share) / design.n_centres
    mice = design.n_controls + mutants
    return mice * (TIME_POINTS if procedure.kind is ProcedureKind.TIME_SERIES else procedure.size)


def _write_part(
    store: Store, design: ReleaseDesign, centre: int, procedure: Procedure, name: str, parts: int
) -> Output:
    observations, truth, faulty_days = simulate_part(design, centre, procedure)
    effects = truth.filter(pc.field("measured") & (pc.field("true_effect") != 0)).num_rows
    tables = {"truth": truth, TRUE_FAULTY_DAYS.name: faulty_days}
    return _output(design, name, parts, observations, tables, effects=effects)


def _write_line_rows(store: Store, design: ReleaseDesign, centre: int, name: str, parts: int) -> Output:
    rows, truth = simulate_line_rows(design, centre)
    return _output(
        design, name, parts, pa.Table.from_pylist(rows, OBSERVATIONS), {TRUE_VIABILITY.name: truth}
    )


def _write_findings(store: Store, design: ReleaseDesign, centre: int, name: str, parts: int) -> Output:
    rows = list(simulate_findings(design, centre, _random(design, f"findings {name}")))
    return _output(design, name, parts, pa.Table.from_pylist(rows, release_shape.NARROW), {})


def _output(
    design: ReleaseDesign,
    name: str,
    parts: int,
    observations: pa.Table,
    truths: dict[str, pa.Table],
    **counts: int,
) -> Output:
    files: dict[str, Content] = {f"{table}/{name}.parquet": content for table, content in truths.items()}
    counts["rows"] = len(observations)
    if parts:
        return Output(files, counts, buckets=release_shape.dealt(observations, parts, _random(design, name)))
    return Output(files | {f"observations/{name}.parquet": _as_plain_text(observations)}, counts)


def _write_wide(store: Store, design: ReleaseDesign, name: str, bucket: Bucket) -> Output:
    rows = release_shape.widened(bucket.read(store), _random(design, f"mixed {name}"))
    return Output({f"observations/{name}-c000.zstd.parquet": _as_plain_text(rows)})


def _random(design: ReleaseDesign, purpose: str) -> np.random.Generator:
    return np.random.default_rng([design.seed, *purpose.encode()])


def _write_knowledge(store: Store, design: ReleaseDesign, has_findings: bool) -> Output:
    texts, truth = simulate_knowledge(design)
    texts["parameter_to_mp.csv"] += term_lines(design) if has_findings else ""
    files = {f"knowledge/{name}": text.encode() for name, text in texts.items()}
    counts = {"disease_models": truth["planted"].to_numpy().sum()}
    return Output(files | {f"{TRUE_DISEASES.name}/{part_name(0)}.parquet": truth}, counts)


def _as_plain_text(table: pa.Table) -> bytes:
    """Parquet whose text reads back as plain strings, as the IMPC's does, not as dictionaries."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, _ROWS_PER_GROUP, compression="zstd", store_schema=False)
    return sink.getvalue().to_pybytes()
