"""A simulated release as tables, under the IMPC's column names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from kompute_dask.methods import FISHER, MIXED_MODEL, REFERENCE_RANGE
from kompute_dask.stats.comparisons import FEMALE, MALE, Integers
from kompute_dask.stats.outcomes import EffectSex
from kompute_dask.stats.simulation.cohort import CONTROL, Cohort, draw_cohort
from kompute_dask.stats.simulation.design import Design, Procedure, ProcedureKind
from kompute_dask.stats.simulation.measurements import Measurements, measure
from kompute_dask.storage.schemas.simulation import TRUTH

_METHODS = {
    ProcedureKind.NUMERIC: MIXED_MODEL,
    ProcedureKind.CATEGORICAL: FISHER,
    ProcedureKind.HEARING: REFERENCE_RANGE,
}
_OBSERVATION_TYPES = {ProcedureKind.CATEGORICAL: "categorical", ProcedureKind.TIME_SERIES: "time_series"}
_PROCEDURE_CODES = {
    ProcedureKind.NUMERIC: "NUM",
    ProcedureKind.CATEGORICAL: "CAT",
    ProcedureKind.TIME_SERIES: "SER",
}
_PROCEDURE_NAMES = {
    ProcedureKind.NUMERIC: "Assay",
    ProcedureKind.CATEGORICAL: "Examination",
    ProcedureKind.TIME_SERIES: "Recording",
}
_HEARING_STIMULI = ("Click", "6kHz", "12kHz", "18kHz", "24kHz", "30kHz")
_CATEGORIES = ("Normal", "Abnormal", "None", "No data")
_ZYGOSITIES = ("homozygote", "heterozygote", "wildtype")
_NO_METADATA = "d41d8cd98f00b204e9800998ecf8427e"


def simulate_part(design: Design, centre: int, procedure: Procedure) -> tuple[pa.Table, pa.Table]:
    """One procedure of one centre: its observations, with text dictionary-encoded, and its truth."""
    cohort = draw_cohort(design, centre)
    measured = measure(design, centre, cohort, procedure)
    return _observations(centre, cohort, procedure, measured), _truth(centre, cohort, procedure, measured)


def _observations(centre: int, cohort: Cohort, procedure: Procedure, measured: Measurements) -> pa.Table:
    is_categorical, is_series = (
        procedure.kind is ProcedureKind.CATEGORICAL,
        procedure.kind is ProcedureKind.TIME_SERIES,
    )
    # A lost score is recorded as "No data"; a lost number leaves no row.
    row, column = np.nonzero(np.isfinite(measured.values) | is_categorical)
    values, rows = measured.values[row, column], len(row)
    parameter = np.zeros(rows, np.int64) if is_series else column
    category = (
        np.nan_to_num(values, nan=_CATEGORIES.index("No data")) if is_categorical else np.full(rows, -1)
    )
    procedure_id, procedure_name, parameter_ids, parameter_names = _names(procedure)
    constants = {
        "phenotyping_center": _centre_name(centre),
        "pipeline_stable_id": f"SIM{centre + 1:02}_001",
        "procedure_stable_id": procedure_id,
        "procedure_name": procedure_name,
        "strain_accession_id": "MGI:2159965",
        "metadata_group": _NO_METADATA,
        "life_stage_name": "Early adult",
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
        }
    )


def _mice(centre: int, cohort: Cohort, mouse: Integers) -> pa.Table:
    line = cohort.line[mouse]
    is_control = line == CONTROL
    gene = np.where(is_control, -1, cohort.lines.gene[line])
    symbols = _gene_symbols(cohort)
    control_colonies, control_colony = _control_colonies(centre, cohort.litter[mouse] * is_control)
    colony = np.where(is_control, len(symbols) + control_colony, gene)
    return pa.table(
        {
            "external_sample_id": _coded([f"M{centre + 1:02}-{m:07}" for m in mouse], np.arange(len(mouse))),
            "biological_sample_group": _coded(["experimental", "control"], is_control),
            "colony_id": _coded(_colonies(cohort) + control_colonies, colony),
            "zygosity": _coded(_ZYGOSITIES, np.where(is_control, 2, cohort.lines.heterozygous[line])),
            "gene_symbol": _coded(symbols, gene),
            "gene_accession_id": _coded([f"SIM:{number + 1}" for number in cohort.genes], gene),
            "allele_symbol": _coded([f"{symbol}<em1>" for symbol in symbols], gene),
            "allele_accession_id": _coded([f"SIM:A{number + 1}" for number in cohort.genes], gene),
            "sex": _coded(["female", "male"], cohort.sex[mouse]),
            "weight": cohort.weight[mouse],
        }
    )


def _control_colonies(centre: int, litter: Integers) -> tuple[list[str], Integers]:
    """Every other centre names its controls' colonies: six at a time, of five litters each."""
    if centre % 2:
        return ["baseline"], np.zeros_like(litter)
    colony = 6 * (litter // 30) + litter % 6
    return [f"WT{centre + 1:02}-{number + 1:05}" for number in range(colony.max(initial=0) + 1)], colony


def _truth(centre: int, cohort: Cohort, procedure: Procedure, measured: Measurements) -> pa.Table:
    if procedure.kind is ProcedureKind.TIME_SERIES:
        return TRUTH.arrow.empty_table()
    shape = (len(cohort.lines.gene), procedure.size)
    line, parameter = np.indices(shape).reshape(2, -1)
    gene = cohort.lines.gene[line]
    counts = np.zeros((2, *shape), np.int64)
    is_mutant = cohort.line[measured.mouse] != CONTROL
    mutant = measured.mouse[is_mutant]
    np.add.at(counts, (cohort.sex[mutant], cohort.line[mutant]), np.isfinite(measured.values[is_mutant]))
    effect, sex = measured.effects.size[gene, parameter], measured.effects.sex[gene, parameter]
    procedure_id, _, parameter_ids, _ = _names(procedure)
    return TRUTH.table(
        {
            "phenotyping_center": pa.repeat(_centre_name(centre), len(line)),
            "procedure_stable_id": pa.repeat(procedure_id, len(line)),
            "parameter_stable_id": _coded(parameter_ids, parameter),
            "colony_id": _coded(_colonies(cohort), gene),
            "zygosity": _coded(_ZYGOSITIES, cohort.lines.heterozygous[line]),
            "gene_symbol": _coded(_gene_symbols(cohort), gene),
            "method": pa.repeat(_METHODS[procedure.kind].name, len(line)),
            "measured": counts.any(axis=0).ravel(),
            "females_measured": counts[FEMALE].ravel(),
            "males_measured": counts[MALE].ravel(),
            "true_effect": effect,
            "true_shift": effect * measured.sd[parameter],
            "true_sex": _coded([member.name.lower() for member in EffectSex], np.where(effect != 0, sex, -1)),
        }
    )


def _names(procedure: Procedure) -> tuple[str, str, list[str], list[str]]:
    """The procedure's id and name, and its parameters' ids and names."""
    numbers = range(1, procedure.size + 1)
    if procedure.kind is ProcedureKind.HEARING:
        ids = [f"IMPC_ABR_{2 * number:03}_001" for number in numbers]
        names = [f"{stimulus}-evoked ABR threshold" for stimulus in _HEARING_STIMULI[: procedure.size]]
        return "IMPC_ABR_002", "Auditory Brain Stem Response", ids, names
    group = f"SIM_{_PROCEDURE_CODES[procedure.kind]}{procedure.number + 1:02}"
    name = f"{_PROCEDURE_NAMES[procedure.kind]} {procedure.number + 1}"
    ids = [f"{group}_{number:03}_001" for number in numbers]
    return f"{group}_001", name, ids, [f"{name} trait {number}" for number in numbers]


def _centre_name(centre: int) -> str:
    return f"Centre {centre + 1}"


def _gene_symbols(cohort: Cohort) -> list[str]:
    return [f"Sim{number + 1}" for number in cohort.genes]


def _colonies(cohort: Cohort) -> list[str]:
    return [f"COL{number + 1:05}" for number in cohort.genes]


def _coded(labels: Sequence[str], codes: np.ndarray[Any, Any]) -> pa.DictionaryArray:
    """Text that is stored once per label. A negative code is null."""
    return pa.DictionaryArray.from_arrays(
        pa.array(codes.astype(np.int32), mask=codes < 0), pa.array(labels, pa.string())
    )
