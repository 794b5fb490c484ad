"""Name the centres, procedures, genes and colonies of a simulated release."""

from typing import NamedTuple

from kompute_dask.stats.simulation.cohort import Colonies
from kompute_dask.stats.simulation.design import Procedure, ProcedureKind
from kompute_dask.storage.schemas.series import GENE_NAMES

_CODES_AND_NAMES = {
    ProcedureKind.NUMERIC: ("NUM", "Assay"),
    ProcedureKind.CATEGORICAL: ("CAT", "Examination"),
    ProcedureKind.TIME_SERIES: ("SER", "Recording"),
}
_HEARING_STIMULI = ("Click", "6kHz", "12kHz", "18kHz", "24kHz", "30kHz")


class ProcedureNames(NamedTuple):
    id: str
    name: str
    parameter_ids: list[str]
    parameter_names: list[str]


def procedure_names(procedure: Procedure) -> ProcedureNames:
    numbers = range(1, procedure.size + 1)
    if procedure.kind is ProcedureKind.HEARING:
        ids = [f"IMPC_ABR_{2 * number:03}_001" for number in numbers]
        names = [f"{stimulus}-evoked ABR threshold" for stimulus in _HEARING_STIMULI[: procedure.size]]
        return ProcedureNames("IMPC_ABR_002", "Auditory Brain Stem Response", ids, names)
    code, title = _CODES_AND_NAMES[procedure.kind]
    group, name = f"SIM_{code}{procedure.number + 1:02}", f"{title} {procedure.number + 1}"
    ids = [f"{group}_{number:03}_001" for number in numbers]
    return ProcedureNames(f"{group}_001", name, ids, [f"{name} trait {number}" for number in numbers])


def centre_names(centre: int) -> dict[str, str]:
    """The columns that all of a centre's rows share."""
    return {
        "phenotyping_center": f"Centre {centre + 1}",
        "pipeline_stable_id": f"SIM{centre + 1:02}_001",
        "strain_accession_id": "MGI:2159965",
        "metadata_group": "d41d8cd98f00b204e9800998ecf8427e",  # the IMPC's for no metadata
        "life_stage_name": "Early adult",
    }


def gene_names(gene: int) -> tuple[str, str]:
    """The symbol and the accession id."""
    return f"Sim{gene + 1}", f"SIM:{gene + 1}"


def colony_names(colonies: Colonies) -> dict[str, list[str]]:
    """The columns that name each colony. A gene's further colonies have alleles of their own."""
    rows = []
    for gene, copy in zip(colonies.gene.tolist(), colonies.copy.tolist(), strict=True):
        (symbol, accession), suffix = gene_names(gene), f"-{copy + 1}" if copy else ""
        allele = f"{symbol}<em{copy + 1}>", f"SIM:A{gene + 1}{suffix}"
        rows.append((f"COL{gene + 1:05}{suffix}", symbol, accession, *allele))
    return dict(zip(("colony_id", *GENE_NAMES), map(list, zip(*rows, strict=True)), strict=True))
