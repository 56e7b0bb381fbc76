"""Family trees of languages, from a model's vectors or from the vocabulary that they share."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.cca.measures import check_rows, find_measure
from sensebase.analysis.languages.phylogeny import (
    Reference,
    Tree,
    merge_ties,
    quartet_distance,
    upgma,
    with_support,
    write_newick,
)
from sensebase.analysis.languages.translations import Translations, choose_languages, translations
from sensebase.analysis.uses import sentences_sql
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.progress import show_progress
from sensebase.schema.arrays import Floats
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# From texts to the units of each.
Splitter = Callable[[Sequence[str]], Iterable[Iterable[Hashable]]]
SPLITTERS: dict[str, Splitter] = {"word": lambda texts: map(str.split, texts), "char": list}

_BATCH = 2000


class Vocabulary:
    """Which types each sentence has. Both sentences of a pair count."""

    def __init__(self, session: Session, texts: Translations, split: Splitter) -> None:
        from sklearn.preprocessing import MultiLabelBinarizer

        self._ids = np.sort(np.concatenate(list(texts.ids.values())))
        table = session.query(
            "SELECT text, coalesce(text_pair, '') FROM sentences"
            " SEMI JOIN chosen USING (sentence_id) ORDER BY sentence_id",
            {"chosen": pa.table({"sentence_id": self._ids})},
        )

        def units() -> Iterator[Iterable[Hashable]]:
            for batch in table.to_batches(_BATCH):
                sides = (
                    [unicodedata.normalize("NFC", t) for t in c.to_pylist()] for c in batch.columns
                )
                yield from map(chain, *map(split, sides))
                advance(len(batch))

        with show_progress("Splitting text", len(table), "sentences") as advance:
            self._types = MultiLabelBinarizer(sparse_output=True).fit_transform(units())

    def shared(self, texts: Translations) -> Floats:
        """(languages, languages): how many types both have in these of the sentences."""
        rows = (self._types[self._ids.searchsorted(ids)] for ids in texts.ids.values())
        present = np.vstack([np.asarray(types.sum(axis=0)) > 0 for types in rows]).astype(float)
        counts: Floats = present @ present.T
        return counts


def jaccard(shared: Floats) -> Floats:
    """|A ∩ B| / |A ∪ B|, from the counts of shared types, whose diagonal has each size."""
    sizes = np.diag(shared)
    index: Floats = shared / np.maximum(sizes[:, None] + sizes - shared, 1)
    return index


def texts_to_compare(
    session: Session, selection: Selection, languages: Sequence[str] | None
) -> Translations:
    """Translations of the same rows; or all of each language's text, if none of it is parallel."""
    selected = sentences_sql(session.state, selection)
    if len(session.query(f"FROM ({selected}) WHERE parallel_id IS NOT NULL LIMIT 1")):
        return translations(session, selection, languages, [])
    table = session.query(
        f"SELECT language, list(sentence_id ORDER BY sentence_id) AS ids FROM ({selected})"
        " WHERE language IS NOT NULL GROUP BY language ORDER BY language"
    )
    ids = {row["language"]: np.array(row["ids"]) for row in table.to_pylist()}
    chosen = {code: ids[code] for code in choose_languages(languages, list(ids), "text")}
    sizes = sorted(map(len, chosen.values()))
    note = (
        f"The text is not parallel ({sizes[0]:,} to {sizes[-1]:,} sentences a language), "
        "so overlap also reflects its topics and amounts."
    )
    return Translations(chosen, (note,))


_OVERLAP_TITLES = {"jaccard": "Jaccard index", "count": "shared types"}
COLUMNS = columns(
    "layer: int32, newick: string, quartet_distance: double, n: int64,"
    " model metric pooling overlap: string"
)


class Clustering(NamedTuple):
    """The tree of all the rows, and then one for each resample. None where there is no tree.

    Attributes:
        row: the columns that say what was clustered.
        axis, best: a clade joins at `best * (1 - distance)` of the similarity named `axis`.
    """

    trees: list[Tree | None]
    row: dict[str, Any]
    title: str
    axis: str
    best: float
    notes: Sequence[str] = ()


@dataclass(frozen=True, repr=False, kw_only=True)
class Trees(Report):
    """A row per clustering, those that have a tree with it, and the pruned reference."""

    dendrograms: Sequence[tuple[Tree, Clustering]]
    reference: Tree | None


def by_vectors(
    session: Session, texts: Translations, bootstrap: int, spaces: Sequence[Space], metric: str
) -> Iterator[Clustering]:
    """One for each space, on the distance 1 - similarity."""
    measure, languages, samples = find_measure(metric), list(texts.ids), texts.samples(bootstrap)
    width = max(session.vectors(space).dimension for space in spaces)
    check_rows(measure, len(texts), width, notes=texts.notes)
    distinct = min(len(np.unique(sample.ids[languages[0]])) for sample in samples)
    if measure.is_cca and distinct <= width:
        raise QueryError(
            f"A resample has as few as {distinct:,} distinct rows, and {measure.title} needs more "
            f"than the {width:,} dimensions. Use more rows, or {option('metric', 'cka')}."
        )
    pairs = list(combinations(languages, 2))
    total = len(spaces) * len(pairs) * len(samples)
    with show_progress("Comparing languages", total, "pairs") as advance:
        for space in spaces:
            trees, notes = list[Tree | None](), list[str]()
            for sample in samples:
                sides = sample.sides(measure, session.vectors(space))
                notes += () if trees else sides.notes(languages, space)
                scores = sides.scores(pairs, advance)
                distances = {pair: 1 - score / measure.best for pair, score in scores.items()}
                is_defined = len(sides.prepared) == len(languages)
                trees.append(upgma(languages, distances) if is_defined else None)
            row = {**space._asdict(), "metric": metric}
            yield Clustering(trees, row, str(space), measure.title, measure.best, notes)


def by_overlap(
    session: Session,
    texts: Translations,
    bootstrap: int,
    unit: str,
    splitters: Mapping[str | None, Splitter],
    metric: str | None,
) -> Iterator[Clustering]:
    """One for each splitter, whose key is the model that it comes from, if any."""
    if (metric := metric or "jaccard") not in _OVERLAP_TITLES:
        raise InputError(f"With {option('overlap')}, {option('metric')} is jaccard or count.")
    languages = list(texts.ids)
    for model, split in splitters.items():
        shared = map(Vocabulary(session, texts, split).shared, texts.samples(bootstrap))
        scores = list(map(jaccard, shared) if metric == "jaccard" else shared)
        distances = ((1 - each / each.max(initial=1)).flat for each in scores)
        pairs = list(product(languages, languages))
        yield Clustering(
            [upgma(languages, dict(zip(pairs, each, strict=True))) for each in distances],
            {"model": model, "metric": metric, "overlap": unit},
            f"{unit} overlap" + (f", {model}" if model else ""),
            _OVERLAP_TITLES[metric],
            scores[0].max(initial=1),
        )


def trees(texts: Translations, clusterings: Iterator[Clustering], known: Reference | None) -> Trees:
    """Each tree with its support and its distance from the `known` one."""
    reference, notes = known.over(texts.ids) if known else (None, [])
    rows, dendrograms = [], []
    for clustering in clusterings:
        (tree, *resampled), row = clustering.trees, clustering.row
        if count := len(resampled):
            notes.append(f"Support is the percentage of {count:,} resamples with the clade.")
        notes += clustering.notes
        rows.append(row)
        row["n"] = len(texts)
        if tree is None:
            continue
        # Every resample breaks a tie the same way, which is no support for it.
        tree = with_support(tree, [merge_ties(other or Tree()) for other in resampled])
        for clade in (clade for clade in merge_ties(tree).clades() if len(clade.children) > 2):
            tied = ", ".join("+".join(child.leaves) for child in clade.children)
            notes.append(f"{clustering.title}: {tied} tie, so they join in an arbitrary order.")
        row["newick"] = write_newick(tree)
        row["quartet_distance"] = reference and quartet_distance(tree, reference)
        dendrograms.append((tree, clustering))
    table = pa.Table.from_pylist(rows, COLUMNS)
    hidden = tuple(
        name for name in COLUMNS.names if name == "newick" or not table[name].drop_null()
    )
    return Trees(
        table, (*texts.notes, *notes), hidden=hidden, dendrograms=dendrograms, reference=reference
    )
