"""Format names, numbers and codes for people, alike in plots, the report and the terminal."""

import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.interpret.answers import Answer, GeneAnswer
from kompute_dask.interpret.criteria import FDR
from kompute_dask.methods import METHODS
from kompute_dask.storage.schemas.series import METADATA_DIGEST, SeriesCatalog

Row = Mapping[str, Any]

_UNNAMED_GROUP = re.compile(f"{METADATA_DIGEST}|^all$")

METHOD_TITLES = {name: method.title for name, method in METHODS.items()}
ANSWERS = {
    Answer.CALL: "call",
    Answer.DISCOVERY: f"no call, but q < {FDR}",
    Answer.ONE_SEX: "no call, but a small p in one sex",
    Answer.CANNOT_TELL: "the design cannot tell",
    Answer.NOTHING_FOUND: "no call",
    Answer.NOT_TESTED: "not tested",
}
GENE_ANSWERS = {
    GeneAnswer.CALL: "Has calls",
    GeneAnswer.POOLED_CALL: "Called only when its lines are pooled",
    GeneAnswer.DISCOVERY: f"No call, but q < {FDR}",
    GeneAnswer.ONE_SEX: "No call, but a small p in one sex",
    GeneAnswer.CANNOT_TELL: "The design cannot tell",
    GeneAnswer.NOTHING_FOUND: "Tested, and nothing found",
    GeneAnswer.NOT_TESTED: "Could not be tested",
    GeneAnswer.NO_RESULTS: "No results of its own",
}
WHY_NOT_TESTED = {
    "no_controls": "there are no controls",
    "too_few_mutants": "too few mutants",
    "too_few_controls": "too few controls",
    "no_variation": "all mice have the same value",
    "too_few_distinct_values": "too few distinct values",
    "fit_failed": "the model could not be fitted",
    "confounded": "genotype cannot be told from a covariate",
    "no_verdict": "too few pups to judge",
}
FLAG_WORDS = {
    "flag_one_day": "one test day",
    "flag_no_near_controls": "no near controls",
    "flag_one_mouse": "one mouse",
    "flag_odd_day": "one odd day",
    "flag_subgroup": "only some mice",
    "flag_weight_dependent": "depends on adjusting",
}


def printable(text: Any, most: int = 200) -> str:
    """A user's text on one line, without the control characters that a terminal or XML would act on."""
    line = "".join(character if character.isprintable() else " " for character in str(text))
    if len(line) <= most:
        return line
    # What ends a name in brackets, such as a stratum, tells it from its like.
    ending = (
        found[0] if (found := re.search(r"( \([^()]*\))+$", line)) and 3 * len(found[0]) <= 2 * most else ""
    )
    return f"{line[: most - 1 - len(ending)]}…{ending}"


def number(value: float | None, form: str = ".2g") -> str:
    return "–" if value is None or value != value else format(value, form)


def amount(value: float | None, digits: int, sign: str = "") -> str:
    """A measurement to so many digits, with hundreds and thousands written out."""
    is_whole = value is not None and 10 ** (digits - 1) <= abs(value) < 1e7
    return number(value, f"{sign}.0f" if is_whole else f"{sign}.{digits}g")


def p_text(p: float | None) -> str:
    return number(p, ".1e" if p and p < 1e-3 else ".2g").replace("e-0", "e-").replace(".0e", "e")


def sd_text(effect: float) -> str:
    """An effect in standard deviations."""
    return format(effect, "+z.1f")


def times_text(ratio: float) -> str:
    if 0 < ratio < 0.01:
        return "<0.01×"
    return f"{ratio:,.{0 if ratio >= 10 or not ratio else 1 if ratio >= 0.1 else 2}f}×"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(*parts: str | None) -> str:
    return " · ".join(printable(part, 80) for part in dict.fromkeys(parts) if part)


def line_name(result: Row) -> str:
    return result["gene_symbol"] or result["colony_id"]


def short_line(name: str, zygosity: str | None) -> str:
    """Such as `Akt2 hom`, for a table's cell."""
    return f"{printable(name, 24)} {(zygosity or '').removeprefix('unknown')[:3]}".strip()


def parameter_name(result: Row) -> str:
    """The parameter with its metadata group, where that is a word: `Seconds (inner)`."""
    name, group = result["parameter_name"] or result["parameter_stable_id"], result.get("metadata_group")
    return _with_group(name, group)


def parameter_names(results: pa.Table) -> pa.Array:
    """`parameter_name` for each row."""
    names = pc.coalesce(results["parameter_name"], results["parameter_stable_id"])
    keys = pc.binary_join_element_wise(names, results["metadata_group"].fill_null(""), "\x1f")
    distinct = keys.unique()
    labels = pa.array([_with_group(*key.rsplit("\x1f", 1)) for key in distinct.to_pylist()], pa.string())
    return labels.take(pc.index_in(keys, distinct))


def _with_group(name: str, group: str | None) -> str:
    group = _UNNAMED_GROUP.sub("", group or "")
    return name if not group or f"({group})" in name else f"{name} ({group})"


def flag_words(result: Row) -> str:
    return ", ".join(text for flag, text in FLAG_WORDS.items() if result[flag])


def flag_column(results: pa.Table) -> pa.ChunkedArray:
    """`flag_words` for each row."""
    flags = [pc.if_else(results[flag].fill_null(False), f"{text}, ", "") for flag, text in FLAG_WORDS.items()]
    return pc.utf8_rtrim(pc.binary_join_element_wise(*flags, ""), ", ")


def worded(codes: pa.Array | pa.ChunkedArray, words: Mapping[Any, str]) -> pa.Array | pa.ChunkedArray:
    """A column of codes in words; null for a code that has none."""
    return pa.array(words.values()).take(pc.index_in(codes, pa.array(map(str, words))))


def readable_names(catalog: SeriesCatalog, kind: str) -> dict[str, str]:
    """The name behind each id of a `procedure` or `parameter`, where it has one."""
    identifiers, names = catalog.table.select([f"{kind}_stable_id", f"{kind}_name"]).to_pydict().values()
    return {identifier: name for identifier, name in zip(identifiers, names, strict=True) if name}
