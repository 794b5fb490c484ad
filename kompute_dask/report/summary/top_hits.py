"""List the top pooled genes, disease models, imputed scores and correlations for the terminal."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.criteria import FDR
from kompute_dask.report import listings
from kompute_dask.report.gene import leading_analysis
from kompute_dask.report.summary import Conclusion
from kompute_dask.report.typesetting import aligned
from kompute_dask.report.wording import Row, printable, readable_names
from kompute_dask.storage.schemas.diseases import DISEASE_MODELS
from kompute_dask.storage.schemas.imputation import CORRELATION_FILE, EVALUATION, IMPUTED, SIMILAR_GENES
from kompute_dask.storage.schemas.results import GENES
from kompute_dask.storage.stored_run import StoredRun

MOST_LISTED = 5


def pooled(run: StoredRun) -> Conclusion:
    rows = _first(run, GENES.name, pc.field("n_lines") > 1, ("p_value", "ascending"))
    if not rows:
        return Conclusion(
            ["No gene has two lines of one zygosity with the same parameter, so pooling adds nothing."]
        )
    found = [row for row in rows if row["significant"] or row["q_value"] < FDR]
    title = (
        "The strongest of those from several lines (* is a call):"
        if found
        else "Nothing stands out; the nearest is:"
    )
    return Conclusion(
        [title, *listings.pooled(found or rows[:1], indent="  ")],
        ["Trust them as far as the lines' own p-values, and less where the lines disagree."],
        rows[0]["gene_symbol"],
    )


def diseases(run: StoredRun) -> Conclusion:
    scored = (pc.field("analysis") == leading_analysis(run)) & (pc.field("score") > 0)
    known = _first(run, DISEASE_MODELS.name, scored & pc.field("known"), ("score", "descending"))
    rows = known or _first(run, DISEASE_MODELS.name, scored, ("score", "descending"))
    if not rows:
        return Conclusion(["No line's calls match any disease."])
    title = (
        "The best models of their own gene's diseases:"
        if known
        else "No gene's own disease is matched. The best others:"
    )
    return Conclusion(
        [title, *listings.disease_models(listings.best_models(rows), indent="  ")],
        ["A score says how much of a disease a line shows. It does not identify the disease's gene."],
        rows[0]["gene_symbol"],
    )


def similar(run: StoredRun) -> Conclusion:
    rows = _first(
        run, SIMILAR_GENES.name, pc.field("similarity") > 0, ("similarity", "descending"), 2 * MOST_LISTED
    )
    if not rows:
        return Conclusion(["No two genes clearly share an effect."])
    pairs = {frozenset((row["gene_symbol"], row["other_gene_symbol"])): row for row in reversed(rows)}
    cells = [
        (row["gene_symbol"], row["other_gene_symbol"], f"{row['similarity']:.2f}", row["shared_parameters"])
        for row in sorted(pairs.values(), key=lambda row: -row["similarity"])[:MOST_LISTED]
    ]
    return Conclusion(
        ["The most alike:", *aligned(("gene", "with", "similarity", "alike in"), cells, "  ")],
        ["A likeness is a lead. It does not show that two genes act together."],
    )


def imputed(run: StoredRun) -> Conclusion:
    rows = _first(run, IMPUTED.name, pc.field("status") == "imputed", ("hit_probability", "descending"))
    if not rows:
        return Conclusion()
    check = "The report says how well they did" if run.has(EVALUATION.name) else "`evaluate` tries them"
    return Conclusion(
        ["The likeliest calls among what was never measured:", *listings.imputed(rows, indent="  ")],
        [f"These are predictions, to choose an experiment by, and never evidence. {check} on hidden scores."],
        rows[0]["gene_symbol"],
    )


def correlated(run: StoredRun) -> Conclusion:
    from kompute_dask.report.frames import csv_frame

    matrix, names = csv_frame(run, CORRELATION_FILE), readable_names(run.catalog(), "parameter")
    values = matrix.to_numpy()
    strength = np.abs(np.triu(values, 1)).ravel()
    best = np.argpartition(-strength, min(MOST_LISTED, len(strength) - 1))[:MOST_LISTED]
    pairs = [divmod(at, len(values)) for at in sorted(best, key=lambda at: -strength[at]) if strength[at]]
    labels = [printable(names.get(name, name), 70) for name in matrix.columns]
    rows = [(labels[first], labels[second], f"{values[first, second]:+.2f}") for first, second in pairs]
    return Conclusion(aligned(("The closest pairs", "", "r"), rows))


def _first(
    run: StoredRun, table: str, wanted: pc.Expression, order: tuple[str, str], most: int = MOST_LISTED
) -> list[Row]:
    def best(rows: pa.Table) -> pa.Table:
        return rows.take(pc.sort_indices(rows, [order])[:most])

    return best(pa.concat_tables(map(best, run.scan(table, filters=wanted)))).to_pylist()
