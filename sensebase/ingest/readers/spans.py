"""The places that a row gives for its target, and whether its word or lemma is really there.

Offsets go wrong in ways that still select some text: they count bytes, or quotation marks that
were undone, or an older version of the sentence. So each span is held against the row's own word.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, pairwise, product
from typing import NamedTuple

from sensebase.ingest.readers.faults import RowError
from sensebase.ingest.readers.targets import GAP, agrees, lemma_spans, same_word, trimmed
from sensebase.ingest.readers.words import inside_word, is_hangul, joins_previous, split_words
from sensebase.ingest.records import Span
from sensebase.messages import option
from sensebase.schema.lemmas import guess_lemma, is_english
from sensebase.schema.spelling import spelling_key

_NUMBER = r"\d{1,9}(?:\.0)?"
_PAIR = rf"{_NUMBER}[-–:,;\s]+{_NUMBER}"
_PAIRS = re.compile(rf"[\[(\s]*{_PAIR}(?:[\[\](),;|\s]+{_PAIR})*[\])\s]*")
OFFSET_RULE = "Offsets count characters from 0, and the end is just past the word."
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


class Named(NamedTuple):
    """What a row calls its target: its `word`, or else its lemma, or else nothing."""

    name: str
    language: str | None
    is_word: bool = False

    def agrees(self, form: str) -> bool:
        return agrees(form, self.name, self.language)

    def letters(self, word: str) -> str:
        decomposed = unicodedata.normalize("NFD", spelling_key(word, self.language))
        return "".join(filter(str.isalnum, decomposed))

    def likeness(self, form: str) -> float:
        """From 0 to 1, how like the name a form starts, whatever its accents and its ending."""
        if len(form.split()) > len(self.name.replace("_", " ").split()):
            return 0
        wanted, letters = self.letters(self.name), self.letters(form)
        starts = (letters[: len(wanted) + more] for more in (0, 1, 2))
        return max(SequenceMatcher(None, start, wanted).ratio() for start in starts)

    def doubt(self, form: str) -> str:
        return (
            f"is not a known form of the row's word or lemma (such as {form!r} for {self.name!r})"
        )


# A row's targets in reading order, and what the user should hear of them, if anything.
Checked = tuple[list[Span], str | None]


def parse_offsets(offsets: str) -> list[Span]:
    """`15:19`, or several such as `5-9,35-40` and `[[5, 9], [35, 40]]`."""
    if not _PAIRS.fullmatch(offsets):
        raise RowError(
            f"{offsets[:60]!r} is not a start and an end, such as 15:19.",
            f"If that column is something else, set it aside with "
            f"{option('columns', {'span': ''})} or {option('columns', {'start': '', 'end': ''})}.",
        )
    numbers = [int(float(number)) for number in re.findall(_NUMBER, offsets)]
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def check_offsets(text: str, offsets: str, named: Named) -> Checked:
    """As `check_spans`. Offsets that miss may count otherwise, if they then give just the word."""
    spans = parse_offsets(offsets)
    try:
        return check_spans(text, spans, named, are_offsets=True)
    except RowError:
        for first, width in _COUNTINGS if named.name else ():
            counted = list(accumulate(map(width, text), initial=first))
            real = {offset: at for at, offset in enumerate(counted)}
            moved = [(real.get(start, len(text)), real.get(end, 0)) for start, end in spans]
            is_another_count = counted[-1] != first + len(text)
            if is_another_count and all(named.agrees(text[start:end]) for start, end in moved):
                return check_spans(text, moved, named)
        raise


def check_spans(
    text: str, spans: Sequence[Span], named: Named, *, are_offsets: bool = False
) -> Checked:
    """Each span must be a use of what is named, or together they must be one.

    A `word` must look like what the span holds. A lemma need not (*person* for *Mrs Hall*),
    unless a word that does look like it stands elsewhere in the text.
    """
    given = {_without_edges(text, span, named): span for span in spans}
    spans = sorted(given)
    for (start, end), (later, _) in pairwise(spans):
        if later < end:
            raise RowError(f"{start}:{end} overlaps the row's next target.", OFFSET_RULE)
    if not named.name:
        doubts = [_check_alone(text, span, named.language) for span in spans]
    elif len(spans) == 1 or not _are_pieces([text[start:end] for start, end in spans], named):
        doubts = [_check(text, span, named, given[span] if are_offsets else None) for span in spans]
    elif any(text[end:start].strip() for (_, end), (start, _) in pairwise(spans)):
        doubts = ["is in pieces, each of which is stored as a target"]
    else:
        return [(spans[0][0], spans[-1][1])], None
    return spans, next(filter(None, doubts), None)


def within(text: str, span: Span) -> Span:
    """The span without spaces at its edges. It must hold some of the text."""
    start, end = span
    if end > len(text) or not text[start:end].strip():
        reason = f"{start}:{end} is no word of a text of {len(text)} characters."
        raise RowError(reason, OFFSET_RULE)
    return trimmed(text, start, end)


def doubt_of_key(text: str, span: Span, lemma: Named) -> str | None:
    """The lemma in a sense key is only a hint: the row does not say that its text has that word."""
    try:
        return _check(text, span, lemma, None)
    except RowError:
        return lemma.doubt(text[span[0] : span[1]])


def _without_edges(text: str, span: Span, named: Named) -> Span:
    """Without the spaces and punctuation that a span may take in at its edges."""
    start, end = span
    # Some corpora end each span one character late, even at the end of the text.
    is_late = end == len(text) + 1 and named.name and named.likeness(text[start:]) >= _ALIKE
    start, end = within(text, (start, len(text) if is_late else end))
    if start > span[0] and inside_word(text, end):
        reason = f"{span[0]}:{end} starts with a space, and ends at part of a word."
        raise RowError(reason, OFFSET_RULE)
    if not named.name or same_word(text[start:end], named.name, named.language):
        return start, end
    # A full stop may belong to the word, as in "Mr.".
    first, last = trimmed(text, start, end, _OUTER_PUNCTUATION + ".")
    if not named.agrees(text[first:last]):
        first, last = trimmed(text, start, end, _OUTER_PUNCTUATION)
    return (first, last) if first < last else (start, end)


def _are_pieces(forms: Sequence[str], named: Named) -> bool:
    """As *gave … up* is of *give up*, and *baut … ab* of *abbauen*."""
    if all(map(named.agrees, forms)):
        return False
    whole = named._replace(name=GAP.sub(" ", named.name))
    wanted = whole.letters(whole.name)
    return whole.agrees(" ".join(forms)) or any(
        whole.agrees(joined)
        or SequenceMatcher(None, whole.letters(joined), wanted).ratio() >= _VERY_ALIKE
        for joined in ("".join(forms).lower(), "".join(reversed(forms)).lower())
    )


def _check_alone(text: str, span: Span, language: str | None) -> str | None:
    """With no word to compare, only a cut through a word shows that offsets are wrong."""
    start, end = span
    if not inside_word(text, start):
        if not inside_word(text, end) or is_hangul(text[end - 1]):
            return None
        if language in _SUFFIXING:
            return "ends inside a word, and no `word` or `lemma` column confirms it"
    raise RowError(
        f"{start}:{end} is {text[start:end]!r}, which is part of a word.",
        f"{OFFSET_RULE} If that part is meant, say so in a `word` column.",
    )


def _check(text: str, span: Span, named: Named, offsets: Span | None) -> str | None:
    """Refuses the span, or gives any doubt. `offsets` is the span as the row gave it, if it did."""
    (start, end), (name, language, is_word) = span, named
    form = text[start:end]
    cuts_a_word = inside_word(text, start) or inside_word(text, end)
    if named.agrees(form) or (not cuts_a_word and _is_separated_verb(text, span, named)):
        return None
    uses = lemma_spans(text, name, language)
    inside = [(a, b) for a, b in uses if start <= a and b <= end]
    cuts_a_use = any(a < end and start < b and (a, b) not in inside for a, b in uses)
    likeness = named.likeness(form)

    if cuts_a_word:
        # A stem is as like the lemma as its whole word is. A span that slipped has lost letters.
        is_stem = likeness >= max(named.likeness(_whole_words(text, span)), _VERY_ALIKE)
        is_korean_stem = is_hangul(form[-1]) and not inside_word(text, start) and likeness > 0
        if (is_stem or is_korean_stem) and not cuts_a_use:
            return None
        reason = f"{start}:{end} is {form!r}, which is part of a word and is not {name!r}."
        raise RowError(reason, OFFSET_RULE)
    if not is_word and (inside or _is_of_phrase(form, span, named, uses)):
        return None

    elsewhere = [use for use in uses if use not in inside] + [
        (token.char_start, token.char_end)
        for token in split_words(text, language)
        if (token.char_end <= start or end <= token.char_start)
        and named.likeness(token.form) >= _VERY_ALIKE
    ]
    if likeness >= _ALIKE and not cuts_a_use and not (is_word and len(uses) > len(inside)):
        is_sure = not is_word and (likeness >= _VERY_ALIKE or not elsewhere)
        return None if is_sure else named.doubt(form)
    rule = "Offsets and token indexes count from 0."
    if is_word:
        reason = f"the row points at {form!r}, but its word is {name!r}."
        raise RowError(reason, f"Mend one of them. {rule}")
    may_be_meant = _may_be_irregular(form, named)
    if offsets and any(b - a == offsets[1] - offsets[0] for a, b in elsewhere):
        # Offsets that slip keep their length, and seldom land on just a word.
        may_be_meant &= offsets == span
    elif offsets == span:
        may_be_meant |= not _has_plain_lemma(form, text, named)
    if cuts_a_use or (elsewhere and not may_be_meant):
        raise RowError(
            f"the row points at {form!r}, but its lemma {name!r} is used elsewhere in it.",
            f"{rule} If {form!r} is meant, say so in a `word` column.",
        )
    return named.doubt(form)


def _is_separated_verb(text: str, span: Span, named: Named) -> bool:
    """Whether it is the verb of *namen … deel* (deelnemen), its particle, or all of that."""
    lemma, language, _ = named
    if language not in _SEPARABLE_VERBS or (language is None and is_english(lemma)):
        return False
    words, wanted = split_words(text, language), named.letters(lemma)
    particles = [w for w in words if w.form[1:] and wanted.startswith(named.letters(w.form) or " ")]
    for particle, verb in product(particles, words):
        first, last = sorted((word.char_start, word.char_end) for word in (particle, verb))
        if verb is not particle and span in (first, last, (first[0], last[1])):
            stem = Named(wanted.removeprefix(named.letters(particle.form)), language)
            # In a subordinate clause the two are one word, which the dictionary knows.
            joined = (particle.form + verb.form).lower()
            if named.agrees(joined) or stem.likeness(verb.form) >= _ALIKE:
                return True
    return False


def _may_be_irregular(form: str, lemma: Named) -> bool:
    """A form that the dictionary lacks mostly keeps its first letter (vus, voir).

    Or it is a compound (Parkbank, Bank), a clitic or a name.
    """
    letters, wanted = lemma.letters(form), lemma.letters(lemma.name)
    return (
        letters[:1] == wanted[:1]
        or (len(wanted) > 2 and letters.endswith(wanted))
        or (form[0] in "'’" and form[1:].isalpha())
        or (lemma.name in _NAME_LEMMAS and form[0].isupper())
    )


def _has_plain_lemma(form: str, text: str, named: Named) -> bool:
    """A form that is unlike its dictionary lemma may have two: *better* has *good* and *well*."""
    if named.language is None and not all(map(is_english, re.findall(r"[^\W\d]+", text))):
        return False
    lemma = guess_lemma(form, named.language)
    return " " not in form and named.letters(lemma)[:1] == named.letters(form)[:1]


def _is_of_phrase(form: str, span: Span, lemma: Named, uses: Sequence[Span]) -> bool:
    """A phrase may be marked by some of its words, or with others between: *gave it up*."""
    parts, words = lemma.name.replace("_", " ").split(), form.split()
    return (
        len(parts) > 1
        and (not uses or any(start <= span[0] and span[1] <= end for start, end in uses))
        and all(any(agrees(w, p, lemma.language) for p in parts) for w in (words[0], words[-1]))
    )


def _whole_words(text: str, span: Span) -> str:
    start, end = span
    while inside_word(text, start):
        start -= 1
    while inside_word(text, end):
        end += 1
    return text[start:end]
