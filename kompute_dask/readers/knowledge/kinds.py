"""List the kinds of knowledge file, and where each is published."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from kompute_dask.errors import InputError

_OBO = "https://purl.obolibrary.org/obo"
_MGI = "https://www.informatics.jax.org/downloads/reports"
_INITIATIVE = "https://raw.githubusercontent.com/mapping-commons/mh_mapping_initiative"
_MAPPING_SETS = ("mgi_all", "pistoia", "eye_impc", "hwt_impc", "owt_impc", "pat_impc", "xry_impc")
FETCH_ADVICE = "`kompute-dask fetch --knowledge --out FOLDER`"


@dataclass(frozen=True)
class KnowledgeSource:
    title: str
    usual_name: str  # a pattern. It only helps to explain a file that its content does not identify
    addresses: tuple[str, ...] = ()  # what `fetch --knowledge` downloads
    home: str = ""  # where to look, if not at the one address


# Its permanent address at the OBO Foundry redirects here, but over plain HTTP.
_MP_OBO = f"{_MGI}/MPheno_OBO.ontology"
MOUSE_ONTOLOGY = KnowledgeSource("the Mammalian Phenotype Ontology (mp.obo)", r"mp\.obo", (_MP_OBO,))
HUMAN_ONTOLOGY = KnowledgeSource("the Human Phenotype Ontology (hp.obo)", r"hp\.obo", (f"{_OBO}/hp.obo",))
DISEASES = KnowledgeSource(
    "the diseases' phenotypes (phenotype.hpoa)", r".*\.hpoa", (f"{_OBO}/hp/hpoa/phenotype.hpoa",)
)
DISEASE_GENES = KnowledgeSource(
    "the diseases' genes (genes_to_disease.txt)",
    "genes_to_disease",
    (f"{_OBO}/hp/hpoa/genes_to_disease.txt",),
)
ORTHOLOGUES = KnowledgeSource(
    "MGI's orthologues (HMD_HumanPhenotype.rpt or HOM_MouseHumanSequence.rpt)",
    "HMD_Human|HOM_Mouse",
    (f"{_MGI}/HMD_HumanPhenotype.rpt",),
)
MAPPINGS = KnowledgeSource(
    "mappings of MP to HP terms (such as mp_hp_mgi_all.sssom.tsv)",
    r"(mp_hp|hp_mp).*\.sssom|upheno_mapping",
    (
        *(f"{_INITIATIVE}/master/mappings/mp_hp_{name}.sssom.tsv" for name in _MAPPING_SETS),
        f"{_INITIATIVE}/1adc91a66345a964a94f7c61bb20e46904ff1e65/sources/upheno/upheno_mapping_lexical.csv",
        f"{_INITIATIVE}/f28d36f5a8f5d0690b3729d8c0a28ee9e78bc1cb/sources/upheno/upheno_mapping_logical.csv",
    ),
    home="https://github.com/mapping-commons/mh_mapping_initiative",
)
SIMILARITIES = KnowledgeSource(
    "a table of similarities between HP and MP terms",
    "HP_vs_MP|hp.mp.(phenodigm|mappings|similarit)",
    home="Monarch (HP_vs_MP_semsimian_phenio, at https://doi.org/10.5281/zenodo.18474575) or Exomiser",
)
TERM_MAP = KnowledgeSource(
    "the parameter-to-MP map",
    "parameter_to_mp|mp_chooser",
    home="the pipeline core of https://www.ebi.ac.uk/mi/impc/solr",
)
KINDS = (
    *(MOUSE_ONTOLOGY, HUMAN_ONTOLOGY, DISEASES, DISEASE_GENES, ORTHOLOGUES, MAPPINGS),
    *(SIMILARITIES, TERM_MAP),
)


def saved_as(address: str) -> str:
    return "mp.obo" if address == _MP_OBO else address.rpartition("/")[2]


def kind_by_name(path: str) -> KnowledgeSource | None:
    name = PurePosixPath(path).name
    return next((kind for kind in KINDS if re.match(kind.usual_name, name, re.IGNORECASE)), None)


def advice_on(kind: KnowledgeSource | None) -> str:
    if kind is None:
        return f"Get the files with {FETCH_ADVICE}."
    fetching = "" if kind is SIMILARITIES else f", or with {FETCH_ADVICE}"
    return f"Get it from {kind.home or kind.addresses[0]}{fetching}."


def refusal(problem: str, kind: KnowledgeSource | None) -> InputError:
    """An error made of `problem`, a sentence that names the file, and where to get a sound one."""
    return InputError(f"{problem} {advice_on(kind)}")
