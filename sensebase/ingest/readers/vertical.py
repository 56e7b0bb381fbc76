"""Vertical text: a word and its tags on each line, as from CWB, Sketch Engine, COHA or TreeTagger.

Lines such as `<text id="1">` and `<s>` give it its structure. They need not be well-formed XML.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from sensebase.errors import InputError
from sensebase.ingest.readers import faults
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_head, read_lines
from sensebase.ingest.readers.markup import tag_attributes
from sensebase.ingest.readers.tables.columns import CORPUS_ROLES, Roles
from sensebase.ingest.readers.tagsets import tag_syntax, tagged_pos
from sensebase.ingest.readers.text import TEXT_ID
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.messages import option, warn

_ROLES = {
    "word": "word form token",
    "lemma": "lemma lempos baseform",
    "pos": "upos pos tag xpos",
    "sense": "sense",
    "document": "text_id",
}
_STRUCTURE = re.compile(r"\s*<(/?)([A-Za-z][\w:.-]*)((?:\s[^<]*?)?)(/?)>\s*|\s*<[?!].*>\s*")
_SENTENCE_TAG = re.compile(r"^[ \t]*<(s|sentence)( [^<>]*)?>[ \t]*$", re.MULTILINE)
_DECLARED_COLUMNS = re.compile(r"<!-- #vrt positional-attributes: (.*?) ?-->")
_SENTENCES, _DOCUMENTS = {"s", "sentence"}, {"text", "doc", "document", "article"}
_BLOCKS = {"p", "paragraph", "head", "div", "u", *_SENTENCES, *_DOCUMENTS}
_STOPS = {".", "!", "?", "。", "！", "？", "।", "؟"}
_AFTER_A_STOP = {*_STOPS, ")", "”", "’", "''"}
# What COHA and its kin write for a paragraph, a heading, each removed word and a text's end.
_COHA_MARKS = {"<p>", "<P>", "<h>", "#", "@", "q!", "\x1a"}
_NO_VALUE = {"", "_", "|", "<unknown>", "@card@", "@ord@", "__UNDEF__", "[number]", "[url]"}
# COCA draws a line under its header.
_RULE = re.compile(r"-{3,}(\t-{3,})+")


def is_vertical(head: str) -> bool:
    """Whether the lines are single words that make up sentences, unlike those of a word list."""
    rows = _word_rows(head)
    if not rows or sum(not re.search("[ <]", row[0]) for row in rows) < 0.8 * len(rows):
        return False
    # The first word may be "Text", but then so is its lemma.
    is_header = len(set(map(str.lower, rows[0]))) == len(rows[0])
    if is_header and "text" in Roles(CORPUS_ROLES).find(rows[0]) and not _SENTENCE_TAG.search(head):
        return False
    tagged = [row for row in rows if len(row) > 1 and not any(c.count(" ") > 1 for c in row[:3])]
    has_stops = any(_STOPS.intersection(row[:3]) for row in tagged)
    return bool(_SENTENCE_TAG.search(head)) or (has_stops and len(tagged) >= 0.8 * len(rows))


def read_vertical(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """A sentence ends at `</s>` or a blank line. In a file with neither, it ends at a full stop."""
    head = re.sub(r"\r\n?", "\n", read_head(file, options.encoding))
    names, places = _columns(head, file, options)
    # CWB passes over blank lines, which a file may have between its texts alone.
    has_tags = bool(_SENTENCE_TAG.search(head))
    has_blanks = 1 < len(re.findall(r"\n\s*\n\S", head)) >= head.count("\n.\t") / 2
    builder = _SentenceBuilder(file.name, options.language)
    is_coha, stops_end_sentences = "document" in places, not (has_tags or has_blanks)
    untagged: list[int] = []
    for number, line in read_lines(file, options.encoding):
        cells = _cells(line)
        row = {role: cells[at] for role, at in places.items() if at < len(cells)}
        word = row.get("word", "")
        if structure := _STRUCTURE.fullmatch(line):
            yield from builder.add_structure(*structure.groups(""))
        elif text_id := TEXT_ID.fullmatch(word or cells[0]):
            yield from builder.finish()
            builder.document, is_coha = text_id[1], True
        elif (is_coha and word in _COHA_MARKS) or (not word and has_blanks and not has_tags):
            yield from builder.finish()
        elif len(places) > 1 and sum(map(bool, cells)) == 1 and builder.is_between_sentences:
            untagged.append(number)
        elif word and cells != names and not _RULE.fullmatch(line):
            document = row.get("document", builder.document)
            if document != builder.document or builder.ends_before(word):
                yield from builder.finish()
                builder.document = document
            extra = {
                names[at] if at < len(names) else str(at + 1): cell
                for at, cell in enumerate(cells)
                if at not in places.values() and cell not in _NO_VALUE
            }
            builder.add_word(row, extra)
            builder.is_after_stop |= stops_end_sentences and word in _STOPS
    yield from builder.finish()
    if untagged:
        warn(f"{file.label}: passed over {faults.places(file, untagged)}, with no tags.")


class _SentenceBuilder:
    def __init__(self, file_name: str, language: str | None) -> None:
        self.document = self._file_name = file_name
        self._language, self._documents = language, 0
        self._open: dict[str, dict[str, str]] = {}
        self._tokens: list[Token] = []
        self._text, self._is_glued, self.is_after_stop = "", False, False

    @property
    def is_empty(self) -> bool:
        return not (self._tokens or _SENTENCES & self._open.keys())

    @property
    def is_between_sentences(self) -> bool:
        return self.is_after_stop or self.is_empty

    def ends_before(self, word: str) -> bool:
        """After a stop may come closing marks, or the rest of *" Go ! " said he*."""
        closes = word in _AFTER_A_STOP or (word == '"' and self._text.count('"') % 2 == 1)
        goes_on = word.islower() and self._text.endswith(('"', "”", "’", "''"))
        return self.is_after_stop and not (closes or goes_on)

    def add_structure(
        self, closing: str, name: str, attributes: str, empty: str
    ) -> Iterator[Sentence]:
        """A document's attributes go in `meta` as they are, and others as in CWB: `p_id`."""
        self._is_glued |= name == "g"
        # Any other element may be a chapter, or just a name within a sentence.
        if name in _BLOCKS or (closing and name in self._open and self._text[-1:] in _AFTER_A_STOP):
            yield from self.finish()
        if closing:
            self._open.pop(name, None)
        elif name and self.is_empty and not empty:
            values = tag_attributes(attributes)
            if name in _DOCUMENTS:
                self._documents += 1
                self.document = values.pop("id", "") or f"{self._file_name}#{self._documents}"
            prefix = "" if name in _DOCUMENTS else f"{name}_"
            self._open[name] = {prefix + key: value for key, value in values.items() if value}

    def add_word(self, row: Mapping[str, str], extra: dict[str, str]) -> None:
        form = without_entities(row["word"]).text.strip() or row["word"]
        lemma, tag, sense = (
            "" if row.get(role, "") in _NO_VALUE else without_entities(row[role]).text
            for role in ("lemma", "pos", "sense")
        )
        # Sketch Engine's lempos is mill-n. Korp and TreeTagger list rival lemmas between bars.
        lemma = lemma.strip("|").partition("|")[0]
        if lemma[-2:-1] == "-" and lemma[-1].isalpha() and not form.lower().endswith(lemma[-2:]):
            lemma = lemma[:-2]
        self._text += "" if self._is_glued or not self._text else " "
        token = Token(form, len(self._text), len(self._text) + len(form))
        token.lemma, token.pos = as_lemma(lemma) or None, tagged_pos(tag, form)
        token.senses, token.is_target = (sense,) if sense else (), bool(sense)
        token.syntax = tag_syntax(len(self._tokens) + 1, tag or None, extra)
        self._tokens.append(token)
        self._text, self._is_glued = self._text + form, False
        self.is_after_stop &= not form.isalnum()

    def finish(self) -> Iterator[Sentence]:
        if self._tokens:
            meta = {key: value for values in self._open.values() for key, value in values.items()}
            yield Sentence(
                self._text, self._tokens, document=self.document, language=self._language, meta=meta
            )
        self._tokens, self._text, self.is_after_stop = [], "", False


def _cells(line: str) -> list[str]:
    """A spreadsheet may have put them in quotation marks."""
    cells = map(str.strip, line.split("\t"))
    return [c[1:-1].replace('""', '"') if len(c) > 2 and c[0] == c[-1] == '"' else c for c in cells]


def _word_rows(head: str) -> list[list[str]]:
    """From the first that has tags, since a title may stand above them."""
    lines = (line for line in head.split("\n") if line.strip() and not _STRUCTURE.fullmatch(line))
    rows = [_cells(line) for line in lines if not TEXT_ID.match(line)]
    return rows[next((at for at, row in enumerate(rows[:10]) if sum(map(bool, row)) > 1), 0) :]


def _columns(head: str, file: InputFile, options: ReadOptions) -> tuple[list[str], dict[str, int]]:
    """The columns' names, if the file has any, and role → place."""
    if strays := options.columns.keys() - _ROLES:
        raise InputError(
            f"{file.label} is vertical text, with a word on each line, so no column is its "
            f"{min(strays)}. Leave that out. Its columns can be named by their place, from 1: "
            f"{option('columns', {'word': '1', 'lemma': '2', 'pos': '3'})}."
        )
    rows = _word_rows(head) or [[""]]
    declared = _DECLARED_COLUMNS.search(head)
    names = declared[1].split() if declared else rows[0]
    named = Roles(_ROLES).find(names)
    if declared or ("word" in named and len(named) > 1):
        places = {role: names.index(name) for role, name in named.items()}
    else:
        names, places = [], _guessed_places(rows)
        if len(rows[0]) > 1 and "lemma" not in {*places, *options.columns}:
            warn(
                f"{file.label}: no column looks like the lemma, so lemmas are guessed. If one is, "
                f"give its place, as in {option('columns', {'lemma': '3'})}."
            )
    for role, name in options.columns.items():
        places.pop(role, None)
        if name in names or (name.isdecimal() and 0 < int(name) <= max(map(len, rows))):
            at = names.index(name) if name in names else int(name) - 1
            places = {other: place for other, place in places.items() if place != at} | {role: at}
        elif name:
            raise InputError(f"{file.label} has no column {name!r}. Give its place, from 1.")
    return names, {"word": 0, **places}


def _guessed_places(rows: Sequence[Sequence[str]]) -> dict[str, int]:
    """Words are the most varied column with full stops, and lemmas start as the words do."""
    width = sorted(map(len, rows))[len(rows) // 2]
    columns = list(zip(*(row[:width] for row in rows if len(row) >= width), strict=True))
    others = [at for at, cells in enumerate(columns) if not "".join(cells).isdecimal()] or [0]
    word = max(
        [at for at in others if _STOPS.intersection(columns[at])] or others[:1],
        key=lambda at: (len(set(columns[at])), sum(map(str.istitle, columns[at]))),
    )
    # COCA starts each row with the number of its text, and perhaps that of its word.
    has_text_ids = others[0] > 1 or (others[0] == 1 and len(set(columns[0][:3])) == 1)
    places = {"word": word, "document": 0} if has_text_ids else {"word": word}
    others.remove(word)

    def likeness(at: int, letters: int) -> float:
        pairs = [(a, b) for a, b in zip(columns[word], columns[at], strict=True) if a.isalpha()]
        same = sum(a.lower()[:letters] == b.lower().lstrip("|")[:letters] for a, b in pairs)
        return same / max(1, len(pairs))

    alike = [at for at in others if likeness(at, 2) > 0.5]
    if alike:
        # Beside the lemma there may be the word in lower case.
        places["lemma"] = min(alike, key=lambda at: likeness(at, 100) == 1)
    if tags := [at for at in others if at not in alike]:
        places["pos"] = max(tags, key=lambda at: sum(bool(tagged_pos(t, "")) for t in columns[at]))
    return places
