"""Find the column for each role, such as sex or date, by its header or by `--column`."""

from collections.abc import Sequence
from difflib import get_close_matches

from kompute_dask.config.job import rejoined
from kompute_dask.config.reading import ReadSettings
from kompute_dask.errors import InputError
from kompute_dask.readers.tables import Table, name_key
from kompute_dask.storage.schemas.series import GENE_NAMES

# Each role goes by the IMPC's name for it, then by these, in order. Case and punctuation do not matter.
_ANY_TABLE = {
    "phenotyping_center": ("phenotyping_centre", "center", "centre"),
    "pipeline_stable_id": (),
    "procedure_stable_id": (),
    "procedure_name": ("procedure",),
    "strain_accession_id": (),
    "metadata_group": (),
    "life_stage_name": ("life_stage",),
    "external_sample_id": (
        *("biological_sample_id", "specimen_id", "mouse_id", "mouse", "animal_id", "animal", "mouse_name"),
        *("animal_name", "mouse_number", "animal_number", "sample_id"),
    ),
    "biological_sample_group": ("sample_group",),
    "genotype": (),
    "sex": ("gender", "specimen_sex"),
    "date_of_experiment": ("assay_date", "experiment_date", "test_date", "date_of_test", "date"),
    "weight": ("body_weight", "weight_g", "body_weight_g", "bw"),
    "colony_id": ("colony_prefix", "colony", "colony_name", "line"),
    "zygosity": (),
    "gene_symbol": ("marker_symbol", "gene_name", "gene"),
    "gene_accession_id": ("marker_accession_id", "gene_accession"),
    "allele_symbol": ("allele_name", "allele"),
    "allele_accession_id": ("allele_accession",),
    "litter": ("litter_id", "litter_no", "litter_nr", "litter_number", "litter_name", "litter_code"),
}
# A lab's table is one study whose controls are pooled, so its strain and pipeline names do not split it.
_LONG_TABLE = {
    "parameter_stable_id": (),
    "parameter_name": ("parameter", "phenotype", "trait", "variable", "measurement"),
    "pipeline_name": ("pipeline",),
    "strain_accession_id": ("background_id",),
    "strain_name": ("background", "strain"),
    "observation_type": (),
    "data_point": ("value",),
    "category": (),
    "discrete_point": (),
    "text_value": (),
}
# Their headers leave too much open, so `layout` finds them by their cells.
_BY_CONTENT: dict[str, tuple[str, ...]] = dict.fromkeys(
    ("batch", "time", "cohort", "cage", "age", "date_of_birth"), ()
)
# A covariate's column does not also play one of these.
_OPTIONAL = ("weight", "litter", "cage", "age", "strain_name", "pipeline_name")
_SHORT_NAMES = {"group": "biological_sample_group", "id": "external_sample_id"}

_ALL = _ANY_TABLE | _LONG_TABLE | _BY_CONTENT
EXPECTED_NAMES = frozenset(
    {
        *_SHORT_NAMES,
        *_ALL,
        *(name for names in (*_ANY_TABLE.values(), *_LONG_TABLE.values()) for name in names),
    }
)


def stated_columns(settings: ReadSettings) -> dict[str, str]:
    """The headers that `--column` gives, by role."""
    known = {
        name_key(name): role
        for role, names in (*_ANY_TABLE.items(), *_LONG_TABLE.items(), *_BY_CONTENT.items())
        for name in (role, *names)
    }
    known |= _SHORT_NAMES
    stated = {}
    for pair in settings.column:
        role, _, header = pair.partition("=")
        if name_key(role) not in known:
            raise InputError(f"--column {pair}: there is no role {role!r}. The roles are {', '.join(_ALL)}.")
        stated[known[name_key(role)]] = header.strip()
    return stated


def find_roles(
    table: Table, settings: ReadSettings, *, is_wide: bool = False, is_about_lines: bool = False
) -> dict[str, int]:
    """The position of each role's column. A table with one row per value has a parameter role."""
    stated = stated_columns(settings)
    stated.pop("cohort", None)  # whose column may also play another role
    roles = {role: named_column(table, header, "--column") for role, header in stated.items() if header}
    guesses = _guess(table, _LONG_TABLE, stated, roles)
    is_wide |= stated.get("parameter_stable_id", stated.get("parameter_name")) == "" and not is_long(guesses)
    has_values = not is_wide and (is_about_lines or _has_values(table, guesses | roles))
    roles |= guesses if has_values else {}
    unwanted = {"date_of_experiment": ""} if stated.get("batch") else {}
    roles |= _guess(table, _ANY_TABLE, stated | unwanted, roles)
    if is_impc(table) and "litter" not in stated and table.find("litter") is None:
        # The IMPC's litter_id is what each centre makes of it, such as a whole cohort's date of birth.
        roles.pop("litter", None)
    if not has_values:
        roles |= _guess(table, {"external_sample_id": ("id",)}, stated, roles)
    if not roles.keys() & {"biological_sample_group", "genotype"}:
        role = "biological_sample_group" if has_values else "genotype"
        roles |= _guess(table, {role: ("group",)}, stated, roles)
        if not has_values and "zygosity" in roles and "genotype" not in stated:
            roles.setdefault("genotype", roles["zygosity"])
    if settings.control_genotype and "biological_sample_group" in roles:
        roles.setdefault("genotype", roles.pop("biological_sample_group"))
    covariates = find_covariates(table, settings)
    roles = {role: at for role, at in roles.items() if at not in covariates or role not in _OPTIONAL}
    for role, at in roles.items():
        if at in covariates:
            raise InputError(
                f"{table.name}: --covariates names {table.columns[at]!r}, which is the column for {role} "
                "and is taken into account as that. Leave it out of --covariates."
            )
    if "sex" not in roles and not is_about_lines:
        raise missing_column(table, "sex")
    return roles


def find_covariates(table: Table, settings: ReadSettings) -> list[int]:
    return named_columns(table, settings.covariates, "--covariates")


def report_roles(table: Table) -> dict[str, int]:
    """The roles of the columns in the IMPC's reports on viability and fertility."""
    names = ("phenotyping_center", "colony_id", "zygosity", *GENE_NAMES)
    strain = {
        "strain_accession_id": ("background_strain_accession_id",),
        "strain_name": ("background_strain_name",),
    }
    roles = _guess(table, {role: _ANY_TABLE[role] for role in names} | strain, {}, {})
    if "colony_id" not in roles:
        raise InputError(f"{table.name} has no column 'Colony Id'. Download the report again.")
    return roles


def is_impc(table: Table) -> bool:
    """Whether the table comes from the IMPC, and not from a lab's own study."""
    return table.find("parameter_stable_id") is not None


def is_long(roles: dict[str, int]) -> bool:
    return bool(roles.keys() & {"parameter_stable_id", "parameter_name"})


def named_columns(table: Table, headers: Sequence[str], option: str) -> list[int]:
    whole = rejoined(headers, table.columns)
    return list(dict.fromkeys(named_column(table, header, option) for header in whole))


def named_column(table: Table, header: str, option: str) -> int:
    column = table.find(header)
    if column is None:
        near = get_close_matches(header, table.columns, 3)
        hint = f"Did you mean {' or '.join(map(repr, near))}?" if near else f"It has {_listed(table)}."
        raise InputError(f"{table.name} has no column {header!r}, which {option} names. {hint}")
    return column


def missing_column(table: Table, role: str, purpose: str = "") -> InputError:
    return InputError(
        f"{table.name} has no column {role!r}{purpose}. Add it, or say which column it is with "
        f"--column {role}=HEADER. The columns are {_listed(table)}."
    )


def _guess(
    table: Table, names: dict[str, tuple[str, ...]], stated: dict[str, str], taken: dict[str, int]
) -> dict[str, int]:
    found = {role: table.find(role, *names[role]) for role in names if role not in stated | taken}
    return {role: at for role, at in found.items() if at is not None and at not in taken.values()}


def _has_values(table: Table, roles: dict[str, int]) -> bool:
    if is_long(roles) and roles.keys() & {"data_point", "category"}:
        return True
    if table.find("parameter_stable_id", "parameter_name") is not None:
        raise missing_column(table, "data_point", " (or 'category') for the values")
    if table.find("data_point") is not None:
        raise missing_column(table, "parameter_stable_id", " (or 'parameter_name')")
    return False


def _listed(table: Table, most: int = 30) -> str:
    names = [repr(name[:40]) for name in table.columns if name]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
