"""Each shape in which labs keep a study gives the series of the tidy table, with no option."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import kompute_dask as kd
from kompute_dask.errors import InputError
from tests.inputs.samples import as_long, ingested, saved, study

MOUSE = np.arange(48)
RANDOM = np.random.default_rng(3)
GRAMS = RANDOM.normal(25, 2, 48).round(1)
TIDY = study(Genotype=np.where(MOUSE % 3, "WT", "KO")).drop(columns="Date")
WHO = ["Mouse", "Sex", "Genotype"]


def workbook(folder, **sheets):
    with pd.ExcelWriter(folder / "book.xlsx") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)
    return folder / "book.xlsx"


def mice_of(result, columns=("is_control", "sex", "value")):
    return sorted(map(tuple, result.series[list(columns)].to_numpy().tolist()))


@pytest.mark.parametrize("header", ["Geno", "Typ"])
def test_a_treatment_named_group_is_not_the_genotype(header):
    table = TIDY.rename(columns={"Genotype": header}).assign(
        Group=np.where(MOUSE // 6 % 2, "Control", "Stress")
    )
    ingested(table).assert_same(ingested(TIDY))
    ingested([TIDY[WHO], table[["Mouse", "Group", "Glucose"]]]).assert_same(ingested(TIDY))


@pytest.mark.parametrize(
    "label", ["{Genotype} {Sex}", "{Sex}-{Genotype}", "{Genotype} ({Sex})", "{Sex}_{Genotype}"]
)
def test_sex_and_genotype_in_one_label(label):
    labels = [label.format(**row) for row in TIDY.to_dict("records")]
    ingested(TIDY.drop(columns=["Sex", "Genotype"]).assign(Group=labels)).assert_same(ingested(TIDY))
    beside = ingested(TIDY.assign(Class=labels))
    assert (beside.parameters, beside.warnings) == ({"Glucose"}, "")


@pytest.mark.parametrize("options", [{}, {"column": "genotype=Genotype+Cre"}])
@pytest.mark.parametrize("words", [("+", "-"), ("pos", "neg"), (1, 0)])
def test_only_floxed_mice_with_cre_are_knockouts(words, options):
    table = TIDY.assign(Genotype=np.where(MOUSE % 4 < 2, "fl/fl", "+/+"), Cre=np.where(MOUSE % 2, *words))
    result = ingested(table, **options)
    assert result.parameters == {"Glucose"}
    assert (~result.of("Glucose").is_control).tolist() == (MOUSE % 4 == 1).tolist()


def test_a_key_is_joined_by_mouse_id(tmp_path):
    table = TIDY.assign(Weight=GRAMS, Insulin=RANDOM.random(48).round(2))
    key, expected = table[[*WHO, "Weight"]], ingested(table)
    blood, serum = (
        table[["Mouse", "Glucose"]][::-1],
        table[["Mouse", "Insulin"]].rename(columns={"Mouse": "Tag"}),
    )
    notes = pd.DataFrame({"Protocol": ["Fasted", "Bled at noon"], "By": ["A", "B"]})
    in_sheets = ingested(workbook(tmp_path, Notes=notes, Serum=serum, Mice=key, Blood=blood))
    in_sheets.assert_same(expected)
    assert "sheet 'Notes' is not read" in in_sheets.warnings
    ingested([blood, key[:20], serum, key[20:]]).assert_same(expected)
    ingested([table[WHO], table.drop(columns=WHO[1:])]).assert_same(expected)


def test_a_key_that_lacks_mice_or_lists_one_twice():
    key, data = TIDY[WHO], TIDY[["Mouse", "Glucose"]]
    result = ingested([key[2:], data])
    assert (result.rows.used, result.rows.read, "'m000', 'm001'" in result.warnings) == (46, 48, True)
    with pytest.raises(InputError, match="'m000' have several values"):
        ingested([pd.concat([key, key[:1].assign(Genotype="WT")]), data])


@pytest.mark.parametrize(("column", "names"), [("Sex", {"F": "Females", "M": "Males"}), ("Genotype", {})])
def test_a_sheet_for_each_sex_or_genotype(tmp_path, column, names):
    sheets = {names.get(value, value): part.drop(columns=column) for value, part in TIDY.groupby(column)}
    ingested(workbook(tmp_path, **sheets)).assert_same(ingested(TIDY))


def test_body_weight_in_a_row_or_a_file_of_its_own():
    table = TIDY.assign(**{"Body weight": GRAMS})
    expected = ingested(table)
    ingested(as_long(table, "Glucose", "Body weight")).assert_same(expected)
    ingested([TIDY, table[["Mouse", "Body weight"]]]).assert_same(expected)
    ingested([TIDY, table.drop(columns="Glucose").replace({"F": "female"})]).assert_same(expected)


def test_weights_are_joined_across_blanks_spellings_and_decimal_marks(tmp_path):
    table = TIDY.assign(**{"Body weight": GRAMS})
    table.loc[3, "Glucose"] = np.nan
    expected, long = ingested(table), as_long(table, "Glucose", "Body weight")
    long.loc[1, "Genotype"] = "wild type"
    ingested(saved(tmp_path, long)).assert_same(expected)
    key = saved(tmp_path, table.drop(columns="Glucose"), "key.csv", sep=";", decimal=",")
    ingested([key, saved(tmp_path, table[["Mouse", "Glucose"]])]).assert_same(expected)


def test_a_column_for_each_group_or_mouse(tmp_path):
    groups = {
        f"{genotype} {sex}": part.Glucose.reset_index(drop=True)
        for (genotype, sex), part in TIDY.groupby(["Genotype", "Sex"])
    }
    expected = mice_of(ingested(TIDY))
    assert mice_of(ingested(saved(tmp_path, pd.DataFrame(groups)))) == expected
    turned = TIDY.set_index("Mouse").T.to_csv()
    assert mice_of(ingested(saved(tmp_path, turned))) == expected
    replicates = (
        f"Analyte,{','.join(TIDY.Genotype + ' ' + TIDY.Sex)}\nGlucose,{','.join(map(str, TIDY.Glucose))}\n"
    )
    assert mice_of(ingested(saved(tmp_path, replicates))) == expected


def test_blocks_side_by_side_and_prisms_replicates(tmp_path):
    blocks = ingested(
        saved(tmp_path, "WT,,KO,\nMouse,Fat,Mouse,Fat\na,1.5,c,3.5\nb,2.5,d,4.5\nMean,2,Mean,4\n")
    )
    assert blocks.of("Fat").is_control.to_dict() == {"a": True, "b": True, "c": False, "d": False}
    rows = (f"{time},{time + 0.5},{time + 1.5},{time + 2.5},{time + 3.5}\n" for time in (0, 10, 20))
    curves = ingested(saved(tmp_path, "Minutes,WT,,KO,\n" + "".join(rows))).of("Value (mean)")
    assert curves.value.tolist() == pytest.approx([10.5, 11.5, 12.5, 13.5])
    assert curves.is_control.tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "names", [["Wt", "Fat"], ["Baseline1", "Baseline2", "Post1", "Post2"], ["Control", "Drug"]]
)
def test_measurements_that_are_headed_like_groups(names):
    data = pd.DataFrame({"Tier": TIDY.Mouse} | dict.fromkeys(names, GRAMS))
    assert ingested([TIDY[WHO], data]).parameters == set(names)


def test_a_finding_under_a_header_like_an_assays():
    assert ingested(TIDY.assign(Protein=np.where(MOUSE % 5, "trace", "none"))).parameters == {
        "Glucose",
        "Protein",
    }


def test_numbers_that_all_have_one_unit():
    written = TIDY.assign(Weight=[f"{grams} g" for grams in GRAMS], Glucose=TIDY.Glucose.astype(str) + "%")
    ingested(written).assert_same(ingested(TIDY.assign(Weight=GRAMS)))
    with pytest.raises(InputError, match="is not a number"):
        ingested(written.replace({f"{GRAMS[5]} g": "9 mg"}))


@pytest.mark.parametrize("header", ["Assay", "Gene"])
def test_a_column_that_names_the_assay(header):
    table = TIDY.assign(Insulin=GRAMS)
    long = as_long(table, "Glucose", "Insulin").rename(columns={"Parameter": header, "Value": "Result"})
    ingested(long).assert_same(ingested(table))


def test_strata_are_analysed_apart_and_named():
    table = TIDY.assign(Diet=np.where(MOUSE // 6 % 2, "chow", "HFD")).merge(
        pd.DataFrame({"Part": ["inner", "outer"]}), how="cross"
    )
    table["Glucose"] += np.where(table.Part == "inner", 0, 100)
    unaided = ingested(table)
    assert unaided.of("Glucose (inner)").value.tolist() == TIDY.Glucose.tolist()
    stated = ingested(table, by="Diet,Part", parameter="Glucose").catalog
    assert stated.parameter_name.tolist() == [
        f"Glucose ({d}, {p})" for d in ("chow", "HFD") for p in ("inner", "outer")
    ]
    assert set(stated.n_mutants) == {8}
    in_labels = table.assign(Genotype=table.Genotype + " " + table.Diet).drop(columns="Diet")
    assert ingested(in_labels).parameters == set(stated.parameter_name)


def test_mutants_meet_the_controls_of_their_own_strain():
    def read(n_own):
        return ingested(
            TIDY.assign(Strain=np.where((TIDY.Genotype == "KO") | (1.5 * n_own > MOUSE), "FVB", "B6"))
        )

    assert read(8).catalog.set_index("strain_name").n_controls.to_dict() == {"B6": 24, "FVB": 8}
    assert (read(4).catalog.n_controls.tolist(), "'Strain' (categories)" in read(4).reading) == ([32], True)


@pytest.mark.parametrize("header", ["Glucose {} min", "Glucose_T{}", "Glucose ({} min)", "Glucose_{}"])
def test_a_column_for_each_time(header):
    long = TIDY.merge(pd.DataFrame({"Time": [0, 15, 30, 60]}), how="cross")
    long["Glucose"] = RANDOM.normal(9, 1, len(long)).round(2)
    wide = long.pivot(index=WHO, columns="Time", values="Glucose").rename(columns=header.format).reset_index()
    ingested(wide).assert_same(ingested(long))


def test_numbered_columns_that_are_no_times():
    names = ["IL2", "IL6", "IL10", "D1", "D2", "D3", "Taxon0", "Taxon4", "Taxon7"]
    assert ingested(TIDY.assign(**dict.fromkeys(names, GRAMS))).parameters == {"Glucose", *names}


def test_a_header_alone_discards_nothing_and_an_organ_is_not_the_body():
    names = ["Soleus weight", "Production of IL6", "Ear", "Time", "Plate", "Heart strain"]
    result = ingested(TIDY.assign(**dict.fromkeys(names, GRAMS / 2)))
    assert (result.parameters, result.series.weight.isna().all()) == ({"Glucose", *names}, True)


def test_merged_cells_and_a_header_in_two_rows(tmp_path):
    table = TIDY.assign(Insulin=GRAMS).sort_values("Genotype")
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for at, name in enumerate(WHO, 1):
            sheet.merge_range(0, at, 1, at, name)
        sheet.merge_range(0, 4, 0, 5, "Serum")
        sheet.write_row(1, 4, ["Glucose", "Insulin"])
        for row, mouse in enumerate(table.itertuples(), 2):
            sheet.write_row(row, 1, [mouse.Mouse, mouse.Sex])
            sheet.write_row(row, 4, [mouse.Glucose, mouse.Insulin])
        sheet.merge_range(2, 3, 17, 3, "KO")
        sheet.merge_range(18, 3, 49, 3, "WT")
        sheet.write_row(50, 1, ["Mean", "F", "WT", 9.0, 25.0])
    ingested(tmp_path / "book.xlsx").assert_same(ingested(table))


def test_without_sexes_the_mice_are_one_group_and_no_sex_is_named(cli, tmp_path):
    table = TIDY.drop(columns="Sex").assign(Glucose=TIDY.Glucose + 6 * (TIDY.Genotype == "KO"))
    outcome = cli("analyse", saved(tmp_path, table), "--out", out := tmp_path / "out")
    shown = cli("show", out, "--paper", "--plots", tmp_path / "plots").stdout
    assert "no sex, so all mice are one group" in outcome.stderr
    assert "Glucose was higher in homozygous" in shown
    assert "male" not in outcome.output + shown + next((tmp_path / "plots").glob("*.svg")).read_text()
    result = kd.open_run(out).table("results").iloc[0]
    assert (result.estimate, result.call_sex) == (pytest.approx(6, abs=0.7), "both")


def test_a_small_study_gives_its_leading_effects(cli, tmp_path):
    table = TIDY.assign(**{name: RANDOM.normal(9, 1, 48).round(2) for name in "ABCDEFG"})
    summary = cli("analyse", saved(tmp_path, table), "--out", tmp_path / "out").stdout
    results = pd.read_parquet(tmp_path / "out/results").sort_values("p_value")
    rows = [line for line in summary.splitlines() if line.startswith("  mutant hom")]
    assert [row.split()[2] for row in rows] == results.parameter_name[:5].tolist()
    assert all(" to " in row for row in rows)
    assert "litter, cage or test date may narrow" in summary


def test_a_metadata_group_is_named_wherever_a_result_is_shown(cli, tmp_path):
    table = TIDY.merge(pd.DataFrame({"Part": ["inner", "outer"]}), how="cross")
    table[name := "Time spent without moving, in seconds"] = table.pop("Glucose")
    path, out = saved(tmp_path, table), tmp_path / "out"
    summary = cli("analyse", path, "--column", "metadata_group=Part", "--out", out).stdout
    assert "… (inner)" in summary
    assert f"{name} (outer)" in cli("show", out, "--max-plots", 0).stdout
    kd.export(out, tmp_path / "csv")
    assert set(pd.read_csv(tmp_path / "csv/results.csv").parameter_name) == {
        f"{name} (inner)",
        f"{name} (outer)",
    }


@pytest.mark.parametrize("has_trials", [True, False])
def test_equal_replicates_all_count_in_the_mean(has_trials):
    rows = TIDY.merge(pd.DataFrame({"Trial": [1, 2, 3, 4], "Extra": [0, 0, 0, 4]}), how="cross")
    rows["Glucose"] += rows.pop("Extra")
    result = ingested(rows if has_trials else rows.drop(columns="Trial"))
    assert sorted(result.series["value"]) == pytest.approx(sorted(TIDY["Glucose"] + 1))


@pytest.mark.parametrize("header", ["Diet", "Tx", "Experiment"])
def test_a_pooled_treatment_is_pointed_out(header):
    table = TIDY.assign(**{header: np.where(MOUSE // 6 % 2, "Lard", "Starch")})
    assert ingested(table).parameters == {"Glucose"}
    assert f"--by {header}" in ingested(table).warnings
    assert not ingested(table, by=header).warnings


def test_rows_marked_as_excluded_are_not_analysed_unasked():
    table = TIDY.assign(Excluded=np.where(MOUSE == 5, "yes", "no"))
    with pytest.raises(InputError, match="Delete those rows, or give --column ignore=Excluded"):
        ingested(table)
    ingested(table, column="ignore=Excluded").assert_same(ingested(TIDY))
    assert len(ingested(table[MOUSE != 5]).series) == 47


def test_unlabelled_means_below_groups_are_not_mice(tmp_path):
    rows = "WT,KO\n41,61\n38,58\n44,66\n37,55\n40,60\n"
    (tmp_path / "alt.csv").write_text(rows + ",\n40,60\n1.2,1.8\n")
    with pytest.raises(InputError, match="from row 8, stand apart"):
        ingested(tmp_path / "alt.csv")


def test_non_transgenic_mice_are_the_likeliest_controls():
    with pytest.raises(InputError) as asked:
        ingested(TIDY.replace({"WT": "NTg", "KO": "APP/PS1"}))
    assert asked.value.arguments == ["--control-genotype", "NTg"]
