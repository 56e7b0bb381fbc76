"""The clusters of one lemma, for people to read and for saving as labels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.methods import SAMPLE, cluster, is_sampled, typicality
from sensebase.analysis.induction.words import COLUMNS, generator, surface_of, with_text
from sensebase.analysis.summaries import Summarised
from sensebase.analysis.transforms import fit_transform
from sensebase.analysis.uses import Scope, background_ids, pooling_notes, select_uses, space_columns
from sensebase.errors import QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Ids, unit_rows
from sensebase.schema.quoting import literal
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session

_COLUMNS = ("token_id", "cluster", "label", "score", "kwic", "text", "model", "layer")
_SUMMARY = pa.schema(
    [
        ("cluster", pa.int64()),
        ("n", pa.int64()),
        ("typical", pa.string()),
        ("model", pa.string()),
        ("layer", pa.int32()),
    ]
)


@dataclass(frozen=True, repr=False)
class Clusters(Summarised):
    """A row per use, by cluster and with its most typical use first."""

    examples: int = 3

    def summary(self) -> Result:
        """Each cluster's size and its most typical uses."""
        rows = []
        for _, group in groupby(self, lambda use: (use["model"], use["layer"], use["cluster"])):
            members = list(group)
            for place, use in enumerate(islice(members, self.examples)):
                heading = {"cluster": None} if place else {"n": len(members)}
                rows.append(use | heading | {"typical": use["kwic"]})
        return Result(pa.Table.from_pylist(rows, _SUMMARY), self.notes, self.queries)


def cluster_lemma(
    session: Session,
    spaces: Sequence[Space],
    scope: Scope,
    method: str,
    *,
    k: int | None,
    transform: str | None,
    examples: int,
    seed: int,
    label_set: str | None,
) -> Clusters:
    """All the lemma's uses are clustered together, whatever their POS.

    With `label_set`, the clusters are numbered after those that its other tokens still carry.
    """
    uses, notes = select_uses(session, scope, spaces, COLUMNS)
    notes += pooling_notes(uses)
    ids, lemma = uses["token_id"].to_numpy(), uses["lemma"][0].as_py()
    count = _kmeans_count(uses, lemma, k) if method == "kmeans" else 0
    first = 1 + _last_number(session, label_set, lemma, ids)
    background = ids
    if transform is not None:
        background = background_ids(session, scope, spaces)
        notes.append(f"Transform {transform}, fitted on the {len(background):,} selected tokens.")

    parts = []
    for space in spaces:
        vectors = session.vectors(space)
        units = unit_rows(fit_transform(transform, vectors, background)(vectors.take(ids)))
        found = cluster(method, units, surface_of(uses), count, generator(seed, lemma))
        scores = typicality(units, found).astype(np.float64)
        part = {
            "token_id": ids,
            "cluster": found + first,
            "label": [f"{lemma}#{number}" for number in found + first],
            "score": scores,
            **space_columns(space, len(ids)),
        }
        parts.append(pa.table(part).take(np.lexsort((ids, -scores, found))))

    found_counts = sorted({len(part["cluster"].unique()) for part in parts})
    amount = " or ".join(map(str, found_counts))
    heading = f"Uses of {lemma}: {len(ids):,}. Clusters by {method}: {amount}."
    if method == "auto" and found_counts == [1]:
        heading += f" No split is clear; {option('k', 'N')} forces one."
        if transform is not None:
            notes.append(
                f"auto is tuned to plain vectors. Try it without {option('transform')} too."
            )
    if len(tags := sorted(uses["pos"].unique().drop_null().to_pylist())) > 1:
        notes.append(
            f"The uses are {', '.join(tags)}, clustered together. {option('pos')} keeps one."
        )
    if is_sampled(method, len(ids)):
        notes.append(
            f"A random {SAMPLE:,} uses were clustered, and the others joined the nearest cluster."
        )
    table = with_text(session, pa.concat_tables(parts)).select(_COLUMNS)
    return Clusters(table, (heading, *notes), session.queries, examples=examples)


def _kmeans_count(uses: pa.Table, lemma: str, k: int | None) -> int:
    count = k or len(uses["sense"].unique().drop_null())
    if not count:
        raise QueryError(
            f"The uses of {lemma!r} have no senses to count, so kmeans needs {option('k', 'N')}. "
            f"{option('method', 'auto')} finds the number itself."
        )
    if count > len(uses):
        raise QueryError(
            f"{option('k', count)} is more clusters than {lemma!r} has uses: {len(uses):,}."
        )
    return count


def _last_number(session: Session, label_set: str | None, lemma: str, relabelled: Ids) -> int:
    """So that the noun's clusters and the verb's, saved one after the other, share no label."""
    if label_set not in session.state.names("labels"):
        return 0
    prefix = f"{lemma}#"
    labels = session.query(
        "SELECT DISTINCT label FROM labels ANTI JOIN relabelled USING (token_id)"
        f" WHERE label_set = {literal(label_set)} AND starts_with(label, {literal(prefix)})",
        {"relabelled": pa.table({"token_id": relabelled})},
    )[0].to_pylist()
    endings = (label.removeprefix(prefix) for label in labels)
    return max((int(end) for end in endings if re.fullmatch("[0-9]{1,9}", end)), default=0)
