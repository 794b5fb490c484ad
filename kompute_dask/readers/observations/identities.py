"""Decide which rows belong to one mouse, where a lab reuses its ids in each group or cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kompute_dask.readers.observations import design
from kompute_dask.readers.observations.column_rules import holds_dates
from kompute_dask.readers.observations.doubts import Doubt, answer, shown
from kompute_dask.readers.observations.joining import Planned
from kompute_dask.readers.observations.plan import BY, DATE, ReadPlan, column_key, is_impc
from kompute_dask.readers.observations.profile import TableProfile
from kompute_dask.readers.observations.vocabulary import header_is
from kompute_dask.readers.tables.groups import Codes


def role_keys(tables: Sequence[Planned], *roles: str) -> list[str]:
    return sorted({column_key(table, use.column) for table, plan in tables for use in plan.of(*roles)})


def find_cohorts(tables: Sequence[Planned], survey: TableProfile) -> dict[str, str]:
    """The columns within which ids start again, as headers by their keys in the profile."""
    if any(plan.is_stated("cohort") for _, plan in tables) or not survey.n_rows:
        return {
            column_key(t, use.column): t.columns[use.column]
            for t, plan in tables
            for use in plan.of("cohort")
        }
    for_life = _surveyed(tables, survey, "cohort", "birth")
    found = {key: name for key, name in for_life.items() if _splits(survey, survey.mice, key)}
    # A mouse may well be in another batch for each parameter and each time.
    for key, name in _surveyed(tables, survey, "batch").items():
        if not holds_dates(name, survey.evidence[key]) and _splits(survey, _moments(tables, survey), key):
            found[key] = name
    return {key: name for key, name in found.items() if key not in role_keys(tables, "time")}


def renumber_mice(survey: TableProfile, cohorts: dict[str, str]) -> bool:
    """If ids are reused, number the mice anew by id, line, sex, litter and cohort, and return True."""
    identities = design.joined(survey.lines, survey.sexes, survey.codes(":litter"))
    is_known = (survey.lines >= 0) & (survey.sexes >= 0)
    mice, lines = survey.mice[is_known], survey.lines[is_known]
    if not cohorts and not design.ids_are_reused(mice, identities[is_known], lines > design.CONTROLS):
        return False
    survey.mice = design.joined(survey.mice, identities, *map(survey.codes, cohorts))
    return True


def tell_mice_apart(
    tables: Sequence[Planned], survey: TableProfile, cohorts: dict[str, str]
) -> tuple[list[ReadPlan], str]:
    """The plans with the scope of their ids, and a warning that says what it is."""
    moment = _moments(tables, survey)
    cages = [
        key for key in _surveyed(tables, survey, "cage") if not design.determines(moment, survey.codes(key))
    ]
    survey.mice = design.joined(survey.mice, *map(survey.codes, cages))
    plans = []
    for table, plan in tables:
        keys = {column_key(table, at): at for at in range(len(table.columns))}
        plans.append(
            replace(plan, id_scope=tuple(keys[key] for key in sorted({*cages, *cohorts}) if key in keys))
        )
    scope = ", ".join(["line", "sex", *["cage"] * bool(cages), *map(repr, cohorts.values())])
    return plans, (
        "The same ids are reused for mice of different groups, so a mouse is taken to be an id within its "
        f"{scope} and litter. If they are the same mice, "
        + ("give --column cohort= (with no header)." if cohorts else "correct the table.")
    )


def recurring_ids(tables: Sequence[Planned], survey: TableProfile) -> Iterator[Doubt]:
    """Ask about ids that recur on several dates: a table cannot tell the same mice from new ones."""
    dated = [own for own in tables if DATE in own.plan.roles and not is_impc(own.table)]
    if not dated or not survey.n_rows or dated[0].plan.is_stated("cohort"):
        return
    table, plan = dated[0]
    date = table.columns[plan.roles[DATE]]
    for key in (f":{DATE}", *role_keys(dated, DATE)):
        if _splits(survey, _moments(tables, survey), key):
            time = (
                f", with {table.columns[plan.roles['time']]!r} as the time"
                if "time" in plan.roles
                else ", and are averaged"
            )
            yield Doubt(
                f"{table.name}: the same ids come back on several dates in {date!r} "
                f"({shown(survey.examples(key))}).",
                [
                    answer(f"they are the same mice measured again{time}", column="cohort="),
                    answer("the ids are reused for new mice on each date", column=f"cohort={date}"),
                ],
            )
            return


def _surveyed(tables: Sequence[Planned], survey: TableProfile, *kinds: str) -> dict[str, str]:
    return {
        key: name
        for table in (table for table, _ in tables if not is_impc(table))
        for at, name in enumerate(table.columns)
        if header_is(name, *kinds) and (key := column_key(table, at)) in survey.evidence
    }


def _moments(tables: Sequence[Planned], survey: TableProfile) -> Codes:
    """A code for each mouse, parameter, stratum and time. Age counts only if stated: cohorts differ in it."""
    named = [key for key, name in _surveyed(tables, survey, "time").items() if not header_is(name, "age")]
    stated = role_keys([own for own in tables if own.plan.is_stated("time")], "time")
    found = [key for key in role_keys(tables, "time") if not header_is(key, "age")]
    keys = (*named, *stated, *found, *role_keys(tables, BY))
    return design.joined(survey.mice, survey.series, *map(survey.codes, keys))


def _splits(survey: TableProfile, units: Codes, key: str) -> bool:
    """Whether too many of the units have several values in this column for it to be a typo."""
    values = survey.codes(key)
    known = (values >= 0) & (survey.lines >= 0)
    return design.ids_are_reused(units[known], values[known], survey.lines[known] > design.CONTROLS)
