"""Which rows the page gets, and how they travel."""

import gzip
from base64 import b64decode

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kompute_dask.report.html import packing, selection
from kompute_dask.report.wording import p_text, sd_text


def unpacked(column):
    packed = packing.packed_table({"only": column})["columns"]["only"]
    planes = np.frombuffer(gzip.decompress(b64decode(packed["codes"])), np.uint8).reshape(
        -1, len(column.codes)
    )
    return [packed["levels"][code] for code in 256 ** np.arange(len(planes)) @ planes]


@pytest.mark.parametrize("form", [p_text, sd_text, "{:.2f}".format])
def test_each_figure_is_rounded_once_and_levels_are_in_order(form):
    rng = np.random.default_rng(0)
    ties = [0.125, 0.25, 0.35, 2.675, 0.000995, 0.001, 0.0, 0.1449, 0.1451]
    values = np.concatenate([rng.exponential(size=3000), 10 ** rng.uniform(-9, 0, 500), ties, [np.nan]])
    column = packing.figures(values, form)
    assert unpacked(column) == [*map(form, values[:-1]), ""]
    assert (np.diff(column.levels[1:].astype(float)) >= 0).all()


@pytest.mark.parametrize("most", [1, 30, 70, 500])
def test_every_gene_has_its_turn_before_any_class(most):
    rng = np.random.default_rng(most)
    rows = pd.DataFrame({"gene": rng.choice(list("abcdef"), 200, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02])})
    rows["weakness"] = rng.choice([0, 1, 2, np.nan], 200) + rng.random(200).round(1) * 0.9
    table, ranking = pa.table(rows.assign(row=range(200))), selection.Ranking()
    parts = [table[at : at + 9] for at in range(0, 200, 9)]
    for part in parts:
        ranking.add(part["gene"], part["weakness"].to_numpy())
    found = selection.in_order(selection.rows_at(parts, ranking.best(most)))

    wanted = rows.dropna().sort_values("weakness", kind="stable")
    wanted["turn"] = wanted.groupby("gene").cumcount()
    wanted["claim"] = np.floor(wanted["weakness"]).where(wanted["turn"] >= selection.ASSURED_ROWS, -1)
    assert found["row"].to_pylist() == wanted.sort_values(["claim", "turn"]).index[:most].tolist()
    assert ranking.rows_by_gene() == wanted["gene"].value_counts().to_dict()
