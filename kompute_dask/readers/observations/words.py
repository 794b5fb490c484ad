"""Interpret the words that files use for sexes, groups, kinds of observation and genotypes."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from kompute_dask.readers.observations.schema import CONTROL, MUTANT, UNKNOWN, Kind
from kompute_dask.readers.tables import cells, name_key
from kompute_dask.readers.tables.missing import says_not_done
from kompute_dask.stats.comparisons import FEMALE, MALE

HOMOZYGOTE, HETEROZYGOTE, HEMIZYGOTE, WILDTYPE = "homozygote", "heterozygote", "hemizygote", "wildtype"
UNKNOWN_ZYGOSITY = "unknown"
UNRECOGNISED = -2

_NOTHING = ("", "na", "nan", "null", "none", "nodata", "unknown", "notapplicable", "missing")
_CONTROL_WORDS = ("control", "controls", "ctrl", "baseline", "wt", "wildtype")
_MUTANT_WORDS = ("experimental", "mutant", "mutants", "mut", "ko", "knockout")


class Vocabulary(NamedTuple):
    meanings: Mapping[str, int]
    advice: str

    def meaning(self, label: str) -> int:
        key = name_key(_SYMBOLS.get(label, label))
        return self.meanings.get(key, UNKNOWN if key in _NOTHING else UNRECOGNISED)


_SYMBOLS = {"♀": "female", "♂": "male", "+/+": "control"}
SEXES = Vocabulary(
    dict.fromkeys(("f", "female", "females"), FEMALE)
    | dict.fromkeys(("m", "male", "males"), MALE)
    | dict.fromkeys(("both", "hermaphrodite", "intersex", "notconsidered", "u"), UNKNOWN),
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

_ZYGOSITIES = (
    dict.fromkeys(("hom", "homo", "homozygous", HOMOZYGOTE, "ko", "knockout"), HOMOZYGOTE)
    | dict.fromkeys(("het", "hetero", "heterozygous", HETEROZYGOTE), HETEROZYGOTE)
    | dict.fromkeys(("hem", "hemi", "hemizygous", HEMIZYGOTE), HEMIZYGOTE)
    | dict.fromkeys(_CONTROL_WORDS, WILDTYPE)
)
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


class Genotype(NamedTuple):
    allele: str | None  # what is left without the zygosity: Akt2 for Akt2/+
    zygosity: str | None


def read_genotype(label: str) -> Genotype:
    """Take apart spellings such as WT, Akt2/Akt2, Akt2/+, Akt2-/- and Akt2:Hom."""
    label = unicodedata.normalize("NFKC", label).replace("−", "-").replace("–", "-").removesuffix(".")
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
