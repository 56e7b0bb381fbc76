"""The XML format of Raganato et al. (2017), with the gold keys that lie beside it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import AnswerKey
from sensebase.ingest.readers.markup import line_of, read_elements, spaced_words, tag_attributes
from sensebase.ingest.records import Sentence
from sensebase.messages import warn
from sensebase.schema.tags import language_code, universal_pos

_PARTS_OF_ALL = {"senseval2", "senseval3", "semeval2007", "semeval2013", "semeval2015"}
_NAMED_DOCUMENT = re.compile(r"(.+)\.d\d+")


def read_raganato(file: InputFile) -> Iterator[Sentence]:
    """A part of ALL gets the dataset and the ids that it has in ALL.

    A second `<corpus>`, as in SemCor+OMSTI, has its `source` as its dataset.
    """
    key, stem, first_root = AnswerKey(file), file.path.stem.removesuffix(".data"), None
    for sentence, ancestors in read_elements(file, {"sentence", "wf", "instance"}):
        if sentence.tag != "sentence" or not ancestors:
            raise file.error("this is in no <corpus> or <sentence>. Add one.", line_of(sentence))
        first_root = ancestors[0] if first_root is None else first_root
        around = {ancestor.tag: ancestor.attrib for ancestor in ancestors}
        corpus, document = around.get("corpus", {}), around.get("text", {}).get("id", "")
        language = language_code(corpus.get("lang", "")) or file.options.language
        prefix = _prefix_in_all(corpus) or ""
        document = prefix + document.removeprefix(prefix)
        named = _NAMED_DOCUMENT.fullmatch(document)
        later_source = None if ancestors[0] is first_root else corpus.get("source")
        dataset = named[1] if named else prefix[:-1] or later_source or stem
        words = [word for word in sentence.iter() if word.tag in ("wf", "instance")]
        text, tokens = spaced_words(file, words)
        for word, token in zip(words, tokens, strict=True):
            token.pos = (universal_pos(tag) or "X") if (tag := word.get("pos")) else None
            if word.tag == "instance":
                if not (name := word.get("id", "").strip()) or name in key.asked:
                    reason = f"the instance id {name!r} is empty or used twice."
                    raise file.error(f"{reason} Give each instance its own id.", line_of(word))
                token.senses, token.is_target = key.answers(name), True
                token.instance_id = prefix + name.removeprefix(prefix)
        if tokens:
            yield Sentence(text, tokens, None, dataset, document or None, language)
    key.refuse_unasked()
    key.mention_unanswered()


def without_repeats(files: Sequence[InputFile]) -> list[InputFile]:
    """Leaves out the parts of ALL whose every instance is in a larger file, and names them."""
    instances = {file: _ids_in_all(file) for file in files if file.options.reader == "raganato"}
    kept, repeated = set[str](), []
    for file in sorted(instances, key=lambda file: -len(instances[file])):
        if instances[file] and instances[file] <= kept:
            repeated.append(file)
        kept |= instances[file]
    if names := ", ".join(sorted(file.path.name for file in repeated)):
        warn(f"{names} only repeat another file, where the column `dataset` tells them apart.")
    return [file for file in files if file not in repeated]


def _ids_in_all(file: InputFile) -> set[str]:
    corpus = re.search(r"<corpus\b([^<>]*)>", file.head())
    if not corpus or (prefix := _prefix_in_all(tag_attributes(corpus[1]))) is None:
        return set()
    instances = read_elements(file, {"instance"})
    return {prefix + instance.get("id", "").removeprefix(prefix) for instance, _ in instances}


def _prefix_in_all(corpus: Mapping[str, str]) -> str | None:
    """What ALL puts before a `<corpus>`'s ids. None if it is neither ALL nor a part of it."""
    parts = corpus.get("source", "").split("-")
    if not _PARTS_OF_ALL.issuperset(parts) or language_code(corpus.get("lang", "en")) != "en":
        return None
    return f"{parts[0]}." if len(parts) == 1 else ""
