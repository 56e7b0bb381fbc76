"""One layer's similarity of every two languages, and the tree that follows from it."""

from __future__ import annotations

from collections.abc import Sequence

from sensebase.analysis.cca.measures import Progress, find_measure
from sensebase.analysis.languages.newick import write_newick
from sensebase.analysis.languages.phylogeny import Tree, merge_ties, upgma
from sensebase.analysis.languages.similarity import similarity
from sensebase.api.exploring.contents import Data
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session


def language_map(
    session: Session,
    space: Space,
    corpus: str | None,
    languages: Sequence[str] | None,
    metric: str,
    progress: Progress,
) -> Data:
    """What `similarity` and `tree` give, from one pass over the pairs, which may take minutes."""
    measure = find_measure(metric)
    scored = similarity(
        session,
        [space],
        Selection(corpus),
        measure,
        languages=languages,
        pairs=None,
        plot=None,
        progress=progress,
    )
    pairs = {(row["a"], row["b"]): row for row in scored}
    order, tree = sorted({a for a, _ in pairs}), None
    if not scored.table["score"].null_count:
        tree = upgma(order, {pair: 1 - row["score"] / measure.best for pair, row in pairs.items()})
        order = tree.leaves

    def matrix(column: str) -> list[list[float | None]]:
        return [[None if a == b else pairs[a, b][column] for b in order] for a in order]

    return {
        "languages": order,
        "scores": matrix("score"),
        "baselines": matrix("baseline"),
        # Clades that tie are drawn as one, since the order in which they joined means nothing.
        "tree": tree and _nested(merge_ties(tree)),
        "newick": tree and write_newick(tree),
        "best": measure.best,
        "n": scored[0]["n"],
        "notes": scored.notes,
        **space._asdict(),
    }


def _nested(tree: Tree) -> Data:
    children = list(map(_nested, tree.children))
    return {"name": tree.name, "distance": tree.distance, "children": children}
