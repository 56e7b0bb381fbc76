"""Tagged text as rows, as CoNLL-U, and laid out for people to read. All of them stream."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO, cast, get_args

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from sensebase.errors import InputError
from sensebase.messages import option, printable
from sensebase.output.exports import TEXT_WRITERS, write_file
from sensebase.schema.choices import TagFormat
from sensebase.store.files.destinations import checked_destination, replacing
from sensebase.tagging.conllu_output import conllu_blocks, shared_columns
from sensebase.tagging.tagger import COLUMNS, STORED_COLUMNS, Origin, Tag, Tagged, Text

_FORMATS = get_args(TagFormat)
_ENDINGS = {f".{name}": name for name in (*_FORMATS[1:], "parquet")}
_ENDINGS |= {".txt": "text", ".conllup": "conllu", ".cupt": "conllu"}
_CUPT_COLUMNS = "ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC PARSEME:MWE".split()  # noqa: SIM905
_ROWS_AT_ONCE = 256


class Output(NamedTuple):
    """How tags are written.

    Attributes:
        stored: whether the text is a stored corpus, whose rows have a `token_id`.
        layouts: the CoNLL-U columns that each input has.
    """

    format: str
    stored: bool
    with_text: bool
    layouts: Sequence[Sequence[str]] = ()


def checked_output(out: Any, format: str | None) -> tuple[Path | TextIO | None, str]:
    """A file's ending names its format, unless one is given."""
    if format not in (None, "table") and out is None:
        raise InputError(f"{option('format')} needs {option('out')}, a file or a text stream.")
    if not isinstance(out, str | os.PathLike):
        return out, format or "text"
    if format is not None and format in _FORMATS:
        return checked_destination(out), format
    path = checked_destination(out, _ENDINGS)
    return path, _ENDINGS[path.suffix.lower()]


def write_tags(tagged: Iterable[Tagged], out: Path | TextIO, output: Output) -> int:
    """Returns how many there were. A file is written whole or not at all."""
    if not isinstance(out, Path):
        return _write(tagged, out, output)
    if output.format == "parquet":
        return write_file(tag_rows(tagged, output), out)
    with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        return _write(tagged, stream, output, out.suffix.lower())


def _write(tagged: Iterable[Tagged], out: TextIO, output: Output, ending: str = "") -> int:
    count = 0

    def counted() -> Iterator[Tagged]:
        nonlocal count
        for text, tags in tagged:
            count += len(tags)
            yield text, tags

    if output.format == "conllu":
        layouts = [_CUPT_COLUMNS, *output.layouts] if ending == ".cupt" else output.layouts
        declare = ending in (".conllup", ".cupt")
        blocks = conllu_blocks(counted(), shared_columns(layouts), declare=declare)
    elif output.format == "text":
        blocks = _readable(counted(), shutil.get_terminal_size().columns if out.isatty() else None)
    else:
        TEXT_WRITERS[f".{output.format}"](tag_rows(counted(), output), out)
        return count
    for block in blocks:
        out.write("".join(f"{line}\n" for line in block) + "\n")
    return count


def tag_rows(tagged: Iterable[Tagged], output: Output) -> pa.RecordBatchReader:
    schema = STORED_COLUMNS if output.stored else COLUMNS
    schema = schema.append(pa.field("text", pa.string())) if output.with_text else schema

    def batches() -> Iterator[pa.RecordBatch]:
        rows: list[dict[str, object]] = []
        for text, tags in tagged:
            rows += (_row(text, tag) for tag in tags)
            if len(rows) >= _ROWS_AT_ONCE:
                yield pa.RecordBatch.from_pylist(rows, schema)
                rows = []
        if rows:
            yield pa.RecordBatch.from_pylist(rows, schema)

    return pa.RecordBatchReader.from_batches(schema, batches())


def _row(text: Text, tag: Tag) -> dict[str, Any]:
    origin, entry = cast("Origin", text.origin), tag.sense.entry
    start, end = origin.given_span(text.words[tag.first].start, text.words[tag.last].end)
    return {
        "sentence": origin.number,
        "char_start": start,
        "char_end": end,
        "form": origin.given[start:end],
        "lemma": tag.sense.headword,
        "pos": tag.sense.pos,
        "sense": tag.sense.name,
        "confidence": tag.confidence,
        "gloss": entry and entry.gloss,
        "synset": entry and entry.synset,
        "supersense": entry and entry.category,
        "token_id": text.token_ids[tag.head] if text.token_ids else None,
        "text": origin.given,
    }


def _readable(tagged: Iterable[Tagged], width: int | None) -> Iterator[list[str]]:
    """Each sentence, and under it a line for each tag, cut to the `width` of a terminal."""
    for text, tags in tagged:
        rows = [_row(text, tag) for tag in tags]
        cells = [
            [_one_line(row["form"]), _one_line(row["sense"]), f"{row['confidence']:.2f}"]
            for row in rows
        ]
        sizes = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        lines = [_one_line(text.text)]
        for first_cells, row in zip(cells, rows, strict=True):
            padded = map(set_cell_size, first_cells, sizes)
            line = "  ".join(["", *padded, _one_line(row["gloss"] or "")])
            is_cut = width is not None and cell_len(line) > width
            lines.append(
                set_cell_size(line, width - 1) + "…" if width and is_cut else line.rstrip()
            )
        yield lines


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))
