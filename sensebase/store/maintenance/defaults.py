"""Choosing the model and layer that answer when none is named."""

from dataclasses import replace

import pyarrow as pa

from sensebase.schema.report import Report
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Default
from sensebase.store.log.state import State


def default(log: Log, model: str | None, layer: int | None) -> Report:
    def decide(state: State) -> Change | None:
        name = state.model(model).name
        # A model may have only sentence vectors, or only those at this layer.
        kinds = sorted({s.pooling or "" for s in state.spaces if s.model == name}) or [""]
        real = layer if layer is None or layer >= 0 else layer + state.models[name].layers + 1
        kind = next((k for k in kinds if real in state.stored_layers(name, k or None)), kinds[0])
        space = state.space(name, layer, kind or None)
        space.refuse_mix("be the default")
        chosen, summary = Default(space.model, space.layer), f"default: {name}, layer {space.layer}"
        return None if chosen == state.default else Change("default", [chosen], summary=summary)

    state = log.read() if model is None and layer is None else log.commit(decide)
    name = state.model().name
    return Report(pa.table({"model": [name], "layer": [state.default and state.default.layer]}))


def with_live_default(state: State, change: Change) -> Change:
    """If the default's vectors go, its model's highest layer takes over, or the oldest model's."""
    default, left = state.default, state.after([change])
    if default is None or any(space[:2] == (default.model, default.layer) for space in left.spaces):
        return change
    for model in (default.model, *left.models):
        layers = left.stored_layers(model) or [s.layer for s in left.spaces if s.model == model]
        if layers:
            return replace(change, put=[*change.put, Default(model, max(layers))])
    return replace(change, remove=[*change.remove, default])
