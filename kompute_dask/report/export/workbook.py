"""Write sheets as an Excel workbook, in which a text is never run or converted.

XlsxWriter makes the workbook with its headers and formats. Its loop over cells would take most of the time,
so Arrow writes the rows' XML a column at a time, and they take the place of a marked row.
"""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kompute_dask.report.export.sheets import Sheet

_NARROWEST, _WIDEST, _WIDEST_PROSE = 10, 40, 120
_LONGEST_TEXT = 32_767  # Excel's limit
_LONGEST_FORMATTED = 255  # a longer text shows as #### in the text format
_MARKED_ROW = re.compile(rb'<row r="\d+"[^>]*><c r="A\d+" s="(\d+)"><v>0</v></c></row>(?=</sheetData>)')
_NOT_IN_XML = "[\x00-\x08\x0b-\x1f\ufffe\uffff]"


def write_workbook(path: Path, sheets: Sequence[Sheet]) -> list[int]:
    """Returns the rows of each sheet. Rows go to disk as they are made."""
    from xlsxwriter import Workbook

    skeleton, bodies, counts = io.BytesIO(), {}, [sum(sheet.sizes()) for sheet in sheets]
    with Workbook(skeleton, {"in_memory": True}) as book:
        for number, (sheet, count) in enumerate(zip(sheets, counts, strict=True), 1):
            batches = sheet.batches()
            first = next(batches, None)
            _add_sheet(book, sheet, count, first)
            if first is not None:
                bodies[f"xl/worksheets/sheet{number}.xml"] = chain([first], batches)
    with (
        zipfile.ZipFile(skeleton) as parts,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as whole,
    ):
        for name in parts.namelist():
            with whole.open(name, "w") as part:
                part.writelines(
                    _filled(parts.read(name), bodies[name]) if name in bodies else [parts.read(name)]
                )
    return counts


def _add_sheet(book: Any, sheet: Sheet, rows: int, first: pa.Table | None) -> None:
    page, widest = book.add_worksheet(sheet.name), _WIDEST if sheet.meaning else _WIDEST_PROSE
    page.write_row(0, 0, [column.name for column in sheet.columns], book.add_format({"bold": True}))
    for at, column in enumerate(sheet.columns):
        width = max(len(column.name) + 4, _NARROWEST)
        if first is not None and pa.types.is_string(column.type):
            width = min(max((pc.max(pc.utf8_length(first[at])).as_py() or 0) + 2, width), widest)
        page.set_column(at, at, width)
    if rows:  # The text format keeps a cell text even once someone has edited it.
        page.write_number(rows, 0, 0, book.add_format({"num_format": "@"}))
    page.freeze_panes(1, 1)
    page.autofilter(0, 0, rows, len(sheet.columns) - 1)


def _filled(sheet_xml: bytes, batches: Iterator[pa.Table]) -> Iterator[Any]:
    before, text_style, after = _MARKED_ROW.split(sheet_xml)
    yield before
    for batch in batches:
        cells = (_cells(column.combine_chunks(), text_style.decode()) for column in batch.columns)
        rows = pc.binary_join_element_wise(
            "<row>", *cells, "</row>", "", null_handling="replace", null_replacement="<c/>"
        )
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "")[0].as_buffer()
    yield after


def _cells(values: pa.Array, text_style: str) -> pa.Array:
    """Each value's XML, or null for an empty cell."""
    if pa.types.is_string(values.type):
        coded = values.dictionary_encode()
        return _text_cells(coded.dictionary, text_style).take(coded.indices)
    if pa.types.is_boolean(values.type):
        return pc.if_else(values, '<c t="b"><v>1</v></c>', '<c t="b"><v>0</v></c>')
    texts = values.cast(pa.string())
    cells, is_finite = pc.binary_join_element_wise("<c><v>", texts, "</v></c>", ""), pc.is_finite(values)
    if pc.all(is_finite, min_count=0).as_py():
        return cells
    return pc.if_else(is_finite, cells, _text_cells(pc.if_else(pc.is_nan(values), None, texts), "0"))


def _text_cells(texts: pa.Array, text_style: str) -> pa.Array:
    style = pc.if_else(pc.greater(pc.utf8_length(texts), _LONGEST_FORMATTED), "0", text_style)
    texts = pc.if_else(pc.equal(texts, ""), None, pc.utf8_slice_codeunits(texts, 0, _LONGEST_TEXT))
    # A workbook writes a control character as _x001B_, so a text of that form needs an escape itself.
    texts = pc.replace_substring_regex(texts, "_x[0-9A-Fa-f]{4}_", r"_x005F\0")
    odd = texts.filter(pc.match_substring_regex(texts, _NOT_IN_XML)).to_pylist()
    escapes = {character: f"_x{ord(character):04X}_" for character in re.findall(_NOT_IN_XML, "".join(odd))}
    for character, escape in ({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | escapes).items():
        texts = pc.replace_substring(texts, character, escape)
    opening = '" t="inlineStr"><is><t xml:space="preserve">'
    return pc.binary_join_element_wise('<c s="', style, opening, texts, "</t></is></c>", "")
