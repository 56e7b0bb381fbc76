"""Finding the file of answers that belongs to a file of questions."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sensebase.ingest.readers.files import InputFile


def found_near(file: InputFile, places: Iterable[str]) -> InputFile | None:
    """The first of the paths, each from the file's own folder, at which there is a file."""
    # A file that was compressed alone is unpacked far from its neighbours.
    folders = [file.path.parent] if file.member else [file.path.parent, file.origin.parent]
    for place in places:
        for folder in folders:
            path = Path(os.path.normpath(folder / place))
            if path.is_file():
                label = os.path.normpath(Path(file.label).parent / place)
                return replace(file, path=path, label=label)
    return None
