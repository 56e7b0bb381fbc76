"""Looking after a store."""

from __future__ import annotations

import pyarrow as pa

from sensebase.api.base import Base
from sensebase.schema.layers import Layers
from sensebase.schema.result import Result
from sensebase.store.entries import Change, DataFile, Default
from sensebase.store.removal import drop_change
from sensebase.store.state import State
from sensebase.store.summary import amounts, summarize


class Upkeep(Base):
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
        dry_run: bool = False,
    ) -> Result:
        """Remove a model's vectors, a label set, an inventory, or a corpus with all that it has.

        With `model` or `labels`, `corpus` only narrows what goes. Returns what was removed.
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
                )
            )
            return changes[-1]

        decide(self._log.read()) if dry_run else self._log.commit(decide)
        notes = [
            f"The default {'would be' if dry_run else 'is now'} {entry.model}, layer {entry.layer}."
            for entry in changes[-1].put
            if isinstance(entry, Default)
        ]
        notes.append(
            "Dry run: nothing was dropped."
            if dry_run
            else "Dropped. The disk space comes back with: sensebase compact"
        )
        files = [entry for entry in changes[-1].remove if isinstance(entry, DataFile)]
        return summarize(amounts(files), notes)
