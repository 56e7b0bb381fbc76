"""Part-of-speech tags of other tag sets, as Universal POS tags."""

from __future__ import annotations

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
