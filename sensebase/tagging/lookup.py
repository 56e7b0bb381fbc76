"""The senses of a word in a fresh sentence, best first."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, cast

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import training_corpus
from sensebase.analysis.wsd.glosses import with_every_word
from sensebase.analysis.wsd.lemmas import (
    Morphology,
    TextWord,
    capitals,
    is_function_word,
    typed_word,
)
from sensebase.analysis.wsd.lexicon import (
    Loaded,
    Sense,
    Training,
    Word,
    inventory_notes,
    read_lexicon,
    tagged_as,
)
from sensebase.analysis.wsd.methods import Method, summed
from sensebase.analysis.wsd.nearest import Targets, typical_use
from sensebase.analysis.wsd.wordnets import model_for, named_by_language
from sensebase.errors import InputError, QueryError
from sensebase.messages import call, option
from sensebase.schema.arrays import Matrix
from sensebase.schema.layers import Layers, format_layers
from sensebase.schema.passages import Passage, Span, in_whole_words, parse_marked
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report, columns
from sensebase.schema.spelling import spelling_key
from sensebase.schema.tags import checked_language
from sensebase.store.index.exact import checked_k
from sensebase.store.sql.search import check_subwords, marked_word
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.tagging.readings import LEAST_LIKELY, Cues, ReadingClassifier, readings_of
from sensebase.tagging.tagger import Tag, Text, multiword_tags

_EXAMPLE_WIDTH = 50
_WORD = re.compile(r"\w+|\S")

_RANKED = columns(
    "sense: string, score confidence: double, n token_id: int64,"
    " gloss lemma pos listed_example synset supersense: string"
)
COLUMNS = columns(
    "sense: string, score confidence: double, n: int64,"
    " gloss example lemma pos synset supersense model: string, layer: int32, layers: string,"
    " example_id: int64"
)


def lookup(
    session: Session,
    text: str | Iterable[str],
    method: Method,
    k: int | None,
    train: str | None,
    lemma: str | None,
    pos: str | None,
    language: str | None,
    where: str | None,
    labels: str | None,
    model: str | None,
    layers: Layers | None,
) -> Report:
    texts = [text] if isinstance(text, str) else checked_strings(text)
    passages, limit = list(map(parse_marked, texts)), None if k is None else checked_k(k)
    language = checked_language(language, option("language")) if language else None
    inventory, language = named_by_language(session, method.inventory, language)
    method = replace(method, inventory=inventory)
    corpus = method.training_corpus(session, train, labels)
    if corpus and not (train or labels or where or method.learns_from(session, corpus)):
        corpus = None
    spaces, *others = method.runs(
        session.state,
        model or (model_for(session, inventory, language) if method.is_best else None),
        layers,
        [corpus],
    )
    if others:
        raise InputError("A lookup is in one model and layer. Give just one of each.")
    training = Training(session, Selection(corpus, where, labels) if corpus else None, spaces)
    ranked = [_rank(training, method, passage, limit, lemma, pos, language) for passage in passages]
    if isinstance(text, str):
        return _result(training, method, *ranked[0])
    rows = [row | {"sentence": n} for n, (rows, _) in enumerate(ranked) for row in rows]
    times = Counter(note for _, said in ranked for note in said)
    notes = (
        note if times[note] == len(ranked) else f"Sentence {n}: {note}"
        for n, (_, said) in enumerate(ranked)
        for note in said
    )
    report = _result(training, method, rows, list(dict.fromkeys(notes)))
    numbers = pa.array([row["sentence"] for row in rows], pa.int64())
    return replace(report, table=report.table.add_column(0, "sentence", numbers))


def default_method(
    session: Session, train: str | None, labels: str | None, where: str | None, model: str | None
) -> Literal["best", "centroid"]:
    """The dictionary answers, unless the senses that the user names are of another scheme."""
    state = session.state
    if not state.names("senses"):
        return "centroid"
    if (model or state.default) and state.encoder(model or state.model().name).source is None:
        return "centroid"
    if train or labels or where:
        side = Selection(training_corpus(session, train, labels), where, labels)
        if not Method("best").shares_senses_with_inventory(session, side):
            return "centroid"
    return "best"


def checked_strings(texts: Iterable[object]) -> list[str]:
    listed = list(texts) if isinstance(texts, Iterable) else [texts]
    for number, text in enumerate(listed):
        if not isinstance(text, str):
            raise InputError(f"Text {number} is {repr(text)[:60]}. Give only strings.")
    return cast("list[str]", listed)


def _rank(
    training: Training,
    method: Method,
    passage: Passage,
    limit: int | None,
    lemma: str | None,
    pos: str | None,
    language: str | None,
    lemma_confidence: float | None = None,
) -> tuple[list[dict[str, Any]], list[str]]:
    """The rows of one lookup, and its notes.

    A multiword's senses share its `lemma_confidence`, since its words may not belong together.
    """
    session, spaces, form = training.session, training.spaces, marked_word(passage)
    corpus = training.selection.corpus if training.selection else None
    if corpus is None and not method.is_best:
        note = f"{form!r} has no stored sense: no corpus has senses."
        if label_sets := session.state.names("labels"):
            note += f" {option('labels', label_sets[-1])} uses that label set."
        if session.state.names("senses"):
            note += f" {option('method', 'best')} uses the inventory's."
        return [], [note]

    word = typed_word(session, form, lemma=lemma, pos=pos, language=language, corpus=corpus)
    lexicon = read_lexicon(
        training, word.lemmas, inventory=method.inventory, one_inventory=method.is_best
    )
    if method.is_best and lemma is None and pos is None:
        inventory = lexicon.inventory or method.inventory
        if multiword := _in_multiword(training, inventory, language, passage):
            whole, tag = multiword
            method = replace(method, inventory=inventory)
            rows, notes = _rank(
                training,
                method,
                whole,
                limit,
                tag.sense.lemma,
                None,
                language,
                tag.lemma_confidence,
            )
            part = f"Here {form!r} is part of {marked_word(whole)!r}."
            return rows, [f"{part} {option('lemma')} looks it up alone.", *notes]
    known = lexicon.senses(word)
    senses, notes = method.candidates(known), []
    if not any(len(sense.uses) for sense in senses):
        _check_embedded(training, form, word)
    if not senses:
        searched = " or ".join(filter(None, (corpus, "the inventory" if method.is_best else None)))
        tried = ", ".join(word.lemmas) + (f", as {word.pos}" if word.pos else "")
        notes.append(f"{form!r} has no stored sense in {searched} (tried: {tried}).")
        if not known and not lemma:
            notes.append(
                f"If its lemma is another, give {option('lemma')} or {option('language')}."
            )
    if unseen := len(known) - len(senses):
        notes.append(
            f"Not ranked, for lack of uses in {corpus}: {unseen} more of the inventory's senses. "
            f"{option('method', 'best')} ranks them by their glosses."
        )
    if not senses:
        return [], notes

    if method.is_best:
        notes += inventory_notes(session.state, lexicon)
        if unlisted := sum(sense.entry is None for sense in senses):
            notes.append(f"Senses of {corpus} that the inventory does not list: {unlisted}.")
    scorer = method.scorer(training, spaces, lexicon)
    uses = np.concatenate([sense.uses for sense in senses])
    vectors = Loaded(session, spaces, scorer.transform, uses)
    vector, target = _embed(training, passage, scorer.transform)
    (scores,) = scorer.scores([(target, senses)], vectors)
    readings = readings_of(known)
    may_have_none = is_function_word(spelling_key(form)) or _has_capital(passage, language)
    if word.pos is None and (method.is_best or len(readings) > 1 or may_have_none):
        morphology = Morphology(session, corpus, [language] if language else None)
        classifier = ReadingClassifier(training, spaces, morphology)
        capital = np.array([_has_capital(passage, morphology.language)])
        cues = Cues(spelling_key(form), classifier.logits(vector)[:, None], capital)
        likely = classifier.weigh(cues, readings, marked=True)
        if lemma_confidence is not None:
            likely *= lemma_confidence / likely.sum()
        elif likely.sum() < LEAST_LIKELY["word"] and (method.is_best or classifier.probe):
            notes.append(
                f"Here {form!r} reads as a name or a function word, or as a POS that has none of "
                f"these senses. {option('pos')} says otherwise."
            )
        scores = classifier.applied(scores, senses, readings, likely)
    ranked = [
        _row(senses[column], vectors)
        | {"score": float(scores.values[0, column])}
        | ({} if scores.confidences is None else {"confidence": scores.confidences[0, column]})
        for column in scores.order()[0, :limit]
    ]
    if (least := method.min_confidence) is not None:
        if (top := ranked[0])["confidence"] < least:
            notes.append(
                f"No sense of {form!r} has a confidence of {least:g}. The highest is "
                f"{top['confidence']:.2f}."
            )
        ranked = [row for row in ranked if row["confidence"] >= least]
    return ranked, notes


def _in_multiword(
    training: Training, inventory: str | None, language: str | None, passage: Passage
) -> tuple[Passage, Tag] | None:
    """The passage about the multiword that `tag` finds round the marked word, and its tag."""
    start, end, _ = passage.spans[0]
    words = [TextWord(word[0], *word.span()) for word in _WORD.finditer(passage.text)]
    for _, tag in multiword_tags(training, inventory, language, [Text(passage.text, words)]):
        whole = Span(words[tag.first].start, words[tag.last].end)
        if whole.start <= start and end <= whole.end and whole != passage.spans[0]:
            return Passage(passage.text, [whole]), tag
    return None


def _embed(training: Training, passage: Passage, transform: Transform) -> tuple[Matrix, Targets]:
    """The marked word summed over the layers; and, transformed, it and its sentence's others."""
    model, layers = training.spaces[0].model, [space.layer for space in training.spaces]
    marked, *words = with_every_word(passage.text, passage.spans[0]).spans
    others = [span for span in words if span.end <= marked.start or marked.end <= span.start]
    encoded = training.session.embedder(model, [Passage(passage.text, [marked, *others])], layers)
    check_subwords(model, marked_word(passage), found=encoded.found[0], unknown=encoded.unknown[0])
    summed = np.sum([encoded.words[layer] for layer in layers], axis=0)[encoded.found]
    word, rest = np.split(transform(summed), [1])
    sentence, top_layer = rest.sum(axis=0, keepdims=True), encoded.words[layers[-1]][:1]
    return summed[:1], Targets(word, sentence, np.zeros_like(word), top_layer)


def _has_capital(passage: Passage, language: str | None) -> bool:
    start, end, _ = passage.spans[0]
    before, after = (
        [TextWord(word, 0, 0) for word in _WORD.findall(part)]
        for part in (passage.text[:start], passage.text[end:])
    )
    return capitals([*before, TextWord(marked_word(passage), 0, 0), *after], language)[len(before)]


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
            + call("embed", model=space.model, layers=space.layer, corpus=selection.corpus)
        )


def _row(sense: Sense, vectors: Loaded) -> dict[str, Any]:
    return {
        "sense": sense.name,
        "n": len(sense.uses),
        "gloss": sense.entry and sense.entry.gloss,
        "synset": sense.entry and sense.entry.synset,
        "supersense": sense.entry and sense.entry.category,
        "lemma": sense.lemma,
        "pos": sense.pos,
        "token_id": typical_use(sense, vectors) if len(sense.uses) else None,
        "listed_example": next(iter(sense.entry.examples), None) if sense.entry else None,
    }


def _result(
    training: Training, method: Method, ranked: list[dict[str, Any]], notes: Sequence[str]
) -> Report:
    session, spaces = training.session, training.spaces
    rows = pa.Table.from_pylist(ranked, _RANKED)
    layers = literal(format_layers(space.layer for space in spaces))
    table = session.query(
        f"""
        SELECT sense, score, confidence, n, gloss,
            coalesce(kwic(token_id, {_EXAMPLE_WIDTH}), listed_example) AS example, lemma, pos,
            synset, supersense,
            {literal(spaces[-1].model)} AS model, {spaces[-1].layer} AS layer, {layers} AS layers,
            token_id AS example_id
        FROM ranked ORDER BY place
        """,
        {"ranked": rows.append_column("place", pa.array(np.arange(len(rows))))},
    )
    # A dictionary may number the senses of each lemma and POS from 1.
    hidden = ["lemma", "pos"] if len(table["sense"].unique()) == len(table) else []
    hidden += [
        name
        for name in ("gloss", "example", "synset", "supersense")
        if table[name].null_count == len(table)
    ]
    if method.is_best and len(spaces) == 1:
        hidden += ["score", "layers"]
    elif method.is_best:
        hidden += ["score", "layer", "layers"]
        notes = [f"From {summed(spaces)}.", *notes] if ranked else notes
    else:
        hidden += ["confidence", "layers"]
    return Report(in_whole_words(table, "example"), tuple(notes), hidden=(*hidden, "example_id"))
