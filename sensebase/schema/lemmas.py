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


def _forms_to_lemmas(table: str) -> dict[str, str]:
    entries = (entry.split(":") for entry in table.split())
    return {form: lemma for forms, lemma in entries for form in forms.split(",")}


# Common English words for which simplemma has an obsolete or unlikely lemma (playe, ski) or none.
_ENGLISH_CORRECTIONS = _forms_to_lemmas("""
    annexed:annex asses:ass assailed:assail attaches:attach awoken:awake worse:bad bade,bidden:bid
    bigger:big broke:break breeded:breed calves:calf cancelled,cancelling:cancel
    crafted:craft crosses:cross deposited:deposit determining:determine developed:develop
    dispelled,dispelling:dispel enveloped,enveloping:envelop envied,envies,envying:envy evened:even
    exemplified,exemplifies,exemplifying:exemplify fantasies:fantasy felt:feel
    fixed,fixes,fixing:fix gone:go growing:grow guarded,guarding:guard hotter:hot
    housewives:housewife labelled,labelling:label lenses:lens loaves:loaf longed:long
    maladies:malady masses:mass midwives:midwife mixed,mixes,mixing:mix modelled,modelling:model
    morals:moral mules:mule neighborhood:neighborhood opera:opera panicked,panicking:panic
    playing:play poles:pole preferred,preferring:prefer prefixed,prefixes:prefix
    proclaiming:proclaim proving:prove sales:sale shook:shake sheaves:sheaf shelves:shelf
    signalled,signalling:signal singing:sing skies:sky smoothed,smoothing:smooth span:span
    states:state swearing,swore:swear swinging:swing thanked,thanking:thank thieves:thief
    thinking:think trafficked:traffic travelling:travel trod:tread unfolded,unfolding:unfold
    weed:weed wives:wife won:win winged:wing
""")
# These are words of their own too, so only a verb gets this lemma.
_ENGLISH_VERBS = _forms_to_lemmas("""
    born:bear bent:bend bound:bind bit:bite casting:cast ground:grind left:leave lit:light
    means:mean remains:remain rose:rise shot:shoot smelt:smell thought:think wound:wind
""")
# How a plural noun, and a compared adjective or adverb, can end. "A saw" is no form of *see*.
_PLURAL = ("s", "men", "ren", "xen", "a", "ae", "i", "ice", "eet", "eeth", "eese")
_COMPARED = ("er", "est", "worse", "worst")
_INFLECTED_ENDINGS = {"NOUN": _PLURAL, "ADJ": _COMPARED, "ADV": _COMPARED, "PROPN": ()}


@lru_cache(maxsize=200_000)
def guess_lemma(form: str, language: str | None, *, corrected: bool = True) -> str:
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
    corrections = _ENGLISH_CORRECTIONS if corrected and dictionary == "en" else {}
    lemma = "_".join(
        corrections.get(word.lower())
        or _LEMMATIZER.lemmatize(word, dictionary).removesuffix(_REFLEXIVE)
        if language or is_english(word)
        else word
        for word in words
    )
    return lemma if dictionary in _CAPITALISED_NOUNS else lower_case(lemma, language)


def english_lemma(form: str, pos: str) -> str:
    """The dictionary knows no POS, and would give "Mr. Banks" a bank and "was sitting" no *sit*."""
    words = form.split() or [form]
    head, endings = len(words) - 1 if pos == "NOUN" else 0, _INFLECTED_ENDINGS.get(pos, "")
    if pos in ("VERB", "AUX"):
        words[head] = _verb_lemma(words[head].lower())
    elif (pos == "NOUN" or len(words) == 1) and words[head].lower().endswith(endings):
        words[head] = guess_lemma(words[head], "en")
    return plain_lemma(" ".join(words))


def _verb_lemma(word: str) -> str:
    lemma = _ENGLISH_VERBS.get(word) or guess_lemma(word, "en")
    stem = lemma.removesuffix("ing")
    if lemma != word or stem == word or not set(stem) & set("aeiouy"):
        return lemma
    # The dictionary has "living" only as a noun, but "lived" leads to the verb.
    undoubled = stem[:-1] if stem[-2:] == stem[-1] * 2 and stem[-1] not in "flsz" else ""
    spellings = (undoubled, stem + "ed", stem + "es", stem)
    return next((guess_lemma(each, "en") for each in spellings if is_english(each)), lemma)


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
