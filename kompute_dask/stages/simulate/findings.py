"""Simulate the kinds of observation that the IMPC calls by a rule, or never calls. None has an effect."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from kompute_dask.interpret.impc_rules import EMBRYO_LETHALITY, LETHAL, SUBVIABLE
from kompute_dask.stages.simulate.names import centre_names, colony_names
from kompute_dask.stats.simulation.cohort import draw_cohort
from kompute_dask.stats.simulation.design import ReleaseDesign

Row = dict[str, Any]

FINDING_RATE = 0.1  # in mutants and controls alike
_MUTANTS, _CONTROLS = 6, 60
_HISTOLOGY = "IMPC_HIS_003", "Histopathology"
# By procedure and parameter: a mouse's usual row, and its row with a finding.
_OF_MICE: dict[tuple[str, str, str, str], tuple[Row, Row]] = {
    ("IMPC_PAT_002", "Gross Pathology and Tissue Collection", "IMPC_PAT_016_002", "Spleen"): (
        {"sub_term_id": "MP:0002169", "sub_term_name": "no abnormal phenotype detected"},
        {"sub_term_id": "MP:0000691", "sub_term_name": "enlarged spleen"},
    ),
    (*_HISTOLOGY, "IMPC_HIS_033_002", "Heart - MPATH pathological process term"): (
        {"sub_term_id": "MPATH:458", "sub_term_name": "normal"},
        {"sub_term_id": "MPATH:159::MPATH:4", "sub_term_name": "hypertrophy::necrosis"},
    ),
    (*_HISTOLOGY, "IMPC_HIS_184_002", "Heart - Significance score"): ({"category": "0"}, {"category": "1"}),
    (*_HISTOLOGY, "IMPC_HIS_035_002", "Heart - Description"): (
        {"text_value": "Normal"},
        {"text_value": "Thick"},
    ),
    ("IMPC_GEL_003", "Gross Morphology Embryo E9.5", "IMPC_GEL_014_001", "Allantois Morphology"): (
        {"category": "normal", "life_stage_name": "E9.5", "sex": "no data"},
        {"category": "abnormal", "life_stage_name": "E9.5", "sex": "no data"},
    ),
    ("IMPC_GEP_003", "Gross Morphology Embryo E18.5", "IMPC_GEP_005_002", "Responds to touch"): (
        {"category": "yes", "life_stage_name": "E18.5"},
        {"category": "no", "life_stage_name": "E18.5"},
    ),
    ("IMPC_GPM_002", "Gross Morphology Placenta E12.5", "IMPC_GPM_002_001", "Placenta Morphology"): (
        {"category": "normal", "life_stage_name": "E12.5"},
        {"category": "abnormal", "life_stage_name": "E12.5"},
    ),
    **{
        (f"IMPC_{code}_001", name, f"IMPC_{code}_001_001", "Adrenal gland"): (
            {"category": "no expression"},
            {"category": "expression"},
        )
        for code, name in (("ALZ", "Adult LacZ"), ("ELZ", "Embryo LacZ"))
    },
    ("ALTIMPC_EYE_001", "Eye Morphology", "ALTIMPC_EYE_001_001", "Eye"): (
        {"category": "present"},
        {"category": "absent"},
    ),
    ("IMPC_XRY_001", "X-ray", "IMPC_XRY_034_001", "Whole body image"): ({"download_file_path": "image.dcm"},)
    * 2,
}
_OF_LINES = (
    ("IMPC_EVM_001", "Viability E12.5 Secondary Screen", "IMPC_EVM_001_001", "Outcome"),
    ("ESLIM_023_001", "Primary Viability Screen", "ESLIM_023_001_001", "Outcome"),
)
_TYPES = {
    "sub_term_id": "ontological",
    "category": "categorical",
    "text_value": "text",
    "download_file_path": "image_record",
}
_NAMES = ("procedure_stable_id", "procedure_name", "parameter_stable_id", "parameter_name")
# The parameter, category and term of each further entry in the map.
_TERMS = (
    ("IMPC_GEL_014_001", "OVERALL", "MP:0001726"),
    ("IMPC_GEP_005_002", "OVERALL", "MP:0001491"),
    ("IMPC_GPM_002_001", "OVERALL", "MP:0001711"),
    ("IMPC_ALZ_001_001", "OVERALL", "MA:0000116"),
    ("IMPC_EVM_001_001", "Homozygous - Lethal", EMBRYO_LETHALITY["IMPC_EVM_001_001"]),
    ("IMPC_VIA_001_001", "Homozygous - Lethal", LETHAL),
    ("IMPC_VIA_001_001", "Homozygous - Subviable", SUBVIABLE),
)


def simulate_findings(design: ReleaseDesign, centre: int, random: np.random.Generator) -> Iterator[Row]:
    """A centre's observations, without their empty columns."""
    cohort = draw_cohort(design, centre)
    names, shared, days = (
        colony_names(cohort.colonies),
        centre_names(centre),
        cohort.day.astype("datetime64[D]"),
    )
    mutants = shared | {"biological_sample_group": "experimental", "zygosity": "homozygote"}
    lines = [mutants | dict(zip(names, own, strict=True)) for own in zip(*names.values(), strict=True)]
    controls = shared | {
        "biological_sample_group": "control",
        "colony_id": "baseline",
        "zygosity": "wildtype",
    }
    for number, line in enumerate([controls] * _CONTROLS + [line for line in lines for _ in range(_MUTANTS)]):
        mouse = line | {
            "external_sample_id": f"F{centre + 1:02}-{number:07}",
            "sex": ("female", "male")[number % 2],
            "date_of_experiment": f"{days[random.integers(len(days))]}T00:00:00Z",
        }
        has_finding = {key[0]: bool(random.random() < FINDING_RATE) for key in _OF_MICE}
        for key, outcomes in _OF_MICE.items():
            yield _row(mouse, key, outcomes[has_finding[key[0]]])
    for line in lines:
        key, verdict = (
            _OF_LINES[random.integers(len(_OF_LINES))],
            "Lethal" if random.random() < FINDING_RATE else "Viable",
        )
        yield _row(line | {"sex": "both"}, key, {"category": f"Homozygous - {verdict}"})


def term_lines(design: ReleaseDesign) -> str:
    """Further lines of `parameter_to_mp.csv`."""
    return "".join(
        f"{centre_names(centre)['pipeline_stable_id']},{parameter[:8]},{parameter},UNSPECIFIED,ABNORMAL,{category},{term}\n"
        for centre in range(design.n_centres)
        for parameter, category, term in _TERMS
    )


def _row(owner: Row, key: tuple[str, ...], outcome: Row) -> Row:
    return (
        owner
        | dict(zip(_NAMES, key, strict=True))
        | outcome
        | {"observation_type": _TYPES[next(iter(outcome))]}
    )
