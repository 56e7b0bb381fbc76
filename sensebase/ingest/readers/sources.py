"""The way in: whatever the user gave, as a list of sources."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from sensebase.ingest.readers.files import InputFile, content_hash, find_files
from sensebase.ingest.readers.lemmas import with_lemmas
from sensebase.ingest.readers.lines import read_head
from sensebase.ingest.readers.options import ReadOptions
from sensebase.ingest.readers.raganato import gold_keys, read_raganato, repeated_files
from sensebase.ingest.readers.semcor import read_semcor
from sensebase.ingest.records import Sentence, Source

_READERS = {"semcor": read_semcor, "raganato": read_raganato}


@contextmanager
def open_sources(data: object, options: ReadOptions) -> Iterator[list[Source]]:
    """The sources in a path or in several."""
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else [Path(p) for p in data]
    with tempfile.TemporaryDirectory(prefix="sensebase-") as scratch:
        readers = {}
        for file in find_files(paths, Path(scratch)):
            head = read_head(file, options.encoding)[:300]
            if "<contextfile" in head:
                readers[file] = "semcor"
            elif "<corpus" in head and file.name.endswith(".xml"):
                readers[file] = "raganato"
        for file in repeated_files([f for f in readers if readers[f] == "raganato"], options):
            del readers[file]
        yield [_source(file, replace(options, reader=reader)) for file, reader in readers.items()]


def _source(file: InputFile, options: ReadOptions) -> Source:
    keys = gold_keys(file) if options.reader == "raganato" else None
    digest = content_hash([file.path, keys.path] if keys else [file.path])
    return Source(
        file.name, digest, options.given(), partial(_read, file, options), str(file.origin)
    )


def _read(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    for sentence in _READERS[str(options.reader)](file, options):
        yield replace(with_lemmas(sentence, sentence.language), meta=options.meta)
