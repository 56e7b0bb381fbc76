"""The readings of stored tokens that have no POS, weighed as those of fresh text are."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress, groupby

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.lemmas import Morphology, TextWord, capitals, is_grammatical
from sensebase.analysis.wsd.lexicon import Loaded, Sense, Training
from sensebase.analysis.wsd.nearest import Scores
from sensebase.schema.arrays import Floats, Ids
from sensebase.schema.quoting import literal
from sensebase.store.sql.session import Session
from sensebase.tagging.readings import (
    LEAST_LIKELY,
    Cues,
    Reading,
    ReadingClassifier,
    readings_of,
)
from sensebase.tagging.tagger import Text, given_word, multiword_tags
from sensebase.tagging.usage import CLASSES

_WORDS_AT_ONCE, _SENTENCES_AT_ONCE = 50_000, 2000


class StoredReadings:
    """Attributes:
    left_alone: the ids of function words and names. A target is never among them.
    """

    def __init__(self, training: Training, morphology: Morphology) -> None:
        self._training, self._morphology = training, morphology
        self._likely: dict[int, tuple[Sequence[Reading], Floats]] = {}
        self.left_alone: list[int] = []

    @cached_property
    def _classifier(self) -> ReadingClassifier:
        return ReadingClassifier(self._training, self._training.spaces, self._morphology)

    def weigh(
        self,
        corpus: str | None,
        tokens: pa.Table,
        words: Sequence[tuple[str, Sequence[Sense], Ids]],
    ) -> None:
        """`words` are each a form, its senses, and those of its rows in `tokens` with vectors."""
        session, spaces = self._training.session, self._training.spaces
        ids, is_target = tokens["token_id"].to_numpy(), tokens["is_target"].to_numpy()
        rows = np.sort(np.concatenate([form_rows for _, _, form_rows in words]))
        if not len(rows):
            return
        classifier = self._classifier
        logits = np.zeros((len(ids), len(CLASSES)), np.float32)
        for part in np.array_split(rows, 1 + len(rows) // _WORDS_AT_ONCE):
            vectors = Loaded(session, spaces, Transform(), ids[part])
            logits[part] = classifier.logits(vectors[ids[part]])
        capital = np.isin(ids, _capitals(session, corpus, self._morphology.language))
        for form, senses, form_rows in (word for word in words if len(word[2])):
            readings = readings_of(senses)
            cues = Cues(form, logits[form_rows, None], capital[form_rows])
            likely = classifier.weigh(cues, readings, marked=is_target[form_rows])
            grammatical = np.array([is_grammatical(*reading[:2]) for reading in readings])
            unlikely = likely.sum(axis=1) < LEAST_LIKELY["word"]
            alone = (unlikely | grammatical[likely.argmax(axis=1)]) & ~is_target[form_rows]
            self.left_alone += ids[form_rows[alone]].tolist()
            pairs = zip(ids[form_rows].tolist(), likely, strict=True)
            self._likely |= {token: (readings, shares) for token, shares in pairs}

    def multiwords(
        self, tokens: pa.Table, inventory: str | None
    ) -> Iterator[tuple[int, str | None, float]]:
        """(row, sense, confidence) for those of `tokens` in a multiword. Its head has the sense.

        A target, and a word that came with a POS, keeps the span that it was given.
        """
        training, session = self._training, self._training.session
        ids = tokens["token_id"].to_numpy()
        is_open = ~tokens["is_target"].to_numpy() & tokens["pos"].is_null().to_numpy()
        is_open[is_open] = has_vectors(session, ids[is_open], training.spaces)
        rows = dict(zip(ids[is_open].tolist(), np.flatnonzero(is_open).tolist(), strict=True))
        if not rows:
            return
        sentences = np.unique(tokens["sentence_id"].to_numpy()[is_open])
        texts = stored_texts(session, pa.table({"sentence_id": sentences}))
        for text, tag in multiword_tags(training, inventory, self._morphology.language, texts):
            for place in range(tag.first, tag.last + 1):
                if (row := rows.get(text.token_ids[place])) is not None:
                    yield row, tag.sense.name if place == tag.head else None, tag.confidence

    def applied(self, scores: Scores, senses: Sequence[Sense], ids: Ids) -> Scores:
        """The scores of some tokens of one form, with their readings if those were weighed."""
        if int(ids[0]) not in self._likely:
            return scores
        readings, likely = zip(*(self._likely[token] for token in ids.tolist()), strict=True)
        return self._classifier.applied(scores, senses, readings[0], np.array(likely))


def stored_texts(session: Session, sentences: pa.Table) -> Iterator[Text]:
    """The sentences with these `sentence_id`s, which ascend. Each half of a pair counts as one."""
    for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
        rows = session.query(
            "SELECT sentence_id, segment, if(segment = 0, text, text_pair) AS text, source,"
            " dataset, document, token_id, form, char_start, char_end, lemma, pos"
            " FROM occurrences SEMI JOIN wanted USING (sentence_id) ORDER BY token_id",
            {"wanted": sentences.slice(start, _SENTENCES_AT_ONCE)},
        )
        columns = zip(*(column.to_pylist() for column in rows.columns), strict=True)
        for (_, _, text, *document), group in groupby(columns, key=lambda row: row[:6]):
            tokens = [row[6:] for row in group]
            words, ids = [given_word(*row[1:]) for row in tokens], [row[0] for row in tokens]
            yield Text(text, words, document[-1] and tuple(document), ids)


def _capitals(session: Session, corpus: str | None, language: str | None) -> list[int]:
    """The tokens of a corpus that `capitals` finds."""
    sentences = session.query(f"""
        SELECT list(token_id ORDER BY token_id), list(form ORDER BY token_id) FROM tokens
        WHERE corpus = {literal(corpus)} GROUP BY sentence_id, segment
        HAVING bool_or(position > 0 AND form <> lower(form))
    """)
    return [
        token
        for batch in sentences.to_batches(1000)
        for ids, forms in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        for token in compress(ids, capitals([TextWord(form, 0, 0) for form in forms], language))
    ]
