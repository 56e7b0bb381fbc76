"""A word's own input, in which it stands between markers, as word-in-context models want it."""

from sensebase.ingest.encoding.sentence_head import SentenceHead
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.schema.passages import Passage, Span


class Marker:
    """Follows the published code of XL-LEXEME, which XL-DURel's repeats.

    The text before a word, each marker, the word and the text after it are tokenized apart. A text
    of more than `capacity` sub-words keeps at most half of the spare room on each side.
    """

    def __init__(
        self, mark: str, tokenizer: Tokenizer, head: SentenceHead | None, capacity: int
    ) -> None:
        self._tokenizer, self._head = tokenizer, head
        self._opening, self._closing = map(tokenizer.marker_ids, mark.split("{}"))
        self._prompt = tokenizer.ids([head.as_read(head.prompt)])[0] if head else []
        self._room = max(1, capacity - len(self._prompt + self._opening + self._closing))

    def ids(self, passage: Passage, span: Span) -> tuple[list[int], slice]:
        """The input less special tokens, and the word's part of it. A pair gives one text."""
        text = (passage.text, passage.text_pair or "")[span.segment]
        parts = [
            " ".join([*passage.before, text[: span.start]]),
            text[span.start : span.end],
            " ".join([text[span.end :], *passage.after]),
        ]
        left, word, right = self._tokenizer.ids(
            [self._head.as_read(part) for part in parts] if self._head else parts
        )
        if len(left + word + right) > self._room:
            word = word[: self._room]
            side = (self._room - len(word)) // 2
            left, right = left[max(0, len(left) - side) :], right[:side]
        before = self._prompt + left + self._opening
        return before + word + self._closing + right, slice(len(before), len(before) + len(word))
