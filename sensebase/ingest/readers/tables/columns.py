"""Which column of a table plays which role."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sensebase.errors import InputError
from sensebase.ingest.readers.languages import named_language
from sensebase.messages import option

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
PARALLEL_ROLES = {
    **CORPUS_ROLES,
    # In parallel text, `context` is a note to translators and `target` a translation.
    "text": f"{_TEXT} tokens",
    "word": "word target_word",
    "parallel_id": "parallel_id pair_id id sentence_id sent_id segment_id row_id",
}
DICTIONARY_ROLES = {
    "lemma": "lemma headword word lexeme",
    "pos": CORPUS_ROLES["pos"],
    "sense": "sense sense_key sense_id key id",
    "gloss": "gloss definition meaning",
    "examples": "examples example",
}
# Published layouts whose names would mean something else in another table: the columns that tell
# each layout, and role → column. A role that the user gives wins.
_LAYOUTS = {
    # AXOLOTL and RUSSE, whose `word` is the headword.
    "usage_id word orth": {"lemma": "word", "instance_id": "usage_id"},
    "word gold_sense_id positions": {
        "lemma": "word",
        "sense": "gold_sense_id",
        "span": "positions",
    },
    # Our own view `occurrences`.
    "char_start is_target": {"is_target": "is_target"},
    "char_start segment text_pair": {"segment": "segment"},
}


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold())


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
            if role not in self.usual and not (self.languages and self._mapped_role(role)):
                raise InputError(
                    f"{option('columns', {role: self.mapped[role]})}: {role!r} is not a role. "
                    f"The roles are {', '.join(self.usual)}."
                )

    @property
    def are_numbers(self) -> bool:
        """Whether the user names columns by their place, as for a table with no header."""
        names = [name for name in self.mapped.values() if name]
        return bool(names) and all(name.isdecimal() for name in names)

    def find(self, header: Sequence[str]) -> dict[str, str]:
        """Role → column, for the roles that this header has."""
        free = {plain_name(name) or name: name for name in reversed(header) if name}
        columns = {}
        for role, name in self.mapped.items():
            if column := free.get(plain_name(name) or name):
                columns[role if role in self.usual else self._mapped_role(role) or role] = column
        free = {key: name for key, name in free.items() if name not in columns.values()}
        for signs, layout in _LAYOUTS.items() if "span" in self.usual else ():
            if set(map(plain_name, signs.split())) <= set(map(plain_name, header)):
                for role, name in layout.items():
                    if role not in self.mapped and plain_name(name) in free:
                        columns[role] = free.pop(plain_name(name))
        for role, names in self.usual.items():
            key = next((key for key in names.replace("_", "").split() if key in free), None)
            if key and role not in self.mapped and role not in columns:
                columns[role] = free.pop(key)
        if self.languages and "text" not in columns:
            for name in header:
                if name in free.values() and (role_of_name := self._language_role(name)):
                    columns.setdefault(role_of_name, name)
        return columns

    def resolve(self, header: Sequence[str], where: str) -> dict[str, str]:
        """As `find`, but a column that the user named must be there, and no role's twice."""
        keys = [plain_name(name) or name for name in header]
        for role, name in self.mapped.items():
            if name and (plain_name(name) or name) not in keys:
                raise InputError(
                    f"{where} has no column {name!r} (from {option('columns', {role: name})}). "
                    f"Its columns are {listed(header)}."
                )
        return self.find(header)

    def rivals(self, role: str, header: Sequence[str]) -> list[str]:
        """The columns with no role whose names could have given them this one."""
        names, taken = self.usual[role].replace("_", "").split(), self.find(header).values()
        return [name for name in header if plain_name(name) in names and name not in taken]

    def _mapped_role(self, name: str) -> str | None:
        language = named_language(name, rare=True)
        return f"text:{language}" if language else self._language_role(name)

    def _language_role(self, name: str) -> str | None:
        if language := named_language(name) or named_language(name.lower()):
            return f"text:{language}"
        for role in ("text_pair", "text"):
            usual = self.usual[role].replace(" ", "|")
            affix = re.fullmatch(rf"(?:{usual})[-_ .](.+)|(.+)[-_ .](?:{usual})", name, re.I)
            if affix and (language := named_language(affix[1] or affix[2])):
                return f"{role}:{language}"
        return None


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:30]) for name in names if name]
    return ", ".join(shown[:15]) + (", …" if len(shown) > 15 else "") or "unnamed"
