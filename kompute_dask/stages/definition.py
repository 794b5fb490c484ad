"""Declare a stage, from which its command, its function and its place in `run` are generated."""

import importlib
from dataclasses import dataclass
from types import ModuleType

from kompute_dask.config.base import Settings
from kompute_dask.config.reading import ReadSettings, Selection, TableFormat

Groups = tuple[type[Settings], ...]
REPORT_FILE = "report.html"
SERIES_STEP = "gather-series"  # the step of `ingest` on which every stage that takes observations is built


class Detail(str):
    """A line of a stage's summary that its own command prints, indented, and `run` leaves out."""


@dataclass(frozen=True)
class Input:
    """What a stage works on."""

    keyword: str  # of its function
    label: str  # in its command's help
    reading: Groups = ()
    is_required: bool = True
    is_default_out: bool = False  # of its command


OBSERVATIONS = Input("observations", "OBSERVATIONS", (ReadSettings, Selection))
SCORES = Input("scores", "Z", (TableFormat, Selection))


@dataclass(frozen=True)
class Stage:
    """What a user asks for, such as `analyse`.

    Attributes
    ----------
    revision
        Raise it when the stage's results change, or the way they are cut into units. Then, and only then,
        a stored stage is made again.
    module
        By default `stage.py` in its folder. It has `perform(run, job)`, which returns a summary's lines.
        A stage that takes `OBSERVATIONS` is also given their catalog. It may have `check(run, job)`, called
        before OUT is changed, and `require(catalog, job)`, called before new observations replace the old.
        In `run`, `check_ahead(run, job)` is called first with the whole job, to refuse what the stage's own
        steps would find only after hours of other work.
    tables
        The tables and files that users look for. The function returns the first `returned` of them.
    frames
        The settings that the function also takes as DataFrames.
    in_run
        Its settings as `run` offers them; None if it is no part of `run`. There a stage that takes anything
        but observations is given the run itself, and is left out if a stage that it `needs` was.
    follows
        The stages that `run` finishes first; None means all before it. Others may run beside it.
    lends
        Those of its settings that `run` gives to every stage.
    off_at_zero
        The setting with which `run` leaves the stage out.
    off_without
        The setting without which `run` leaves the stage out.
    on_request
        The switch without which `run` does not so much as mention the stage.
    quiet_in_run
        Whether `run` leaves all of its summary to the report.
    compares
        Whether the observations need controls and mutants.
    """

    name: str
    revision: int
    help: str = ""  # a stage without any has no command and no function
    takes: Input | None = None
    settings: Groups = ()
    tables: tuple[str, ...] = ()
    returned: int = 1
    frames: tuple[str, ...] = ()
    in_run: Groups | None = None
    needs: tuple[str, ...] = ()
    follows: tuple[str, ...] | None = None
    lends: Groups = ()
    off_at_zero: str | None = None
    off_without: str | None = None
    on_request: str | None = None
    quiet_in_run: bool = False
    compares: bool = True
    module: str = ""

    @property
    def groups(self) -> Groups:
        return (*self.settings, *(self.takes.reading if self.takes else ()))

    def load(self) -> ModuleType:
        return importlib.import_module(self.module or f"kompute_dask.stages.{self.name}.stage")
