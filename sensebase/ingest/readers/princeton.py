"""Princeton WordNet's database files, which wndb(5) describes."""

import re
from collections.abc import Iterator, Mapping

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.wordnets import Synset, synset_id
from sensebase.ingest.records import Inventory
from sensebase.messages import call
from sensebase.schema.tags import key_pos

SENSE_INDEX = "index.sense"

_LETTERS = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}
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


def read_wordnet(files: Mapping[str, InputFile]) -> Inventory:
    """Reads the files of one database folder, given by name.

    A synset's id is its byte offset and POS, as in 09213565-n. Offsets differ between copies, so
    it is named for its first word's sense: `bank.n.01`.
    """
    needed = [SENSE_INDEX, *(f"data.{pos.lower()}" for pos in _LETTERS)]
    if missing := [name for name in needed if name not in files]:
        present = next(files[name] for name in needed if name in files)
        raise _damaged(present, 0, f"{', '.join(missing)} should lie beside it")
    categories = dict(row[:2] for row in _rows(files.get("lexnames")))
    synsets = dict(pair for name in needed[1:] for pair in _synsets(files[name], categories))
    index, entries, names = files[SENSE_INDEX], [], {}
    for number, fields in ((n, line.split()) for n, line in index.lines() if line.strip()):
        key, offset, rank = [*fields, "", ""][:3]
        lemma, pos = key.partition("%")[0], key_pos(key)
        synset = synsets.get(id_ := f"{offset}-{_LETTERS.get(pos or '')}")
        if not (synset and rank.isdecimal() and lemma in map(str.lower, synset.words)):
            raise _damaged(index, number, f"it puts {key} where the data files do not have it")
        if lemma == synset.words[0].lower():
            names[id_] = f"{lemma}.{'s' if '%5' in key else id_[-1]}.{int(rank):02}"
        entries.append((synset, key, lemma, pos, int(rank)))
    if unindexed := len(synsets) - len(names):
        raise _damaged(index, 0, f"it lacks {unindexed:,} synsets of the data files")
    relations = [row for id_, synset in synsets.items() for row in synset.link(id_, names)]
    forms = dict.fromkeys(
        (form, lemma, pos)
        for pos in _LETTERS
        for form, *lemmas in _rows(files.get(f"{pos.lower()}.exc"))
        for lemma in lemmas
    )
    senses = [synset.sense(key, lemma, pos, rank) for synset, key, lemma, pos, rank in entries]
    ids = [(name, id_) for id_, name in names.items()]
    return Inventory(senses, list(forms), ids, "en", is_princeton=True, relations=relations)


def split_gloss(gloss: str) -> tuple[str, tuple[str, ...]]:
    """The definition, and the examples without their quotation marks and authors."""
    opening = next((m for m in _BRACKETS_OR_EXAMPLES.finditer(gloss) if m[1]), None)
    if opening is None:
        return gloss.strip(" ;"), ()
    examples = (example.strip(" ;") for example in _EXAMPLE.findall(gloss[opening.end() - 1 :]))
    return gloss[: opening.start()].strip(" ;"), tuple(filter(None, examples))


def _synsets(file: InputFile, categories: Mapping[str, str]) -> Iterator[tuple[str, Synset]]:
    # The licence at the top is indented.
    for number, line in ((n, line) for n, line in file.lines() if line[:1].strip()):
        try:
            structure, gloss = line.split("|", 1)
            offset, category, letter, count, *rest = structure.split()
            end = 2 * int(count, 16)
            starts = range(end + 1, end + 1 + 4 * int(rest[end]), 4)
            targets = [(rest[at], synset_id(f"{rest[at + 1]}-{rest[at + 2]}")) for at in starts]
        except (ValueError, LookupError):
            raise _damaged(file, number, "this is not a synset") from None
        words = [_ADJECTIVE_MARKER.sub("", word) for word in rest[:end:2]]
        pointers = [(_RELATIONS.get(symbol, "other"), target) for symbol, target in targets]
        synset = Synset(words, pointers, categories.get(category, category), *split_gloss(gloss))
        yield synset_id(f"{offset}-{letter}"), synset


def _rows(file: InputFile | None) -> list[list[str]]:
    return [row for _, line in file.lines() if len(row := line.split()) > 1] if file else []


def _damaged(file: InputFile, line: int, fault: str) -> InputError:
    whole = call("download", name="wordnet")
    return file.error(f"{fault}. Take all the files from one copy of WordNet: {whole}", line)
