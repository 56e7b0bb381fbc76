"""Key files, in which the standard scorer of Raganato et al. (2017) takes answers and gold."""

import os
from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.readers.inputs import read_named_file
from sensebase.messages import option
from sensebase.store.files.destinations import replacing
from sensebase.store.files.urls import shown_place


def read_key(given: str | os.PathLike[str]) -> dict[str, set[str]]:
    """The senses of each id. An id alone on its line is unanswered, and a repeated id gains."""
    text = read_named_file(given)
    senses: dict[str, set[str]] = defaultdict(set)
    for line in text.split("\n"):
        if len(fields := line.split()) > 1:
            senses[fields[0]].update(fields[1:])
    if text.strip() and not senses:
        raise InputError(
            f"{shown_place(given)} is not a key file: no line has an id, a space and a sense."
        )
    return dict(senses)


def write_key(path: Path, answers: pa.Table) -> None:
    """From `token_id`, `instance_id`, `dataset` and `predicted`, whole or not at all.

    An instance without an id goes by its token's. Ids that repeat get their data set's name.
    """
    rows = answers.select(["token_id", "instance_id", "dataset", "predicted"]).to_pylist()
    names = [row["instance_id"] or str(row["token_id"]) for row in rows]
    if len(set(names)) < len(names):
        names = [f"{row['dataset']}.{name}" for row, name in zip(rows, names, strict=True)]
    if len(set(names)) < len(names):
        raise InputError(
            "Instance ids repeat within a data set of the test corpus, so a key file could not "
            f"tell them apart. Narrow the test with {option('where')}, or use {option('save')}."
        )
    lines = [(n, row["predicted"]) for n, row in zip(names, rows, strict=True) if row["predicted"]]
    if spaced := [field for line in lines for field in line if field.split() != [field]]:
        raise InputError(
            f"Cannot write {path}: {spaced[0]!r} has a space, which in a key file would split "
            f"it in two. Keep the answers with {option('save')} instead."
        )
    with replacing(path) as temporary:
        temporary.write_text("".join(f"{n} {s}\n" for n, s in lines), "utf-8", newline="\n")
