"""Interpret the words that files use for sexes, groups, kinds of observation and genotypes."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kompute_dask.readers.observations.schema import CONTROL, MUTANT, UNKNOWN, Kind
from kompute_dask.readers.observations.vocabulary import LABELS, header_is
from kompute_dask.readers.tables import cells, name_key
from kompute_dask.readers.tables.missing import says_not_done
from kompute_dask.stats.comparisons import FEMALE, MALE

HOMOZYGOTE, HETEROZYGOTE, HEMIZYGOTE, WILDTYPE = "homozygote", "heterozygote", "hemizygote", "wildtype"
UNKNOWN_ZYGOSITY = "unknown"
UNRECOGNISED = -2

_CONTROL_WORDS = (*LABELS["control"], *LABELS["wildtype"])
_MUTANT_WORDS = LABELS["mutant"]


class Vocabulary(NamedTuple):
    meanings: Mapping[str, int]
    advice: str

    def meaning(self, label: str) -> int:
        key = name_key(_SYMBOLS.get(label, label))
        return self.meanings.get(key, UNKNOWN if key in LABELS["nothing"] else UNRECOGNISED)


_SYMBOLS = {"♀": "female", "♂": "male", "+/+": "control"}
SEXES = Vocabulary(
    dict.fromkeys(LABELS["female"], FEMALE)
    | dict.fromkeys(LABELS["male"], MALE)
    | dict.fromkeys(LABELS["other_sex"], UNKNOWN),
    "is not a sex. Write female or male (or F or M), or leave it empty.",
)
GROUPS = Vocabulary(
    dict.fromkeys(_CONTROL_WORDS, CONTROL) | dict.fromkeys(_MUTANT_WORDS, MUTANT),
    "is not a group. Write control or experimental, or name the controls with --control-genotype.",
)
KINDS = Vocabulary(
    dict.fromkeys(("unidimensional", "numeric", "continuous"), Kind.NUMERIC)
    | {"categorical": Kind.CATEGORICAL, "ontological": Kind.ONTOLOGICAL}
    | dict.fromkeys(("timeseries", "multidimensional"), Kind.TIME_SERIES)
    | dict.fromkeys(("text", "textseries", "metadata", "datetime"), Kind.TEXT)
    | dict.fromkeys(("imagerecord", "image"), Kind.IMAGE),
    "is not an observation type. Write unidimensional, categorical, time_series, text, ontological "
    "or image_record.",
)

_ZYGOSITIES = {
    word: zygosity for zygosity in (HOMOZYGOTE, HETEROZYGOTE, HEMIZYGOTE) for word in LABELS[zygosity]
} | dict.fromkeys(_CONTROL_WORDS, WILDTYPE)
_SIGNS = {"-/-": HOMOZYGOTE, "+/-": HETEROZYGOTE, "-/+": HETEROZYGOTE, "-/y": HEMIZYGOTE}
_SIGNS |= {"+/+": WILDTYPE, "+/y": WILDTYPE}
_ENDS_IN_SIGNS = re.compile(r"(.*?)[ :_^(<]*([+-]) ?/ ?([+y-])[)>]?", re.IGNORECASE)
_ENDS_IN_WORD = re.compile(r"(.*?)[ :_(-]+([a-z]+)[).]?", re.IGNORECASE)
_WILD_ALLELE = re.compile(r"\+|wt|.*<\+>", re.IGNORECASE)
_LOCUS = re.compile(r"[^\s;,/]*\s?/\s?[^\s;,/]*")
_UNTYPED = re.compile(
    r"(.*[ :_/(])?(n[./]? ?[da]\.?|unk|unknown|(not |un|non-?)(yet )?(geno)?typed|undetermined|inconclusive"
    r"|not (determined|known|done|tested)|ambiguous|unclear|fail(ed)?( pcr)?|no (call|band|result|data|dna)"
    r"|repeat|redo|pending|tb[dc])\)?|.*\?.*|[-–—._*]+|none|missing"
    r"|(wt|het|hom) or (wt|het|hom|ko)|het/hom|wt/het"
)
GENOTYPE_WORDS = tuple(dict.fromkeys([*_ZYGOSITIES, *_MUTANT_WORDS]))

_GAP = r"(?:\s-\s|[\s_.,:;(]+|-)"
_SEX_WITHIN = re.compile(
    rf"(?:^|{_GAP})({'|'.join(sorted({*LABELS['female'], *LABELS['male']} - {'w'}))}|♀|♂)\)?(?=$|{_GAP})",
    re.IGNORECASE,
)
_LEADING = rf"wild.?type|cko|\S*[+-]/[+-]|{'|'.join(sorted({*GENOTYPE_WORDS} - {*LABELS['control']}))}"
_GENOTYPE_FIRST = re.compile(rf"({_LEADING})(?:{_GAP}|\s*\+\s*)+([^\W_].*?)", re.IGNORECASE)
_GENOTYPE_LAST = re.compile(rf"(.+?){_GAP}+({_LEADING}|control|ctrl)\)?", re.IGNORECASE)
_CRE = re.compile(r"[\s;,:_]*(?:(no|without)[\s_-]?)?(?:\w+-)?\w*?cre(?:er\w*)?\b(.*)$", re.IGNORECASE)
_FLOXED = re.compile(r"flox|(?<![a-z])(fl|f|loxp?)/|/(fl|f|loxp?)\b|fl/fl", re.IGNORECASE)


class Genotype(NamedTuple):
    allele: str | None  # what is left without the zygosity: Akt2 for Akt2/+
    zygosity: str | None


def read_genotype(label: str) -> Genotype:
    """Take apart spellings such as WT, Akt2/Akt2, Akt2/+, Akt2-/- and Akt2:Hom."""
    label = unicodedata.normalize("NFKC", label).replace("−", "-").replace("–", "-").removesuffix(".")
    if "cre" in label.casefold() and (with_cre := _read_cre(label)):
        return with_cre
    if label.count("/") > 1 or ";" in label:
        return _read_loci(label)
    if signs := _ENDS_IN_SIGNS.fullmatch(label):
        return Genotype(signs[1] or None, _SIGNS[f"{signs[2]}/{signs[3].lower()}"])
    if name_key(label) in GENOTYPE_WORDS and "+" not in label:
        return Genotype(None, _ZYGOSITIES.get(name_key(label)))
    if (word := _ENDS_IN_WORD.fullmatch(label)) and word[2].lower() in _ZYGOSITIES:
        if word[2].lower() in _CONTROL_WORDS and name_key(word[1]) in (*_MUTANT_WORDS, "hom", "het"):
            return Genotype(label, None)  # 'KO control' is a mutant that was not treated
        return Genotype(word[1], _ZYGOSITIES[word[2].lower()])
    if label.count("/") == 1:
        return _read_alleles(label)
    return Genotype(label, None)


def _read_cre(label: str) -> Genotype | None:
    """A floxed allele is wild-type until it meets Cre, and Cre alone changes no gene."""
    if not (cre := _CRE.search(label)):
        return None
    rest, sign = label[: cre.start()], cre[2].strip(" ()").casefold()
    lacks_cre = bool(cre[1]) or sign in LABELS["without_cre"]
    if not lacks_cre and not (rest and sign in ("", *LABELS["with_cre"])):
        return None
    zygosity = read_genotype(rest).zygosity if rest else None
    if zygosity == WILDTYPE or (lacks_cre and (not rest or is_floxed(rest))):
        return Genotype(None, WILDTYPE)
    return Genotype(label, zygosity)


def is_floxed(label: str) -> bool:
    return bool(_FLOXED.search(label))


def is_genotype(label: str) -> bool:
    """Whether the label can only be a genotype. `Control` may be a treatment."""
    if name_key(label).endswith(tuple(LABELS["control"])):
        return False
    return bool(read_genotype(label).zygosity) or name_key(label) in _MUTANT_WORDS


def is_wild(label: str) -> bool:
    return read_genotype(label).zygosity == WILDTYPE


def read_sex(label: str) -> int:
    """The code of a sex, also where it is one word of a label such as `WT female`."""
    sex = SEXES.meaning(label)
    within = _SEX_WITHIN.findall(label) if sex == UNRECOGNISED else ()
    return SEXES.meaning(within[0]) if len(within) == 1 else sex


def without_sex(label: str) -> str:
    rest, n_found = _SEX_WITHIN.subn("", label)
    return re.sub(rf"^{_GAP}(?!/)", "", rest).strip() if n_found == 1 else label


def split_condition(label: str) -> tuple[str, str]:
    """Take `KO HFD` or `HFD KO` apart, as `("KO", "HFD")`. Any other label has no condition."""
    if first := _GENOTYPE_FIRST.fullmatch(label):
        return first[1], first[2] if "(" in first[2] else first[2].removesuffix(")")
    last = None if name_key(label) in GENOTYPE_WORDS else _GENOTYPE_LAST.fullmatch(label)
    return (last[2], last[1]) if last else (label, "")


def are_crossed(labels: Iterable[str]) -> bool:
    """Whether the labels name several conditions, each of which has both controls and mutants."""
    kinds: dict[str, set[bool]] = {}
    for genotype, condition in map(split_condition, labels):
        kinds.setdefault(condition.casefold(), set()).add(is_wild(genotype))
    return len(kinds) > 1 and "" not in kinds and all(len(seen) == 2 for seen in kinds.values())


def is_summary(mouse_id: str) -> bool:
    """Whether the id is that of a row such as `Mean` or `SEM KO`."""
    return mouse_id not in ("N", "P") and not re.search(r"\d", mouse_id) and header_is(mouse_id, "summary")


def is_untyped(label: str) -> bool:
    """Whether a genotype is `N.D.`, `failed`, `Akt2/?` or the like. `Unk/+` is not: Unk is a gene."""
    return bool(_UNTYPED.fullmatch(label.casefold())) and not label.casefold().startswith("unk/")


def _read_loci(label: str) -> Genotype:
    """Read a genotype at several loci, which is wild-type only if it is so at all of them."""
    loci = re.split(r"\s*[;,]\s*", label) if re.search("[;,]", label) else _LOCUS.findall(label)
    is_wild = len(loci) > 1 and all(
        locus.count("/") < 2 and read_genotype(locus).zygosity == WILDTYPE for locus in loci
    )
    if is_wild:
        return Genotype(None, WILDTYPE)
    signs = _ENDS_IN_SIGNS.fullmatch(label)
    zygosity = signs and _SIGNS[f"{signs[2]}/{signs[3].lower()}"]
    return Genotype(signs[1], zygosity) if signs and zygosity != WILDTYPE else Genotype(label, None)


def _read_alleles(label: str) -> Genotype:
    both = [allele.strip() for allele in label.split("/")]
    altered = [allele for allele in both if not _WILD_ALLELE.fullmatch(allele) and allele.upper() != "Y"]
    if not altered:
        return Genotype(None, WILDTYPE)
    if len(altered) == 1:
        return Genotype(altered[0], HEMIZYGOTE if both[1].upper() == "Y" else HETEROZYGOTE)
    return Genotype(both[0], HOMOZYGOTE) if both[0] == both[1] else Genotype(label, None)


def read_zygosity(label: str) -> str | None:
    return None if is_untyped(label) else read_genotype(label).zygosity or label.casefold()


def known_label(label: str) -> str | None:
    """A litter, a batch or a covariate's category; None for words such as `unknown` and `?`."""
    return (
        None if re.fullmatch(r"[?.–—]+|--+|n[./]?[ad]\.", label.casefold()) or says_not_done(label) else label
    )


def is_no_colony(label: str) -> bool:
    return cells.fold(label) in ("baseline", "unknown")
