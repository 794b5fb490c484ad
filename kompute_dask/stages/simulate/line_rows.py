"""Write a centre's pup counts and fertility as the IMPC's line-level rows, with no mouse or date."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from kompute_dask.stages.simulate.names import centre_names, colony_names
from kompute_dask.stats.comparisons import FEMALE, MALE
from kompute_dask.stats.simulation.breeding import UNTESTED, Fate, draw_breeding
from kompute_dask.stats.simulation.cohort import draw_cohort
from kompute_dask.stats.simulation.design import ReleaseDesign
from kompute_dask.storage.schemas.simulation import TRUE_VIABILITY

_SEXES = {FEMALE: "female", MALE: "male"}
_SUBVIABLE_SHARE = 0.125
# For each version of the procedure, the number, name and zygosity of its parameters: all pups, each
# genotype's, and the verdict.
_VIABILITY = {
    "IMPC_VIA_001": (
        (3, "Total pups", "homozygote"),
        (4, "Total pups WT", "homozygote"),
        (5, "Total pups heterozygous", "heterozygote"),
        (6, "Total pups homozygous", "homozygote"),
        (1, "Viability Outcome", "homozygote"),
    ),
    "IMPC_VIA_002": (
        (57, "Total pups", "not_applicable"),
        (58, "Total WTs", "not_applicable"),
        (59, "Total heterozygotes", "heterozygote"),
        (60, "Total homozygotes", "homozygote"),
        (67, "Homozygous animals viability", "homozygote"),
    ),
}
_FERTILITY = {
    MALE: ("IMPC_FER_001_001", "Gross Findings Male"),
    FEMALE: ("IMPC_FER_019_001", "Gross Findings Female"),
}


def simulate_line_rows(design: ReleaseDesign, centre: int) -> tuple[list[dict[str, Any]], pa.Table]:
    """The observations, without their empty columns, and their truth. Centres take the versions in turn."""
    colonies = draw_cohort(design, centre).colonies
    breeding, names = draw_breeding(design, centre, colonies), colony_names(colonies)
    shared = centre_names(centre) | {"biological_sample_group": "experimental"}
    rows = [
        shared | {column: labels[colony] for column, labels in names.items()} | row
        for colony, (pups, sex) in enumerate(zip(breeding.pups.tolist(), breeding.infertile_sex, strict=True))
        for row in (*_viability(pups, is_computed=centre % 2 == 1), *_fertility(sex))
    ]
    truth = {
        "phenotyping_center": [shared["phenotyping_center"]] * len(breeding.fate),
        "colony_id": names["colony_id"],
        "gene_symbol": names["gene_symbol"],
        "true_viability": [Fate(fate).name.lower() for fate in breeding.fate],
        "infertile_sex": [_SEXES.get(sex) for sex in breeding.infertile_sex],
    }
    return rows, TRUE_VIABILITY.table(truth)


def _viability(pups: list[int], *, is_computed: bool) -> Iterator[dict[str, Any]]:
    share = pups[-1] / sum(pups)
    is_scarce = share <= _SUBVIABLE_SHARE if is_computed else share < _SUBVIABLE_SHARE
    verdict = f"Homozygous - {'Lethal' if not share else 'Subviable' if is_scarce else 'Viable'}"
    values: list[dict[str, Any]] = [
        {"observation_type": "unidimensional", "data_point": float(count)} for count in (sum(pups), *pups)
    ]
    kind, column = ("text", "text_value") if is_computed else ("categorical", "category")
    values.append({"observation_type": kind, column: verdict})
    procedure = list(_VIABILITY)[is_computed]
    for (number, name, zygosity), value in zip(_VIABILITY[procedure], values, strict=True):
        yield value | {
            "procedure_stable_id": procedure,
            "procedure_name": "Viability Primary Screen",
            "parameter_stable_id": f"IMPC_VIA_{number:03}_001",
            "parameter_name": name,
            "zygosity": zygosity,
            "sex": "both",
        }


def _fertility(infertile_sex: int) -> Iterator[dict[str, Any]]:
    for sex, (parameter, name) in _FERTILITY.items() if infertile_sex != UNTESTED else ():
        yield {
            "procedure_stable_id": "IMPC_FER_001",
            "procedure_name": "Fertility of Homozygous Knock-out Mice",
            "parameter_stable_id": parameter,
            "parameter_name": name,
            "zygosity": "homozygote",
            "sex": _SEXES[sex],
            "observation_type": "categorical",
            "category": "Infertile" if sex == infertile_sex else "Fertile",
        }
