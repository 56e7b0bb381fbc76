"""Tokens and their offsets, for text that comes as a list of words."""

from __future__ import annotations

from sensebase.ingest.records import Token


class SpacedWords:
    """Builds a sentence of words joined by single spaces. Within a word, `_` is a space."""

    def __init__(self) -> None:
        self.tokens: list[Token] = []

    def add(
        self,
        word: str,
        *,
        lemma: str | None,
        pos: str | None,
        senses: tuple[str, ...] = (),
        instance_id: str | None = None,
    ) -> None:
        form = " ".join(word.replace("_", " ").split()) or word.strip()
        start = self.tokens[-1].char_end + 1 if self.tokens else 0
        is_target = bool(senses or instance_id)
        self.tokens.append(
            Token(form, start, start + len(form), 0, lemma, pos, senses, is_target, instance_id)
        )

    @property
    def text(self) -> str:
        return " ".join(token.form for token in self.tokens)
