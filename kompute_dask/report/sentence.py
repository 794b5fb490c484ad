"""A result as a sentence for a paper."""

from kompute_dask.methods import METHODS
from kompute_dask.report import effects
from kompute_dask.report.effects import Effect
from kompute_dask.report.typesetting import listed
from kompute_dask.report.wording import Row, counted, line_name, p_text, parameter_name, printable

_ADJECTIVES = {"homozygote": "homozygous", "heterozygote": "heterozygous", "hemizygote": "hemizygous"}


def sentence(result: Row) -> str:
    """It claims a difference only for a call, or where q < 0.05."""
    parameter = printable(parameter_name(result))
    line = f"{_ADJECTIVES.get(result['zygosity'], '')} {printable(line_name(result))}".strip()
    if result["status"] != "ok":
        return f"{parameter} could not be tested in {line} mice: {effects.why_not_tested(result['status'])}."
    shown = effects.shown_effects(result)
    claim = _claim(result, shown, parameter, line)
    sizes = [_size(effect, is_named=len(shown) > 1) for effect in shown]
    tests = [
        f"{name[0]} = {p_text(result[name])}" for name in ("p_value", "q_value") if result[name] is not None
    ]
    if result["interaction_p"] is not None and any(effect.sex for effect in shown):
        tests.append(f"sex-by-genotype p = {p_text(result['interaction_p'])}")
    mice = f"{counted(result['n_mutants'], 'mutant')} and {counted(result['n_controls'], 'control')}"
    if any(effect.sex for effect in shown) and not effects.sole_sex(result):
        mice += " of both sexes"
    if result["phenotyping_center"]:
        mice += f" at {printable(result['phenotyping_center'])}"
    adjusted = effects.adjustments(result)
    details = [*sizes, ", ".join(tests), mice, adjusted and f"adjusted for {listed(adjusted, 10)}"]
    return f"{claim} ({'; '.join(detail for detail in details if detail)})."


def _claim(result: Row, shown: list[Effect], parameter: str, line: str) -> str:
    sex = effects.shown_sex(result) if len(shown) < 2 else ""
    mutants, controls = f"{sex} {line} mice".strip(), f"{sex} controls".strip()
    if not effects.is_finding(result):
        return f"{parameter} did not differ clearly between {mutants} and {controls}"
    if METHODS[result["method"]].holds_categories:
        category = f'"{printable(result["category"])}"' if result["category"] else "abnormal"
        return f"{parameter} was more often {category} in {mutants} than in {controls}"
    if len(shown) > 1:
        shifts = " and ".join(f"{_shift(effect)} in {effect.sex}" for effect in shown)
        return f"{parameter} was {shifts} {mutants} than in controls of the same sex"
    if not shown or not effects.is_clear_shift(result):
        return f"{parameter} differed between {mutants} and {controls}, without a clear shift"
    return f"{parameter} was {_shift(shown[0])} in {mutants} than in {controls}"


def _shift(effect: Effect) -> str:
    return "higher" if effect.estimate > 0 else "lower"


def _size(effect: Effect, *, is_named: bool) -> str:
    estimate, spread = effect.figures()
    spread = spread if effect.lower is None else f"95% CI {spread}"
    name = f"{effect.sex}s" if is_named else "difference"
    return ", ".join(filter(None, [f"{name} {estimate.replace('points', 'percentage points')}", spread]))
