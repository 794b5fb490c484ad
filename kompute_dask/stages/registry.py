"""Declare every stage, in the order in which `run` performs them. `--help` loads this, so keep it light."""

from dataclasses import replace

from kompute_dask.config.analysis import (
    AnalyseSettings,
    OptionalResampling,
    ReleaseSettings,
    ResampleSettings,
)
from kompute_dask.config.diseases import DiseaseSettings, KnowledgeSettings, TermSettings
from kompute_dask.config.fetch import FetchSettings
from kompute_dask.config.imputation import (
    CorrelateSettings,
    EvaluateSettings,
    ImputeSettings,
    QuickEvaluation,
)
from kompute_dask.config.publishing import OptionalPublishing
from kompute_dask.config.reading import Selection, TableFormat
from kompute_dask.config.similarity import SimilarSettings
from kompute_dask.config.simulation import ShapeSettings, SimulateSettings
from kompute_dask.config.studies import DrawSettings, ReplicateSettings, RivalSettings
from kompute_dask.stages.definition import OBSERVATIONS, REPORT_FILE, SCORES, Groups, Input, Stage

_IN_ORDER = (
    Stage(
        "simulate",
        revision=2,
        help="Write a synthetic release, with invented diseases and the truth beside it.",
        settings=(SimulateSettings, ShapeSettings),
        tables=("observations", "truth", "true_viability", "true_diseases", "knowledge"),
        returned=2,
    ),
    Stage(
        "fetch",
        revision=1,
        help="Download observations from the IMPC's Solr, or the files that `diseases` needs.",
        settings=(Selection, FetchSettings),
        tables=("observations", "knowledge_files"),
    ),
    Stage("ingest", revision=2),
    Stage(
        "analyse",
        revision=2,
        help="Test every line against its controls, and list the calls.",
        takes=OBSERVATIONS,
        settings=(AnalyseSettings, ReleaseSettings),
        tables=("results", "associations"),
        in_run=(AnalyseSettings, ReleaseSettings),
    ),
    Stage(
        "publish",
        revision=1,
        help="Write a run as the IMPC's release files.\n\n"
        "RUN is the --out of `analyse` or `run`, whose --calls it follows. Without --out, the files are "
        "written into RUN. Nothing is sent anywhere else.",
        takes=Input("run", "RUN", is_default_out=True),
        settings=(KnowledgeSettings,),
        tables=(
            *("statistical_results", "genotype_phenotype", "window_weights"),
            *("statistical-results-ALL.csv.gz", "genotype-phenotype-assertions-ALL.csv.gz"),
        ),
        returned=2,
        in_run=(OptionalPublishing,),
        on_request="publish",
    ),
    Stage(
        "diseases",
        revision=2,
        help="Score every line against every human disease, by PhenoDigm.\n\n"
        "CALLS is the --out of `analyse` or `run`, or a table of genes and MP terms such as the IMPC's "
        "genotype-phenotype assertions.",
        takes=Input("calls", "CALLS", (TableFormat,)),
        settings=(KnowledgeSettings, TermSettings, DiseaseSettings),
        tables=("disease_models", "disease_counts"),
        in_run=(KnowledgeSettings, DiseaseSettings),
        follows=("analyse",),
        lends=(KnowledgeSettings,),
        off_without="knowledge",
    ),
    Stage(
        "resample",
        revision=2,
        help="Measure the false-positive rate on controls presented as mutants; with --effect, the power.",
        takes=OBSERVATIONS,
        settings=(ResampleSettings, RivalSettings, DrawSettings, AnalyseSettings),
        tables=("false_positives", "resamples", "rivals", "draws"),
        in_run=(OptionalResampling, RivalSettings, DrawSettings, AnalyseSettings),
        off_at_zero="repeats",
        follows=(),
        quiet_in_run=True,
    ),
    Stage(
        "replicate",
        revision=1,
        help="Measure how often each analysis's findings in half of a line's days recur in the other half.",
        takes=OBSERVATIONS,
        settings=(ReplicateSettings, RivalSettings, AnalyseSettings),
        tables=("replication", "halves"),
    ),
    Stage(
        "correlate",
        revision=2,
        help="Correlate the phenotypes of the control mice.\n\nThey need no dates and no mutants.",
        takes=OBSERVATIONS,
        settings=(CorrelateSettings,),
        tables=("correlation.csv", "pvca.csv"),
        in_run=(CorrelateSettings,),
        follows=(),
        compares=False,
        quiet_in_run=True,
    ),
    Stage(
        "pool",
        revision=2,
        help="Pool each gene's lines over colonies and centres.\n\n"
        "RUN is the --out of `analyse` or `run`. Without --out, the table is written into RUN.",
        takes=Input("run", "RUN", is_default_out=True),
        tables=("genes",),
        in_run=(),
        follows=("analyse",),
    ),
    Stage(
        "similar",
        revision=1,
        help="List the genes whose measured Z-scores look most alike.\n\n"
        "RUN is the --out of `analyse` or `run`. Without --out, the table is written into RUN.",
        takes=Input("run", "RUN", is_default_out=True),
        settings=(SimilarSettings,),
        tables=("similar_genes",),
        in_run=(SimilarSettings,),
        follows=("analyse",),
        quiet_in_run=True,
    ),
    Stage(
        "impute",
        revision=2,
        help="Impute the Z-scores that were never measured.\n\n"
        "Z is a gene matrix, a table of line-level results, or the --out of `analyse`.",
        takes=SCORES,
        settings=(ImputeSettings,),
        tables=("imputed",),
        frames=("correlation",),
        in_run=(ImputeSettings,),
        follows=("analyse", "correlate", "similar"),  # `similar` stores the same gene matrix
    ),
    Stage(
        "evaluate",
        revision=2,
        help="Score each imputation method on hidden or simulated Z-scores.\n\n"
        "Z is as for `impute`; a simulation needs only --correlation.",
        takes=replace(SCORES, is_required=False),
        settings=(EvaluateSettings,),
        tables=("evaluation",),
        frames=("correlation", "mask"),
        in_run=(QuickEvaluation,),
        follows=("impute",),
        needs=("impute",),
        off_at_zero="masks",
        quiet_in_run=True,
    ),
    Stage("report", revision=2, tables=(REPORT_FILE,), in_run=()),
)
STAGES = {stage.name: stage for stage in _IN_ORDER}


def offered() -> dict[str, Stage]:
    """The stages that have a command and a function."""
    return {name: stage for name, stage in STAGES.items() if stage.help}


def chained() -> list[Stage]:
    return [stage for stage in STAGES.values() if stage.in_run is not None]


def run_groups() -> Groups:
    """The settings of `run`."""
    return (*(group for stage in chained() for group in stage.in_run or ()), *OBSERVATIONS.reading)
