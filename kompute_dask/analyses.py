"""The table of analyses: the ways in which a line can be tested against its controls."""

from typing import Literal, NamedTuple

AnalysisName = Literal["standard", "windowed", "calibrated"]
CallRule = Literal["calibrated", "impc"]
STANDARD: AnalysisName = "standard"
WINDOWED: AnalysisName = "windowed"
CALIBRATED: AnalysisName = "calibrated"
# The prefix of the windowed fit with the IMPC's own window. It starts with `window`, like the others'.
PUBLISHED = "windowed_impc"


class Analysis(NamedTuple):
    title: str
    prefix: str  # of its columns in `results`, such as `standard_female_p`
    p_column: str
    is_impc: bool = False


# In order of preference: `p_value` comes from the last one that a run has.
ANALYSES = {
    STANDARD: Analysis("IMPC's standard", "standard_", "standard_p", is_impc=True),
    WINDOWED: Analysis("IMPC's windowed", "windowed_", "windowed_p", is_impc=True),
    CALIBRATED: Analysis("Calibrated", "", "p_value"),
}
IMPC_ANALYSES = tuple(name for name, analysis in ANALYSES.items() if analysis.is_impc)
