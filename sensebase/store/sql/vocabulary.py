"""How often each word occurs, kept so that a question about one word need not read all the text."""

from collections.abc import Iterable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from sensebase.schema.quoting import literal_list
from sensebase.store.log.entries import DataFile
from sensebase.store.sql.session import Session

# `key` is the spelling under which a typed word is matched.
COUNT_WORDS = """
SELECT *, spelling_key(coalesce(lemma, form)) AS key FROM (
    SELECT corpus, language, form, lemma, pos, is_target, count(*) AS n FROM {} GROUP BY ALL
)
"""
# Fewer tokens than this are counted in a tenth of a second, which is not worth a file.
SAVED_FROM_TOKENS = 1_000_000


def word_counts(session: Session) -> pa.Table:
    """The columns of `COUNT_WORDS`, for the whole store."""
    files = session.state.table_files("tokens")
    count = partial(session.query, COUNT_WORDS.format("tokens"), is_recorded=False)
    if sum(file.rows for file in files) < SAVED_FROM_TOKENS:
        return session.keep("word_counts", None, count)
    return session.derived.table(
        "word_counts", files, count, settings=[COUNT_WORDS], keeps_others=False
    )


def update_word_counts(session: Session, added: Iterable[DataFile]) -> None:
    """Count after a large ingest, beside which it costs little, so that no question has to wait."""
    new = sum(file.rows for file in added if file.partition.table == "tokens")
    stored = sum(file.rows for file in session.state.table_files("tokens"))
    if stored >= SAVED_FROM_TOKENS and new >= stored / 20:
        word_counts(session)


def matching_words(session: Session, typed: Iterable[str]) -> tuple[pa.Table, list[str]]:
    """The rows of `word_counts` for lemmas as a user typed them, and those that have none."""
    words = [" ".join(word.split()) for word in typed]
    listed = f"SELECT spelling_key(unnest({literal_list(words)}::VARCHAR[]))"
    keys, counts = session.query(listed, is_recorded=False)[0], word_counts(session)
    rows = counts.filter(pc.is_in(counts["key"], keys))
    stored = set(rows["key"].to_pylist())
    return rows, [w for w, key in zip(words, keys.to_pylist(), strict=True) if key not in stored]


def spelt_as(words: pa.Table) -> str:
    """A condition for the tokens with the `lemma`, or lacking one the `form`, of these rows.

    It compares the bare columns, because a function around one stops DuckDB from skipping row
    groups by their statistics.
    """
    lemmas = sorted(words["lemma"].drop_null().unique().to_pylist())
    forms = sorted(words["form"].filter(words["lemma"].is_null()).unique().to_pylist())
    conditions = [f"lemma IN {literal_list(lemmas)}"] if lemmas else []
    conditions += [f"lemma IS NULL AND form IN {literal_list(forms)}"] if forms else []
    return f"({' OR '.join(conditions) or 'false'})"
