import pandas as pd
import pytest

from kompute_dask.storage.stored_run import open_stored_run
from tests.analysis.releases import small_release, succeed, table


@pytest.fixture(scope="module")
def spoilt(tmp_path_factory):
    """A file with 302 bad cells, the same without their rows, and the cells by row number."""
    folder = tmp_path_factory.mktemp("spoilt")
    rows = small_release(n_centres=1, n_genes=4, n_controls=60)[0].astype(object)
    measured = rows.index[rows.data_point.notna() & rows.external_sample_id.notna()]
    cells = {row: ("data_point", f"1.2.{row}") for row in measured[5::2][:150]}
    cells |= {row: ("date_of_experiment", f"day {row}x") for row in measured[6::2][:150]}
    cells |= {measured[1]: ("sex", "mael"), measured[2]: ("date_of_experiment", "2019-02-31")}
    rows.drop(list(cells)).to_csv(folder / "clean.csv", index=False)
    for row, (column, text) in cells.items():
        rows.loc[row, column] = text
    rows.to_csv(folder / "spoilt.csv", index=False)
    return folder, {row + 2: cell for row, cell in sorted(cells.items())}


def test_the_first_twenty_are_listed_with_the_total(cli, spoilt, tmp_path):
    folder, cells = spoilt
    outcome = cli("analyse", folder / "spoilt.csv", "--out", tmp_path / "run")
    assert outcome.exit_code == 2
    assert [
        f"row {row}, column {column!r}: {text!r}" in outcome.stderr for row, (column, text) in cells.items()
    ] == [True] * 20 + [False] * 282
    assert "302 rows" in outcome.stderr


def test_rows_that_are_set_aside_are_counted_and_change_nothing_else(cli, spoilt, tmp_path):
    folder, cells = spoilt
    succeed(cli, "analyse", folder / "spoilt.csv", "--out", tmp_path / "spoilt", "--bad-rows", "set-aside")
    succeed(cli, "analyse", folder / "clean.csv", "--out", tmp_path / "clean")
    listed = pd.read_parquet(tmp_path / "spoilt/bad_rows")
    assert {row.row: (row.column, row.text) for row in listed.itertuples()} == cells
    counts, clean = (open_stored_run(tmp_path / name).rows for name in ("spoilt", "clean"))
    assert (counts.set_aside["bad_row"], counts.read, counts.used) == (302, clean.read + 302, clean.used)
    pd.testing.assert_frame_equal(table(tmp_path / "spoilt"), table(tmp_path / "clean"))
