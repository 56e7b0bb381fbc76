"""What a store shows of how running text is read.

A linear probe tells a word's class from its vector, and counts say how a corpus read each form.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.glosses import example_passage
from sensebase.analysis.wsd.lemmas import PLACEHOLDERS
from sensebase.analysis.wsd.lexicon import Training
from sensebase.schema.arrays import Floats, Ids, Matrix
from sensebase.schema.quoting import literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.files.gloss_vectors import gloss_vectors
from sensebase.store.files.parquet import vector_column, vector_matrix

CONTENT = ("NOUN", "VERB", "ADJ", "ADV")
# The last two are left without a sense: names, and function words and auxiliaries.
CLASSES = (*CONTENT, "name", "other")
# In the counts, the words of a multiword that stood together and were tagged one by one.
APART = "apart"

# Where under a third of the tokens have a sense, a word without one may just have been passed over.
_LEAST_SHARE = 1 / 3
LEAST_WORDS = 1000
_PROBE_WORDS, _PROBE_USES = 60_000, 10_000
_EXAMPLES_A_CLASS, _LEAST_EXAMPLES = 120, 200
_PROBE_RIDGE = 200
_LONGEST_COUNTED = 4
_PLACES = ("noun.location", "noun.object")
_NO_WORDS = np.empty((0, 0), np.float32), np.empty(0, np.int64)


# (form, lemma, POS) → uses, spelt as by `lemma_key`. A word that was given no sense has the lemma
# "" and its class, and a multiword that was not one has `APART`.
Counts = Mapping[tuple[str, str, str | None], int]


class Probe(NamedTuple):
    """From a word's vector to the logits of `CLASSES`."""

    weights: Matrix
    offsets: Floats


def read_counts(training: Training) -> Counts:
    """Empty unless the training corpus has running text in which most content words are tagged."""

    def read() -> Counts:
        table = training.derived("readings", lambda: _counts(training), spaces=())
        counts = {row[:3]: row[3] for row in zip(*table.to_pydict().values(), strict=True)}
        return counts if sum(counts.values()) >= LEAST_WORDS else {}

    return training.session.keep("counts", training.selection, read) if _is_large(training) else {}


def read_probe(training: Training) -> Probe | None:
    """Fitted on the best that the store has: whole sentences, tagged uses, or listed examples."""

    def fit() -> pa.Table:
        for source in (_whole_sentences, _tagged_uses, _listed_examples):
            vectors, classes = source(training)
            if len(classes) >= _LEAST_EXAMPLES and {0, 1} <= set(classes.tolist()):
                return _fitted_probe(vectors, classes)
        return pa.table({"offset": pa.array([], pa.float64())})

    def read() -> Probe | None:
        table = training.derived("classes", fit, training.spaces)
        return Probe(vector_matrix(table["vector"]), table["offset"].to_numpy()) if table else None

    return training.session.keep("probe", (training.selection, tuple(training.spaces)), read)


def _is_large(training: Training) -> bool:
    side, corpora = training.selection, training.session.state.corpora
    if side is None or side.corpus is None:
        return False
    return bool(side.labels) or sum(s.tagged for s in corpora[side.corpus]) >= LEAST_WORDS / 3


def _classified(training: Training) -> str:
    """SQL for the tokens of the training sentences that are tagged throughout, with a `class`."""
    state, side = training.session.state, training.selection
    assert side is not None
    return f"""
        WITH corpus AS MATERIALIZED (
            SELECT token_id, sentence_id, position, form, lemma_key(form) AS key, {LEMMA} AS lemma,
                   pos, sense, source, document
            FROM ({replace(side, where=None).sql(state)})
            WHERE sentence_id IN (SELECT sentence_id FROM ({side.sql(state)}))
            QUALIFY avg((sense IS NOT NULL)::INT) OVER (PARTITION BY source, document)
                >= {_LEAST_SHARE}
        )
        SELECT token_id, sentence_id, key AS form, lemma, CASE
            WHEN pos = 'PROPN' THEN 'name'
            WHEN sense IS NULL THEN 'other'
            WHEN form[1] = lower(form[1]) THEN sense_pos(pos)
            WHEN lemma IN {literal_list(PLACEHOLDERS)} AND key NOT IN (lemma, lemma || 's')
                THEN 'name'
            -- WordNet lists many places, and SemCor tags those as it does common nouns.
            WHEN sense IN (SELECT sense FROM senses WHERE category IN {literal_list(_PLACES)})
                AND (position > 0 OR lower(form) NOT IN (SELECT form FROM corpus)) THEN 'name'
            ELSE sense_pos(pos) END AS class
        FROM corpus
    """


def classified_tokens(training: Training) -> pa.Table:
    return training.session.query(f"{_classified(training)} ORDER BY token_id")


def _whole_sentences(training: Training) -> tuple[Matrix, Ids]:
    """The vectors and classes of sentences that are embedded throughout, in a fixed shuffle."""
    if not _is_large(training):
        return _NO_WORDS
    tokens = classified_tokens(training)
    ids, sentences = tokens["token_id"].to_numpy(), tokens["sentence_id"].to_numpy()
    classes = _class_numbers(tokens["class"].to_pylist())
    embedded = has_vectors(training.session, ids, training.spaces)
    # With vectors only for its targets, a sentence would teach that every word has a sense.
    rows = np.flatnonzero(~np.isin(sentences, sentences[~embedded]) & (classes >= 0))
    places = np.unique(sentences[rows], return_inverse=True)[1]
    shuffled = np.random.default_rng(0).permutation(len(rows))[places]
    rows = rows[np.argsort(shuffled, kind="stable")[:_PROBE_WORDS]]
    if len(rows) < LEAST_WORDS or CLASSES.index("other") not in classes[rows]:
        return _NO_WORDS
    return training.vectors(ids[rows]), classes[rows]


def _tagged_uses(training: Training) -> tuple[Matrix, Ids]:
    """Only if they are many, since a few lemmas would teach those lemmas and not their POS."""
    uses = training.all_uses
    if len(uses["lemma"].unique()) < _LEAST_EXAMPLES:
        return _NO_WORDS
    classes = _class_numbers(uses["pos"].to_pylist())
    rows = np.random.default_rng(0).permutation(np.flatnonzero(classes >= 0))[:_PROBE_USES]
    return training.vectors(uses["token_id"].to_numpy()[rows]), classes[rows]


def _listed_examples(training: Training) -> tuple[Matrix, Ids]:
    """The headwords in a fixed sample of the inventories' examples."""
    session, spaces, model = training.session, training.spaces, training.spaces[0].model
    rows = session.rows(f"""
        SELECT examples[1], lemma, sense_pos(pos) AS class FROM senses
        WHERE len(examples) > 0 AND class IN {literal_list(CONTENT)} AND NOT contains(lemma, '_')
        QUALIFY row_number() OVER (PARTITION BY class ORDER BY sha256(sense), inventory, lemma)
            <= {_EXAMPLES_A_CLASS} ORDER BY ALL
    """)
    marked = [(p, pos) for text, lemma, pos in rows if (p := example_passage(text, lemma, {}))]
    if len(marked) < _LEAST_EXAMPLES or session.state.encoder(model).source is None:
        return _NO_WORDS
    passages, classes = zip(*marked, strict=True)
    headwords, _ = gloss_vectors(session, model, [space.layer for space in spaces], passages)
    return headwords, _class_numbers(classes)


def _class_numbers(names: Sequence[str | None]) -> Ids:
    return np.array([CLASSES.index(name) if name in CLASSES else -1 for name in names], np.int64)


def _fitted_probe(vectors: Matrix, classes: Ids) -> pa.Table:
    """Logistic regression, as a row for each of `CLASSES`."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = vectors.mean(axis=0, dtype=np.float64), vectors.std(axis=0)
    spread[spread == 0] = 1
    vectors -= mean.astype(np.float32)
    vectors /= spread
    ridge = min(_PROBE_RIDGE, len(classes) / 10)
    fitted = LogisticRegression(C=1 / ridge, tol=1e-3, max_iter=300).fit(vectors, classes)
    # A class that the corpus lacks is all but impossible.
    weights, offsets = np.zeros((len(CLASSES), len(mean))), np.full(len(CLASSES), -20.0)
    # Of two classes, only the second has a row, which is its log-odds against the first.
    offsets[fitted.classes_], scored = 0, fitted.classes_[-len(fitted.coef_) :]
    weights[scored] = fitted.coef_ / spread
    offsets[scored] = fitted.intercept_ - weights[scored] @ mean
    return pa.table({"offset": offsets, "vector": vector_column(weights.astype(np.float32))})


def _counts(training: Training) -> pa.Table:
    def run(length: int, *, stem: int | None) -> str:
        """SQL for so many words from each token on, one of which may be given by its lemma."""
        words = (f"lead({'lemma' if n == stem else 'form'}, {n}) OVER w" for n in range(length))
        return " || '_' || ".join(words)

    runs = (
        run(length, stem=stem)
        for length in range(2, _LONGEST_COUNTED + 1)
        for stem in (None, 0, length - 1)
    )
    return training.session.query(f"""
        WITH words AS MATERIALIZED ({_classified(training)}), runs AS (
            SELECT unnest(list_distinct(spelt)) AS form FROM (
                SELECT [{", ".join(runs)}] AS spelt FROM words
                WINDOW w AS (PARTITION BY sentence_id ORDER BY token_id))
        )
        SELECT form, if(class IN ('name', 'other'), '', lemma) AS lemma, class AS pos, count(*) AS n
        FROM words GROUP BY ALL
        UNION ALL SELECT form, '', '{APART}', count(*) FROM runs
        WHERE form IN (SELECT replace(lemma_key(lemma), '-', '_') FROM senses) GROUP BY form
    """)
