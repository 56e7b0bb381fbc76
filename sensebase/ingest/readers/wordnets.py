"""Other wordnets: WN-LMF's XML and the Open Multilingual Wordnet's tab files.

Their synsets are matched with those that the store has, and then borrow what they lack.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from html.entities import html5
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.markup import read_elements
from sensebase.ingest.readers.words import as_lemma
from sensebase.ingest.records import Inventory, InventorySense, ranked
from sensebase.messages import call, warn
from sensebase.schema.tags import key_pos, language_code, universal_pos

# For each offset, interlingual id and sense key that the store knows: its synset's likeliest sense.
KnownSynsets = Callable[[], Mapping[str, InventorySense]]

_OFFSET = re.compile(r"(\d{8})-([nvasr])")
_OMW_ROW = re.compile(rb"^\d{8}-[nvasr]\t(?:[\w-]+:)?(?:lemma|def|exe)\b", re.MULTILINE)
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
_HEAD_BYTES = 65_536
# The attributes that WN-LMF's elements must have.
_NEEDED = {
    "Lexicon": ("id",),
    "Lemma": ("writtenForm", "partOfSpeech"),
    "Form": ("writtenForm",),
    "Sense": ("id", "synset"),
    "Synset": ("id",),
    "SynsetRelation": ("target",),
}


@dataclass
class _Synset:
    """`ids` are what other wordnets may know it by."""

    ids: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    glosses: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    relations: list[tuple[str, str]] = field(default_factory=list)
    category: str | None = None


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
    synsets: dict[str, _Synset] = field(default_factory=lambda: defaultdict(_Synset))
    senses: list[_Sense] = field(default_factory=list)
    forms: list[tuple[str, str, str | None]] = field(default_factory=list)


def wordnet_format(file: InputFile) -> str | None:
    with file.path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    return "lmf" if b"<LexicalResource" in head else "omw" if _OMW_ROW.search(head) else None


def read_other_wordnet(
    file: InputFile, encoding: str | None, known_synsets: KnownSynsets
) -> Inventory:
    read = _read_lmf if wordnet_format(file) == "lmf" else _read_omw
    wordnet = read(file, encoding)
    if not wordnet.senses:
        raise InputError(f"{file.label} lists no word with a sense. Give a wordnet's whole file.")
    known = known_synsets()
    shared = _shared(wordnet, known)
    _check_offsets(wordnet, shared, known, file.label)
    # A synset that the store has too goes by its name there.
    names = {id_: str(shared[id_].synset) if id_ in shared else id_ for id_ in wordnet.synsets}
    ids, relations = [], []
    for id_, synset in wordnet.synsets.items():
        ids += [(names[id_], other_id) for other_id in synset.ids or [id_]]
        pointers = dict.fromkeys(synset.relations)
        relations += [(names[id_], kind, names[to]) for kind, to in pointers if to in names]
    senses = ranked(_senses(wordnet, shared, names))
    return Inventory(senses, wordnet.forms, ids, wordnet.language, relations=relations)


def _senses(
    wordnet: _Wordnet, shared: Mapping[str, InventorySense], names: Mapping[str, str]
) -> list[InventorySense]:
    listed = wordnet.senses
    if not wordnet.is_ranked:
        # A synset that is some English word's first sense is likelier than one that is no word's.
        listed = sorted(listed, key=lambda s: shared[s.synset].rank if s.synset in shared else 1000)
    borrows_names = bool(shared) and not any(sense.key for sense in listed)
    senses: dict[tuple[str, str | None, str], InventorySense] = {}
    for lemma, pos, synset_id, sense_id, key in listed:
        synset, stored, name = wordnet.synsets[synset_id], shared.get(synset_id), names[synset_id]
        gloss = "; ".join(synset.glosses) or (stored.gloss if stored else "")
        if (lemma.lower(), pos, name) in senses or not (gloss or wordnet.is_ranked):
            continue
        related = [names[other] for _, other in synset.relations if other in names]
        senses[lemma.lower(), pos, name] = InventorySense(
            sense=name if borrows_names else key or sense_id,
            lemma=lemma,
            pos=pos,
            rank=0,
            gloss=gloss,
            examples=tuple(synset.examples),
            synonyms=tuple(w for w in dict.fromkeys(synset.words) if w.lower() != lemma.lower()),
            synset=name,
            category=synset.category or (stored.category if stored else None),
            related=tuple(dict.fromkeys([*related, *(stored.related if stored else ())])),
        )
    return list(senses.values())


def _shared(wordnet: _Wordnet, known: Mapping[str, InventorySense]) -> dict[str, InventorySense]:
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


def _check_offsets(
    wordnet: _Wordnet,
    shared: Mapping[str, InventorySense],
    known: Mapping[str, InventorySense],
    label: str,
) -> None:
    """A wordnet with few definitions is only usable beside the WordNet that it is numbered by."""
    used = {sense.synset for sense in wordnet.senses}
    bare = {local_id for local_id in used if not wordnet.synsets[local_id].glosses}
    lost = bare - shared.keys()
    if len(lost) > _MOST_UNKNOWN * len(used):
        again = call("add_inventory", path="wordnet", replace=True)
        if not any(map(_OFFSET.fullmatch, known)):
            raise InputError(
                f"{label} takes its glosses from WordNet 3.0, and the store does not have that "
                "one's synset numbers. Add it first, or again if an earlier version of sensebase "
                f"stored it: {call('add_inventory', path='wordnet')}"
            )
        raise InputError(
            f"{len(lost):,} of the {len(used):,} synsets of {label} have no gloss and match none "
            "in the store. They must be numbered as in Princeton's WordNet 3.0 (Debian's copy and "
            f"3.1 are not), or by the ids of a stored Open English WordNet. For the first: {again}"
        )
    if lost:
        warn(f"{len(lost):,} synsets of {label} have no gloss, and none in the store matches them.")


def _offset(text: str) -> str:
    """Satellites are adjectives like any other."""
    return text[:-1] + "a" if text.endswith("s") else text


def _read_omw(file: InputFile, encoding: str | None) -> _Wordnet:
    wordnet = _Wordnet()
    for number, line in read_lines(file, encoding):
        cells = [cell.strip() for cell in line.split("\t")]
        if line.startswith("#") or not line.strip():
            if number == 1 and len(cells) > 1:
                wordnet.language = language_code(cells[1])
            continue
        if len(cells) < 3 or not _OFFSET.fullmatch(cells[0]):
            raise InputError(
                f"{file.at(number)}: {line[:50]!r} is not a synset's number, a kind and a value, "
                "such as 00001740-n, fra:lemma and entité with tabs between. Mend or remove it."
            )
        local_id, parts = _offset(cells[0]), cells[1].split(":")
        if wordnet.language is None and len(parts) > 1:
            wordnet.language = language_code(parts[0])
        synset = wordnet.synsets[local_id]
        synset.ids = [local_id]
        if parts[-1] == "lemma" and cells[2] and cells[2] not in ("GAP!", "PSEUDOGAP!"):
            # The Chinese Open Wordnet marks off a particle that is a word of its own: 美丽+的.
            # The Hebrew one puts ! before many lemmas.
            lemma = as_lemma(re.sub(r"(?<=.)\+[的地]$|^!(?=\s*\w)", "", cells[2]))
            synset.words.append(lemma)
            wordnet.senses.append(_Sense(lemma, universal_pos(local_id[-1]), local_id, local_id))
        elif parts[-1] in ("def", "exe"):
            (synset.glosses if parts[-1] == "def" else synset.examples).append(cells[-1])
    return wordnet


def _read_lmf(file: InputFile, encoding: str | None) -> _Wordnet:
    wordnet, lexicon, lemma, synset = _Wordnet(), "", "", _Synset()
    pos: str | None = None
    inside: list[str] = []
    for element in read_elements(file, encoding):
        tag, given = element.tag, element.attributes
        if element.closed:
            inside.pop()
            text = " ".join(element.text.split()) if inside[-1:] == ["Synset"] else ""
            if text and tag == "Definition":
                synset.glosses.append(text)
            elif text and tag == "Example":
                synset.examples.append(text.strip('"'))
            continue
        inside.append(tag)
        if missing := [name for name in _NEEDED.get(tag, ()) if not given.get(name)]:
            raise InputError(f"{file.at(element.line)}: <{tag}> has no {missing[0]}. Add it.")
        if tag == "LexiconExtension":
            raise InputError(f"{file.label} only extends another wordnet. Give a whole one.")
        if tag == "Lexicon":
            if lexicon:
                raise InputError(
                    f"{file.at(element.line)}: a second lexicon begins. Give each its own file."
                )
            lexicon, wordnet.language = given["id"], language_code(given.get("language", ""))
        elif tag == "Lemma":
            lemma, pos = as_lemma(given["writtenForm"]), universal_pos(given["partOfSpeech"])
        elif tag == "Form":
            wordnet.forms.append((as_lemma(given["writtenForm"]).lower(), lemma.lower(), pos))
        elif tag == "Sense":
            sense = _Sense(lemma, pos, given["synset"], given["id"], _sense_key(given))
            wordnet.senses.append(sense)
            wordnet.synsets[given["synset"]].words.append(lemma)
        elif tag == "Synset":
            synset = wordnet.synsets[given["id"]]
            synset.category = given.get("lexfile") or given.get("dc:subject")
            # Only the Open Multilingual Wordnet's ids hold the numbers of WordNet 3.0.
            offset = _OFFSET.search(given["id"])
            if offset and lexicon.startswith("omw-") and not lexicon.endswith("31"):
                synset.ids.append(_offset(offset[0]))
            if re.fullmatch(r"i\d+", given.get("ili", "")):
                synset.ids.append(given["ili"])
        elif tag == "SynsetRelation":
            synset.relations.append((given.get("relType", "other"), given["target"]))
    wordnet.is_ranked = not lexicon.startswith("omw-") or lexicon.startswith("omw-en")
    return wordnet


def _sense_key(attributes: Mapping[str, str]) -> str | None:
    if key_pos(stated := attributes.get("dc:identifier", "")):
        return stated
    if not (parts := _KEY_IN_ID.fullmatch(attributes["id"])):
        return None
    key = f"{parts[1]}%{':'.join(parts.groups()[1:])}"
    return _ESCAPE.sub(lambda escape: _ESCAPES[escape[0]], key).lower()
