"""What sets a group of a word's uses apart: the words near them, and the words used like them."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from sensebase.analysis.lexicography.function_words import IS_FUNCTION_WORD
from sensebase.schema.arrays import Ids, add_rows, unit_rows
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.files.parquet import read_ids
from sensebase.store.log.entries import Space
from sensebase.store.sql.search import Search
from sensebase.store.sql.selection import Selection, occurrences_at
from sensebase.store.sql.session import Session
from sensebase.store.sql.vocabulary import word_counts

WINDOW, NAMING_WORDS = 10, 5

# SemCor gives every name a placeholder such as `person` for its lemma.
_WORD = "if(pos = 'PROPN', form, coalesce(lemma, form))"
# A word that is this much of the text outside a group is a function word, in any language.
_COMMON_SHARE, _COMMON_COUNT = 0.004, 5

# logDice is Rychlý's (2008): 14 + log2(2 f(x, y) / (f(x) + f(y))). A repeated sentence counts once.
_COLLOCATES = f"""
WITH uses AS MATERIALIZED (
    SELECT part, sentence_id, segment, corpus, position AS place, {LEMMA} AS node,
           hash(text, text_pair) AS line
    FROM grouped JOIN occurrences USING (token_id)
), around AS MATERIALIZED (
    SELECT token_id, sentence_id, segment, position, {_WORD} AS spelt, lemma_key(spelt) AS word,
           {IS_FUNCTION_WORD} AS is_function_word
    FROM tokens SEMI JOIN occurrences USING (sentence_id)
), frequencies AS MATERIALIZED (
    SELECT lemma_key(spelt) AS word, sum(n) AS everywhere FROM (
        SELECT {_WORD} AS spelt, sum(n) AS n FROM counts SEMI JOIN uses USING (corpus) GROUP BY 1
    ) GROUP BY 1
), sizes AS (
    SELECT part, count(DISTINCT line) AS size, sum(size) OVER () - size AS other_size
    FROM uses GROUP BY part
), inside AS (
    SELECT part, word, count(*) AS in_group,
           sum(in_group) OVER (PARTITION BY part) AS group_length
    FROM (SELECT DISTINCT part, sentence_id FROM uses) JOIN around USING (sentence_id) GROUP BY 1, 2
), near AS (
    SELECT part, word, min(spelt) AS collocate, count(DISTINCT line) AS n,
           sum(n) OVER (PARTITION BY word) - n AS other_n
    FROM uses JOIN around USING (sentence_id, segment)
    WHERE abs(position - place) <= {{window}} AND word <> node AND NOT is_function_word
    GROUP BY part, word
)
SELECT part, collocate, n, 14 + log2(2 * n / (size + everywhere)) AS log_dice
FROM near JOIN sizes USING (part) JOIN frequencies USING (word) JOIN inside USING (part, word)
WHERE n >= 2 AND n * other_size >= 2 * other_n * size AND everywhere - in_group < greatest(
    {_COMMON_COUNT}, {_COMMON_SHARE} * ((SELECT sum(everywhere) FROM frequencies) - group_length)
)
QUALIFY row_number() OVER (PARTITION BY part ORDER BY log_dice DESC, n DESC, word) <= {{most}}
ORDER BY part, log_dice DESC, n DESC, word
"""


def collocates_of(session: Session, ids: Ids, groups: Ids, window: int, most: int) -> pa.Table:
    """Each group's (`part`) strongest collocates. A use in group -1 is not looked at.

    A collocate is at least twice as frequent beside its group as beside the word's other groups.
    `n` counts the different sentences in which it stands near a use of the group.
    """
    tables = {
        "grouped": pa.table({"token_id": ids, "part": groups}).filter(groups >= 0),
        "counts": word_counts(session),
        "occurrences": occurrences_at(session, ids[groups >= 0]),
    }
    query = _COLLOCATES.replace("{window}", str(window)).replace("{most}", str(most))
    return session.query(query, tables)


def collocate_words(
    session: Session, ids: Ids, groups: Ids, most: int = NAMING_WORDS
) -> list[list[str]]:
    """A list for each group, counted from 0."""
    words: list[list[str]] = [[] for _ in range(groups.max(initial=-1) + 1)]
    for row in collocates_of(session, ids, groups, WINDOW, most).to_pylist() if words else ():
        words[row["part"]].append(row["collocate"])
    return words


def in_brief(collocates: list[str], alike: list[str]) -> list[str]:
    """As "near skin, burn" and "like transplant"."""
    lists = {"near": collocates, "like": alike}
    return [f"{kind} {', '.join(words)}" for kind, words in lists.items() if words]


def is_code(name: str, lemma: str) -> bool:
    """Whether a sense's name tells a reader nothing, as 3, b, bank#2 and bank%1:14:00:: do."""
    words = {*re.findall(r"[^\W\d_]{3,}", name.lower())} - {*re.findall(r"[^\W_]+", lemma.lower())}
    return not words and re.search(r"\d|^[a-zA-Z]$", name) is not None


_HITS, _BACKGROUND = 100, 500
# How far a word must lie from the store's ordinary tokens towards the group's own uses.
_LEAST_LIKENESS = 0.45
# Among few words the nearest is mostly a chance one, and must be almost as near as those uses.
_FEW_WORDS, _LIKENESS_AMONG_FEW = 1000, 0.9


def words_alike(
    session: Session, space: Space, ids: Ids, groups: Ids, corpus: str | None
) -> list[list[str]]:
    """For each group, the other lemmas whose uses are nearest to its mean. There may be none."""
    vectors, count = session.vectors(space), int(groups.max(initial=-1)) + 1
    if not count:
        return []
    ids, groups = ids[groups >= 0], groups[groups >= 0]
    sums = np.zeros((count, vectors.dimension), np.float32)
    for rows, batch in vectors.scan(ids):
        add_rows(sums, groups[rows], unit_rows(batch))
    centres = unit_rows(sums)
    cohesion = np.linalg.norm(sums, axis=1) / np.bincount(groups).clip(1)
    stored = np.sort(read_ids(session.root, vectors.files[:1]))
    stored = stored[vectors.has(stored)]
    ordinary = unit_rows(vectors.take(stored[:: len(stored) // _BACKGROUND + 1])) @ centres.T
    usual = np.median(ordinary, axis=0)
    vocabulary = session.query(
        "SELECT count(DISTINCT coalesce(lemma, form)) FROM embeddings"
        f" WHERE model = {literal(space.stored.model)} AND layer = {space.layer}"
    )[0][0].as_py()
    likeness = _LIKENESS_AMONG_FEW if vocabulary < _FEW_WORDS else _LEAST_LIKENESS
    floors = usual + likeness * (cohesion - usual)

    nodes = session.query(
        f"SELECT DISTINCT {LEMMA} FROM uses ORDER BY 1", {"uses": occurrences_at(session, ids)}
    )[0].to_pylist()
    others = Selection(corpus, f"{LEMMA} NOT IN {literal_list(nodes)}")
    searched = np.flatnonzero(centres.any(axis=1))
    votes: list[Counter[str]] = [Counter() for _ in range(count)]
    if len(searched):
        nearest = Search(session, space, others).nearest(centres[searched], _HITS, exact=True)
        words = _content_words(session, space, np.unique(nearest.ids), nodes)
        hits = unit_rows(vectors.take(np.array(list(words), np.int64)))
        # A token counts only for the group that it is most like, or it would set none apart.
        for word, cosines in zip(words.values(), hits @ centres.T, strict=True):
            if cosines[group := cosines.argmax()] > floors[group]:
                votes[group][word] += cosines[group] - floors[group]
    return [[word for word, _ in group.most_common(NAMING_WORDS)] for group in votes]


def _content_words(session: Session, space: Space, ids: Ids, nodes: list[str]) -> dict[int, str]:
    """Less names, and the word itself where it is filed under another lemma."""
    rows = session.rows(
        f"SELECT token_id, {LEMMA} FROM ({Selection().pruned_sql(session, space, using='')})"
        " SEMI JOIN hits USING (token_id)"
        f" WHERE NOT {IS_FUNCTION_WORD} AND pos IS DISTINCT FROM 'PROPN'"
        f" AND lemma_key(form) NOT IN {literal_list(nodes)} ORDER BY token_id",
        {"hits": pa.table({"token_id": ids})},
    )
    return dict(rows)
