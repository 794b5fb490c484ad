"""Give simulated observations the shape of a real release: 67 columns, in unsorted part files."""
# ruff: noqa: SIM905

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.engine.shuffle import split
from kompute_dask.readers.tables import cells
from kompute_dask.stages.simulate.tables import OBSERVATIONS

ROWS_PER_PART = 400_000
COLUMNS = """
experiment_source_file specimen_source_file source_phenotyping_status experiment_id specimen_id
observation_id allele_accession_id gene_accession_id project_name strain_accession_id litter_id
phenotyping_center phenotyping_cons external_sample_id developmental_stage_name developmental_stage_acc
datasource_name age_in_days date_of_birth metadata metadata_group procedure_sequence_id sequence_id
experiment_source_id gene_symbol biological_sample_group sex allele_symbol production_center age_in_weeks
weight weight_date weight_days_old weight_parameter_stable_id colony_id zygosity allelic_composition
pipeline_name pipeline_stable_id procedure_name procedure_stable_id procedure_group parameter_name
parameter_stable_id parameter_status observation_type data_point text_value category strain_name
genetic_background date_of_experiment sub_term_name sub_term_id sub_term_description discrete_point
time_point download_file_path file_type image_link increment_value parameter_association_stable_id
parameter_association_sequence_id parameter_association_name parameter_association_value life_stage_name
life_stage_acc
""".split()
NARROW = pa.schema(
    [*OBSERVATIONS, *((name, pa.string()) for name in ("sub_term_id", "sub_term_name", "download_file_path"))]
)
_WHOLE_NUMBERS = ("age_in_days", "age_in_weeks", "weight_days_old")
_LIFE_STAGES = {
    "E9.5": "IMPCLS:0001",
    "E12.5": "IMPCLS:0002",
    "E18.5": "IMPCLS:0004",
    "Early adult": "IMPCLS:0005",
}
_CONSTANTS = {"project_name": "SIM", "strain_name": "C57BL/6N", "genetic_background": "involves: C57BL/6N"}


def dealt(observations: pa.Table, parts: int, random: np.random.Generator) -> list[pa.Table]:
    """The rows of each part, with the columns of `NARROW`."""
    size, names = len(observations), observations.column_names
    rows = pa.table(
        [observations[name] if name in names else pa.nulls(size) for name in NARROW.names], NARROW.names
    )
    return split(rows.cast(NARROW), random.integers(parts, size=size), parts)


def widened(rows: pa.Table, random: np.random.Generator) -> pa.Table:
    """One part, in random order. Columns that nothing reads are empty."""
    rows, size = rows.take(random.permutation(len(rows))), len(rows)
    procedure = rows["procedure_stable_id"]
    specimen = _digests(rows["external_sample_id"])
    visitor = pc.coalesce(specimen, _digests(rows["colony_id"]))
    halves = (pc.utf8_slice_codeunits(digest, 0, 16) for digest in (visitor, _digests(procedure)))
    ids = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(32), size, [None, pa.py_buffer(random.bytes(16 * size).hex().encode())]
    )
    columns = {name: rows[name] for name in rows.column_names} | {
        "observation_id": ids.cast(pa.string()),
        "specimen_id": specimen,
        "experiment_id": pc.binary_join_element_wise(*halves, ""),
        "production_center": rows["phenotyping_center"],
        "pipeline_name": pc.binary_join_element_wise(rows["phenotyping_center"], "pipeline", " "),
        "procedure_group": pc.replace_substring_regex(procedure, r"_\d+$", ""),
        "datasource_name": pc.if_else(pc.starts_with(procedure, "ESLIM"), "EuroPhenome", "IMPC"),
        "life_stage_acc": cells.relabel(cells.encode(rows["life_stage_name"]), _LIFE_STAGES.get),
        **{name: rows[name].cast(pa.string()) for name in ("data_point", "weight", "discrete_point")},
        **{name: cells.repeated(text, size) for name, text in _CONSTANTS.items()},
        **{name: pa.nulls(size, pa.int32()) for name in _WHOLE_NUMBERS},
    }
    return pa.table([columns.get(name, cells.repeated(None, size)) for name in COLUMNS], COLUMNS)


def _digests(labels: pa.ChunkedArray) -> pa.Array:
    digests = cells.relabel(
        cells.encode(labels), lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
    )
    return digests.dictionary_decode()
