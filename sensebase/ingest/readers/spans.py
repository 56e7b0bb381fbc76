"""The places that a row gives for its target, and whether its word or lemma is really there.

Offsets go wrong in ways that still select some text: they count bytes, or quotation marks that
were undone, or an older version of the sentence. So each span is held against the row's own word.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, count, pairwise, product

from sensebase.ingest.readers.files import RowError
from sensebase.ingest.readers.targets import agrees, lemma_spans, same_word, trimmed
from sensebase.ingest.readers.words import inside_word, is_hangul, joins_previous, split_words
from sensebase.ingest.records import Span
from sensebase.messages import option
from sensebase.schema.lemmas import is_english
from sensebase.schema.spelling import spelling_key

_NUMBER = r"\d{1,9}(?:\.0)?"
_PAIR = rf"{_NUMBER}[-–:,;\s]+{_NUMBER}"
_PAIRS = re.compile(rf"[\[(\s]*{_PAIR}(?:[\[\](),;|\s]+{_PAIR})*[\])\s]*")
_RULE = "Offsets and token indexes count from 0, and an end is just past its word."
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
    # The text before its accents were decomposed.
    (0, lambda c: not joins_previous(c)),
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
            return self.checked(spans)
        except RowError:
            for first, width in _COUNTINGS if self.name else ():
                counted = list(accumulate(map(width, text), initial=first))
                real = {offset: at for at, offset in enumerate(counted)}
                moved = [(real.get(start, len(text)), real.get(end, 0)) for start, end in spans]
                is_another_count = counted[-1] != first + len(text)
                if is_another_count and all(self.agrees(text[start:end]) for start, end in moved):
                    return self.checked(moved)
            raise

    def checked(self, spans: Sequence[Span]) -> list[Span]:
        """The targets in reading order. Each must be a use of the name, or together be one."""
        lengths = {self._without_edges(start, end): end - start for start, end in spans}
        spans = sorted(lengths)
        for (start, end), (later, _) in pairwise(spans):
            if later < end:
                raise RowError(f"{start}:{end} overlaps the row's next target.", _RULE)
        if self.name and len(spans) > 1 and self._are_pieces([self.text[a:b] for a, b in spans]):
            if not any(self.text[end:start].strip() for (_, end), (start, _) in pairwise(spans)):
                return [(spans[0][0], spans[-1][1])]
            self.note("the target is in pieces, each of which is stored as a target", "")
            return spans
        for start, end in spans:
            form = self.text[start:end]
            if self.name and self.agrees(form):
                continue
            if inside_word(self.text, start) or inside_word(self.text, end):
                self._check_part_of_word(start, end)
            elif self.name and not self._check_other_word(start, end, lengths[start, end]):
                notice = "the target is not a known form of the row's word or lemma"
                self.note(notice, f"{form!r} for {self.name!r}")
        return spans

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
        wanted = self._letters(self.name)
        joinings = ["".join(forms).lower(), "".join(reversed(forms)).lower()]
        likeness = max(SequenceMatcher(None, self._letters(j), wanted).ratio() for j in joinings)
        are_one = likeness >= _VERY_ALIKE or any(map(self.agrees, [" ".join(forms), *joinings]))
        return are_one and not all(map(self.agrees, forms))

    def _check_part_of_word(self, start: int, end: int) -> None:
        """A span that cuts through a word has slipped, unless it holds a stem."""
        text, form = self.text, self.text[start:end]
        starts_word, is_korean = not inside_word(text, start), is_hangul(form[-1])
        if self.name:
            first = next(at for at in range(start, -1, -1) if not inside_word(text, at))
            last = next(at for at in count(end) if not inside_word(text, at))
            # A stem is as like the lemma as its whole word is. A span that slipped lost letters.
            is_stem = self._likeness(form) >= max(self._likeness(text[first:last]), _VERY_ALIKE)
            is_stem |= is_korean and starts_word and self._likeness(form) > 0
            is_stem &= not _cuts(lemma_spans(text, self.name, self.language), start, end)
        else:
            is_stem = starts_word and (is_korean or self.language in _SUFFIXING)
        if not is_stem:
            reason = f"{start}:{end} is {form!r}, which is part of a word."
            raise RowError(reason, f"{_RULE} If that part is meant, say so in a `word` column.")
        if not (self.name or is_korean):
            self.note("the target ends inside a word, and no `word` or `lemma` confirms it", "")

    def _check_other_word(self, start: int, end: int, given_length: int) -> bool:
        """Refuses words that are not the name's, and says whether they are beyond doubt.

        A word must look like what the span holds. A lemma need not (*person* for *Mrs Hall*),
        unless a word that does look like it stands elsewhere in the text.
        """
        text, name, form = self.text, self.name, self.text[start:end]
        if self._is_separated_verb((start, end)):
            return True
        uses, likeness = lemma_spans(text, name, self.language), self._likeness(form)
        if self.is_word:
            if likeness < _ALIKE or any(a < start or end < b for a, b in uses):
                raise RowError(f"the row points at {form!r}, but its word is {name!r}.", _RULE)
            return False
        # The span may hold more than the lemma, or just some words of a phrase.
        if any(
            start <= a < b <= end or (a <= start < end <= b and " " in text[a:b]) for a, b in uses
        ):
            return True
        words = [(token.char_start, token.char_end) for token in split_words(text, self.language)]
        outside = [text[a:b] for a, b in words if b <= start or end <= a]
        is_elsewhere = uses or any(self._likeness(word) >= _VERY_ALIKE for word in outside)
        letters, wanted = self._letters(form), self._letters(name)
        # An irregular form starts alike (*vus*, *voir*), or is a compound, clitic or name.
        may_be_meant = (
            likeness >= _ALIKE
            or letters[:1] == wanted[:1]
            or (len(wanted) > 2 and letters.endswith(wanted))
            or (form[0] in "'’" and form[1:].isalpha())
            or (name in _NAME_LEMMAS and form[0].isupper())
        )
        # Offsets that slip keep their length, and seldom land on just a word.
        has_slipped = given_length != len(form) and any(b - a == given_length for a, b in uses)
        is_unlike = not may_be_meant or (has_slipped and likeness < _ALIKE)
        if _cuts(uses, start, end) or (is_elsewhere and is_unlike):
            reason = f"the row points at {form!r}, but its lemma {name!r} is used elsewhere in it."
            raise RowError(reason, f"{_RULE} If {form!r} is meant, say so in a `word` column.")
        return likeness >= (_VERY_ALIKE if is_elsewhere else _ALIKE)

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


def _cuts(uses: Sequence[Span], start: int, end: int) -> bool:
    """Whether the span has some letters of a use, and lacks others."""
    return any(a < end and start < b and (a < start or end < b) for a, b in uses)
