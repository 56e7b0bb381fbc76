"""The uses of a word while they are being labelled, and which labels are a person's own."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.words import USE_COLUMNS
from sensebase.analysis.uses import pooling_notes, select_uses
from sensebase.schema.arrays import Ids, Mask, codes
from sensebase.schema.quoting import literal
from sensebase.schema.views import LEMMA
from sensebase.store.labels import undoable_steps
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# As in bank#2, which `induce` saves.
CLUSTER_NUMBER = "#[0-9]"
# What the history says of the explorer's Keep.
_CONFIRMATION = re.compile(r"on the page of .+?: confirmed [\d,]+ uses? as ")


def labelled_uses(
    session: Session, selection: Selection, space: Space
) -> tuple[pa.Table, list[str]]:
    """As `select_uses`, with each label's `score`, and notes."""
    uses, notes = select_uses(session, _with_unlabelled(session, selection), [space], USE_COLUMNS)
    scores = stored_labels(session, selection.labels, uses["token_id"].to_numpy())["score"]
    return uses.append_column("score", scores), notes + pooling_notes(uses)


def _with_unlabelled(session: Session, selection: Selection) -> Selection:
    """A label makes its token a target. In text without others, that must not hide the rest."""
    if selection.labels is None or selection.tokens is not None:
        return selection
    rows = selection.pruned_sql(session, using="")
    targets = session.query(
        f"SELECT 1 FROM ({rows}) SEMI JOIN (FROM tokens WHERE is_target) USING (token_id) LIMIT 1"
    )
    return selection if len(targets) else replace(selection, tokens="all")


def stored_labels(session: Session, label_set: str | None, ids: Ids) -> pa.Table:
    """The `label` and `score` of each token, in order. The set need not exist."""
    return session.query(
        "SELECT label, score FROM wanted w LEFT JOIN labels l ON l.token_id = w.token_id"
        f" AND label_set = {literal(label_set)} ORDER BY place",
        {"wanted": pa.table({"token_id": ids, "place": np.arange(len(ids))})},
    )


def are_guesses(session: Session, label_set: str | None, uses: pa.Table) -> Mask:
    """Which labels a person's labels can overrule, of `uses` with `token_id`, `sense` and `score`.

    All that an analysis saves has a score. A sense with only such labels keeps them, or nothing
    would be left to know it by, unless the person has abandoned it: it is no saved cluster, and
    they have labelled the word, but have given this sense to none of its uses.
    """
    abandoned = session.ids(f"""
        SELECT token_id FROM labels JOIN (SELECT token_id, {LEMMA} AS word FROM tokens)
        USING (token_id) WHERE label_set = {literal(label_set)}
        QUALIFY bool_or(score IS NULL) OVER (PARTITION BY word)
            AND NOT bool_or(score IS NULL) OVER (PARTITION BY word, label)
            AND NOT regexp_matches(label, '{CLUSTER_NUMBER}')
    """)
    senses, scored = codes(uses["sense"]), uses["score"].is_valid().to_numpy()
    is_abandoned = np.isin(uses["token_id"].to_numpy(), abandoned)
    guesses: Mask = scored & (np.isin(senses, senses[~scored]) | is_abandoned)
    return guesses


def confirmed_labels(session: Session, label_set: str) -> set[tuple[int, str | None]]:
    """The tokens whose labels were doubted and kept, with those labels."""
    return {
        (token, label.name)
        for step in undoable_steps(Log(session.root), label_set)
        if step.commit <= session.state.version and _CONFIRMATION.match(step.summary)
        for token, label in step.labels.items()
    }


def colour_order(
    session: Session, label_set: str | None, lemma: str, names: list[str]
) -> list[str | None]:
    """The senses by colour number, with None for a colour that is free.

    The set's commits are replayed, so that a sense keeps its colour as it grows or is renamed,
    wherever it is drawn. Senses that come together take colours by size.
    """
    commits = session.rows(f"""
        SELECT list(label ORDER BY token_id), list(earlier ORDER BY token_id) FROM (
            SELECT *, lag(label) OVER (PARTITION BY token_id ORDER BY revision) AS earlier
            FROM internal.label_history
            SEMI JOIN (FROM tokens WHERE {LEMMA} = {literal(lemma)}) USING (token_id)
            WHERE label_set = {literal(label_set)}
        ) GROUP BY revision ORDER BY revision
    """)
    order: list[str | None] = []
    sizes = Counter[str | None]()
    for given, taken in commits:
        sizes.update(given)
        sizes.subtract(taken)
        present = [name for name, size in sizes.most_common() if name is not None and size > 0]
        new = [name for name in present if name not in order]
        order = [name if name in present else new.pop(0) if new else None for name in order] + new
    return order + [name for name in names if name not in order]
