"""Princeton WordNet's database files, which wndb(5) describes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.records import Inventory, InventorySense
from sensebase.messages import call
from sensebase.schema.tags import key_pos

SENSE_INDEX = "index.sense"

_FILE_ENDINGS = {"NOUN": "noun", "VERB": "verb", "ADJ": "adj", "ADV": "adv"}
_LETTER_OF_POS = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
_POS_OF_LETTER = {"n": "NOUN", "v": "VERB", "a": "ADJ", "s": "ADJ", "r": "ADV"}
_ADJECTIVE_MARKER = re.compile(r"\((?:a|p|ip)\)$")
# A quotation within the definition's brackets is part of the definition.
_BRACKETS_OR_EXAMPLES = re.compile(r'\([^()]*\)|([;:,]\s*(?:e\.g\.,?\s*)?")')
_EXAMPLE = re.compile(r'"([^"]*)(?:"|$)')
# The pointers' symbols, under the names that WN-LMF gives them.
_RELATIONS = {
    "@": "hypernym", "@i": "instance_hypernym", "~": "hyponym", "~i": "instance_hyponym",
    "#m": "holo_member", "#s": "holo_substance", "#p": "holo_part",
    "%m": "mero_member", "%s": "mero_substance", "%p": "mero_part",
    ";c": "domain_topic", ";r": "domain_region", ";u": "exemplifies",
    "-c": "has_domain_topic", "-r": "has_domain_region", "-u": "is_exemplified_by",
    "!": "antonym", "=": "attribute", "+": "derivation", "*": "entails", ">": "causes",
    "^": "also", "&": "similar", "$": "similar", "<": "participle", "\\": "pertainym",
}  # fmt: skip

Place = tuple[str, str]
"""A synset's POS and byte offset. Offsets differ between copies, so they name no synset."""


@dataclass(frozen=True, slots=True)
class _Synset:
    letter: str
    category: str
    words: tuple[str, ...]
    pointers: tuple[tuple[str, Place], ...]
    gloss: str
    examples: tuple[str, ...]


def read_wordnet(files: Mapping[str, InputFile]) -> Inventory:
    """Reads the files of one database folder, given by name.

    A synset is named for its first word's sense: `bank.n.01`.
    """
    needed = [SENSE_INDEX, *(f"data.{ending}" for ending in _FILE_ENDINGS.values())]
    if missing := [name for name in needed if name not in files]:
        present = next(files[name] for name in needed if name in files)
        raise InputError(
            f"WordNet is incomplete: {', '.join(missing)} should lie beside {present.label}. "
            f"Fetch all of it with {call('download', name='wordnet')}."
        )
    synsets = {
        place: synset
        for pos, ending in _FILE_ENDINGS.items()
        for place, synset in _read_synsets(files[f"data.{ending}"], pos)
    }
    entries = list(_read_index(files[SENSE_INDEX], synsets))
    names = {
        place: f"{lemma}.{synsets[place].letter}.{rank:02}"
        for _, lemma, place, rank in entries
        if lemma == synsets[place].words[0].lower()
    }
    if unindexed := len(synsets) - len(names):
        raise InputError(
            f"{files[SENSE_INDEX].label} lacks {unindexed:,} synsets of the data files. "
            "Fetch WordNet again if it was cut short."
        )
    categories = dict(row[:2] for row in _columns(files.get("lexnames")))
    pointers = {
        place: [(kind, names[to]) for kind, to in synset.pointers if to in names and to != place]
        for place, synset in synsets.items()
    }
    senses = [
        InventorySense(
            sense=key,
            lemma=lemma,
            pos=place[0],
            rank=rank,
            gloss=synsets[place].gloss,
            examples=synsets[place].examples,
            synonyms=tuple(word for word in synsets[place].words if word.lower() != lemma),
            synset=names[place],
            category=categories.get(synsets[place].category, synsets[place].category),
            related=tuple(dict.fromkeys(name for _, name in pointers[place])),
        )
        for key, lemma, place, rank in entries
    ]
    forms = dict.fromkeys(
        (form, lemma, pos)
        for pos, ending in _FILE_ENDINGS.items()
        for form, *lemmas in _columns(files.get(f"{ending}.exc"))
        for lemma in lemmas
    )
    ids = [(name, f"{at}-{_LETTER_OF_POS[pos]}") for (pos, at), name in names.items()]
    relations = [(names[at], *pointer) for at in synsets for pointer in dict.fromkeys(pointers[at])]
    return Inventory(senses, list(forms), ids, "en", is_princeton=True, relations=relations)


def split_gloss(gloss: str) -> tuple[str, tuple[str, ...]]:
    """The definition, and the examples without their quotation marks and authors."""
    opening = next((m for m in _BRACKETS_OR_EXAMPLES.finditer(gloss) if m[1]), None)
    if opening is None:
        return gloss.strip(" ;"), ()
    examples = (example.strip(" ;") for example in _EXAMPLE.findall(gloss[opening.end() - 1 :]))
    return gloss[: opening.start()].strip(" ;"), tuple(filter(None, examples))


def _read_synsets(file: InputFile, pos: str) -> Iterator[tuple[Place, _Synset]]:
    for number, line in read_lines(file, None):
        # The licence at the top is indented.
        if not line or line.startswith(" "):
            continue
        try:
            structure, gloss = line.split("|", 1)
            offset, category, letter, count, *rest = structure.split()
            end = 2 * int(count, 16)
            words = tuple(_ADJECTIVE_MARKER.sub("", word) for word in rest[:end:2])
            starts = range(end + 1, end + 1 + 4 * int(rest[end]), 4)
            pointers = tuple(
                (_RELATIONS.get(rest[at], "other"), (_POS_OF_LETTER[rest[at + 2]], rest[at + 1]))
                for at in starts
            )
        except (ValueError, LookupError):
            raise _malformed(file, number, "is not a synset") from None
        yield (pos, offset), _Synset(letter, category, words, pointers, *split_gloss(gloss))


def _read_index(
    file: InputFile, synsets: Mapping[Place, _Synset]
) -> Iterator[tuple[str, str, Place, int]]:
    """Each sense's key, lemma, synset and rank."""
    for number, line in read_lines(file, None):
        if not (fields := line.split()):
            continue
        pos, lemma = key_pos(fields[0]), fields[0].partition("%")[0]
        if pos is None or len(fields) < 3 or not fields[2].isdecimal():
            raise _malformed(file, number, "is not a sense key, an offset and a rank")
        synset = synsets.get((pos, fields[1]))
        if synset is None or lemma not in map(str.lower, synset.words):
            raise _malformed(file, number, f"puts {fields[0]} where the data files do not have it")
        yield fields[0], lemma, (pos, fields[1]), int(fields[2])


def _columns(file: InputFile | None) -> list[list[str]]:
    rows = (line.split() for _, line in read_lines(file, None)) if file else ()
    return [row for row in rows if len(row) > 1]


def _malformed(file: InputFile, line: int, fault: str) -> InputError:
    return InputError(
        f"{file.at(line)} {fault}. Take all the files from one copy of WordNet, such as "
        f"{call('download', name='wordnet')} gives."
    )
