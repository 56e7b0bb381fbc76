"""The places that a row gives for its target, and whether its word or lemma is really there.

Offsets go wrong in ways that still select some text: they count bytes, or quotation marks that
were undone, or an older version of the sentence. So each span is held against the row's own word.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise, product

from sensebase.ingest.readers.files import RowError
from sensebase.ingest.readers.targets import GAP, agrees, lemma_spans, same_word, trimmed
from sensebase.ingest.readers.words import inside_word, is_hangul, joins_previous, split_words
from sensebase.ingest.records import Span
from sensebase.messages import option
from sensebase.schema.lemmas import guess_lemma, is_english
from sensebase.schema.spelling import spelling_key

_NUMBER = r"\d{1,9}(?:\.0)?"
_PAIR = rf"{_NUMBER}[-–:,;\s]+{_NUMBER}"
_PAIRS = re.compile(rf"[\[(\s]*{_PAIR}(?:[\[\](),;|\s]+{_PAIR})*[\])\s]*")
_RULE = "Offsets and token indexes count from 0, and an end is just past its word."
_UNLIKE = "the target is not a known form of the row's word or lemma"
_OUTER_PUNCTUATION = ',;:!?…"„“”«»()[] '

# In these languages a corpus may mark a stem and leave out the endings that are written onto it.
_SUFFIXING = {"fi", "hu", "et", "tr", "az", "kk", "ky", "uz", "eu", "ta", "te", "ml", "kn"}
# In these a verb's particle may stand apart from it. None is an unknown language.
_SEPARABLE_VERBS = {"de", "nl", "af", "lb", "fy", "yi", "hu", None}
# SemCor gives these lemmas to names.
_NAME_LEMMAS = ("person", "group", "location")
# Of `likeness`. Old spellings and forms that no dictionary has (Thiere, Tier) reach the first.
_ALIKE, _VERY_ALIKE = 0.6, 0.8
# The other ways in which offsets get counted: where the text starts, and each character's width.
_COUNTINGS: list[tuple[int, Callable[[str], int]]] = [
    # The cell as it is written in a file, with its quotation marks doubled.
    (1, lambda c: 1 + (c == '"')),
    # The text before its accents were decomposed, or its line ends changed.
    (0, lambda c: not joins_previous(c)),
    (0, lambda c: 1 + (c == "\n")),
    # JavaScript and Java count UTF-16 units, and other tools bytes.
    (0, lambda c: len(c.encode("utf-16-le")) // 2),
    (0, lambda c: len(c.encode())),
]


def parse_offsets(offsets: str) -> list[Span]:
    """`15:19`, or several such as `5-9,35-40` and `[[5, 9], [35, 40]]`."""
    if not _PAIRS.fullmatch(offsets):
        remedy = f"If it is something else, give {option('columns', {'span': '', 'start': ''})}."
        raise RowError(f"{offsets[:60]!r} is not a start and an end, such as 15:19.", remedy)
    numbers = [int(float(number)) for number in re.findall(_NUMBER, offsets)]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def within(text: str, start: int, end: int) -> Span:
    """The span without spaces at its edges. It must hold some of the text."""
    if end > len(text) or not text[start:end].strip():
        raise RowError(f"{start}:{end} is no word of a text of {len(text)} characters.", _RULE)
    return trimmed(text, start, end)


@dataclass(frozen=True)
class SpanChecker:
    """Holds spans of `text` against `name`: the row's word, or else its lemma, or else nothing.

    A wrong span raises a `RowError`. For a doubtful one, `note` gets a notice and an example.
    """

    text: str
    name: str
    language: str | None
    note: Callable[[str, str], object] = lambda notice, example: None
    is_word: bool = False

    def agrees(self, form: str) -> bool:
        return agrees(form, self.name, self.language)

    def checked_offsets(self, offsets: str) -> list[Span]:
        """As `checked`. Offsets that miss may count otherwise, if they then give just the word."""
        spans, text = parse_offsets(offsets), self.text
        try:
            return self.checked(spans, are_offsets=True)
        except RowError:
            for first, width in _COUNTINGS if self.name else ():
                counted = list(accumulate(map(width, text), initial=first))
                real = {offset: at for at, offset in enumerate(counted)}
                moved = [(real.get(start, len(text)), real.get(end, 0)) for start, end in spans]
                is_another_count = counted[-1] != first + len(text)
                if is_another_count and all(self.agrees(text[start:end]) for start, end in moved):
                    return self.checked(moved)
            raise

    def checked(self, spans: Sequence[Span], *, are_offsets: bool = False) -> list[Span]:
        """The targets in reading order. Each must be a use of the name, or together be one."""
        given = {self._without_edges(*span): span for span in spans}
        spans = sorted(given)
        for (start, end), (later, _) in pairwise(spans):
            if later < end:
                raise RowError(f"{start}:{end} overlaps the row's next target.", _RULE)
        if self.name and len(spans) > 1 and self._are_pieces([self.text[a:b] for a, b in spans]):
            if not any(self.text[end:start].strip() for (_, end), (start, _) in pairwise(spans)):
                return [(spans[0][0], spans[-1][1])]
            self.note("the target is in pieces, each of which is stored as a target", "")
            return spans
        for start, end in spans:
            if not self.name:
                self._check_unnamed(start, end)
            elif not self._is_sure(start, end, given[start, end] if are_offsets else None):
                self.note(_UNLIKE, f"{self.text[start:end]!r} for {self.name!r}")
        return spans

    def check_hint(self, span: Span) -> None:
        """The lemma in a sense key is only a hint: the row does not say that its text has it."""
        try:
            self.checked([span])
        except RowError:
            self.note(_UNLIKE, f"{self.text[span[0] : span[1]]!r} for {self.name!r}")

    def _letters(self, word: str) -> str:
        decomposed = unicodedata.normalize("NFD", spelling_key(word, self.language))
        return "".join(filter(str.isalnum, decomposed))

    def _likeness(self, form: str) -> float:
        """From 0 to 1, how like the name a form starts, whatever its accents and its ending."""
        if len(form.split()) > len(self.name.replace("_", " ").split()):
            return 0
        wanted, letters = self._letters(self.name), self._letters(form)
        starts = (letters[: len(wanted) + more] for more in (0, 1, 2))
        return max(SequenceMatcher(None, start, wanted).ratio() for start in starts)

    def _without_edges(self, given_start: int, end: int) -> Span:
        """Without the spaces and punctuation that a span may take in at its edges."""
        text = self.text
        # Some corpora end each span one character late, even at the end of the text.
        if end == len(text) + 1 and self.name and self._likeness(text[given_start:]) >= _ALIKE:
            end -= 1
        start, end = within(text, given_start, end)
        if start > given_start and inside_word(text, end):
            reason = f"{given_start}:{end} starts with a space, and ends at part of a word."
            raise RowError(reason, _RULE)
        if not self.name or same_word(text[start:end], self.name, self.language):
            return start, end
        # A full stop may belong to the word, as in "Mr.".
        first, last = trimmed(text, start, end, _OUTER_PUNCTUATION + ".")
        if not self.agrees(text[first:last]):
            first, last = trimmed(text, start, end, _OUTER_PUNCTUATION)
        return (first, last) if first < last else (start, end)

    def _are_pieces(self, forms: Sequence[str]) -> bool:
        """As *gave … up* is of *give up*, and *baut … ab* of *abbauen*."""
        whole, wanted = replace(self, name=GAP.sub(" ", self.name)), self._letters(self.name)
        joinings = ["".join(forms).lower(), "".join(reversed(forms)).lower()]
        likeness = max(SequenceMatcher(None, self._letters(j), wanted).ratio() for j in joinings)
        are_one = likeness >= _VERY_ALIKE or any(map(whole.agrees, [" ".join(forms), *joinings]))
        return are_one and not all(map(self.agrees, forms))

    def _check_unnamed(self, start: int, end: int) -> None:
        """With no word to compare, only a cut through a word shows that offsets are wrong."""
        lacks_ending = inside_word(self.text, end) and not is_hangul(self.text[end - 1])
        if inside_word(self.text, start) or (lacks_ending and self.language not in _SUFFIXING):
            reason = f"{start}:{end} is {self.text[start:end]!r}, which is part of a word."
            raise RowError(reason, f"{_RULE} If that part is meant, say so in a `word` column.")
        if lacks_ending:
            self.note("the target ends inside a word, and no `word` or `lemma` confirms it", "")

    def _is_sure(self, start: int, end: int, offsets: Span | None) -> bool:
        """Refuses a wrong span. `offsets` is the span as the row gave it, if it did.

        A word must look like what the span holds. A lemma need not (*person* for *Mrs Hall*),
        unless a word that does look like it stands elsewhere in the text.
        """
        text, name, form = self.text, self.name, self.text[start:end]
        first, last = _whole_words(text, start, end)
        is_whole = (first, last) == (start, end)
        if self.agrees(form) or (is_whole and self._is_separated_verb((start, end))):
            return True
        uses, likeness = lemma_spans(text, name, self.language), self._likeness(form)
        others = [(a, b) for a, b in uses if a < start or end < b]
        cuts_a_use = any(a < end and start < b for a, b in others)
        if not is_whole:
            # A stem is as like the lemma as its whole word is. A span that slipped lost letters.
            is_stem = likeness >= max(self._likeness(text[first:last]), _VERY_ALIKE)
            is_korean_stem = is_hangul(form[-1]) and first == start and likeness > 0
            if (is_stem or is_korean_stem) and not cuts_a_use:
                return True
            reason = f"{start}:{end} is {form!r}, which is part of a word and is not {name!r}."
            raise RowError(reason, _RULE)
        if self.is_word:
            if likeness >= _ALIKE and not others:
                return False
            raise RowError(f"the row points at {form!r}, but its word is {name!r}.", _RULE)
        if others != uses or self._is_of_phrase(start, end, uses):
            return True

        words = [(token.char_start, token.char_end) for token in split_words(text, self.language)]
        outside = [(a, b) for a, b in words if b <= start or end <= a]
        others += [(a, b) for a, b in outside if self._likeness(text[a:b]) >= _VERY_ALIKE]
        if likeness >= _ALIKE and not cuts_a_use:
            return likeness >= _VERY_ALIKE or not others
        may_be_meant, is_exact = self._may_be_irregular(form), offsets == (start, end)
        if offsets and any(b - a == offsets[1] - offsets[0] for a, b in others):
            # Offsets that slip keep their length, and seldom land on just a word.
            may_be_meant &= is_exact
        elif is_exact:
            may_be_meant |= not self._has_plain_lemma(form)
        if cuts_a_use or (others and not may_be_meant):
            reason = f"the row points at {form!r}, but its lemma {name!r} is used elsewhere in it."
            raise RowError(reason, f"{_RULE} If {form!r} is meant, say so in a `word` column.")
        return False

    def _is_separated_verb(self, span: Span) -> bool:
        """Whether it is the verb of *namen … deel* (deelnemen), its particle, or all of that."""
        if self.language not in _SEPARABLE_VERBS or (not self.language and is_english(self.name)):
            return False
        words, wanted = split_words(self.text, self.language), self._letters(self.name)
        prefixes = (word for word in words if wanted.startswith(self._letters(word.form) or " "))
        for particle, verb in product((word for word in prefixes if word.form[1:]), words):
            first, last = sorted((word.char_start, word.char_end) for word in (particle, verb))
            if verb is not particle and span in (first, last, (first[0], last[1])):
                stem = replace(self, name=wanted.removeprefix(self._letters(particle.form)))
                # In a subordinate clause the two are one word, which the dictionary knows.
                joined = (particle.form + verb.form).lower()
                if self.agrees(joined) or stem._likeness(verb.form) >= _ALIKE:
                    return True
        return False

    def _may_be_irregular(self, form: str) -> bool:
        """Such a form keeps its first letter (*vus*, *voir*), or is a compound, clitic or name."""
        letters, wanted = self._letters(form), self._letters(self.name)
        return (
            letters[:1] == wanted[:1]
            or (len(wanted) > 2 and letters.endswith(wanted))
            or (form[0] in "'’" and form[1:].isalpha())
            or (self.name in _NAME_LEMMAS and form[0].isupper())
        )

    def _has_plain_lemma(self, form: str) -> bool:
        """A form that is unlike its dictionary lemma may have two: *better* has *good*, *well*."""
        if not (self.language or all(map(is_english, re.findall(r"[^\W\d]+", self.text)))):
            return False
        lemma = guess_lemma(form, self.language)
        return " " not in form and self._letters(lemma)[:1] == self._letters(form)[:1]

    def _is_of_phrase(self, start: int, end: int, uses: Sequence[Span]) -> bool:
        """A phrase may be marked by some of its words, or with others between: *gave it up*."""
        parts, words = self.name.replace("_", " ").split(), self.text[start:end].split()
        return (
            len(parts) > 1
            and (not uses or any(a <= start and end <= b for a, b in uses))
            and all(any(agrees(w, p, self.language) for p in parts) for w in (words[0], words[-1]))
        )


def _whole_words(text: str, start: int, end: int) -> Span:
    while inside_word(text, start):
        start -= 1
    while inside_word(text, end):
        end += 1
    return start, end
