"""The readings of stored tokens that have no POS, weighed as those of fresh text are."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from sensebase.analysis.uses import has_vectors
from sensebase.analysis.wsd.lemmas import Morphology
from sensebase.analysis.wsd.lexicon import Sense, Training
from sensebase.analysis.wsd.nearest import Scores
from sensebase.schema.arrays import Ids
from sensebase.tagging.readings import Candidate, ReadingClassifier, readings_of
from sensebase.tagging.tagger import multiword_tags
from sensebase.tagging.texts import Text, stored_texts
from sensebase.tagging.typography import capitals
from sensebase.tagging.usage import CLASSES

_WORDS_AT_ONCE = 50_000


class StoredReadings:
    """`tokens` has `token_id`, `sentence_id`, `pos` and `is_target`."""

    def __init__(self, training: Training, morphology: Morphology, tokens: pa.Table) -> None:
        self._training, self._morphology, self._tokens = training, morphology, tokens
        self._ids, self._is_target = tokens["token_id"].to_numpy(), tokens["is_target"].to_numpy()
        self._weighed: dict[int, Candidate] = {}

    @cached_property
    def _classifier(self) -> ReadingClassifier:
        return ReadingClassifier(self._training, self._morphology)

    def weigh(self, words: Sequence[tuple[str, Sequence[Sense], Ids]]) -> list[int]:
        """`words` are each a form, its senses, and those of its rows that have vectors.

        Returns the rows to leave alone, which are function words and names, and never targets.
        """
        ids, rows = self._ids, np.sort([row for _, _, form_rows in words for row in form_rows])
        if not len(rows):
            return []
        logits = np.zeros((len(ids), len(CLASSES)), np.float32)
        for part in np.array_split(rows, 1 + len(rows) // _WORDS_AT_ONCE):
            logits[part] = self._classifier.logits(self._training.vectors(ids[part]))
        language, texts = self._morphology.language, self._texts(rows)
        capital = {text.token_ids[n] for text in texts for n in capitals(text.words, language)}
        for form, senses, form_rows in words:
            readings = readings_of(senses)
            for row in form_rows.tolist():
                has_capital, is_marked = ids[row] in capital, self._is_target[row]
                use = Candidate(form, readings, logits[[row]], has_capital, is_marked=is_marked)
                self._weighed[row] = use
        self._classifier.weigh(self._weighed.values())
        unmarked = ((row, use) for row, use in self._weighed.items() if not use.is_marked)
        return [row for row, use in unmarked if use.is_unlikely or use.is_grammatical]

    def applied(self, scores: Scores, senses: Sequence[Sense], rows: Ids) -> Scores:
        """The scores of some rows of one form, with their readings if those were weighed."""
        if rows[0] not in self._weighed:
            return scores
        return self._classifier.applied(scores, senses, [self._weighed[row] for row in rows])

    def multiwords(self, inventory: str | None) -> Iterator[tuple[int, str | None, float]]:
        """(row, sense, confidence) for the tokens in a multiword. Only its head has the sense.

        A target, and a word that came with a POS, keeps the span that it was given.
        """
        training, language = self._training, self._morphology.language
        rows = np.flatnonzero(~self._is_target & self._tokens["pos"].is_null().to_numpy())
        rows = rows[has_vectors(training.session, self._ids[rows], training.spaces)]
        row_of = dict(zip(self._ids[rows].tolist(), rows.tolist(), strict=True))
        if not row_of:
            return
        for tag in multiword_tags(training, inventory, language, self._texts(rows)):
            for place in tag.places:
                if (row := row_of.get(tag.text.token_ids[place])) is not None:
                    yield row, tag.sense.name if place == tag.head else None, tag.confidence

    def _texts(self, rows: Ids) -> Iterator[Text]:
        sentences = np.unique(self._tokens["sentence_id"].to_numpy()[rows])
        return stored_texts(self._training.session, sentences)
