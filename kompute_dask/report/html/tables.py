"""Merge the summaries, rows and mice into the data for the page's scripts, within the file's size limit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.analyses import ANALYSES
from kompute_dask.interpret.answers import Answer, merged
from kompute_dask.interpret.columns import is_one_of, only
from kompute_dask.interpret.criteria import FDR, has_sexes
from kompute_dask.report.html import viewer
from kompute_dask.report.html.indexes import indexes
from kompute_dask.report.html.packing import packed_table, packed_within, script_json
from kompute_dask.report.html.page_tables import PAGE_TABLES
from kompute_dask.report.html.results import DETAILS
from kompute_dask.report.html.selection import RowChoice
from kompute_dask.report.html.shelves import SHELVES
from kompute_dask.report.html.source import ReportSource
from kompute_dask.report.wording import p_text

# The results get what the other tables and the mice leave of this.
MOST_BYTES = 12_500_000
LEAST_MICE_BYTES, MOST_DETAILED = 3_500_000, 50_000
_BYTES_PER_ROW, _BYTES_PER_DETAILS = 30, 50
# A run with no more results, or no more genes, opens on its results.
SMALL_RESULTS, SMALL_GENES = 100, 3

MiceFiles = dict[str, dict[str, Any]]


class Findings(NamedTuple):
    """The counts that decide which sections the page has."""

    genes: int
    unnamed: int = 0
    results: int = 0
    tested: int = 0
    calls: int = 0
    called_genes: int = 0
    discoveries: int = 0
    underpowered: int = 0
    changes: int = 0
    has_verdicts: bool = False

    @property
    def is_small(self) -> bool:
        return self.results > 0 and (self.results <= SMALL_RESULTS or self.genes <= SMALL_GENES)


def plotted_rows(source: ReportSource, rows: Mapping[str, pa.Table]) -> pa.Table:
    """The results whose mice the file should have room for, the most wanted first."""
    detailed = rows["results"][:MOST_DETAILED]
    room = MOST_BYTES - _BYTES_PER_ROW * sum(map(len, rows.values())) - _BYTES_PER_DETAILS * len(detailed)
    places = viewer.affordable(source, detailed, max(room, LEAST_MICE_BYTES))
    return (
        detailed.select(["plot", "course", "colony_id", "zygosity"])
        .take(places)
        .append_column("row", [places])
    )


def share_of_mice(source: ReportSource, plotted: pa.Table, share: int, shares: int) -> MiceFiles:
    series = np.union1d(*(viewer.series_of(plotted[kind]) for kind in ("plot", "course")))
    return dict(viewer.mice_files(source, np.array_split(series, shares)[share].tolist(), plotted))


def page_data(
    source: ReportSource,
    choices: Mapping[str, RowChoice],
    rows: Mapping[str, pa.Table],
    plotted: pa.Table | None = None,
    mice: Sequence[MiceFiles] = (),
) -> tuple[dict[str, Any], Findings]:
    """Without `plotted`, the mice are left to a site's files."""
    tallies = {name: tally for choice in choices.values() for name, tally in choice.tallies.items()}
    lists = indexes(source, tallies, {name: choice.totals for name, choice in choices.items()})
    found, testing = _findings(tallies, lists.get("genes")), source.run.testing
    data: dict[str, Any] = {
        "alpha": p_text(testing.alpha),
        "fdr": FDR,
        "hasSexes": has_sexes(source.run),
        "minMice": testing.min_mice,
        "analyses": [ANALYSES[name][:3] for name in testing.analyses],
        "topDiseases": source.run.recorded("diseases", "settings").get("top_diseases"),
        "calls": found.calls,
        "changes": found.changes,
        "shelves": {name: shelf[:2] for name, shelf in SHELVES.items()},
        "tables": {name: packed_table(table) for name, table in lists.items()},
        "files": {},
    }
    for name in sorted(rows, key=lambda name: not PAGE_TABLES[name].most_bytes):
        table, own = PAGE_TABLES[name], rows[name]
        if name == "results" and plotted is not None:
            data["files"] = _within(
                plotted,
                mice,
                MOST_BYTES - len(script_json(data)) - _BYTES_PER_ROW * min(len(own), MOST_DETAILED),
            )
            own = _with_details(own, plotted, data["files"])
        if len(own):
            packed = packed_within(
                own, table.arranged, table.most_bytes or MOST_BYTES - len(script_json(data))
            )
            total = pc.sum(choices[name].totals["rows"]).as_py()
            data["tables"][name] = packed | {"total": total, "source": table.stored}
    return data, found


def _findings(tallies: Mapping[str, pa.Table], genes: pa.Table | None) -> Findings:
    if genes is None or "lines" not in tallies:
        return Findings(len(genes or ()))
    (total,) = merged([tallies["parameters"]], []).to_pylist()
    return Findings(
        genes=len(genes),
        unnamed=len(pc.unique(tallies["unnamed"]["colony_id"])),
        results=total["tested"] + total[Answer.NOT_TESTED],
        calls=total[Answer.CALL],
        called_genes=int(np.count_nonzero(genes["calls"])),
        changes=pc.sum(tallies["disputed"]["rows"]).as_py(),
        has_verdicts=total["tested"] > total["of_mice"],
        **{name: total[name] for name in ("tested", "discoveries", "underpowered")},
    )


def _within(plotted: pa.Table, mice: Sequence[MiceFiles], room: int) -> MiceFiles:
    """The files in order of first mention, as far as they fit: their sizes had only been estimated."""
    files = {name: content for share in mice for name, content in share.items()}
    names = [*pc.unique(plotted["plot"]).to_pylist(), *pc.unique(plotted["course"]).drop_null().to_pylist()]
    sizes = np.cumsum([len(script_json({name: files[name]})) for name in names if name in files])
    return {
        name: files[name] for name, size in zip(filter(files.get, names), sizes, strict=True) if size <= room
    }


def _with_details(rows: pa.Table, plotted: pa.Table, files: MiceFiles) -> pa.Table:
    """Blank the details of the weaker rows, and the names of files that lack a row's mice."""
    places = np.arange(len(rows))
    kept = dict.fromkeys(DETAILS if len(rows) > MOST_DETAILED else (), places < MOST_DETAILED)
    is_plotted = np.isin(places, plotted["row"])
    kept |= {kind: is_plotted & is_one_of(rows, kind, files) for kind in ("plot", "course")}
    return pa.table(
        {name: only(rows[name], kept[name]) if name in kept else rows[name] for name in rows.column_names}
    )
