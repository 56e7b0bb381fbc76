"""The tokens that a user's options choose, as SQL."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import condition, literal
from sensebase.schema.tables import SENTENCES, TOKENS
from sensebase.schema.views import occurrences_of
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session
from sensebase.store.sql.vocabulary import COUNT_WORDS, matching_words, spelt_as, word_counts

_SENTENCE_COLUMNS = "|".join(sorted({*SENTENCES.names} - {*TOKENS.names}))
# Whether some SQL may need a column of `sentences`. A wrong guess of yes costs only a join.
_OF_SENTENCES = re.compile(rf"^\*|\b(columns|occurrences|{_SENTENCE_COLUMNS})\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Selection:
    """Which tokens a call is about.

    Attributes:
        where: a user's condition over the columns of `occurrences`.
        labels: a label set that stands in for the gold senses, in `where` too. A labelled token
            counts as a target.
        tokens: which of the selected tokens an analysis takes, such as "targets". Its default
            depends on what is selected, so the analysis applies it and `sql` does not.
        pos: a token without a POS matches any.
    """

    corpus: str | None = None
    where: str | None = None
    labels: str | None = None
    tokens: str | None = None
    lemma: str | None = None
    pos: str | None = None

    def sql(self, state: State) -> str:
        """A query with the columns of `occurrences`, to be put in parentheses and narrowed."""
        if self.lemma is None:
            return self._narrowed(state, "occurrences")
        typed = literal(" ".join(self.lemma.split()))
        matches = f"spelling_key(coalesce(lemma, form)) = spelling_key({typed})"
        return self._narrowed(state, "occurrences", matches)

    def pruned_sql(
        self,
        session: Session,
        space: Space | None = None,
        *,
        words: pa.Table | None = None,
        using: str = "*",
    ) -> str:
        """As `sql`, in a form that reads little of a large store.

        Args:
            space: keeps only the tokens that have a vector there, and reads no others.
            words: rows of `lemma` and `form`, which take the place of the selection's lemma.
            using: the SQL that will be run over it. The columns of `sentences` are left out
                unless that or `where` may need one.
        """
        is_batch = words is not None and space is not None
        if words is None and self.lemma is not None:
            words, _ = matching_words(session, [self.lemma])
        rows, conditions = "tokens", [] if words is None else [spelt_as(words)]
        if space is not None:
            rows = "embeddings"
            conditions += [f"model = {literal(space.stored.model)}", f"layer = {space.layer}"]
        if conditions:
            columns = "*" if space is None else "* EXCLUDE (model, layer, vector)"
            rows = f"(SELECT {columns} FROM {rows} WHERE {' AND '.join(conditions)})"
        if _OF_SENTENCES.search(f"{using} {self.where}"):
            # DuckDB takes a batch of words for a fifth of the store, and would hold every sentence
            # in memory to join it. It expects few rows from a list.
            ids = f"SELECT unnest(list(sentence_id)) FROM {rows}"
            held = f"(FROM sentences WHERE sentence_id IN ({ids}))" if is_batch else "sentences"
            rows = f"({occurrences_of(rows, held)})"
        return self._narrowed(session.state, rows)

    def word_counts(self, session: Session) -> pa.Table:
        """As `vocabulary.word_counts`, for the selected tokens."""
        if self.where is not None or self.labels is not None:
            rows = self.pruned_sql(session, using="")
            return session.query(COUNT_WORDS.format(f"({rows})"), is_recorded=False)
        lemma = self.lemma
        counts = word_counts(session) if lemma is None else matching_words(session, [lemma])[0]
        return session.query(self._narrowed(session.state, "counts"), {"counts": counts})

    def _narrowed(self, state: State, rows: str, *required: str) -> str:
        if self.labels is not None:
            rows = (
                "(SELECT o.* REPLACE (label AS sense, if(label IS NULL, [], [label]) AS senses,"
                " is_target OR label IS NOT NULL AS is_target)"
                f" FROM {rows} o LEFT JOIN labels l ON l.token_id = o.token_id"
                f" AND label_set = {literal(state.label_set(self.labels))})"
            )
        conditions = list(required)
        if self.corpus is not None:
            conditions.append(f"corpus = {literal(state.corpus(self.corpus))}")
        if self.where is not None:
            conditions.append(condition(self.where))
        if self.pos is not None:
            tag = literal(self.pos.upper())
            conditions.append(f"(pos IS NULL OR sense_pos(pos) = sense_pos({tag}))")
        if self.where is not None and rows != "occurrences":
            rows += " AS occurrences"
        narrowing = " WHERE " + " AND ".join(conditions) if conditions else ""
        return f"SELECT * FROM {rows}{narrowing}"


@dataclass(frozen=True, eq=False)
class Sample:
    """Tokens chosen to be embedded.

    Attributes:
        tokens: their `token_id`, which ascends, `sentence_id` and `corpus`.
        description: of how they were chosen. The log tells unfinished requests apart by it.
    """

    tokens: pa.Table
    description: str
    notes: list[str]


def occurrences_at(session: Session, token_ids: Ids) -> pa.Table:
    """The rows of `occurrences` for some tokens, to give a query in place of that view.

    Left to itself, DuckDB joins all the text to its sentences before it looks for the tokens.
    """
    ids = np.unique(token_ids)

    def read() -> pa.Table:
        wanted = {"wanted": pa.table({"token_id": ids})}
        tokens = session.query("FROM tokens SEMI JOIN wanted USING (token_id)", wanted)
        return session.query(occurrences_of("wanted"), {"wanted": tokens})

    # An analysis of one word asks about its uses several times.
    return session.keep("occurrences", ids.tobytes(), read)


def typed_lemma(word: str) -> str:
    """SQL for a word that a user typed, spelt as lemmas are matched."""
    return f"lemma_key({literal(' '.join(word.split()))})"
