"""The senses of a word in a fresh sentence, best first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.disambiguation.lemmas import Lemmatiser, candidate_lemmas, languages_of
from sensebase.analysis.disambiguation.lexicon import Sense, Word, read_lexicon
from sensebase.analysis.disambiguation.methods import Method
from sensebase.analysis.disambiguation.nearest import typical_use
from sensebase.analysis.disambiguation.training import Loaded, Training, tagged_as
from sensebase.schema.errors import QueryError
from sensebase.schema.passages import Passage
from sensebase.schema.quoting import literal
from sensebase.schema.result import Result
from sensebase.store.fresh_text import embed_marked, marked_word
from sensebase.store.search import checked_k

_EXAMPLE_WIDTH = 50

_RANKED = pa.schema(
    {"sense": pa.string(), "score": pa.float64(), "n": pa.int64(), "gloss": pa.string()}
    | {"lemma": pa.string(), "pos": pa.string(), "token_id": pa.int64()}
)


@dataclass(frozen=True)
class Question:
    """A passage with one span, and whatever the user has said about that word."""

    passage: Passage
    lemma: str | None = None
    pos: str | None = None
    language: str | None = None


def lookup(
    training: Training, question: Question, method: Method, guess: Lemmatiser, *, k: int | None
) -> Result:
    session, space = training.session, training.spaces[0]
    form, limit = marked_word(question.passage), None if k is None else checked_k(k)
    if training.selection is None:
        return _result(training, [], [f"{form!r} has no stored sense: no corpus has senses."])

    corpus = training.selection.corpus
    word = _word(training, question, guess)
    lexicon = read_lexicon(training, word.lemmas, inventory=method.inventory, one_inventory=False)
    senses = method.candidates(lexicon.senses(word))
    unseen = len({sense.name for sense in lexicon.senses(word)} - {sense.name for sense in senses})
    if not senses:
        _check_embedded(training, form, word)
        note = f"{form!r} has no stored sense in {corpus} (tried: {', '.join(word.lemmas)})."
        return _result(training, [], [note])

    transform = training.transform(method.transform, space)
    uses = np.concatenate([sense.uses for sense in senses])
    vectors = Loaded(session, training.spaces, transform, uses)
    target = transform(embed_marked(session.embedder, space, [question.passage]))
    scores = method.scores(target, senses, vectors)
    ranked = [
        _row(senses[column], vectors) | {"score": float(scores.values[0, column])}
        for column in scores.order()[0, :limit]
    ]
    note = f"Not ranked, for lack of uses in {corpus}: {unseen} more of the inventory's senses."
    return _result(training, ranked, [note] if unseen else [])


def _word(training: Training, question: Question, guess: Lemmatiser) -> Word:
    session, pos = training.session, question.pos and question.pos.upper()
    (given,) = session.query(
        f"SELECT lemma_key({literal(question.lemma)}) AS lemma, sense_pos({literal(pos)}) AS pos"
    ).to_pylist()
    if given["lemma"]:
        return Word((given["lemma"],), given["pos"])
    form = " ".join(marked_word(question.passage).split())
    corpus = training.selection.corpus if training.selection else None
    languages = [question.language] if question.language else languages_of(session, corpus)
    readings = candidate_lemmas(session, [form], guess, corpus=corpus, languages=languages)
    return Word(tuple(readings[form]), given["pos"])


def _check_embedded(training: Training, form: str, word: Word) -> None:
    """Uses that lack vectors must not pass for a word that the corpus lacks."""
    session, selection, space = training.session, training.selection, training.spaces[-1]
    if selection is None:
        return
    tagged = tagged_as(word.lemmas)
    if word.pos is not None:
        tagged += f" AND coalesce(sense_pos(pos) = {literal(word.pos)}, true)"
    ids = session.ids(f"SELECT token_id FROM ({selection.sql(session.state)}) WHERE {tagged}")
    if len(ids) and not session.vectors(space).has(ids).any():
        raise QueryError(
            f"The uses of {form!r} in {selection.corpus} have no vectors from {space}. Add them: "
            f"sensebase embed --model {space.model} --layers {space.layer} "
            f"--corpus {selection.corpus}"
        )


def _row(sense: Sense, vectors: Loaded) -> dict[str, Any]:
    return {
        "sense": sense.name,
        "n": len(sense.uses),
        "gloss": sense.entry and sense.entry.gloss,
        "lemma": sense.lemma,
        "pos": sense.pos,
        "token_id": typical_use(sense, vectors) if len(sense.uses) else None,
    }


def _result(training: Training, ranked: list[dict[str, Any]], notes: Sequence[str]) -> Result:
    session, space = training.session, training.spaces[-1]
    rows = pa.Table.from_pylist(ranked, _RANKED)
    table = session.query(
        f"""
        SELECT sense, score, n, gloss, kwic(token_id, {_EXAMPLE_WIDTH}) AS example, lemma, pos,
            {literal(space.model)} AS model, {space.layer} AS layer
        FROM ranked ORDER BY place
        """,
        {"ranked": rows.append_column("place", pa.array(np.arange(len(rows))))},
    )
    no_gloss = ("gloss",) if table["gloss"].null_count == len(table) else ()
    return Result(table, tuple(notes), tuple(session.queries or ()), ("lemma", "pos", *no_gloss))
