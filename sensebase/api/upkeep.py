"""Looking after a store."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

import pyarrow as pa

from sensebase.api.indexing import Indexing
from sensebase.errors import InputError
from sensebase.messages import format_bytes, option
from sensebase.schema.layers import Layers
from sensebase.schema.result import Result
from sensebase.store.index.upkeep import discard_damaged, indexed_spaces
from sensebase.store.log.entries import Change, DataFile, Default
from sensebase.store.log.state import State
from sensebase.store.maintenance import verification
from sensebase.store.maintenance.compaction import merge_small_files, sweep
from sensebase.store.maintenance.removal import drop_change
from sensebase.store.maintenance.summary import amounts, summarize


class Upkeep(Indexing):
    def default(self, model: str | None = None, *, layer: int | None = None) -> Result:
        """The model and layer that answer when none is named. Give either to change them."""

        def decide(state: State) -> Change | None:
            chosen = Default(*state.space(model, layer)[:2])
            return None if chosen == state.default else Change("default", [chosen])

        state = self._log.read() if model is None and layer is None else self._log.commit(decide)
        name = state.model().name
        return Result(pa.table({"model": [name], "layer": [state.default and state.default.layer]}))

    def drop(
        self,
        *,
        corpus: str | None = None,
        model: str | None = None,
        layers: Layers | None = None,
        labels: str | None = None,
        inventory: str | None = None,
        unfinished: bool = False,
        dry_run: bool = False,
    ) -> Result:
        """Remove a model's vectors, a label set, an inventory, or a corpus with all that it has.

        With `model` or `labels`, `corpus` only narrows what goes. Returns what was removed.
        `unfinished` gives up interrupted embeddings: their vectors stay, and their warnings end.
        """
        changes = []

        def decide(state: State) -> Change:
            changes.append(
                drop_change(
                    state,
                    corpus=corpus,
                    model=model,
                    layers=layers,
                    labels=labels,
                    inventory=inventory,
                    unfinished=unfinished,
                )
            )
            return changes[-1]

        if dry_run:
            decide(self._log.read())
        else:
            self._log.commit(decide)
        notes = [
            f"The default {'would be' if dry_run else 'is now'} {entry.model}, layer {entry.layer}."
            for entry in changes[-1].put
            if isinstance(entry, Default)
        ]
        files = [entry for entry in changes[-1].remove if isinstance(entry, DataFile)]
        freeing = " To free the disk space now: sensebase compact --grace 0" if files else ""
        notes.append("Dry run: nothing was dropped." if dry_run else f"Dropped.{freeing}")
        return summarize(amounts(files), notes)

    def compact(self, *, grace: float = 24, progress: bool = True) -> Result:
        """Merge small files, and delete those that have been unreferenced for `grace` hours.

        The grace protects queries and writes in progress. With 0, those may fail with an error.
        An index over merged files is built again.
        """
        if not 0 <= grace <= 1e6:
            raise InputError(f"{option('grace')} is a number of hours, 0 or more, not {grace}.")
        groups = merge_small_files(self._log)
        merged = {group[0].partition.space for group in groups}
        outdated = merged.intersection(indexed_spaces(self.path, self._log.read()))
        notes = self._update_indexes(sorted(filter(None, outdated)), progress=progress)
        deleted, waiting = sweep(self._log, timedelta(hours=grace))
        counts = {
            "merged": sum(map(len, groups)),
            "into": len(groups),
            "deleted": len(deleted),
            "bytes": sum(deleted),
        }
        if waiting:
            notes.append(
                f"{len(waiting):,} unreferenced files ({format_bytes(sum(waiting))}) are kept for "
                f"readers that may still use them. To delete them now: {option('grace', 0)}"
            )
        return Result(pa.Table.from_pylist([counts]), tuple(notes))

    def verify(self, *, set_aside: bool = False, progress: bool = True) -> Result:
        """Check every file's checksum, rows and references. Returns a row for each problem.

        With `set_aside`, damaged vector files move to the folder `damaged`, and the command that
        made them recomputes just their rows when it is run again. A damaged index is rebuilt.
        """
        result = verification.verify(self._log, set_aside=set_aside)
        damaged = [
            space
            for space in indexed_spaces(self.path, self._log.read())
            if discard_damaged(self.path, space, thorough=True)
        ]
        notes = [f"The index of {space} was damaged." for space in damaged]
        notes += self._update_indexes(damaged, progress=progress)
        return replace(result, notes=(*result.notes, *notes))
