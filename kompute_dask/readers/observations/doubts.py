"""Define a doubt about the input, and word all open doubts as one question."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kompute_dask.config.job import Job, option_name, takes_several
from kompute_dask.config.reading import ReadSettings
from kompute_dask.config.shell import shell_words
from kompute_dask.errors import InputError

_SHOWN = 6


class OpenQuestion(InputError):
    """The input leaves something open. `arguments` are the options that give the likeliest answers."""

    arguments: Sequence[str] = ()
    is_enough = True  # or else the file must be corrected as well


class Reply(NamedTuple):
    meaning: str  # follows "If"
    options: tuple[tuple[str, str], ...]  # settings and their values

    @property
    def arguments(self) -> list[str]:
        return [word for setting, value in self.options for word in (option_name(setting), value)]


class Doubt(NamedTuple):
    """Something that could change a result, with the values behind it. The likeliest answer is first."""

    text: str
    answers: Sequence[Reply] = ()


def answer(meaning: str, **options: str | Sequence[str]) -> Reply:
    """Each keyword is a setting, with a value or with several."""
    pairs = [(name, value) for name, values in options.items() for value in _each(values)]
    # Options split at commas. Headers and genotypes are put together again, but other values need quotes.
    return Reply(
        meaning,
        tuple((name, f'"{v}"' if name.endswith("_values") and "," in v else v) for name, v in pairs),
    )


def _each(values: str | Sequence[str]) -> Sequence[str]:
    return [values] if isinstance(values, str) else values


def shown(values: Iterable[object]) -> str:
    distinct = [repr(str(value)[:40]) for value in dict.fromkeys(values) if value is not None]
    return ", ".join(distinct[:_SHOWN]) + (f" and {len(distinct) - _SHOWN:,} more" * (len(distinct) > _SHOWN))


def _likeliest(doubts: Iterable[Doubt]) -> tuple[tuple[str, str], ...]:
    return tuple(
        dict.fromkeys(own for doubt in doubts for first in doubt.answers[:1] for own in first.options)
    )


def answered(settings: ReadSettings, doubts: Iterable[Doubt]) -> ReadSettings:
    """The settings as they would be with the likeliest answer to each doubt."""
    for name, value in _likeliest(doubts):
        given = getattr(Job(options={name: value}).settings(ReadSettings), name)
        is_added = takes_several(ReadSettings.model_fields[name].annotation)
        settings = settings.model_copy(update={name: getattr(settings, name) + given if is_added else given})
    return settings


def question(doubts: Sequence[Doubt]) -> OpenQuestion:
    lines = [f"{len(doubts)} things in the input could change the results."] * (len(doubts) > 1)
    for number, doubt in enumerate(doubts, 1):
        lines.append(f"{number}. {doubt.text}" if len(doubts) > 1 else doubt.text)
        lines += [f"     If {each.meaning}: {shell_words(each.arguments)}" for each in doubt.answers]
    asked = OpenQuestion("\n".join(lines))
    asked.arguments, asked.is_enough = Reply("", _likeliest(doubts)).arguments, all(d.answers for d in doubts)
    return asked
