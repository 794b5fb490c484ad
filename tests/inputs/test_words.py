import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from kompute_dask.readers.observations import dates
from kompute_dask.readers.observations.words import read_genotype
from kompute_dask.readers.tables.cells import BadCell
from kompute_dask.readers.tables.groups import commonest, group_rows


def days(values, order=None, zone=None):
    texts = dates.date_texts(pa.array(values), zone)
    found = dates.parse_days(texts, order, lambda: dates.possible_orders(texts.dictionary.to_pylist()))
    return found.astype("datetime64[D]").astype(str).tolist()


@pytest.mark.parametrize(
    "value",
    [
        *("2013-04-08", "2013-04-08T23:00:00Z", "2013-04-08 00:00:00.000+01:00", "2013/4/8", "20130408"),
        *("Mon Apr 08 00:00:00 BST 2013", "08-Apr-13", "8 APRIL 2013", "April 8th, 2013", "08APR2013"),
        *("Monday, 8 Apr 2013 3:15 PM", "08.04.2013", "2013年4月8日", "41372", "41372.5", 20130408),
        *(datetime.date(2013, 4, 8), datetime.datetime(2013, 4, 8, 23, 59)),
        pd.Timestamp("2013-04-08 00:30", tz="Asia/Tokyo"),
    ],
)
def test_date_spellings(value):
    assert days([value]) == ["2013-04-08"]


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%m-%Y", "%d.%m.%y", "%d %b %Y", "%m/%d/%Y %I:%M %p"]
)
def test_dates_come_back_from_any_spelling(spelling):
    truth = pd.to_datetime(np.random.default_rng(1).integers(0, 30_000, 200), unit="D")
    assert days(list(truth.strftime(spelling))) == list(truth.strftime("%Y-%m-%d"))


def test_an_ambiguous_date_names_the_option():
    with pytest.raises(BadCell, match=r"--date-order dmy.*--date-order mdy"):
        days(["01/02/2024", "03/03/2024"])
    assert days(["01/02/2024"], "dmy") == ["2024-02-01"]
    assert days(["01/02/2024"], "mdy") == ["2024-01-02"]
    assert days(["03/03/2024"]) == ["2024-03-03"]


@pytest.mark.parametrize("bad", ["0201-04-08", "9999-12-31", "2023-02-30", "April 2013", "12", "02/13/2024"])
def test_absurd_dates(bad):
    with pytest.raises(BadCell) as refusal:
        days(["13/02/2024", bad])
    assert refusal.value.places.tolist() == [1]


def test_a_time_zone_gives_the_local_day():
    stamps = ["2008-10-22T23:00:00Z", "2008-03-18T00:00:00Z"]
    assert days(stamps, zone="Europe/London") == ["2008-10-23", "2008-03-18"]
    assert days(pd.to_datetime(stamps), zone="Europe/London") == ["2008-10-23", "2008-03-18"]


@pytest.mark.parametrize(
    ("labels", "allele", "zygosity"),
    [
        (["WT", "+/+", "Wild type", "wt/wt", "+/Y", "Control"], None, "wildtype"),
        (["Akt2/Akt2", "Akt2-/-", "Akt2 −/−", "Akt2:Hom", "Akt2 KO"], "Akt2", "homozygote"),
        (["Akt2/+", "+/Akt2", "Akt2+/-", "Akt2_het", "Akt2/Akt2<+>"], "Akt2", "heterozygote"),
        (["Akt2/Y", "Akt2-/y", "Akt2:Hemi"], "Akt2", "hemizygote"),
        (["KO", "-/-", "HOM"], None, "homozygote"),
        (["Wt1"], "Wt1", None),
        (["Nkx2-1"], "Nkx2-1", None),
    ],
)
def test_genotypes(labels, allele, zygosity):
    assert set(map(read_genotype, labels)) == {(allele, zygosity)}


def test_groups_agree_with_pandas():
    random = np.random.default_rng(2)
    columns = [random.choice([0, 5, 2**30], 500) for _ in range(4)]
    groups, first = group_rows(columns)
    frame = pd.DataFrame(np.transpose(columns))
    assert groups.tolist() == frame.groupby([0, 1, 2, 3], sort=False).ngroup().tolist()
    assert first.tolist() == frame.drop_duplicates().index.tolist()
    codes = pd.Series(random.integers(0, 4, 500))
    modes = codes.groupby(groups).transform(lambda c: min(c[c != 3].mode(), default=3))
    assert commonest(groups, codes.to_numpy(), null=3).tolist() == modes.tolist()
