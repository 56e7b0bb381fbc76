"""A reader that gives the same tagged words for every file, so that a huge corpus is cheap to make.

Parsing 100 million tagged words would take far longer than all that is measured with them.
"""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sensebase import Sentence, Token

SENTENCE_WORDS = 25


def write(folder: Path, words: pa.Table, copies: int) -> Path:
    """A file for each copy of the rows of `form`, `lemma`, `pos` and `senses`."""
    folder.mkdir()
    pq.write_table(words, folder.with_suffix(".parquet"))
    for number in range(copies):
        (folder / f"{number:04}.copy").write_text(f"{folder.name} {number}")
    return folder


def install(folder: Path) -> None:
    """Make the commands that this process starts find the reader, as if a package had added it."""
    package = folder / "plugins" / "copies-1.dist-info"
    package.mkdir(parents=True, exist_ok=True)
    (package / "METADATA").write_text("Name: copies\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[sensebase.readers]\ncopy = {__name__}:read\n")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(package.parent), str(Path.cwd())])


def read(path: Path, encoding: str) -> Iterator[Sentence]:
    return iter(_sentences(path.parent.with_suffix(".parquet")))


@cache
def _sentences(path: Path) -> list[Sentence]:
    words, sentences = pq.read_table(path).to_pylist(), []
    for first in range(0, len(words), SENTENCE_WORDS):
        text, tokens = "", []
        for word in words[first : first + SENTENCE_WORDS]:
            form, senses = word["form"], tuple(word["senses"])
            span = len(text), len(text) + len(form)
            tokens.append(Token(form, *span, 0, word["lemma"], word["pos"], senses, is_target=True))
            text += f"{form} "
        sentences.append(Sentence(text.strip(), tokens, language="en"))
    return sentences
