"""Settings of `diseases`."""

import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from kompute_dask.config.base import Settings


def as_paths(given: Any) -> list[Any]:
    """None, one path or several, as a list. A comma separates nothing, since a path may hold one."""
    items = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


Paths = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(as_paths)]


class KnowledgeSettings(Settings):
    knowledge: Paths = Field(
        default=[],
        exclude=True,
        description="Files or folders of ontologies, diseases and orthologues, as `fetch --knowledge` "
        "downloads them, and a table of term similarities if you have one.",
    )


class TermSettings(Settings):
    mp_terms: Paths = Field(
        default=[],
        exclude=True,
        description="The parameter-to-MP map for a run's calls. Default: the run's own, else the one among "
        "--knowledge.",
    )


class DiseaseSettings(Settings):
    top_diseases: int = Field(
        default=10,
        ge=0,
        le=1000,
        description="How many of its best diseases to keep for a model, beside the known ones of its gene.",
    )
