"""A store as others may see it: with no path of the machine that it was made on.

A model or a source that is named by its path is shared under the path's last part.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, TypeVar

import pyarrow as pa

from sensebase.schema.arrays import Ids
from sensebase.store.files.parquet import copy_rows, read_rows, with_column
from sensebase.store.log.entries import DataFile, Default, Entry, Model, Partition, Request
from sensebase.store.log.local_paths import is_local_path, last_part
from sensebase.store.log.state import State

Named = TypeVar("Named", Partition, Model, Default, Request)

# The options of a model or a source that may name a folder.
_PATH_OPTIONS = ("base", "spacy")


def renamed(named: Named, models: Mapping[str, str], others: Mapping[str, str] = {}) -> Named:
    """With new names for some models, and for some corpora, label sets or inventories."""
    names = {"model": models, "corpus": others, "name": models if type(named) is Model else others}
    old = {field: getattr(named, field, "") for field in names}
    new: dict[str, Any] = {k: names[k][name] for k, name in old.items() if name in names[k]}
    return replace(named, **new)


def with_source_names(rows: pa.Table, names: Mapping[str, str]) -> pa.Table:
    if "source" not in rows.column_names:
        return rows
    return with_column(rows, "source", [names.get(old, old) for old in rows["source"].to_pylist()])


class SharedView:
    def __init__(self, root: Path, state: State) -> None:
        self._root, self.model_names = root, shared_model_names(state)
        self._source_names = _shared_names(
            dict.fromkeys(source.name for source in state.sources if is_local_path(source.name)),
            {source.name: source.content_hash for source in state.sources},
        )

    def entries(self, state: State) -> Iterator[Entry]:
        """The sources, models and default of the store, or of some of it."""
        for source in state.sources:
            name = self._source_names.get(source.name, source.name)
            yield replace(source, name=name, origin=None, options=shared_options(source.options))
        for model in (renamed(model, self.model_names) for model in state.models.values()):
            yield replace(
                model, source=_relative(model.source), options=shared_options(model.options)
            )
        if state.default:
            yield renamed(state.default, self.model_names)

    def may_hold_paths(self, partition: Partition) -> bool:
        has_sources = partition.table == "sentences" and bool(self._source_names)
        return has_sources or partition.model in self.model_names

    def copy(self, files: Sequence[DataFile], ids: Ids | None, folder: Path) -> Iterator[DataFile]:
        """Write the rows of one partition that have these ids, or all, below another folder."""
        parts = (
            with_source_names(p, self._source_names) for p in read_rows(self._root, files, ids)
        )
        return copy_rows(folder, renamed(files[0].partition, self.model_names), parts)


def shared_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _relative(v) if name in _PATH_OPTIONS else v for name, v in options.items()}


def _relative(value: Any) -> Any:
    """A bare name would be looked up on the hub, where it may be a stranger's model."""
    if isinstance(value, list | tuple):
        return [_relative(item) for item in value]
    return f"./{last_part(value)}" if isinstance(value, str) and is_local_path(value) else value


def shared_model_names(state: State) -> dict[str, str]:
    """Only its source tells a relative path, such as runs/tuned, from a name on the Hub."""
    paths = [
        name
        for name, model in state.models.items()
        if is_local_path(name)
        or (PureWindowsPath(name).name != name and is_local_path(model.source or ""))
    ]
    return _shared_names(paths, {name: m.fingerprint or "" for name, m in state.models.items()})


def _shared_names(paths: Iterable[str], checksums: Mapping[str, str]) -> dict[str, str]:
    """A new name for each path. `checksums`, of all names, tell apart two that would be alike."""
    shared: dict[str, str] = {}
    for path in paths:
        # A Windows path is split at either kind of slash.
        name = PureWindowsPath(path).name
        while not name or name in checksums or name in shared.values():
            name += f"-{checksums[path][-8:]}"
        shared[path] = name
    return shared
