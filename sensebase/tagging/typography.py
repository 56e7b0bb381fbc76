"""Raw text as the model should see it: headlines in sentence case, and addresses set aside."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from sensebase.analysis.wsd.lemmas import TextWord, is_title
from sensebase.schema.spelling import spelling_key

# A web or e-mail address, or a user's handle. Each must open a word, to keep the search linear.
_ADDRESS = re.compile(
    r"(?<![\w.+-])(?:(?:https?://|ftp://|www\.)\S+|[\w.+-]*@\w[\w.-]*)", re.IGNORECASE
)


def in_addresses(text: str, words: Sequence[TextWord]) -> set[int]:
    """The places of the words inside an address, such as *news* in *bbc.com/news*."""
    covered = {at for address in _ADDRESS.finditer(text) for at in range(*address.span())}
    return {place for place, word in enumerate(words) if word.start in covered}


class SentenceCase:
    """A cased model takes English in CAPITALS for rare sub-words, and in Title Case for names.

    Args:
        counts: those of `Usage`, which show the words that are mostly names.
    """

    def __init__(self, counts: Mapping[tuple[str, str, str | None], int]) -> None:
        self._as_name: Counter[str] = Counter()
        for (form, _, kind), uses in counts.items():
            self._as_name[form] += uses if kind == "name" else -uses

    def __call__(self, text: str, words: Sequence[TextWord]) -> tuple[str, Sequence[TextWord]]:
        """Puts a headline in sentence case and leaves other text alone. No offset changes."""
        if not (text.isupper() or is_title(words)):
            return text, words
        letters, recased, opens = list(text), [], True
        for word in words:
            form = self._usual(word.form)
            form = form[:1].upper() + form[1:] if opens else form
            opens = opens and not form[:1].isalnum()
            if len(form) == len(word.form) == word.end - word.start:
                letters[word.start : word.end] = form
                word = word._replace(form=form)
            recased.append(word)
        return "".join(letters), recased

    def _usual(self, form: str) -> str:
        from sensebase.schema.lemmas import is_common_english  # Slow to import.

        lead = self._as_name[spelling_key(form)]
        if form != "I" and (lead < 0 or (lead == 0 and is_common_english(form))):
            return form.lower()
        # A short name in capitals is likely to be an abbreviation.
        return form.capitalize() if form.isupper() and len(form) > 3 else form
