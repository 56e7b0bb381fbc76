"""The way in: whatever the user gave, as a list of sources."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from sensebase.errors import InputError
from sensebase.ingest.readers import words
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.formats import READERS, assign_readers
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.inputs import open_files
from sensebase.ingest.readers.languages import stated_language
from sensebase.ingest.readers.parallel import Alignment, align_files
from sensebase.ingest.readers.tables.columns import corpus_roles
from sensebase.ingest.readers.tables.grids import TABLE_FORMATS
from sensebase.ingest.readers.targets import mark_uses
from sensebase.ingest.records import ReadOptions, Sentence, Source
from sensebase.messages import abridged, option, warn
from sensebase.schema.tags import checked_language

_LANGUAGE_SAMPLE = 50
_ROW_READERS = {*TABLE_FORMATS, "dwug"}


@contextmanager
def open_sources(data: object, options: ReadOptions) -> Iterator[list[Source]]:
    """The sources in paths or records, in a fixed order, for as long as the block lasts."""
    with open_files(data, _checked(options)) as arguments:
        files = assign_readers(arguments)
        readers = {file.options.reader for file in files}
        if options.columns and readers.isdisjoint({*_ROW_READERS, "conllu", "vertical"}):
            raise InputError(
                f"{option('columns')}: only a table has columns, and {files[0].label} is not read "
                f"as one. Leave it out, or add {option('reader', 'csv')}."
            )
        hashes = _distinct(files)
        files = _named_apart(list(hashes))
        alignments = align_files(files) if options.parallel else {}
        sources, notices = [], set[str]()
        for file, content_hash in zip(files, hashes.values(), strict=True):
            read = partial(_read, file, alignments.get(file), notices)
            origin = None if file.unit == "record" else str(file.origin / file.member)
            given = file.options.given()
            sources.append(Source(file.name, content_hash, given, read, origin, file.path))
        yield sources


def _checked(options: ReadOptions) -> ReadOptions:
    if options.reader is not None and options.reader not in READERS:
        raise InputError(f"There is no reader {options.reader!r}. Use one of {', '.join(READERS)}.")
    if any(not word.replace("_", " ").strip() for word in options.words):
        raise InputError(f"The lemma is empty. Give {option('lemma')} a word.")
    if options.only_matches and (options.parallel or not options.words):
        raise InputError(
            f"{option('only_matches', True)} needs the words: give {option('lemma')}. It is not "
            "for parallel text, where it would drop the translations of the sentences it keeps."
        )
    corpus_roles(options)
    if options.spacy:
        # It may have been trained again since the last command.
        words.spacy_pipeline.cache_clear()
        words.spacy_pipeline(options.spacy)
    language = checked_language(options.language, option("language")) if options.language else None
    return replace(options, language=language)


def _distinct(files: Sequence[InputFile]) -> dict[InputFile, str]:
    """Each file once, with its hash, even if it is given twice or lies beside its archive."""
    distinct: dict[tuple[str, str, str], InputFile] = {}
    for file in files:
        folder = file.path.parent.name if file.options.parallel else ""
        distinct.setdefault((_content_hash(file), file.path.name, folder), file)
    hashes = {file: content_hash for (content_hash, _, _), file in distinct.items()}
    if copies := [file.label for file in files if file not in hashes]:
        warn(f"Passed over {abridged(copies, 1)}: the same file is read once already.")
    return hashes


def _content_hash(file: InputFile) -> str:
    """The SHA-256 of the file, or that of its hash and the hash of its gold keys."""
    digests = []
    for part in filter(None, (file, gold_file(file))):
        with part.open() as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else digests[0]


def _named_apart(files: Sequence[InputFile]) -> list[InputFile]:
    """Files of one name from different places are told apart by the folders above them."""
    paths: dict[str, dict[InputFile, tuple[str, ...]]] = defaultdict(dict)
    for file in files:
        # The path of a file in an archive runs through the archive.
        inner = () if file.origin == file.path else file.name.split("/")
        paths[file.name][file] = (*file.origin.parts, *inner)
    names: dict[InputFile, str] = {}
    for name, namesakes in paths.items():
        depth, deepest = name.count("/") + 2, max(map(len, namesakes.values()))
        while len({p[-depth:] for p in namesakes.values()}) < len(namesakes) and depth < deepest:
            depth += 1
        if len(namesakes) > 1:
            names |= {file: "/".join(path[-depth:]).lstrip("/") for file, path in namesakes.items()}
    return [replace(file, name=names.get(file, file.name)) for file in files]


def _read(
    file: InputFile,
    alignment: Alignment | None,
    notices: set[str],
    final_checks: list[Callable[[], None]] | None = None,
) -> Iterator[Sentence]:
    """A file's sentences, with what the options add. `notices` were given for earlier files."""
    options, lemmas = file.options, file.options.words
    stated = options.language or stated_language(file.path.name) or options.default_language
    options = replace(options, language=alignment.language if alignment else stated)
    file = replace(file, options=options, final_checks=[] if final_checks is None else final_checks)
    sentences = READERS[str(options.reader)](file)
    if alignment:
        sentences = alignment.aligned(sentences)
    if options.spacy:
        sentences = words.tagged_by_spacy(sentences, options.spacy)
    sample = list(islice(sentences, _LANGUAGE_SAMPLE))
    unstated = [sentence for sentence in sample if sentence.language is None]
    lacks_lemmas = any(token.lemma is None for sentence in unstated for token in sentence.tokens)
    guessed = "en" if lacks_lemmas and words.looks_english(unstated) else None
    if lacks_lemmas and not guessed and "lemmas" not in notices:
        notices.add("lemmas")
        warn(
            "Some of the text does not look like English, so its lemmas are just its words in "
            f"lower case. Give {option('language')} for real ones."
        )
    for sentence in chain(sample, sentences):
        words.check_length(sentence.text, file.label)
        language = sentence.language or guessed
        if lemmas:
            # A row that names its target is about that use alone.
            is_named = options.reader in _ROW_READERS and any(t.is_target for t in sentence.tokens)
            is_match = mark_uses(sentence, lemmas, language, among_targets=is_named)
            if options.only_matches and not is_match:
                continue
        sentence.meta = {**sentence.meta, **options.meta}
        yield words.with_lemmas(sentence, language)
