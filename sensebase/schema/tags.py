"""One code for each language and one tag for each part of speech, however they were written."""

from functools import lru_cache

from sensebase.errors import InputError


@lru_cache(maxsize=1024)
def language_code(tag: str) -> str | None:
    """The two-letter ISO code where one exists (`deu`, `de-AT` → `de`); None for no language."""
    import langcodes  # Its tables are slow to load, and most commands name no language.

    try:
        language = langcodes.Language.get(tag.strip()).prefer_macrolanguage()
    except ValueError:
        return None
    if not language.is_valid() or language.language is None:
        return None
    # Corpora call written Norwegian both `nob` and `no`, and CLDR renames Tagalog.
    return {"nb": "no", "fil": "tl"}.get(language.language, language.language)


def checked_language(tag: str, where: str) -> str:
    code = language_code(tag)
    if code is None:
        raise InputError(
            f"{where}: {tag!r} is not a language code. Use an ISO 639 code, such as en or deu."
        )
    return code


_SPELLINGS = {
    "ADJ": "JJ JJR JJS A S J ADJECTIVE",
    "ADP": "IN RP PREP PREPOSITION",
    "ADV": "RB RBR RBS WRB R ADVERB",
    "AUX": "MD",
    "CCONJ": "CC CONJ CONJUNCTION",
    "DET": "DT PDT WDT DETERMINER",
    "INTJ": "UH INTERJECTION",
    "NOUN": "NN NNS N",
    "NUM": "CD NUMERAL",
    "PART": "POS TO PRT PARTICLE",
    "PRON": "PRP PRP$ WP WP$ EX PP PRONOUN",
    "PROPN": "NNP NNPS NP NPS",
    "PUNCT": ". , : `` '' ( ) -LRB- -RRB- HYPH",
    "SCONJ": "",
    "SYM": "$ #",
    "VERB": "VB VBD VBG VBN VBP VBZ V",
    "X": "FW LS",
}
_UNIVERSAL = {tag: pos for pos, tags in _SPELLINGS.items() for tag in [pos, *tags.split()]}
_SYNSET_TYPES = {"1": "NOUN", "2": "VERB", "3": "ADJ", "4": "ADV", "5": "ADJ"}


def universal_pos(tag: str) -> str | None:
    """Reads Universal tags old and new, Penn's, WordNet's letters and English names."""
    return _UNIVERSAL.get(tag.strip().upper().removesuffix(".") or tag.strip())


def key_pos(key: str) -> str | None:
    """The part of speech that a WordNet sense key states: `bank%1:17:01::` is a NOUN."""
    return _SYNSET_TYPES.get(key.partition("%")[2][:1])
