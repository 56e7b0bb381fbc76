"""Publishing a store at a URL: first the files that are not there yet, and the log last.

The published store has a log of its own, with one commit for each push, since the local log holds
local paths. Nothing at the URL is deleted, so readers of an earlier commit can go on.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sensebase.errors import InputError, StoreError
from sensebase.messages import format_bytes, option
from sensebase.progress import show_progress
from sensebase.schema.arrays import batched
from sensebase.schema.layers import format_layers
from sensebase.schema.report import Report
from sensebase.store.files import derived, disk, mirror
from sensebase.store.files.checks import check_files
from sensebase.store.files.destinations import checked_url
from sensebase.store.files.gloss_vectors import gloss_file_prefix
from sensebase.store.files.mirror import TRANSFERS_AT_ONCE, PublishedFile
from sensebase.store.files.urls import make_parent, reaching
from sensebase.store.index.segments import read_segments
from sensebase.store.log.commits import MARKER, Log, Marker
from sensebase.store.log.entries import Ancestor, DataFile, Request, size
from sensebase.store.log.serialization import dump_change, seal
from sensebase.store.log.state import State
from sensebase.store.maintenance.sharing import SharedView, renamed
from sensebase.store.maintenance.summary import amounts, summarize, warn_if_unfinished

# The Hub limits the number of commits, and fsspec would make one of each file.
_FILES_PER_HUB_COMMIT = 50
CARD = "README.md"
CARD_SIGNATURE = "<!-- Each push writes this card anew. Delete this line to keep your edits. -->"


def push(log: Log, given_url: str | os.PathLike[str]) -> Report:
    url, state = checked_url(given_url), log.read()
    disk.refuse_if_remote(log.root)
    warn_if_unfinished(state)
    identity = hashlib.sha256(f"published {log.identity()}".encode()).hexdigest()[:32]
    published = _published(url, identity)

    view = SharedView(log.root, state)
    with disk.scratch_folder() as scratch:
        files = dict(_shared_files(log.root, state, view, scratch))
        derived_files = list(_derived_files(log.root, state, files))
        sizes = _sizes_at(url)
        new_files = [file for file in files if sizes.get(file.path) != file.bytes]
        check_files(log.root, [file for file in new_files if state.holds(file)])
        uploads = {file.path: files[file] for file in new_files}
        unsent = (file.path for file in derived_files if sizes.get(file.path) != file.bytes)
        uploads |= {name: log.root / name for name in unsent}
        sent = _upload(url, uploads)

    # Readers are told what is unfinished, though not the condition, which may name a file.
    requests = (Request(r.model, r.layers, corpus=r.corpus) for r in state.unfinished)
    entries = [state.next_ids, *view.entries(state), *files, *published.of_kind(Ancestor)]
    entries += (renamed(request, view.model_names) for request in requests)
    # It lets a later merge tell which side has changed what.
    commit, version = str(log.digest(state.version)), published.version + 1
    wanted = State().edited([Ancestor(commit, version, tokens=state.token_ranges), *entries])
    _write_if_changed(url, mirror.DERIVED_LIST, json.dumps(derived_files).encode())
    # A card that its owner has made their own is left alone.
    if CARD_SIGNATURE.encode() in (mirror.read_remote(url, CARD) or CARD_SIGNATURE.encode()):
        _write_if_changed(url, CARD, dataset_card(wanted, url).encode())
    change = published.change_to(wanted, "push")
    if change.put or change.remove:
        if _published(url, identity).version > published.version:
            raise StoreError(f"Another push to {url} has finished meanwhile. Run this one again.")
        change = replace(change, previous=published.last.digest if published.last else identity)
        _write_if_changed(url, Log(Path()).path(version).as_posix(), dump_change(change))
        # The entry counts for nothing until the marker follows it.
        _write_if_changed(url, MARKER, seal(Marker(identity, version)._asdict()))

    notes = [f"Sent {len(uploads):,} files, {format_bytes(sent)}, to {url}."]
    live = {file.sha256 for file in state.files}
    notes += [
        f"The index of {space} still holds dropped rows, so it was left out. To publish it, "
        f"index it with {option('rebuild', True)} and push again."
        for space in state.spaces
        if not all(live.issuperset(segment.inputs) for segment in read_segments(log.root, space))
    ]
    if removed := len(change.removed_files):
        notes.append(f"{removed:,} files have left the store, and can still be read at the URL.")
    return summarize(amounts(new_files), notes)


def _published(url: str, identity: str) -> State:
    if (folder := mirror.updated_mirror(url)) is None:
        return State()
    if Log(folder).identity() != identity:
        raise InputError(f"{url} holds another store. Give a new URL, or delete that one first.")
    return Log(folder).read()


def _shared_files(
    root: Path, state: State, view: SharedView, scratch: Path
) -> Iterator[tuple[DataFile, Path]]:
    """Each file as it is published, and where its bytes are."""
    for partition, files in state.partitions.items():
        if not partition.is_labels and not view.may_hold_paths(partition):
            yield from ((file, root / file.path) for file in files)
            continue
        # Replaced labels stay private, and revisions mean nothing in the published log.
        for group in [files] if partition.is_labels else ([file] for file in files):
            for copy in view.copy(group, None, scratch):
                # It is named by its content, so that the next push finds it sent already.
                path = f"{copy.path.rpartition('-')[0]}-{copy.sha256[:32]}.parquet"
                yield replace(copy, path=path), scratch / copy.path


def _derived_files(root: Path, state: State, files: Iterable[DataFile]) -> Iterator[PublishedFile]:
    """The indexes, gloss vectors and cached tables that were made from the published files only."""
    live = {file.sha256 for file in files}
    glosses = tuple(gloss_file_prefix(str(model.fingerprint)) for model in state.models.values())
    tables = [
        path
        for path in sorted((root / derived.FOLDER).glob("[!.]*.parquet"))
        if not derived.is_stale(path, live)
        and (path.name.startswith(glosses) or not path.name.startswith("glosses-"))
    ]
    for space in state.spaces:
        for segment in read_segments(root, space):
            if live.issuperset(segment.inputs) and segment.is_sound():
                path = segment.faiss_path.relative_to(root).as_posix()
                yield PublishedFile(path, segment.bytes, segment.sha256)
                tables.append(segment.path)
    for table in filter(derived.is_sound, tables):
        checksum = derived.stated_checksum(table)
        yield PublishedFile(table.relative_to(root).as_posix(), table.stat().st_size, checksum)


def _sizes_at(url: str) -> dict[str, int]:
    """Of the files that are there, even those of a push that was killed before its log."""
    with reaching(url, StoreError) as (filesystem, root):
        listed = filesystem.find(root, detail=True)
    return {path.removeprefix(f"{root}/"): details["size"] for path, details in listed.items()}


def _upload(url: str, files: Mapping[str, Path]) -> int:
    """Send local files to these paths below the URL. Returns their bytes."""
    total, to_hub = sum(path.stat().st_size for path in files.values()), url.startswith("hf://")
    with (
        show_progress("Sending", total, "bytes") as advance,
        reaching(url, StoreError) as (filesystem, root),
    ):
        for names in batched([*files], _FILES_PER_HUB_COMMIT if to_hub else TRANSFERS_AT_ONCE):
            if to_hub:
                _commit_to_hub(filesystem, root, {name: files[name] for name in names})
            else:
                for name in names:
                    make_parent(filesystem, f"{root}/{name}")
                filesystem.put([str(files[n]) for n in names], [f"{root}/{n}" for n in names])
            advance(sum(files[name].stat().st_size for name in names))
    return total


def _commit_to_hub(filesystem: Any, root: str, files: Mapping[str, Path]) -> None:
    from huggingface_hub import CommitOperationAdd, HfApi

    place = filesystem.resolve_path(root)
    folder = f"{place.path_in_repo}/".lstrip("/")
    HfApi(endpoint=filesystem.endpoint, token=filesystem.token).create_commit(
        place.repo_id,
        [CommitOperationAdd(folder + name, str(path)) for name, path in files.items()],
        commit_message="Add files to the sensebase store",
        repo_type=place.repo_type,
        revision=place.revision,
    )


def _write_if_changed(url: str, name: str, data: bytes) -> None:
    if mirror.read_remote(url, name) != data:
        with reaching(f"{url}/{name}", StoreError) as (filesystem, path):
            make_parent(filesystem, path)
            filesystem.pipe_file(path, data)


def dataset_card(state: State, url: str) -> str:
    """The README of a published store, in the form of a Hugging Face dataset card."""
    languages = sorted({language for source in state.sources for language in source.languages})
    # The Hub's viewer gets the files by name, since those of earlier commits lie beside them.
    tables = [
        {"config_name": table, "data_files": [file.path for file in files]}
        for table in ("sentences", "tokens")
        if (files := state.table_files(table))
    ]
    corpora, models = "", ""
    for corpus, sources in state.corpora.items():
        counts = [(size(s.sentences), s.targets, s.tagged) for s in sources]
        corpora += _row(corpus, *(f"{sum(column):,}" for column in zip(*counts, strict=True)))
    for name, model in state.models.items():
        layers = format_layers({space.layer for space in state.spaces if space.model == name})
        models += _row(name, layers, model.dimension, model.source or "", model.fingerprint or "")
    # A folder's URL is a local path, which is not for others to see.
    address = "URL" if url.startswith("file:") else url
    return f"""---
tags: [sensebase, embeddings]
language: {json.dumps(sorted({language.partition("-")[0] for language in languages}))}
configs: {json.dumps(tables)}
---
{CARD_SIGNATURE}

# A sensebase store

Text and its contextual word vectors, as Parquet files. A query fetches only the files it needs.

```python
import sensebase

db = sensebase.open({address!r})
print(db.info())
db.extract("my-copy")  # a copy that you can write to
```

| Corpus | Sentences | Targets | With senses |
|---|---|---|---|
{corpora}
| Model | Layers | Dimensions | Source | Fingerprint |
|---|---|---|---|---|
{models}
The text, dictionaries and models keep their own licences.
"""


def _row(*cells: object) -> str:
    escaped = (
        " ".join(str(cell).split()).replace("|", r"\|").replace("<", "&lt;") for cell in cells
    )
    return f"| {' | '.join(escaped)} |\n"
