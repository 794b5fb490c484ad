"""Group a series' lines by their sexes and use of body weight, and run the IMPC's analyses of each."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kompute_dask.analyses import PUBLISHED, WINDOWED
from kompute_dask.stats.comparisons import Comparisons, Mice, restrict
from kompute_dask.stats.impc.analysis import impc_reports
from kompute_dask.stats.impc.columns import headline_columns, impc_columns
from kompute_dask.stats.impc.eligibility import Eligibility
from kompute_dask.stats.lmm.design import full_terms
from kompute_dask.stats.outcomes import Status
from kompute_dask.stats.result_columns import Columns


def impc_groups(
    controls: Mice,
    comparisons: Comparisons,
    eligible: Eligibility,
    analyses: Sequence[str],
    alpha: float | None,
    also_published: bool,
) -> list[tuple[NDArray[np.bool_], Columns]]:
    """The columns of each group that keeps the same sexes and treats body weight alike.

    With `alpha`, the last analysis also gives `p_value` and the columns that go with it.
    """
    kind = np.where(eligible.status == Status.OK, eligible.sexes @ [1, 2] + 4 * eligible.use_weight, 0)
    codes = set(kind.tolist()) - {0}
    return [
        (
            kind == code,
            _analyse_kind(controls, comparisons, kind == code, code, analyses, alpha, also_published),
        )
        for code in codes
    ]


def _analyse_kind(
    controls: Mice,
    comparisons: Comparisons,
    chosen: NDArray[np.bool_],
    kind: int,
    analyses: Sequence[str],
    alpha: float | None,
    also_published: bool,
) -> Columns:
    sexes, use_weight = np.array([kind & 1, kind & 2], bool), kind >= 4
    controls, comparisons = restrict(
        controls, comparisons, chosen, lambda mice: sexes[mice.sex] & ~(use_weight & np.isnan(mice.weight))
    )
    controls, comparisons, scale = _on_unit_scale(controls, comparisons, use_weight)
    terms, is_windowed = full_terms(bool(sexes.all()), use_weight), [name == WINDOWED for name in analyses]
    columns: Columns = {}
    names = [*analyses, PUBLISHED] if also_published and any(is_windowed) else analyses
    reports = impc_reports(controls, comparisons, terms, is_windowed, len(names) > len(analyses))
    for name, own in zip(names, reports, strict=True):
        columns |= impc_columns(name, own, scale)
    if alpha is not None:
        columns |= headline_columns(reports[len(analyses) - 1], sexes, scale, alpha)
        columns["weight_adjusted"] = np.full(reports.shape[1], use_weight)
    return columns


def _on_unit_scale(
    controls: Mice, comparisons: Comparisons, use_weight: bool
) -> tuple[Mice, Comparisons, float]:
    """Centre and scale, so that sums of squares keep their digits whatever the parameter's units."""
    centre = np.median(controls.value)
    deviations = np.abs(controls.value - centre)
    # A power of two divides exactly.
    scale = float(2 ** np.round(np.log2(np.median(deviations[deviations > 0]))))
    usual_weight = np.median(controls.weight) if use_weight else 0.0

    def rescaled(mice: Mice) -> Mice:
        weight = mice.weight - usual_weight if use_weight else np.zeros(len(mice.day))
        return mice._replace(value=(mice.value - centre) / scale, weight=weight)

    return rescaled(controls), comparisons._replace(mutants=rescaled(comparisons.mutants)), scale
