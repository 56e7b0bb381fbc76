"""The papers' four analyses spelt out with SQL's formulas, for a user to read and to vary.

Each query gives its command's main figures, and is listed with the queries that the command ran.
"""

from collections.abc import Collection, Sequence

from sensebase.analysis.uses import Uses
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session

_WORD = f"{LEMMA} AS lemma, sense_pos(pos) AS pos"
_IN_SPACE = "model := model, layer := layer"


def show(session: Session, spaces: Sequence[Space], query: str) -> None:
    """List it with the session's queries. A mix of layers has no rows for such a query to read."""
    if all(space == space.stored for space in spaces):
        session.queries += (query,)


def _spaces(spaces: Sequence[Space]) -> str:
    rows = ", ".join(f"({literal(space.model)}, {space.layer})" for space in spaces)
    return f"(VALUES {rows}) spaces(model, layer)"


def geometry(uses: Uses, spaces: Sequence[Space], *, by_word: bool) -> str:
    word, cosine = ("lemma, pos, ", "self_sim") if by_word else ("", "anisotropy")
    return f"""\
WITH uses AS ({uses.sql(f"token_id, {_WORD}")})
SELECT model, layer, {word}len(ids) AS n,
       mev(ids, {_IN_SPACE}) AS mev,
       mean_cosine(ids, {_IN_SPACE}) AS {cosine}
FROM (SELECT {word}list(token_id) AS ids FROM uses GROUP BY ALL), {_spaces(spaces)}"""


def kmeans(
    uses: Uses, spaces: Sequence[Space], k: int | None, seeds: range, least: int, most: int | None
) -> str:
    size = f"count(*) BETWEEN {least} AND {most}" if most else f"count(*) >= {least}"
    wanted = size if k else f"{size} AND k > 1"
    return f"""\
WITH uses AS (
    SELECT token_id, sense, lemma,
           if(bool_or(pos IS NULL) OVER (PARTITION BY lemma), NULL, pos) AS pos
    FROM ({uses.sql(f"token_id, sense, {_WORD}")}) WHERE sense IS NOT NULL
), words AS (
    SELECT lemma, {k or "count(DISTINCT sense)"} AS k,
           list(token_id ORDER BY token_id) AS ids, list(sense ORDER BY token_id) AS senses
    FROM uses GROUP BY lemma, pos HAVING {wanted}
), scores AS (
    SELECT model, layer,
           agreement(senses, kmeans(ids, k, seed := seed, lemma := lemma, {_IN_SPACE})) AS score
    FROM words, {_spaces(spaces)}, range({seeds.start}, {seeds.stop}) seeds(seed)
)
SELECT model, layer, avg(score.accuracy) AS accuracy, avg(score.ari) AS ari
FROM scores GROUP BY ALL"""


def nearest_sense(train: str, test: str, spaces: Sequence[Space]) -> str:
    """`train` and `test` are queries for tokens. Those of `test` have a POS."""
    return f"""\
WITH test AS (SELECT token_id, senses, {_WORD} FROM ({test}) WHERE sense IS NOT NULL),
train AS (SELECT token_id, unnest(senses) AS sense, {_WORD} FROM ({train})),
means AS MATERIALIZED (
    SELECT model, layer, lemma, pos, sense, centroid(list(token_id), {_IN_SPACE}) AS mean
    FROM train SEMI JOIN test USING (lemma, pos), {_spaces(spaces)}
    GROUP BY model, layer, lemma, pos, sense
), questions AS MATERIALIZED (
    SELECT *, centroid([token_id], {_IN_SPACE}) AS vector FROM test, {_spaces(spaces)}
), answers AS (
    SELECT model, layer, arg_max(sense, cosine(vector, mean)) IN any_value(senses) AS correct
    FROM questions LEFT JOIN means USING (model, layer, lemma, pos) GROUP BY model, layer, token_id
)
SELECT model, layer, count(*) AS n, count(correct) AS answered,
       200 * count_if(correct) / (n + answered) AS f1
FROM answers GROUP BY model, layer"""


def similarity(
    sentences: str,
    languages: Collection[str],
    pairs: Sequence[tuple[str, str]],
    metric: str,
    spaces: Sequence[Space],
) -> str:
    """`sentences` is a query. Only the rows that all the `languages` have are compared."""
    pool = literal(spaces[0].pooling)
    embedded = "".join(
        "\n    AND sentence_id IN (SELECT sentence_id FROM sentence_embeddings"
        f" WHERE model = {literal(space.model)} AND layer = {space.layer} AND pooling = {pool})"
        for space in spaces
    )
    wanted = ", ".join(f"({literal(a)}, {literal(b)})" for a, b in pairs)
    return f"""\
WITH aligned AS (
    FROM ({sentences})
    WHERE parallel_id IS NOT NULL AND language IN {literal_list(languages)}{embedded}
    QUALIFY count(*) OVER (PARTITION BY corpus, parallel_id) = {len(languages)}
), sides AS (
    SELECT language, list(sentence_id ORDER BY corpus, parallel_id) AS ids
    FROM aligned GROUP BY language
)
SELECT model, layer, a.language AS a, b.language AS b,
       {metric.replace("-", "_")}(a.ids, b.ids, {_IN_SPACE}, pool := {pool}) AS score
FROM sides a, sides b, {_spaces(spaces)} WHERE (a.language, b.language) IN ({wanted})"""
