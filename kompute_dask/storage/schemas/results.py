"""The columns of the tables that `analyse`, `resample`, `pool` and `compare` write."""

import pyarrow as pa

from kompute_dask.analyses import PUBLISHED, STANDARD, WINDOWED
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
_SUMMARY = Column("summary", TEXT, "Of a time course: `mean`, `slope`, `curvature` or `point`.")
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
        Column(
            f"{prefix}{end}",
            NUMBER,
            f"The {end} end of the 95% interval of `{prefix}estimate`; null if it has none.",
        )
        for end in ("lower", "upper")
    )


def _impc_analysis(name: str, source: str = "") -> tuple[Column, ...]:
    source = source or f"in the IMPC's {name} analysis"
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
    Column("n_mutants", COUNT, "Mutants that were tested; for viability, the homozygous pups."),
    Column("n_controls", COUNT, "The series' controls of their sexes; for viability, the other pups."),
    Column("n_female_mutants", COUNT, "The females among `n_mutants`."),
    Column("n_male_mutants", COUNT, "The males among them."),
    Column("n_mutant_days", COUNT, "Days, or batches, on which they were measured."),
    Column("n_mutants_left_out", COUNT, "Mutants that were not tested, since no control has their sex."),
    Column(
        "n_mutants_on_faulty_days", COUNT, "Mutants that the calibrated analysis left out; see `faulty_days`."
    ),
    Column(
        "n_incomplete_mutants",
        COUNT,
        "Mutants whose weight or covariate was missing or a slip, and filled in.",
    ),
    Column("n_incomplete_controls", COUNT, "Likewise for the controls."),
    Column("weight_adjusted", FLAG, "Whether the result is adjusted for body weight."),
    Column(
        "age_adjusted", FLAG, "True if it is adjusted for age, since the line's differs from its controls'."
    ),
    Column("covariates", TEXT, "Those of `--covariates` that it is adjusted for, joined by `; `."),
    Column(
        "p_value",
        NUMBER,
        "The p-value to use: the calibrated one, which allows for having looked at each sex "
        "(else the windowed, else the standard one, when `--analyses` leaves it out).",
    ),
    Column("least_possible_p", NUMBER, "The `p_value` that an enormous effect would get with this design."),
    Column("z", NUMBER, "The signed normal score of `average_p`; null for a point of a time course."),
    Column(
        "estimate",
        NUMBER,
        "The shift of both sexes together, in the parameter's own units; "
        "for categories, in the share of mice outside `usual_category`.",
    ),
    Column(
        "se",
        NUMBER,
        "The standard error of `estimate`: for a numeric parameter, the interval's width / 3.92.",
    ),
    *_interval(""),
    Column("standardised_effect", NUMBER, "The effect in standard deviations of the controls."),
    Column("fold_change", NUMBER, "Mutants ÷ controls, from the same model, where all values are positive."),
    Column("fold_lower", NUMBER, "The lower end of its 95% interval."),
    Column("fold_upper", NUMBER, "The upper end."),
    Column("average_p", NUMBER, "The p-value of `estimate`, without the tests of each sex."),
    Column("shared_variance", NUMBER, "The share of its variance that comes from the controls and the days."),
    *_per_sex("", "from the same model as `p_value`"),
    *_interval("female_"),
    *_interval("male_"),
    Column("interaction_p", NUMBER, "The p-value for an effect that differs between the sexes."),
    Column(
        "unadjusted_estimate",
        NUMBER,
        "`estimate` without body weight and age, where either was adjusted for.",
    ),
    Column("unadjusted_p", NUMBER, "`p_value` without body weight and age, where either was adjusted for."),
    Column("mutant_mean", NUMBER, "The plain mean of the mutants behind the result."),
    Column("control_mean", NUMBER, "The plain mean of the controls behind the result."),
    Column("effect_sex", TEXT, "Where the evidence points, call or not: `both`, `female` or `male`."),
    Column(
        "direction",
        TEXT,
        "Of a call: `increased` or `decreased`; `abnormal` for categories, for sexes that go opposite ways, "
        "and where the direction is not certain: once the mutants' own spread is allowed for, the shift "
        "does not pass a second test, though its 95% interval may exclude 0. Null without a call.",
    ),
    Column(
        "category",
        TEXT,
        "For a categorical parameter, the category most in excess among the mutants; with three or more, "
        "`estimate` is not about it alone. "
        "For viability, `lethal`, `subviable` or `viable`; for fertility, `infertile` or `fertile`.",
    ),
    Column("usual_category", TEXT, "The controls' commonest category. `estimate` is about all the others."),
    Column("other_category", TEXT, "The other category, where these mice have only two."),
    Column("flag_one_day", FLAG, "All mutants were measured on one day."),
    Column("flag_no_near_controls", FLAG, "No controls were measured near the mutants in time."),
    Column("flag_one_mouse", FLAG, "One mutant is outlying, and the others show nothing."),
    Column("flag_odd_day", FLAG, "The mutants of one sex on one day lie far beyond the line's others."),
    Column(
        "flag_subgroup", FLAG, "Some mutants, on several days, lie far beyond the controls; the rest do not."
    ),
    Column(
        "flag_weight_dependent",
        FLAG,
        "Adjusting for body weight or age changes the call, or the effect's sign.",
    ),
    Column("standard_status", TEXT, "As `status`, for the IMPC's tests, which have their own rules."),
    Column("standard_sexes", TEXT, "The sexes in the IMPC's tests: `both`, `female` or `male`."),
    *(
        Column(
            f"standard_{test}{tail}_p",
            NUMBER,
            f"The IMPC's test of a reference range's {tail} tail in {sexes}.",
        )
        for test, sexes in (("", "both sexes"), ("female_", "females"), ("male_", "males"))
        for tail in ("low", "high")
    ),
    *_impc_analysis(STANDARD),
    *_impc_analysis(WINDOWED),
    Column("window_l", NUMBER, "The window's half-width, in days."),
    Column("window_k", NUMBER, "The sharpness of the window's edges."),
    *_impc_analysis(PUBLISHED, "with the window of `windowed_impc_l`"),
    Column(
        f"{PUBLISHED}_l",
        NUMBER,
        "The half-width that the IMPC's copy of SmoothWin picks, on which `impc_call` rests. All "
        "`windowed_impc_` columns are null where it picks the paper's window, `window_l` and `window_k`.",
    ),
    Column(f"{PUBLISHED}_k", NUMBER, "That window's sharpness."),
)
_Q_VALUE = Column(
    "q_value",
    NUMBER,
    "The false discovery rate (Benjamini-Hochberg) across the run's measured results. "
    "Viability and fertility are a family of their own.",
)
_VERDICT = (
    Column(
        "significant",
        FLAG,
        "A call: `p_value` is below `--alpha`, or the verdict is lethal, subviable or infertile. "
        "Under `--calls impc`, it is `impc_call`.",
    ),
    Column("impc_call", FLAG, "Whether the IMPC's pipeline makes a call here, whatever `--calls` is."),
    Column(
        "impc_terms",
        TEXT,
        "The sex, outcome and term of all that the IMPC asserts, such as `female increased MP:0000218; male "
        "decreased MP:0000221`.",
    ),
    Column(
        "call_sex", TEXT, "The sex in which a call lies: `both`, `female` or `male`. Null without a call."
    ),
    _Q_VALUE,
    Column(
        "homozygote_viability",
        TEXT,
        "`lethal`, `subviable` or `viable`, where the run has the viability of the line or of its gene.",
    ),
)
_RELEASE = (
    Column("frozen", FLAG, "Whether the result was kept from the `--previous` run."),
    Column("fitted_in_release", COUNT, "Which run of a `--previous` chain made it, counted from 1."),
    Column(
        "refit_reason",
        TEXT,
        "Why `--previous` did not keep it: it is `new`, was `untested`, or its `mutants`, `controls`, "
        "`faulty_days` or the `method` changed.",
    ),
    Column("fitted_by_revision", COUNT, "The revision of `analyse` that made the result."),
)

RESULTS = TableSchema(
    "results",
    "One row per line and series, including the analyses that could not be made.",
    (*_IDENTITY, _METHOD, _SUMMARY, *TEST_COLUMNS, *_VERDICT, *_RELEASE),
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
    "were copied, or of the wild-type colony. "
    "`q_value`, `frozen`, the `fitted_` columns, the fold change and the figures without weight are null.",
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
_ANALYSIS = Column(
    "analysis", TEXT, "`standard`, `windowed`, `calibrated`, or the name of a `--test` or `--window`."
)

FALSE_POSITIVES = TableSchema(
    "false_positives",
    "Calls among the resamples. Each `level` counts every resample once: choose one before adding rows up.",
    (
        Column(
            "level",
            TEXT,
            "What the row pools: `overall`, one `method`, one `centre`, one `procedure` of a centre, "
            "one `parameter` of a centre, or one procedure over all centres (`pooled_procedure`).",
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
        Column("null_tests", COUNT, "For power: `tests` among the same resamples without the effect."),
        Column("null_calls", COUNT, "The calls among those, which are all false."),
        Column("null_rate", NUMBER, "`null_calls` / `null_tests`: the false-positive rate."),
        Column("null_lower", NUMBER, "The lower end of its 95% interval."),
        Column("null_upper", NUMBER, "The upper end."),
        Column(
            "equal_threshold",
            NUMBER,
            "For power: the p-value at which this analysis's measured false-positive rate is `threshold`. "
            "Null for a single parameter, and where fewer than 5 false calls would fix it.",
        ),
        Column("equal_power", NUMBER, "The power at `equal_threshold`, by which analyses compare fairly."),
        Column("equal_lower", NUMBER, "The lower end of a 95% interval that allows for both being measured."),
        Column("equal_upper", NUMBER, "The upper end."),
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
    "One row per call: each significant row of `results`. A call with several terms has a row for each.",
    (
        *_IDENTITY,
        _METHOD,
        *_from_results("summary", "direction"),
        Column("sex", TEXT, "The sex in which the call lies: `both`, `female` or `male`."),
        *_from_results("category"),
        Column("mp_term_id", TEXT, "The Mammalian Phenotype term, where `--mp-terms` has one."),
        Column("mp_term_name", TEXT, "The term's name, where the map or `mp.obo` gives it."),
        *_from_results(
            "p_value",
            "q_value",
            "z",
            "estimate",
            "se",
            "lower",
            "upper",
            "standardised_effect",
            "n_mutants",
            *FLAGS,
            "homozygote_viability",
        ),
        *_CALLED_BY,
        *_from_results("impc_call"),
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
            "analysis against `impc_call`.",
        ),
        Column("change", TEXT, "`gained` or `lost`."),
        Column("p_before", NUMBER, "The p-value before the step: the least of genotype, female and male."),
        Column("p_after", NUMBER, "The p-value after it: likewise for windowing, `p_value` for calibration."),
    ),
)

GENES = TableSchema(
    "genes",
    "One row per gene, parameter and zygosity: the gene's lines pooled over colonies and centres.",
    (
        *_from_results(
            "gene_symbol",
            "parameter_stable_id",
            "zygosity",
            "life_stage_name",
            "parameter_name",
            "procedure_name",
        ),
        Column("n_lines", COUNT, "Results that were pooled."),
        Column("n_centres", COUNT, "Centres among them."),
        Column("n_mutants", COUNT, "Their mutants."),
        Column(
            "standardised_effect",
            NUMBER,
            "Their weighted mean effect, in standard deviations of the controls.",
        ),
        Column("lower", NUMBER, "The lower end of its 95% interval."),
        Column("upper", NUMBER, "The upper end."),
        Column("p_value", NUMBER, "The pooled p-value, which allows for having looked at each sex."),
        Column("significant", FLAG, "Whether that is below the `--alpha` of the results."),
        Column("effect_sex", TEXT, "Where the evidence points, call or not: `both`, `female` or `male`."),
        Column("q_value", NUMBER, "The false discovery rate (Benjamini-Hochberg) across this table."),
        Column("heterogeneity_p", NUMBER, "The p-value for lines that disagree; null for a single line."),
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
        Column("cause", TEXT, "Of a change: the `mutants`, the `controls`, the `method` or the `threshold`."),
        Column("first_p", NUMBER, "The first side's p-value."),
        Column("second_p", NUMBER, "The second side's p-value."),
    ),
)
