"""The two sides of a `wsd` run: which tokens are learnt from, and which are answered."""

from __future__ import annotations

import logging
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.analysis.disambiguation.lexicon import Word
from sensebase.analysis.rows import training_corpus
from sensebase.schema.arrays import Ids
from sensebase.schema.errors import QueryError
from sensebase.schema.quoting import literal_list
from sensebase.store.selection import Selection
from sensebase.store.session import Session

logger = logging.getLogger(__name__)

# Unrelated corpora share a few very short sentences ("Fine."), and that is no cause for alarm.
_STOCK_PHRASE, _CHANCE_SHARE = 20, 0.01

_COLUMNS = (
    "token_id, sentence_id, instance_id, dataset, form, lemma_key(coalesce(lemma, form)) AS lemma,"
    " sense_pos(pos) AS pos, senses"
)


@dataclass(frozen=True)
class Sides:
    """`train` is None when no corpus has senses."""

    train: Selection | None
    test: Selection

    @property
    def corpora(self) -> list[str | None]:
        return [side.corpus for side in (self.train, self.test) if side]


def choose_sides(
    session: Session,
    *,
    train: str | None,
    test: str,
    where: str | None,
    train_where: str | None,
    labels: str | None,
) -> Sides:
    """A label set stands in for gold in each corpus that it labels. The other keeps its gold."""
    state, labelled = session.state, set()
    state.corpus(test)
    if labels is not None:
        state.label_set(labels)
        files = state.table_files("labels")
        labelled = {file.partition.corpus for file in files if file.partition.name == labels}
    corpus = training_corpus(session, train, labels)
    if labels is not None and not labelled & {corpus, test}:
        raise QueryError(f"The label set {labels!r} labels no token of {corpus} or {test}.")
    if train is None and corpus == test:
        # Learning from the test corpus is never a guess that we make.
        corpus = None
    if corpus is None and train_where is not None:
        raise QueryError("--train-where narrows a training corpus. Name one with --train.")
    return Sides(
        Selection(corpus, train_where, labels if corpus in labelled else None) if corpus else None,
        Selection(test, where, labels if test in labelled else None),
    )


def read_instances(session: Session, test: Selection, *, every_token: bool) -> pa.Table:
    """The selection's targets, or all its tokens if it has none. They need not have vectors."""
    rows = f"SELECT {_COLUMNS} FROM ({test.sql(session.state)})"
    for narrowed in [""] if every_token else [" WHERE is_target", ""]:
        if len(table := session.query(f"{rows}{narrowed} ORDER BY token_id")):
            return table
    raise QueryError(f"No token of {test.corpus} meets {test.where or 'the selection'}.")


def rows_by_word(words: list[Word]) -> dict[Word, Ids]:
    rows = defaultdict(list)
    for row, word in enumerate(words):
        rows[word].append(row)
    return {word: np.array(own, np.int64) for word, own in rows.items()}


def warn_of_overlap(session: Session, sides: Sides, instances: int) -> None:
    """Look for gold test tokens whose lemma is tagged in the same text on the training side.

    Case, spacing and punctuation are ignored, since editions of a corpus differ in them.
    """
    if sides.train is None:
        return
    train, test = (
        f"(SELECT sentence_id, lemma_key(lemma) AS lemma FROM ({side.sql(session.state)})"
        " WHERE sense IS NOT NULL) JOIN letters USING (sentence_id)"
        for side in (sides.train, sides.test)
    )
    (found,) = session.query(f"""
        WITH letters AS (
            SELECT sentence_id, text, regexp_replace(
                lemma_key(text || coalesce(text_pair, '')), '[\\pP\\pS\\s]+', '', 'g') AS letters
            FROM sentences WHERE corpus IN {literal_list(sides.corpora)}
        )
        SELECT count(*) AS n, arg_max(text, length(letters)) AS text, max(length(letters)) AS size
        FROM (FROM {test}) SEMI JOIN (FROM {train}) USING (lemma, letters)
    """).to_pylist()
    if found["n"] and (found["size"] > _STOCK_PHRASE or found["n"] >= _CHANCE_SHARE * instances):
        logger.warning(
            "Training and test text overlap, which flatters the scores: %s of the test instances "
            "are in a sentence that is also learnt from, such as %r. To keep them apart, use "
            "--where and --train-where.",
            *(f"{found['n']:,}", found["text"][:60]),
        )
