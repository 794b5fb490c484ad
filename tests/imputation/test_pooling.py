"""From rows of scores to the gene matrix: what is pooled, what is a copy, and what is left out."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import kompute_dask as kd
from kompute_dask.errors import InputError
from kompute_dask.storage.stored_run import open_stored_run
from tests.imputation.matrices import simulated, wide

LINES = pd.DataFrame(
    [
        ("A", "c1", "homozygote", "P1", "Early adult", "mixed_model", 1.0),
        ("A", "c1", "homozygote", "P1", "Early adult", "mixed_model", 1.0),
        ("A", "c1", "heterozygote", "P1", "Early adult", "mixed_model", 3.0),
        ("A", "c1", "homozygote", "P1", "Late adult", "mixed_model", 5.0),
        ("", "c2", "homozygote", "P1", "Early adult", "mixed_model", 9.0),
        ("", "c3", "homozygote", "P1", "Early adult", "mixed_model", 9.0),
        ("B", "c4", "homozygote", "P2", "Early adult", "mixed_model", np.nan),
    ],
    columns=["gene_symbol", "colony_id", "zygosity", "parameter_stable_id", "life_stage_name", "method", "z"],
)
THIRD = 10 / 3


def pooled(out, *scores, **options):
    """The measured cells, and the counts of the rows behind them."""
    cells = kd.impute(list(scores), out=out, **options).query("measured")
    return cells, open_stored_run(out).stages["pool-scores"]["rows"]


def test_lines_are_pooled_by_gene_and_the_rest_counted(impute, tmp_path):
    LINES.to_csv(tmp_path / "lines.csv", index=False)
    out = impute(tmp_path / "lines.csv")
    assert wide(out).to_dict("index") == {"A": {"P1": 4 / np.sqrt(2), "P1 (Late adult)": 5.0}}
    rows = open_stored_run(out).stages["pool-scores"]["rows"]
    assert rows == {"read": 7, "used": 3, "set_aside": {"duplicate": 1, "no_gene_symbol": 2, "no_z_score": 1}}


def test_results_without_a_score_leave_no_trace_but_their_count(tmp_path):
    verdicts = pd.DataFrame(
        {"gene_symbol": ["A", "C"], "parameter_stable_id": "V", "method": ["viability", "fertility"]}
    )
    cells, rows = pooled(tmp_path, pd.concat([LINES[1:3], verdicts]), by_zygosity=True)
    assert dict(zip(cells.zygosity, cells.z, strict=True)) == {"heterozygote": 3.0, "homozygote": 1.0}
    assert (len(kd.open_run(tmp_path).imputed), rows["read"], rows["used"]) == (2, 4, 2)


@pytest.mark.parametrize(
    ("first", "second", "is_copy"),
    [
        ({}, {}, True),
        ({"Unnamed: 0": 1}, {"Unnamed: 0": 2}, True),
        ({"colony_id": "c1", "zygosity": "homozygote"}, {}, True),
        ({"colony_id": "c1", "zygosity": "homozygote"}, {"colony_id": "C1 ", "zygosity": "Hom."}, True),
        ({"life_stage_name": "Early adult"}, {}, True),
        ({}, {"z": 3.33}, True),
        ({}, {"z": float(np.float32(THIRD))}, True),
        ({}, {"z": 3.34}, False),
        ({"z": 3.33}, {"z": 3.332}, False),
        ({"colony_id": "c1"}, {"colony_id": "c2"}, False),
        ({"Line": "1"}, {"Line": "2"}, False),
        ({"allele_symbol": "em1"}, {"allele_symbol": "em2"}, False),
        ({"zygosity": "hom"}, {"zygosity": "het"}, False),
        ({"sex": "female"}, {"sex": "male"}, False),
        ({"phenotyping_center": "X"}, {"phenotyping_center": "Y"}, False),
    ],
)
def test_a_row_that_repeats_another_is_counted_and_not_summed(tmp_path, first, second, is_copy):
    frames = [
        pd.DataFrame([{"gene": "A", "phenotype": "Trait", "z": THIRD} | row]) for row in (first, second)
    ]
    cells, rows = pooled(tmp_path, *frames)
    assert cells.z.item() == (THIRD if is_copy else (frames[0].z + frames[1].z).item() / np.sqrt(2))
    assert rows["set_aside"] == ({"duplicate": 1} if is_copy else {})


def as_lines(z):
    return z.rename_axis(columns="phenotype").stack().dropna().rename("z").reset_index()


@pytest.mark.parametrize("shape", [as_lines, pd.DataFrame.reset_index])
def test_a_file_given_twice_and_rows_given_twice_change_nothing(tmp_path, monkeypatch, shape):
    monkeypatch.setattr("kompute_dask.steps.scores.reading.PART_BYTES", 1)
    z = simulated(15, 3)[0]
    shape(z).to_csv(tmp_path / "a.csv", index=False)
    pd.concat([shape(z)[::-1], shape(z)]).to_excel(tmp_path / "b.xlsx", index=False)
    cells, rows = pooled(tmp_path / "out", tmp_path / "a.csv", tmp_path / "b.xlsx")
    assert cells.z.tolist() == as_lines(z.sort_index(axis=1)).z.tolist()
    assert rows["set_aside"] == {"duplicate": 2 * len(cells)}


@pytest.mark.parametrize(
    "shape", [as_lines, lambda z: z, lambda z: z.T, lambda z: z.reset_index(drop=True).rename_axis("id")]
)
def test_a_dask_dataframe_is_read_by_its_partitions(client, tmp_path, shape):
    frame = shape(simulated(40, 3)[0])
    lazy = dd.concat([dd.from_pandas(part, npartitions=1) for part in (frame[:0], frame[:2], frame[2:])])
    found = kd.impute(lazy, out=tmp_path, client=client, method="svd")
    pd.testing.assert_frame_equal(found, kd.impute(frame, method="svd"), check_exact=True)
    assert open_stored_run(tmp_path).stages["read-scores"]["units"] == 3


def test_a_word_in_one_partition_of_a_column_of_numbers_is_refused():
    frame = pd.DataFrame({"gene": ["A", "B"], "Fat": [1.0, 2.0], "Lean": ["1.5", "high"]})
    with pytest.raises(InputError, match="'Lean' has words"):
        kd.impute(dd.from_pandas(frame, npartitions=2))


def test_a_dask_dataframe_is_known_by_its_content(tmp_path):
    def impute(lines):
        lines.to_csv(tmp_path / "lines.csv", index=False)
        return kd.impute(dd.from_map(pd.read_csv, [str(tmp_path / "lines.csv")]), out=tmp_path / "out")

    pd.testing.assert_frame_equal(impute(LINES), impute(LINES))
    with pytest.raises(InputError, match="the inputs differ"):
        impute(LINES.assign(z=2.0))


def test_a_parameter_with_a_comma_can_be_chosen(tmp_path):
    lines = pd.DataFrame({"gene_symbol": "A", "parameter_stable_id": ["Fat, total", "Fat"], "z": [1.0, 2.0]})
    matrix = pd.DataFrame({"Fat, total": [1.0, np.nan], "Fat": 2.0}, index=pd.Index(["A", "B"], name="gene"))
    for name, scores, options in (("lines", lines, {}), ("matrix", matrix, {"genes_in": "rows"})):
        cells, _ = pooled(tmp_path / name, scores, parameter="fat, total", **options)
        assert list(cells.z) == [1.0]
