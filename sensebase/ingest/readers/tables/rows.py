"""One row of a table as a sentence, with the word that it is about."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from sensebase.ingest.readers import targets
from sensebase.ingest.readers.tables.cells import cell_items, cell_list, cell_text, is_missing
from sensebase.ingest.readers.tables.columns import plain_name
from sensebase.ingest.readers.targets import RowError, Span
from sensebase.ingest.readers.words import check_length, gap, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.messages import option
from sensebase.schema.tags import key_pos, language_code, universal_pos

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
# The roles in which "NA" is a missing value. In the others it may be text.
_LABELS = {"sense", "pos", "lemma", "language", "span", "start", "end", "index"}
_DWUG_SUFFIX = re.compile(r"(.+)_(nn|vb|jj|rb)")


@dataclass
class RowReader:
    """Reads the rows of one table.

    Attributes:
        columns: role → column.
        bracketed: whether [brackets] in this table's text mark its targets.
        unknown_tags: gathers the POS tags that have no Universal equivalent.
    """

    columns: Mapping[str, str]
    options: ReadOptions
    bracketed: bool = False
    dataset: str | None = None
    unknown_tags: set[str] = field(default_factory=set)

    def sentences(self, cells: Mapping[str, object], row_id: str, where: str) -> Iterator[Sentence]:
        """One sentence, one for each language's column, or none if there is no text."""
        row = {role: _text(cells.get(name), role) for role, name in self.columns.items()}
        meta = {
            name: value
            for name, cell in cells.items()
            if name not in self.columns.values() and (value := cell_text(cell).strip())
        }
        for text in (*row.values(), *meta, *meta.values()):
            if fault := _NOT_TEXT.search(text):
                raise RowError(f"{fault[0]!r} is not a character of text. Remove it.")
        for role, text in row.items():
            check_length(text, where)
            if role not in ("text", "text_pair") or not self._has_offsets:
                row[role] = text.strip()
        if self.options.parallel and "parallel_id" not in row:
            row["parallel_id"] = row_id
        senses = _senses(cells.get(self.columns["sense"])) if row.get("sense") else ()
        tokens = self._listed_tokens(cells) if row.get("index") else None
        languages = [role.partition(":")[2] for role in row if role.startswith("text:")]
        for code in languages:
            own = {"text": row[f"text:{code}"], "language": code}
            if f"text_pair:{code}" in row:
                own["text_pair"] = row[f"text_pair:{code}"]
            yield from self._sentence({**row, **own}, senses, meta, tokens)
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
        listed: list[str] | None,
    ) -> Iterator[Sentence]:
        language = self._language(row.get("language", ""))
        if self.options.reader == "dwug":
            # Its files are all called uses.csv, and each is about one lemma, such as plane_nn.
            row["dataset"] = row.get("lemma", "")
            if suffix := _DWUG_SUFFIX.fullmatch(row["dataset"]):
                row["lemma"], row["pos"] = suffix.groups()
        text, pair = row.get("text", ""), row.get("text_pair", "")
        span: Span | None
        if "kwic" in row:
            text, span = join_concordance(row.get("left", ""), row["kwic"], row.get("right", ""))
        elif self.options.parallel and not (text.strip() and row.get("text_pair", "-").strip()):
            return
        elif not text.strip():
            if pair or senses or row.get("word") or row.get("lemma"):
                raise RowError("the row has no text. Fill it in, or remove the row.")
            return
        else:
            text, span = self._locate(text, row, language, bool(senses), listed)
        if self.options.parallel and not row["parallel_id"]:
            raise RowError(f"{self.columns['parallel_id']!r} is empty. Give each row its id.")
        target = self._target(text, span, row, senses) if span else None
        if row.get("pos") and not universal_pos(row["pos"]):
            self.unknown_tags.add(row["pos"])
            meta = {**meta, self.columns["pos"]: row["pos"]}
        if row.get("instance_id") and target is None:
            meta = {**meta, self.columns["instance_id"]: row["instance_id"]}
        tokens = split_words(text, language, target=target) + split_words(pair, language, segment=1)
        if tokens:
            yield Sentence(
                text,
                tokens,
                text_pair=pair if pair.strip() else None,
                dataset=row.get("dataset") or self.dataset,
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
        has_sense: bool,
        listed: list[str] | None,
    ) -> tuple[str, Span | None]:
        word, lemma = row.get("word", ""), row.get("lemma", "")
        offsets = row.get("span") or f"{row.get('start', '')}:{row.get('end', '')}".strip(":")
        if word and row.get("start", "").isdecimal() and "end" not in row:
            offsets = f"{row['start']}:{int(row['start'][:9]) + len(word)}"
        marks, name = targets.marked_words(text), word or lemma or self.options.lemma or ""
        trusts_marks = self.bracketed or (has_sense and not name)
        if offsets:
            # DWUG's spans may be part of a compound.
            whole_words = self.options.reader != "dwug"
            span = targets.span_from_offsets(text, offsets, word, whole_words=whole_words)
        elif row.get("index"):
            span = targets.span_from_index(text, row["index"], word, listed)
        elif marks and (trusts_marks or any(targets.agrees(m, name, language) for m in marks)):
            text, span = targets.unmark(text, name, language)
        elif word or lemma or (name and has_sense):
            return text, targets.span_from_word(text, name, language, is_lemma=not word)
        elif has_sense:
            raise RowError(
                "the row has a sense, but nothing says which word has it. Put the word in "
                f"[brackets], name its column with {option('columns', {'word': 'NAME'})}, or give "
                f"{option('lemma')}."
            )
        else:
            return text, None
        form = text[span[0] : span[1]]
        if word and not targets.agrees(form, word, language):
            raise RowError(
                f"the row points at {form!r}, but its word is {word!r}. Mend one of them. "
                "Offsets and token indexes count from 0."
            )
        if name and not (word or offsets) and targets.misses_lemma(text, span, name, language):
            remedy = "Token indexes count from 0" if row.get("index") else "Bracket that use too"
            raise RowError(
                f"the row points at {form!r}, but its lemma {name!r} is used elsewhere in it. "
                f"{remedy}. If {form!r} is meant, say so in a `word` column."
            )
        return text, span

    def _target(
        self, text: str, span: Span, row: Mapping[str, str], senses: tuple[str, ...]
    ) -> Token:
        start, end = span
        keyed_pos = key_pos(senses[0]) if senses else None
        keyed_lemma = senses[0].partition("%")[0] if keyed_pos else None
        lemma = row.get("lemma") or keyed_lemma or self.options.lemma
        return Token(
            text[start:end],
            start,
            end,
            lemma=targets.as_lemma(lemma) if lemma else None,
            pos=universal_pos(row.get("pos", "")) or keyed_pos,
            senses=senses,
            is_target=True,
            instance_id=row.get("instance_id") or None,
        )

    def _language(self, tag: str) -> str | None:
        language = language_code(tag) if tag else self.options.language
        if language is None and (tag or self.options.parallel):
            raise RowError(
                f"{tag!r} is not a language code, such as en or deu. Mend it, or set the column "
                f"aside with {option('columns', {'language': ''})}."
            )
        return language


def _text(cell: object, role: str) -> str:
    if role in _LABELS and is_missing(cell):
        return ""
    items = cell_list(cell) if role != "span" else None
    if isinstance(cell, Mapping) or (role == "lemma" and len(items or ()) > 1):
        raise RowError(
            f"the {role} is {cell_text(cell)[:60]}, not one value. Name another column with "
            f"{option('columns', {role: 'NAME'})}, or none with {option('columns', {role: ''})}."
        )
    return cell_text(cell) if items is None else " ".join(items)


def _senses(cell: object) -> tuple[str, ...]:
    """A cell is one label, unless it is a list or holds several WordNet keys."""
    labels = [unicodedata.normalize("NFC", label) for label in cell_items(cell)]
    keys = [key for label in labels for key in re.split(r"[\s;,|]+", label) if key]
    return tuple(dict.fromkeys(keys if all(key_pos(key) for key in keys) else labels))


_SENTENCE_EDGE = re.compile(r"</?[sp](?:\s[^<>]*)?>")
# Sketch Engine's other structure marks. <g/> glues two tokens together.
_GLUE = re.compile(r"\s*<g\s*/>\s*")
_STRUCTURE = re.compile(r"</?(?:doc|coll)(?:\s[^<>]*)?>")


def join_concordance(left: str, hit: str, right: str) -> tuple[str, Span]:
    """The hit's own sentence where <s> marks show it, else all the context, and the hit's span."""
    left = _cleaned(_SENTENCE_EDGE.split(left)[-1])
    hit = _cleaned(_SENTENCE_EDGE.sub(" ", hit))
    right = _cleaned(_SENTENCE_EDGE.split(right)[0])
    if not hit:
        raise RowError("the concordance line has no hit. Fill it in, or remove the line.")
    left += gap(left, hit)
    return left + hit + gap(hit, right) + right, (len(left), len(left) + len(hit))


def _cleaned(text: str) -> str:
    return " ".join(_STRUCTURE.sub(" ", _GLUE.sub("", text)).split())
