"""Find what a finished plan leaves open about the design: a doubt if an option settles it, else a warning."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kompute_dask.config.reading import ReadSettings
from kompute_dask.config.shell import shell_words
from kompute_dask.readers.observations import categories, design, words
from kompute_dask.readers.observations.column_rules import Untested, hinted
from kompute_dask.readers.observations.doubts import Doubt, Reply, answer, shown
from kompute_dask.readers.observations.evidence import MAX_CATEGORIES, Evidence
from kompute_dask.readers.observations.plan import (
    BY,
    COVARIATE,
    CURVE,
    DATE,
    GROUP,
    ID,
    IGNORE,
    MEASUREMENT,
    STATED,
    Use,
    column_key,
    is_impc,
)
from kompute_dask.readers.observations.planner import Planner, is_export
from kompute_dask.readers.observations.schema import Kind
from kompute_dask.readers.observations.sheets import origin
from kompute_dask.readers.observations.vocabulary import header_is
from kompute_dask.readers.tables.held import borrowed_columns

_LIKE_CONTROLS = (
    r"\bwt|wt\b|wild|\+/\+",
    r"contr?ol|ctr?l|\bcon\b|sham|veh|saline|naive|non|neg|ntg|tg ?-$|litterm|scrambl|lean|young|c57|b6",
    r"^(fl|f|flox|loxp?)/(fl|f|flox|loxp?)$|fl/fl$",
)
_BODY_GRAMS, _MOUSE_GRAMS = (1, 1000), (8, 70)
_LEAST_MICE, _LEAST_OWN_CONTROLS = 6, 4
_CONDITIONS = (Untested.CONDITION, Untested.SHARED, Untested.GENOTYPE)
_WRITTEN_ONCE = (ID, "genotype", GROUP, "sex", DATE, "cage", "litter", "batch", "parameter_name")


class Questions:
    def __init__(self, planner: Planner, settings: ReadSettings) -> None:
        self._planner, self._settings = planner, settings
        self.table, self.plan, self.survey = planner.table, planner.plan, planner.survey
        self._guessed: list[tuple[Use, str, Evidence]] = [
            (use, self.table.columns[use.column], planner.seen(use.column))
            for use in self.plan.of(MEASUREMENT, IGNORE)
            if use.rule != STATED and self.survey.n_rows
        ]

    def doubts(self, needs_groups: bool) -> list[Doubt]:
        """Who the mice are comes first, since the other rules depend on it."""
        if is_impc(self.table) or not self.survey.n_rows:
            return list(self._dates())
        who = [*self._blanks()] or [*(self._no_groups() if needs_groups else ())] or [*self._loci()]
        who = who or [*self._controls()] or [*self._ids()]
        return who or [
            *self._dates(),
            *self._own_controls(),
            *self._weights(),
            *self._repeats(),
            *self._numbers(),
            *self._confounders(),
            *self._exclusions(),
        ]

    def warnings(self) -> Iterator[str]:
        survey, sharply = self.survey, "differs sharply between mutants and controls"
        for use in self.plan.of(COVARIATE) if survey.n_rows else ():
            header, is_known = self.table.columns[use.column], self._planner.codes(use.column) >= 0
            if use.rule != STATED:
                yield (
                    f"Column {header!r} {sharply}, so it is adjusted for, as by --covariates. "
                    f"To leave it out, give {shell_words(self._as(use.column, IGNORE).arguments)}."
                )
            for group, rows in (("mutant", survey.lines > 0), ("control", survey.lines == design.CONTROLS)):
                if rows.any() and is_known.any() and not is_known[rows].any():
                    yield (
                        f"Column {header!r} is blank for every {group}, so it cannot be adjusted for. "
                        "Fill it in, or leave it out of --covariates."
                    )
        for use, header, seen in self._guessed:
            n_filled, is_mark = (
                seen.n_words + seen.n_numbers,
                seen.n_distinct == 1 and (seen.n_words or seen.low == 1),
            )
            if (
                is_mark
                and n_filled < survey.rows_with(column_key(self.table, use.column))
                and not hinted(header)
                and not header_is(header, "notes")
            ):
                yield (
                    f"Column {header!r} has one value in {n_filled:,} rows and is blank in the others. "
                    "Blanks are taken as missing, so there is nothing to compare. If a blank means no, "
                    f"fill the blanks with {'0' if seen.n_numbers else 'N'} to have it tested."
                )
            if use.rule in _CONDITIONS and self._planner.is_confounded(use.column):
                is_nested = self._planner.is_nested(use.column)
                option = shell_words(self._as(use.column, MEASUREMENT if is_nested else COVARIATE).arguments)
                yield (
                    f"Column {header!r} {sharply}, so its effect may be taken for the gene's. "
                    f"{'If it is a phenotype' if is_nested else 'To adjust for it'}, give {option}."
                )
            elif (
                use.rule in _CONDITIONS
                and header_is(header, "treatment", "experiment")
                and seen.n_distinct > 1
            ):
                apart, adjusted = (shell_words(self._as(use.column, to).arguments) for to in (BY, COVARIATE))
                yield (
                    f"Column {header!r} ({self._values(use.column)}) is pooled, so each effect is an average "
                    f"over its values. To analyse them apart, give {apart}; to adjust for it, {adjusted}."
                )

    def _values(self, column: int, most: int | None = None) -> str:
        return shown(self.survey.examples(column_key(self.table, column))[:most])

    def _about(self, column: int, text: str, *answers: Reply, values: Iterable[str] = ()) -> Doubt:
        listed = shown(values) or self._values(column)
        return Doubt(f"{self.table.name}: column {self.table.columns[column]!r} ({listed}) {text}.", answers)

    def _as(self, column: int, role: str, meaning: str = "") -> Reply:
        header = self.table.columns[column]
        options = {BY: {"by": header}, COVARIATE: {"covariates": header}}
        return answer(meaning, **options.get(role, {"column": f"{role}={header}"}))

    def _genotypes(self) -> list[str]:
        return sorted(label for label in self.survey.examples(":genotype") if not words.is_untyped(label))

    def _blanks(self) -> Iterator[Doubt]:
        """Labels that are written only where they change."""
        for at, role, rule, *_ in self.plan.of(*_WRITTEN_ONCE):
            block = self._planner.first_rows.block
            if block is None or rule == STATED or at in borrowed_columns(self.table):
                continue
            labels = block.labels(at, [""])
            is_blank = labels.is_null().to_numpy(zero_copy_only=False)
            n_runs = np.count_nonzero(is_blank[1:] & ~is_blank[:-1])
            if not is_blank[0] and is_blank.mean() >= 0.45 and n_runs >= max(2, 0.8 * np.sum(~is_blank)):
                yield self._about(
                    at,
                    f"is blank in {is_blank.sum():,} of {len(is_blank):,} rows",
                    answer("a blank means the same as above", fill_down=self.table.columns[at]),
                    self._as(at, role, "it means unknown"),
                    values=labels.dictionary.to_pylist(),
                )

    def _no_groups(self) -> Iterator[Doubt]:
        if self.plan.has_groups:
            return
        few = [
            (not seen.n_words, _control_rank(seen.words), use.column)
            for use, _, seen in self._guessed
            if 2 <= seen.n_distinct <= min(MAX_CATEGORIES, (seen.n_words + seen.n_numbers) / 2)
            if seen.is_whole and not seen.holds_dates
        ]
        yield Doubt(
            f"{self.table.name} has no column 'genotype' to tell the controls from the mutants. Add it, "
            "or a table with each mouse's id and genotype. "
            f"The columns are {shown(filter(None, self.table.columns))}.",
            [self._as(at, "genotype", f"the groups are {self._values(at)}") for *_, at in sorted(few)[:3]],
        )

    def _loci(self) -> Iterator[Doubt]:
        own, found = [use.column for use in self.plan.of("genotype")], self._genotypes()
        others = [use.column for use, *_ in self._guessed if use.rule == Untested.GENOTYPES]
        if own and others:
            both = "+".join(self.table.columns[at] for at in (*own, *others))
            yield self._about(
                others[0],
                f"holds genotypes that differ from those of {self.table.columns[own[0]]!r}",
                answer("the genotype is made of both", column=f"genotype={both}"),
                self._as(others[0], IGNORE, "it plays no part"),
            )
        elif len(own) == 1 and not self.plan.is_stated("genotype") and words.are_crossed(found):
            apart = self._as(own[0], BY, "each kind of mutant has its own")
            pooled = self._as(own[0], "genotype", "the controls are pooled")
            yield self._about(own[0], "has several kinds of control", apart, pooled, values=found)

    def _controls(self) -> Iterator[Doubt]:
        found, has_controls = self._genotypes(), (self.survey.lines == design.CONTROLS).any()
        if has_controls or len(found) < 2 or self._settings.control_genotype or GROUP in self.plan.roles:
            return
        if (at := self.plan.roles.get("genotype")) is not None:
            likeliest = sorted(
                found,
                key=lambda label: (
                    _control_rank([label]),
                    words.read_genotype(label).zygosity == words.HOMOZYGOTE,
                ),
            )[:4]
            choices = (answer(f"they are {label!r}", control_genotype=label) for label in likeliest)
            yield self._about(at, "has no plain wild type, so there are no controls", *choices, values=found)

    def _ids(self) -> Iterator[Doubt]:
        """Without ids each row is a mouse, which is wrong if some other column names the mice."""
        survey, gene = self.survey, self.plan.roles.get("gene_symbol")
        groups = np.where(survey.lines < 0, -1, design.joined(survey.lines, survey.sexes))
        for use, _, seen in self._guessed if self.plan.is_open(ID) else ():
            if seen.holds_dates or not (seen.n_words or seen.is_whole):
                continue
            values = self._planner.codes(use.column)
            sizes = np.unique(values[values >= 0], return_counts=True)[1]
            are_many = len(sizes) >= max(_LEAST_MICE, 2 * len(np.unique(groups))) and np.median(sizes) >= 2
            if are_many and design.determines(values, groups):
                yield self._about(
                    use.column,
                    "has several rows of one sex and genotype for each value, and no column names the mice",
                    self._as(use.column, "id", "it names the mice"),
                    self._as(use.column, "cage", "it names cages"),
                    answer("each row is a mouse of its own", column="id="),
                )
                return
        if gene is not None and ID not in self.plan.roles and not self.plan.is_stated("gene_symbol"):
            genes = design.n_values(np.minimum(survey.lines, 1), survey.codes(":gene_symbol"))
            if len(genes) == 2 and genes[0] == genes[1] > 1:
                choices = (
                    self._as(gene, BY, "they were assayed"),
                    self._as(gene, "gene", "they name the lines"),
                )
                found = survey.examples(":gene_symbol")
                yield self._about(gene, "has the same genes for the controls", *choices, values=found)

    def _own_controls(self) -> Iterator[Doubt]:
        """A few colonies that each have controls, which may differ as strains do."""
        survey, at = self.survey, self.plan.roles.get("colony_id")
        if (
            at is None
            or self.plan.is_stated("colony_id")
            or is_export(self.table)
            or any(use.column == at for use in self.plan.of(BY, "genotype"))
        ):
            return
        n_controls = survey.controls_beside_mutants(survey.codes(":colony_id"))
        if 1 < len(n_controls) <= MAX_CATEGORIES and n_controls.min() >= _LEAST_OWN_CONTROLS:
            yield self._about(
                at,
                "has controls for each of its lines",
                self._as(at, BY, "each line is to meet its own controls"),
                self._as(at, "colony", "the controls are to be pooled"),
                values=survey.examples(":colony_id"),
            )

    def _dates(self) -> Iterator[Doubt]:
        if len(found := self._planner.test_dates) > 1:
            headers = " and ".join(repr(self.table.columns[at]) for at in found)
            choices = [self._as(at, "date", f"the tests began with {self._values(at, 1)}") for at in found]
            none = answer("none is the day of the test", column="date=")
            yield Doubt(f"{self.table.name} has dates in {headers}.", [*choices, none])

    def _weights(self) -> Iterator[Doubt]:
        weight = self.plan.roles.get("weight")
        found = [weight] if weight is not None else self._planner.weights()
        tested = {
            use.column for use in self.plan.of(MEASUREMENT, CURVE, "data_point") if use.kind == Kind.NUMERIC
        }
        if self.plan.is_stated("weight") or not tested - set(found):
            return
        none = answer("nothing is to be adjusted for body weight", column="weight=")
        if weight is not None:
            if not self._lies_within(weight, _BODY_GRAMS):
                kept = self._as(weight, "weight", "it is one")
                yield self._about(weight, "does not look like a body weight in grams", none, kept)
            return
        found = found or [
            use.column
            for use, header, _ in self._guessed
            if header_is(header, "like_body_weight") and not re.search("[%/]", header)
            if not header_is(header, "not_the_body") and self._lies_within(use.column, _MOUSE_GRAMS)
        ]
        if named := {at: repr(self.table.columns[at]) for at in found[:-5:-1]}:
            choices = [self._as(at, "weight", f"the rest is to be adjusted for {named[at]}") for at in named]
            values = " or ".join(f"{named[at]} ({self._values(at, 3)})" for at in named)
            yield Doubt(f"{self.table.name}: the body weight may be {values}.", [*choices, none])

    def _lies_within(self, column: int, limits: tuple[int, int]) -> bool:
        grams = self.survey.numbers(column_key(self.table, column))
        quartiles = np.quantile(grams[grams > 0], [0.25, 0.75]) if (grams > 0).any() else limits
        return bool(limits[0] <= quartiles[0] and quartiles[1] <= limits[1])

    def _repeats(self) -> Iterator[Doubt]:
        """Rows of one mouse that differ in some column are averaged only if that numbers the replicates."""
        moments = self._planner.moments()
        for (at, _, rule, *_), header, seen in self._guessed if moments.max() + 1 < len(moments) else ():
            are_words = seen.kind == Kind.CATEGORICAL and not categories.are_findings(seen.words)
            is_factor = rule == Untested.SCHEDULE or (are_words and rule != Untested.LABEL)
            if not is_factor or header_is(header, "replicate", "id", "age") or seen.holds_dates:
                continue
            if design.varies_within_mice(self._planner.codes(at), moments, 0 * moments):
                may_be_time = seen.n_numbers and "time" not in self.plan.roles
                yield self._about(
                    at,
                    "differs between the rows of one mouse",
                    self._as(at, BY, "each value is to be analysed apart"),
                    *[self._as(at, "time", "it is the time of a course")] * bool(may_be_time),
                    self._as(at, IGNORE, "they are replicates, to be averaged"),
                )

    def _numbers(self) -> Iterator[Doubt]:
        """Whole numbers under a header such as `Ear` or `Time`, which may be labels or measurements."""
        for (at, role, _, kind, _), header, seen in self._guessed:
            is_open = role == MEASUREMENT and kind == Kind.NUMERIC and seen.is_whole
            if is_open and (hint := hinted(header)) and header_is(header, "label", "condition"):
                choices = [self._as(at, role, "it was measured"), self._as(at, IGNORE, "it is a label")]
                choices = choices[::-1] if hint == Untested.LABEL else choices
                yield self._about(at, "may be a measurement or a label", *choices)

    def _exclusions(self) -> Iterator[Doubt]:
        for use, header, seen in self._guessed:
            if header_is(header, "exclusion") and (seen.high > 0 or seen.words - {"n", "no", "false"}):
                text = "marks rows to leave out, but every row would be analysed. Delete those rows"
                kept = shell_words(self._as(use.column, IGNORE).arguments)
                yield self._about(use.column, f"{text}, or give {kept} to keep them")

    def _confounders(self) -> Iterator[Doubt]:
        planner = self._planner
        for (at, role, rule, kind, _), header, seen in self._guessed if not is_export(self.table) else ():
            if role == MEASUREMENT and kind == Kind.CATEGORICAL:
                is_finding = categories.are_findings(seen.words) or categories.may_be_findings(seen.words)
                if not is_finding and not header_is(header, "part_of_mouse") and planner.is_confounded(at):
                    yield self._about(
                        at,
                        "differs sharply between mutants and controls",
                        self._as(at, COVARIATE, "it is a condition of the test"),
                        self._as(at, MEASUREMENT, "it is a phenotype"),
                    )
            elif rule == Untested.CONDITION and header_is(header, "treatment") and planner.is_confounded(at):
                yield self._about(
                    at,
                    "goes with the genotype, so that no analysis can tell their effects apart",
                    self._as(at, IGNORE, "the two are to be tested as one"),
                )


def _control_rank(found: Iterable[str]) -> int:
    """Lowest where a label is most like that of controls."""
    text = "\n".join(found)
    likes = (rank for rank, like in enumerate(_LIKE_CONTROLS) if re.search(like, text, re.I | re.M))
    return next(likes, len(_LIKE_CONTROLS))


def shared_measurements(planners: Sequence[Planner]) -> Iterator[Doubt]:
    """Ask where two sheets hold one measurement, or two files give the same mice other values for it."""
    owners: dict[str, list[tuple[Planner, str]]] = {}
    for planner in planners:
        table, plan = planner.table, planner.plan
        is_settled = any(
            use.rule == STATED and table.columns[use.column] in ("Sheet", "File") for use in plan.uses
        )
        for use in plan.of(MEASUREMENT, CURVE, "data_point") if not (is_settled or is_impc(table)) else ():
            owners.setdefault(column_key(table, use.column), []).append((planner, table.columns[use.column]))
    for key, ((first, header), *others) in owners.items():
        if not others or not (survey := first.survey).n_rows:
            continue
        kinds, names = zip(*(origin(planner.table) for planner, _ in owners[key]), strict=True)
        moments, values, kind = first.moments(across_tables=True), survey.codes(key), kinds[0]
        inputs = np.where(values < 0, -1, survey.codes(":input"))
        is_twice = design.n_values(moments, inputs) > 1
        n_differing = np.sum(is_twice & (design.n_values(moments, values) > 1))
        held = f"The {kind.lower()}s {shown(names)} each hold {header!r}"
        apart = answer(f"each {kind.lower()} is to be analysed apart", by=kind)
        if n_differing >= max(_LEAST_MICE / 2, is_twice.sum() / 2):
            averaged = answer("they are replicates, to be averaged", column=f"ignore={kind}")
            yield Doubt(f"{held}, for the same mice.", [apart, averaged])
            return
        # Sheets for each sex, genotype or parameter never hold the same kind of row.
        alike = design.joined(survey.shared_series, survey.lines, survey.sexes)
        are_sheets = set(kinds) == {"Sheet"} and len(set(names)) > 1
        if are_sheets and not is_twice.any() and not design.determines(alike, inputs):
            choices = [apart, answer("they are parts of one study", covariates=kind)]
            are_numbered = all(re.search(r"\d", name) for name in names)
            yield Doubt(f"{held}, for different mice.", choices[::-1] if are_numbered else choices)
            return
