"""Wordnets in WN-LMF's XML and in the Open Multilingual Wordnet's tab files.

Their synsets are matched with those that the store has, and then borrow what they lack.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from html.entities import html5
from typing import NamedTuple
from xml.etree.ElementTree import Element

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.markup import line_of, read_elements
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense, ranked
from sensebase.messages import call
from sensebase.schema.tags import key_pos, language_code, universal_pos

# For each offset, interlingual id and sense key that the store knows: its synset's likeliest sense.
KnownSynsets = Mapping[str, InventorySense]

_OFFSET = re.compile(r"\d{8}-[nvasr]")
_OMW_ROW = re.compile(r"^\d{8}-[nvasr]\t(?:[\w-]+:)?(?:lemma|def|exe)\b", re.MULTILINE)
# The Open English WordNet spells a sense key into an id: oewn-bank__1.17.01..
_KEY_IN_ID = re.compile(r"[^-]+-(.+)__([1-5])\.(\d\d)\.(\d\d)\.(.*)\.(\d*)")
_ESCAPES = {"-ap-": "'", "-sl-": "/", "-ex-": "!", "-cm-": ",", "-cl-": ":", "-pl-": "+"}
# Its later ids use the names of HTML's entities.
_ENTITIES = "amp apos ast colon comma dollar excl lpar num percnt plus rpar sol"
_ESCAPES |= {f"-{name}-": html5[f"{name};"] for name in _ENTITIES.split()}
_ESCAPES |= {"-sp-": "_", "--": "-"}
# Since 2025 a hyphen is doubled. Before, one could stand just ahead of an escape: rock--ap-n.
_ESCAPE = re.compile("|".join(_ESCAPES) + "(?![a-z]{2}-(?!-))")
# Wordnets add a few synsets of their own. Many more unknown offsets mean another numbering.
_MOST_UNKNOWN = 0.05


@dataclass(slots=True)
class Synset:
    """`pointers` are (relation, the target's id in the file), and `ids` those that others use."""

    words: list[str] = field(default_factory=list)
    pointers: list[tuple[str, str]] = field(default_factory=list)
    category: str | None = None
    gloss: str = ""
    examples: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    name: str = ""
    related: tuple[str, ...] = ()

    def link(self, id_: str, names: Mapping[str, str]) -> list[tuple[str, str, str]]:
        """Takes its own name and its targets' from `names`, and returns its rows of `relations`."""
        self.name, pointers = names[id_], dict.fromkeys(self.pointers)
        rows = [(self.name, kind, names[to]) for kind, to in pointers if to in names and to != id_]
        self.related = tuple(dict.fromkeys([*(target for _, _, target in rows), *self.related]))
        return rows

    def sense(self, name: str, lemma: str, pos: str | None, rank: int = 0) -> InventorySense:
        synonyms = tuple(w for w in dict.fromkeys(self.words) if w.lower() != lemma.lower())
        shared = self.gloss, self.examples, synonyms, self.name, self.category, self.related
        return InventorySense(name, lemma, pos, rank, *shared)


class _Sense(NamedTuple):
    lemma: str
    pos: str | None
    synset: str
    id: str
    key: str | None = None


@dataclass
class _Wordnet:
    """It `is_ranked` if the order of its senses matters."""

    language: str | None = None
    is_ranked: bool = False
    synsets: dict[str, Synset] = field(default_factory=lambda: defaultdict(Synset))
    senses: list[_Sense] = field(default_factory=list)
    forms: list[tuple[str, str, str | None]] = field(default_factory=list)


def synset_id(offset: str) -> str:
    """As in 00001740-n. Satellites, `s`, are adjectives like any other."""
    return offset.replace("s", "a")


def is_wordnet(file: InputFile) -> bool:
    return "<LexicalResource" in (head := file.head()) or bool(_OMW_ROW.search(head))


def read_other_wordnet(file: InputFile, known: KnownSynsets) -> Inventory:
    wordnet = _read_lmf(file) if "<LexicalResource" in file.head() else _read_omw(file)
    synsets, senses, shared = wordnet.synsets, wordnet.senses, _shared(wordnet, known)
    if not senses:
        raise file.error("it lists no word with a sense. Give a wordnet's whole file.")
    for sense in senses:
        synsets[sense.synset].words.append(sense.lemma)
    for id_, stored in shared.items():
        synset = synsets[id_]
        synset.gloss, synset.related = synset.gloss or stored.gloss, stored.related
        synset.category = synset.category or stored.category
    _check_glosses([s for s in synsets.values() if s.words], known, file)
    # A synset that the store has too goes by its name there.
    names = {id_: str(shared[id_].synset) if id_ in shared else id_ for id_ in synsets}
    relations = [row for id_, synset in synsets.items() for row in synset.link(id_, names)]
    ids = [(s.name, other) for id_, s in synsets.items() for other in s.ids or [id_]]
    if not wordnet.is_ranked:
        # A synset that is some English word's first sense is likelier than one that is no word's.
        senses.sort(key=lambda sense: shared[sense.synset].rank if sense.synset in shared else 1000)
    borrows_names = shared and not any(sense.key for sense in senses)
    distinct: dict[tuple[str, str | None, str], InventorySense] = {}
    for lemma, pos, id_, sense_id, key in senses:
        if (synset := synsets[id_]).gloss or wordnet.is_ranked:
            name = synset.name if borrows_names else key or sense_id
            distinct.setdefault((lemma.lower(), pos, synset.name), synset.sense(name, lemma, pos))
    in_order = ranked(distinct.values())
    return Inventory(in_order, wordnet.forms, ids, wordnet.language, relations=relations)


def _shared(wordnet: _Wordnet, known: KnownSynsets) -> dict[str, InventorySense]:
    """The stored synset that each of its own is, by an id or else by most of its sense keys."""
    votes = defaultdict(list)
    for sense in wordnet.senses:
        if sense.key and sense.key in known:
            votes[sense.synset].append(known[sense.key])
    shared = {local_id: Counter(cast).most_common(1)[0][0] for local_id, cast in votes.items()}
    for local_id, synset in wordnet.synsets.items():
        if stored := next((known[id_] for id_ in synset.ids if id_ in known), None):
            shared[local_id] = stored
    # Where a later version has split a synset, only the first part is still the old one.
    first = {stored.synset: local_id for local_id, stored in reversed(shared.items())}
    return {local_id: shared[local_id] for local_id in first.values()}


def _check_glosses(synsets: list[Synset], known: KnownSynsets, file: InputFile) -> None:
    """A wordnet with few definitions is only usable beside the WordNet that it is numbered by."""
    lost = sum(not synset.gloss for synset in synsets)
    fault = f"{lost:,} of its {len(synsets):,} synsets have no gloss, and match none in the store."
    if lost > _MOST_UNKNOWN * len(synsets):
        has_numbers = any(map(_OFFSET.fullmatch, known))
        raise file.error(
            f"{fault} They must be numbered as in Princeton's WordNet 3.0 (Debian's copy and 3.1 "
            "are not), or by the ids of a stored Open English WordNet. Add it first, or again: "
            f"{call('add_inventory', path='wordnet', replace=has_numbers or None)}"
        )
    if lost:
        file.warn(fault)


def _read_omw(file: InputFile) -> _Wordnet:
    wordnet = _Wordnet()
    for number, line in file.lines():
        cells = [cell.strip() for cell in line.split("\t")]
        if line.startswith("#") or not line.strip():
            if number == 1 and len(cells) > 1:
                wordnet.language = language_code(cells[1])
            continue
        if len(cells) < 3 or not _OFFSET.fullmatch(cells[0]):
            reason = f"{line[:50]!r} is not a synset's number, a kind and a value, between tabs."
            raise file.error(f"{reason} A sound line has 00001740-n, fra:lemma and entité.", number)
        id_, (*language, kind) = synset_id(cells[0]), cells[1].split(":")
        wordnet.language = wordnet.language or language_code("".join(language[:1]))
        synset = wordnet.synsets[id_]
        synset.ids = (id_,)
        if kind == "lemma" and cells[2] not in ("", "GAP!", "PSEUDOGAP!"):
            # The Chinese Open Wordnet marks off a particle that is a word of its own: 美丽+的.
            # The Hebrew one puts ! before many lemmas.
            lemma = as_lemma(re.sub(r"(?<=.)\+[的地]$|^!(?=\s*\w)", "", cells[2]))
            wordnet.senses.append(_Sense(lemma, universal_pos(id_[-1]), id_, id_))
        elif kind == "def":
            synset.gloss = "; ".join(filter(None, (synset.gloss, cells[-1])))
        elif kind == "exe":
            synset.examples += (cells[-1],)
    return wordnet


def _read_lmf(file: InputFile) -> _Wordnet:
    def needed(element: Element, name: str) -> str:
        if not (value := element.get(name)):
            raise file.error(f"<{element.tag}> has no {name}. Add it.", line_of(element))
        return value

    def texts(synset: Element, tag: str) -> list[str]:
        return [" ".join(e.text.split()) for e in synset.iterfind(tag) if e.text and e.text.strip()]

    wordnet, lexicons = _Wordnet(), set()
    for element, ancestors in read_elements(file, {"LexicalEntry", "Synset"}):
        lexicons.add(lexicon := (ancestors or [element])[-1])
        if lexicon.tag != "Lexicon" or len(lexicons) > 1:
            reason = "this is in a second lexicon, or in one that only extends another."
            raise file.error(f"{reason} Give one whole lexicon in each file.", line_of(element))
        name, wordnet.language = needed(lexicon, "id"), language_code(lexicon.get("language", ""))
        wordnet.is_ranked = not name.startswith("omw-") or name.startswith("omw-en")
        for word in element.iterfind("Lemma"):
            lemma = as_lemma(needed(word, "writtenForm"))
            pos = universal_pos(needed(word, "partOfSpeech"))
            forms = (as_lemma(needed(form, "writtenForm")) for form in element.iterfind("Form"))
            wordnet.forms += [(form.lower(), lemma.lower(), pos) for form in forms]
            for sense in element.iterfind("Sense"):
                ids = needed(sense, "synset"), needed(sense, "id")
                wordnet.senses.append(_Sense(lemma, pos, *ids, _sense_key(sense)))
                wordnet.synsets.setdefault(ids[0], Synset())
        if element.tag == "Synset":
            synset = wordnet.synsets[id_ := needed(element, "id")]
            synset.category = element.get("lexfile") or element.get("dc:subject")
            synset.gloss = "; ".join(texts(element, "Definition"))
            synset.examples = tuple(text.strip('"') for text in texts(element, "Example"))
            relations = element.iterfind("SynsetRelation")
            synset.pointers = [(r.get("relType", "other"), needed(r, "target")) for r in relations]
            # Only the Open Multilingual Wordnet's ids hold the numbers of WordNet 3.0.
            has_offsets = name.startswith("omw-") and not name.endswith("31")
            offsets = [synset_id(at) for at in _OFFSET.findall(id_) if has_offsets]
            synset.ids = (*offsets, *re.findall(r"^i\d+$", element.get("ili", "")))
    return wordnet


def _sense_key(sense: Element) -> str | None:
    if key_pos(stated := sense.get("dc:identifier", "")):
        return stated
    if not (parts := _KEY_IN_ID.fullmatch(sense.attrib["id"])):
        return None
    key = f"{parts[1]}%{':'.join(parts.groups()[1:])}"
    return _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], key).lower()
