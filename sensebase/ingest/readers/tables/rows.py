"""One row of a table as a sentence, with the words that it is about."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from sensebase.ingest.readers import targets
from sensebase.ingest.readers.faults import RowError
from sensebase.ingest.readers.spans import Checked, Named, check_offsets, check_spans, doubt_of_key
from sensebase.ingest.readers.tables import concordances
from sensebase.ingest.readers.tables.cells import (
    WRITTEN_LIST,
    cell_items,
    cell_list,
    cell_text,
    is_missing,
    unguarded,
)
from sensebase.ingest.readers.tables.columns import listed, plain_name
from sensebase.ingest.readers.tables.grids import Row, Table
from sensebase.ingest.readers.words import as_lemma, check_length
from sensebase.ingest.records import ReadOptions, Sentence, Span, Token
from sensebase.messages import option, warn
from sensebase.schema.tags import key_pos, language_code, universal_pos

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# The roles in which "NA" is a missing value. In the others it may be text.
_LABELS = {"sense", "pos", "lemma", "language", "span", "start", "end", "index"}
_DWUG_SUFFIX = re.compile(r"(.+)_(nn|vb|jj|rb)")
_BARE_FORMULA = re.compile(r"[-+=@].*[^\W\d]")
_OTHER_MARK = re.compile(r"<(\w+)>[^<]{1,40}</\1>|\*\*\w[^*]{0,40}\*\*|\{\{\w[^{}]{0,40}\}\}")
_BETWEEN_NUMBERS = re.compile(r"[\[\],;|\s]+")


class RowReader:
    """Reads the rows of one table, whose first rows show how its text is marked.

    Attributes:
        columns: role → column.
        bracketed_rows: how many of the first rows have [brackets].
        has_marks: whether brackets mark the targets, or a concordancer's marks such as <<< >>>.
        unknown_tags: gathers the POS tags that have no Universal equivalent.
        doubt: what the user should hear about the last row's target, if anything.
    """

    def __init__(
        self, table: Table, columns: Mapping[str, str], sample: Sequence[Row], options: ReadOptions
    ) -> None:
        def sampled(*roles: str) -> list[str]:
            names = [columns[role] for role in roles if role in columns]
            return [" ".join(cell_text(row.cells.get(name)) for name in names) for row in sample]

        self.columns, self._options = columns, options
        self.unknown_tags: set[str] = set()
        self.doubt: str | None = None
        texts, lines = sampled("text"), sampled("text", "left", "kwic", "right")
        # Marks count if most rows have them. In a few rows they are just text: [sic].
        hits = sum(bool(concordances.HIT.search(line)) for line in lines)
        self._has_hits = hits > len(sample) / 2 and not columns.keys() & {"span", "start", "index"}
        prose = [text for text in texts if not WRITTEN_LIST.fullmatch(text)]
        self.bracketed_rows = sum(bool(targets.marked_words(text)) for text in prose)
        self._is_bracketed = not self._has_hits and self.bracketed_rows > len(sample) / 2
        self.has_marks = self._has_hits or self._is_bracketed
        # An export of ours guards every formula, so one that is bare shows another origin.
        is_foreign = options.reader == "dwug" or any(map(_BARE_FORMULA.match, texts))
        self._is_guarded = table.may_be_guarded and not is_foreign
        self._is_tagged, label = concordances.are_tagged(lines), table.file.label
        others = [mark[0] for text in texts if (mark := _OTHER_MARK.search(text))]
        if len(others) > len(sample) / 2 and not self.has_marks:
            warn(
                f"{label}: marks such as {others[0]!r} are kept as text. If they show the "
                "targets, write [brackets] in their place."
            )
        if self._is_tagged and (self._has_hits or "kwic" in columns):
            warn(f"{label}: the words carry tags, as in port_NN1, which are left out.")
        elif self._is_tagged or concordances.are_tagged_hits(sampled("kwic")):
            warn(
                f"{label}: the {'words' if self._is_tagged else 'hits'} seem to carry tags, as in "
                "port_NN1 or port/NN, and are stored with them. If so, export them without."
            )

    def sentences(self, row: Row, row_id: str, where: str) -> list[Sentence]:
        """One sentence, one for each language's column, or none if there is no text.

        Their tokens are just the targets.
        """
        cells, text_column, self.doubt = row.cells, self.columns.get("text"), None
        if row.fault:
            raise row.fault
        if row.missing:
            raise RowError(
                f"the row has only {len(cells)} of its {len(cells) + row.missing} cells.",
                'Add the rest, even if empty, and put "quotes" around text with a line break.',
            )
        if text_column and text_column not in cells and not self._options.parallel:
            raise RowError(
                f"there is no {text_column!r}, only {listed([*cells])}.", "Add the text."
            )
        plain = unguarded(cells, keep_quotations=not self._has_offsets) if self._is_guarded else {}
        if plain and plain != cells:
            try:
                return list(self._sentences(plain, row_id, where))
            except RowError:
                # The offsets may show that the apostrophe is part of the text after all.
                if not self._has_offsets:
                    raise
        return list(self._sentences(cells, row_id, where))

    def _sentences(
        self, cells: Mapping[str, object], row_id: str, where: str
    ) -> Iterator[Sentence]:
        row = {role: _text(cells.get(name), role) for role, name in self.columns.items()}
        meta = {
            name: value
            for name, cell in cells.items()
            if name not in self.columns.values() and (value := cell_text(cell).strip())
        }
        for text in (*row.values(), *meta, *meta.values()):
            if fault := _NOT_TEXT.search(text):
                raise RowError(f"{fault[0]!r} is not a character of text.", "Remove it.")
        for role, text in row.items():
            check_length(text, where)
            if role not in ("text", "text_pair") or not self._has_offsets:
                row[role] = text.strip()
        if self._options.parallel and "parallel_id" not in row:
            row["parallel_id"] = row_id
        senses = _senses(cells.get(self.columns["sense"])) if row.get("sense") else ()
        # Our exports have the first key in `sense` and all in `senses`, unless one was edited.
        every = tuple(cell_list(cells.get("senses")) or ())
        senses = every if every[:1] == senses else senses
        tokens = self._listed_tokens(cells) if row.get("index") else None
        languages = [role.partition(":")[2] for role in row if role.startswith("text:")]
        for code in languages:
            translation = {"text": row[f"text:{code}"], "language": code}
            if f"text_pair:{code}" in row:
                translation["text_pair"] = row[f"text_pair:{code}"]
            yield from self._sentence({**row, **translation}, senses, meta, tokens)
        if not languages:
            yield from self._sentence(row, senses, meta, tokens)

    @property
    def _has_offsets(self) -> bool:
        return "span" in self.columns or "start" in self.columns

    def _listed_tokens(self, cells: Mapping[str, object]) -> list[str] | None:
        """What a token index counts, if the row has its words as a list."""
        names = [self.columns.get("text", ""), *(n for n in cells if plain_name(n) == "tokens")]
        return next(filter(None, (cell_list(cells.get(name)) for name in names)), None)

    def _sentence(
        self,
        row: dict[str, str],
        senses: tuple[str, ...],
        meta: dict[str, str],
        tokens: list[str] | None,
    ) -> Iterator[Sentence]:
        language = self._language(row.get("language", ""))
        if self._options.reader == "dwug":
            # Its files are all called uses.csv, and each is about one lemma, such as plane_nn.
            row["dataset"] = row.get("lemma", "")
            if suffix := _DWUG_SUFFIX.fullmatch(row["dataset"]):
                row["lemma"], row["pos"] = suffix.groups()
        texts = [row.get("text", ""), row.get("text_pair", "")]
        segment = int(row.get("segment") == "1")
        spans: list[Span] = []
        if "kwic" in row:
            line = concordances.joined(row.get("left", ""), row["kwic"], row.get("right", ""))
            texts[0], spans = concordances.read_hits(line, tagged=self._is_tagged)
        elif self._options.parallel and not (
            texts[0].strip() and row.get("text_pair", "-").strip()
        ):
            return
        elif not texts[0].strip():
            if texts[1] or senses or row.get("word") or row.get("lemma"):
                raise RowError("the row has no text.", "Fill it in, or remove the row.")
            return
        elif self._has_hits and concordances.HIT.search(texts[0]):
            texts[0], spans = concordances.read_hits(texts[0], tagged=self._is_tagged)
            texts[1] = " ".join(concordances.unmarked(texts[1]).split())
        elif row.get("is_target", "").lower() not in ("false", "0"):
            texts[segment], checked = self._locate(texts[segment], row, language, senses, tokens)
            spans, self.doubt = checked
            key = _keyed_lemma(senses)
            if key and len(spans) == 1 and not (self.doubt or row.get("word") or row.get("lemma")):
                self.doubt = doubt_of_key(texts[segment], spans[0], Named(key, language))
        if self._options.parallel and not row["parallel_id"]:
            raise RowError(f"{self.columns['parallel_id']!r} is empty.", "Give each row its id.")
        if row.get("pos") and not universal_pos(row["pos"]):
            self.unknown_tags.add(row["pos"])
            meta = {**meta, self.columns["pos"]: row["pos"]}
        if row.get("instance_id") and not spans:
            meta = {**meta, self.columns["instance_id"]: row["instance_id"]}
        yield Sentence(
            texts[0],
            list(self._targets(texts[segment], segment, spans, row, senses, language)),
            text_pair=texts[1] if texts[1].strip() else None,
            dataset=row.get("dataset") or None,
            document=row.get("document") or None,
            language=language,
            parallel_id=row.get("parallel_id") or None,
            meta=meta,
        )

    def _locate(
        self,
        text: str,
        row: Mapping[str, str],
        language: str | None,
        senses: tuple[str, ...],
        tokens: list[str] | None,
    ) -> tuple[str, Checked]:
        word = row.get("word", "")
        name = word or row.get("lemma") or self._options.lemma or ""
        named = Named(name, language, is_word=bool(word))
        marks = targets.marked_words(text)
        trusts_marks = self._is_bracketed or (bool(senses) and not name)
        if offsets := _offsets(row):
            return text, check_offsets(text, offsets, named)
        if row.get("index"):
            indexes = list(filter(None, _BETWEEN_NUMBERS.split(row["index"]))) or [row["index"]]
            whole = word if len(indexes) == 1 else ""
            spans = [targets.span_from_index(text, index, whole, tokens) for index in indexes]
        elif marks and (trusts_marks or any(map(named.agrees, [*marks, " ".join(marks)]))):
            text, spans = targets.unmark(text, name, language)
        elif word or row.get("lemma") or (name and senses):
            spans = targets.spans_from_word(text, name, language, is_lemma=not word)
        elif senses:
            raise RowError(
                "the row has a sense, but nothing says which word has it.",
                "Put the word in [brackets], name its column with "
                f"{option('columns', {'word': 'NAME'})}, or give {option('lemma')}.",
            )
        else:
            return text, ([], None)
        if len(spans) == 1 and not name:
            # Brackets and whole tokens cannot have slipped, and may hold part of a word.
            return text, (spans, None)
        return text, check_spans(text, spans, named)

    def _targets(
        self,
        text: str,
        segment: int,
        spans: Sequence[Span],
        row: Mapping[str, str],
        senses: tuple[str, ...],
        language: str | None,
    ) -> Iterator[Token]:
        keyed_pos = key_pos(senses[0]) if senses else None
        lemma = row.get("lemma") or _keyed_lemma(senses) or self._options.lemma
        word = row.get("word", "")
        is_unlike = word and not all(targets.agrees(text[a:b], word, language) for a, b in spans)
        if (self.doubt or is_unlike) and not lemma:
            # The dictionary would not lead from this form to the row's word.
            lemma = targets.GAP.sub(" ", word)
        name = row.get("instance_id")
        for number, (start, end) in enumerate(spans, 1):
            yield Token(
                text[start:end],
                start,
                end,
                segment,
                lemma=as_lemma(lemma) if lemma else None,
                pos=universal_pos(row.get("pos", "")) or keyed_pos,
                senses=senses,
                is_target=True,
                instance_id=f"{name}#{number}" if name and number > 1 else name or None,
            )

    def _language(self, tag: str) -> str | None:
        language = language_code(tag) if tag else self._options.language
        if language is None and (tag or self._options.parallel):
            raise RowError(
                f"{tag!r} is not a language code, such as en or deu.",
                f"Mend it, or set the column aside with {option('columns', {'language': ''})}.",
            )
        return language


def _keyed_lemma(senses: Sequence[str]) -> str | None:
    return senses[0].partition("%")[0] if senses and key_pos(senses[0]) else None


def _offsets(row: Mapping[str, str]) -> str:
    """The row's span, or the same from its `start` and `end`, which may each be a list."""
    if row.get("span") or not (row.get("start") or row.get("end")):
        return "" if row.get("span") == "[]" else row.get("span", "")
    if row.get("word") and row["start"].isdecimal() and "end" not in row:
        return f"{row['start']}:{int(row['start'][:9]) + len(row['word'])}"
    starts = _BETWEEN_NUMBERS.split(row["start"].strip("[]"))
    ends = _BETWEEN_NUMBERS.split(row.get("end", "").strip("[]"))
    if len(starts) != len(ends) or not all(ends):
        return f"{row['start']}:{row.get('end', '')}".strip(":")
    return " ".join(f"{start}:{end}" for start, end in zip(starts, ends, strict=True))


def _text(cell: object, role: str) -> str:
    if role in _LABELS and is_missing(cell):
        return ""
    items = cell_list(cell) if role != "span" else None
    if isinstance(cell, Mapping) or (role == "lemma" and len(items or ()) > 1):
        raise RowError(
            f"the {role} is {cell_text(cell)[:60]}, not one value.",
            f"Name another column with {option('columns', {role: 'NAME'})}, or none with "
            f"{option('columns', {role: ''})}.",
        )
    return cell_text(cell) if items is None else " ".join(items)


def _senses(cell: object) -> tuple[str, ...]:
    """A cell is one label, unless it is a list or holds several WordNet keys."""
    if isinstance(cell, str) and re.fullmatch(r"\[[\d,\s]*\]", cell):
        cell = re.findall(r"\d+", cell)
    labels = [unicodedata.normalize("NFC", label) for label in cell_items(cell)]
    keys = [key for label in labels for key in re.split(r"[\s;,|]+", label) if key]
    return tuple(dict.fromkeys(keys if all(key_pos(key) for key in keys) else labels))
