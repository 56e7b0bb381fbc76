"""Vertical text: a word and its tags on each line, as from CWB, Sketch Engine, COHA or TreeTagger.

Lines such as `<text id="1">` and `<s>` give it its structure. They need not be well-formed XML.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sensebase.ingest.readers.files import InputFile, RowLog
from sensebase.ingest.readers.markup import tag_attributes
from sensebase.ingest.readers.tables.columns import CORPUS_ROLES, Roles
from sensebase.ingest.readers.tagsets import tagged_pos
from sensebase.ingest.readers.text import TEXT_ID
from sensebase.ingest.readers.tidying import without_entities
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Sentence, Syntax, Token
from sensebase.messages import option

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


def read_vertical(file: InputFile) -> Iterator[Sentence]:
    """A sentence ends at `</s>` or a blank line. In a file with neither, it ends at a full stop."""
    names, places = _columns(head := file.head(), file)
    # CWB passes over blank lines, which a file may have between its texts alone.
    has_tags = bool(_SENTENCE_TAG.search(head))
    has_blanks = 1 < len(re.findall(r"\n\s*\n\S", head)) >= head.count("\n.\t") / 2
    builder, is_coha, log = _SentenceBuilder(file, file.name), "document" in places, RowLog(file)
    for number, line in file.lines():
        cells = _cells(line)
        row = {role: cells[at] for role, at in places.items() if at < len(cells)}
        word, document = row.get("word", ""), row.get("document", builder.document)
        if structure := _STRUCTURE.fullmatch(line):
            yield from builder.add_structure(*structure.groups(""))
        elif text_id := TEXT_ID.fullmatch(word or cells[0]):
            yield from builder.finish()
            builder.document, is_coha = text_id[1], True
        elif (is_coha and word in _COHA_MARKS) or (not word and has_blanks and not has_tags):
            yield from builder.finish()
        elif len(places) > 1 and sum(map(bool, cells)) == 1 and not builder.is_unfinished():
            log.note("the line has no tags, and is passed over", line=number)
        elif word and cells != names and not _RULE.fullmatch(line):
            if document != builder.document or builder.ends_before(word):
                yield from builder.finish()
                builder.document = document
            keys = [*names, *map(str, range(len(names) + 1, len(cells) + 1))]
            spare = [at for at in range(len(cells)) if at not in places.values()]
            builder.add_word(row, {keys[n]: cells[n] for n in spare if cells[n] not in _NO_VALUE})
            builder.is_after_stop |= word in _STOPS and not (has_tags or has_blanks)
    yield from builder.finish()
    log.report()


@dataclass
class _SentenceBuilder:
    """`unclosed` has the `meta` of each element that is open."""

    file: InputFile
    document: str
    document_count: int = 0
    unclosed: dict[str, dict[str, str]] = field(default_factory=dict)
    tokens: list[Token] = field(default_factory=list)
    text: str = ""
    is_glued: bool = False
    is_after_stop: bool = False

    def is_unfinished(self) -> bool:
        return bool(self.tokens or _SENTENCES & self.unclosed.keys()) and not self.is_after_stop

    def ends_before(self, word: str) -> bool:
        """After a stop may come closing marks, or the rest of *" Go ! " said he*."""
        closes = word in _AFTER_A_STOP or (word == '"' and self.text.count('"') % 2 == 1)
        goes_on = word.islower() and self.text.endswith(('"', "”", "’", "''"))
        return self.is_after_stop and not (closes or goes_on)

    def add_structure(self, end: str, name: str, attributes: str, empty: str) -> Iterator[Sentence]:
        """A document's attributes go in `meta` as they are, and others as in CWB: `p_id`."""
        self.is_glued |= name == "g"
        # Any other element may be a chapter, or just a name within a sentence.
        if name in _BLOCKS or (end and name in self.unclosed and self.text[-1:] in _AFTER_A_STOP):
            yield from self.finish()
        if end:
            self.unclosed.pop(name, None)
        elif name and not (empty or self.tokens or self.is_unfinished()):
            values, prefix = tag_attributes(attributes), "" if name in _DOCUMENTS else f"{name}_"
            if name in _DOCUMENTS:
                self.document_count += 1
                self.document = values.pop("id", "") or f"{self.file.name}#{self.document_count}"
            self.unclosed[name] = {prefix + key: value for key, value in values.items() if value}

    def add_word(self, row: Mapping[str, str], extra: dict[str, str]) -> None:
        given = {role: without_entities(c).text for role, c in row.items() if c not in _NO_VALUE}
        form, tag = given.get("word", "").strip() or row["word"], given.get("pos", "")
        # Sketch Engine's lempos is mill-n. Korp and TreeTagger list rival lemmas between bars.
        lemma = given.get("lemma", "").strip("|").partition("|")[0]
        if lemma[-2:-1] == "-" and lemma[-1].isalpha() and not form.lower().endswith(lemma[-2:]):
            lemma = lemma[:-2]
        self.text += form if self.is_glued or not self.text else f" {form}"
        token = Token(form, len(self.text) - len(form), len(self.text), pos=tagged_pos(tag, form))
        token.lemma, token.is_target = as_lemma(lemma) or None, "sense" in given
        token.senses = (given["sense"],) if token.is_target else ()
        token.syntax = Syntax(len(self.tokens) + 1, tag or None, extra=extra)
        self.tokens.append(token)
        self.is_glued, self.is_after_stop = False, self.is_after_stop and not form.isalnum()

    def finish(self) -> Iterator[Sentence]:
        meta = {key: value for values in self.unclosed.values() for key, value in values.items()}
        if self.tokens:
            language = self.file.options.language
            yield Sentence(self.text, self.tokens, None, None, self.document, language, meta=meta)
        self.tokens, self.text, self.is_after_stop = [], "", False


def _cells(line: str) -> list[str]:
    """A spreadsheet may have put them in quotation marks."""
    cells = map(str.strip, line.split("\t"))
    return [c[1:-1].replace('""', '"') if len(c) > 2 and c[0] == c[-1] == '"' else c for c in cells]


def _word_rows(head: str) -> list[list[str]]:
    """From the first that has tags, since a title may stand above them."""
    lines = (line for line in head.split("\n") if line.strip() and not _STRUCTURE.fullmatch(line))
    rows = [_cells(line) for line in lines if not TEXT_ID.match(line)]
    return rows[next((at for at, row in enumerate(rows[:10]) if sum(map(bool, row)) > 1), 0) :]


def _columns(head: str, file: InputFile) -> tuple[list[str], dict[str, int]]:
    """The columns' names, if the file has any, and role → place."""
    given, rows = file.options.columns, _word_rows(head) or [[""]]
    by_place = option("columns", {"word": "1", "lemma": "2", "pos": "3"})
    declared = _DECLARED_COLUMNS.search(head)
    names = declared[1].split() if declared else rows[0]
    places = {role: names.index(name) for role, name in Roles(_ROLES).find(names).items()}
    if not declared and ("word" not in places or len(places) == 1):
        names, places = [], _guessed_places(rows)
        if len(rows[0]) > 1 and "lemma" not in {*places, *given}:
            file.warn(f"no column looks like the lemma. If one is, name it, as in {by_place}.")
    known = {str(at + 1): at for at in range(max(map(len, rows)))}
    known |= {name: names.index(name) for name in names}
    for role, name in given.items():
        if role not in _ROLES or (name and name not in known):
            raise file.error(
                f"this is vertical text, with a word on each line, and no column {name!r} can be "
                f"its {role}. Leave that out, or name columns by their place, as in {by_place}."
            )
        places = {r: at for r, at in places.items() if r != role and at != known.get(name)}
        places |= {role: known[name]} if name else {}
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
