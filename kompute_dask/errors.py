"""Failures that users can act on. The command prints them as one message, without a traceback."""


class InputError(ValueError):
    """Bad input or settings (exit status 2). The message names the file, the place and the fix."""


class NothingToDo(InputError):
    """The input is sound but too thin for this stage, which a run of all stages passes over."""


class RunError(RuntimeError):
    """A run that could not finish (exit status 1). The message says what is missing."""


class StoreRefusal(PermissionError):
    """A request that an object store will not serve. The message has the store's own error code."""


class DryRun(Exception):
    """Ends a dry run (exit status 0). The message is the plan."""
