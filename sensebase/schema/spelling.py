"""The differences in spelling that a language's readers ignore, for Python and for SQL alike."""

import re
import string
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

# Soft hyphens, zero-width and direction marks; then Hebrew points, Arabic vowels and the tatweel.
_IGNORED = (
    "[\u00ad\u200b\u200e\u200f\u2060\ufeff\u202a-\u202e\u2066-\u2069"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u0652\u0670\u0640]"
)
# In NFC, an accent that still follows a Cyrillic letter only marks the stress.
_STRESSED = "([\u0400-\u04ff])[\u0300\u0301]"
# Printers' ligatures, the long s and round r of old print, and its small e above a vowel.
_PRINTED = {"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "ﬅ": "st", "ﬆ": "st"}
_PRINTED |= {"ſ": "s", "ꝛ": "r", "a\u0364": "ä", "o\u0364": "ö", "u\u0364": "ü"}

# Other shapes of a character, and the usual one.
_PLAIN = string.ascii_lowercase + string.digits
_FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in _PLAIN)
_SHAPES = "’ʼ" + _FULL_WIDTH, "''" + _PLAIN
# Letters that stand in for each other in any language that has them. Either may be the right
# spelling, so `lemma_key`, which results show, leaves them alone.
_VARIANTS = "ёѐکیۀ", "ееكيه"
_FOLDED = str.maketrans(*_SHAPES) | str.maketrans(*_VARIANTS)
# The letters that a language's dictionary uses, where keyboards and old encodings offer others.
_PERSIAN = str.maketrans("كيى", "کیی")
_OWN_LETTERS = {
    "fa": _PERSIAN,
    "ur": _PERSIAN,
    "ar": str.maketrans("کی", "كي"),
    "ro": str.maketrans("şţŞŢ", "șțȘȚ"),
}
# What only one language's writers leave out: the hamza on alef, Persian's half-space, and the
# marks of Latin's long vowels.
_OPTIONAL: dict[str, Mapping[int, int | None]] = {
    "la": str.maketrans("āēīōūȳ", "aeiouy"),
    "ar": str.maketrans("أإآٱ", "اااا"),
    "fa": str.maketrans("أإ", "اا", "\u200c"),
}
# Here I is the capital of ı, and İ of i. With no language, a word's other letters may show it.
_DOTLESS_LANGUAGES = ("tr", "az", "crh", "gag")
_DOTLESS_LETTERS = "[ıİğĞ]"


def standard_spelling(word: str, language: str | None) -> str:
    """The word as a dictionary of its language has it: in NFC, and without optional marks."""
    if word.isascii():
        return word
    word = re.sub(_IGNORED, "", unicodedata.normalize("NFC", word))
    word = re.sub(_STRESSED, r"\1", word)
    word = re.sub("|".join(_PRINTED), lambda printed: _PRINTED[printed[0]], word)
    return word.translate(_OWN_LETTERS.get(language or "", {}))


def lower_case(word: str, language: str | None) -> str:
    if language in _DOTLESS_LANGUAGES or (language is None and re.search(_DOTLESS_LETTERS, word)):
        word = word.replace("I", "ı")
    # Python would keep the dot of İ as a combining mark.
    return word.replace("İ", "i").lower()


@lru_cache(maxsize=100_000)
def spelling_key(word: str, language: str | None = None) -> str:
    """Equal for two spellings of one word. The macro of this name does what needs no language."""
    key = lower_case(standard_spelling(word, language), language).casefold()
    key = key.translate(_OPTIONAL.get(language or "", {})).translate(_FOLDED)
    if language != "ar":
        # Only in Arabic is alef maksura a letter of its own: على is not علي.
        key = key.replace("ى", "ي")
    return "_".join(key.split())


def unstressed(key: str) -> str:
    """Decomposed, and without its acute accents."""
    return unicodedata.normalize("NFD", key).replace("\u0301", "")


def lemma_key_sql(word: str) -> str:
    """The body of the macro `lemma_key`, whose parameter is named `word`."""
    plain = f"regexp_replace(nfc_normalize({word}), '{_IGNORED}', '', 'g')"
    plain = rf"regexp_replace({plain}, '{_STRESSED}', '\1', 'g')"
    for printed, letters in _PRINTED.items():
        plain = f"replace({plain}, '{printed}', '{letters}')"
    capital_i = f"if(regexp_matches({word}, '{_DOTLESS_LETTERS}'), 'ı', 'i')"
    variants, kept = (letters.replace("'", "''") for letters in _SHAPES)
    key = f"translate(lower(replace({plain}, 'I', {capital_i})), '{variants}', '{kept}')"
    # Most words are ASCII, and need none of that.
    return f"replace(if(strlen({word}) = length({word}), lower({word}), {key}), ' ', '_')"


def spelling_key_sql(word: str) -> str:
    """The body of the macro `spelling_key`, whose parameter is named `word`."""
    key, (variants, kept) = f"lemma_key({word})", _VARIANTS
    return f"if(strlen({word}) = length({word}), {key}, translate({key}, '{variants}', '{kept}'))"
