"""Small files that an option names, such as a list with a word on each line."""

import os
from collections.abc import Iterable

from sensebase.errors import InputError
from sensebase.ingest.readers.inputs import open_files
from sensebase.ingest.records import ReadOptions
from sensebase.messages import option
from sensebase.store.files.urls import shown_place


def read_named_file(path: str | os.PathLike[str]) -> str:
    """The text of one small file, such as a word list, by its path or URL."""
    with open_files(path, ReadOptions()) as [files]:
        if len(files) != 1:
            raise InputError(f"{shown_place(path)} holds {len(files)} files. Name one file.")
        return files[0].text()


def given_words(
    lemma: str | Iterable[str] | None, lemmas: str | os.PathLike[str] | Iterable[str] | None
) -> list[str]:
    """Each once, in order. `lemmas` is a file with a word on each line, or the words themselves."""
    if isinstance(lemmas, str | os.PathLike):
        lemmas = [word for line in read_named_file(lemmas).split("\n") if (word := line.strip())]
    words: list[str] = []
    for name, given in (("lemma", lemma), ("lemmas", lemmas)):
        if given is None:
            continue
        listed = [given] if isinstance(given, str) or not isinstance(given, Iterable) else [*given]
        if not listed or not all(isinstance(word, str) for word in listed):
            raise InputError(f"{option(name)} needs one word or more, and has {listed[:3]}.")
        words += listed
    return list(dict.fromkeys(words))
