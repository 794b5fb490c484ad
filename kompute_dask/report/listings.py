"""Format pooled genes, disease models and imputed scores as text tables."""

from collections.abc import Sequence

from kompute_dask.interpret.criteria import SUGGESTIVE_P
from kompute_dask.interpret.results import SEXES
from kompute_dask.report.effects import Effect
from kompute_dask.report.typesetting import aligned, listed
from kompute_dask.report.wording import (
    Row,
    counted,
    joined,
    number,
    p_text,
    parameter_name,
    printable,
    short_line,
)
from kompute_dask.storage.schemas.diseases import LIST_SEPARATOR


def pooled(rows: Sequence[Row], indent: str = "") -> list[str]:
    headings = ("", "gene", "parameter", "from", "effect in SD (95% interval)", "p_value", "q_value", "notes")
    return aligned(headings, list(map(_pooled_cells, rows)), indent)


def disease_models(rows: Sequence[Row], indent: str = "") -> list[str]:
    cells = [
        (
            _gene(row),
            number(row["score"], ".0f"),
            printable(row["disease_name"] or "", 50),
            row["disease_id"],
            "known" if row["known"] else "",
            listed((row["matched_mp_names"] or "").split(LIST_SEPARATOR), 2),
        )
        for row in rows
    ]
    return aligned(("model", "score", "disease", "id", "link to the gene", "matched by"), cells, indent)


def best_models(rows: Sequence[Row]) -> list[Row]:
    """Alleles often score alike, so only the first row of each gene, zygosity and disease is kept."""
    best: dict[tuple[str, ...], Row] = {}
    for row in rows:
        best.setdefault((row["gene_symbol"], row["zygosity"], row["disease_id"]), row)
    return list(best.values())


def imputed(rows: Sequence[Row], indent: str = "") -> list[str]:
    cells = [
        (
            "imputed",
            _gene(row),
            *phenotype(row),
            "~" + number(row["z"], "+.1f"),
            f"{number(row['lower'], '+.1f')} to {number(row['upper'], '+.1f')}",
            number(row["hit_probability"], ".0%"),
            number(row["info"], ".2f"),
            "little information" if row["status"] == "low_information" else "",
        )
        for row in rows
    ]
    headings = ("", "gene", "phenotype", "id", "z", "95% interval", "hit_probability", "info", "notes")
    return aligned(headings, cells, indent)


def phenotype(score: Row) -> tuple[str, str]:
    """Its name and, where that differs, its id."""
    name = score["parameter_name"] or score["phenotype"]
    return printable(name, 80), "" if name == score["phenotype"] else score["phenotype"]


def _gene(row: Row) -> str:
    return short_line(row["gene_symbol"], row["zygosity"])


def _pooled_cells(row: Row) -> tuple[str, ...]:
    effect = Effect("", row["standardised_effect"], row["lower"], row["upper"])
    is_suggestive = row["p_value"] < SUGGESTIVE_P
    disagrees = row["heterogeneity_p"] is not None and row["heterogeneity_p"] < SUGGESTIVE_P
    notes = (
        is_suggestive and row["effect_sex"] in SEXES and f"clearest in {row['effect_sex']}s",
        disagrees and f"the lines disagree (p = {p_text(row['heterogeneity_p'])})",
    )
    return (
        "*" if row["significant"] else "",
        _gene(row),
        joined(parameter_name(row), row["life_stage_name"]),
        f"{counted(row['n_lines'], 'line')}, {counted(row['n_centres'], 'centre')}",
        str(effect) if row["standardised_effect"] is not None else "–",
        p_text(row["p_value"]),
        p_text(row["q_value"]),
        ", ".join(note for note in notes if note),
    )
