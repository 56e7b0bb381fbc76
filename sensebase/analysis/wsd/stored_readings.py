"""The readings of stored tokens that have no POS, weighed as those of fresh text are."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.wsd.lemmas import Morphology, TextWord, capitals, is_grammatical
from sensebase.analysis.wsd.lexicon import Loaded, Sense, Training
from sensebase.analysis.wsd.nearest import Scores
from sensebase.analysis.wsd.readings import (
    LEAST_LIKELY,
    Cues,
    Reader,
    Reading,
    readings_of,
    with_readings,
)
from sensebase.analysis.wsd.usage import CLASSES
from sensebase.schema.arrays import Floats, Ids
from sensebase.schema.quoting import literal
from sensebase.store.sql.session import Session

_WORDS_AT_ONCE = 50_000


class StoredReadings:
    """Attributes:
    left_alone: the ids of function words and names. A target is never among them.
    """

    def __init__(self, training: Training, morphology: Morphology) -> None:
        self._training, self._morphology = training, morphology
        self._likely: dict[int, tuple[Sequence[Reading], Floats]] = {}
        self.left_alone: list[int] = []

    def weigh(
        self,
        corpus: str | None,
        tokens: pa.Table,
        words: Sequence[tuple[str, Sequence[Sense], Ids]],
    ) -> None:
        """`words` are each a form, its senses, and those of its rows in `tokens` with vectors."""
        session, spaces = self._training.session, self._training.spaces
        ids, is_target = tokens["token_id"].to_numpy(), tokens["is_target"].to_numpy()
        reader = Reader(self._training, spaces, self._morphology)
        rows = np.sort(np.concatenate([own for _, _, own in words]))
        if not len(rows) or (reader.usage is None and is_target[rows].all()):
            return
        logits = np.zeros((len(ids), len(CLASSES)), np.float32)
        for part in np.array_split(rows, 1 + len(rows) // _WORDS_AT_ONCE) if reader.usage else ():
            logits[part] = reader.logits(Loaded(session, spaces, Transform(), ids[part])[ids[part]])
        capital = np.isin(ids, _capitals(session, corpus, self._morphology.language))
        for form, senses, own in (word for word in words if len(word[2])):
            readings = readings_of(senses)
            likely = reader.weigh(Cues(form, logits[own, None], capital[own]), readings)
            grammatical = np.array([is_grammatical(*reading[:2]) for reading in readings])
            unlikely = likely.sum(axis=1) < LEAST_LIKELY["word"]
            alone = (unlikely | grammatical[likely.argmax(axis=1)]) & ~is_target[own]
            self.left_alone += ids[own[alone]].tolist()
            if reader.usage is not None:
                pairs = zip(ids[own].tolist(), likely, strict=True)
                self._likely |= {token: (readings, shares) for token, shares in pairs}

    def applied(self, scores: Scores, senses: Sequence[Sense], ids: Ids) -> Scores:
        """The scores of some tokens of one form, with their readings if those were weighed."""
        if int(ids[0]) not in self._likely:
            return scores
        readings, likely = zip(*(self._likely[token] for token in ids.tolist()), strict=True)
        return with_readings(scores, senses, readings[0], np.array(likely))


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
