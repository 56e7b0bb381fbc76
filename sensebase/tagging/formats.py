"""Tagged text as rows, as CoNLL-U, and laid out for people to read. All of them stream."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby, islice
from pathlib import Path
from typing import Any, TextIO, get_args

import pyarrow as pa
from rich.cells import cell_len, set_cell_size

from sensebase.errors import InputError
from sensebase.ingest.readers.conllu import COLUMNS, is_comment
from sensebase.ingest.records import Sentence
from sensebase.messages import option, printable
from sensebase.output.exports import TEXT_WRITERS, write_file
from sensebase.progress import show_progress
from sensebase.schema.choices import TagFormat
from sensebase.schema.report import Report
from sensebase.store.files.destinations import checked_destination, replacing
from sensebase.tagging import tagger
from sensebase.tagging.inputs import Input
from sensebase.tagging.tagger import Tag, Tagged
from sensebase.tagging.texts import Text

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
        schema = tagger.STORED_COLUMNS if given.is_stored else tagger.COLUMNS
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


# A comment, or a word's cells by column name.
_Line = str | dict[str, str]

_SENSE_FEATURES = ("Sense", "SenseConfidence", "SenseLemma", "SenseWords")
# As Universal Dependencies writes them in MISC.
_ESCAPES = str.maketrans(
    {"\\": r"\\", "|": r"\p", " ": r"\s", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
)


def conllu_blocks(
    tagged: Iterable[Tagged], layouts: Sequence[Sequence[str]], ending: str
) -> Iterator[str]:
    """Each sentence of a file with this `ending`. It has the columns of all the `layouts`.

    A tag goes in the MISC column of its head word.
    """
    layouts = [(*COLUMNS, "PARSEME:MWE"), *layouts] if ending == ".cupt" else layouts
    distinct = list(dict.fromkeys(tuple(layout or COLUMNS) for layout in layouts))
    is_shared = len(distinct) == 1 and {"ID", "MISC"} <= set(distinct[0])
    columns = distinct[0] if is_shared else tuple(dict.fromkeys(chain(COLUMNS, *distinct)))
    # The reader numbers the columns that a file has past the tenth and does not name.
    is_usual = tuple(name for name in columns if not name.isdecimal()) == COLUMNS
    header = (
        "" if is_usual and ending != ".conllup" else f"# global.columns = {' '.join(columns)}\n"
    )
    for _, parts in groupby(tagged, key=lambda pair: pair[0].number):
        for part, (text, tags) in enumerate(pair for pair in parts if pair[0].words):
            if text.conllu:
                ids = [str(token.syntax.id) for token in text.conllu.tokens if token.syntax]
                lines = _given_lines(text.conllu, columns)
            else:
                ids = [str(cells["ID"]) for cells in text.syntax]
                ids = ids or [str(place + 1) for place in range(len(text.words))]
                lines = _new_lines(text, tags, ids, part)
            features = {ids[tag.head]: _features(tag, ids) for tag in tags}
            yield (
                header + "".join(f"{_written(line, features, columns)}\n" for line in lines) + "\n"
            )
            header = ""


def _given_lines(sentence: Sentence, columns: Sequence[str]) -> Iterator[_Line]:
    if lost := [name for name in sentence.columns if name not in columns]:
        raise InputError(
            f"The input's `global.columns` gains {', '.join(lost)} partway through a file. Split "
            f"the file there, or choose another {option('format')}."
        )
    positions = map(str, count(1))
    for line in sentence.lines:
        if not is_comment(line, starts_with_id=sentence.columns[0] == "ID"):
            cells = zip(sentence.columns, line.split("\t"), strict=False)
            yield {"ID": next(positions)} | dict(cells)
        elif not line.lstrip("# ").startswith("global.columns"):
            yield line


def _new_lines(text: Text, tags: Sequence[Tag], ids: Sequence[str], part: int) -> Iterator[_Line]:
    """`part` counts the sentences within one given string."""
    name = (text.syntax and text.syntax[0]["sent_id"]) or text.number
    yield f"# sent_id = {name}.{part}" if part else f"# sent_id = {name}"
    yield f"# text = {' '.join(text.text.split())}"
    senses = {tag.head: tag.sense for tag in tags if len(tag.places) == 1}
    # The words of a contraction (French *du*) share its span.
    for (start, end), group in groupby(range(len(ids)), key=lambda place: text.words[place][1:3]):
        places = list(group)
        spacing = ["SpaceAfter=No"] if text.text[end : end + 1].strip() else []
        if len(places) > 1:
            numbers = f"{ids[places[0]]}-{ids[places[-1]]}"
            yield {"ID": numbers, "FORM": text.text[start:end], "MISC": "".join(spacing)}
            spacing = []
        for place in places:
            word, sense = text.words[place], senses.get(place)
            cells = {
                "ID": ids[place],
                "FORM": word.form,
                "LEMMA": (word.pos and word.lemma) or (sense.headword if sense else None),
                "UPOS": word.pos or (sense.pos if sense else None),
                **(text.syntax[place] if text.syntax else {}),
            }
            cells["MISC"] = "|".join(dict.fromkeys((cells.get("MISC") or "").split("|") + spacing))
            yield {column: " ".join(cell.split()) for column, cell in cells.items() if cell}


def _features(tag: Tag, ids: Sequence[str]) -> list[str]:
    values = [tag.sense.name, f"{tag.confidence:.3f}", tag.sense.headword]
    values += [f"{ids[tag.places[0]]}-{ids[tag.places[-1]]}"] if len(tag.places) > 1 else []
    return [f"{k}={v.translate(_ESCAPES)}" for k, v in zip(_SENSE_FEATURES, values, strict=False)]


def _written(line: _Line, features: Mapping[str, list[str]], columns: Sequence[str]) -> str:
    """New senses replace those of an earlier run."""
    if isinstance(line, str):
        return line
    given = line.get("MISC", "").strip().split("|")
    kept = [item for item in given if item.partition("=")[0] not in ("", "_", *_SENSE_FEATURES)]
    line["MISC"] = "|".join([*kept, *features.get(line["ID"], ())])
    return "\t".join(line.get(name) or "_" for name in columns)
