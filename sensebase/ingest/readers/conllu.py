"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its own columns."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, RowError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.records import ReadOptions, Sentence, Syntax, Token
from sensebase.schema.tags import universal_pos

COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
# spaCy makes a token of a line break, and some exporters write it out as one.
_BROKEN_ROW = re.compile(r"\d+\t\s*")
_OLD_NAMES = {"UPOSTAG": "UPOS", "XPOSTAG": "XPOS"}


@dataclass
class _Block:
    """The lines of one sentence. `rows` have their line's number."""

    lines: list[str] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)
    rows: list[tuple[int, str]] = field(default_factory=list)


@dataclass
class _Written:
    """A token as it stands in the text, and the words in it, which have no offsets yet."""

    form: str
    space_after: bool
    line: int
    words: list[Token] = field(default_factory=list)


def read_conllu(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """Empty nodes and tokens of whitespace are left out.

    Words fused in one token (*du*, *de* + *le*) share its span.
    """
    dataset, document = file.path.stem, None
    columns: Sequence[str] = ()
    faults = Faults(file, skip=options.skip_faulty)
    for count, block in enumerate(_blocks(file, options.encoding), 1):
        comments = block.comments
        if "newdoc id" in comments or "newdoc" in comments:
            document = comments.get("newdoc id") or f"{dataset}-{count}"
        if "global.columns" in comments or not columns:
            columns = _columns(block, file)
        try:
            written = _written_tokens(block.rows, columns)
            text = comments.get("text") or "".join(w.form + " " * w.space_after for w in written)
            tokens = list(_place(written, text.strip()))
        except RowError as error:
            faults.add(block.rows[0][0], error)
            continue
        own_id = comments.get("sent_id")
        row_id = (own_id or str(count)) if options.parallel else None
        if tokens and not faults.will_refuse:
            yield Sentence(
                text.strip(),
                tokens,
                dataset=dataset,
                document=document,
                language=options.language,
                parallel_id=comments.get("parallel_id") or row_id,
                meta={"sent_id": own_id} if own_id else {},
                lines=block.lines,
            )
    faults.report()


def _blocks(file: InputFile, encoding: str | None) -> Iterator[_Block]:
    block, lines, starts_with_id = _Block(), read_lines(file, encoding), True
    for number, first in lines:
        line = first
        while _BROKEN_ROW.fullmatch(line) and (rest := next(lines, None)):
            line += "\n" + rest[1]
        if not line.strip():
            if block.rows:
                yield block
                block = _Block()
            continue
        block.lines.append(line)
        # With no ID column, a word's row may start with # too.
        if line.startswith("#") and (starts_with_id or not re.match(r"#\S*\t", line)):
            key, _, value = line[1:].partition("=")
            block.comments[key.strip()] = value.strip()
            if key.strip() == "global.columns":
                starts_with_id = value.split()[:1] == ["ID"]
        else:
            block.rows.append((number, line))
    if block.rows:
        yield block


def _columns(block: _Block, file: InputFile) -> Sequence[str]:
    """Those that the file declares, or else the usual ten and any that its first row adds."""
    if declared := block.comments.get("global.columns", "").split():
        if "FORM" not in declared:
            raise InputError(
                f"{file.label}: its `global.columns` has no FORM, so it has no text. Rename the "
                "column of words to FORM."
            )
        return [_OLD_NAMES.get(name, name) for name in declared]
    widths = [len(line.rstrip().split("\t")) for _, line in block.rows]
    if min(widths) <= len(COLUMNS):
        return COLUMNS
    tags = {line.split("\t")[3] for _, line in block.rows} - {"_"}
    # CoNLL-2009 is wide too, but has a second lemma where CoNLL-U has UPOS.
    if not tags or any(universal_pos(tag) != tag for tag in tags):
        raise InputError(
            f"{file.at(block.rows[0][0])}: the rows have {widths[0]} columns, and not CoNLL-U's "
            "ten. Name them all in a first line such as: # global.columns = ID FORM LEMMA …"
        )
    return [*COLUMNS, *map(str, range(len(COLUMNS) + 1, min(widths) + 1))]


def _written_tokens(rows: Sequence[tuple[int, str]], columns: Sequence[str]) -> list[_Written]:
    written: list[_Written] = []
    position = range_end = 0
    for number, line in rows:
        values = line.split("\t")
        cells = dict(zip(columns, values, strict=False))
        parsed = _ID.fullmatch(cells.get("ID", str(position + 1)))
        if len(values) < len(columns) or "".join(values[len(columns) :]).strip() or parsed is None:
            raise RowError(
                f"{line[:40]!r} is not a CoNLL-U word.",
                f"It needs {len(columns)} fields separated by tabs, and has {len(values)}."
                if parsed
                else "It needs to start with the word's number and a tab.",
                line=number,
            )
        if parsed[2] == ".":
            continue
        if not cells["FORM"]:
            raise RowError(f"word {parsed[0]} has no form.", "Fill it in.", line=number)
        if int(parsed[1]) != position + 1:
            raise RowError(
                f"word {parsed[0]} follows word {position}.",
                "Number the words from 1, and leave a blank line between sentences.",
                line=number,
            )
        if position >= range_end:
            space_after = "SpaceAfter=No" not in cells.get("MISC", "").strip().split("|")
            written.append(_Written(cells["FORM"].strip() or " ", space_after, number))
        if parsed[2] == "-":
            range_end = int(parsed[3])
            continue
        position += 1
        written[-1].words.append(_word(position, cells))
    if position < range_end:
        raise RowError(
            f"the range ends at word {range_end}, but the sentence at word {position}.",
            "Add the missing words.",
            line=written[-1].line,
        )
    return written


def _word(number: int, cells: Mapping[str, str]) -> Token:
    given = {
        name: value for name, cell in cells.items() if (value := cell.strip()) not in ("_", "")
    }
    head = given.get("HEAD", "")
    syntax = Syntax(
        id=number,
        xpos=given.get("XPOS"),
        feats=_features(given.get("FEATS")),
        head=int(head) if head.isdecimal() and len(head) < 10 else None,
        deprel=given.get("DEPREL"),
        deps=given.get("DEPS"),
        misc=_features(given.get("MISC")),
        extra={name: value for name, value in given.items() if name not in COLUMNS},
    )
    pos = universal_pos(given.get("UPOS", ""))
    return Token(cells["FORM"].strip(), 0, 0, 0, given.get("LEMMA"), pos, syntax=syntax)


def _features(cell: str | None) -> dict[str, str]:
    """From `Case=Nom|Number=Sing`. The values of a name that is repeated are joined by commas."""
    features: dict[str, str] = {}
    for item in cell.split("|") if cell else ():
        name, _, value = item.partition("=")
        features[name] = f"{features[name]},{value}" if name in features else value
    return features


def _place(written: Sequence[_Written], text: str) -> Iterator[Token]:
    end = 0
    for token in (token for token in written if token.form.strip()):
        start = end
        while start < len(text) and text[start].isspace():
            start += 1
        end = start + len(token.form)
        if text[start:end].split() != token.form.split():
            raise RowError(
                f"the form {token.form!r} is not what comes next in `# text`, which has "
                f"{text[start : end + 10]!r}.",
                "Mend one, or remove the comment.",
                line=token.line,
            )
        if "".join(word.form for word in token.words) == token.form:
            # "don't" is exactly "do" and "n't", so each can have its own characters.
            for word in token.words:
                stop = start + len(word.form)
                yield replace(word, form=text[start:stop], char_start=start, char_end=stop)
                start = stop
        else:
            yield from (replace(word, char_start=start, char_end=end) for word in token.words)
    if written and text[end:]:
        raise RowError(
            f"the words stop before `# text` does, at {text[end : end + 30]!r}.",
            "Add the missing words; the file may be cut short.",
            line=written[-1].line,
        )
