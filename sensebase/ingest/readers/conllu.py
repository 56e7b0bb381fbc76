"""CoNLL-U, the format of Universal Dependencies."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.schema.tags import universal_pos

_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")


@dataclass
class _Written:
    """A token as it stands in the text, and the (form, lemma, POS) of each word in it."""

    form: str
    space_after: bool
    line: int
    words: list[tuple[str, str | None, str | None]] = field(default_factory=list)


def read_conllu(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """Empty nodes are left out. Words fused in one token (*du*, *de* + *le*) share its span."""
    dataset = file.path.stem
    document = None
    for count, (comments, rows) in enumerate(_blocks(file, options.encoding), 1):
        if "newdoc id" in comments or "newdoc" in comments:
            document = comments.get("newdoc id") or f"{dataset}-{count}"
        written = _written_tokens(rows, file)
        text = comments.get("text") or "".join(w.form + " " * w.space_after for w in written)
        own_id = comments.get("sent_id")
        row_id = (own_id or str(count)) if options.parallel else None
        yield Sentence(
            text.strip(),
            list(_place(written, text.strip(), file)),
            dataset=dataset,
            document=document,
            language=options.language,
            parallel_id=comments.get("parallel_id") or row_id,
            meta={"sent_id": own_id} if own_id else {},
        )


def _blocks(
    file: InputFile, encoding: str | None
) -> Iterator[tuple[dict[str, str], list[tuple[int, str]]]]:
    comments: dict[str, str] = {}
    rows: list[tuple[int, str]] = []
    for number, line in read_lines(file, encoding):
        if line.startswith("#"):
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
        elif line.strip():
            rows.append((number, line))
        elif rows:
            yield comments, rows
            comments, rows = {}, []
    if rows:
        yield comments, rows


def _written_tokens(rows: list[tuple[int, str]], file: InputFile) -> list[_Written]:
    written: list[_Written] = []
    position = range_end = 0
    for number, line in rows:
        cells = line.split("\t")
        parsed = _ID.fullmatch(cells[0])
        if len(cells) != 10 or parsed is None or not cells[1].strip():
            raise InputError(
                f"{file.at(number)}: {line[:40]!r} is not a CoNLL-U word. It needs 10 fields "
                f"separated by tabs, starting with a number and a form, and has {len(cells)}."
            )
        if parsed[2] == ".":
            continue
        if int(parsed[1]) != position + 1:
            raise InputError(
                f"{file.at(number)}: word {cells[0]} follows word {position}. Number the words "
                "from 1, and leave a blank line between sentences."
            )
        form, lemma, upos = (cell.strip() for cell in cells[1:4])
        if position >= range_end:
            written.append(_Written(form, "SpaceAfter=No" not in cells[9].split("|"), number))
        if parsed[2] == "-":
            range_end = int(parsed[3])
            continue
        position += 1
        pos = universal_pos(upos) if upos != "_" else None
        written[-1].words.append((form, None if lemma in ("_", "") else lemma, pos))
    if position < range_end:
        raise InputError(
            f"{file.at(written[-1].line)}: the range ends at word {range_end}, but the sentence "
            f"at word {position}. Add the missing words."
        )
    return written


def _place(written: list[_Written], text: str, file: InputFile) -> Iterator[Token]:
    end = 0
    for token in written:
        start = end
        while start < len(text) and text[start].isspace():
            start += 1
        end = start + len(token.form)
        if text[start:end].split() != token.form.split():
            raise InputError(
                f"{file.at(token.line)}: the form {token.form!r} is not what comes next in "
                f"`# text`, which has {text[start : end + 10]!r}. Mend one, or remove the comment."
            )
        if "".join(form for form, _, _ in token.words) == token.form:
            # "don't" is exactly "do" and "n't", so each can have its own characters.
            for form, lemma, pos in token.words:
                yield Token(
                    text[start : start + len(form)], start, start + len(form), 0, lemma, pos
                )
                start += len(form)
        else:
            yield from (Token(form, start, end, 0, lemma, pos) for form, lemma, pos in token.words)
    if written and text[end:]:
        raise InputError(
            f"{file.at(written[-1].line)}: the words stop before `# text` does, at "
            f"{text[end : end + 30]!r}. Add the missing words; the file may be cut short."
        )
