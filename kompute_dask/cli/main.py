"""Run the `kompute-dask` command, and turn failures into messages and exit statuses."""

import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from types import FrameType

import click

from kompute_dask.cli import viewing
from kompute_dask.cli.messages import Messages
from kompute_dask.cli.stages import stage_commands
from kompute_dask.config.shell import shell_words
from kompute_dask.errors import DryRun, InputError, RunError, StoreRefusal
from kompute_dask.readers.observations.doubts import OpenQuestion
from kompute_dask.report.commands import PROGRAM
from kompute_dask.storage.credentials import redact
from kompute_dask.version import __version__

# Searching the libraries' objects for garbage, on import and at exit, would take a fifth of a small job.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def commands() -> click.Group:
    @click.group(
        commands=[*stage_commands(), *viewing.COMMANDS],
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    @click.version_option(__version__, prog_name=PROGRAM)
    @click.option("--debug", is_flag=True, help="Show the traceback of a failure.")
    def group(debug: bool) -> None:
        """Reanalyse an IMPC release on Dask: soft windowing, calibrated p-values and imputed Z-scores."""

    return group


def _how_to_resume(arguments: Sequence[str], program: Sequence[str]) -> str:
    shown = [redact(argument) for argument in arguments]
    blanked = " (with your credentials in place of ***)" if shown != list(arguments) else ""
    return f"Finished work is kept. To resume{blanked}:\n  {shell_words([*program, *shown])}"


def execute(arguments: Sequence[str], program: Sequence[str] = (PROGRAM,)) -> int:
    """Run one command line and return its exit status. `program` is what was typed before the arguments."""
    messages = Messages()
    try:
        with messages.listening(), commands().make_context(PROGRAM, list(arguments), obj=messages) as context:
            context.command.invoke(context)
    except click.exceptions.Exit as leaving:
        return leaving.exit_code
    except click.ClickException as error:
        usage = io.StringIO()
        error.show(usage)
        messages.say(usage.getvalue().rstrip())
        return error.exit_code
    except BrokenPipeError:  # as in `kompute-dask show ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except DryRun as plan:
        click.echo(redact(str(plan)))
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in arguments:
            messages.say("".join(traceback.format_exception(error)))
        messages.say(_explain(error, arguments, program))
        return 2 if isinstance(error, InputError) and not _was_interrupted(error) else 1
    return 0


def _was_interrupted(error: BaseException | None) -> bool:
    """Whether an interrupt caused this error, directly or through a library that failed in its turn."""
    return error is not None and (isinstance(error, KeyboardInterrupt) or _was_interrupted(error.__context__))


def _explain(error: BaseException, arguments: Sequence[str], program: Sequence[str]) -> str:
    if _was_interrupted(error):
        return f"Stopped. {_how_to_resume(arguments, program)}"
    if isinstance(error, OpenQuestion) and error.arguments:
        lead = "If the first answer to each is right" if error.is_enough else "Correct the file. Then"
        command = shell_words([*program, *map(redact, arguments), *error.arguments])
        return f"Error: {error}\n{lead}, run:\n  {command}"
    if isinstance(error, InputError):
        return f"Error: {error}"
    if isinstance(error, RunError | StoreRefusal):
        return f"Error: {error}\n{_how_to_resume(arguments, program)}"
    return f"Error: {type(error).__name__}: {error}\nFor the traceback, put --debug after `{PROGRAM}`."


def _stop(number: int, frame: FrameType | None) -> None:
    # A second signal ends the process at once, which loses nothing either.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise KeyboardInterrupt


def main(program: Sequence[str] = (PROGRAM,)) -> None:
    signal.signal(signal.SIGINT, _stop)
    signal.signal(signal.SIGTERM, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack some letter of a name.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = execute(sys.argv[1:], program)
    gc.freeze()
    sys.exit(status)
