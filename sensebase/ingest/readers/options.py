"""What the user may say about how input is read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields


@dataclass(frozen=True)
class ReadOptions:
    """The reading options of one ingest.

    Attributes:
        reader: the format, in place of the detected one.
        parallel: whether the input is translations of the same rows.
        columns: role (`text`, `word`, ...) → the name of the table's column that has it.
        language: the language of text that does not state its own.
        lemma: the word that the corpus is about. Its uses become targets with this lemma.
        meta: added to every sentence's `meta`.
        encoding: of text files that are not UTF-8 and have no byte order mark.
        spacy: the name or folder of a spaCy pipeline that fills in lemmas and POS.
    """

    reader: str | None = None
    parallel: bool = False
    columns: Mapping[str, str] = field(default_factory=dict)
    language: str | None = None
    lemma: str | None = None
    meta: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    spacy: str | None = None

    def given(self) -> dict[str, object]:
        """Only the options that were set, so that a new option leaves old sources equal."""
        values = {option.name: getattr(self, option.name) for option in fields(self)}
        return {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in values.items()
            if value
        }
