"""Word a result as a sentence for a paper."""

from kompute_dask.interpret.answers import FINDINGS, Answer
from kompute_dask.interpret.results import Direction
from kompute_dask.methods import METHODS
from kompute_dask.report import effects
from kompute_dask.report.effects import Effect
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import (
    WHY_NOT_TESTED,
    Row,
    counted,
    line_name,
    p_text,
    parameter_name,
    printable,
)

_ADJECTIVES = {"homozygote": "homozygous", "heterozygote": "heterozygous", "hemizygote": "hemizygous"}


def sentence(result: Row, alpha: float) -> str:
    """The result in words. It claims a difference only for a call, a discovery or a significant sex."""
    parameter = printable(parameter_name(result))
    line = f"{_ADJECTIVES.get(result['zygosity'], '')} {printable(line_name(result))}".strip()
    line = f"mock {line}" if "repeat" in result else line
    if result["status"] != "ok":
        return f"{parameter} could not be tested in {line} mice: {WHY_NOT_TESTED[result['status']]}."
    shown = effects.shown_effects(result)
    claim = _claim(result, shown, parameter, line)
    counted_as = effects.counted_categories(result)
    name = f"difference in the share {counted_as}" if counted_as and counted_as not in claim else "difference"
    sizes = [_size(effect, f"{effect.sex}s" if len(shown) > 1 else name) for effect in shown]
    tests = [
        f"{name[0]} = {p_text(result[name])}" for name in ("p_value", "q_value") if result[name] is not None
    ]
    sexes = [] if result["sole_sex"] else effects.sexes_below(result, alpha)
    is_above = (result["p_value"] or 0) >= alpha
    tests += ["called by the IMPC's rule"] if result["significant"] and is_above else []
    if result["is_p_of_females"] or (sexes and is_above and result["answer"] != Answer.DISCOVERY):
        sizes, tests = [_of_sex(result, sex, p) for sex, p in effects.sex_tests(result).items()], []
        claim = _claim_by_sex(result, sexes, parameter, line) if sexes else claim
    if result["interaction_p"] is not None and any(effect.sex for effect in shown):
        tests.append(f"sex-by-genotype p = {p_text(result['interaction_p'])}")
    mice = f"{counted(result['n_mutants'], 'mutant')} and {counted(result['n_controls'], 'control')}"
    if any(effect.sex for effect in shown) and not result["sole_sex"]:
        mice += " of both sexes"
    if result["phenotyping_center"]:
        mice += f" at {printable(result['phenotyping_center'])}"
    adjusted = effects.adjustments(result)
    fold = (
        f"fold change {effects.fold_text(result)}"
        if effects.fold_text(result) and not result["shown_sex"]
        else ""
    )
    details = [*sizes, fold, ", ".join(tests), mice, adjusted and f"adjusted for {listed(adjusted, 10)}"]
    if "repeat" in result:
        details.append(
            "these are controls posing as the line" + ", with a planted effect" * bool(result["planted_sign"])
        )
    if result["n_mutants_on_faulty_days"]:
        details.append(f"{counted(result['n_mutants_on_faulty_days'], 'mutant')} on faulty days left out")
    if result["decisive_adjustment"]:
        claim, details = f"{claim},{effects.for_its(result)}", [*details, effects.both_figures(result)]
    return f"{claim} ({'; '.join(detail for detail in details if detail)})."


def _of_sex(result: Row, sex: str, p: float) -> str:
    effect = effects.sex_effect(result, sex)
    return f"{_size(effect, f'{sex}s') if effect else f'{sex}s'}, p = {p_text(p)}"


def _claim_by_sex(result: Row, sexes: list[str], parameter: str, line: str) -> str:
    own = [effect for sex in sexes if (effect := effects.sex_effect(result, sex))]
    if len(own) < len(sexes) or METHODS[result["method"]].holds_categories:
        return f"{parameter} differed between {' and '.join(sexes)} {line} mice and controls of the same sex"
    shifts = " and ".join(f"{_shift(result, effect)} in {effect.sex}" for effect in own)
    return f"{parameter} was {shifts} {line} mice than in controls of the same sex"


def _claim(result: Row, shown: list[Effect], parameter: str, line: str) -> str:
    sex = result["shown_sex"] if len(shown) < 2 else ""
    mutants, controls = f"{sex} {line} mice".strip(), f"{sex} controls".strip()
    if result["answer"] == Answer.CANNOT_TELL:
        return f"The design could not tell whether {parameter} differed between {mutants} and {controls}"
    if result["answer"] not in FINDINGS:
        return f"{parameter} did not differ clearly between {mutants} and {controls}"
    if len(shown) > 1:
        shifts = " and ".join(f"{_shift(result, effect)} in {effect.sex}" for effect in shown)
        return f"{parameter} was {shifts} {mutants} than in controls of the same sex"
    if result["shown_direction"] in (Direction.INCREASED, Direction.DECREASED):
        shift, chief = _shift(result, shown[0]), effects.chief_category(result)
        return f"{parameter} was {shift}{chief}{',' * bool(chief)} in {mutants} than in {controls}"
    if result["shown_direction"] == Direction.OTHER_CATEGORY and result["category"]:
        return f"{parameter} was {effects.excess(result)} in {mutants} than in {controls}"
    return f"{parameter} differed between {mutants} and {controls}, though the direction is not certain"


def _shift(result: Row, effect: Effect) -> str:
    return effects.change(result, effect, ("lower", "higher"))


def _size(effect: Effect, name: str) -> str:
    estimate, spread = effect.figures("percentage points")
    spread = f"95% CI {spread}" if effect.interval else spread
    return ", ".join(filter(None, [f"{name} {estimate}", spread]))
