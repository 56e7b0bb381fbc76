"""One row of a table as a sentence, with the words that it is about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from sensebase.ingest.readers import targets
from sensebase.ingest.readers.files import RowError, RowLog
from sensebase.ingest.readers.spans import SpanChecker
from sensebase.ingest.readers.tables import concordances
from sensebase.ingest.readers.tables.cells import cell_items, cell_list, cell_text, unguarded
from sensebase.ingest.readers.tables.columns import listed, plain_name
from sensebase.ingest.readers.tables.grids import Row, Table
from sensebase.ingest.readers.words import as_lemma, check_length
from sensebase.ingest.records import Sentence, Span, Token
from sensebase.messages import option
from sensebase.schema.tags import key_pos, language_code, universal_pos

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# How R, Excel and databases write a missing value, and the roles in which that is not text.
_MISSING = {"NA", "N/A", "#N/A", "NaN", "NULL"}
_LABELS = {"sense", "pos", "lemma", "language", "span", "start", "end", "index"}
_TARGET_ROLES = {"word", "lemma", "span", "start", "index", "kwic"}
_DWUG_SUFFIX = re.compile(r"(.+)_(nn|vb|jj|rb)")
_BARE_FORMULA = re.compile(r"[-+=@].*[^\W\d]")
_EMPHASIS = re.compile(r"<(\w+)>[^<]{1,40}</\1>|\*\*\w[^*]{0,40}\*\*|\{\{\w[^{}]{0,40}\}\}")
# Sketch Engine can show attributes for the hit alone. But a hit may also be TCP/IP.
_TAGGED_HIT = re.compile(r"\S+[_/][A-Z][A-Z0-9$+.:-]*")
_LIST_OF_WORDS = re.compile(r"""\[\s*["'].*["']\s*\]""", re.DOTALL)
_BETWEEN_NUMBERS = re.compile(r"[\[\],;|\s]+")


# A row's text by role, which is empty for a role that the table lacks.
_Values = defaultdict[str, str]


class RowReader:
    """Reads the rows of one table, whose first rows show how its text is marked."""

    def __init__(self, table: Table, columns: dict[str, str], sample: list[Row]) -> None:
        self.columns, self.log = columns, RowLog(file := table.file)
        self._file, self._options = file, file.options
        texts = [row.text(columns.get("text")) for row in sample]
        parts = [columns[role] for role in ("text", "left", "kwic", "right") if role in columns]
        lines, half = [" ".join(map(row.text, parts)) for row in sample], len(sample) / 2
        self._has_offsets = "span" in columns or "start" in columns
        # Marks count if most rows have them. In a few rows they are just text: [sic].
        hits = sum(bool(concordances.HIT.search(line)) for line in lines)
        self._has_hits = hits > half and not (self._has_offsets or "index" in columns)
        prose = [text for text in texts if not _LIST_OF_WORDS.fullmatch(text)]
        brackets = [mark[0] for text in prose if (mark := targets.MARK.search(text))]
        self._is_bracketed = len(brackets) > half and not self._has_hits
        is_marked = self._has_hits or self._is_bracketed
        is_marked |= plain_name(columns.get("text", "")) == "concordanceline"
        self.has_targets = is_marked or not _TARGET_ROLES.isdisjoint(columns)
        # An export of ours guards every formula, so one that is bare shows another origin.
        is_foreign = file.options.reader == "dwug" or any(map(_BARE_FORMULA.match, texts))
        self._is_guarded = table.may_be_guarded and not is_foreign
        self._is_tagged = concordances.are_tagged(lines)

        emphases = [mark[0] for text in texts if (mark := _EMPHASIS.search(text))]
        if len(emphases) > half and not is_marked:
            file.warn(f"marks such as {emphases[0]!r} are kept as text. Targets need [brackets].")
        elif brackets and not (self.has_targets or "sense" in columns or file.options.parallel):
            file.warn("[brackets] are kept as text. They mark targets when most rows have them.")
        are_hits_tagged = all(_TAGGED_HIT.search(row.text(columns.get("kwic"))) for row in sample)
        if self._is_tagged and (self._has_hits or "kwic" in columns):
            file.warn("the words carry tags, as in port_NN1, which are left out.")
        elif self._is_tagged or (sample and are_hits_tagged):
            file.warn("words seem to carry tags, as in port/NN. If so, export them without.")

    def sentences(self, row: Row, row_id: str) -> list[Sentence]:
        """One sentence, one for each language's column, or none. Their tokens are the targets."""
        cells, text_column = row.cells, self.columns.get("text")
        if row.fault:
            raise row.fault
        # Korp ends a concordance with lines about its query.
        has_no_hit = "kwic" in self.columns and not row.text(self.columns["kwic"])
        if not cells or (has_no_hit and row.text(next(iter(cells))).startswith("##")):
            return []
        if row.lacks:
            remedy = 'Add the rest, even if empty, and put "quotes" around text with a line break.'
            raise RowError(
                f"the row has only {len(cells)} of {len(cells) + row.lacks} cells.", remedy
            )
        if text_column and text_column not in cells and not self._options.parallel:
            raise RowError(f"there is no {text_column!r}, only {listed([*cells])}.", "Add it.")
        if self._is_guarded:
            keep = not self._has_offsets
            plain = {name: unguarded(cell, keep_quotation=keep) for name, cell in cells.items()}
            if not self._has_offsets or plain == cells:
                return self._sentences(row._replace(cells=plain), row_id)
            # The offsets may show that the apostrophe is part of the text after all.
            with suppress(RowError):
                return self._sentences(row._replace(cells=plain), row_id)
        return self._sentences(row, row_id)

    def _sentences(self, row: Row, row_id: str) -> list[Sentence]:
        options, values = self._options, _Values(str)
        if options.parallel:
            values["parallel_id"] = row_id
        for role, name in self.columns.items():
            check_length(text := _text(row.cells.get(name), role), self._file.at(row.number))
            is_counted = self._has_offsets and role in ("text", "text_pair")
            values[role] = text if is_counted else text.strip()
        spare = (name for name in row.cells if name not in self.columns.values())
        meta = {name: text for name in spare if (text := row.text(name))}
        if fault := _NOT_TEXT.search("".join([*values.values(), *meta, *meta.values()])):
            raise RowError(f"{fault[0]!r} is not a character of text.", "Remove it.")
        if options.reader == "dwug":
            # Its files are all called uses.csv, and each is about one lemma, such as plane_nn.
            values["dataset"] = values["lemma"]
            if suffix := _DWUG_SUFFIX.fullmatch(values["lemma"]):
                values["lemma"], values["pos"] = suffix.groups()
        if (tag := values["pos"]) and not universal_pos(tag):
            meta[self.columns["pos"]] = tag
            # Each DWUG has its own tagset and a file for each word, and so dozens of notices.
            if options.reader != "dwug":
                self.log.note("the tag is not a Universal one, and is kept in `meta`", repr(tag))
        codes = [role.removeprefix("text:") for role in values if role.startswith("text:")]
        versions = [_in_language(values, code) for code in codes] or [values]
        sentences = [s for version in versions if (s := self._sentence(row, version, meta))]
        expects_target = self.has_targets and not (options.words or "is_target" in self.columns)
        if not sentences or (expects_target and not sentences[0].tokens):
            self.log.note("no target is given" if sentences else "there is no text to store")
        return sentences

    def _sentence(self, row: Row, values: _Values, meta: dict[str, str]) -> Sentence | None:
        is_parallel, tag = self._options.parallel, values["language"]
        language = language_code(tag) if tag else self._options.language
        if language is None and (tag or is_parallel):
            remedy = f"Mend it, or set the column aside with {option('columns', {'language': ''})}."
            raise RowError(f"{tag!r} is not a language code, such as en or deu.", remedy)
        senses = _senses(row.cells, self.columns["sense"]) if values["sense"] else ()
        lacks_pair = is_parallel and values.get("text_pair") == ""
        texts, segment = [values["text"], values["text_pair"]], int(values["segment"] == "1")
        word, id_, spans = values["word"], values["instance_id"], list[Span]()
        if "kwic" in self.columns:
            line = concordances.joined(values["left"], values["kwic"], values["right"])
            texts[0], spans = concordances.read_hits(line, tagged=self._is_tagged)
        elif not texts[0].strip() or lacks_pair:
            if not is_parallel and (texts[1] or senses or values["word"] or values["lemma"]):
                raise RowError("the row has no text.", "Fill it in, or remove the row.")
            return None
        elif self._has_hits and concordances.HIT.search(texts[0]):
            texts[0], spans = concordances.read_hits(texts[0], tagged=self._is_tagged)
            texts[1] = " ".join(concordances.unmarked(texts[1]).split())
        elif values["is_target"].lower() not in ("false", "0"):
            name = word or values["lemma"] or self._options.lemma or ""
            checker = SpanChecker(texts[segment], name, language, self.log.note, bool(word))
            texts[segment], spans = self._locate(checker, row, values, senses)
        if is_parallel and not values["parallel_id"]:
            raise RowError(f"{self.columns['parallel_id']!r} is empty.", "Give each row its id.")

        tokens = [Token(texts[segment][start:end], start, end, segment) for start, end in spans]
        lemma = values["lemma"] or _keyed_lemma(senses) or self._options.lemma or ""
        if word and not lemma and not all(targets.agrees(t.form, word, language) for t in tokens):
            # The dictionary would not lead from this form to the row's word.
            lemma = targets.GAP.sub(" ", word)
        for number, token in enumerate(tokens, 1):
            token.lemma, token.senses, token.is_target = as_lemma(lemma) or None, senses, True
            token.pos = universal_pos(values["pos"]) or (key_pos(senses[0]) if senses else None)
            token.instance_id = f"{id_}#{number}" if id_ and number > 1 else id_ or None
        return Sentence(
            texts[0],
            tokens,
            text_pair=texts[1] if texts[1].strip() else None,
            dataset=values["dataset"] or None,
            document=values["document"] or None,
            language=language,
            parallel_id=values["parallel_id"] or None,
            meta={**meta, self.columns["instance_id"]: id_} if id_ and not tokens else meta,
        )

    def _locate(
        self, checker: SpanChecker, row: Row, values: _Values, senses: Sequence[str]
    ) -> tuple[str, list[Span]]:
        """The text without its marks, and its targets."""
        text, name, is_named = checker.text, checker.name, values["word"] or values["lemma"]
        marks, text_column = targets.MARK.findall(text), self.columns.get("text", "")
        trusts_marks = self._is_bracketed or (senses and not name)
        if offsets := _offsets(values):
            spans = checker.checked_offsets(offsets)
        elif index := values["index"]:
            indexes = list(filter(None, _BETWEEN_NUMBERS.split(index))) or [index]
            lists = [text_column, *(n for n in row.cells if plain_name(n) == "tokens")]
            tokens = next(filter(None, (cell_list(row.cells.get(name)) for name in lists)), None)
            word = values["word"] if len(indexes) == 1 else ""
            spans = [targets.span_from_index(text, index, word, tokens) for index in indexes]
        elif marks and (trusts_marks or any(map(checker.agrees, [*marks, " ".join(marks)]))):
            text, spans = targets.unmark(text, name, checker.language)
        elif is_named or (name and senses):
            spans = targets.spans_from_word(text, name, checker.language, checker.is_word)
        elif senses:
            raise RowError(
                "the row has a sense, but nothing says which word has it.",
                "Put the word in [brackets], name its column with "
                f"{option('columns', {'word': 'NAME'})}, or give {option('lemma')}.",
            )
        else:
            return text, []
        # One bracket or token with no name to check it by cannot have slipped, and may be a stem.
        if not offsets and (name or len(spans) > 1):
            spans = replace(checker, text=text).checked(spans)
        if not is_named and len(spans) == 1 and (keyed := _keyed_lemma(senses)):
            replace(checker, text=text, name=keyed).check_hint(spans[0])
        return text, spans


def _in_language(values: _Values, code: str) -> _Values:
    """The row as if this language's columns were its only text."""
    texts = {role.partition(":")[0]: v for role, v in values.items() if role.endswith(f":{code}")}
    return values | texts | {"language": code}


def _keyed_lemma(senses: Sequence[str]) -> str | None:
    return senses[0].partition("%")[0] if senses and key_pos(senses[0]) else None


def _offsets(values: Mapping[str, str]) -> str:
    """The row's span, or the same from its `start` and `end`, which may each be a list."""
    span, start, end = (values.get(role, "") for role in ("span", "start", "end"))
    if span or not (start or end):
        return "" if span == "[]" else span
    if values.get("word") and start.isdecimal() and "end" not in values:
        return f"{start}:{int(start[:9]) + len(values['word'])}"
    starts, ends = (_BETWEEN_NUMBERS.split(numbers.strip("[]")) for numbers in (start, end))
    if len(starts) != len(ends) or not all(ends):
        return f"{start}:{end}".strip(":")
    return " ".join(map(":".join, zip(starts, ends, strict=True)))


def _text(cell: object, role: str) -> str:
    items = cell_list(cell) if role != "span" else None
    if isinstance(cell, Mapping) or (role == "lemma" and len(items or ()) > 1):
        remedy = f"Name another column for it, or none with {option('columns', {role: ''})}."
        raise RowError(f"the {role} is {cell_text(cell)[:60]}, not one value.", remedy)
    text = cell_text(cell) if items is None else " ".join(items)
    return "" if role in _LABELS and items is None and text.strip() in _MISSING else text


def _senses(cells: Mapping[str, object], column: str) -> tuple[str, ...]:
    """A cell is one label, unless it is a list or holds several WordNet keys."""
    cell = cells[column]
    if isinstance(cell, str) and re.fullmatch(r"\[[\d,\s]*\]", cell):
        cell = re.findall(r"\d+", cell)
    labels = [unicodedata.normalize("NFC", label) for label in cell_items(cell)]
    keys = [key for label in labels for key in re.split(r"[\s;,|]+", label) if key]
    senses = tuple(dict.fromkeys(keys if all(map(key_pos, keys)) else labels))
    # Our exports have the first key in `sense` and all in `senses`, unless one was edited.
    every = tuple(cell_list(cells.get("senses")) or ())
    return every if every[:1] == senses else senses
