"""Build click commands and their options from groups of settings."""

import typing
from collections.abc import Callable, Mapping
from typing import Any

import click
from pydantic.fields import FieldInfo

from kompute_dask.cli.messages import Messages
from kompute_dask.config.job import Job, option_name, plain_type, read_job_file, takes_several
from kompute_dask.config.reading import ReadSettings, Selection
from kompute_dask.config.run import RunSettings
from kompute_dask.errors import InputError
from kompute_dask.stages import registry
from kompute_dask.stages.definition import Groups, Input

_SECTIONS = {
    **dict.fromkeys([*ReadSettings.model_fields, *Selection.model_fields], "Reading the input"),
    **dict.fromkeys(RunSettings.model_fields.keys() - {"out"}, "Running"),
}
_PATHS = "PATH..."


class _SectionedCommand(click.Command):
    """Lists the options that most commands share apart from a command's own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An option for paths takes all that follow it, as a shell's glob gives them."""
        greedy = {flag for param in self.params if param.metavar == _PATHS for flag in param.opts}
        spelt_out: list[str] = []
        taking = None
        for argument in args:
            if argument.startswith("-"):
                taking = next(iter(greedy & {argument.partition("=")[0]}), None)
            elif taking and spelt_out[-1] != taking:
                spelt_out.append(taking)
            spelt_out.append(argument)
        return super().parse_args(ctx, spelt_out)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                sections.setdefault(_SECTIONS.get(param.name or "", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def job_command(
    name: str, about: str, groups: Groups, takes: Input | None, function: Callable[[Job], None]
) -> click.Command:
    """A command with an option for each field of `groups` and of `RunSettings`, all checked first."""
    groups = (*groups, RunSettings)
    fields = {"out": RunSettings.model_fields["out"]}
    for group in groups:
        fields |= {key: spec for key, spec in group.model_fields.items() if key not in fields}

    def invoke(config: str | None, sources: tuple[str, ...] = (), **options: Any) -> None:
        file_inputs, file_values = _read_job_file(config, fields) if config else ([], {})
        given = {key: value for key, value in options.items() if value not in (None, ())}
        inputs = list(sources) or file_inputs
        if takes and takes.is_default_out and inputs and "out" not in file_values:
            given.setdefault("out", inputs[0])
        job = Job(inputs, given, config, file_values)
        if takes and takes.is_required and not job.inputs:
            raise InputError(
                f"{takes.label} is needed: name it straight after `{name}`, or as `inputs` in a job file."
            )
        for group in groups:
            job.settings(group)
        messages = click.get_current_context().ensure_object(Messages)
        messages.as_json = job.settings(RunSettings).progress == "json"
        function(job)

    params: list[click.Parameter] = [
        click.Option(["--config"], metavar="JOB.toml", help="A job file; options override it."),
        *(setting_option(key, spec) for key, spec in fields.items()),
    ]
    if takes:
        params.append(click.Argument(["sources"], nargs=-1, metavar=f"{takes.label}..."))
    return _SectionedCommand(name, callback=invoke, params=params, help=about)


def _read_job_file(path: str, own: Mapping[str, FieldInfo]) -> tuple[list[str], dict[str, Any]]:
    """One job file can serve several commands, so it may hold the settings of any of them.

    A name that is a switch in one command and has a value in another goes to the command that it fits.
    """
    of_stages = (group for stage in registry.STAGES.values() for group in stage.groups)
    groups: Groups = (RunSettings, *of_stages, *registry.run_groups())
    specs = [item for group in groups for item in group.model_fields.items()]
    switches, others = ({name for name, spec in specs if _is_switch(spec) is kind} for kind in (True, False))
    inputs, values = read_job_file(path, switches | others)
    for name in values.keys() & switches & others:
        if isinstance(values[name], bool) != (name in own and _is_switch(own[name])):
            del values[name]
    return inputs, values


def _is_switch(spec: FieldInfo) -> bool:
    return plain_type(spec.annotation) is bool


def setting_option(name: str, spec: FieldInfo) -> click.Option:
    """An option that is None unless given. Its text is left for the settings to convert and check."""
    flag = option_name(name)
    default = spec.get_default(call_default_factory=True)
    description = spec.description or ""
    if _is_switch(spec):
        return click.Option([f"{flag}/--no-{flag[2:]}", name], default=None, help=description)
    if typing.get_origin(spec.annotation) is list:
        return click.Option([flag, name], multiple=True, metavar=_PATHS, help=description)
    if not spec.is_required() and default not in (None, (), {}, ""):
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        description += f"  [default: {shown}]"
    several = takes_several(spec.annotation)
    return click.Option([flag, name], multiple=several, metavar=_metavar(spec.annotation), help=description)


def _metavar(annotation: Any) -> str:
    kind = plain_type(annotation)
    if takes_several(kind):
        return f"{_metavar(typing.get_args(kind)[0])},..."
    if typing.get_origin(kind) is typing.Literal:
        return "|".join(map(str, typing.get_args(kind)))
    return {int: "N", float: "NUMBER"}.get(kind, "TEXT")
