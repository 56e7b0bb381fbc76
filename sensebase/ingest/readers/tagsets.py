"""The Universal POS of a tag from a corpus that does not say which tagset it uses."""

import re
import unicodedata
from functools import lru_cache

from sensebase.schema.tags import universal_pos

# How tags begin in Penn's set, CLAWS, NUPOS, STTS, MULTEXT, Prague's and TreeTagger's.
_BEGINNINGS = {
    "PROPN": r"NNP|NP|NE$|NAM$",
    "NOUN": r"NN|NC|N[12]|NOM$|SUBST$",
    "AUX": r"VM[0K]?$",
    "VERB": r"V",
    "ADJ": r"JJ|AJ|ADJ|AA\w+-|(?-i:md$|A[fgopqs]\w)",
    "DET": r"AT[01]?$|ART$|DD|DT|DET",
    "ADP": r"I[IFOW]\d*$|APPR|PRF$|R[RV]--",
    "ADV": r"R[BGLRT]|AV[0Q]|ADV",
    "PRON": r"PP[EHIY]|PN[PIQX1]|PRO:",
    "CCONJ": r"CJC$|CCB$|KON$",
    "SCONJ": r"CJ[ST]$|CS[ANTW]?$|KOU[SI]$",
    "NUM": r"MC\d?$|CRD$|CARD$",
    "PUNCT": r"SENT$|PUN|PU[LQR]$|\$[.,(]|Y$",
}
# These mean a pronoun or an adjective in English sets, and a preposition or a noun in others.
_CLASHING = {"PRP", "PP", "S"}
_ENGLISH_PRONOUN = re.compile(r"i|me|you|s?he|him|her|it|we|us|they|them|\w+sel(f|ves)", re.I)


def tagged_pos(tag: str, form: str) -> str | None:
    if tag.upper() in _CLASHING:
        return "PRON" if _ENGLISH_PRONOUN.fullmatch(form) else None
    is_punctuation = tag and form and all(unicodedata.category(c)[0] == "P" for c in form)
    return _by_beginning(tag) or ("PUNCT" if is_punctuation else None)


@lru_cache(maxsize=4096)
def _by_beginning(tag: str) -> str | None:
    matching = (pos for pos, start in _BEGINNINGS.items() if re.match(start, tag, re.IGNORECASE))
    return next(matching, None) or universal_pos(tag)
