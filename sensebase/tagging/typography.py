"""What the look of raw text says: capitals that suggest a name, headlines, and addresses."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from sensebase.schema.spelling import spelling_key
from sensebase.tagging.texts import Text, TextWord
from sensebase.tagging.usage import Counts

# A web or e-mail address, or a user's handle. Each must open a word, to keep the search linear.
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:(?:https?://|ftp://|www\.)\S+|[\w.+-]*@\w[\w.-]*)", re.IGNORECASE
)
_BEFORE_A_CAPITAL = {*'.!?:…"“‘«„([—–', "``", "`", "--", "...", "'"}
# Every noun has a capital in these languages.
_CAPITALISED_NOUNS = ("de", "lb")
_SHORTEST_TITLE = 4


def in_addresses(text: Text) -> set[int]:
    """The places of the words inside an address, such as *news* in *bbc.com/news*."""
    covered = {at for address in _ADDRESS.finditer(text.text) for at in range(*address.span())}
    return {place for place, word in enumerate(text.words) if word.start in covered}


def capitals(words: Sequence[TextWord], language: str | None) -> set[int]:
    """The places of the words with a capital that opens no sentence or quotation."""
    if language in _CAPITALISED_NOUNS or _is_title(words):
        return set()
    return {n for n, word in enumerate(words) if word.form[:1].isupper() and not _opens(words, n)}


def _opens(words: Sequence[TextWord], place: int) -> bool:
    # The full stop of "Mr." ends no sentence.
    earlier = words[place - 2].form if place > 1 and words[place - 1].form == "." else ""
    is_abbreviation = earlier[:1].isupper() and len(earlier) < 5
    return place == 0 or (words[place - 1].form in _BEFORE_A_CAPITAL and not is_abbreviation)


def _is_title(words: Sequence[TextWord]) -> bool:
    """Whether there are several long words, and each has a capital."""
    long = [word.form[0].isupper() for word in words if len(word.form) > 3]
    return len(long) >= _SHORTEST_TITLE and all(long)


class SentenceCase:
    """A cased model takes English in CAPITALS for rare sub-words, and in Title Case for names.

    The `counts` of a corpus show which words are mostly names.
    """

    def __init__(self, counts: Counts) -> None:
        self._as_name: Counter[str] = Counter()
        for (form, _, kind), uses in counts.items():
            self._as_name[form] += uses if kind == "name" else -uses

    def __call__(self, text: Text) -> Text:
        """Puts a headline in sentence case and leaves other text alone. No offset changes."""
        if not (text.text.isupper() or _is_title(text.words)):
            return text
        letters, words, opens = list(text.text), list(text.words), True
        for place, word in enumerate(text.words):
            form = self._usual(word.form)
            form = form[:1].upper() + form[1:] if opens else form
            opens = opens and not form[:1].isalnum()
            if len(form) == len(word.form) == word.end - word.start:
                letters[word.start : word.end], words[place] = form, word._replace(form=form)
        return replace(text, text="".join(letters), words=words)

    def _usual(self, form: str) -> str:
        from sensebase.schema.lemmas import is_common_english  # Slow to import.

        lead = self._as_name[spelling_key(form)]
        if form != "I" and (lead < 0 or (lead == 0 and is_common_english(form))):
            return form.lower()
        # A short name in capitals is likely to be an abbreviation.
        return form.capitalize() if form.isupper() and len(form) > 3 else form
