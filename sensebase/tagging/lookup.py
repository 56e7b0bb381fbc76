"""The senses of a word in a fresh sentence, best first."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.wsd.glosses import with_every_word
from sensebase.analysis.wsd.lemmas import Morphology, is_function_word, typed_word
from sensebase.analysis.wsd.lexicon import (
    Lexicon,
    Loaded,
    Sense,
    Training,
    Word,
    inventory_notes,
    read_lexicon,
    tagged_as,
)
from sensebase.analysis.wsd.methods import Method, Scorer, summed
from sensebase.analysis.wsd.nearest import Targets, typical_use
from sensebase.errors import QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Matrix
from sensebase.schema.layers import format_layers
from sensebase.schema.passages import Passage, Span, parse_marked, whole_words
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report, columns
from sensebase.schema.spelling import spelling_key
from sensebase.store.sql.search import check_subwords, marked_word
from sensebase.tagging.readings import Candidate, ReadingClassifier, readings_of
from sensebase.tagging.tagger import multiword_tags, sense_columns
from sensebase.tagging.texts import Text, TextWord, checked_string
from sensebase.tagging.typography import capitals

COLUMNS = columns(
    "sense: string, score confidence: double, n: int64,"
    " gloss example lemma pos synset supersense model: string, layer: int32, layers: string,"
    " example_id: int64"
)

_EXAMPLE_WIDTH = 50
_WORD = re.compile(r"\w+|\S")

# The rows of one lookup, and its notes.
_Ranking = tuple[list[dict[str, Any]], list[str]]


@dataclass(frozen=True)
class Lookup:
    """A multiword's senses share its `lemma_confidence`, as its words may not belong together."""

    training: Training
    method: Method
    language: str | None
    k: int | None
    lemma: str | None
    pos: str | None
    lemma_confidence: float | None = None

    def report(self, text: str | Iterable[str]) -> Report:
        """With several texts, the rows and any notes that differ say which `sentence` is meant."""
        is_one = isinstance(text, str) or not isinstance(text, Iterable)
        texts = enumerate([text] if is_one else text)
        passages = [parse_marked(checked_string(given, number)) for number, given in texts]
        rankings = list(enumerate(map(self._ranking, passages)))
        rows = [row | {"sentence": n} for n, (ranked, _) in rankings for row in ranked]
        times = Counter(note for _, (_, notes) in rankings for note in notes)
        notes = [
            note if times[note] == len(rankings) else f"Sentence {n}: {note}"
            for n, (_, notes) in rankings
            for note in notes
        ]
        self._quote_examples(rows)
        schema = COLUMNS if is_one else COLUMNS.insert(0, pa.field("sentence", pa.int64()))
        optional = ("gloss", "example", "synset", "supersense")
        hidden = [name for name in optional if all(row.get(name) is None for row in rows)]
        hidden += ["example_id", "layers", "score" if self.method.is_best else "confidence"]
        # A dictionary may number the senses of each lemma and POS from 1.
        hidden += ["lemma", "pos"] if len({row["sense"] for row in rows}) == len(rows) else []
        if len(self.training.spaces) > 1:
            hidden.append("layer")
            notes = [f"From {summed(self.training.spaces)}.", *notes] if rows else notes
        return Report(pa.Table.from_pylist(rows, schema), tuple(notes), hidden=tuple(hidden))

    def _ranking(self, passage: Passage) -> _Ranking:
        training, method, form = self.training, self.method, marked_word(passage)
        session, corpus = training.session, training.corpus
        if corpus is None and not method.is_best:
            note = f"{form!r} has no stored sense: no corpus has senses."
            if label_sets := session.state.names("labels"):
                note += f" {option('labels', label_sets[-1])} uses that label set."
            if session.state.names("senses"):
                note += f" {option('method', 'best')} uses the inventory's."
            return [], [note]
        word = typed_word(session, form, self.lemma, self.pos, self.language, corpus)
        lexicon = read_lexicon(
            training, word.lemmas, inventory=method.inventory, one_inventory=method.is_best
        )
        may_be_part = method.is_best and self.lemma is None and self.pos is None
        if may_be_part and (ranking := self._of_multiword(passage, lexicon.inventory)):
            return ranking
        senses = method.candidates(lexicon.senses(word))
        if not any(len(sense.uses) for sense in senses):
            self._check_embedded(form, word)
        notes = self._notes(form, word, lexicon)
        if not senses:
            return [], notes

        scorer = self._scorer(lexicon)
        uses = np.concatenate([sense.uses for sense in senses])
        vectors = Loaded(session, training.spaces, scorer.transform, uses)
        vector, target = self._embed(passage, scorer.transform)
        (scores,) = scorer.scores([(target, senses)], vectors)
        readings, has_capital = readings_of(lexicon.senses(word)), self._has_capital(passage)
        is_in_doubt = len(readings) > 1 or has_capital or is_function_word(spelling_key(form))
        if word.pos is None and (method.is_best or is_in_doubt):
            classifier = ReadingClassifier(training, self._morphology)
            logits = classifier.logits(vector)
            use = Candidate(spelling_key(form), readings, logits, has_capital, is_marked=True)
            classifier.weigh([use])
            if self.lemma_confidence is not None:
                use.likely *= self.lemma_confidence / use.likely.sum()
            elif use.is_unlikely and (method.is_best or classifier.probe):
                notes.append(
                    f"Here {form!r} reads as a name or a function word, or as a POS that has none "
                    f"of these senses. {option('pos')} says otherwise."
                )
            scores = classifier.applied(scores, senses, [use])
        rows = [
            self._row(senses[column], vectors)
            | {"score": float(scores.values[0, column])}
            | ({} if scores.confidences is None else {"confidence": scores.confidences[0, column]})
            for column in scores.order()[0, : self.k]
        ]
        least = method.min_confidence
        if least and (highest := rows[0]["confidence"]) < least:
            notes.append(
                f"No sense of {form!r} has a confidence of {least:g}. The highest is {highest:.2f}."
            )
        return [row for row in rows if not least or row["confidence"] >= least], notes

    def _of_multiword(self, passage: Passage, inventory: str | None) -> _Ranking | None:
        """The senses of the multiword that `tag` finds round the marked word, if it finds one."""
        marked, method = passage.spans[0], self.method
        method = replace(method, inventory=inventory or method.inventory)
        text = Text(passage.text, _words(passage.text))
        for tag in multiword_tags(self.training, method.inventory, self.language, [text]):
            span = Span(*text.given_span(tag.places))
            if span.start <= marked.start and marked.end <= span.end and span != marked:
                whole = Passage(passage.text, [span])
                lemma, confidence = tag.sense.lemma, tag.lemma_confidence
                lookup = replace(self, method=method, lemma=lemma, lemma_confidence=confidence)
                rows, notes = lookup._ranking(whole)
                part = f"Here {marked_word(passage)!r} is part of {marked_word(whole)!r}."
                return rows, [f"{part} {option('lemma')} looks it up alone.", *notes]
        return None

    def _notes(self, form: str, word: Word, lexicon: Lexicon) -> list[str]:
        """On the senses that are ranked, and those that are not."""
        corpus, is_best, notes = self.training.corpus, self.method.is_best, []
        known = lexicon.senses(word)
        ranked = self.method.candidates(known)
        if not ranked:
            searched = " or ".join(filter(None, (corpus, "the inventory" if is_best else None)))
            tried = ", ".join(word.lemmas) + (f", as {word.pos}" if word.pos else "")
            notes.append(f"{form!r} has no stored sense in {searched} (tried: {tried}).")
        if not known and not self.lemma:
            notes += [f"If its lemma is another, give {option('lemma')} or {option('language')}."]
        if unseen := len(known) - len(ranked):
            notes.append(
                f"Not ranked, for lack of uses in {corpus}: {unseen} more of the inventory's "
                f"senses. {option('method', 'best')} ranks them by their glosses."
            )
        if is_best and ranked:
            notes += inventory_notes(self.training.session.state, lexicon)
            if unlisted := sum(sense.entry is None for sense in ranked):
                notes.append(f"Senses of {corpus} that the inventory does not list: {unlisted}.")
        return notes

    def _scorer(self, lexicon: Lexicon) -> Scorer:
        """That of `best` is slow to make, so it is kept. Each call, in any thread, gets a copy."""
        training, method = self.training, self.method
        make = partial(method.scorer, training, training.spaces, lexicon)
        key = training.selection, training.spaces, lexicon.inventory or method.inventory
        return copy(training.session.keep("scorer", key, make)) if method.is_best else make()

    def _embed(self, passage: Passage, transform: Transform) -> tuple[Matrix, Targets]:
        """The marked word summed over the layers, and as a transformed target."""
        model, layers = self.training.spaces[0].model, [s.layer for s in self.training.spaces]
        marked, *words = with_every_word(passage.text, passage.spans[0]).spans
        others = [span for span in words if span.end <= marked.start or marked.end <= span.start]
        shown = replace(passage, spans=[marked, *others])
        encoded = self.training.session.embedder(model, [shown], layers)
        check_subwords(
            model, marked_word(shown), found=encoded.found[0], unknown=encoded.unknown[0]
        )
        vectors = np.sum([encoded.words[layer] for layer in layers], axis=0)[encoded.found]
        word, rest = np.split(transform(vectors), [1])
        sentence, top_layer = rest.sum(axis=0, keepdims=True), encoded.words[layers[-1]][:1]
        return vectors[:1], Targets(word, sentence, np.zeros_like(word), top_layer)

    @property
    def _morphology(self) -> Morphology:
        return Morphology.of_text(self.training.session, self.training.corpus, self.language)

    def _has_capital(self, passage: Passage) -> bool:
        start, end, _ = passage.spans[0]
        before, after = _words(passage.text[:start]), _words(passage.text[end:])
        words = [*before, TextWord(marked_word(passage), start, end), *after]
        return len(before) in capitals(words, self._morphology.language)

    def _check_embedded(self, form: str, word: Word) -> None:
        """Uses that lack vectors must not pass for a word that the corpus lacks."""
        session, side = self.training.session, self.training.selection
        if side is None:
            return
        space, tagged = self.training.spaces[-1], tagged_as(word.lemmas)
        tagged += f" AND coalesce(sense_pos(pos) = {literal(word.pos)}, true)"
        ids = session.ids(f"SELECT token_id FROM ({side.sql(session.state)}) WHERE {tagged}")
        if len(ids) and not session.vectors(space).has(ids).any():
            raise QueryError(
                f"The uses of {form!r} in {side.corpus} have no vectors from {space}. Add them: "
                + call("embed", model=space.model, layers=space.layer, corpus=side.corpus)
            )

    def _row(self, sense: Sense, vectors: Loaded) -> dict[str, Any]:
        spaces = self.training.spaces
        return sense_columns(sense) | {
            "n": len(sense.uses),
            "example": next(iter(sense.entry.examples), None) if sense.entry else None,
            "example_id": typical_use(sense, vectors) if len(sense.uses) else None,
            "model": spaces[-1].model,
            "layer": spaces[-1].layer,
            "layers": format_layers(space.layer for space in spaces),
        }

    def _quote_examples(self, rows: Sequence[dict[str, Any]]) -> None:
        """A sense's most typical use takes the place of the inventory's example."""
        quoted = {row["example_id"] for row in rows} - {None}
        query = f"SELECT use, kwic(use, {_EXAMPLE_WIDTH}) FROM quoted"
        uses = pa.table({"use": pa.array(quoted, pa.int64())})
        lines = self.training.session.rows(query, {"quoted": uses})
        examples = {use: whole_words(line) for use, line in lines}
        for row in rows:
            row["example"] = examples.get(row["example_id"], row["example"])


def _words(text: str) -> list[TextWord]:
    return [TextWord(word[0], *word.span()) for word in _WORD.finditer(text)]
