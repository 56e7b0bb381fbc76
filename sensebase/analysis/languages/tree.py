"""Family trees of languages, from a model's vectors or from shared vocabulary."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca.measures import Measure, Side, check_rows, find_measure, score_pairs
from sensebase.analysis.languages.newick import Reference, write_newick
from sensebase.analysis.languages.overlap import (
    Splitter,
    Vocabularies,
    jaccard,
    shared_types,
    split_characters,
    split_words,
    texts_to_compare,
    vocabularies,
)
from sensebase.analysis.languages.phylogeny import (
    Dendrogram,
    Tree,
    merge_ties,
    quartet_distance,
    upgma,
    with_support,
)
from sensebase.analysis.languages.similarity import language_sides
from sensebase.analysis.languages.translations import Translations, translations
from sensebase.analysis.uses import sentence_spaces
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.progress import Advance, show_progress
from sensebase.schema.arrays import Ids
from sensebase.schema.choices import OverlapMetric
from sensebase.schema.layers import Layers
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_OVERLAP_TITLES = {"jaccard": "Jaccard index", "count": "shared types"}
COLUMNS = columns(
    "layer: int32, newick: string, quartet_distance: double, n: int64,"
    " model metric pooling overlap: string"
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Trees(Report):
    """A row per tree, the trees themselves, and the reference over the same languages."""

    dendrograms: Sequence[Dendrogram]
    reference: Tree | None


def tree(
    session: Session,
    selection: Selection,
    languages: str | Sequence[str] | None,
    overlap: str | None,
    metric: str | None,
    pool: str | None,
    reference: Reference | None,
    bootstrap: int,
    model: str | Sequence[str] | None,
    layers: Layers | None,
    subwords_of: Callable[[str], Splitter],
) -> Trees:
    """`subwords_of` gives the splitter of a model's tokenizer."""
    if overlap is None:
        measure = find_measure(metric or "pwcca")
        spaces = sentence_spaces(session.state, model, layers, pool)
        texts = translations(session, selection, languages, spaces)
        trees = _TreeTable(texts, reference, bootstrap)
        _add_vector_trees(trees, session, spaces, measure)
        return trees.report()
    if layers is not None or pool is not None:
        raise InputError(
            f"{option('overlap')} reads only the text. Leave out {option('layers')} and "
            f"{option('pool')}."
        )
    if metric not in (None, *get_args(OverlapMetric)):
        raise InputError(
            f"{option('metric')} is {metric!r}. With {option('overlap')}, choose jaccard or count."
        )
    splitters: dict[str | None, Splitter]
    if overlap != "subword":
        splitters = {None: split_words if overlap == "word" else split_characters}
    elif model or session.state.default:
        names = [model] if isinstance(model, str) else model or [session.state.model().name]
        splitters = {name: subwords_of(name) for name in names}
    else:
        raise InputError(
            f"{option('overlap', 'subword')} needs a tokenizer. Name its model with "
            f"{option('model')}."
        )
    trees = _TreeTable(texts_to_compare(session, selection, languages), reference, bootstrap)
    _add_overlap_trees(trees, session, overlap, splitters, metric or "jaccard")
    return trees.report()


def _add_vector_trees(
    trees: _TreeTable, session: Session, spaces: Sequence[Space], measure: Measure
) -> None:
    """A tree for each space, on the distance 1 - similarity."""
    aligned = trees.texts
    width = max(session.vectors(space).dimension for space in spaces)
    check_rows(measure, len(aligned), width, notes=aligned.notes)
    draws = [_resample(len(aligned), seed) for seed in range(trees.bootstrap)]
    distinct = min((len(np.unique(draw)) for draw in draws), default=len(aligned))
    if measure.fits_directions and distinct <= width:
        raise QueryError(
            f"A resample of {len(aligned):,} rows has as few as {distinct:,} distinct ones, and "
            f"{measure.title} needs more than the {width:,} dimensions. Use more rows, or "
            f"{option('bootstrap')} with {option('metric', 'cka')}."
        )
    languages = list(aligned.ids)
    pairs = list(combinations(languages, 2))

    def cluster(sides: Mapping[str, Side], advance: Advance) -> Tree | None:
        scores = score_pairs(measure, sides, pairs, advance)
        distances = {pair: 1 - score / measure.best for pair, score in scores.items()}
        return upgma(languages, distances) if len(sides) == len(languages) else None

    total = len(spaces) * len(pairs) * (1 + len(draws))
    with show_progress("Comparing languages", total, "pairs") as advance:
        for space in spaces:
            sides, remarks = language_sides(session, space, measure, aligned.ids)
            tree, replicates = cluster(sides, advance), []
            for draw in draws if tree else ():
                drawn = {language: ids[draw] for language, ids in aligned.ids.items()}
                sides, _ = language_sides(session, space, measure, drawn)
                # A resample with no tree supports no clade.
                replicates.append(cluster(sides, advance) or Tree())
            trees.notes += remarks
            trees.add(
                Dendrogram(tree, str(space), measure.title, measure.best) if tree else None,
                replicates,
                {**space._asdict(), "metric": measure.name},
            )


def _add_overlap_trees(
    trees: _TreeTable,
    session: Session,
    unit: str,
    splitters: Mapping[str | None, Splitter],
    metric: str,
) -> None:
    """A tree for each splitter, whose key is the model that it comes from, if any."""
    texts, languages = trees.texts, list(trees.texts.ids)

    def cluster(types: Vocabularies, rows: Mapping[str, Ids]) -> tuple[Tree, float]:
        shared = shared_types(types, rows)
        scores = jaccard(shared) if metric == "jaccard" else shared
        best = max(1.0, float(scores.max()))
        distances = {
            (languages[a], languages[b]): 1 - score / best
            for (a, b), score in np.ndenumerate(scores)
        }
        return upgma(languages, distances), best

    for model, split in splitters.items():
        with show_progress("Splitting text", len(languages), "languages") as advance:
            types = vocabularies(session, texts.ids, split, advance)
        sizes = {language: len(ids) for language, ids in texts.ids.items()}
        tree, best = cluster(types, {language: np.arange(n) for language, n in sizes.items()})
        replicates = [
            cluster(types, {language: _resample(n, seed) for language, n in sizes.items()})[0]
            for seed in range(trees.bootstrap)
        ]
        title = f"{unit} overlap" + (f", {model}" if model else "")
        trees.add(
            Dendrogram(tree, title, _OVERLAP_TITLES[metric], best),
            replicates,
            {"model": model, "metric": metric, "overlap": unit},
        )


def _resample(n: int, seed: int) -> Ids:
    """n places drawn with replacement. Translations, having the same n, get the same ones."""
    return np.random.default_rng(seed).integers(n, size=n)


class _TreeTable:
    """Gathers trees over the same languages, and scores them against the reference."""

    def __init__(self, texts: Translations, reference: Reference | None, bootstrap: int) -> None:
        self.texts, self.bootstrap = texts, bootstrap
        self._reference: Tree | None = None
        self._rows: list[dict[str, Any]] = []
        self._dendrograms: list[Dendrogram] = []
        self.notes = list(texts.notes)
        if reference:
            self._reference, remarks = reference.over(texts.ids)
            self.notes += remarks
        if bootstrap:
            self.notes.append(
                f"Support is the percentage of {bootstrap:,} resamples that have the clade."
            )

    def add(
        self, dendrogram: Dendrogram | None, replicates: Sequence[Tree], about: Mapping[str, Any]
    ) -> None:
        row = {**about, "n": len(self.texts)}
        self._rows.append(row)
        if dendrogram is None:
            return
        # Every resample breaks a tie the same way, which is no support for it.
        tree = with_support(dendrogram.tree, [merge_ties(replicate) for replicate in replicates])
        title = f"{dendrogram.title}\n{len(self.texts):,} rows"
        for clade in merge_ties(tree).clades():
            if len(clade.children) > 2:
                tied = ", ".join("+".join(child.leaves) for child in clade.children)
                note = f"{dendrogram.title}: {tied} tie, so they join in an arbitrary order."
                self.notes.append(note)
        row["newick"] = write_newick(tree)
        if self._reference:
            row["quartet_distance"] = distance = quartet_distance(tree, self._reference)
            title += f", quartet distance {distance:.2f}"
        self._dendrograms.append(Dendrogram(tree, title, dendrogram.axis, dendrogram.best))

    def report(self) -> Trees:
        table = pa.Table.from_pylist(self._rows, COLUMNS)
        empty = [name for name in COLUMNS.names if table[name].null_count == len(table)]
        return Trees(
            table,
            tuple(self.notes),
            hidden=tuple(dict.fromkeys(["newick", *empty])),
            dendrograms=self._dendrograms,
            reference=self._reference,
        )
