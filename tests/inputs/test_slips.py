"""Genotypes that must stay apart, misspellings, copies, reused ids and odd dates."""

import numpy as np
import pandas as pd
import pytest

from kompute_dask.errors import InputError
from tests.inputs.samples import as_long, ingested, long_table, saved, study

MOUSE = np.arange(48)


def typed(*genotypes, **columns):
    return study(**columns).assign(Genotype=np.resize(["WT", "WT", *genotypes], 48))


@pytest.mark.parametrize("columns", [{}, {"Line": "Abc1"}])
def test_mice_that_were_never_typed(columns):
    words = ["N.D.", "nd", "?", "het?", "Abc1/?", "not genotyped", "PCR failed", "-", "TBD"]
    result = ingested(typed("MUT", *words, **columns))
    assert (result.catalog.n_mutants[0], result.rows.set_aside) == (4, {"unknown_group": 36})
    assert "36 mice have the genotype '-' or '?'" in result.warnings


@pytest.mark.parametrize(
    "table",
    [
        typed("MUT", "cKO", Line="Abc1"),
        typed("Tg", "KI", Allele="Abc1<tm1>"),
        typed("Abc1/Abc1", "Abc1/+", Line="A", Zygosity="hom"),
        typed("Hom", "Hom", Line="A", Gene=np.where(MOUSE % 4 == 2, "Abc1", "Xyz2")),
    ],
)
def test_two_genotypes_of_one_line_are_refused_in_any_files(table):
    for sources in (table, [table[MOUSE % 4 != 3], table[MOUSE % 4 == 3]]):
        with pytest.raises(InputError, match=r"row \d+, column .* which also holds .*--column"):
            ingested(sources)


@pytest.mark.parametrize("other", ["Abc1-/-;Xyz2+/+", "Abc1-/- Xyz2+/+", "KO control", "WT+", "Unk/Unk"])
def test_genotypes_that_are_neither_controls_nor_the_line(other):
    entry = ingested(typed("Abc1-/-", other)).catalog.iloc[0]
    assert (entry.n_controls, entry.n_mutants, entry.n_lines) == (24, 24, 2)


def test_spellings_of_one_genotype_are_one_line():
    result = ingested(typed("Abc1+/+;Xyz2+/+", "Abc1-/-", "abc1/abc1", "KO", Line="A"))
    assert (result.lines, result.catalog.n_controls[0], result.warnings) == ({("A", "homozygote")}, 24, "")


@pytest.mark.parametrize(
    ("column", "slip", "meant"),
    [
        ("Genotype", "wild-tpye", "wildtype"),
        ("Genotype", "Contol", "control"),
        ("Genotype", "TW", "wt"),
        ("Genotype", "Abc1 hte", "het"),
        ("Genotype", "Acb1-/-", "Abc1-/-"),
        ("Genotype", "Abbc1 KO", "Abc1-/-"),
        ("Line", "Zrok", "Zork"),
        ("Zygosity", "homozygus", "homozygous"),
    ],
)
def test_a_misspelling_is_named(column, slip, meant):
    table = study() if column == "Genotype" else study(Line="Zork", Zygosity="hom")
    table.loc[[0, 3], column] = slip
    assert f"{slip!r} resembles {meant!r}" in ingested(table).warnings


def test_real_names_that_are_alike_get_no_warning():
    assert not ingested(
        typed("Akt1-/-", "Akt2-/-", "Akt2+/-", "Hoxa1-/-", "Hoxb1-/-", "KI", "cKO", "Wt1")
    ).warnings


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("form", ["bytes", "resaved", "earlier export", "pasted"])
def test_copies_without_ids_count_once(tmp_path, form, is_long):
    table = study().drop(columns="Mouse")
    table = as_long(table, "Glucose") if is_long else table
    first = saved(tmp_path, table)
    sources = {
        "bytes": [first, saved(tmp_path, table, "copy.csv")],
        "resaved": [first, saved(tmp_path, table[::-1], "other.csv", sep=";", decimal=",")],
        "earlier export": [saved(tmp_path, table[:30], "march.csv"), first],
        "pasted": [saved(tmp_path, pd.concat([table, table]), "both.csv")],
    }[form]
    result = ingested(sources)
    result.assert_same(ingested(first))
    assert result.rows.set_aside == {"duplicate": 30 if form == "earlier export" else 48}
    assert "duplicates" in result.warnings


def test_equal_rows_of_different_mice_are_no_copies():
    scores = study(96, Glucose=np.random.default_rng(0).integers(0, 3, 96)).drop(columns=["Mouse", "Date"])
    eyes = study(96, Glucose=np.resize(["normal"] * 23 + ["abnormal"], 96)).drop(columns="Mouse")
    for sources in ([scores[:80], scores[80:]], eyes, [eyes[:48], eyes[48:]]):
        assert ingested(sources).rows.used == 96


@pytest.mark.parametrize("scope", [["Genotype"], ["Sex"], ["Genotype", "Sex"], ["Litter"], ["Cage"]])
def test_ids_that_start_again_in_each_group(scope):
    table = study(Litter=MOUSE // 6, Cage=MOUSE // 3).drop(columns=[] if "Litter" in scope else "Litter")
    table["Mouse"] = table.groupby(scope).cumcount() + 1
    result = ingested([part for _, part in table.groupby("Genotype")])
    assert sorted(result.series.value) == sorted(table.Glucose)
    assert "ids are reused" in result.warnings


def test_one_wrong_label_is_a_conflict_and_reuse_in_the_impcs_layout_is_named():
    table = study()
    assert ingested(pd.concat([table, table[:1].assign(Genotype="WT")])).rows.set_aside == {"conflict": 2}
    long = long_table(centres=["North"])
    long = pd.concat([long[long.gene_symbol.notna()], long.assign(biological_sample_group="control")])
    with pytest.raises(InputError, match=r"no mutant is left.*reused"):
        ingested(long)


@pytest.mark.parametrize(("date", "fault"), [("2094-03-04", "in the future"), ("2004-03-04", "years from")])
def test_odd_dates_are_named(date, fault):
    table = study()
    table.loc[5, "Date"] = date
    warnings = ingested(table).warnings
    assert fault in warnings
    assert date in warnings
