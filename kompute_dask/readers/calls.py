"""Read phenotype calls from the IMPC's assertions file, or from any table of genes and MP terms."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from kompute_dask.errors import InputError
from kompute_dask.readers.observations.words import read_zygosity
from kompute_dask.readers.published import published_columns, read_published
from kompute_dask.readers.tables import Table, name_key
from kompute_dask.storage.schemas.series import GENE_NAMES

COLUMNS = (*GENE_NAMES, "zygosity", "life_stage_name", "life_stage_acc", "mp_term_id", "significant")
HEADER_NAMES = (*COLUMNS, "marker_symbol", "marker_accession_id")
_TERM = re.compile(r"\bMP[:_](\w+)", re.IGNORECASE)
_LIFE_STAGES = {
    **{f"IMPCLS:000{number}": "Embryo" for number in (1, 2, 3, 4)},
    **{"IMPCLS:0005": "Early adult", "IMPCLS:0006": "Middle aged adult", "IMPCLS:0007": "Late adult"},
}
_ASSERTIONS = "https://ftp.ebi.ac.uk/pub/databases/impc/all-data-releases/latest/results/"


def wanted_columns(names: Iterable[str]) -> list[str]:
    """Those of a table's columns that `read_calls` reads."""
    wanted = set(map(name_key, HEADER_NAMES))
    return [name for name in names if name_key(str(name)) in wanted]


def require_calls(table: Table) -> None:
    found = published_columns(table, COLUMNS)
    if lacking := [name for name in ("gene_symbol", "mp_term_id") if name not in found]:
        raise InputError(
            f"{table.name} has no column {' or '.join(lacking)}, so it holds no calls. Give the --out of "
            f"`analyse` or `run`, or genotype-phenotype-assertions-ALL.csv.gz from {_ASSERTIONS}."
        )


def read_calls(table: Table) -> Iterator[tuple[dict[str, str | None], list[str], int]]:
    """Yield each distinct row's line, its MP terms (there may be none), and how often the row occurs."""
    require_calls(table)
    zygosity = cache(read_zygosity)
    for rows in read_published(table, COLUMNS):
        texts = (column.to_pylist() for column in rows.columns)
        for cells, times in Counter(zip(*texts, strict=True)).items():
            row = dict.fromkeys(COLUMNS) | dict(zip(rows.column_names, cells, strict=True))
            listed, is_call = row.pop("mp_term_id") or "", row.pop("significant") is not False
            by_accession = _LIFE_STAGES.get(row.pop("life_stage_acc") or "")
            row["life_stage_name"] = row["life_stage_name"] or by_accession
            row["zygosity"] = row["zygosity"] and zygosity(row["zygosity"])
            yield row, [f"MP:{number}" for number in _TERM.findall(listed) if is_call], times
