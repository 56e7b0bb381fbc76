"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its own columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, RowError, places
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.records import ReadOptions, Sentence, Syntax, Token
from sensebase.messages import option, warn
from sensebase.schema.tags import universal_pos

COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")

_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
# spaCy makes a token of a line break, and some exporters write it out as one.
_BROKEN_ROW = re.compile(r"\d+\t\s*")
_OLD_NAMES = {"UPOSTAG": "UPOS", "XPOSTAG": "XPOS"}
# ELEXIS-WSD's conventions: the name of the sense in MISC, what stands there for no sense, and the
# source that may follow a sense.
_SENSE_FEATURE = "WSD"
_NO_SENSE = {"", "_", "*", "non-content-word", "sense-not-found", "PSC", "BABELNET"}
# The share of their letters that a sentence's words and its `# text` must have in common.
_LEAST_AGREEMENT = 0.75


@dataclass
class _Block:
    """The lines of one sentence. `rows` have their line's number."""

    lines: list[str] = field(default_factory=list)
    comments: dict[str, str] = field(default_factory=dict)
    rows: list[tuple[int, str]] = field(default_factory=list)


@dataclass
class _SurfaceToken:
    """A token as written, any space `after` it, and its words, which have no offsets yet."""

    form: str
    after: str
    line: int
    words: list[Token] = field(default_factory=list)


def read_conllu(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """Empty nodes and tokens of whitespace are left out.

    Words fused in one token (*du*, *de* + *le*) share its span.
    """
    dataset, document, text = file.path.stem, None, ""
    columns: Sequence[str] = ()
    faults, realigned = Faults(file, skip=options.skip_faulty), []
    sense_name = _sense_name(file, options)
    for count, block in enumerate(_blocks(file, options.encoding), 1):
        comments = block.comments
        if "newdoc id" in comments or "newdoc" in comments:
            document = comments.get("newdoc id") or f"{dataset}-{count}"
        if "global.columns" in comments or not columns:
            columns = _columns(block, file)
        tokens: list[Token] = []
        with faults.at(block.rows[0][0]):
            surface = _surface_tokens(block, columns, sense_name)
            text = (comments.get("text") or "".join(t.form + t.after for t in surface)).strip()
            try:
                tokens = list(_place(surface, text))
            except RowError:
                if not (tokens := _place_loosely(surface, text)):
                    raise
                realigned.append(block.rows[0][0])
        sent_id = comments.get("sent_id")
        # ELEXIS-WSD calls a sentence 17.en, and its translation 17.it.
        row_id = (sent_id or str(count)).removesuffix(f".{options.language}")
        if tokens and not faults.will_refuse:
            yield Sentence(
                text,
                tokens,
                dataset=dataset,
                document=document,
                language=options.language,
                parallel_id=comments.get("parallel_id") or (row_id if options.parallel else None),
                meta={"sent_id": sent_id} if sent_id else {},
                lines=block.lines,
                columns=columns,
            )
    faults.report()
    if realigned:
        warn(
            f"{file.label}: in the sentences at {places(file, realigned)}, the words differ a "
            "little from `# text`. That text is stored, with the words that are found in it."
        )


def _sense_name(file: InputFile, options: ReadOptions) -> str:
    """The feature in MISC, or the column of CoNLL-U Plus, that holds gold senses."""
    if options.columns.keys() - {"sense"}:
        raise InputError(
            f"{file.label} is CoNLL-U, where only the senses' place can be named, as in "
            f"{option('columns', {'sense': _SENSE_FEATURE})}."
        )
    name = options.columns.get("sense")
    if name and not any(name in line for _, line in read_lines(file, options.encoding)):
        raise InputError(f"{file.label} has no {name!r}, in MISC or as a column. Check its name.")
    return _SENSE_FEATURE if name is None else name


def is_comment(line: str, *, starts_with_id: bool) -> bool:
    """Unless the first column is ID, a word's row may start with # too."""
    return line.startswith("#") and (starts_with_id or not re.match(r"#\S*\t", line))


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
        if is_comment(line, starts_with_id=starts_with_id):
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


def _surface_tokens(block: _Block, columns: Sequence[str], sense_name: str) -> list[_SurfaceToken]:
    surface: list[_SurfaceToken] = []
    position = words_due = 0
    fused_senses = ""
    for number, line in block.rows:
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
        # A wrong number is harmless if no head points at it, and `# text` shows what is missing.
        is_harmless = "text" in block.comments and cells.get("HEAD", "_") == "_"
        if int(parsed[1]) != position + 1 and not is_harmless:
            raise RowError(
                f"word {parsed[0]} follows word {position}.",
                "Number the words from 1, and leave a blank line between sentences.",
                line=number,
            )
        misc = _features(cells.get("MISC", "").strip())
        senses = cells.get(sense_name, misc.get(sense_name, "")).strip()
        if not words_due:
            after = "" if misc.get("SpaceAfter") == "No" else " "
            surface.append(_SurfaceToken(cells["FORM"].strip() or " ", after, number))
            fused_senses = senses
        if parsed[2] == "-":
            words_due = max(0, int(parsed[3]) - int(parsed[1]) + 1)
            continue
        position, words_due = int(parsed[1]), max(0, words_due - 1)
        # A compound's sense may stand on its range, for the words that state none.
        surface[-1].words.append(_word(position, cells, senses or fused_senses))
    if words_due:
        raise RowError(
            f"the range ends at word {position + words_due}, but the sentence at word {position}.",
            "Add the missing words.",
            line=surface[-1].line,
        )
    return surface


def _word(number: int, cells: Mapping[str, str], sense_cell: str) -> Token:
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
    senses = tuple(sense for sense in sense_cell.split(",") if sense not in _NO_SENSE)
    form, lemma = cells["FORM"].strip(), given.get("LEMMA")
    return Token(form, 0, 0, 0, lemma, pos, senses, is_target=bool(senses), syntax=syntax)


def _features(cell: str | None) -> dict[str, str]:
    """From `Case=Nom|Number=Sing`. The values of a name that is repeated are joined by commas."""
    features: dict[str, str] = {}
    for item in cell.split("|") if cell else ():
        name, _, value = item.partition("=")
        features[name] = f"{features[name]},{value}" if name in features else value
    return features


def _place(surface: Sequence[_SurfaceToken], text: str) -> Iterator[Token]:
    end = 0
    for token in (token for token in surface if token.form.strip()):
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
        yield from _words_at(token, text, start, end)
    if surface and text[end:]:
        raise RowError(
            f"the words stop before `# text` does, at {text[end : end + 30]!r}.",
            "Add the missing words; the file may be cut short.",
            line=surface[-1].line,
        )


def _place_loosely(surface: Sequence[_SurfaceToken], text: str) -> list[Token]:
    """For words that were respelt or moved by hand. Gives none if they are too unlike the text."""
    offsets = [at for at, character in enumerate(text) if not character.isspace()]
    forms = ["".join(token.form.split()) for token in surface]
    expected = list(accumulate(map(len, forms), initial=0))
    unclaimed, words = "".join(text.split()), list[Token]()
    # Long words come first, so that a short one cannot take their letters.
    for at, form in sorted(enumerate(forms), key=lambda pair: -len(pair[1])):
        starts = [match.start() for match in re.finditer(re.escape(form), unclaimed)]
        if form and starts:
            _, start = min((abs(start - expected[at]), start) for start in starts)
            end = start + len(form)
            words += _words_at(surface[at], text, offsets[start], offsets[end - 1] + 1)
            unclaimed = unclaimed[:start] + " " * len(form) + unclaimed[end:]
    agrees = unclaimed.count(" ") >= _LEAST_AGREEMENT * max(len(offsets), expected[-1])
    return sorted(words, key=lambda word: word.char_start) if agrees else []


def _words_at(token: _SurfaceToken, text: str, start: int, end: int) -> Iterator[Token]:
    if len(token.words) == 1 and token.words[0].form == token.form:
        yield replace(token.words[0], form=text[start:end], char_start=start, char_end=end)
    elif "".join(word.form for word in token.words) == text[start:end]:
        # "don't" is exactly "do" and "n't", so each can have its own characters.
        for word in token.words:
            yield replace(word, char_start=start, char_end=start + len(word.form))
            start += len(word.form)
    else:
        yield from (replace(word, char_start=start, char_end=end) for word in token.words)
