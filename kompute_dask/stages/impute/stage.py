"""Run `impute`: fit one model to the gene matrix, and impute each partition of genes with it."""

from collections import Counter

from kompute_dask.config.imputation import ImputeSettings
from kompute_dask.config.job import Job
from kompute_dask.engine import ActiveRun, Step, Unit
from kompute_dask.stages.definition import Detail
from kompute_dask.stats.imputation.cells import LEAST_GENES, LEAST_GENES_PER_PHENOTYPE
from kompute_dask.steps.scores.prepare import check_correlation, prepared_scores
from kompute_dask.steps.scores.stored import StoredScores
from kompute_dask.storage.schemas.imputation import WIDE_FILE

check = check_correlation


def perform(run: ActiveRun, job: Job) -> list[str]:
    settings = job.settings(ImputeSettings)
    needs = "--method kompute" if settings.method == "kompute" else None
    scores = prepared_scores(run, job, settings, needs_correlation=needs)
    from kompute_dask.stages.impute import imputing, wide

    record = imputing.impute_cells(run, scores, settings)
    if settings.wide_csv:
        unit = Unit("csv", wide.write_wide, (scores, sorted(record.files)))
        run.execute(Step("write-wide-csv", {}, [unit], after=[record.plan.name]))
    lines = _summary(record.counts, scores, settings.method)
    return lines + ([f"One row per gene: {run.out.locate(WIDE_FILE)}"] if settings.wide_csv else [])


def _summary(counts: Counter[str], scores: StoredScores, method: str) -> list[str]:
    imputed = counts["imputed"] + counts["low_information"]
    empty = counts["genes"] * scores.phenotypes - counts["measured"] - imputed
    lines = [
        f"Cells imputed: {imputed:,} unmeasured pairs of gene and phenotype were predicted, "
        f"{counts['low_information']:,} of them with little information.",
        Detail(
            f"The method was {method}. Of {counts['genes']:,} genes by {scores.phenotypes:,} phenotypes, "
            f"{counts['measured']:,} cells were measured and {empty:,} stay empty."
        ),
    ]
    if not imputed:
        lines[0] = "Cells imputed: none" + (", as every gene has every phenotype." if not empty else ".")
    reason = (
        f"too few genes to learn from. It takes {LEAST_GENES} genes with several scores, and "
        f"{LEAST_GENES_PER_PHENOTYPE} with the phenotype."
    )
    if counts["too_few_genes"]:
        what = f"{counts['too_few_genes']:,} cells were not imputed" if imputed else "Nothing was imputed"
        lines.append(Detail(f"{what}: {reason}"))
    if counts["unchecked"]:
        lines.append(Detail(f"{counts['unchecked']:,} have no interval and no hit probability: {reason}"))
    return lines
