"""Build the two sheets that explain an export: its columns, and how the run was made."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from kompute_dask.report.export.sheets import Choice, Sheet
from kompute_dask.report.verdict import verdict_on
from kompute_dask.storage.credentials import redact
from kompute_dask.storage.schemas.results import FALSE_POSITIVES, RESULTS, TEXT
from kompute_dask.storage.schemas.schema import Column
from kompute_dask.storage.stored_run import StoredRun


def explaining_sheets(run: StoredRun, choice: Choice, sheets: Sequence[Sheet]) -> list[Sheet]:
    columns = [(sheet.name, column.name, column.meaning) for sheet in sheets for column in sheet.columns]
    about = [*((f"Sheet {sheet.name}", sheet.meaning) for sheet in sheets), *_making(run, choice)]
    return [
        _of_texts("columns", ("sheet", "column", "meaning"), columns),
        _of_texts("about", ("topic", "text"), about),
    ]


def _making(run: StoredRun, choice: Choice) -> Iterator[tuple[str, str]]:
    versions = sorted({step["version"] for step in run.stages.values()})
    yield "Made by", f"kompute-dask {', '.join(versions)}"
    if choice.genes:
        names = ", ".join(gene.name for gene in choice.genes)
        yield "Genes", f"Only {names}. The q-values are those of the whole run."
    if run.has(RESULTS.name):
        yield (
            "A call",
            f"A result with p_value < {run.testing.alpha:g}, or a lethal, subviable or infertile line.",
        )
        yield (
            "No call",
            "Where status is ok, nothing was shown. With any other status, no test could be made.",
        )
        yield "Analyses", f"{', '.join(run.testing.analyses)}; p_value is from the last."
    if run.has(RESULTS.name) or run.has(FALSE_POSITIVES.name):
        verdict = verdict_on(run)
        yield "Can the p-values be trusted?", " ".join([verdict.headline, *verdict.reasons])
    notes = run.recorded("ingest", "notes")
    yield from (("Input", redact(line)) for line in notes.get("reading", ()))
    yield from (("Warning", redact(line)) for line in notes.get("warnings", ()))


def _of_texts(name: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Sheet:
    table = pa.table(
        [[text.replace("`", "") for text in column] for column in zip(*rows, strict=True)], list(headings)
    )
    columns = [Column(heading, TEXT, "") for heading in headings]
    return Sheet(name, "", columns, lambda: iter([table]), lambda: iter([len(table)]))
