"""The sense space of a stored model and layer: the store's own, or else a shipped one."""

import json
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sensebase.analysis.sense_space.definition_map import DefinitionMap, wordings
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.errors import QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Matrix
from sensebase.store.files.gloss_vectors import definition_vectors
from sensebase.store.files.parquet import read_file
from sensebase.store.log.entries import DataFile, Model, Space
from sensebase.store.sql.session import Session
from sensebase.store.writes import sense_space_partition

SHIPPED = Path(__file__).parent / "shipped"
# Which model and layer each shipped file belongs to.
BINDINGS = SHIPPED / "bindings.json"


def find_sense_space(session: Session, space: Space) -> SenseSpace | None:
    """None if there is none. Call the result on raw vectors of `space` to map them."""
    if files := session.state.partitions.get(sense_space_partition(space)):
        return _learnt(session.root, files[-1])
    return _shipped_for(session, space)


def find_definition_map(session: Session, space: Space) -> DefinitionMap | None:
    """Where a store's own space was learnt without definitions, a shipped map serves."""
    candidates = (find_sense_space(session, space), _shipped_for(session, space))
    return next((s.definition_map for s in candidates if s and s.definition_map), None)


def embedded_definitions(
    session: Session, senses: Iterable[tuple[str, Sequence[str], str]]
) -> Matrix:
    """(wordings, senses, dimension), from each sense's lemma, synonyms and gloss."""
    passages = [passage for sense in senses for passage in wordings(*sense)]
    vectors = definition_vectors(session, passages)
    return np.stack([vectors[::2], vectors[1::2]])


def _shipped_for(session: Session, space: Space) -> SenseSpace | None:
    for binding in _bindings_of(session.state.encoder(space.model)):
        if binding["layer"] == space.layer:
            return _shipped(SHIPPED / binding["file"])
    return None


def sense_space(session: Session, space: Space) -> SenseSpace:
    """As `find_sense_space`, for a caller that cannot do without one."""
    found = find_sense_space(session, space)
    if found is None:
        raise QueryError(how_to_get(session, space))
    return found


def how_to_get(session: Session, space: Space) -> str:
    """That a model and layer have no sense space, and the ways to one."""
    learn = call("learn", train="CORPUS", model=space.model, layer=space.layer)
    advice = f"There is no sense space for {space}. Learn one from text with senses: {learn}"
    for binding in _bindings_of(session.state.models[space.model]):
        layer = binding["layer"]
        if layer in session.state.stored_layers(space.model):
            return f"{advice}, or use the shipped one with {option('layer', layer)}."
        return f"{advice}, or embed layer {layer}, which has a shipped one."
    return advice


def _bindings_of(model: Model) -> list[dict[str, Any]]:
    """A folder may have any name, so it is the files or the hub's commit that must match."""
    return [
        binding
        for binding in _bindings(BINDINGS)
        if model.fingerprint in binding["fingerprints"]
        or (model.revision is not None and model.revision == binding["revision"])
    ]


@cache
def _bindings(path: Path) -> list[dict[str, Any]]:
    bindings: list[dict[str, Any]] = json.loads(path.read_text())
    return bindings


@cache
def _shipped(path: Path) -> SenseSpace:
    return SenseSpace.from_bytes(path.read_bytes())


@lru_cache(maxsize=8)
def _learnt(root: Path, file: DataFile) -> SenseSpace:
    return SenseSpace.from_bytes(read_file(root, file, ["weights"])["weights"][0].as_py())
