"""Building indexes: when asked, and after large additions."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from sensebase.messages import StoreError, warn
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report, columns
from sensebase.store.files.vectors import Vectors
from sensebase.store.index import upkeep
from sensebase.store.index.segments import cover
from sensebase.store.log.entries import Space
from sensebase.store.maintenance.summary import warn_if_unfinished
from sensebase.store.sql.session import Session, Store

_COLUMNS = columns(
    "model: string, layer: int32, rows: int64, kind: string, segments: int64, recall: double,"
    " bytes: int64"
)
_RECALL = (
    "recall: the percentage of the exact top 10 that is found, for words of held-out passages."
)


def index(
    session: Session,
    model: str | Iterable[str] | None,
    layers: Layers | None,
    pool: str | None,
    rebuild: bool,
) -> Report:
    rows = []
    for space in session.state.select_spaces(model, layers, pool):
        space.refuse_mix("be indexed")
        warn_if_unfinished(session.state, space.model)
        upkeep.discard_damaged(session.root, space)
        upkeep.plan(session.vectors(space), rebuild=rebuild).run()
        rows.append(_describe(session.vectors(space)))
    return Report(pa.Table.from_pylist(rows, _COLUMNS), (_RECALL,))


def index_if_large(store: Store, model: str) -> list[str]:
    """The layer that a model answers with, and those that have an index. Returns notes."""
    state = store.log.read()
    if not state.stored_layers(model):
        return []
    spaces = [state.space(model), *upkeep.indexed_spaces(store.root, state)]
    of_model = [space for space in dict.fromkeys(spaces) if space.model == model]
    return update_indexes(store, of_model, only_if_worthwhile=True)


def update_indexes(
    store: Store, spaces: Iterable[Space], *, only_if_worthwhile: bool = False
) -> list[str]:
    """For callers whose own work is committed, and must not fail for want of an index."""
    session, notes = store.session(), []
    for space in (space for space in spaces if space in session.state.spaces):
        plan = upkeep.plan(session.vectors(space), only_if_worthwhile=only_if_worthwhile)
        try:
            plan.run()
        except StoreError as error:
            warn(f"{space} could not be indexed, so its search is slower. {error.message.quoted}")
            continue
        if plan.files:
            recall = _describe(plan.vectors)["recall"]
            notes.append(f"Indexed {space}" + (f": recall {recall:.1f}%." if recall else "."))
    return notes


def _describe(vectors: Vectors) -> dict[str, Any]:
    covered, _ = cover(vectors)
    measured = [(s.recall, group.live) for s, group in covered.items() if s.recall is not None]
    weight = sum(rows for _, rows in measured)
    recall = 100 * sum(share * rows for share, rows in measured) / weight if weight else None
    return vectors.space._asdict() | {
        "rows": sum(group.live for group in covered.values()),
        "kind": next((segment.kind for segment in covered), None),
        "segments": len(covered),
        "recall": recall,
        "bytes": sum(segment.bytes + segment.path.stat().st_size for segment in covered),
    }
