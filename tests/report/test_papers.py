"""The KOMPUTE notebook, on the paper's data, repeats the paper's figures."""

from pathlib import Path

import matplotlib
import nbformat
import numpy as np

NOTEBOOK = Path(__file__).parents[2] / "notebooks/kompute-paper.ipynb"


def test_table_1_and_figure_2(shared_data, client, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", client.scheduler.address)
    settings, *cells = (cell.source for cell in nbformat.read(NOTEBOOK, 4).cells if cell.cell_type == "code")
    found = {}
    for source in (settings, f"FOLDER = {str(shared_data / 'imputation')!r}", *cells):
        exec(source, found)
    found["pyplot"].close("all")
    paper = [[0.88, 0.82, 0.70], [0.95, 0.95, 0.96], [0.79, 0.66, 0.49]]
    # One simulated matrix, where the paper has a hundred.
    np.testing.assert_allclose(found["table_1"], paper, atol=0.015)
    informative = [found["figure_2"][name, "KOMPUTE, info > 0.8"] for name in ("BC", "CC", "OF")]
    assert [(part["cells"], round(part["r"], 2)) for part in informative] == [
        (583, 0.84),
        (113, 0.87),
        (846, 0.96),
    ]
