"""Word the IMPC's `classification_tag`, which decides nothing."""

from collections.abc import Sequence

SEX_LEVEL = 0.05  # by which a sex is judged where the model has an effect for each
# By whether the tests of the females, the males and both count.
_WHERE = {
    (True, True, True): "males{male}, females{female} and in combined dataset{both}",
    (False, True, True): "males{male} and in combined dataset{both}",
    (True, False, True): "females{female} and in combined dataset{both}",
    (False, False, True): "combined dataset only{both}",
    (True, True, False): "males{male} and {in_}females{female} datasets",
    (False, True, False): "males{male} dataset only",
    (True, False, False): "females{female} dataset only",
}
_BY_SEX = {
    (True, True): "Significant for both sex",
    (True, False): "Significant for females only",
    (False, True): "Significant for males only",
    (False, False): "no significant change",
}


class Tags:
    """Each method takes the sexes analysed, and figures of the females, the males and both."""

    def __init__(self, alpha: float) -> None:
        self._alpha, self._level = (
            alpha,
            f"{alpha:.0e}" if alpha == float(f"{alpha:.0e}") < 1e-3 else str(alpha),
        )
        self._start = f"With phenotype threshold value {self._level} - "

    def of_model(self, sexes: str, p: Sequence[float], estimates: Sequence[float], joint_p: float) -> str:
        """`joint_p` is NaN unless the interaction was kept."""
        female, male, passes = (own < self._alpha for own in p)
        if sexes != "both":
            change = "a significant change for the" if passes else "no significant change for"
            return f"{self._start}{change} one sex ({sexes}) tested"
        if not (passes or joint_p < self._alpha):
            return self._start + _BY_SEX[female, male]
        if not joint_p >= 0:
            return f"{self._start}both sexes equally"
        verdict, link = ("significant", "and") if passes else ("insignificant", "but")
        opening = (
            f"Overally {verdict} [level =  {self._level} , pvalue =  {p[2]:.15g} ]; {link} w{self._start[1:]}"
        )
        return opening + _difference(p, *estimates)

    def of_fisher(self, sexes: str, p: Sequence[float]) -> str:
        female, male, both = (own < self._alpha for own in p)
        if where := _WHERE.get((female, male, both)):
            return f"{self._start}significant in {where.format(female='', male='', both='', in_='in ')}"
        figures = f"[level = {self._level}, pvalue = {p[2]:.14g}]"
        if sexes == "both":
            return f"Not significant {figures} "
        return f"Overally insignificant {figures} and not significant for the only sex ({sexes}) tested"

    def of_range(self, sexes: str, low: Sequence[float], high: Sequence[float]) -> str:
        """A test counts if exactly one of its tails passes."""
        sides = {(True, False): " (Low)", (False, True): " (High)"}
        female, male, both = (
            sides.get((a < self._alpha, b < self._alpha), "") for a, b in zip(low, high, strict=True)
        )
        if sexes != "both":
            found = f"{self._start}significant for the sex ({sexes}) tested{both}"
            return found if both else f"Not significant for the one sex ({sexes}) tested"
        if where := _WHERE.get((bool(female), bool(male), bool(both))):
            return f"{self._start}significant in {where.format(female=female, male=male, both=both, in_='')}"
        return "Not significant"


def _difference(p: Sequence[float], female: float, male: float) -> str:
    in_females, in_males = p[0] < SEX_LEVEL, p[1] < SEX_LEVEL
    if in_females != in_males:
        return "females only" if in_females else "males only"
    if not in_females:
        return f"cannot classify gender effect [female pvalue = {p[0]:.15g}, male pvalue = {p[1]:.15g}]"
    if female * male < 0:
        return "different direction for the sexes"
    return f"different size as {'females' if abs(female) > abs(male) else 'males'} greater"
