"""The XML format of Raganato et al. (2017), with the gold keys that lie beside it."""

import re
from collections.abc import Iterator, Sequence

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file, read_keys
from sensebase.ingest.readers.markup import Element, SpacedWords, read_elements
from sensebase.ingest.records import ReadOptions, Sentence
from sensebase.messages import warn
from sensebase.schema.tags import language_code, universal_pos

_PARTS_OF_ALL = {"senseval2", "senseval3", "semeval2007", "semeval2013", "semeval2015"}
_NAMED_DOCUMENT = re.compile(r"(.+)\.d\d+")


def read_raganato(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """A part of ALL gets the dataset and the ids that it has in ALL.

    A second `<corpus>`, as in SemCor+OMSTI, has its `source` as its dataset.
    """
    key_file, stem = gold_file(file, "raganato"), file.path.stem.removesuffix(".data")
    keys = read_keys(key_file, options.encoding, has_items=False)
    seen: set[str] = set()
    language, prefix, dataset, document = None, "", stem, None
    words, later_source, corpora = SpacedWords(file), None, 0
    for element in read_elements(file, options.encoding):
        attributes = element.attributes
        if element.tag == "corpus" and not element.closed:
            language = language_code(attributes.get("lang", "")) or options.language
            is_part = attributes.get("source") in _PARTS_OF_ALL and _is_english(element)
            prefix = f"{attributes['source']}." if is_part else ""
            later_source, corpora = attributes.get("source") if corpora else None, corpora + 1
        elif element.tag == "text" and not element.closed:
            document = prefix + attributes.get("id", "").removeprefix(prefix)
            named = _NAMED_DOCUMENT.fullmatch(document)
            dataset = named[1] if named else prefix[:-1] or later_source or stem
        elif element.tag in ("wf", "instance") and element.closed:
            name = _instance_name(element, seen, file) if element.tag == "instance" else None
            tag = attributes.get("pos")
            words.add(
                element,
                lemma=attributes.get("lemma") or None,
                pos=(universal_pos(tag) or "X") if tag else None,
                senses=keys.get(name, ()) if name else (),
                instance_id=prefix + name.removeprefix(prefix) if name else None,
            )
        elif element.tag == "sentence" and element.closed and words.tokens:
            yield Sentence(words.text, words.tokens, None, dataset, document or None, language)
            words = SpacedWords(file)
    if words.tokens:
        raise InputError(f"{file.label}: the last words are in no <sentence>. Put them in one.")
    if key_file and (strays := sorted(keys.keys() - seen)):
        raise InputError(
            f"{key_file.label} has keys for {len(strays):,} instances that {file.label} lacks, "
            f"such as {strays[0]!r}. Use the key file that was made for this XML."
        )
    if unkeyed := len(seen) - len(keys):
        warn(
            f"{file.label}: {unkeyed:,} of {len(seen):,} instances have no gold key in "
            f"{stem}.gold.key.txt. They are targets without a sense."
        )


def repeated_files(files: Sequence[InputFile], options: ReadOptions) -> list[InputFile]:
    """The parts of ALL whose every instance is in a larger file, with a notice that names them."""
    if len(files) < 2:
        return []
    instances = {file: _standard_instances(file, options) for file in files}
    kept: set[str] = set()
    repeated = []
    for file in sorted(files, key=lambda file: -len(instances[file])):
        if instances[file] and instances[file] <= kept:
            repeated.append(file)
        kept |= instances[file]
    if repeated:
        names = ", ".join(sorted(file.path.name for file in repeated))
        warn(
            f"Each instance is read once: {names} only repeat what another file holds. "
            "The column `dataset` tells the sets apart."
        )
    return repeated


def _standard_instances(file: InputFile, options: ReadOptions) -> set[str]:
    names: set[str] = set()
    prefix = ""
    for element in read_elements(file, options.encoding):
        if element.tag == "corpus":
            sets = element.attributes.get("source", "").split("-")
            if not (_PARTS_OF_ALL.issuperset(sets) and _is_english(element)):
                break
            prefix = f"{sets[0]}." if len(sets) == 1 else ""
        elif element.tag == "instance":
            names.add(prefix + element.attributes.get("id", "").removeprefix(prefix))
    return names


def _is_english(corpus: Element) -> bool:
    return language_code(corpus.attributes.get("lang", "en")) == "en"


def _instance_name(element: Element, seen: set[str], file: InputFile) -> str:
    name = element.attributes.get("id", "").strip()
    if not name or name in seen:
        fault = f"the instance id {name!r} is used twice" if name else "an instance has no id"
        raise InputError(f"{file.at(element.line)}: {fault}. Give each instance its own id.")
    seen.add(name)
    return name
