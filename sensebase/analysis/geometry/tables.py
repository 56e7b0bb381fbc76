"""`geometry`: the same measures for each model and layer, on the tokens that they share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from sensebase.analysis import plain_sql
from sensebase.analysis.geometry.groups import Groups, group_tokens, sort_vectors
from sensebase.analysis.geometry.measures import (
    Shape,
    Similarities,
    isoscore,
    joined,
    measure_words,
    variance_shares,
)
from sensebase.analysis.intervals import (
    WordSums,
    estimate_columns,
    estimates,
    references,
    with_estimates_shown,
)
from sensebase.analysis.transforms import (
    FITTED,
    Transform,
    shared_transform,
    transform_for,
)
from sensebase.analysis.uses import Uses, gloss_notes, space_columns, with_glosses
from sensebase.errors import QueryError
from sensebase.messages import WHOLE_TABLE, counted, option, warn
from sensebase.schema.arrays import Floats, Ids
from sensebase.schema.report import Report, Shapes, columns
from sensebase.schema.views import LEMMA
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# The MEV of n uses is at least 1/(n-1), so a mean over rare words would measure their rarity.
MEV_USES = 20
_TOP_DIMENSIONS = 3


@dataclass(frozen=True)
class Census:
    """The `words` and `senses` of all batches' `Groups`, each with its count `n`."""

    words: pa.Table
    senses: pa.Table
    sense_words: Ids

    @classmethod
    def of(cls, groups: Groups, first_word: int) -> Census:
        words = groups.words.append_column("n", [np.diff(groups.starts)])
        senses = groups.senses.append_column("n", [groups.of_sense.sum(axis=1).astype(np.int64)])
        return cls(words, senses, groups.sense_words + first_word)

    @classmethod
    def joined(cls, parts: Sequence[Census]) -> Census:
        return cls(
            pa.concat_tables(part.words for part in parts),
            pa.concat_tables(part.senses for part in parts),
            np.concatenate([part.sense_words for part in parts]),
        )


class _Pass:
    """What the batches of words add up to in one space."""

    def __init__(self, vectors: Vectors, transform: Transform, by: str | None) -> None:
        self._vectors, self._transform, self._by = vectors, transform, by
        self._width = transform.senses.width if transform.senses else vectors.dimension
        self._shape, self._parts = Shape(self._width), list[Similarities]()

    def add(self, groups: Groups) -> None:
        if self._by == "dimension":
            for _, batch in self._vectors.scan(groups.ids):
                self._shape.add(self._transform(batch))
            return
        vectors = sort_vectors(self._vectors, groups.ids, self._transform, self._width)
        mev_uses = {None: MEV_USES, "lemma": 2}.get(self._by, math.inf)
        shape = None if self._by else self._shape
        self._parts += measure_words(vectors, groups, mev_uses=mev_uses, shape=shape)

    def result(self, census: Census) -> tuple[pa.Table, WordSums]:
        by, transform = self._by, self._transform
        sums: WordSums = {}
        if by == "dimension":
            table = by_dimension(self._shape)
        elif by is None:
            table, sums = summary(self._shape, joined(self._parts), census)
        else:
            table = (by_lemma if by == "lemma" else by_sense)(joined(self._parts), census)
        if by in ("lemma", "sense"):
            seen = [int(transform.has_seen(lemma)) for lemma in table["lemma"].to_pylist()]
        else:
            seen = [sum(map(transform.has_seen, census.words["lemma"].to_pylist()))] * len(table)
        measures = dict(zip(table.column_names, table.columns, strict=True))
        about = {"transform": [transform.name or "none"] * len(table), "seen": seen}
        return pa.table(space_columns(self._vectors.space, len(table)) | measures | about), sums


def summary(shape: Shape, similar: Similarities, census: Census) -> tuple[pa.Table, WordSums]:
    count = shape.moments.count
    if zeros := count - shape.directed:
        warn(f"Zero vectors have no cosine: {zeros} left out of the similarities.")
    shares = variance_shares(shape.moments.covariance, shape.moments.mean)
    top = np.argsort(-shape.cosine_parts, kind="stable")[:_TOP_DIMENSIONS]
    int_sim, ext_sim = _defined(similar.int_sim), _defined(similar.ext_sim)
    measures = {
        "avg_norm": shape.avg_norm,
        "mean_vec_norm": shape.mean_vec_norm,
        "mev": shares[0],
        "int_sim": _mean(int_sim),
        "ext_sim": _mean(ext_sim),
        "anisotropy": shape.anisotropy,
        "int_sim_std": int_sim.std() if len(int_sim) else math.nan,
        "ext_sim_std": ext_sim.std() if len(ext_sim) else math.nan,
        "gap": _mean(int_sim) - _mean(ext_sim),
        "paired_gap": _mean(similar.int_sim - similar.ext_sim),
        "self_sim": _mean(similar.self_sim),
        "word_mev": _mean(similar.mev),
        "sense_avg_norm": _mean(similar.sense_norms),
        "sense_mean_vec_norm": (
            np.linalg.norm(similar.sense_total) / (len(census.senses) or math.nan)
        ),
        "isoscore": isoscore(shares),
        **{f"explained_{first}": shares[:first].sum() for first in (2, 5, 10)},
        "top_dims_anisotropy": shape.cosine_parts[top].sum(),
    }
    each_word = np.arange(len(census.words))
    sums = {
        "int_sim": _word_sums(similar.int_sim, census.sense_words, census),
        "ext_sim": _word_sums(similar.ext_sim, census.sense_words, census),
        "paired_gap": _word_sums(similar.int_sim - similar.ext_sim, census.sense_words, census),
        "self_sim": _word_sums(similar.self_sim, each_word, census),
        "word_mev": _word_sums(similar.mev, each_word, census),
    }
    table = pa.table(
        {
            "n": [count],
            **{name: _column([value]) for name, value in measures.items()},
            "top_dims": pa.array([top if shape.directed > 1 else None], pa.list_(pa.int64())),
            "words": [len(census.words)],
            "senses": [len(census.senses)],
            "int_sim_senses": [len(int_sim)],
            "ext_sim_senses": [len(ext_sim)],
        }
    )
    return table, sums


def by_lemma(similar: Similarities, census: Census) -> pa.Table:
    int_sim, ext_sim = (_word_means(each, census) for each in (similar.int_sim, similar.ext_sim))
    measures = {
        "senses": np.bincount(census.sense_words, minlength=len(census.words)),
        "mev": similar.mev,
        "self_sim": similar.self_sim,
        "int_sim": int_sim,
        "ext_sim": ext_sim,
        "gap": int_sim - ext_sim,
    }
    return _extended(census.words, measures).sort_by([("n", "descending")])


def by_sense(similar: Similarities, census: Census) -> pa.Table:
    measures = {
        "mean_vec_norm": similar.sense_norms,
        "int_sim": similar.int_sim,
        "ext_sim": similar.ext_sim,
        "gap": similar.int_sim - similar.ext_sim,
    }
    return _extended(census.senses, measures).sort_by([("n", "descending")])


def by_dimension(shape: Shape) -> pa.Table:
    variances = shape.moments.variances
    measures = {
        "mean": shape.moments.mean,
        "std": np.sqrt(variances),
        "variance_share": variances / (variances.sum() or math.nan),
        "anisotropy": shape.cosine_parts,
    }
    table = _extended(pa.table({"dimension": np.arange(len(variances))}), measures)
    return table.sort_by([("anisotropy", "descending")])


def _defined(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _mean(values: Floats) -> float:
    defined = _defined(values)
    return float(defined.mean()) if len(defined) else math.nan


def _word_sums(values: Floats, words: Ids, census: Census) -> Floats:
    """(words, 2): the sum and the count of each word's defined values."""
    words, size = words[~np.isnan(values)], len(census.words)
    return np.column_stack(
        [np.bincount(words, _defined(values), size), np.bincount(words, minlength=size)]
    )


def _word_means(of_senses: Floats, census: Census) -> Floats:
    totals, counts = _word_sums(of_senses, census.sense_words, census).T
    means: Floats = totals / np.where(counts, counts, math.nan)
    return means


def _column(values: Any) -> pa.Array:
    """NaN becomes null."""
    return pa.array(np.asarray(values), from_pandas=True)


def _extended(table: pa.Table, measures: Mapping[str, ArrayLike]) -> pa.Table:
    for name, values in measures.items():
        table = table.append_column(name, _column(values))
    return table


_COLUMNS = f"token_id, corpus, is_target, {LEMMA} AS lemma, sense_pos(pos) AS pos, senses"
_ESTIMATES = estimate_columns(("int_sim", "ext_sim", "paired_gap", "self_sim", "word_mev"))
_HEADLINE = ("avg_norm", "mean_vec_norm", "mev", "int_sim", "ext_sim", "anisotropy")
PLOTTED = (*_HEADLINE, "gap", "self_sim", "isoscore")

_BY = {
    None: f"n: int64, {' '.join(_HEADLINE)} int_sim_std ext_sim_std gap paired_gap self_sim"
    " word_mev sense_avg_norm sense_mean_vec_norm isoscore explained_2 explained_5 explained_10"
    " top_dims_anisotropy: double, top_dims: int64[],"
    " words senses int_sim_senses ext_sim_senses: int64",
    "lemma": "lemma pos: string, n senses: int64, mev self_sim int_sim ext_sim gap: double",
    "sense": "lemma pos sense: string, n: int64, mean_vec_norm int_sim ext_sim gap: double",
    "dimension": "dimension: int64, mean std variance_share anisotropy: double",
}
_LAST = {None: _ESTIMATES, "sense": columns("gloss: string")}
COLUMNS = Shapes(
    "by",
    {
        by: pa.schema(
            [
                *columns(f"model: string, layer: int32, {measures}, transform: string"),
                *_LAST.get(by, ()),
                pa.field("seen", pa.int64()),
            ]
        )
        for by, measures in _BY.items()
    },
)


def geometry(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    by: str | None,
    transform: str | None,
    against: str | int | None,
) -> Report:
    tested = references(session.state, spaces, against, by)
    uses = Uses(session, selection, spaces)
    transform, transform_notes = shared_transform(session, spaces, transform)
    fitted_on = cache(lambda: uses.spread_sample("token_id")["token_id"].to_numpy())
    passes = [
        _Pass(session.vectors(space), transform_for(session, space, transform, fitted_on), by)
        for space in spaces
    ]
    censuses, corpora, are_targets = list[Census](), set[str](), True
    for batch in uses.batches(_COLUMNS):
        groups = group_tokens(batch)
        censuses.append(Census.of(groups, sum(len(part.words) for part in censuses)))
        corpora.update(batch["corpus"].unique().to_pylist())
        are_targets &= bool(batch["is_target"].to_numpy().all())
        for of_space in passes:
            of_space.add(groups)
    census = Census.joined(censuses)
    if by == "sense" and not len(census.senses):
        raise QueryError(
            f"None of the selected tokens has a sense. Use {option('by', 'lemma')}, or a label "
            f"set: {option('labels', 'SET')}"
        )
    if by in (None, "lemma") and transform in (None, "none"):
        plain_sql.show(session, spaces, plain_sql.geometry(uses, spaces, by_word=by is not None))
    parts, word_sums = zip(*(of_space.result(census) for of_space in passes), strict=True)
    table, sums = pa.concat_tables(parts), dict(zip(spaces, word_sums, strict=True))
    count = int(census.words["n"].to_numpy().sum())
    tokens = counted(count, "target token" if are_targets else "token")
    clauses = [f"Measured on {tokens} of {', '.join(sorted(corpora))}"]
    if selection.labels:
        clauses.append(f"with the label set {selection.labels} as senses")
    if transform not in (None, "none"):
        clauses.append(f"after the transform {transform}")
    if transform in FITTED:
        clauses.append(f"fitted on {'them' if uses.is_one_batch else 'a sample'}")
    notes = [", ".join(clauses) + ".", *uses.sampling_notes, *transform_notes]
    hidden = ["transform"]
    if any(table["seen"].to_pylist()):
        notes.append("seen counts the words that the sense space was fitted on, which it flatters.")
    else:
        hidden.append("seen")
    if by == "sense":
        table = with_glosses(session, table)
        notes += gloss_notes(table)
        hidden.append("gloss")
    if by is not None:
        return Report(table.select(COLUMNS.columns[by].names), tuple(notes), hidden=tuple(hidden))

    if not len(census.senses):
        notes.append("They have no senses, so the measures of senses are empty.")
    if count <= max(session.vectors(space).dimension for space in spaces):
        notes.append("With no more tokens than dimensions, isoscore is low and mev is high.")
    headline = "paired_gap" if table["paired_gap"].drop_null() else "self_sim"
    if len(spaces) > 1:
        shown = ("model", "layer", "seen", headline, *_HEADLINE)
        hidden += [name for name in table.column_names if name not in shown]
        notes.append(f"The other measures are in the data: {WHOLE_TABLE}.")
    rows = [
        row | estimates(sums, space, tested.get(space))
        for space, row in zip(spaces, table.to_pylist(), strict=True)
    ]
    table = pa.Table.from_pylist(rows, COLUMNS.columns[None])
    return with_estimates_shown(Report(table, tuple(notes), hidden=tuple(hidden)), headline)
