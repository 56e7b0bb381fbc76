"""The words that a study is about, as a user names them: one by one, or in a file."""

import os
from collections.abc import Iterable

from sensebase.errors import InputError
from sensebase.ingest.readers.lines import read_named_file
from sensebase.messages import option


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
