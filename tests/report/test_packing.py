"""Which rows the page gets, and how they travel."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kompute_dask.interpret.disputes import impc_only_calls
from kompute_dask.interpret.results import interpreted
from kompute_dask.report import disputes, effects, figures
from kompute_dask.report.html import packing, results, selection
from kompute_dask.report.html.source import ReportSource
from kompute_dask.report.html.survey import ShareSummary
from kompute_dask.report.wording import p_text, sd_text
from tests.report.packed import unpacked


@pytest.mark.parametrize(
    ("column", "form"),
    [
        (figures.p_figures, p_text),
        (lambda values: figures.fixed(values, 1, "+"), sd_text),
        (lambda values: figures.fixed(values, 2), "{:z.2f}".format),
        (figures.fixed, "{:z.0f}".format),
    ],
)
def test_each_figure_is_rounded_once_and_levels_are_in_order(column, form):
    rng = np.random.default_rng(0)
    ties = [0.125, 0.25, 0.35, 2.675, 2.5, 0.000996, 0.001, 0.00104, 0.0, 0.1449, 0.1451, 1e-310, 3e-310]
    values = np.concatenate([rng.exponential(size=3000), 10 ** rng.uniform(-9, 0, 500), ties, [np.nan]])
    values = values.clip(max=1) if form is p_text else np.append(-values[:-1], values)
    table = pa.table({"only": column(values)})
    assert list(unpacked(packing.packed_table(table))["only"]) == [*map(form, values[:-1]), ""]
    levels, _ = packing._encoded(table["only"].combine_chunks(), is_numeric=True)
    assert (np.diff(np.array(levels[1:].to_pylist(), float)) >= 0).all()


def test_whole_columns_are_worded_as_single_results_are(whole_run):
    source, stored = ReportSource.of(whole_run.manifest), whole_run.manifest.read("results")
    shown = pa.table(results.result_rows(source, stored)).to_pylist()
    rows = interpreted(stored, source.criteria).append_column("row", pa.array(range(len(stored))))
    for cells, row in zip(shown, rows.to_pylist(), strict=True):
        cells = {name: "" if cell is None else cell for name, cell in cells.items()}
        for name, effect in zip(
            ("effect", "second_effect"), [*effects.shown_effects(row), None, None], strict=False
        ):
            numerals = tuple(cells[name + end] for end in ("", "_lower", "_upper", "_se"))
            assert numerals == (effect.numerals() if effect else ("",) * 4)
            assert cells[f"{name}_sd"] == (
                sd_text(effect.in_sd) if effect and effect.in_sd is not None else ""
            )
        assert cells["adjustment"] == effects.both_figures(row)
        assert cells["finding"] == effects.finding(row) or (not cells["finding"] and not row["significant"])
        fold = cells["fold_lower"] and "{fold_change}× ({fold_lower} to {fold_upper})".format(**cells)
        assert fold == effects.fold_text(row)
    theirs = impc_only_calls(rows, source.criteria).to_pylist()
    assert theirs
    for row in theirs:
        assert shown[row["row"]]["why_only_impc"] == disputes.why_no_call(row, source.criteria.alpha)
        assert (shown[row["row"]]["impc_effect"] or effects.effect_text(row)) == disputes.impc_effect(row)


@pytest.mark.parametrize("most", [1, 30, 70, 500])
def test_every_gene_has_its_turn_before_any_class(most):
    rng = np.random.default_rng(most)
    rows = pd.DataFrame({"gene": rng.choice(list("abcdef"), 200, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02])})
    rows["weakness"] = rng.choice([0, 1, 2, np.nan], 200) + rng.random(200).round(1) * 0.9
    wanted = rows.assign(row=rows.index % 9).dropna()
    shares = [pa.table(wanted[wanted.index // 9 == share]) for share in range(23)]
    rankings = [share.set_column(0, "gene", share["gene"].dictionary_encode()) for share in shares]
    choice = selection.choose([ShareSummary(ranking, {}) for ranking in rankings], most)

    wanted = wanted.sort_values("weakness", kind="stable")
    wanted["turn"] = wanted.groupby("gene").cumcount()
    wanted["claim"] = np.floor(wanted["weakness"]).where(wanted["turn"] >= selection.ASSURED_ROWS, -1)
    assert list(9 * choice.share + choice.row) == wanted.sort_values(["claim", "turn"]).index[:most].tolist()
    assert (
        dict(zip(*choice.totals.to_pydict().values(), strict=True)) == wanted["gene"].value_counts().to_dict()
    )
