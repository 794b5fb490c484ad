"""Declare `diseases`, which scores how much each line resembles each human disease."""

from kompute_dask.config.diseases import DiseaseSettings, KnowledgeSettings, TermSettings
from kompute_dask.config.reading import TableFormat
from kompute_dask.stages.definition import Input, Stage

STAGE = Stage(
    "diseases",
    revision=1,
    module=f"{__name__}.stage",
    help="Score every line against every human disease, by PhenoDigm.\n\n"
    "CALLS is the --out of `analyse` or `run`, or a table of genes and MP terms such as the IMPC's "
    "genotype-phenotype assertions.",
    takes=Input("calls", "CALLS", (TableFormat,)),
    settings=(KnowledgeSettings, TermSettings, DiseaseSettings),
    tables=("disease_models", "disease_counts"),
    in_run=(KnowledgeSettings, DiseaseSettings),
    lends=(KnowledgeSettings,),
    off_without="knowledge",
)
