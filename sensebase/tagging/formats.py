"""Tagged text as rows, as CoNLL-U, and laid out for people to read. All of them stream."""

import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, get_args

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from sensebase.errors import InputError
from sensebase.messages import option, printable
from sensebase.output.exports import TEXT_WRITERS, write_file
from sensebase.progress import show_progress
from sensebase.schema.choices import TagFormat
from sensebase.schema.report import Report
from sensebase.store.files.destinations import checked_destination, replacing
from sensebase.tagging.conllu_output import conllu_blocks
from sensebase.tagging.inputs import Input
from sensebase.tagging.tagger import COLUMNS, STORED_COLUMNS, Tagged

_ENDINGS = {f".{name}": name for name in (*get_args(TagFormat)[1:], "parquet")}
_ENDINGS |= {".txt": "text", ".conllup": "conllu", ".cupt": "conllu"}
_ROWS_AT_ONCE = 256


class Output:
    """Where tags go: a table, a text stream, or a file, which is written whole or not at all.

    Attributes:
        format: the one that was given, or else the one that the file's ending names.
        labels: with `keep_labels`, each stored token's sense and confidence, or None for both.
    """

    def __init__(self, out: Any, format: str | None, *, with_text: bool, keep_labels: bool) -> None:
        format = None if format == "table" else format
        if format is not None and out is None:
            raise InputError(f"{option('format')} needs {option('out')}, a file or a text stream.")
        if isinstance(out, str | os.PathLike):
            out = checked_destination(out, () if format else _ENDINGS)
            format = format or _ENDINGS[out.suffix.lower()]
        self._out: Path | TextIO | None = out
        self.format, self._with_text, self._count = format or "text", with_text, 0
        self._keep_labels = keep_labels
        self.labels: dict[int, tuple[str | None, float | None]] = {}

    def write(self, tagged: Iterable[Tagged], given: Input) -> Report:
        """The report has the rows only if they went nowhere else."""
        out, tagged = self._out, self._counted(tagged)
        schema = STORED_COLUMNS if given.is_stored else COLUMNS
        schema = schema.append(pa.field("text", pa.string())) if self._with_text else schema
        rows = pa.RecordBatchReader.from_batches(schema, _batches(tagged, schema))

        def write_text(stream: TextIO, ending: str = "") -> None:
            if self.format == "conllu":
                stream.writelines(conllu_blocks(tagged, given.layouts, ending))
            elif self.format == "text":
                width = shutil.get_terminal_size().columns if stream.isatty() else None
                stream.writelines(_readable(tagged, width))
            else:
                TEXT_WRITERS[f".{self.format}"](rows, stream)

        if out is None:
            return Report(rows.read_all())
        if not isinstance(out, Path):
            write_text(out)
            return Report(schema.empty_table())
        if self.format == "parquet":
            write_file(rows, out)
        else:
            with replacing(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                write_text(file, out.suffix.lower())
        return Report(schema.empty_table(), (f"Wrote {self._count:,} tags to {out}.",))

    def _counted(self, tagged: Iterable[Tagged]) -> Iterator[Tagged]:
        # A bar would come between the lines that are printed.
        visible = self._out is None or isinstance(self._out, Path)
        with show_progress("Tagging", None, "words", visible=visible) as advance:
            for text, tags in tagged:
                advance(len(text.words))
                self._count += len(tags)
                if self._keep_labels:
                    heads = {tag.head: (tag.sense.name, tag.confidence) for tag in tags}
                    for place, token in enumerate(text.token_ids):
                        self.labels[token] = heads.get(place, (None, None))
                yield text, tags


def _batches(tagged: Iterable[Tagged], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    rows = (tag.row() for _, tags in tagged for tag in tags)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        yield pa.RecordBatch.from_pylist(batch, schema)


def _readable(tagged: Iterable[Tagged], width: int | None) -> Iterator[str]:
    """Each sentence, and under it a line for each tag, cut to the `width` of a terminal."""
    for text, tags in tagged:
        cells = [
            list(map(_one_line, (r["form"], r["sense"], f"{r['confidence']:.2f}", r.get("gloss"))))
            for r in (tag.row() for tag in tags)
        ]
        sizes = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(["", *map(set_cell_size, row, sizes)]).rstrip() for row in cells]
        if width:
            lines = [set_cell_size(x, width - 1) + "…" if cell_len(x) > width else x for x in lines]
        yield "\n".join([_one_line(text.text), *lines]) + "\n\n"


def _one_line(text: str | None) -> str:
    return printable(" ".join((text or "").split()))
