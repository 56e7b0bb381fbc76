"""The way in: whatever the user gave, as a list of sources."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile, content_hash, find_files, readable
from sensebase.ingest.readers.formats import READERS, assign_readers
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.languages import stated_language
from sensebase.ingest.readers.lines import checked_encoding
from sensebase.ingest.readers.parallel import Alignment, align_files, aligned, suggest_parallel
from sensebase.ingest.readers.tables.cells import iterate, spool
from sensebase.ingest.readers.tables.corpus import corpus_roles
from sensebase.ingest.readers.tables.grids import TABLE_FORMATS
from sensebase.ingest.readers.targets import mark_uses
from sensebase.ingest.readers.words import (
    check_length,
    looks_english,
    spacy_pipeline,
    tagged_by_spacy,
    with_lemmas,
)
from sensebase.ingest.records import ReadOptions, Sentence, Source
from sensebase.messages import abridged, option, warn
from sensebase.schema.tags import checked_language
from sensebase.store.files.disk import scratch_folder

_LANGUAGE_SAMPLE = 50
_ROW_READERS = {*TABLE_FORMATS, "dwug"}


@contextmanager
def open_sources(data: object, options: ReadOptions) -> Iterator[list[Source]]:
    """The sources in `data`, in a fixed order. They can be read until the block ends.

    Args:
        data: a path (file, folder, archive or compressed file), a list of paths, an iterable of
            mappings, a pandas or Polars DataFrame, or an Arrow table.
    """
    options = _checked(options)
    with scratch_folder() as scratch:
        items = iter([data]) if isinstance(data, str | os.PathLike) else iterate(data)
        first = list(islice(items, 1))
        if not first:
            raise InputError("There is nothing to ingest. Give at least one path or record.")
        if isinstance(first[0], str | os.PathLike):
            paths = _paths([*first, *items], in_order=isinstance(data, Sequence))
            with readable():
                sources = _sources(assign_readers(find_files(paths, scratch), options), options)
        else:
            records = {spool(chain(first, items), scratch): "jsonl"}
            sources = [replace(source, origin=None) for source in _sources(records, options)]
        yield sources


def _checked(options: ReadOptions) -> ReadOptions:
    if options.reader is not None and options.reader not in READERS:
        raise InputError(f"There is no reader {options.reader!r}. Use one of {', '.join(READERS)}.")
    if any(not word.replace("_", " ").strip() for word in options.words):
        raise InputError(
            f"The lemma is empty. Give {option('lemma')} the word that the corpus is about."
        )
    if options.only_matches and not options.words:
        raise InputError(f"{option('only_matches', True)} needs the words: give {option('lemma')}.")
    if options.only_matches and options.parallel:
        raise InputError(
            f"{option('only_matches', True)} would drop the translations of the sentences that it "
            "keeps. Leave it out for parallel text."
        )
    corpus_roles(options)
    if options.spacy:
        # It may have been trained again since the last command.
        spacy_pipeline.cache_clear()
        spacy_pipeline(options.spacy)
    language = checked_language(options.language, option("language")) if options.language else None
    meta = {str(key): str(value) for key, value in options.meta.items()}
    encoding = checked_encoding(options.encoding)
    return replace(options, language=language, encoding=encoding, meta=meta)


def _paths(items: Sequence[object], *, in_order: bool) -> list[Path]:
    paths = []
    for item in items:
        if not isinstance(item, str | os.PathLike) or not os.fspath(item) or "\0" in str(item):
            raise InputError(f"{repr(item)[:60]} is not a path. Give only paths, or only records.")
        paths.append(Path(item))
    return paths if in_order else sorted(paths)


def _sources(readers: dict[InputFile, str], options: ReadOptions) -> list[Source]:
    if options.columns and {*_ROW_READERS, "conllu", "vertical"}.isdisjoint(readers.values()):
        raise InputError(
            f"{option('columns')}: only a table has columns, and {next(iter(readers)).label} is "
            f"not read as one. Leave it out, or add {option('reader', 'csv')}."
        )
    hashes = {file.path: _hash(file, reader) for file, reader in readers.items()}
    names = _unique_names(_distinct(list(readers), hashes, options))
    readers = {replace(file, name=name): readers[file] for file, name in names.items()}
    alignments = align_files(readers, options) if options.parallel else {}
    if not options.parallel:
        suggest_parallel(readers)
    notices_given: set[str] = set()
    sources = []
    for file, reader in readers.items():
        given, alignment = replace(options, reader=reader), alignments.get(file)
        language = options.language or stated_language(file.path.name)
        resolved = replace(given, language=alignment.language if alignment else language)
        read = partial(_read, file, resolved, alignment, notices_given)
        origin, digest = str(file.origin / file.member), hashes[file.path]
        source = Source(file.name, digest, given.given(), read, origin, given.parallel, file.path)
        sources.append(source)
    return sources


def _hash(file: InputFile, reader: str) -> str:
    keys = gold_file(file, reader)
    return content_hash([file.path, keys.path] if keys else [file.path])


def _distinct(
    files: Sequence[InputFile], hashes: dict[Path, str], options: ReadOptions
) -> list[InputFile]:
    """Each file once, even if it is given twice or lies beside the archive that it came from."""
    distinct: dict[tuple[str, str, str], InputFile] = {}
    for file in files:
        folder = file.path.parent.name if options.parallel else ""
        distinct.setdefault((hashes[file.path], file.path.name, folder), file)
    kept = set(distinct.values())
    if copies := [file.label for file in files if file not in kept]:
        warn(f"Passed over {abridged(copies, 1)}: the same file is read once already.")
    return list(distinct.values())


def _unique_names(files: Sequence[InputFile]) -> dict[InputFile, str]:
    """Files of one name from different places are told apart by the folders above them."""
    counts = Counter(file.name for file in files)
    names = {file: file.name for file in files}
    for name in (name for name, count in counts.items() if count > 1):
        rivals = [file for file in files if file.name == name]
        # The path of a file in an archive runs through the archive.
        places = [
            f.origin.parts if f.origin == f.path else (*f.origin.parts, *name.split("/"))
            for f in rivals
        ]
        depth = name.count("/") + 2
        while len({p[-depth:] for p in places}) < len(places) and depth < max(map(len, places)):
            depth += 1
        names |= {f: "/".join(p[-depth:]).lstrip("/") for f, p in zip(rivals, places, strict=True)}
    return names


def _read(
    file: InputFile, options: ReadOptions, alignment: Alignment | None, notices_given: set[str]
) -> Iterator[Sentence]:
    """A file's sentences, with what the options add to every format."""
    with readable():
        sentences = READERS[str(options.reader)](file, options)
        if alignment:
            sentences = aligned(sentences, alignment, file.label)
        if options.spacy:
            sentences = tagged_by_spacy(sentences, options.spacy)
        sample = list(islice(sentences, _LANGUAGE_SAMPLE))
        unstated = _lemma_language([s for s in sample if s.language is None], notices_given)
        words, is_table = options.words, options.reader in _ROW_READERS
        for sentence in chain(sample, sentences):
            check_length(sentence.text, file.label)
            language = sentence.language or unstated
            if words:
                # A row that names its target is about that use alone.
                is_named = is_table and any(token.is_target for token in sentence.tokens)
                is_match = mark_uses(sentence, words, language, among_targets=is_named)
                if options.only_matches and not is_match:
                    continue
            sentence.meta = {**sentence.meta, **options.meta}
            yield with_lemmas(sentence, language)


def _lemma_language(sample: Sequence[Sentence], notices_given: set[str]) -> str | None:
    """`notices_given` is shared by the command's files, so that the notice is given once."""
    if all(token.lemma is not None for sentence in sample for token in sentence.tokens):
        return None
    if looks_english(sample):
        return "en"
    if "language" not in notices_given:
        notices_given.add("language")
        warn(
            "Some of the text does not look like English, so its lemmas are just its words in "
            f"lower case. Give {option('language')} for real ones."
        )
    return None
