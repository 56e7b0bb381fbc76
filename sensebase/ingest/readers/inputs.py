"""From whatever the user gave (paths, URLs, archives or records) to plain files on disk."""

import codecs
import glob
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from sensebase.errors import InputError
from sensebase.ingest.readers.archives import plain_files, visible_files
from sensebase.ingest.readers.files import InputFile, unreadable
from sensebase.ingest.readers.tables.cells import plain_value
from sensebase.ingest.readers.tables.objects import python_records
from sensebase.ingest.records import ReadOptions
from sensebase.messages import option
from sensebase.store.files.disk import scratch_folder
from sensebase.store.files.urls import as_url, is_web, reaching, shown_place, without_credentials


@contextmanager
def open_files(data: object, options: ReadOptions) -> Iterator[list[list[InputFile]]]:
    """For each path in `data`, its files in order of name. They last until the block ends.

    Records, a DataFrame or an Arrow table become one file of JSON Lines.
    """
    options = replace(options, encoding=_checked_encoding(options.encoding))
    items = iter([data]) if isinstance(data, str | os.PathLike) else python_records(data)
    if not (first := list(islice(items, 1))):
        raise InputError("The input has no rows. Give at least one path or record.")
    with scratch_folder() as scratch:
        if not isinstance(first[0], str | os.PathLike):
            yield [[_spooled(chain(first, items), scratch, options)]]
            return
        paths, groups = list(map(_checked_path, chain(first, items))), []
        try:
            for number, path in enumerate(paths if isinstance(data, Sequence) else sorted(paths)):
                url, folder = as_url(path), scratch / f"url-{number}"
                files = _downloaded(url, folder, options) if url else _files_at(path, options)
                groups.append([member for file in files for member in plain_files(file, scratch)])
        except OSError as error:
            raise unreadable(error) from None
        yield groups


def _checked_encoding(name: str | None) -> str | None:
    """The one name that Python has for an encoding, so that its spellings make equal sources."""
    try:
        "a".encode(name or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {name!r}. Name one such as cp1252.") from None
    return name and codecs.lookup(name).name


def _checked_path(item: object) -> Path:
    if not isinstance(item, str | os.PathLike) or not os.fspath(item) or "\0" in str(item):
        raise InputError(f"{repr(item)[:60]} is not a path. Give only paths, or only records.")
    return Path(item)


def _files_at(path: Path, options: ReadOptions) -> Iterator[InputFile]:
    # Not `resolve`: a link keeps the name that the user knows it by.
    absolute = Path(os.path.abspath(path.expanduser()))  # noqa: PTH100
    if absolute.is_file():
        yield InputFile(absolute, absolute.name, absolute, str(path), options, named=True)
    elif absolute.is_dir():
        for inner in visible_files(absolute):
            file, name = absolute / inner, f"{absolute.name}/{inner.as_posix()}"
            yield InputFile(file, name, file, str(path / inner), options)
    elif absolute.exists():
        raise InputError(f"{path} is a pipe or a device. Save its text to a file, and give that.")
    else:
        is_sentence = str(path).count(" ") > 1 and len(path.parts) == 1
        hint = ' Give a sentence itself as a record: [{"text": …}].' if is_sentence else ""
        raise InputError(f"There is no file or folder {str(path)[:200]!r}. Check the path.{hint}")


def _downloaded(url: str, folder: Path, options: ReadOptions) -> list[InputFile]:
    """The files that a URL or its pattern names, as if each had been named on the disk."""
    shown, files = without_credentials(url), []
    with reaching(url) as (filesystem, pattern):
        is_pattern = not is_web(url) and glob.has_magic(pattern) and not filesystem.exists(pattern)
        # What precedes the pattern may name a host.
        host = shown.rstrip("/").removesuffix(pattern.rstrip("/"))
        for match in sorted(filesystem.glob(pattern)) if is_pattern else [pattern]:
            address = shown if match == pattern else host + match
            # Its folders are kept, since readers look for files that lie near each other.
            parts = [part for part in re.split(r"[/\\:]", address) if part.strip(".")]
            path = folder.joinpath(*(map(unquote, parts[-1:]) if is_web(url) else parts))
            if not path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{shown} does not end in a file's name.")
            path.parent.mkdir(parents=True, exist_ok=True)
            if not is_web(url) and filesystem.isdir(match):
                filesystem.get(f"{match.rstrip('/')}/", f"{path}/", recursive=True)
            else:
                filesystem.get_file(match, str(path))
                # WSD and WiC test sets keep their answers in a second file, named after the first.
                gold = path.name.replace(".data.xml", ".gold.key.txt").replace(".data", ".gold")
                beside = f"{match.rpartition('/')[0]}/{gold}"
                if gold != path.name and filesystem.exists(beside):
                    filesystem.get_file(beside, str(path.with_name(gold)))
            for file in _files_at(path, options):
                label = f"{address.rstrip('/')}{file.name.removeprefix(path.name)}"
                files.append(replace(file, origin=Path(label), label=label))
    if not files:
        raise InputError(f"There is no file at {shown}. Check the URL.")
    return files


def _spooled(records: Iterable[object], scratch: Path, options: ReadOptions) -> InputFile:
    """Writes records out, since they are read more than once and may not fit in memory.

    The file is named for its content, so the same records are the same source.
    """
    path, digest = scratch / "records.jsonl", hashlib.sha256()
    with path.open("wb") as stream:
        for number, record in enumerate(records, 1):
            if not isinstance(record, Mapping):
                raise InputError(f"Record {number} is {repr(record)[:60]}. Give each as a dict.")
            line = f"{json.dumps(plain_value(record), sort_keys=True)}\n".encode()
            stream.write(line)
            digest.update(line)
    name = f"records-{digest.hexdigest()[:16]}"
    return InputFile(path, name, path, "The input", options, named=True, unit="record")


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
