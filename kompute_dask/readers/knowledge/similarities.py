"""Stream a table of similarities between HP and MP terms, which may have 90 million rows."""

import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kompute_dask.readers.knowledge.files import KnowledgeFile
from kompute_dask.readers.knowledge.formats import FileFormat, term_id
from kompute_dask.readers.tables import cells

_BLOCK_BYTES = 1 << 23
_SIDES = ("first", "second")


class Pairs(NamedTuple):
    """Some rows of the table, in its order. Those that do not pair an HP and an MP term are only counted."""

    hp: pa.DictionaryArray
    mp: pa.DictionaryArray
    jaccard: np.ndarray
    information: np.ndarray
    names: dict[str, str]  # of terms that no earlier rows named
    other_rows: int


def read_similarities(file: KnowledgeFile) -> Iterator[Pairs]:
    assert file.format
    spellings: dict[str, str | None] = {}
    has_pairs = False
    with file.content() as stream:
        try:
            for batch in _batches(stream, file.format):
                pairs = _pairs(batch, spellings)
                if ((pairs.jaccard < 0) | (pairs.jaccard > 1) | np.isinf(pairs.information)).any():
                    raise file.refusal(
                        "has a Jaccard index outside 0 to 1, or an infinite information content"
                    )
                has_pairs |= len(pairs.hp) > 0
                yield pairs
        except pa.ArrowInvalid as error:
            cause = re.sub(r"Row #[0-9]+: ", "", str(error))[:200]
            raise file.refusal(f"is damaged or cut short ({cause})") from None
    if not has_pairs:
        raise file.refusal("pairs no HP term with an MP term")


def _batches(stream: IO[bytes], file_format: FileFormat) -> Iterator[pa.RecordBatch]:
    """Parse a block at a time. Arrow's stream reads ahead in a thread, which can abort after an error."""
    options, rest = _options(file_format), b""
    for _ in range(file_format.skipped_lines):
        stream.readline()
    while block := rest + (more := stream.read(_BLOCK_BYTES)):
        end = block.rfind(b"\n") + 1 or len(block) if more else len(block)
        lines, rest = block[:end], block[end:]
        if not lines.isspace():
            yield from pyarrow.csv.read_csv(pa.BufferReader(lines), **options).to_batches()


def _options(file_format: FileFormat) -> dict[str, object]:
    names = {place: name for name, place in file_format.columns.items() if name != "row"}
    types = dict.fromkeys(_SIDES, cells.LABEL) | dict.fromkeys(("jaccard", "ic"), pa.float64())
    return {
        "read_options": pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=2 * _BLOCK_BYTES,
            column_names=[names.get(place, str(place)) for place in range(file_format.width)],
        ),
        "parse_options": pyarrow.csv.ParseOptions(
            delimiter=file_format.separator,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        "convert_options": pyarrow.csv.ConvertOptions(
            include_columns=list(names.values()),
            column_types=dict.fromkeys(names.values(), pa.binary()) | types,
            null_values=[*cells.MISSING, "None"],
        ),
    }


def _pairs(batch: pa.RecordBatch, spellings: dict[str, str | None]) -> Pairs:
    """Pick a batch's pairs of an HP and an MP term. `spellings` caches the id of each text met so far."""
    names, terms = {}, []
    for side in _SIDES:
        texts = batch[side].dictionary.to_pylist()
        if new := [code for code, text in enumerate(texts) if text not in spellings]:
            spellings.update({texts[code]: term_id(texts[code]) for code in new})
            if f"{side}_name" in batch.column_names:
                rows = np.unique(cells.codes(batch[side]), return_index=True)[1][new]
                for code, name in zip(new, batch[f"{side}_name"].take(rows).to_pylist(), strict=True):
                    if (term := spellings[texts[code]]) and name not in (b"", b"None"):
                        names[term] = name.decode(errors="replace")
        terms.append(cells.renamed(batch[side], pa.array([spellings[text] for text in texts], pa.string())))
    first, second = terms
    hp, mp = (_of_ontology(prefix, first, second) for prefix in ("HP:", "MP:"))
    jaccard, information = (batch[name].to_numpy(zero_copy_only=False) for name in ("jaccard", "ic"))
    kept = cells.present(hp) & cells.present(mp) & ~np.isnan(jaccard + information)
    return Pairs(hp.filter(kept), mp.filter(kept), jaccard[kept], information[kept], names, (~kept).sum())


def _of_ontology(prefix: str, first: pa.DictionaryArray, second: pa.DictionaryArray) -> pa.DictionaryArray:
    """Each row's term of one ontology, on whichever side it stands."""

    def own(column: pa.DictionaryArray) -> pa.DictionaryArray:
        ids = column.dictionary
        return cells.renamed(column, pc.if_else(pc.starts_with(ids, prefix), ids, None))

    return cells.first_present(own(first), own(second))
