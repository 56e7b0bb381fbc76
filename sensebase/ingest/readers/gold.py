"""Where the published sets keep their answers, apart from their text."""

import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.lines import read_lines


def gold_file(file: InputFile, reader: str) -> InputFile | None:
    """The file of answers that is read along with this one, if there is any."""
    # A file that was compressed alone is unpacked far from its neighbours.
    folders = [file.path.parent] if file.member else [file.path.parent, file.origin.parent]
    for place in _gold_places(file.path, reader):
        for folder in folders:
            if (path := Path(os.path.normpath(folder / place))).is_file():
                label = os.path.normpath(Path(file.label).parent / place)
                return replace(file, path=path, label=label)
    return None


def _gold_places(path: Path, reader: str) -> list[str]:
    """Paths from the file's own folder, the likeliest first."""
    match reader:
        case "raganato":
            stem = path.stem.removesuffix(".data")
            return [f"{stem}.gold.key.txt", f"{stem}.gold.key"]
        case "dwug":
            # An archive from macOS may spell the folder's accents one way and the file's another.
            words = [unicodedata.normalize(form, path.parent.name) for form in ("NFC", "NFD")]
            return [f"../../clusters/{opt}{word}.csv" for opt in ("opt/", "") for word in words]
        case "wic" | "mcl-wic" if ".data" in path.name:
            return [".gold".join(path.name.rsplit(".data", 1))]
        case "senseval":
            return [f"{path.stem}.key", "key"] if ".eval" in path.name else [f"{path.stem}.key"]
        case "semeval2010" if path.parent.name in ("nouns", "verbs"):
            folders = ("../../keys", "../../evaluation/unsup_eval/keys", "../..", "..", ".")
            return [f"{folder}/all.key" for folder in folders]
        case "semeval2010":
            return ["all.key"]
    return []


def read_keys(
    file: InputFile | None, encoding: str | None, *, has_items: bool
) -> dict[str, tuple[str, ...]]:
    """Each instance's senses. A line is an instance's id and its senses.

    Senseval's keys `has_items`, such as art.n, before the ids. They may have a `/weight` after a
    sense, and a comment after `!!`.
    """
    keys: dict[str, tuple[str, ...]] = {}
    if file is None:
        return keys
    for number, line in read_lines(file, encoding):
        fields = re.sub(r"!!.*|/[\d.]+(?!\S)", "", line).split() if has_items else line.split()
        if not fields:
            continue
        name, *senses = fields[1:] if has_items and len(fields) > 1 else fields
        if not senses or (name in keys and not has_items):
            fault = "is listed twice" if senses else "has no sense key"
            raise InputError(
                f"{file.at(number)}: {name!r} {fault}. Write one line for each instance, with its "
                "keys after its id."
            )
        keys[name] = tuple(dict.fromkeys(senses))
    return keys
