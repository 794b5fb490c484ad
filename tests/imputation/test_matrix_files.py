import numpy as np
import pandas as pd
import pytest
import rdata

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.matrices import read_matrix
from kompute_dask.readers.matrices.correlation import as_correlation_matrix
from kompute_dask.readers.matrices.writing import matrix_csv
from kompute_dask.readers.phenotypes import match_names
from kompute_dask.readers.tables import find_files
from kompute_dask.steps.scores.from_matrices import genes_in_rows


@pytest.fixture
def read(tmp_path):
    def save_and_read(text, name="m.csv", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_matrix(find_files([tmp_path / name])[0], TableFormat(), **options)

    return save_and_read


@pytest.mark.parametrize(
    "text",
    [
        "gene,Fat,Lean\nNan,1.5,\nAkt2,-2.25,3\n",
        "\ufeffMy scores;;\r\n;;\r\n;Fat;Lean\r\nNan;1,5;NA\r\n;;\r\nAkt2;-2,25;3\r\n",
        '"Fat" "Lean"\n"Nan" 1.5 NA\n"Akt2" -2.25 3\n',
        '"","marker_symbol","Fat","Lean"\n"1","Nan",1.5,NA\n"2","Akt2",-2.25,3\n',
        "Fat\tLean\tGENE SYMBOL\tRemarks\n1.5\t\tNan\tchecked\n-2.25\t3\tAkt2\t\n",
    ],
)
def test_a_matrix_as_people_save_it(read, text):
    matrix = read(text)
    assert (matrix.rows, matrix.columns) == (["Nan", "Akt2"], ["Fat", "Lean"])
    np.testing.assert_array_equal(matrix.values, [[1.5, np.nan], [-2.25, 3]])


@pytest.mark.parametrize("text", ["Fat,Lean\n1,2\n3,4\n", '"","Fat","Lean"\n"1",1,2\n"2",3,4\n'])
def test_a_matrix_without_gene_names(read, text):
    matrix = read(text)
    assert matrix.rows is None
    np.testing.assert_array_equal(matrix.values, [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gene,Fat,Lean\nA,1,2\nB,high,3\n", "row 3, column 'Fat'"),
        ("gene,Fat,Lean\nA,1,2\nTotal,1,2\n", "sums up"),
        ("gene,Fat,Lean\nA,1,2\nA,1,3\n", "2 rows are named 'A', and their numbers differ"),
        (",Fat,Lean\nA,1,2\nB,1,3\n", "--genes-in"),
        (",Fat,Lean\nFat,1,0\nLean,0,1\n", "--correlation"),
    ],
)
def test_what_is_ambiguous_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        genes_in_rows(read(text), None, [])


def test_the_correlation_shows_which_way_round_a_matrix_is(read):
    matrix = genes_in_rows(read(",A,B\nFat,1,2\nLean,3,4\n"), None, ["Lean", "Fat"])
    assert (matrix.rows, matrix.values.tolist()) == (["A", "B"], [[1, 3], [2, 4]])


def test_one_triangle_of_a_correlation_is_enough(read):
    correlation = as_correlation_matrix(read(",b,a\nb,1,\na,0.5,1\n"))
    assert (correlation.names, correlation.values.tolist()) == (["a", "b"], [[1, 0.5], [0.5, 1]])


def test_formulas_are_written_as_text_and_read_back(read):
    names = ["=1+1", "'@x", "plain"]
    content = matrix_csv(["phenotype", *names], zip(names, -np.eye(3), strict=True))
    assert content.splitlines()[1].startswith(b"'=1+1,-1.0")
    assert read(content).rows == read(content).columns == names


def test_a_workspace_with_scores_and_correlation(read, tmp_path):
    scores = pd.DataFrame({"a": [1.0, 2.0, 3.0], "b": [4.0, np.nan, 6.0]})
    rdata.write_rda(tmp_path / "both.rda", {"z": scores, "r": pd.DataFrame({"a": [1, 0.5], "b": [0.5, 1]})})
    content = (tmp_path / "both.rda").read_bytes()
    np.testing.assert_array_equal(read(content, "w.RData").values, scores)
    assert read(content, "w.RData", square=True).values.shape == (2, 2)
    with pytest.raises(InputError, match="not a whole R data file"):
        read(content[:60], "w.RData")


@pytest.mark.parametrize(
    ("wanted", "offered", "places"),
    [
        (["Lean mass", "Fat"], ["BC_Fat", "BC_Lean mass"], [1, 0]),
        (["BC_Lean.mass"], ["lean mass"], [0]),
        (["Weight"], ["BC_Weight", "GRS_Weight"], [-1]),
        (["BC_Weight"], ["GRS_Weight"], [-1]),
        (["CD4+ cells", "CD8- cells"], ["cd4- cells", "cd8- cells"], [-1, 1]),
    ],
)
def test_names_match_only_when_there_is_no_doubt(wanted, offered, places):
    assert match_names([(name,) for name in wanted], offered).tolist() == places
