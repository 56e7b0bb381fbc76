"""No call may write its output over a file that it reads."""

import glob
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sensebase.errors import InputError
from sensebase.messages import option

_OUTPUTS = ("out", "key_out", "plot")
_INPUTS = ("data", "texts", "path", "predicted", "gold", "reference", "lemmas", "semcor", "wordnet")
# These are SQL, which can read any file that it names in quotes.
_QUERIES = ("query", "where", "train_where")
_QUOTED = re.compile(r"""'((?:[^']|'')+)'|"([^"]+)"|\b(?:FROM|JOIN)\s+([\w.]+)""", re.IGNORECASE)


def refuse_to_overwrite_input(arguments: Mapping[str, object]) -> None:
    for name in _OUTPUTS:
        given = arguments.get(name)
        if not isinstance(given, str | os.PathLike):
            continue
        output = Path(given).expanduser()
        if output.is_file() and any(_reads(source, output) for source in _sources(arguments)):
            raise InputError(
                f"{option(name, os.fspath(given))} would overwrite a file that this call reads. "
                "Give another name."
            )


def _sources(arguments: Mapping[str, object]) -> Iterator[object]:
    for name in _INPUTS:
        # A string to be tagged is text, though it may look like a name.
        yield from (x for x in _items(arguments.get(name)) if name != "texts" or type(x) is not str)
    queries = (query for query in map(arguments.get, _QUERIES) if isinstance(query, str))
    quoted = ["".join(match).replace("''", "'") for q in queries for match in _QUOTED.findall(q)]
    for value in (*quoted, *_items(arguments.get("params"))):
        # Without an extension, such as '.' or '*', it is a token's form and no file.
        if isinstance(value, str) and Path(value).suffix:
            yield value


def _items(given: object) -> Sequence[object]:
    if isinstance(given, Mapping):
        return list(given.values())
    return given if isinstance(given, list | tuple) else [given]


def _reads(source: object, output: Path) -> bool:
    """Whether a file, a folder, a pattern or an open stream includes this file, by any name."""
    # A sentence or a record is no path, and may not even be a legal one.
    with suppress(OSError, ValueError, RuntimeError):
        if isinstance(source, io.IOBase):
            return os.path.samestat(os.fstat(source.fileno()), output.stat())
        if isinstance(source, str | os.PathLike):
            named = Path(source).expanduser()
            matches = glob.glob(str(named), recursive=True)  # noqa: PTH207
            paths = [named] if named.exists() else map(Path, matches)
            return any(path.samefile(output) or _holds(path, output) for path in paths)
    return False


def _holds(folder: Path, file: Path) -> bool:
    return folder.resolve() in file.resolve().parents
