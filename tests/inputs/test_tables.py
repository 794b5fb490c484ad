import gzip
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from kompute_dask.config.reading import TableFormat
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import base, find_files, open_table
from tests.inputs.samples import saved


def read(path, **form):
    return open_table(find_files([path])[0], TableFormat(**form)).read()


@pytest.mark.parametrize(
    "text",
    [
        "id,note,z\n001,a b,1.5\nNan,c,-2\n",
        "\ufeffid,note,z\r\n001,a b,1.5\r\nNan,c,-2",
        "id,note,z\r001,a b,1.5\rNan,c,-2\r",
        "id;note;z\n001;a b;1,5\nNan;c;−2\n",
        "sep=;\nid;note;z\n001;a b;1.5\nNan;c;-2\n;;\n",
        "id\tnote\tz\n001\ta\u00a0b\t15e-1\n\n  \nNan\tc\t-2\n",
        'id, note, z\n001, "a b", 1.5\n\nNan, "c", -2\n',
        '"id" "note" "z"\n"001" "a b" 1.5\n"Nan" "c" -2\n',
        "Scores, final\n\nid,note,z\n001,a b,1.5\nNan,c,-2\n",
        "Scores,,\n,,\nid,note,z\n001,a b,1.5\nNan,c,-2\n",
        'id,note,z\n001,"a\nb",1.5\nNan,c,-2\n',
        "id,note,z\n001,a b,1.5,\nNan,c,-2,\n",
        "id,note,z\n001,a b,1.5\nid,note,z\nNan,c,-2\n",
        "```\nid,note,z\n001,a b,1.5\nNan,c,-2\n```\n",
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    batch = read(saved(tmp_path, text))
    assert batch.table.columns[:3] == ["id", "note", "z"]
    assert batch.labels(0).to_pylist() == ["001", "Nan"]
    assert batch.labels(1).to_pylist() == ["a b", "c"]
    assert batch.numbers(2).tolist() == [1.5, -2]


def test_row_names_as_r_writes_them(tmp_path):
    batch = read(saved(tmp_path, "x\ty\ng1\t1\t2\ng2\t3\t4\n"))
    assert batch.table.columns == ["", "x", "y"]
    assert batch.numbers(2).tolist() == [2, 4]


@pytest.mark.parametrize(
    ("cells", "form", "expected"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1.234", "2.5"], {}, [1.234, 2.5]),
        (["1,234", "5"], {"decimal": "point"}, [1234, 5]),
        (["1.234", "5"], {"decimal": "comma"}, [1234, 5]),
        (["1.234,5", "1 000"], {}, [1234.5, 1000]),
        (["1,234.5", "１２"], {}, [1234.5, 12]),
        (["NA", "#DIV/0!", "-", "1"], {}, [np.nan, np.nan, np.nan, 1]),
        (["ND", "-999.0", "1"], {"missing_values": ("ND", "-999")}, [np.nan, np.nan, 1]),
    ],
)
def test_numbers(tmp_path, cells, form, expected):
    path = saved(tmp_path, "id;z\n" + "".join(f"m;{cell}\n" for cell in cells))
    np.testing.assert_array_equal(read(path, **form).numbers(1), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;z\nm;5\nm;1,234\n", r"row 3, column 'z': '1,234' .*--decimal"),
        ("id;z\nm;1.234\n", r"row 2, column 'z': '1.234' .*--decimal"),
        ('id,z\nm,2.5\nm,"1,234"\n', r"row 3, column 'z': '1,234' .*--decimal"),
        ("id;z\nm;2,5\nm;2.5\n", r"row 3, column 'z': '2.5' .*one decimal mark"),
        ("Title\n\nid,z\nm,1\n \n\nm,<0.5\n", r"row 7, column 'z': '<0.5' is not a number.*--missing-values"),
        ("Title\nid,z,w\nm,1,2\nm,1,2\nm,1\n", r"row 5: 'm,1' has 2 fields"),
        ('id,z,note\nm,1,ok\nm,1,"odd\nm,2,ok\nm,3,ok\n', r"row 3: a quotation mark"),
        ("id,z\nµ,1\n".encode("cp1252"), "--encoding"),
        ("", "holds no table"),
        ("id,z\n", "no rows"),
    ],
)
def test_refusals_name_the_place_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"mice\.csv.*{message}"):
        read(saved(tmp_path, text)).numbers(1)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_stated_encoding(tmp_path, encoding):
    path = saved(tmp_path, "Title\r\nid\tz\r\nµ\t1\r\n".encode(encoding))
    assert read(path, encoding=encoding).labels(0).to_pylist() == ["µ"]


def test_the_decimal_mark_is_decided_per_file(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_ENOUGH_ROWS", 1)
    path = saved(tmp_path, "id;z\n" + f"{'m' * 200};1,234\n" * 15_000 + "m;2,5\n")
    first, *others = open_table(find_files([path])[0]).batches([1])
    assert others
    assert set(first.numbers(1)) == {1.234}


def test_row_numbers_hold_across_blocks(tmp_path):
    row = f"{'m' * 200},1\n"
    path = saved(tmp_path, "id,z\n" + (row * 999 + " \n") * 25 + "m,oops\n")
    with pytest.raises(InputError, match="row 25002, column 'z': 'oops'"):
        read(path).numbers(1)


def test_a_workbook(tmp_path):
    path = tmp_path / "book.XLSX"
    table = pd.DataFrame({"id": [7, 8], "z": [1.234, None], "on": pd.to_datetime(["2020-02-01", None])})
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["Made by hand"]}).to_excel(book, sheet_name="Notes", index=False)
        table.to_excel(book, sheet_name="Data", index=False, startrow=2)
    batch = read(path)
    assert batch.rows.tolist() == [4, 5]
    assert batch.labels(0).to_pylist() == ["7", "8"]
    assert batch.numbers(1)[0] == 1.234
    assert batch.labels(2).to_pylist() == ["2020-02-01", None]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for number, sheet in enumerate(["Females", "Males"]):
            pd.DataFrame({"id": ["m"], "z": [number]}).to_excel(book, sheet_name=sheet, index=False)
    with pytest.raises(InputError, match=r"'Females', 'Males'.*--sheet"):
        read(tmp_path / "book.xlsx")
    assert read(tmp_path / "book.xlsx", sheet="males").numbers(1).tolist() == [1]


@pytest.mark.parametrize("name", ["cut.csv.gz", "cut.parquet", "cut.xlsx"])
def test_a_file_cut_short(tmp_path, name):
    table = pd.DataFrame({"id": "m", "z": np.random.default_rng(0).random(200_000 if "gz" in name else 9)})
    whole = gzip.compress(table.to_csv().encode(), 1) if "gz" in name else table.to_parquet()
    with pytest.raises(InputError, match=f"{name}.*again"):
        read(saved(tmp_path, whole[:-100], name))


def test_a_zip_holds_one_table(tmp_path):
    path = tmp_path / "mice.zip"
    with ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/._a.csv", "junk")
        archive.writestr("a.csv", "id,z\nm,1\n")
    assert read(path).numbers(1).tolist() == [1]
    with ZipFile(path, "a") as archive:
        archive.writestr("b.csv", "id,z\nm,2\n")
    with pytest.raises(InputError, match="holds 2 files"):
        read(path)


def test_links_in_a_folder_are_followed(tmp_path):
    target = saved(tmp_path, "id,z\n" * 500, "elsewhere/a.csv")
    folder = tmp_path / "links"
    folder.mkdir()
    (folder / "b.csv").symlink_to(target)
    (folder / "more").symlink_to(target.parent)
    (folder / "loop").symlink_to(folder)
    found = [(file.url, file.size) for file in find_files([folder])]
    assert found == [(f"{folder}/b.csv", 2500), (f"{folder}/more/a.csv", 2500)]
