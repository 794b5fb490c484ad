"""Turn simulated measurements into tables of observations and truth, with the IMPC's column names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.methods import FISHER, MIXED_MODEL, REFERENCE_RANGE
from kompute_dask.stages.simulate.names import centre_names, colony_names, procedure_names
from kompute_dask.stats.comparisons import FEMALE, MALE, Integers
from kompute_dask.stats.outcomes import EffectSex
from kompute_dask.stats.simulation.cohort import CONTROL, SimulatedCohort, draw_cohort
from kompute_dask.stats.simulation.design import Procedure, ProcedureKind, ReleaseDesign
from kompute_dask.stats.simulation.measurements import Measurements, measure
from kompute_dask.storage.schemas.simulation import TRUE_FAULTY_DAYS, TRUTH

_METHODS = {
    ProcedureKind.NUMERIC: MIXED_MODEL.name,
    ProcedureKind.CATEGORICAL: FISHER.name,
    ProcedureKind.HEARING: REFERENCE_RANGE.name,
}
_OBSERVATION_TYPES = {ProcedureKind.CATEGORICAL: "categorical", ProcedureKind.TIME_SERIES: "time_series"}
_CATEGORIES = ("Normal", "Abnormal", "None", "No data")
_ZYGOSITIES = ("homozygote", "heterozygote", "wildtype")
_COLUMNS = (
    *("phenotyping_center", "pipeline_stable_id", "procedure_stable_id", "procedure_name"),
    *("strain_accession_id", "metadata_group", "life_stage_name", "observation_type"),
    *("parameter_stable_id", "parameter_name", "external_sample_id", "biological_sample_group"),
    *("colony_id", "zygosity", "gene_symbol", "gene_accession_id", "allele_symbol", "allele_accession_id"),
    *("sex", "weight", "date_of_experiment", "data_point", "category", "discrete_point", "text_value"),
)
_NUMBERS = ("weight", "data_point", "discrete_point")
OBSERVATIONS = pa.schema({name: pa.float64() if name in _NUMBERS else pa.string() for name in _COLUMNS})


def simulate_part(design: ReleaseDesign, centre: int, procedure: Procedure) -> tuple[pa.Table, ...]:
    """One procedure of one centre: its observations (text dictionary-encoded), truth and faulty days."""
    cohort = draw_cohort(design, centre)
    measured = measure(design, centre, cohort, procedure)
    place = {
        "phenotyping_center": centre_names(centre)["phenotyping_center"],
        "procedure_stable_id": procedure_names(procedure)[0],
    }
    days = [place | {"date": str(day)} for day in measured.faulty_days.astype("datetime64[D]")]
    parts = (make(centre, cohort, procedure, measured) for make in (_observations, _truth))
    return *parts, pa.Table.from_pylist(days, TRUE_FAULTY_DAYS.arrow)


def _observations(
    centre: int, cohort: SimulatedCohort, procedure: Procedure, measured: Measurements
) -> pa.Table:
    is_categorical = procedure.kind is ProcedureKind.CATEGORICAL
    is_series = procedure.kind is ProcedureKind.TIME_SERIES
    # A lost score is recorded as "No data"; a lost number leaves no row.
    row, column = np.nonzero(np.isfinite(measured.values) | is_categorical)
    values, rows = measured.values[row, column], len(row)
    parameter = np.zeros(rows, np.int64) if is_series else column
    category = (
        np.nan_to_num(values, nan=_CATEGORIES.index("No data")) if is_categorical else np.full(rows, -1)
    )
    procedure_id, procedure_name, parameter_ids, parameter_names = procedure_names(procedure)
    constants = {
        **centre_names(centre),
        "procedure_stable_id": procedure_id,
        "procedure_name": procedure_name,
        "observation_type": _OBSERVATION_TYPES.get(procedure.kind, "unidimensional"),
    }
    days, day = np.unique(measured.day, return_inverse=True)
    mice = _mice(centre, cohort, measured.mouse).take(row)
    return pa.table(
        {
            **{name: _coded([text], np.zeros(rows)) for name, text in constants.items()},
            "parameter_stable_id": _coded(parameter_ids, parameter),
            "parameter_name": _coded(parameter_names, parameter),
            **dict(zip(mice.column_names, mice.columns, strict=True)),
            "date_of_experiment": _coded([f"{d}T00:00:00Z" for d in days.astype("datetime64[D]")], day[row]),
            "data_point": pa.nulls(rows, pa.float64()) if is_categorical else values,
            "category": _coded(_CATEGORIES, category),
            "discrete_point": column.astype(float) if is_series else pa.nulls(rows, pa.float64()),
            "text_value": _coded([], np.full(rows, -1)),
        }
    ).select(_COLUMNS)


def _mice(centre: int, cohort: SimulatedCohort, mouse: Integers) -> pa.Table:
    line = cohort.line[mouse]
    is_control = line == CONTROL
    own = np.where(is_control, -1, cohort.lines.colony[line])
    names = colony_names(cohort.colonies)
    colonies = names.pop("colony_id")
    control_colonies, control_colony = _control_colonies(centre, cohort.litter[mouse] * is_control)
    colony = np.where(is_control, len(colonies) + control_colony, own)
    return pa.table(
        {
            "external_sample_id": _coded([f"M{centre + 1:02}-{m:07}" for m in mouse], np.arange(len(mouse))),
            "biological_sample_group": _coded(["experimental", "control"], is_control),
            "colony_id": _coded(colonies + control_colonies, colony),
            "zygosity": _coded(_ZYGOSITIES, np.where(is_control, 2, cohort.lines.heterozygous[line])),
            **{column: _coded(labels, own) for column, labels in names.items()},
            "sex": _coded(["female", "male"], cohort.sex[mouse]),
            "weight": cohort.weight[mouse],
        }
    )


def _control_colonies(centre: int, litter: Integers) -> tuple[list[str], Integers]:
    """Name the controls' colonies, which only every other centre does: six at a time, of five litters."""
    if centre % 2:
        return ["baseline"], np.zeros_like(litter)
    colony = 6 * (litter // 30) + litter % 6
    return [f"WT{centre + 1:02}-{number + 1:05}" for number in range(colony.max(initial=0) + 1)], colony


def _truth(centre: int, cohort: SimulatedCohort, procedure: Procedure, measured: Measurements) -> pa.Table:
    shape = (len(cohort.lines.colony), procedure.size)
    line, parameter = np.indices(shape).reshape(2, -1)
    colony, names = cohort.lines.colony[line], colony_names(cohort.colonies)
    counts = np.zeros((2, *shape), np.int64)
    is_mutant = cohort.line[measured.mouse] != CONTROL
    mutant = measured.mouse[is_mutant]
    has_value = np.isfinite(measured.values[is_mutant])
    if procedure.kind is ProcedureKind.TIME_SERIES:
        has_value = has_value.any(axis=1, keepdims=True)
    np.add.at(counts, (cohort.sex[mutant], cohort.line[mutant]), has_value)
    effect, sex, is_shape = (field[colony, parameter] for field in measured.effects)
    procedure_id, _, parameter_ids, _ = procedure_names(procedure)
    return TRUTH.table(
        {
            "phenotyping_center": pa.repeat(centre_names(centre)["phenotyping_center"], len(line)),
            "procedure_stable_id": pa.repeat(procedure_id, len(line)),
            "parameter_stable_id": _coded(parameter_ids, parameter),
            "colony_id": _coded(names["colony_id"], colony),
            "zygosity": _coded(_ZYGOSITIES, cohort.lines.heterozygous[line]),
            "gene_symbol": _coded(names["gene_symbol"], colony),
            "method": pa.repeat(pa.scalar(_METHODS.get(procedure.kind), pa.string()), len(line)),
            "measured": counts.any(axis=0).ravel(),
            "females_measured": counts[FEMALE].ravel(),
            "males_measured": counts[MALE].ravel(),
            "true_effect": effect,
            "true_shift": effect * measured.sd[parameter],
            "true_sex": _coded([member.name.lower() for member in EffectSex], np.where(effect != 0, sex, -1)),
            "true_change": _coded(["level", "shape"], np.where(effect != 0, is_shape, -1)),
        }
    )


def _coded(labels: Sequence[str], codes: np.ndarray[Any, Any]) -> pa.DictionaryArray:
    """Text that is stored once per label. A negative code is null."""
    indices = pa.array(codes.astype(np.int32), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array(labels, pa.string()))
