"""Gold senses that the inventory lacks. They would otherwise just count as wrong answers."""

import re

from sensebase.messages import abridged, warn
from sensebase.schema.quoting import literal
from sensebase.schema.views import LEMMA
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# A key with a head word is an adjective satellite's. WordNet writes it with 5, some tools with 3.
_SATELLITE_AS_HEAD = re.compile(r".+%3:\d+:\d+:[^:]+:\d+")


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
                FROM ({side.sql(session.state)}) WHERE sense IS NOT NULL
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
