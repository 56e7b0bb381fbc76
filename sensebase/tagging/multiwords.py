"""Finding the lemmas that are written as several words, any of which may be inflected."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sensebase.analysis.wsd.lemmas import HYPHENS, joined
from sensebase.schema.spelling import spelling_key
from sensebase.tagging.texts import TextWord
from sensebase.tagging.usage import Counts

_OFTEN = 5


class Multiwords:
    """The `counts` of a corpus add the words that it often writes in parts: *per cent*, *Nov.*"""

    def __init__(self, lemmas: Iterable[str], counts: Counts) -> None:
        spellings = [(lemma, lemma) for lemma in lemmas] + [
            (form, lemma)
            for (form, lemma, _), uses in counts.items()
            if uses >= _OFTEN and form != lemma and form.replace("_", "").removesuffix(".") == lemma
        ]
        self._lemmas = defaultdict(list)
        for form, lemma in sorted(spellings):
            self._lemmas[joined(form.casefold())].append(lemma)
        self._sorted = sorted(self._lemmas)

    def find(
        self, words: Sequence[TextWord], lemmas: Mapping[str, Sequence[str]]
    ) -> dict[range, list[str]]:
        """Their lemmas, by the places of their words. `lemmas` has those of each word's form."""
        multiwords: dict[range, list[str]] = defaultdict(list)
        # The first word and the spelling so far of each run that a lemma starts with.
        runs: list[tuple[int, str]] = []
        for last, word in enumerate(words):
            gap = _gap(words, last)
            if word.form in HYPHENS:
                # With spaces around it, it is a dash.
                runs = [] if gap else [(first, f"{start}_") for first, start in runs]
                continue
            spellings = dict.fromkeys(map(joined, (spelling_key(word.form), *lemmas[word.form])))
            runs = [
                (first, run)
                for first, start in (*runs, (last, ""))
                for spelling in spellings
                if self._starts_a_lemma(run := (start + gap + spelling).removeprefix("_"))
            ]
            for first, run in runs:
                if first < last and run in self._lemmas:
                    multiwords[range(first, last + 1)] += self._lemmas[run]
        # A hyphen may be one that the inventory does without: *re-elected* is *reelect*.
        for n in range(1, len(words) - 1):
            if words[n].form in HYPHENS and not (_gap(words, n) or _gap(words, n + 1)):
                prefix, stems = spelling_key(words[n - 1].form), lemmas[words[n + 1].form]
                multiwords.setdefault(range(n - 1, n + 2), [prefix + stem for stem in stems])
        return multiwords

    def _starts_a_lemma(self, key: str) -> bool:
        place = bisect_left(self._sorted, key)
        return place < len(self._sorted) and self._sorted[place].startswith(key)


def spelt(words: Sequence[TextWord]) -> str:
    """Consecutive words as one form, spelt as by `lemma_key`."""
    return "".join(_gap(words, n) + spelling_key(word.form) for n, word in enumerate(words))


def _gap(words: Sequence[TextWord], place: int) -> str:
    """What joins a word to the one before it. Tokenised text has a space before *'s*."""
    if not place or words[place - 1].end == words[place].start:
        return ""
    forms = [word.form.replace("’", "'") for word in words[place : place + 2]]
    return "" if forms[0] == "'s" or forms == ["'", "s"] else "_"
