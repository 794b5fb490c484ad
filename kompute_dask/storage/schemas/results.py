"""The tables of `analyse`, `resample` and `compare`."""

import pyarrow as pa

from kompute_dask.methods import METHOD_NAMES
from kompute_dask.stats.outcomes import STATUS_MEANINGS
from kompute_dask.storage.schemas.schema import Column, TableSchema

TEXT, NUMBER, COUNT, FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()

SERIES_KEY_COLUMNS = (
    Column("phenotyping_center", TEXT, "The centre that measured the mice."),
    Column("pipeline_stable_id", TEXT, "The centre's pipeline."),
    Column("procedure_stable_id", TEXT, "The procedure."),
    Column("parameter_stable_id", TEXT, "The parameter."),
    Column("strain_accession_id", TEXT, "The background strain."),
    Column("metadata_group", TEXT, "Mice measured under the same conditions share this."),
    Column("life_stage_name", TEXT, "The life stage; stages are never mixed."),
)
LINE_KEY_COLUMNS = (
    Column("colony_id", TEXT, "The line's colony."),
    Column("zygosity", TEXT, "The line's zygosity."),
)
SERIES_NAME_COLUMNS = (
    Column("procedure_name", TEXT, "The procedure's readable name."),
    Column("parameter_name", TEXT, "The parameter's readable name."),
)
LINE_NAME_COLUMNS = (
    Column("gene_symbol", TEXT, "The line's gene."),
    Column("gene_accession_id", TEXT, "The gene's MGI id."),
    Column("allele_symbol", TEXT, "The line's allele."),
    Column("allele_accession_id", TEXT, "The allele's MGI id."),
)
KEY = [column.name for column in (*SERIES_KEY_COLUMNS, *LINE_KEY_COLUMNS)]
_IDENTITY = (*SERIES_KEY_COLUMNS, *LINE_KEY_COLUMNS, *LINE_NAME_COLUMNS, *SERIES_NAME_COLUMNS)

_METHOD = Column("method", TEXT, METHOD_NAMES)
_STATUSES = " ".join(f"`{status.name.lower()}`: {meaning}" for status, meaning in STATUS_MEANINGS.items())


def _per_sex(prefix: str, source: str) -> tuple[Column, ...]:
    return tuple(
        column
        for sex in ("female", "male")
        for column in (
            Column(f"{prefix}{sex}_estimate", NUMBER, f"The effect in {sex}s, {source}."),
            Column(f"{prefix}{sex}_se", NUMBER, f"The standard error of `{prefix}{sex}_estimate`."),
            Column(f"{prefix}{sex}_p", NUMBER, f"The p-value in {sex}s, {source}."),
        )
    )


def _interval(prefix: str) -> tuple[Column, ...]:
    return tuple(
        Column(f"{prefix}{end}", NUMBER, f"The {end} end of the 95% interval of `{prefix}estimate`.")
        for end in ("lower", "upper")
    )


def _impc_analysis(name: str) -> tuple[Column, ...]:
    source = f"in the IMPC's {name} analysis"
    return (
        Column(
            f"{name}_estimate",
            NUMBER,
            f"The genotype coefficient {source}; the female effect where `Genotype:Sex` was kept.",
        ),
        Column(f"{name}_se", NUMBER, f"The standard error of `{name}_estimate`."),
        Column(f"{name}_df", NUMBER, f"The degrees of freedom of `{name}_p`."),
        Column(f"{name}_p", NUMBER, f"The genotype p-value {source}."),
        Column(f"{name}_n", COUNT, f"The mice {source}."),
        Column(f"{name}_terms", TEXT, f"The fixed effects kept {source}, such as `Genotype+Sex`."),
        Column(f"{name}_batch", FLAG, f"Whether the day effect was kept {source}."),
        Column(f"{name}_unequal_variance", FLAG, f"Whether mutants kept a variance of their own {source}."),
        *_per_sex(f"{name}_", source),
    )


# What a test of lines returns. A frozen line keeps exactly these.
TEST_COLUMNS = (
    Column("status", TEXT, _STATUSES),
    Column("n_mutants", COUNT, "Mutants that were eligible."),
    Column("n_controls", COUNT, "Controls that were eligible."),
    Column("n_female_mutants", COUNT, "Eligible female mutants."),
    Column("n_male_mutants", COUNT, "Eligible male mutants."),
    Column("n_mutant_days", COUNT, "Days on which the eligible mutants were measured."),
    Column(
        "p_value",
        NUMBER,
        "The p-value to use: the calibrated one, which allows for having looked at each sex "
        "(else the windowed, else the standard one, when `--analyses` leaves it out).",
    ),
    Column("z", NUMBER, "The signed normal score of the effect averaged over the sexes."),
    Column("estimate", NUMBER, "The effect averaged over the sexes, in the parameter's own units."),
    Column("se", NUMBER, "The standard error of `estimate`."),
    *_interval(""),
    Column("standardised_effect", NUMBER, "The effect in standard deviations of the controls."),
    Column("average_p", NUMBER, "The p-value of the effect averaged over the sexes, taken alone."),
    *_per_sex("", "from the same model as `p_value`"),
    *_interval("female_"),
    *_interval("male_"),
    Column("interaction_p", NUMBER, "The p-value for an effect that differs between the sexes."),
    Column("unadjusted_estimate", NUMBER, "`estimate` without body weight, where that was adjusted for."),
    Column("unadjusted_p", NUMBER, "`p_value` without body weight, where that was adjusted for."),
    Column("mutant_mean", NUMBER, "The plain mean of the mutants behind the result."),
    Column("control_mean", NUMBER, "The plain mean of the controls behind the result."),
    Column("effect_sex", TEXT, "Where the evidence points, call or not: `both`, `female` or `male`."),
    Column(
        "direction",
        TEXT,
        "Of a call: `increased` or `decreased`; `abnormal` for categories, for sexes that go opposite ways, "
        "and for a line that differs without a clear shift. Null without a call.",
    ),
    Column("category", TEXT, "For a categorical parameter, the category most in excess among the mutants."),
    Column("flag_one_day", FLAG, "All mutants were measured on one day."),
    Column("flag_no_near_controls", FLAG, "No controls were measured near the mutants in time."),
    Column("flag_one_mouse", FLAG, "One mouse drives the result."),
    Column("flag_weight_dependent", FLAG, "The effect appears only with, or only without, body weight."),
    *_impc_analysis("standard"),
    *_impc_analysis("windowed"),
    Column("window_l", NUMBER, "The window's half-width, in days."),
    Column("window_k", NUMBER, "The sharpness of the window's edges."),
)
_Q_VALUE = Column("q_value", NUMBER, "The false discovery rate (Benjamini-Hochberg) across the whole run.")
_VERDICT = (
    Column("significant", FLAG, "Whether `p_value` is below `--alpha`: a call. False without a p-value."),
    Column(
        "call_sex", TEXT, "The sex in which a call lies: `both`, `female` or `male`. Null without a call."
    ),
    _Q_VALUE,
)
_RELEASE = (
    Column("frozen", FLAG, "Whether the result was kept from the `--previous` run."),
    Column("fitted_in_release", COUNT, "Which run of a `--previous` chain made the result, counted from 1."),
    Column("fitted_by_revision", COUNT, "The revision of `analyse` that made the result."),
)

RESULTS = TableSchema(
    "results",
    "One row per line and series, including the analyses that could not be made.",
    (*_IDENTITY, _METHOD, *TEST_COLUMNS, *_VERDICT, *_RELEASE),
)

LATE_CONTROLS = TableSchema(
    "late_controls",
    "With `--previous`: the controls that arrived after the chain's first release. A result was made without "
    "those that arrived after its `fitted_in_release`.",
    (
        Column("series_id", COUNT, "The series, as numbered in `catalog`."),
        Column("row", COUNT, "The control's place among that series' rows in `series`, counted from 0."),
        Column("mouse_id", TEXT, "The centre's name for the mouse."),
        Column("arrived_in_release", COUNT, "The run of the chain in which it was new or last changed."),
    ),
)

RESAMPLES = TableSchema(
    "resamples",
    "One row per resampled line: controls presented as mutants. The key is that of the real line whose days "
    "were copied, or of the wild-type colony. `q_value`, `frozen` and the `fitted_` columns are null.",
    (
        *RESULTS.columns,
        Column("repeat", COUNT, "Which resample of the line this is, counted from 0."),
        Column("planted_sign", COUNT, "The sign of the effect planted by `--effect`: 1 or -1, else 0."),
    ),
)

_PLACE = (
    Column("phenotyping_center", TEXT, "The centre; null where the row pools centres."),
    Column("procedure_stable_id", TEXT, "The procedure; null where the row pools procedures."),
)
_ANALYSIS = Column("analysis", TEXT, "`standard`, `windowed` or `calibrated`.")

FALSE_POSITIVES = TableSchema(
    "false_positives",
    "Calls among the resamples. Each `level` counts every resample once: choose one before adding rows up.",
    (
        Column(
            "level",
            TEXT,
            "What the row pools: `overall`, one `method`, one `centre`, one `procedure` of a centre, "
            "or one `parameter` of a centre.",
        ),
        *_PLACE,
        Column("parameter_stable_id", TEXT, "The parameter; null where the row pools parameters."),
        Column("method", TEXT, "The method, at the levels `method` and `parameter`; else null."),
        _ANALYSIS,
        Column(
            "rule",
            TEXT,
            "`genotype`: the analysis's one p-value. `impc`: the least of the genotype, female and male "
            "p-values (standard and windowed analyses only).",
        ),
        Column("threshold", NUMBER, "A p-value below this is a call."),
        Column("measure", TEXT, "What `rate` is: `false_positive_rate`, or `power` with `--effect`."),
        Column("tests", COUNT, "Resamples with a p-value."),
        Column("calls", COUNT, "Those below the threshold."),
        Column("rate", NUMBER, "`calls` / `tests`."),
        Column("lower", NUMBER, "The lower end of a 95% interval that allows for resamples sharing mice."),
        Column("upper", NUMBER, "The upper end of that interval."),
        Column("rate_over_nominal", NUMBER, "`rate` / `threshold`: 1 where p-values hold. Null for power."),
    ),
)

P_HISTOGRAM = TableSchema(
    "p_histogram",
    "The resamples' p-values (rule `genotype`) in bins 0.05 wide in -log10 p. Empty bins are left out.",
    (
        *_PLACE,
        _METHOD,
        _ANALYSIS,
        Column("p_below", NUMBER, "The bin's upper edge. The last bin, at 1e-20, holds all below it."),
        Column("tests", COUNT, "Resamples in the bin."),
    ),
)


def _from_results(*names: str) -> tuple[Column, ...]:
    columns = {column.name: column for column in RESULTS.columns}
    return tuple(columns[name] for name in names)


FLAGS = tuple(column.name for column in TEST_COLUMNS if column.name.startswith("flag_"))
_CALLED_BY = (
    Column("standard_call", FLAG, "Whether the standard analysis calls it, by the IMPC's rule."),
    Column("windowed_call", FLAG, "Whether the windowed analysis calls it, by the IMPC's rule."),
)

ASSOCIATIONS = TableSchema(
    "associations",
    "One row per call: each row of `results` that is significant.",
    (
        *_IDENTITY,
        _METHOD,
        Column(
            "direction",
            TEXT,
            "`increased` or `decreased`; `abnormal` for categories, or where the sexes go opposite ways.",
        ),
        Column("sex", TEXT, "The sex in which the call lies: `both`, `female` or `male`."),
        *_from_results("category"),
        Column("mp_term_id", TEXT, "The Mammalian Phenotype term, where `--mp-terms` has one."),
        Column("mp_term_name", TEXT, "The term's name, which only an export of the pipeline core gives."),
        *_from_results(
            "p_value", "q_value", "z", "estimate", "se", "standardised_effect", "n_mutants", *FLAGS
        ),
        *_CALLED_BY,
    ),
)

CALL_CHANGES = TableSchema(
    "call_changes",
    "One row per call that windowing, or calibration, gained or lost.",
    (
        *_IDENTITY,
        _METHOD,
        Column(
            "step",
            TEXT,
            "`windowing`: the windowed analysis against the standard one. `calibration`: the calibrated "
            "analysis against the windowed one, or the standard one where there is no windowed result.",
        ),
        Column("change", TEXT, "`gained` or `lost`."),
        Column("p_before", NUMBER, "The p-value before the step: the least of genotype, female and male."),
        Column("p_after", NUMBER, "The p-value after it: likewise for windowing, `p_value` for calibration."),
    ),
)

COMPARISON = TableSchema(
    "comparison",
    "One row per analysis that either side of `compare` calls.",
    (
        *_IDENTITY,
        Column(
            "change",
            TEXT,
            "`kept`: both sides call it. `gained`, `lost`: both analysed it, and only the second, or the "
            "first, calls it. `only_in_first`, `only_in_second`: the other side did not analyse it.",
        ),
        Column("first_p", NUMBER, "The first side's p-value."),
        Column("second_p", NUMBER, "The second side's p-value."),
    ),
)
