"""The lemma of a word out of context, from simplemma's dictionaries."""

from functools import lru_cache
from itertools import islice

from simplemma import Lemmatizer
from simplemma.strategies import DefaultStrategy, DictionaryLookupStrategy
from simplemma.strategies.dictionaries import StreamDictionaryFactory
from simplemma.strategies.dictionaries.dictionary_factory import SUPPORTED_LANGUAGES

from sensebase.schema.spelling import lower_case, standard_spelling
from sensebase.schema.tags import language_code

# The default keeps eight large dictionaries, and so reloads them at each row of a wider table.
_DICTIONARIES = StreamDictionaryFactory(cache_max_size=len(SUPPORTED_LANGUAGES))
_LOOKUP = DictionaryLookupStrategy(_DICTIONARIES)
_LEMMATIZER = Lemmatizer(lemmatization_strategy=DefaultStrategy(dictionary_factory=_DICTIONARIES))

_DICTIONARY_NAMES = {"no": "nb", "bs": "hbs", "hr": "hbs", "sr": "hbs"}
# The Bulgarian dictionary ends a verb that may be reflexive with this.
_REFLEXIVE = "-(се)"
# Here a capital tells a noun from a verb (Essen, essen), so lemmas keep it.
_CAPITALISED_NOUNS = {"de", "lb"}
# Common English words for which simplemma has an obsolete lemma (playe, gan) or none.
_ENGLISH_CORRECTIONS = {
    "deposited": "deposit", "determining": "determine", "developed": "develop",
    "dispelled": "dispel", "fixed": "fix", "fixing": "fix", "gone": "go", "growing": "grow",
    "guarding": "guard", "longed": "long", "masses": "mass", "mixed": "mix",
    "neighborhood": "neighborhood", "opera": "opera", "playing": "play", "preferred": "prefer",
    "sales": "sale", "shook": "shake", "singing": "sing", "span": "span", "swinging": "swing",
    "swore": "swear", "thanked": "thank", "thieves": "thief", "thinking": "think",
    "wives": "wife", "won": "win", "worse": "bad",
}  # fmt: skip


@lru_cache(maxsize=200_000)
def guess_lemma(form: str, language: str | None) -> str:
    """The likeliest lemma of a word out of context, in NFC and (German aside) lower case.

    The words of a phrase are joined with `_`, as in WordNet: "took place" gives `take_place`.
    With no language, a word that English has gets its English lemma. A word that no dictionary
    covers is its own lemma.
    """
    language = language and (language_code(language) or language)
    dictionary = _DICTIONARY_NAMES.get(language or "", language or "en")
    if dictionary not in SUPPORTED_LANGUAGES:
        return plain_lemma(form, language)
    # The lemmatiser would take the capital of the Turkish ı for that of i.
    spelling = lower_case(form, language) if dictionary == "tr" else form
    words = (standard_spelling(spelling, language) or form).split()
    corrections = _ENGLISH_CORRECTIONS if dictionary == "en" else {}
    lemma = "_".join(
        corrections.get(word.lower())
        or _LEMMATIZER.lemmatize(word, dictionary).removesuffix(_REFLEXIVE)
        if language or is_english(word)
        else word
        for word in words
    )
    return lemma if dictionary in _CAPITALISED_NOUNS else lower_case(lemma, language)


def plain_lemma(form: str, language: str | None = None) -> str:
    return "_".join(lower_case(standard_spelling(form, language) or form, language).split())


def is_known_word(word: str, language: str | None) -> bool:
    """Whether the language's dictionary has this form. With no language, that of English."""
    dictionary = _DICTIONARY_NAMES.get(language or "", language or "en")
    if not word or dictionary not in SUPPORTED_LANGUAGES:
        return False
    return _LOOKUP.get_lemma(standard_spelling(word, language), dictionary) is not None


def sample_of_forms(language: str, size: int) -> list[str]:
    """About so many, from all through the language's dictionary, if it has one."""
    dictionary = _DICTIONARY_NAMES.get(language, language)
    forms = _DICTIONARIES.get_dictionary(dictionary) if dictionary in SUPPORTED_LANGUAGES else {}
    return list(islice(forms, 0, None, max(1, len(forms) // size)))


def is_english(word: str) -> bool:
    return is_known_word(word, "en")


def is_common_english(word: str) -> bool:
    """Whether the English dictionary has it in lower case, unlike *Paris*."""
    return (_LOOKUP.get_lemma(standard_spelling(word, "en").lower(), "en") or "").islower()
