"""Family trees of languages, from a model's vectors or from shared vocabulary."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca.measures import (
    Advance,
    Measure,
    Progress,
    Side,
    check_rows,
    score_pairs,
)
from sensebase.analysis.languages import overlap
from sensebase.analysis.languages.newick import Reference, write_newick
from sensebase.analysis.languages.phylogeny import (
    Tree,
    merge_ties,
    quartet_distance,
    upgma,
    with_support,
)
from sensebase.analysis.languages.similarity import language_sides
from sensebase.analysis.languages.translations import Translations, translations
from sensebase.errors import InputError, QueryError, check_count
from sensebase.messages import option, printable
from sensebase.output.trees import Dendrogram, draw_text, plot_trees
from sensebase.schema.arrays import Ids
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_OVERLAP_METRICS = {"jaccard": "Jaccard index", "count": "shared types"}
_COLUMNS = pa.schema(
    [
        ("layer", pa.int32()),
        ("newick", pa.string()),
        ("quartet_distance", pa.float64()),
        ("n", pa.int64()),
        *[(name, pa.string()) for name in ("model", "metric", "pooling", "overlap")],
    ]
)


@dataclass(frozen=True, repr=False)
class Trees(Result):
    """A row per tree. `drawings` has each as text, with its title and its Newick."""

    drawings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n\n".join([*self.drawings, super().__repr__()])

    def _repr_html_(self) -> str:
        drawings = "".join(f"<pre>{html.escape(drawing)}</pre>" for drawing in self.drawings)
        return drawings + super()._repr_html_()


@dataclass(frozen=True)
class TreeOptions:
    selection: Selection
    languages: Sequence[str] | None
    reference: Reference | None
    bootstrap: int
    plot: Path | None
    progress: Progress

    def __post_init__(self) -> None:
        check_count("bootstrap", self.bootstrap, least=0)


def vector_trees(
    session: Session, spaces: Sequence[Space], measure: Measure, options: TreeOptions
) -> Trees:
    """A tree for each space, on the distance 1 - similarity."""
    aligned = translations(session, options.selection, options.languages, spaces)
    grove = _Grove(aligned, options)
    width = max(session.vectors(space).dimension for space in spaces)
    check_rows(measure, len(aligned), width, notes=aligned.notes)
    draws = [_resample(len(aligned), seed) for seed in range(options.bootstrap)]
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
    with options.progress("Comparing languages", total, "pairs") as advance:
        for space in spaces:
            sides, remarks = language_sides(session, space, measure, aligned.ids)
            tree, replicates = cluster(sides, advance), []
            for draw in draws if tree else ():
                drawn = {language: ids[draw] for language, ids in aligned.ids.items()}
                sides, _ = language_sides(session, space, measure, drawn)
                # A resample with no tree supports no clade.
                replicates.append(cluster(sides, advance) or Tree())
            grove.notes += remarks
            grove.add(
                Dendrogram(tree, str(space), measure.title, measure.best) if tree else None,
                replicates,
                {**space._asdict(), "metric": measure.name},
            )
    return grove.result(session)


def overlap_trees(
    session: Session,
    unit: str,
    splitters: Mapping[str | None, overlap.Splitter],
    metric: str,
    options: TreeOptions,
) -> Trees:
    """A tree for each splitter, whose key is the model that it comes from, if any."""
    if metric not in _OVERLAP_METRICS:
        raise InputError(
            f"{option('metric')} is {metric!r}. With {option('overlap')}, choose jaccard or count."
        )
    texts = overlap.texts_to_compare(session, options.selection, options.languages)
    grove, languages = _Grove(texts, options), list(texts.ids)

    def cluster(found: overlap.Vocabularies, rows: Mapping[str, Ids]) -> tuple[Tree, float]:
        shared = found.shared(rows)
        scores = overlap.jaccard(shared) if metric == "jaccard" else shared
        best = max(1.0, float(scores.max()))
        distances = {
            (languages[a], languages[b]): 1 - score / best
            for (a, b), score in np.ndenumerate(scores)
        }
        return upgma(languages, distances), best

    for model, split in splitters.items():
        with options.progress("Splitting text", len(languages), "languages") as advance:
            found = overlap.vocabularies(session, texts.ids, split, advance)
        sizes = {language: len(ids) for language, ids in texts.ids.items()}
        tree, best = cluster(found, {language: np.arange(n) for language, n in sizes.items()})
        replicates = [
            cluster(found, {language: _resample(n, seed) for language, n in sizes.items()})[0]
            for seed in range(options.bootstrap)
        ]
        title = f"{unit} overlap" + (f", {model}" if model else "")
        grove.add(
            Dendrogram(tree, title, _OVERLAP_METRICS[metric], best),
            replicates,
            {"model": model, "metric": metric, "overlap": unit},
        )
    return grove.result(session)


def _resample(n: int, seed: int) -> Ids:
    """n places drawn with replacement. Translations, having the same n, get the same ones."""
    return np.random.default_rng(seed).integers(n, size=n)


class _Grove:
    """Gathers trees over the same languages, scores them, and draws them."""

    def __init__(self, texts: Translations, options: TreeOptions) -> None:
        self._n, self._plot = len(texts), options.plot
        self._reference: Tree | None = None
        self._rows: list[dict[str, Any]] = []
        self._dendrograms: list[Dendrogram] = []
        self.notes = list(texts.notes)
        if options.reference:
            self._reference, remarks = options.reference.over(texts.ids)
            self.notes += remarks
        if options.bootstrap:
            self.notes.append(
                f"Support is the percentage of {options.bootstrap:,} resamples that have the clade."
            )

    def add(
        self, found: Dendrogram | None, replicates: Sequence[Tree], columns: Mapping[str, Any]
    ) -> None:
        row = {**columns, "n": self._n}
        self._rows.append(row)
        if found is None:
            return
        # Every resample breaks a tie the same way, which is no support for it.
        tree = with_support(found.tree, [merge_ties(replicate) for replicate in replicates])
        title = f"{found.title}\n{self._n:,} rows"
        for clade in merge_ties(tree).clades():
            if len(clade.children) > 2:
                tied = ", ".join("+".join(child.leaves) for child in clade.children)
                self.notes.append(f"{found.title}: {tied} tie, so they join in an arbitrary order.")
        row["newick"] = write_newick(tree)
        if self._reference:
            row["quartet_distance"] = distance = quartet_distance(tree, self._reference)
            title += f", quartet distance {distance:.2f}"
        self._dendrograms.append(Dendrogram(tree, title, found.axis, found.best))

    def result(self, session: Session) -> Trees:
        if self._plot is not None:
            if not self._dendrograms:
                raise QueryError(f"There is no tree to draw in {self._plot}. {self.notes[-1]}")
            plot_trees(self._dendrograms, self._reference, self._plot)
        table = pa.Table.from_pylist(self._rows, _COLUMNS)
        empty = [name for name in _COLUMNS.names if table[name].null_count == len(table)]
        drawings = tuple(
            "\n".join([printable(d.title.split("\n")[0]), draw_text(d.tree), write_newick(d.tree)])
            for d in self._dendrograms
        )
        hidden = tuple(dict.fromkeys(["newick", *empty]))
        return Trees(table, tuple(self.notes), session.queries, hidden, drawings)
