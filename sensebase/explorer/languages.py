"""What the Languages view reads: the results of `similarity` and `tree`, from one pass."""

from typing import Unpack

from sensebase.analysis.cca.measures import find_measure
from sensebase.analysis.languages.phylogeny import merge_ties, upgma, write_newick
from sensebase.database import Database
from sensebase.explorer.contents import Data
from sensebase.explorer.questions import InSpace, Name
from sensebase.schema.choices import Metric, Pool
from sensebase.store.maintenance.summary import warn_if_unfinished


def compare_languages(
    db: Database,
    languages: tuple[Name, ...] | None = None,
    metric: Metric = "pwcca",
    pool: Pool = "cls",
    corpus: Name | None = None,
    **space: Unpack[InSpace],
) -> Data:
    """It may take minutes."""
    state = db._store.log.read()
    model, layer, _ = state.space(space["model"], space["layer"], pool)
    warn_if_unfinished(state, model)
    best = find_measure(metric).best
    scored = db.similarity(languages=languages, metric=metric, pool=pool, corpus=corpus, **space)
    pairs = {(row["a"], row["b"]): row for row in scored.table.to_pylist()}
    order, tree = sorted({a for a, _ in pairs}), None
    if not scored.table["score"].null_count:
        tree = upgma(order, {pair: 1 - row["score"] / best for pair, row in pairs.items()})
        order = tree.leaves

    def matrix(column: str) -> list[list[float | None]]:
        return [[None if a == b else pairs[a, b][column] for b in order] for a in order]

    return {
        "languages": order,
        "scores": matrix("score"),
        "baselines": matrix("baseline"),
        # Clades that tie are drawn as one, since the order in which they joined means nothing.
        "tree": tree and merge_ties(tree),
        "newick": tree and write_newick(tree),
        "best": best,
        "n": scored.table["n"][0].as_py(),
        "model": model,
        "layer": layer,
        "notes": scored.notes,
    }
