"""How alike the vectors of the same sentences are in two languages, layer by layer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import pyarrow as pa

from sensebase.analysis.cca import measures
from sensebase.analysis.cca.measures import Measure, Side, check_rows
from sensebase.analysis.languages.translations import translations
from sensebase.output.similarity import plot_similarity
from sensebase.schema.arrays import Ids
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_COLUMNS = pa.schema(
    [
        ("layer", pa.int32()),
        *[(name, pa.string()) for name in ("a", "b")],
        *[(name, pa.float64()) for name in ("score", "baseline")],
        ("n", pa.int64()),
        *[(name, pa.string()) for name in ("model", "metric", "pooling")],
    ]
)


def similarity(
    session: Session,
    spaces: Sequence[Space],
    selection: Selection,
    measure: Measure,
    *,
    languages: Sequence[str] | None,
    pairs: Sequence[tuple[str, str]] | None,
    plot: Path | None,
    progress: measures.Progress,
) -> Result:
    """A row per space and direction, for `pairs` or else for every two of the `languages`."""
    if pairs is not None:
        languages = list(dict.fromkeys(language for pair in pairs for language in pair))
    aligned = translations(session, selection, languages, spaces)
    width = max(session.vectors(space).dimension for space in spaces)
    check_rows(measure, len(aligned), width, notes=aligned.notes)
    pairs = pairs or list(combinations(aligned.ids, 2))
    directed = list(dict.fromkeys(way for a, b in pairs for way in ((a, b), (b, a))))

    rows, notes = [], [f"By {measure.title} on {spaces[0].pooling} pooling.", *aligned.notes]
    with progress("Comparing languages", len(spaces) * len(pairs), "pairs") as advance:
        for space in spaces:
            sides, remarks = language_sides(session, space, measure, aligned.ids)
            scored = measures.score_pairs(measure, sides, pairs, advance)
            chance, sampled = measures.baselines(measure, sides, pairs)
            shared = (len(aligned), space.model, measure.name, space.pooling)
            rows += [(space.layer, *p, scored.get(p), chance.get(p), *shared) for p in directed]
            notes += [*remarks, *([measures.SAMPLED_BASELINES] if sampled else [])]
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_COLUMNS)
    if plot is not None:
        plot_similarity(table, measure, plot)
    return Result(table, tuple(dict.fromkeys(notes)), session.queries, ("metric", "pooling"))


def language_sides(
    session: Session, space: Space, measure: Measure, ids: Mapping[str, Ids]
) -> tuple[dict[str, Side], list[str]]:
    """Each language prepared once, unless its vectors are constant; and notes on what is amiss."""
    vectors = session.vectors(space)
    sides, repeated = measures.prepare_sides(
        measure, list(ids), lambda code: vectors.take(ids[code])
    )
    notes = []
    if constant := [language for language in ids if language not in sides]:
        whose = f" for {', '.join(constant)}" if sides else ""
        notes.append(measures.undefined_note(measure, space, whose))
    if repeated:
        worst = min(repeated, key=repeated.__getitem__)
        notes.append(measures.repeats_note(space, repeated[worst], len(ids[worst]), f" in {worst}"))
    return sides, notes
