"""Decide which rows belong to one mouse, where a lab reuses its ids in each group or cohort."""

from collections.abc import Callable, Iterator, Sequence

from kompute_dask.readers.observations import design, headers
from kompute_dask.readers.observations.measurements import holds_dates
from kompute_dask.readers.observations.profile import TableProfile, column_key
from kompute_dask.readers.observations.reader import ObservationReader
from kompute_dask.readers.observations.roles import is_impc, named_column, stated_columns
from kompute_dask.readers.tables.groups import Codes

Readers = Sequence[ObservationReader]


def role_keys(readers: Readers, *roles: str) -> list[str]:
    found = ((reader.table, reader.layout.roles.get(role)) for reader in readers for role in roles)
    return sorted({column_key(table, at) for table, at in found if at is not None})


def find_cohorts(readers: Readers, survey: TableProfile) -> dict[str, str]:
    """The columns within which ids start again, as headers by their keys in the table's profile."""
    if not readers:
        return {}
    if (stated := stated_columns(readers[0].settings).get("cohort")) is not None:
        places = ((reader, named_column(reader.table, stated, "--column")) for reader in readers if stated)
        return {_key(reader, at): reader.table.columns[at] for reader, at in places}
    if not survey.n_rows:
        return {}
    for_life = _surveyed(readers, survey, lambda name: headers.is_cohort(name) or headers.is_birth(name))
    found = {key: name for key, name in for_life.items() if _splits(survey, survey.mice, key)}
    # A mouse may well be in another batch for each parameter and each time.
    for key, name in _surveyed(readers, survey, headers.is_batch).items():
        if not holds_dates(name, survey.evidence[key]) and _splits(survey, _moments(readers, survey), key):
            found[key] = name
    return {key: name for key, name in found.items() if key not in role_keys(readers, "time")}


def renumber_mice(survey: TableProfile, cohorts: dict[str, str]) -> bool:
    """If ids are reused, number the mice anew by id, line, sex, litter and cohort, and return True."""
    identities = design.joined(survey.lines, survey.sexes, survey.codes(":litter"))
    is_known = (survey.lines >= 0) & (survey.sexes >= 0)
    mice, lines = survey.mice[is_known], survey.lines[is_known]
    if not cohorts and not design.ids_are_reused(mice, identities[is_known], lines > design.CONTROLS):
        return False
    survey.mice = design.joined(survey.mice, identities, *map(survey.codes, cohorts))
    return True


def tell_mice_apart(readers: Readers, survey: TableProfile, cohorts: dict[str, str]) -> str:
    moment = design.joined(survey.mice, survey.series, *map(survey.codes, role_keys(readers, "time")))
    cages = [key for key in survey.evidence if headers.is_cage(key)]
    cages = [key for key in cages if design.n_values(moment, survey.codes(key)).max(initial=0) > 1]
    survey.mice = design.joined(survey.mice, *map(survey.codes, cages))
    for reader in readers:
        keys = {
            key: at
            for at in range(len(reader.table.columns))
            for key in (_key(reader, at), column_key(reader.table, at))
        }
        reader.layout.id_scope = tuple(keys[key] for key in sorted({*cages, *cohorts}) if key in keys)
    scope = ", ".join(["line", "sex", *["cage"] * bool(cages), *map(repr, cohorts.values())])
    return (
        "The same ids are reused for mice of different groups, so a mouse is taken to be an id within its "
        f"{scope} and litter. If they are the same mice, "
        + ("give --column cohort= (with no header)." if cohorts else "correct the table.")
    )


def id_warnings(readers: Readers, survey: TableProfile) -> Iterator[str]:
    """Warn of ids that recur on several dates: a table cannot tell the same mice from new ones."""
    dated = [
        reader for reader in readers if "date_of_experiment" in reader.roles and not is_impc(reader.table)
    ]
    if not dated or not survey.n_rows or "cohort" in stated_columns(dated[0].settings):
        return
    table, roles = dated[0].table, dated[0].roles
    date = table.columns[roles["date_of_experiment"]]
    keys = (":date_of_experiment", *role_keys(dated, "date_of_experiment"))
    if any(_splits(survey, _moments(readers, survey), key) for key in keys):
        time = table.columns[roles["time"]] if "time" in roles else ""
        option = f'--column "cohort={date}"' if " " in date else f"--column cohort={date}"
        yield (
            f"The same ids come back on several dates. They are read as the same mice measured again"
            f"{f', with {time!r} as the time' if time else ''}; if that is right, --column cohort= (with no "
            f"header) says so. If the ids are reused for new mice on each date, these results are wrong: "
            f"give {option}."
        )


def _key(reader: ObservationReader, at: int) -> str:
    """A column's key in the profile. The test's date goes by its role, unless it was found by its cells."""
    is_date = at == reader.roles.get("date_of_experiment")
    return ":date_of_experiment" if is_date else column_key(reader.table, at)


def _surveyed(readers: Readers, survey: TableProfile, is_wanted: Callable[[str], bool]) -> dict[str, str]:
    return {
        key: name
        for table in (reader.table for reader in readers if not is_impc(reader.table))
        for at, name in enumerate(table.columns)
        if is_wanted(name) and (key := column_key(table, at)) in survey.evidence
    }


def _moments(readers: Readers, survey: TableProfile) -> Codes:
    """A code for each mouse, parameter and time. Age counts only if stated: cohorts differ in it too."""
    times = list(
        _surveyed(readers, survey, lambda name: headers.mentions_time(name) and not headers.is_age(name))
    )
    if stated_columns(readers[0].settings).get("time"):
        times += role_keys(readers, "time")
    times = [key for key in times if key in role_keys(readers, "time") or headers.is_time(key)]
    return design.joined(survey.mice, survey.series, *map(survey.codes, times))


def _splits(survey: TableProfile, units: Codes, key: str) -> bool:
    """Whether too many of the units have several values in this column for it to be a typo."""
    values = survey.codes(key)
    known = (values >= 0) & (survey.lines >= 0)
    return design.ids_are_reused(units[known], values[known], survey.lines[known] > design.CONTROLS)
