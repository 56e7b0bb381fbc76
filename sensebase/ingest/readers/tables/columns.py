"""Which row of a table is its header, and which column plays which role."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.languages import named_language
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.records import ReadOptions
from sensebase.messages import option

TITLE_ROWS = 50
_TEXT = "text sentence premise sentence1 text_a sent utterance example quotation"
# Role → its usual names, the likeliest first. Case, spaces and punctuation do not count.
CORPUS_ROLES = {
    "text": f"{_TEXT} context usage concordance_line tokens",
    "text_pair": "text_pair hypothesis hypo sentence2 text_b",
    "word": "word target_word target form word_form token keyword",
    "span": "span char_span target_span indexes_target_token indices_target_token offsets",
    "start": "char_start start start_char target_start start_offset begin start1",
    "end": "char_end end end_char target_end end_offset end1",
    "index": "token_index target_index word_index token_idx target_idx word_idx",
    "lemma": "lemma target_lemma headword lexeme",
    "pos": "pos upos part_of_speech pos_tag word_class",
    "sense": "sense senses sense_key sense_id sense_label word_sense",
    "left": "left left_context context_before before pre",
    "kwic": "kwic node query_item search_term center match hit",
    "right": "right right_context context_after after post",
    "language": "language lang",
    "parallel_id": "parallel_id",
    "instance_id": "instance_id identifier",
    "document": "document document_id doc_id doc",
    "dataset": "dataset",
}
_PARALLEL_ROLES = {
    **CORPUS_ROLES,
    # In parallel text, `context` is a note to translators and `target` a translation.
    "text": f"{_TEXT} tokens",
    "word": "word target_word",
    "parallel_id": "parallel_id pair_id id sentence_id sent_id segment_id row_id",
}
# Published layouts whose names would mean something else in another table: the columns that tell
# each layout, and role → column. A role that the user gives wins.
_LAYOUTS = {
    # AXOLOTL and RUSSE, whose `word` is the headword.
    "usage_id word orth": {"lemma": "word", "instance_id": "usage_id"},
    "word gold_sense_id positions": {"lemma": "word", "sense": "goldsenseid", "span": "positions"},
    # Our own view `occurrences`.
    "char_start is_target": {"is_target": "is_target"},
    "char_start segment text_pair": {"segment": "segment"},
}


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold()) or name


@lru_cache
def _plain_names(names: str) -> list[str]:
    return list(map(plain_name, names.split()))


class Header(NamedTuple):
    """The number of the last row above the data, the columns' names, and role → name."""

    number: int
    names: list[str]
    columns: dict[str, str]


@dataclass(frozen=True)
class Roles:
    """The usual names of each role, and the user's own, which win.

    With `languages`, a column may also be the text of one language, such as `de` or `premise_de`.
    Its role is then `text:de` or `text_pair:de`.
    """

    usual: Mapping[str, str]
    mapped: Mapping[str, str] = field(default_factory=dict)
    languages: bool = False

    def __post_init__(self) -> None:
        for role in self.mapped:
            if role not in self.usual and not (self.languages and self._language_role(role, True)):
                raise InputError(
                    f"{option('columns', {role: self.mapped[role]})}: {role!r} is not a role. "
                    f"The roles are {', '.join(self.usual)}."
                )

    @property
    def are_numbers(self) -> bool:
        """Whether the user names columns by their place, as for a table with no header."""
        return "".join(self.mapped.values()).isdecimal()

    def find(self, header: Sequence[str]) -> dict[str, str]:
        """Role → column, for the roles that this header has."""
        every = {plain_name(name): name for name in reversed(header) if name}
        columns = {
            role if role in self.usual else str(self._language_role(role, True)): every[key]
            for role, name in self.mapped.items()
            if (key := plain_name(name)) in every
        }
        spare = {key: name for key, name in every.items() if name not in columns.values()}
        layouts = [
            layout
            for signs, layout in _LAYOUTS.items()
            if "span" in self.usual and every.keys() >= {*_plain_names(signs)}
        ]
        for role, names in (pair for known in (*layouts, self.usual) for pair in known.items()):
            for key in _plain_names(names):
                if key in spare and role not in self.mapped and role not in columns:
                    columns[role] = spare.pop(key)
        for name in header if self.languages and "text" not in columns else ():
            if name in spare.values() and (language_role := self._language_role(name)):
                columns.setdefault(language_role, name)
        return columns

    def require(self, header: Sequence[str], where: str, required: Iterable[str] = ()) -> None:
        """Refuses a header without the `required` roles or a column that the user named."""
        columns, present = self.find(header), {"", *map(plain_name, header)}
        absent = [repr(name) for name in self.mapped.values() if plain_name(name) not in present]
        if absent := absent or [f"for {role}" for role in required if role not in columns]:
            raise InputError(
                f"{where} has no column {absent[0]}: its columns are {listed(header)}. "
                f"Give one of them a role with {option('columns', {'ROLE': 'NAME'})}."
            )

    def find_header(self, rows: Iterable[tuple[int, Sequence[object]]]) -> Header:
        """The early row with the most known names, or else the first of the widest."""
        early = islice(rows, 200 if self.are_numbers else TITLE_ROWS)
        texts = [(number, [cell_text(cell).strip() for cell in cells]) for number, cells in early]
        if self.are_numbers and (numbered := self._numbered_header(texts)):
            return numbered
        best, best_score, widest = Header(0, [], {}), (0, 0), 0
        for number, names in texts:
            columns, width = self.find(names), sum(map(bool, names))
            # Below a row that is just as wide, one known name is only a cell that says "text". But
            # Sketch Engine's header may be no wider than the titles above it.
            is_header = len(columns) > 1 or width > widest or names[:1] == ["Reference"]
            is_header |= bool(columns.keys() & self.mapped.keys())
            score = (len(columns), 0) if columns and is_header else (0, width)
            if score > best_score:
                best, best_score = Header(number, names, columns), score
            if len(columns) == width > 1:
                break
            widest = max(widest, width)
        return best

    def _numbered_header(self, rows: Sequence[tuple[int, list[str]]]) -> Header | None:
        """Names the columns by their place, from 1, unless they have those numbers as names."""
        number, first = next((row for row in rows if any(row[1])), (0, []))
        chosen, has_spaces = {*self.mapped.values()} - {""}, any(" " in cell for cell in first)
        # pandas calls columns 0, 1, 2, and a header may have years.
        if chosen <= set(first) and not has_spaces:
            return None
        # The usual width, since a separator within a cell makes one row wider than the table.
        widths = Counter(len(cells) for _, cells in rows if any(cells))
        width = min(widths, key=lambda count: (-widths[count], count), default=0)
        if has_spaces or any(map(str.isdecimal, first)) or not Roles(self.usual).find(first):
            # There is no header to pass over, but narrower rows above the table are its titles.
            number = next((n - 1 for n, cells in rows if len(cells) >= width), 0)
        names = [n if n in chosen else f"column {n}" for n in map(str, range(1, width + 1))]
        return Header(number, names, self.find(names))

    def _language_role(self, name: str, is_given: bool = False) -> str | None:
        if language := named_language(name, rare=is_given) or named_language(name.lower()):
            return f"text:{language}"
        for role in ("text_pair", "text"):
            usual = self.usual[role].replace(" ", "|")
            affix = re.fullmatch(rf"(?:{usual})[-_ .](.+)|(.+)[-_ .](?:{usual})", name, re.I)
            if affix and (language := named_language(affix[1] or affix[2])):
                return f"{role}:{language}"
        return None


def corpus_roles(options: ReadOptions) -> Roles:
    usual = _PARALLEL_ROLES if options.parallel else CORPUS_ROLES
    return Roles(usual, options.columns, languages=options.parallel)


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:30]) for name in names if name]
    return ", ".join(shown[:15]) + (", …" if len(shown) > 15 else "") or "unnamed"
