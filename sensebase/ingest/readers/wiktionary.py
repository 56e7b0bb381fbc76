"""Wiktionary as kaikki.org gives it: JSON Lines, with an entry for each word, POS and etymology."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sensebase.ingest.readers.files import InputFile, RowError, RowLog
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense, ranked
from sensebase.schema.tags import language_code, universal_pos

_POS = {"name": "PROPN", "postp": "ADP", "article": "DET"}
_NOT_WORDS = {"character", "romanization", "punct", "root", "prefix", "suffix", "infix", "affix"}
# What a table of forms has beside a word's inflections.
_NOT_INFLECTIONS = {"table-tags", "inflection-template", "class", "romanization", "auxiliary"}
# Wiktionary calls these forms of another word, but they mean something else than it does.
_DERIVATIONS = {"agent", "diminutive", "augmentative"}
_LONGEST_EXAMPLE = 300


def is_wiktionary(file: InputFile) -> bool:
    """A raw extract may start with redirects, which have no senses."""
    head = file.first_bytes(1 << 20).replace(b"\0", b"")
    return b"{" in head[:20] and b'"senses"' in head and b'"glosses"' in head


def read_wiktionary(file: InputFile) -> Inventory:
    """A sense such as "plural of mouse" is no meaning, and only leads from a form to its lemma."""
    senses: list[InventorySense] = []
    forms: dict[tuple[str, str, str | None], None] = {}
    languages, log = set(), RowLog(file)
    for number, line in file.lines():
        with log.at(number):
            try:
                entry = json.loads(line.strip() or "{}")
                if entry.get("pos") not in _NOT_WORDS and "senses" in entry:
                    meanings = list(_senses(entry))
                    forms |= dict.fromkeys(_forms(entry, has_meanings=bool(meanings)))
                    senses += meanings
                    languages.add(str(entry.get("lang_code", "")))
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
                reason = f"this is not an entry of Wiktionary ({type(error).__name__}: {error})."
                raise RowError(reason, "Fetch the file again if it was cut short.") from None
        if len(languages) > 1:
            reason = f"the file has words of both {' and '.join(sorted(languages))}."
            raise file.error(f"{reason} Give one language's file from kaikki.org.", number)
    log.report()
    if not senses:
        raise file.error("it has no sense with a gloss. Give a language's whole file.")
    lemmas = {sense.lemma.lower() for sense in senses}
    inflections = [row for row in forms if row[1] in lemmas and row[0] != row[1]]
    return Inventory(list(_named(senses)), inflections, language=language_code(languages.pop()))


def _pos(entry: Mapping[str, Any]) -> str | None:
    return _POS.get(entry.get("pos", "")) or universal_pos(entry.get("pos", ""))


def _pointed_at(sense: Mapping[str, Any]) -> list[str] | None:
    """The lemmas of a sense that is only an inflection or another spelling. None for a meaning."""
    tags, lemmas = set(sense.get("tags", ())), sense.get("form_of") or sense.get("alt_of") or ()
    is_derived = tags & _DERIVATIONS or "equivalent of" in "".join(sense.get("glosses", ()))
    if is_derived or not (lemmas or tags & {"form-of", "alt-of"}):
        return None
    return [lemma["word"] for lemma in lemmas]


def _senses(entry: Mapping[str, Any]) -> Iterator[InventorySense]:
    for sense in entry["senses"]:
        if isinstance(sense.get("glosses"), str):
            raise TypeError("its glosses are not a list")
        if sense.get("glosses") and _pointed_at(sense) is None:
            texts = ((example.get("text") or "").strip() for example in sense.get("examples", ()))
            examples = tuple(text for text in texts if 0 < len(text) <= _LONGEST_EXAMPLE)
            synonyms = tuple(as_lemma(s["word"]) for s in sense.get("synonyms", ()) if "word" in s)
            # A sub-sense has its parents' glosses before its own.
            gloss, lemma, pos = " ".join(sense["glosses"]), as_lemma(entry["word"]), _pos(entry)
            yield InventorySense(sense.get("id", ""), lemma, pos, 0, gloss, examples, synonyms)


def _forms(
    entry: Mapping[str, Any], *, has_meanings: bool
) -> Iterator[tuple[str, str, str | None]]:
    """Each is (form, lemma, POS). A word with a meaning is not taken for another's spelling."""
    word, pos = as_lemma(entry["word"]).lower(), _pos(entry)
    for sense in entry["senses"]:
        if "form_of" in sense or not has_meanings:
            yield from ((word, as_lemma(lemma).lower(), pos) for lemma in _pointed_at(sense) or ())
    for listed in entry.get("forms", ()) if has_meanings else ():
        form, tags = as_lemma(listed.get("form", "")).lower(), set(listed.get("tags", ()))
        # Not "has gone", nor the "-" that stands for a form which the word lacks.
        is_one_word = form.count("_") == word.count("_") and form.strip("-—")
        if is_one_word and not tags & (_NOT_INFLECTIONS | _DERIVATIONS):
            yield form, word, pos


def _named(senses: list[InventorySense]) -> Iterator[InventorySense]:
    """Ranks each word's senses, names last. One with no id of its own is called `bank.noun.2`."""
    id_counts = Counter(sense.sense for sense in senses)
    for sense in ranked(sorted(senses, key=lambda sense: sense.pos == "PROPN")):
        lemma, pos = sense.word
        has_id = sense.sense and id_counts[sense.sense] == 1
        name = sense.sense if has_id else f"{lemma}.{(pos or 'x').lower()}.{sense.rank}"
        yield replace(sense, sense=name)
