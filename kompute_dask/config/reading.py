"""Settings for reading input files and selecting their rows."""

import codecs
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from kompute_dask.config.base import Settings

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class TableFormat(Settings):
    """What a text or Excel table may leave open."""

    separator: str | None = Field(
        default=None,
        description="Character between the fields of a text file, or 'tab'. Default: from the file.",
    )
    decimal: DecimalMark | None = Field(
        default=None,
        description="Decimal mark; the other mark then separates thousands. Default: from the file.",
    )
    encoding: str = Field(default="utf-8", description="Encoding of text files, such as cp1252 or utf-16.")
    sheet: str | None = Field(
        default=None, description="Sheets to read from a workbook. Default: all that hold the data."
    )
    missing_values: tuple[str, ...] = Field(
        default=(), description="Further spellings of a missing measurement, such as ND or -999."
    )

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _NAMED_SEPARATORS.get(separator.lower(), separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise ValueError("give one character, such as ';', or the word 'tab'")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("give an encoding that Python knows, such as utf-8, cp1252 or utf-16") from None
        return codecs.lookup(encoding).name


class ReadSettings(TableFormat):
    """How observations are read."""

    date_order: DateOrder | None = Field(
        default=None,
        description="Order of day, month and year in dates like 01/02/2024. Default: from the file.",
    )
    time_zone: str | None = Field(
        default=None,
        description="Take the day of a timestamp in this zone, such as Europe/London. Default: as written.",
    )
    column: tuple[str, ...] = Field(
        default=(),
        description="A column's role, as in weight=BW or genotype=Flox+Cre. ROLE= leaves a role unfilled.",
    )
    measurements: tuple[str, ...] = Field(
        default=(),
        description="Columns to analyse in a table with one row per mouse. Default: from the file.",
    )
    covariates: tuple[str, ...] = Field(
        default=(),
        description="Columns to adjust for, numeric or categorical, such as age, diet or operator.",
    )
    by: tuple[str, ...] = Field(
        default=(), description="Columns whose values are analysed apart, such as a diet or a maze's zone."
    )
    read_plan: str | None = Field(
        default=None, description="A TOML file with the roles of some columns, as --dry-run prints it."
    )
    fill_down: tuple[str, ...] = Field(
        default=(), description="Columns in which a blank cell means the same as the cell above."
    )
    real_values: tuple[str, ...] = Field(
        default=(), description="Numbers that look like codes for a missing value, but were measured."
    )
    control_genotype: tuple[str, ...] = Field(
        default=(), description="Genotype of the controls, where it is not a plain one such as WT or +/+."
    )
    bad_rows: Literal["stop", "set-aside"] = Field(
        default="stop", description="Stop at rows with a cell that cannot be read, or list them and go on."
    )
    method_map: str | None = Field(
        default=None,
        description="The IMPC's MethodMap.conf. Default: reference ranges for hearing thresholds only.",
    )
    exception_list: str | None = Field(
        default=None, description="The IMPC's ExceptionMap.list: parameters and procedures to leave out."
    )

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("give a zone such as Europe/London or America/Toronto") from None

    @field_validator("column")
    @classmethod
    def _role_and_header(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        whole: list[str] = []
        for pair in pairs:
            if "=" in pair:
                whole.append(pair)
            elif whole:  # the rest of a header that holds a comma
                whole[-1] += f", {pair}"
            else:
                raise ValueError(f"write {pair!r} as ROLE=HEADER, such as weight=BW")
        return tuple(whole)


class Selection(Settings):
    """The part of the input to use. Letter case does not matter."""

    centre: tuple[str, ...] = Field(default=(), description="Use only these phenotyping centres.")
    procedure: tuple[str, ...] = Field(
        default=(), description="Use only these procedures: ids (IMPC_DXA_001), groups (IMPC_DXA) or names."
    )
    parameter: tuple[str, ...] = Field(default=(), description="Use only these parameters: ids or names.")
    gene: tuple[str, ...] = Field(
        default=(),
        description="Use only the mutants of these genes (symbols or MGI ids), with all the controls.",
    )
