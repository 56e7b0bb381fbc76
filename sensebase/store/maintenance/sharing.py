"""A store as others may see it: with no path of the machine that it was made on."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import pyarrow as pa

from sensebase.store.files.parquet import in_partition, read_file, with_column, write_file
from sensebase.store.log.entries import DataFile, Default, Entry, Model, Partition, StoredSource
from sensebase.store.log.local_paths import is_local_path, last_part
from sensebase.store.log.state import State

# The options of a model or a source that may name a folder.
_PATH_OPTIONS = ("base", "spacy")


class SharedView:
    """A model or a source that is named by its path is shared under the path's last part."""

    def __init__(self, state: State) -> None:
        self._state = state
        models = state.models.values()
        self.model_names = _shared_names(
            [model.name for model in models if _is_named_by_path(model)],
            {model.name: model.fingerprint or "" for model in models},
        )
        self._source_names = _shared_names(
            dict.fromkeys(source.name for source in state.sources if is_local_path(source.name)),
            {source.name: source.content_hash for source in state.sources},
        )

    def entries(self) -> list[Entry]:
        """All that a published copy's log needs besides its files."""
        state = self._state
        defaults = [self.default(state.default)] if state.default else []
        models, sources = map(self.model, state.models.values()), map(self.source, state.sources)
        return [state.next_ids, *sources, *models, *defaults]

    def model(self, model: Model) -> Model:
        return replace(
            model,
            name=self.model_names.get(model.name, model.name),
            source=_relative(model.source),
            options=shared_options(model.options),
        )

    def source(self, source: StoredSource) -> StoredSource:
        name = self._source_names.get(source.name, source.name)
        return replace(source, name=name, origin=None, options=shared_options(source.options))

    def default(self, default: Default) -> Default:
        return replace(default, model=self.model_names.get(default.model, default.model))

    def partition(self, partition: Partition) -> Partition:
        return replace(
            partition, model=self.model_names.get(partition.model or "", partition.model)
        )

    def rows(self, rows: pa.Table) -> pa.Table:
        if "source" not in rows.column_names or not self._source_names:
            return rows
        names = [self._source_names.get(name, name) for name in rows["source"].to_pylist()]
        return with_column(rows, "source", names)

    def file(self, root: Path, file: DataFile, destination: Path) -> DataFile:
        """The file itself if it holds no local path, or else a copy written to `destination`."""
        partition = self.partition(file.partition)
        if partition == file.partition and not (
            partition.table == "sentences" and self._source_names
        ):
            return file
        rows = in_partition(self.rows(read_file(root, file)), partition)
        return write_file(destination, partition, rows)


def shared_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _relative(v) if name in _PATH_OPTIONS else v for name, v in options.items()}


def _relative(value: Any) -> Any:
    """A bare name would be looked up on the hub, where it may be a stranger's model."""
    if isinstance(value, list | tuple):
        return [_relative(item) for item in value]
    return f"./{last_part(value)}" if isinstance(value, str) and is_local_path(value) else value


def _is_named_by_path(model: Model) -> bool:
    """Only its source tells a relative path, such as runs/tuned, from a name on the Hub."""
    has_folders = PureWindowsPath(model.name).name != model.name
    return is_local_path(model.name) or (has_folders and is_local_path(model.source or ""))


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
