"""A doubt stops the run with one question, and every answer that it offers is accepted."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kompute_dask
from kompute_dask.cli.main import commands
from kompute_dask.config.reading import ReadSettings
from kompute_dask.readers.observations.doubts import OpenQuestion
from kompute_dask.readers.observations.statements import Statements
from tests.inputs.samples import as_long, ingested, saved, study
from tests.inputs.test_designs import GRAMS, MOUSE, TIDY, workbook

COIN = np.random.default_rng(2).random(48) < 0.5


def repeated(**values):
    ((name, levels),) = values.items()
    table = TIDY.merge(pd.DataFrame({name: levels}), how="cross")
    return table.assign(Glucose=table.Glucose + np.resize([0.1, 0.4, 0.2, 0.7, 0.3], len(table)))


def with_cells(column, *cells):
    return TIDY.assign(**{column: [*cells, *TIDY.Glucose[len(cells) :]]}).astype({column: str})


DOUBTFUL = {
    "'-999'|-999 stands in 2 cells": with_cells("Urea", -999, -999),
    "9999 stands in 1 cells": as_long(with_cells("Urea", 9999), "Glucose", "Urea"),
    "'ND', '<0.5'": with_cells("Urea", "ND", "<0.5"),
    "'1,234' may have a decimal mark": TIDY.assign(Cells=[f"1,{234 + number}" for number in MOUSE]),
    "'01/02/2024' is ambiguous": TIDY.assign(Date=np.resize(["01/02/2024", "02/02/2024"], 48)),
    "all 00:00Z or 23:00Z": TIDY.assign(Date=np.resize(["2024-03-04T00:00:00Z", "2024-06-03T23:00:00Z"], 48)),
    "'Scanned' and 'Bled'": study(Bled="2024-01-01").rename(columns={"Date": "Scanned"}),
    "come back on several dates": repeated(Date=["2024-03-14", "2024-04-14"]),
    "'Dose' .* differs between the rows": repeated(Dose=[0, 3, 10]),
    "body weight may be": TIDY.assign(**{"Initial weight": GRAMS, "Final weight": GRAMS + 2}),
    "does not look like a body weight": TIDY.assign(Weight=GRAMS / 100),
    "'Alb', 'fl/fl'.*no controls": TIDY.replace({"WT": "fl/fl", "KO": "Alb"}),
    "no column 'genotype'": TIDY.replace({"WT": "lean", "KO": "obese"}).rename(columns={"Genotype": "Type"}),
    "'Xyz2' .* holds genotypes": TIDY.assign(Xyz2=np.where(COIN, "WT", "KO")),
    "'Line' .* has controls for each": TIDY.assign(Line=np.where(COIN, "Abc1", "Xyz2")),
    "several kinds of control": TIDY.assign(Genotype=np.where(COIN, "Old ", "Young ") + TIDY.Genotype),
    "'Ear' .* measurement or a label": TIDY.assign(Ear=(10 * GRAMS).round()),
    "'Regime' .* differs sharply": TIDY.assign(
        Regime=np.where((TIDY.Genotype == "KO") ^ (MOUSE < 4), "ad lib", "paired")
    ),
    "'Diet' .* goes with the genotype": TIDY.assign(Diet=np.where(TIDY.Genotype == "KO", "HFD", "chow")),
    "no column names the mice": repeated(Trial=[1, 2, 3]).rename(columns={"Mouse": "Tier"}),
    "'Genotype' .* is blank in 46": (by_line := TIDY.sort_values("Genotype")).assign(
        Genotype=by_line.Genotype.mask(by_line.Genotype.duplicated())
    ),
    "'1' is not a sex": TIDY.assign(Sex=np.where(TIDY.Sex == "F", 1, 2)),
}


def options_of(arguments):
    options = {}
    for flag, value in zip(arguments[::2], arguments[1::2], strict=True):
        options.setdefault(flag[2:].replace("-", "_"), []).append(value)
    return {name: values[0] if len(values) == 1 else tuple(values) for name, values in options.items()}


def assert_answerable(sources, pattern):
    with pytest.raises(OpenQuestion, match=pattern) as asked:
        ingested(sources)
    assert ingested(sources, **options_of(asked.value.arguments)).rows.used
    offered = [
        shlex.split(line[line.rindex(": --") + 2 :])
        for line in str(asked.value).splitlines()
        if line.lstrip().startswith("If ")
    ]
    assert offered
    for arguments in offered[1:]:
        further = []
        try:
            ingested(sources, **options_of(arguments))
        except OpenQuestion as question:
            further = question.arguments
            if not further:
                raise
        assert not further or ingested(sources, **options_of([*arguments, *further])).rows.used


@pytest.mark.parametrize(("pattern", "table"), DOUBTFUL.items(), ids=range(len(DOUBTFUL)))
def test_every_answer_is_accepted(tmp_path, pattern, table):
    assert_answerable(saved(tmp_path, table), pattern)


def test_every_option_and_role_that_a_message_names_exists():
    package = Path(kompute_dask.__file__).parent
    folders = ("readers/observations", "readers/tables", "stages/ingest")
    source = "".join(path.read_text() for folder in folders for path in (package / folder).glob("*.py"))
    known = {
        flag for command in commands().commands.values() for option in command.params for flag in option.opts
    }
    assert {"--sheet"} < set(re.findall(r"(?<![\w|(-])--[a-z][a-z-]+", source)) <= known
    roles = re.findall(r"--column (\w+)=", source)
    assert len(Statements.of(ReadSettings(column=[f"{role}=" for role in roles])).given) > 3


def test_sheets_that_hold_one_measurement(tmp_path):
    later = TIDY.assign(Glucose=TIDY.Glucose + 1)
    assert_answerable(
        path := workbook(tmp_path, Fed=TIDY, Fasted=later),
        "'Fed', 'Fasted' each hold 'Glucose', for the same mice",
    )
    assert ingested(path, by="Sheet").of("Glucose (Fasted)").value.tolist() == later.Glucose.tolist()
    assert_answerable(workbook(tmp_path, Chow=TIDY[:24], HFD=TIDY[24:]), "for different mice")


def test_text_cells_of_a_workbook_follow_the_rules_of_text_files(tmp_path):
    counts = np.where(COIN, 900, 1100) + MOUSE
    table = TIDY.assign(
        Urea=[f"8,{n % 10}" for n in MOUSE],
        Platelets=[n if n < 1000 else f"1.{n - 1000}" for n in counts.tolist()],
    )
    assert_answerable(path := workbook(tmp_path, Sheet1=table), "'1.1..' may have a decimal mark")
    result = ingested(path, decimal="comma")
    assert (result.of("Platelets").value.tolist(), result.of("Glucose").value.tolist()) == (
        counts.tolist(),
        TIDY.Glucose.tolist(),
    )


def test_values_that_only_resemble_codes_are_no_doubt():
    assert (
        ingested(
            TIDY.assign(
                Score=52 + MOUSE // 2 * 2 + 1, Change=MOUSE % 12 - 9, Count=[999, *(25 * MOUSE[1:] + 7)]
            )
        ).rows.used
        == 192
    )


def test_all_doubts_come_at_once_and_the_command_can_be_pasted(cli, tmp_path):
    table = repeated(**{"Dose, mg": [0, 3]}).replace({"WT": "fl/fl", "KO": "fl/fl; Alb"}).astype(str)
    table.loc[[0, 9], "Glucose"] = "-999", "n.q."
    refused = cli("analyse", saved(tmp_path, table, "my mice.csv"), "--out", tmp_path / "out")
    assert (refused.exit_code, "4 things in the input" in refused.stderr) == (2, True)
    assert cli(*shlex.split(refused.stderr.splitlines()[-1])[1:]).exit_code == 0
    results = pd.read_parquet(tmp_path / "out/results")
    assert results.parameter_name.tolist() == ["Glucose (Dose, mg 0)", "Glucose (Dose, mg 3)"]
    assert results.mutant_mean.between(8, 10).all()
