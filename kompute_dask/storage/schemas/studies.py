"""The columns of the tables that compare analyses: users' own, the draws of `resample`, and `replicate`."""

import pyarrow as pa

from kompute_dask.storage.schemas.results import COUNT, FLAG, KEY, NUMBER, RESAMPLES, TEXT
from kompute_dask.storage.schemas.schema import Column, TableSchema


def _of_resamples(*names: str) -> tuple[Column, ...]:
    columns = {column.name: column for column in RESAMPLES.columns}
    return tuple(columns[name] for name in names)


RIVALS = TableSchema(
    "rivals",
    "With `--test` or `--window`: one row per resample and rival analysis. Windows have rows only for "
    "the mixed model.",
    (
        *_of_resamples(*KEY, "repeat", "method"),
        Column("analysis", TEXT, "The rival's name."),
        Column(
            "status",
            TEXT,
            "`ok`; `raised`, if the function raised an exception; `no_p_value`, if a test returned none, or "
            "the mixed model could not be fitted in a window; `bad_return`, if the function returned "
            "something else than a p-value, or than a weight for each mouse.",
        ),
        Column("p_value", NUMBER, "The test's p-value, or the genotype p-value in the window."),
        Column("female_p", NUMBER, "The p-value in females, in a window."),
        Column("male_p", NUMBER, "The p-value in males, in a window."),
    ),
)

DRAWS = TableSchema(
    "draws",
    "With `--save-draws`: one row per resample and control that it takes. It is tested against all other "
    "dated controls of its series.",
    (
        *_of_resamples(*KEY, "repeat"),
        Column("series_id", COUNT, "The series, as numbered in `series`."),
        Column("row", COUNT, "The mouse's place among that series' rows in `series`, counted from 0."),
        Column("mouse_id", TEXT, "The centre's name for the mouse."),
        Column("is_mutant", FLAG, "True if it poses as a mutant; false if `--null days` leaves it out."),
        Column("day", pa.int32(), "As in `series`; with `--line-days`, the day on which it counts."),
        Column("sex", TEXT, "`female` or `male`."),
        Column("value", NUMBER, "The measurement, with any planted effect; null for a category."),
        Column("category", TEXT, "The category, with any planted effect."),
        Column("body_weight", NUMBER, "Body weight, where known."),
    ),
)

HALVES = TableSchema(
    "halves",
    "Two rows for each line and series that `replicate` could halve by test day.",
    (
        *_of_resamples(*KEY, "gene_symbol", "parameter_name", "method"),
        Column("half", COUNT, "0 for the half with the line's first day, 1 for the other."),
        *_of_resamples("status", "n_mutants", "n_mutant_days", "p_value", "z", "standard_p", "windowed_p"),
        Column("judge_z", NUMBER, "The judge's Z-score: the mutants' ranks among the nearest controls."),
        Column("recurs", FLAG, "Whether the judge finds the other half shifted the same way, at p < 0.05."),
    ),
)

REPLICATION = TableSchema(
    "replication",
    "How often each analysis's findings recur in other mice, by one judge for all.",
    (
        Column("between", TEXT, "`halves` of a line's test days, or `centres` that have lines of one gene."),
        *_of_resamples("method"),
        Column("analysis", TEXT, "`standard`, `windowed`, `calibrated`, or a rival's name."),
        Column("rule", TEXT, "`genotype` or `impc`, as in `false_positives`."),
        Column(
            "selection",
            TEXT,
            "`calls`: the results below `--alpha`. `strongest`: the same number of smallest p-values for "
            "every analysis.",
        ),
        Column("threshold", NUMBER, "`--alpha`, or the largest p-value among the strongest."),
        Column("tests", COUNT, "The results to choose from: those that all of `--analyses` could test."),
        Column("findings", COUNT, "The results that were chosen."),
        Column("recurred", COUNT, "Those that the judge finds again."),
        Column("rate", NUMBER, "`recurred` / `findings`."),
        Column("lower", NUMBER, "The lower end of a 95% interval that allows for findings sharing a gene."),
        Column("upper", NUMBER, "The upper end."),
        Column("base_rate", NUMBER, "The share of all `tests` that recur, which choosing blindly would get."),
    ),
)
