"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, which names its own columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from sensebase.ingest.readers.files import InputFile, RowError, RowLog
from sensebase.ingest.records import Sentence, Syntax, Token
from sensebase.messages import option
from sensebase.schema.tags import universal_pos

COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
# A comment or a first word, and then somewhere a word's row or the names of the columns.
CONLLU_START = re.compile(
    r"(?=#|1[\t-])(?s:.*?)"
    r"^(# ?global\.columns ?=|\d+(-\d+)?(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){3})",
    re.MULTILINE,
)

_ID = re.compile(r"(\d{1,9})(?:([-.])(\d{1,9}))?")
# spaCy makes a token of a line break, and some exporters write it out as one.
_BROKEN_ROW = re.compile(r"\d+\t\s*")
# What stands for no sense in ELEXIS-WSD, and the sources that may follow a sense there.
_NO_SENSE = {"", "_", "*", "non-content-word", "sense-not-found", "PSC", "BABELNET"}
# The share of their letters that a sentence's words and its `# text` must have in common.
_LEAST_AGREEMENT = 0.75

# The rows of one sentence, each with its line's number.
_Rows = list[tuple[int, str]]


class _SurfaceToken(NamedTuple):
    """A token as written, any space `after` it, and its words, which have no offsets yet."""

    form: str
    after: str
    line: int
    words: list[Token]


def read_conllu(file: InputFile) -> Iterator[Sentence]:
    """Leaves out empty nodes and whitespace. The words of *du* (*de* + *le*) share its span."""
    options, dataset, document, log = file.options, file.path.stem, None, RowLog(file)
    sense_name = options.columns.get("sense", "WSD")
    columns: Sequence[str] = ()
    if options.columns.keys() - {"sense"}:
        remedy = option("columns", {"sense": "WSD"})
        raise file.error(f"in CoNLL-U only the senses' place can be named, as in {remedy}.")
    if options.columns and not any(sense_name in line for _, line in file.lines()):
        raise file.error(f"it has no {sense_name!r}, in MISC or as a column. Check its name.")
    for count, (lines, comments, rows) in enumerate(_blocks(file), 1):
        if "newdoc id" in comments or "newdoc" in comments:
            document = comments.get("newdoc id") or f"{dataset}-{count}"
        if "global.columns" in comments or not columns:
            columns = _columns(comments.get("global.columns", ""), rows, file)
        meta = {"sent_id": sent_id} if (sent_id := comments.get("sent_id")) else {}
        # ELEXIS-WSD calls a sentence 17.en, and its translation 17.it.
        number = (sent_id or str(count)).removesuffix(f".{options.language}")
        row_id = comments.get("parallel_id") or (number if options.parallel else None)
        with log.at(rows[0][0]):
            surface = _surface_tokens(rows, columns, sense_name, has_text="text" in comments)
            text = (comments.get("text") or "".join(t.form + t.after for t in surface)).strip()
            if (tokens := _placed(surface, text, log)) and not log.will_refuse:
                sentence = Sentence(text, tokens, None, dataset, document, options.language)
                yield replace(sentence, parallel_id=row_id, meta=meta, lines=lines, columns=columns)
    log.report()


def is_comment(line: str, *, starts_with_id: bool) -> bool:
    """Unless the first column is ID, a word's row may start with # too."""
    return line.startswith("#") and (starts_with_id or not re.match(r"#\S*\t", line))


def _blocks(file: InputFile) -> Iterator[tuple[list[str], dict[str, str], _Rows]]:
    """Each sentence's lines as they are written, and among them its comments and its rows."""
    lines, comments, rows = list[str](), dict[str, str](), _Rows()
    numbered, starts_with_id = file.lines(), True
    for number, line in numbered:
        while _BROKEN_ROW.fullmatch(line) and (rest := next(numbered, None)):
            line += "\n" + rest[1]
        if is_comment(line, starts_with_id=starts_with_id):
            key, _, value = line[1:].partition("=")
            comments[key.strip()] = value.strip()
            if key.strip() == "global.columns":
                starts_with_id = value.split()[:1] == ["ID"]
        elif line.strip():
            rows.append((number, line))
        if line.strip():
            lines.append(line)
        elif rows:
            yield lines, comments, rows
            lines, comments, rows = [], {}, []
    if rows:
        yield lines, comments, rows


def _columns(declared: str, rows: _Rows, file: InputFile) -> Sequence[str]:
    """Those that the file declares, or else the usual ten and any that its first rows add."""
    cells = [line.rstrip().split("\t") for _, line in rows]
    width = min(map(len, cells))
    tags = {row[3] for row in cells if row[3:]} - {"_"}
    # CoNLL-2009 is wide too, but has a second lemma where CoNLL-U has UPOS.
    is_conllu = width <= len(COLUMNS) or (tags and all(universal_pos(tag) == tag for tag in tags))
    if not ("FORM" in declared.split() if declared else is_conllu):
        remedy = "Name them all in a first line such as: # global.columns = ID FORM LEMMA …"
        raise file.error(f"the columns are not CoNLL-U's ten, or lack FORM. {remedy}", rows[0][0])
    further = [str(number) for number in range(len(COLUMNS) + 1, width + 1)]
    return declared.replace("POSTAG", "POS").split() or (*COLUMNS, *further)


def _surface_tokens(
    rows: _Rows, columns: Sequence[str], sense_name: str, *, has_text: bool
) -> list[_SurfaceToken]:
    surface: list[_SurfaceToken] = []
    position, words_due, fused_senses = 0, 0, ""
    for number, line in rows:
        values = line.split("\t")
        cells = dict(zip(columns, values, strict=False))
        id_ = _ID.fullmatch(cells.get("ID", str(position + 1)))
        is_whole = len(values) >= len(columns) and not "".join(values[len(columns) :]).strip()
        if not (id_ and is_whole and (cells["FORM"] or id_[2] == ".")):
            remedy = f"It needs a number, a form and in all {len(columns)} fields, between tabs."
            raise RowError(f"{line[:40]!r} is not a CoNLL-U word.", remedy, line=number)
        if id_[2] == ".":
            continue
        # A wrong number is harmless if no head points at it, and `# text` shows what is missing.
        if int(id_[1]) != position + 1 and not (has_text and cells.get("HEAD", "_") == "_"):
            remedy = "Number the words from 1, and leave a blank line between sentences."
            raise RowError(f"word {id_[0]} follows word {position}.", remedy, line=number)
        misc = _features(cells.get("MISC", "").strip())
        senses = cells.get(sense_name, misc.get(sense_name, "")).strip()
        if not words_due:
            after, fused_senses = "" if misc.get("SpaceAfter") == "No" else " ", senses
            surface.append(_SurfaceToken(cells["FORM"].strip() or " ", after, number, []))
        if id_[2] == "-":
            words_due = max(0, int(id_[3]) - int(id_[1]) + 1)
        else:
            position, words_due = int(id_[1]), max(0, words_due - 1)
            # A compound's sense may stand on its range, for the words that state none.
            surface[-1].words.append(_word(position, cells, misc, senses or fused_senses))
    if words_due:
        reason = f"the range ends at word {position + words_due}, but the sentence at {position}."
        raise RowError(reason, "Add the missing words.", line=surface[-1].line)
    return surface


def _word(number: int, cells: Mapping[str, str], misc: dict[str, str], senses: str) -> Token:
    given = {name: text for name, cell in cells.items() if (text := cell.strip()) not in ("_", "")}
    head = given.get("HEAD", "")
    syntax = Syntax(
        id=number,
        xpos=given.get("XPOS"),
        feats=_features(given.get("FEATS", "")),
        head=int(head) if head.isdecimal() and len(head) < 10 else None,
        deprel=given.get("DEPREL"),
        deps=given.get("DEPS"),
        misc=misc,
        extra={name: value for name, value in given.items() if name not in COLUMNS},
    )
    keys = tuple(sense for sense in senses.split(",") if sense not in _NO_SENSE)
    form, pos = cells["FORM"].strip(), universal_pos(given.get("UPOS", ""))
    return Token(form, 0, 0, 0, given.get("LEMMA"), pos, keys, bool(keys), syntax=syntax)


def _features(cell: str) -> dict[str, str]:
    """From `Case=Nom|Number=Sing`. The values of a name that is repeated are joined by commas."""
    features: dict[str, str] = {}
    for item in cell.split("|") if cell not in ("", "_") else ():
        name, _, value = item.partition("=")
        features[name] = f"{features[name]},{value}" if name in features else value
    return features


def _placed(surface: Sequence[_SurfaceToken], text: str, log: RowLog) -> list[Token]:
    """The words with their offsets. Spaces aside, their tokens should spell the text."""
    tokens = [token for token in surface if token.form.strip()]
    letters, forms = "".join(text.split()), ["".join(token.form.split()) for token in tokens]
    *expected, length = accumulate(map(len, forms), initial=0)
    starts = dict(enumerate(expected))
    if forms and "".join(forms) != letters:
        starts = _nearest_starts(forms, expected, letters)
        if sum(len(forms[at]) for at in starts) < _LEAST_AGREEMENT * max(len(letters), length):
            stray = tokens[next((at for at in range(len(forms)) if at not in starts), -1)]
            reason = f"the words and `# text` part ways near {stray.form!r}."
            raise RowError(reason, "Mend one, or remove the comment.", line=stray.line)
        log.note("the words differ a little from `# text`, which is stored with those that it has")
    offsets, words = [at for at in range(len(text)) if not text[at].isspace()], list[Token]()
    for at, start in sorted(starts.items(), key=lambda item: item[1]):
        last = offsets[start + len(forms[at]) - 1]
        words += _words_at(tokens[at], text, offsets[start], last + 1)
    return words


def _nearest_starts(forms: Sequence[str], expected: Sequence[int], letters: str) -> dict[int, int]:
    """For words that were respelt or moved by hand: where those start that can be found."""
    starts = {}
    # Long words come first, so that a short one cannot take their letters.
    for at, form in sorted(enumerate(forms), key=lambda item: -len(item[1])):
        if places := [match.start() for match in re.finditer(re.escape(form), letters)]:
            _, starts[at] = min((abs(place - expected[at]), place) for place in places)
            letters = letters[: starts[at]] + " " * len(form) + letters[starts[at] + len(form) :]
    return starts


def _words_at(token: _SurfaceToken, text: str, start: int, end: int) -> Iterator[Token]:
    if [word.form for word in token.words] == [token.form]:
        token.words[0].form = text[start:end]
    # "don't" is exactly "do" and "n't", so each can have its own characters.
    is_spelt = "".join(word.form for word in token.words) == text[start:end]
    for word in token.words:
        word.char_start, word.char_end = start, start + len(word.form) if is_spelt else end
        start = word.char_end if is_spelt else start
        yield word
