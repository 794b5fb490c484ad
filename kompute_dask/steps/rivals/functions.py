"""Find the functions that `--test` and `--window` name, and pack them to be sent to workers."""

import importlib
import pickle
import pkgutil
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from kompute_dask.analyses import ANALYSES
from kompute_dask.config.job import Job
from kompute_dask.config.studies import RivalSettings
from kompute_dask.engine import ActiveRun
from kompute_dask.errors import InputError
from kompute_dask.steps.rivals.fingerprint import fingerprint, is_own_file
from kompute_dask.storage.credentials import redact

LONGEST_NAME = 40
SECONDS = 1e-3  # a guess at one call, for planning
_READY = {"test": "welch or wilcoxon", "window": "hard:DAYS, soft:stable or soft:paper"}
# The user's modules that the last MODULE:FUNCTION brought in.
_last_imported: set[str] = set()


class Rival(NamedTuple):
    name: str
    is_window: bool
    digest: str
    pickled: bytes

    def load(self) -> Callable[..., Any]:
        try:
            return pickle.loads(self.pickled)
        except Exception as error:
            raise InputError(
                f"`{self.name}` cannot be imported on {socket.gethostname()} ({_cause(error)}). "
                "Install what it imports on every worker."
            ) from None


def rivals_of(job: Job) -> list[Rival]:
    """The job's rivals, in order of name."""
    rivals: dict[str, Rival] = {}
    for kind, given in job.settings(RivalSettings):
        for name, function in _named(kind, given):
            if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= LONGEST_NAME):
                raise InputError(f"--{kind}: a name is text of 1 to {LONGEST_NAME} characters, not {name!r}.")
            if name in rivals or name in ANALYSES:
                raise InputError(
                    f"--{kind}: two analyses are named `{name}`. Name it as NAME=MODULE:FUNCTION, or in "
                    f"Python as {kind}={{NAME: function}}."
                )
            rivals[name] = _packed(name, kind, function)
    return sorted(rivals.values())


def identity_of(rivals: Sequence[Rival]) -> dict[str, str]:
    return {rival.name: f"{'window' if rival.is_window else 'test'} code {rival.digest}" for rival in rivals}


def check_rivals(run: ActiveRun, job: Job) -> None:
    """Refuse, before any work, a function that cannot be found here or loaded on some worker."""
    if (rivals := rivals_of(job)) and not run.settings.dry_run:
        for worker, error in run.executor.failures_on_workers(partial(_load_all, rivals)).items():
            raise InputError(f"The worker at {worker}: {error}")


def _load_all(rivals: Sequence[Rival]) -> None:
    for rival in rivals:
        rival.load()


def _named(kind: str, given: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
    for item in given:
        if isinstance(item, Mapping):
            pairs = list(item.items())
        elif isinstance(item, str):
            name, _, text = item.rpartition("=")
            pairs = [(name or (text if _ready(kind, text) else text.rpartition(":")[2] or text), text)]
        else:
            pairs = [(getattr(item, "__name__", kind).strip("<>"), item)]
        for name, source in pairs:
            function = (
                (_ready(kind, source) or _imported(kind, source)) if isinstance(source, str) else source
            )
            if not callable(function):
                raise InputError(f"--{kind}: `{name}` is not a function.")
            yield name, function


def _ready(kind: str, text: str) -> Callable[..., Any] | None:
    from kompute_dask.stats.soft_window.rules import RULES
    from kompute_dask.steps.rivals import ready

    family, _, option = text.partition(":")
    if kind == "test":
        return {"welch": ready.welch, "wilcoxon": ready.wilcoxon}.get(text)
    if family == "hard" and option.isdecimal():
        return partial(ready.hard_window, days=int(option))
    return {f"soft:{rule}": partial(ready.searched_window, rule=rule) for rule in RULES}.get(text)


def _imported(kind: str, text: str) -> Any:
    """The module is a file ending in .py, or a name that is looked for first in the working folder."""
    module, _, name = text.rpartition(":")
    if not (module and name.replace(".", "_").isidentifier()):
        raise InputError(f"--{kind} cannot be {text!r}: give MODULE:FUNCTION, {_READY[kind]}.")
    folder, file = Path.cwd(), None
    if module.endswith(".py"):
        file = Path(module).expanduser().absolute()
        folder, module = file.parent, file.stem
    # Python keeps one module of a name, which would stand in for an edited file or another of that name.
    while _last_imported:
        sys.modules.pop(_last_imported.pop(), None)
    known = set(sys.modules)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        if file and not file.samefile(found := importlib.import_module(module).__file__ or ""):
            raise ImportError(f"`{module}` is already the name of {found}; rename your file")
        return pkgutil.resolve_name(f"{module}:{name}")
    except (Exception, SystemExit) as error:
        raise InputError(
            f"--{kind} {text} cannot be imported ({_cause(error)}). Modules are looked for in {folder}, "
            f"and then among the installed ones. The ready {kind}s are {_READY[kind]}."
        ) from None
    finally:
        for new in sys.modules.keys() - known:
            if (
                is_own_file(source := getattr(sys.modules[new], "__file__", ""))
                and folder in Path(source).parents
            ):
                _last_imported.add(new)
        # The function may import its neighbours later, but they must not hide a library's modules.
        sys.path.remove(str(folder))
        sys.path += [str(folder)] * (str(folder) not in sys.path)


def _packed(name: str, kind: str, function: Callable[..., Any]) -> Rival:
    """The user's own modules travel with the function, so a worker needs no copy and runs no stale one."""
    sent = []
    try:
        digest, own_modules = fingerprint(function)
        already = cloudpickle.list_registry_pickle_by_value()
        sent = [module for module in own_modules if module.__name__ not in already]
        for module in sent:
            cloudpickle.register_pickle_by_value(module)
        return Rival(name, kind == "window", digest, cloudpickle.dumps(function))
    except Exception as error:
        raise InputError(
            f"--{kind}: `{name}` uses something that cannot be sent to a worker ({_cause(error)}). "
            "Make that inside the function."
        ) from None
    finally:
        for module in sent:
            cloudpickle.unregister_pickle_by_value(module)


def _cause(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {error}")
