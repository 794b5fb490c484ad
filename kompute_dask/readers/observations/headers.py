"""Guess what a column holds from its header. `measurements` and `layout` then check its cells."""

import re
from collections.abc import Callable
from functools import lru_cache

_NUMBERED = r"( (no|nr|num|number|tag|id|code|name|label|type|used|group))?"
_UNIT = r"(seconds?|secs?|s|minutes?|mins?|hours?|hrs?|h|days?|d|weeks?|wks?|w|months?|mo|years?)"

_NOTES = re.compile(r"(.* )?(notes?|comments?|remarks?)|(notes?|comments?|remarks?) .*")
_IMPC_FIELD = re.compile(
    r"(metadata|parameter|procedure|pipeline|project|datasource|observation|production|phenotyping|sub term"
    r"|life stage|developmental stage|allelic|download)( .*)?|(.* )?anatomy term.*|(x )?version|category"
    r"|(data|file|image) type|(discrete|time) point|text value|weight (date|days old)"
    r"|window weight|increment value|age in (days|weeks)"
)
_LABEL = re.compile(
    r"|x|\d+ ?x|no|nr|number|row|index|unnamed \d+|(.* )?(id|barcode)|ear (mark|notch|punch|clip)"
    r"|(cage|litter|animal|mouse|pup|sample|tube|slide|ear|tag|chip|box|rack|plate|well|dam|sire|mother|father)"
    + _NUMBERED
)
_ENDS_AS_LABEL = re.compile(
    r"(.* )?(name|date|colony|pipeline|project|study|procedure|genotype|gene|allele|zygosity|sex|gender|cage)"
)
_PEOPLE = (
    "operator|experimenter|technician|tech|staff|person|user|observer|scorer|rater|tester|handler|holder"
    "|investigator|researcher|scientist|surgeon|analyst|examiner|initials"
)
_SETTING = (
    "batch|cohort|group|site|lab|facility|room|diet|treatment|drug|vehicle|machine|instrument|equipment|device"
    "|scanner|analy[sz]er|apparatus|arena|chamber|rig|kit|lot|protocol|method|session|run|trial|replicate"
    "|experiment|generation|housing|bedding|supplier|vendor|source|strain|background"
)
_CONDITION = re.compile(
    rf"({_PEOPLE}|{_SETTING}){_NUMBERED}|year|month|week|day|time|time of day|dose( .*)?|order"
    r"|(test|assay|run|birth) (year|month|week|day|order)|room (temp|temperature|humidity)( .*)?"
    r"|dilution( factor)?|fasting (time|duration|period)( .*)?|qc( .*)?|(mouse|animal|sample) status"
)
_ENDS_AS_CONDITION = re.compile(
    rf"(.* )?({_PEOPLE}|{_SETTING}|food|chow|fasted|fasting|an(a)?esthe\w+|by){_NUMBERED}|an(a)?esthe\w+ .*"
)
_NAMES_CONDITION = re.compile(
    rf"(.* )?({_PEOPLE})( .*)?|.* by|who|(equipment|machine|instrument|assay|sample|diet) .*|(.* )?units?"
)
_AGE = re.compile(
    rf"((mouse|animal|test|assay) )?age( (at|on|of|when)( the)? (test\w*|assay|exp\w*|measur\w*|scan|end"
    rf"|start|sac\w*|cull\w*|necropsy|dissection|harvest|collection|sampling|bleed|injection|treatment|surgery"
    rf"))?( in)?( ?{_UNIT})?( old)?|{_UNIT} (old|of age)"
)
_CAGE = re.compile(rf"(home )?(cage|box){_NUMBERED}")
_BATCH = re.compile(rf"((test|assay) )?batch{_NUMBERED}")
_TEST_DAY = re.compile(r"((test|assay) )?day|day of (test|assay)")
_DATE = re.compile(r"(.* )?(\w*date|dob|born|datum|batch)( .*)?")
_OTHER_DATE = re.compile(
    r".*(birth|\bdob\b|\bd o b\b|born|geburt|naissance|nacimiento|wean|arriv|weight|calib).*"
)
_COUNT = re.compile(r"(.* )?(per|in|to|near|of|from|at|on) .*")  # 'Entries to arena', 'Rears in cage'
_PART_OF_MOUSE = re.compile(
    r".*(phenotype|morpholog|appearance|shape|colou?r|pigment|pattern|coat|\bfur\b|hair|skin|whisker|vibriss"
    r"|tail|\beyes?\b|lens|retina|cornea|\bears?\b|snout|head|teeth|tooth|limb|paw|digit|gait|posture|spine"
    r"|behavio|reflex|tremor|seizure|tumou?r|patholog|histolog|heart|liver|kidney|spleen|brain|lung).*"
)

_TIME_WORD = rf"({_UNIT}|time|timepoint|t|zt|age|pnd|dpi)"
_TIME = re.compile(rf"{_TIME_WORD}( ({_TIME_WORD}|point|in|of|no|number|old))*( (after|post|since|from) .*)?")
_MENTIONS_TIME = re.compile(rf"(.* )?({_TIME_WORD}|bin|interval)( .*)?")

_BODY_WEIGHT = re.compile(r"(body ?)?(weights?|wt|wgt|mass)|bwt?|b w|(körper)?gewicht|poids|peso")
_BESIDE_WEIGHT = re.compile(
    rf"\b(value|g|gr|gm|grams?|in|of|at|on|the|mouse|animal|total|whole|live|test|assay|curve|\d+|{_UNIT})\b"
)
_OCCASION = re.compile(
    r"\b(final|terminal|end|endpoint|start|initial|baseline|fasted|fasting|cull\w*|sac|sacrifice|necropsy"
    r"|death|dissection|harvest|euthanasia|termination)\b"
)
_NOT_THE_BODY = re.compile(
    r"birth|wean|gain|loss|lost|change|delta|diff|ratio|percent|\bper\b|norm|relative|\bmg\b|lean|fat|tissue"
    r"|organ|heart|liver|kidney|spleen|brain|lung|thymus|test[ie]s|ovar|uter|adrenal|gland|pancreas|muscle|bone"
    r"|tumou?r|pad|food|water|litter|pup|dam|carcass|bearing|dry|wet|grip|date|days old|\bid\b"
)


@lru_cache(maxsize=1 << 14)
def _words(header: str) -> str:
    """Split a header into lower-case words: `AssayDate` and `assay.date` give `assay date`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).casefold()


def _test(pattern: re.Pattern[str]) -> Callable[[str], bool]:
    return lambda header: bool(pattern.fullmatch(_words(header)))


is_notes = _test(_NOTES)
is_impc_field = _test(_IMPC_FIELD)
is_label = _test(_LABEL)  # of a mouse, its parents or its place
ends_as_label = _test(_ENDS_AS_LABEL)
is_condition = _test(re.compile(f"{_CONDITION.pattern}|{_AGE.pattern}"))  # of the mouse or the test
ends_as_condition = _test(_ENDS_AS_CONDITION)
is_count = _test(_COUNT)
is_part_of_mouse = _test(_PART_OF_MOUSE)
names_condition = _test(_NAMES_CONDITION)  # if its cells are words
is_cage = _test(_CAGE)
is_batch = _test(_BATCH)
is_cohort = _test(re.compile(rf"cohort{_NUMBERED}"))
is_birth = _test(re.compile(r"(date of |day of )?birth|birth ?(date|day)|dob|d o b|(date )?born( on)?"))
is_age = _test(_AGE)
is_test_day = _test(_TEST_DAY)
mentions_date = _test(_DATE)
is_another_date = _test(_OTHER_DATE)  # than that of the test
is_time = _test(_TIME)
mentions_time = _test(_MENTIONS_TIME)


def is_body_weight(header: str) -> bool:
    """True for `Weight Value`, `BW (g)` or `Body mass at 12 weeks`; not `Heart weight` or `Weight (%)`."""
    rest = " ".join(_BESIDE_WEIGHT.sub(" ", _words(header)).split())
    return "%" not in header and bool(_BODY_WEIGHT.fullmatch(rest))


def may_be_body_weight(header: str) -> bool:
    """As `is_body_weight`, but also true for `Wt at cull` and `Weight DEXA`, which the values must settle."""
    words = _words(header)
    is_weight = re.search(r"weight|\bbwt?\b|body ?(wt|mass)", words) and not re.search("[%/]", header)
    is_on_occasion = not re.search("[%/]", header) and is_body_weight(_OCCASION.sub(" ", words))
    return is_body_weight(header) or is_on_occasion or bool(is_weight and not _NOT_THE_BODY.search(words))
