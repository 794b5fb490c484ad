"""The calls that the IMPC makes by a rule and not by a test: pathology, embryos, viability and fertility.

Each rule takes observations with the columns of a release's records, and returns those that are published,
with `data_type`, `p_value` and `asserted`: a list of `Assertion`, which is empty without a call.
"""

import functools
import re
from collections.abc import Callable
from enum import StrEnum, auto

import numpy as np
import pandas as pd

from kompute_dask.interpret.impc import UNCALLED_PROCEDURES
from kompute_dask.interpret.impc_terms import ABNORMAL, BOTH, FEMALE, MALE, Assertion
from kompute_dask.storage.records import BETWEEN

# The term of a pipeline, parameter and category, or None.
CategoryChooser = Callable[[str, str, str], str | None]

NORMAL_NAMES = frozenset({"normal", "no abnormal phenotype detected"})
LEAST_EMBRYOS = {"homozygote": 2, "hemizygote": 2, "heterozygote": 4}
VERDICT_TERMS = {
    "MP:0011100": "preweaning lethality, complete penetrance",
    "MP:0011110": "preweaning lethality, incomplete penetrance",
    "MP:0001924": "infertility",
    "MP:0001925": "male infertility",
    "MP:0001926": "female infertility",
    "MP:0013292": "embryonic lethality prior to organogenesis",
    "MP:0013293": "embryonic lethality prior to tooth bud stage",
    "MP:0013294": "prenatal lethality prior to heart atrial septation",
    "MP:0002080": "prenatal lethality",
}
LETHAL, SUBVIABLE = "MP:0011100", "MP:0011110"
EMBRYO_LETHALITY = {
    "IMPC_EVL_001_001": "MP:0013292",
    "IMPC_EVM_001_001": "MP:0013293",
    "IMPC_EVO_001_001": "MP:0013294",
    "IMPC_EVP_001_001": "MP:0002080",
}
_INFERTILITY = {"IMPC_FER_001_001": (MALE, "MP:0001925"), "IMPC_FER_019_001": (FEMALE, "MP:0001926")}
_CURATED, _CURATED_P, _EUROPHENOME = "IMPC_VIA_001_001", "IMPC_VIA_032_001", "ESLIM_023_001_001"
COMPUTED_VIABILITY = tuple(f"IMPC_VIA_06{number}_001" for number in range(3, 8))
VERDICT_PARAMETERS = frozenset(
    {_CURATED, _EUROPHENOME, *COMPUTED_VIABILITY, *EMBRYO_LETHALITY, *_INFERTILITY}
)
_SCORE = " - Significance score"


class RuleClass(StrEnum):
    """How the IMPC treats a procedure. Only `TESTED` ones keep the results of their tests."""

    REMOVED = auto()
    EMBRYO = auto()
    GROSS_PATHOLOGY = auto()
    HISTOPATHOLOGY = auto()
    VERDICT = auto()
    TESTED = auto()


# Patterns for a procedure's id and name, joined by a space. The first that matches decides.
_CLASSES = {
    RuleClass.REMOVED: r"^\S*_ELZ",
    RuleClass.EMBRYO: r"^\S*IMPC_G[EP][LMOP]_",
    RuleClass.GROSS_PATHOLOGY: r"^\S*_PAT",
    RuleClass.HISTOPATHOLOGY: r"^\S* Histopathology",
    RuleClass.VERDICT: r"^\S*_EV[LMOP]|^IMPC_(VIA_00[12]|FER_001) ",
}


@functools.cache
def rule_class(procedure: str | None, name: str | None) -> RuleClass:
    text = f"{procedure} {name}"
    return next((own for own, pattern in _CLASSES.items() if re.search(pattern, text)), RuleClass.TESTED)


def finding_category(ids: str | None, names: str | None) -> str | None:
    """Whether a pathologist's terms are `normal` or `abnormal`; None for any other terms."""
    if not ids or not re.search(r"\bMP(ATH)?:", ids):
        return None
    return "normal" if set(_split(names or "")) <= NORMAL_NAMES else ABNORMAL


def usual_term(_: str, parameter: str, category: str) -> str | None:
    """Stands in for a missing map. An embryo's term is then unnamed."""
    if parameter == _CURATED:
        return _viability_term(category)
    if parameter in EMBRYO_LETHALITY:
        return EMBRYO_LETHALITY[parameter] if category == "homozygous - lethal" else None
    return "" if category == ABNORMAL else None


def calls_by_rule(observations: pd.DataFrame, choose: CategoryChooser) -> pd.DataFrame:
    """Apply every rule. The observations also have their `rule_class`, and the number of their `line`."""
    is_uncalled = observations.procedure_stable_id.str.startswith(UNCALLED_PROCEDURES)
    observations = observations[~is_uncalled | (observations.rule_class == RuleClass.EMBRYO)]
    observations = observations.assign(given=observations.given.fillna(""), p_value=0.0)
    choose = functools.cache(choose)
    found = pd.concat(
        [
            _gross_pathology(observations),
            _histopathology(observations[observations.rule_class == RuleClass.HISTOPATHOLOGY]),
            _embryos(observations[observations.rule_class == RuleClass.EMBRYO], choose),
            _verdicts(observations[~observations.is_control], choose),
        ]
    )
    return found.assign(p_value=found.p_value.where(found.asserted.map(bool).astype(bool), 1.0))


def term_names(observations: pd.DataFrame) -> dict[str, str]:
    """The names that pathologists gave with their terms."""
    given = observations.given[observations.observation_type == "ontological"].dropna().unique()
    return {term: name for text in sorted(given) for term, name in _terms(text)}


def _split(text: str) -> list[str]:
    """Lists are joined by `::` in a release, and by commas in an export of Solr."""
    return [item.strip() for item in text.lower().split("::" if "::" in text else ",")]


@functools.lru_cache(maxsize=1 << 16)
def _terms(given: str) -> tuple[tuple[str, str], ...]:
    """The id and name of each term of an observation."""
    ids, _, names = given.partition(BETWEEN)
    terms = [term.upper() for term in _split(ids)]
    return tuple(zip(terms, [*(_split(names) if len(terms) > 1 else [names.lower()]), *terms], strict=False))


def _with_calls(rows: pd.DataFrame, data_type: str, asserted: list[list[Assertion]]) -> pd.DataFrame:
    return rows.assign(data_type=data_type, asserted=pd.Series(asserted, rows.index, object))


def _gross_pathology(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per mutant and MP term, called unless the observation also says that it is normal."""
    rows = rows[~rows.is_control & (rows.observation_type == "ontological")]
    rows = rows[rows.parameter_stable_id.str.contains("PAT")]
    places, asserted = [], []
    for place, (sex, terms) in enumerate(zip(rows.sex, map(_terms, rows.given), strict=True)):
        is_normal = any(name in NORMAL_NAMES for _, name in terms)
        for term in (term for term, _ in terms if term.startswith("MP:")):
            places.append(place)
            asserted.append([] if is_normal else [Assertion(sex, ABNORMAL, term)])
    return _with_calls(rows.iloc[places].reset_index(drop=True), "adult-gross-path", asserted)


def _histopathology(rows: pd.DataFrame) -> pd.DataFrame:
    """A row per line and list of terms. It is called where a mutant's tissue has a score of 1."""
    names = rows.parameter_name.fillna("")
    rows = rows.assign(tissue=names.str.replace(r" - (?:[^ ]| [^-])*$", "", regex=True))
    rows = rows.assign(visit=rows.visit.fillna(rows.mouse_id))
    is_scored = names.str.endswith(_SCORE) & (rows.given == "1") & ~rows.is_control
    link = pd.MultiIndex.from_frame(rows[["pipeline_stable_id", "procedure_stable_id", "visit", "tissue"]])
    rows = rows.assign(is_significant=link.isin(link[is_scored.to_numpy(bool)]))
    rows = rows[(rows.observation_type == "ontological") & rows.given.str.contains("MPATH:")]
    is_normal = [{name for _, name in terms} == {"normal"} for terms in map(_terms, rows.given)]
    rows = rows.assign(is_significant=rows.is_significant & ~np.array(is_normal, bool))
    alike = ["series", "colony_id", "zygosity", "given", "is_significant"]
    finding = rows.groupby(alike, dropna=False, sort=False).ngroup()
    sexes = rows.sex[rows.is_significant].groupby(finding).unique()
    first = rows[~finding.duplicated()]
    asserted = [
        [
            Assertion(sex, ABNORMAL, term)
            for sex in sorted(sexes.get(number, ()))
            for term, _ in _terms(given)
            if term.startswith("MPATH:")
        ]
        for number, given in enumerate(first.given)
    ]
    return _with_calls(first.drop(columns=["tissue", "is_significant"]), "histopathology", asserted)


def _embryos(rows: pd.DataFrame, choose: CategoryChooser) -> pd.DataFrame:
    """A row per line, called once enough of its embryos have a category with a term."""
    rows = rows[(rows.observation_type == "categorical") & (rows.given != "")]
    rows = rows.assign(given=rows.given.str.lower())
    question, is_answer = (
        rows.procedure_stable_id + " " + rows.parameter_stable_id,
        rows.given.isin(["yes", "no"]),
    )
    says_yes = (rows.given == "yes")[is_answer & rows.is_control].groupby(question).mean()
    share = question.map(says_yes).astype(float)
    is_unusual = is_answer & share.notna() & ((rows.given == "yes") != (share > 0.5))
    rows = rows.assign(given=rows.given.mask(is_unusual, ABNORMAL))[~rows.is_control]
    terms = map(
        choose, rows.pipeline_stable_id.tolist(), rows.parameter_stable_id.tolist(), rows.given.tolist()
    )
    counted = rows.assign(term=pd.Series(list(terms), rows.index, object)).dropna(subset="term")
    is_enough = counted.groupby("line").line.transform("size") >= counted.zygosity.map(LEAST_EMBRYOS).astype(
        float
    )
    by_line: dict[int, list[Assertion]] = {}
    distinct = counted.loc[is_enough, ["line", "sex", "term"]].drop_duplicates()
    for line, sex, term in sorted(distinct.itertuples(index=False)):
        by_line.setdefault(line, []).append(Assertion(sex, ABNORMAL, term))
    lines = rows.drop_duplicates("line")
    return _with_calls(lines, "embryo", [by_line.get(line, []) for line in lines.line])


def _verdicts(rows: pd.DataFrame, choose: CategoryChooser) -> pd.DataFrame:
    """A row per verdict on a whole line. A call on viability takes the p-value that came with it."""
    colony = ["colony_id", "procedure_stable_id"]
    supplied_p = rows[rows.parameter_stable_id == _CURATED_P].groupby(colony).value.min()
    rows = rows[rows.parameter_stable_id.isin(VERDICT_PARAMETERS)]
    about = rows[["pipeline_stable_id", "parameter_stable_id", "parameter_name", "given"]].fillna("")
    asserted = [_verdict(choose, *own) for own in about.itertuples(index=False)]
    is_embryo = rows.parameter_stable_id.isin(EMBRYO_LETHALITY).to_numpy(bool)
    p = supplied_p.reindex(pd.MultiIndex.from_frame(rows[colony])).to_numpy(float)
    is_subviable = rows.given.str.lower().str.contains("subviable").to_numpy(bool) & ~is_embryo
    rows = _with_calls(rows, "line", asserted)
    return rows.assign(
        data_type=np.where(is_embryo, "embryo", "line"), p_value=np.where(np.isnan(p) & ~is_subviable, 0, p)
    )


def _verdict(choose: CategoryChooser, pipeline: str, parameter: str, name: str, text: str) -> list[Assertion]:
    sex, text = (
        MALE if " males " in f"{name} " else FEMALE if " females " in f"{name} " else BOTH,
        text.lower(),
    )
    term: str | None
    if parameter in _INFERTILITY:
        sex, term = _INFERTILITY[parameter] if text == "infertile" else (sex, None)
    elif parameter == _CURATED or parameter in EMBRYO_LETHALITY:
        term = choose(pipeline, parameter, text)
    else:
        term = _viability_term(text)
    return [Assertion(sex, ABNORMAL, term)] if term else []


def _viability_term(verdict: str) -> str | None:
    return SUBVIABLE if "subviable" in verdict else LETHAL if "lethal" in verdict else None
