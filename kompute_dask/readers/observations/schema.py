"""Define the standard table that every input becomes, and the reasons for setting a row aside."""

from enum import IntEnum

import pyarrow as pa

from kompute_dask.readers.tables.cells import LABEL
from kompute_dask.storage.schemas.series import GENE_NAMES, SERIES_KEY, SERIES_NAMES

UNKNOWN = -1
ROW_BITS = 40  # of a position, below the number of its input
MUTANT, CONTROL = 0, 1


class Kind(IntEnum):
    NUMERIC = 0
    CATEGORICAL = 1
    TIME_SERIES = 2
    TEXT = 3
    IMAGE = 4
    ONTOLOGICAL = 5
    BREEDING = 6  # a count or a verdict for a whole line
    BAD = 7  # a row with a cell that cannot be read
    COPY = 8
    # From here on they are drawn from rows of the input, and do not count as rows.
    WEIGHING = 9  # a mouse's body weight, from its rows in a long table
    BREEDING_DETAIL = 10


MOUSE_LABELS = ("mouse_id", "category", "colony_id", "zygosity", *GENE_NAMES)

OBSERVATIONS = pa.schema(
    [
        *((name, LABEL) for name in (*SERIES_KEY, *SERIES_NAMES, *MOUSE_LABELS)),
        ("kind", pa.int8()),
        ("group", pa.int8()),  # CONTROL, MUTANT or UNKNOWN
        ("sex", pa.int8()),  # FEMALE, MALE or UNKNOWN
        ("day", pa.int32()),  # UNKNOWN where there is no date
        ("value", pa.float64()),  # NaN where missing, and so is the weight
        ("weight", pa.float64()),
        ("is_named", pa.bool_()),  # whether mouse_id came from the input, so that a repeat is a duplicate
        ("position", pa.int64()),  # rises through the input
    ]
)

# Columns that only some inputs have, so that the others pay nothing for them. The covariates' come on top.
OPTIONAL_LABELS = ("litter", "cage", "batch")
AGE = "age"  # a label that holds a number: days, unless the input names no unit
TIME = "time"  # of a point of a time course, else NaN
GENOTYPE = "genotype"  # as a mutant's is written
STRATEGY = "strategy"  # the cross behind a row of the kind BREEDING
COVARIATE = "covariate_"  # followed by its number

# A row counts under the first reason that applies.
SET_ASIDE_REASONS = {
    "bad_row": "A cell cannot be read, under `--bad-rows set-aside`; see `bad_rows/`",
    "text": "Free text",
    "image": "An image record",
    "ontological": "An ontology term other than a pathologist's finding",
    "breeding_detail": "A figure on viability or fertility that no verdict needs",
    "no_parameter": "The row names no parameter",
    "unknown_sex": "The sex is missing, `no_data`, `both` or the like",
    "unknown_group": "The row does not say whether the mouse is a control, or the mouse was never typed",
    "missing_value": "The number is missing or infinite",
    "missing_category": "The category is missing, or says that the mouse was not scored",
    "no_colony": "A mutant without a colony, which belongs to no line",
    "no_time": "A point of a time course without a time",
    "no_mouse_id": "A point of a time course that names no mouse",
    "not_selected": "Left out by `--centre`, `--procedure`, `--parameter` or `--gene`",
    "exception_list": "The parameter or procedure is in `--exception-list`",
    "no_date": "A mutant without a date, in a series that has dates",
    "mixed_types": "A number, a category or a point of a time course, in a series of mostly another kind",
    "duplicate": "The exact copy of another row",
    "conflict_averaged": "A further measurement of one mouse, averaged into its one row; see `conflicts/`",
    "conflict": "The rows of one mouse disagree on its group, sex, line or category; see `conflicts/`",
    "unmatched_time": "A point of a time course at a time when the controls' curve is not known",
}
