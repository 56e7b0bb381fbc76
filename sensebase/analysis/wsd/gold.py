"""Faults in the gold senses that would silently raise or lower a score."""

import re

from sensebase.messages import abridged, option, warn
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# A key with a head word is an adjective satellite's. WordNet writes it with 5, some tools with 3.
_SATELLITE_AS_HEAD = re.compile(r".+%3:\d+:\d+:[^:]+:\d+")
# Unrelated corpora share a few very short sentences ("Fine."), and that is no cause for alarm.
_STOCK_PHRASE, _CHANCE_SHARE = 20, 0.01


def warn_of_unknown_senses(
    session: Session, side: Selection, inventory: str | None, *, is_used: bool
) -> None:
    """Compares with the named inventory, or with all of them.

    One that `is_used` for no answer may have nothing to do with the corpus. It counts only if it
    has some of the corpus's senses, or both have WordNet keys.
    """
    if not session.state.names("senses"):
        return
    chosen = "true" if inventory is None else f"inventory = {literal(inventory)}"
    (coverage,) = session.query(f"""
        WITH listed AS (SELECT sense, lemma_key(lemma) AS lemma FROM senses WHERE {chosen}),
        gold AS (
            SELECT sense, lemma, count(*) AS uses FROM (
                SELECT unnest(senses) AS sense, {LEMMA} AS lemma
                FROM ({side.pruned_sql(session, using="")}) WHERE sense IS NOT NULL
            ) GROUP BY ALL
        ), checked AS (
            -- A dictionary may number each lemma's senses from 1.
            SELECT *, sense IN (SELECT sense FROM listed) AND (
                contains(sense, '%') OR lemma NOT IN (SELECT lemma FROM listed)
                OR EXISTS (FROM listed l WHERE l.sense = gold.sense AND l.lemma = gold.lemma)
            ) AS is_listed FROM gold
        )
        SELECT count(*) AS senses, sum(uses) FILTER (NOT is_listed)::BIGINT AS uses,
               list(sense ORDER BY uses DESC, sense) FILTER (NOT is_listed) AS unknown,
               bool_or(is_listed) OR (
                   bool_or(contains(sense, '%')) AND EXISTS (FROM listed WHERE contains(sense, '%'))
               ) AS is_related
        FROM checked
    """).to_pylist()
    unknown = coverage["unknown"]
    if not unknown or not (is_used or coverage["is_related"]):
        return
    satellite = next(filter(_SATELLITE_AS_HEAD.fullmatch, unknown), None)
    hint = f" WordNet writes {satellite} with %5, as an adjective satellite." if satellite else ""
    warn(
        f"The inventory lacks {len(unknown):,} of the {coverage['senses']:,} gold keys of "
        f"{side.corpus}, which have {coverage['uses']:,} uses: {abridged(unknown, 5)}. An answer "
        "is right only if it is spelt like the gold key, so check that they are of one "
        f"version.{hint}"
    )


def warn_of_overlap(session: Session, train: Selection, test: Selection, instances: int) -> None:
    """Look for gold test tokens whose lemma is tagged in the same text on the training side.

    Case, spacing and punctuation are ignored, since editions of a corpus differ in them.
    """
    learnt, tested = (
        f"(SELECT sentence_id, lemma FROM ({side.pruned_sql(session, using='')})"
        " WHERE sense IS NOT NULL) JOIN repeated USING (sentence_id)"
        for side in (train, test)
    )
    (overlap,) = session.query(rf"""
        WITH spelt AS NOT MATERIALIZED (
            SELECT sentence_id, corpus, text, regexp_replace(
                lemma_key(concat(text, text_pair)), '[\pP\pS\s]+', '', 'g') AS letters
            FROM sentences WHERE corpus IN {literal_list([train.corpus, test.corpus])}
        ), repeated AS MATERIALIZED (
            FROM spelt SEMI JOIN (FROM spelt WHERE corpus = {literal(test.corpus)}) USING (letters)
        )
        SELECT count(*) AS n, arg_max(text, length(letters)) AS text, max(length(letters)) AS size
        FROM (SELECT text, letters, lemma_key(lemma) AS key FROM {tested})
        SEMI JOIN (SELECT letters, lemma_key(lemma) AS key FROM {learnt}) USING (key, letters)
    """).to_pylist()
    count = overlap["n"]
    if count and (overlap["size"] > _STOCK_PHRASE or count >= _CHANCE_SHARE * instances):
        warn(
            f"Training and test text overlap, which flatters the scores: {count:,} of the test "
            f"instances are in a sentence that is also learnt from, such as "
            f"{overlap['text'][:60]!r}. To keep them apart, use {option('where')} and "
            f"{option('train_where')}."
        )
