"""The SQL views and macros that are built on the stored tables.

Functions whose names start with `_` are Python, registered by the session. Views in the schema
`internal` are not part of the interface.
"""

from sensebase.schema.spelling import lemma_key_sql, spelling_key_sql
from sensebase.schema.tables import SENTENCES, TOKENS

_SENTENCE_COLUMNS = ", ".join(f"s.{name}" for name in SENTENCES.names if name not in TOKENS.names)

# How every analysis spells a token's lemma. A token without one stands for its own form.
LEMMA = "lemma_key(coalesce(lemma, form))"


def occurrences_of(tokens: str, sentences: str = "sentences") -> str:
    """A query for these rows of `tokens`, each with the columns of its sentence."""
    return f"SELECT t.*, {_SENTENCE_COLUMNS} FROM {tokens} t JOIN {sentences} s USING (sentence_id)"


def sense_uses(embeddings: str) -> str:
    """A query for each sense among these rows of `embeddings`, with the `token_ids` of its uses.

    Spellings that match are one lemma, shown as the last in order: `bank` rather than `Bank`.
    """
    return f"""
        SELECT corpus, max(max(lemma)) OVER (PARTITION BY corpus, key, pos, model, layer) AS lemma,
               pos, sense, count(*) AS n, model, layer, list(token_id) AS token_ids
        FROM (
            SELECT token_id, corpus, lemma, {LEMMA} AS key, sense_pos(pos) AS pos,
                   unnest(senses) AS sense, model, layer
            FROM {embeddings} WHERE sense IS NOT NULL
        ) GROUP BY corpus, key, pos, sense, model, layer
    """


DEFINITIONS = f"""
-- The POS under which senses are matched.
CREATE MACRO sense_pos(tag) AS
    CASE tag WHEN 'AUX' THEN 'VERB' WHEN 'PROPN' THEN 'NOUN' ELSE tag END;

-- The spelling under which lemmas and forms are matched.
CREATE MACRO lemma_key(word) AS {lemma_key_sql("word")};

-- A typed word is matched more loosely: ё is е, and Persian letters are Arabic ones.
CREATE MACRO spelling_key(word) AS {spelling_key_sql("word")};

-- A zero vector has no direction. Its NaN would sort above every real score.
CREATE MACRO cosine(a, b) AS
    nullif(list_cosine_similarity(a::FLOAT[], b::FLOAT[]), 'NaN'::FLOAT);

CREATE MACRO embed(marked, model := NULL, layer := NULL, pool := NULL) AS
    _embed(marked, model, layer::VARCHAR, pool);

-- The query is a vector or a token's id, and its type says which.
CREATE MACRO _is_id(given) AS regexp_matches(typeof(given), 'INT(EGER)?$');

CREATE MACRO neighbors(
    vector, k, model := NULL, layer := NULL, condition := NULL, exact := false, transform := NULL,
    pool := NULL, exclude := NULL
) AS TABLE SELECT unnest(
    _neighbors(
        if(_is_id(vector), NULL, vector::FLOAT[]), if(_is_id(vector), vector::BIGINT, NULL),
        model, layer::VARCHAR, k, condition, pool, trim(exclude::VARCHAR, '[]'), exact, transform
    ),
    recursive := true
);

CREATE MACRO nearest_senses(vector, k, model := NULL, layer := NULL, condition := NULL) AS TABLE
    SELECT unnest(
        _nearest_senses(vector::FLOAT[], model, layer::VARCHAR, k, condition),
        recursive := true
    );

CREATE VIEW occurrences AS {occurrences_of("tokens")};

CREATE VIEW labels AS
    SELECT * FROM (
        SELECT token_id, label_set, label, score FROM internal.label_history
        QUALIFY row_number() OVER (PARTITION BY token_id, label_set ORDER BY revision DESC) = 1
    ) WHERE label IS NOT NULL;

CREATE VIEW sense_vectors AS
    SELECT * EXCLUDE token_ids, _sense_vector(token_ids, model, layer) AS vector
    FROM ({sense_uses("embeddings")});

CREATE MACRO _kwic_line(line, start, stop, width) AS
    if(start > width, '…' || right(line[:start], width), line[:start])
    || '[' || line[start + 1:stop] || ']'
    || if(length(line) - stop > width, left(line[stop + 1:], width) || '…', line[stop + 1:]);

-- A macro's argument is pasted into its body, so these names must be nobody else's.
CREATE VIEW internal.kwic AS
    SELECT token_id AS _kwic_id, if(segment = 0, text, text_pair) AS _kwic_text,
           char_start AS _kwic_start, char_end AS _kwic_end
    FROM occurrences;

-- With a plain `WHERE _kwic_id = id`, DuckDB builds the line of every token before it looks.
CREATE MACRO kwic(id, width := NULL) AS (
    SELECT _kwic_line(_kwic_text, _kwic_start, _kwic_end, width)
    FROM internal.kwic JOIN unnest([id]) AS _kwic(_kwic_wanted) ON _kwic_id = _kwic_wanted
);
"""
