"""Declare the tables of `diseases`, and those that `analyse` and `fetch` write for it."""

from kompute_dask.storage.schemas.results import COUNT, FLAG, NUMBER, TEXT
from kompute_dask.storage.schemas.schema import Column, TableSchema

# The score from which a line counts as a model of a disease, as in the soft-windowing paper.
MODEL_SCORE = 50
SUPPLIED = "supplied"
LIST_SEPARATOR = "; "
# Of the files that the steps of `diseases` pass to each other, the report reads these too.
KNOWN_DISEASES = "work/diseases/diseases.parquet"  # id, name, terms; in order of id
KNOWN_GENES = "work/diseases/genes.parquet"  # accession, symbol, terms and known diseases of each mouse gene

_ANALYSIS = Column(
    "analysis",
    TEXT,
    f"Whose calls were scored: `standard`, `windowed` or `calibrated` from a run, `{SUPPLIED}` from a table.",
)
_APPROXIMATE = Column(
    "approximate", FLAG, "The terms were compared through ontologies and mappings, not a similarity table."
)

DISEASE_MODELS = TableSchema(
    "disease_models",
    "One row per model, disease and analysis: every known disease of the model's gene, and its best few "
    "others. A model is an allele, a zygosity and a life stage.",
    (
        Column("gene_symbol", TEXT, "The model's gene."),
        Column("gene_accession_id", TEXT, "The gene's MGI id, where the calls give it."),
        Column("allele_symbol", TEXT, "The model's allele, where the calls give it."),
        Column("allele_accession_id", TEXT, "The allele's MGI id, where the calls give it."),
        Column("zygosity", TEXT, "The model's zygosity."),
        Column("life_stage_name", TEXT, "The model's life stage. All embryonic ages are one, `Embryo`."),
        _ANALYSIS,
        Column("disease_id", TEXT, "The disease, such as `ORPHA:710`."),
        Column("disease_name", TEXT, "Its name; null for a known disease that has no annotations."),
        Column("score", NUMBER, "The PhenoDigm score, from 0 to 100: the mean of the next two."),
        Column("max_score", NUMBER, "The best match of two terms, in percent of an ideal model's."),
        Column("average_score", NUMBER, "The average of the terms' best matches, likewise."),
        Column("known", FLAG, "Whether the disease is linked to a human orthologue of the gene."),
        _APPROXIMATE,
        Column("n_model_terms", COUNT, "The model's distinct MP terms; 0 without a call."),
        Column("n_disease_terms", COUNT, "The disease's distinct HPO terms."),
        Column(
            "matched_mp_ids",
            TEXT,
            f"The model's terms that match any of the disease's, best first, joined by `{LIST_SEPARATOR}`.",
        ),
        Column("matched_mp_names", TEXT, "Their names, in the same order; the id where no file has a name."),
        Column("matched_hp_ids", TEXT, "The disease's terms that match any of the model's, likewise."),
        Column("matched_hp_names", TEXT, "Their names, likewise."),
    ),
)

DISEASE_COUNTS = TableSchema(
    "disease_counts",
    f"One row per analysis: how many known pairs of a gene and a disease have a model that scores "
    f"{MODEL_SCORE} or more.",
    (
        _ANALYSIS,
        Column("known_genes", COUNT, "Genes that have a model and a known disease."),
        Column("known_diseases", COUNT, "The known diseases of those genes."),
        Column("known_pairs", COUNT, "Their known pairs."),
        Column("modelled_genes", COUNT, f"Genes in a known pair that scores {MODEL_SCORE} or more."),
        Column("modelled_diseases", COUNT, "Diseases in such a pair."),
        Column("modelled_pairs", COUNT, "Such pairs."),
        _APPROXIMATE,
    ),
)

MP_TERMS = TableSchema(
    "mp_terms",
    "With `--mp-terms` or `--knowledge`: the MP terms that a call of the run's parameters can get.",
    (
        Column("parameter_stable_id", TEXT, "The parameter that is called."),
        Column("pipeline_stable_id", TEXT, "The pipeline in which the term applies; empty for any."),
        Column("outcome", TEXT, "`increased`, `decreased`, `abnormal` or `inferred`."),
        Column("sex", TEXT, "`female`, `male`, or `unspecified` for any."),
        Column("category", TEXT, "The category in lower case, or `overall` for any."),
        Column("mp_term_id", TEXT, "The term."),
        Column("mp_term_name", TEXT, "Its name, from `mp.obo` or the pipeline core."),
    ),
)

KNOWLEDGE_FILES = TableSchema(
    "knowledge_files",
    "One row per file that `fetch --knowledge` downloaded.",
    (
        Column("file", TEXT, "Its name in the folder."),
        Column("address", TEXT, "Where it came from."),
        Column("version", TEXT, "The version that the file states, else the server's date for it, if any."),
        Column("md5", TEXT, "Its checksum."),
    ),
)
