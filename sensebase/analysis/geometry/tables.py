"""`geometry`: the same measures for each model and layer, on the tokens that they share."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis import intervals, plain_sql
from sensebase.analysis.geometry.measures import WITH_INTERVALS, Shape
from sensebase.analysis.geometry.words import Run, ratio
from sensebase.analysis.transforms import FITTED, Transform, shared_transform, transform_for
from sensebase.analysis.uses import Study, Uses, gloss_notes, space_columns, with_glosses
from sensebase.errors import QueryError
from sensebase.messages import WHOLE_TABLE, counted, option, warn
from sensebase.schema.arrays import Floats
from sensebase.schema.report import Report, Shapes, columns
from sensebase.schema.views import LEMMA
from sensebase.store.files.vectors import Vectors

# The MEV of n uses is at least 1/(n-1), so a mean over rare words would measure their rarity.
MEV_USES = 20
_TOP_DIMENSIONS = 3

_USES = f"token_id, corpus, is_target, {LEMMA} AS lemma, sense_pos(pos) AS pos, senses"
_MEANS_OVER_WORDS = ("int_sim", "ext_sim", "paired_gap", "self_sim", "word_mev")
_HEADLINE = ("avg_norm", "mean_vec_norm", "mev", "int_sim", "ext_sim", "anisotropy")
PLOTTED = (*_HEADLINE, "gap", "self_sim", "isoscore")


def _schema(measures: str, *last: pa.Field) -> pa.Schema:
    first = columns(f"model: string, layer: int32, {measures}, transform: string")
    return pa.schema([*first, *last, ("seen", pa.int64())])


COLUMNS = Shapes(
    "by",
    {
        None: _schema(
            f"n: int64, {' '.join(_HEADLINE)} int_sim_std ext_sim_std gap paired_gap self_sim"
            " word_mev sense_avg_norm sense_mean_vec_norm isoscore explained_2 explained_5"
            " explained_10 top_dims_anisotropy: double, top_dims: int64[],"
            " words senses int_sim_senses ext_sim_senses: int64",
            *intervals.estimate_columns([*_MEANS_OVER_WORDS, *WITH_INTERVALS]),
        ),
        "lemma": _schema(
            "lemma pos: string, n senses: int64, mev self_sim int_sim ext_sim gap: double"
        ),
        "sense": _schema(
            "lemma pos sense: string, n: int64, mean_vec_norm int_sim ext_sim gap: double",
            *columns("gloss: string"),
        ),
        "dimension": _schema("dimension: int64, mean std variance_share anisotropy: double"),
    },
)


class _Measured:
    """One space. Its `shape` takes a first pass over the uses, and its words a second."""

    def __init__(self, vectors: Vectors, transform: Transform) -> None:
        self.vectors, self.transform = vectors, transform
        self.shape = Shape(transform.width(vectors))
        self._words, self._senses = list[dict[str, Floats]](), list[dict[str, Floats]]()
        self._sum_of_sense_means = np.zeros(transform.width(vectors))

    def add_words(self, run: Run, by: str | None) -> None:
        words, senses, means = run.measure(self.vectors, self.transform, None if by else self.shape)
        if by != "sense":
            mevs = run.mevs(self.vectors, self.transform, 2 if by else MEV_USES)
            words["word_mev"] = intervals.as_sums(mevs)
        self._words.append(words)
        self._senses.append(senses)
        self._sum_of_sense_means += means.sum(axis=0)

    def word_sums(self) -> dict[str, Floats]:
        # A fitted transform makes the mean zero, which leaves these two with no first-order spread.
        centred = ("mean_vec_norm", "anisotropy") if self.transform.name in FITTED else ()
        sums = _joined(self._words)
        return {name: sums[name] for name in sums.keys() - {"senses", *centred}}

    def summary(self) -> dict[str, Any]:
        shape, words, senses = self.shape, _joined(self._words), _joined(self._senses)
        if zeros := shape.moments.count - shape.directed:
            warn(f"Zero vectors have no cosine: {zeros} left out of the similarities.")
        top = np.argsort(-shape.cosine_parts, kind="stable")[:_TOP_DIMENSIONS]
        means = {name: float(ratio(*words[name].sum(axis=0))) for name in _MEANS_OVER_WORDS}
        norms = senses["mean_vec_norm"]
        row: dict[str, Any] = shape.measures | means
        for name in ("int_sim", "ext_sim"):
            defined = senses[name][~np.isnan(senses[name])]
            row[f"{name}_std"] = defined.std() if len(defined) else None
            row[f"{name}_senses"] = len(defined)
        return row | {
            "n": shape.moments.count,
            "words": len(words["self_sim"]),
            "senses": len(norms),
            "gap": means["int_sim"] - means["ext_sim"],
            "sense_avg_norm": norms.sum() / (len(norms) or math.nan),
            "sense_mean_vec_norm": math.hypot(*self._sum_of_sense_means) / (len(norms) or math.nan),
            "top_dims": top if shape.directed > 1 else None,
            "top_dims_anisotropy": shape.cosine_parts[top].sum(),
        }

    def by_lemma(self) -> dict[str, Floats]:
        means = {name: ratio(*sums.T) for name, sums in _joined(self._words).items()}
        return means | {"mev": means["word_mev"], "gap": means["int_sim"] - means["ext_sim"]}

    def by_sense(self) -> dict[str, Floats]:
        senses = _joined(self._senses)
        return senses | {"gap": senses["paired_gap"]}

    def by_dimension(self) -> dict[str, Any]:
        variances = self.shape.moments.variances
        return {
            "dimension": np.arange(len(variances)),
            "mean": self.shape.moments.mean,
            "std": np.sqrt(variances),
            "variance_share": variances / (variances.sum() or math.nan),
            "anisotropy": self.shape.cosine_parts,
        }

    def table(self, by: str | None, rows: Mapping[str, Any], seen: list[int]) -> pa.Table:
        """Other columns are null, as NaN is."""
        schema, count = COLUMNS.columns[by], len(seen)
        about = {"transform": [self.transform.name or "none"] * count, "seen": seen}
        values = {**rows, **about, **space_columns(self.vectors.space, count)}
        arrays = [
            pa.array(values.get(field.name, [None] * count), field.type, from_pandas=True)
            for field in schema
        ]
        return pa.table(arrays, schema=schema)


def _joined(runs: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}


def geometry(study: Study, by: str | None, against: str | int | None) -> Report:
    session, spaces, selection, transform = study
    tested = intervals.references(session.state, spaces, against, by)
    uses = Uses(session, selection, spaces)
    transform, transform_notes = shared_transform(session, spaces, transform)
    fitted_on = cache(lambda: uses.spread_sample("token_id")["token_id"].to_numpy())
    transforms = {space: transform_for(session, space, transform, fitted_on) for space in spaces}
    measured = {space: _Measured(session.vectors(space), transforms[space]) for space in spaces}
    for batch in uses.batches("token_id") if by in (None, "dimension") else ():
        for each in measured.values():
            for _, stored in each.vectors.scan(batch["token_id"].to_numpy()):
                each.shape.add(each.transform(stored))
    names, corpora, count, are_targets = list[pa.Table](), set[str](), 0, True
    for batch in uses.batches(_USES):
        corpora.update(batch["corpus"].unique().to_pylist())
        count += len(batch)
        are_targets &= bool(batch["is_target"].to_numpy().all())
        for run in Run.each_of(session, batch):
            names.append(run.senses if by == "sense" else run.words)
            for each in measured.values() if by != "dimension" else ():
                each.add_words(run, by)
    named = pa.concat_tables(names).to_pydict()
    if not named["lemma"]:
        raise QueryError(
            f"None of the selected tokens has a sense. Use {option('by', 'lemma')}, or a label "
            f"set: {option('labels', 'SET')}"
        )
    if by in (None, "lemma") and transform in (None, "none"):
        plain_sql.show(session, spaces, plain_sql.geometry(uses, spaces, by_word=by is not None))

    sums = {space: each.word_sums() for space, each in measured.items() if by is None}
    parts = []
    for space, each in measured.items():
        seen = [int(each.transform.has_seen(lemma)) for lemma in named["lemma"]]
        if by is None:
            row = each.summary() | intervals.estimates(sums, space, tested.get(space))
            parts.append(each.table(by, {name: [row[name]] for name in row}, [sum(seen)]))
        elif by == "dimension":
            part = each.table(by, each.by_dimension(), [sum(seen)] * len(each.shape.cosine_parts))
            parts.append(part.sort_by([("anisotropy", "descending")]))
        else:
            rows = named | (each.by_lemma() if by == "lemma" else each.by_sense())
            parts.append(each.table(by, rows, seen).sort_by([("n", "descending")]))
    table = pa.concat_tables(parts)

    tokens = counted(count, "target token" if are_targets else "token")
    heading = f"Measured on {tokens} of {', '.join(sorted(corpora))}"
    if selection.labels:
        heading += f", with the label set {selection.labels} as senses"
    if transform not in (None, "none"):
        heading += f", after the transform {transform}"
    if transform in FITTED:
        heading += f", fitted on {'them' if uses.is_one_batch else 'a sample'}"
    notes, hidden = [f"{heading}.", *uses.sampling_notes, *transform_notes], []
    if by == "sense":
        table = with_glosses(session, table.drop_columns("gloss")).select(table.column_names)
        notes, hidden = notes + gloss_notes(table), ["gloss"]
    if by is not None:
        return intervals.with_seen_shown(Report(table, tuple(notes), hidden=tuple(hidden)))

    if not table["senses"][0].as_py():
        notes.append("They have no senses, so the measures of senses are empty.")
    if count <= max(each.vectors.dimension for each in measured.values()):
        notes.append("With no more tokens than dimensions, isoscore is low and mev is high.")
    headline = "paired_gap" if table["paired_gap"].drop_null() else "self_sim"
    if len(spaces) > 1:
        shown = ("model", "layer", "seen", headline, *_HEADLINE)
        hidden = [name for name in table.column_names if name not in shown]
        notes.append(f"The other measures are in the data: {WHOLE_TABLE}.")
    report = intervals.with_seen_shown(Report(table, tuple(notes), hidden=tuple(hidden)))
    return intervals.with_estimates_shown(report, headline)
