"""`learn`: choose the uses, fit a sense space on most of them, and try it on the rest."""

import dataclasses
import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.sense_space.definition_map import DefinitionMap, fit_definition_map
from sensebase.analysis.sense_space.finding import (
    embedded_definitions,
    find_sense_space,
    sense_space,
)
from sensebase.analysis.sense_space.fitting import Examples, fit, steps_for
from sensebase.analysis.sense_space.mapping import SenseSpace
from sensebase.analysis.sense_space.pairs import auc, calibrate
from sensebase.analysis.sense_space.translations import aligned_words, with_crossing
from sensebase.analysis.transforms import Transform, fit_transform, vector_sample
from sensebase.analysis.uses import Embedded, Study, training_corpus
from sensebase.errors import QueryError
from sensebase.messages import option, warn
from sensebase.progress import show_progress
from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.schema.views import LEMMA
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Space
from sensebase.store.log.history import undo_advice
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session
from sensebase.store.writes import save_sense_space, sense_space_partition

COLUMNS = columns("words uses held_out: int64, auc raw_auc: double, model: string, layer: int32")

# A proper noun's sense is only a kind of name. SemCor tags its names as nouns, so those stay.
_USABLE = "sense IS NOT NULL AND pos IS DISTINCT FROM 'PROPN'"
_USES = f"token_id, {LEMMA} AS lemma, sense_pos(pos) AS pos, sense, language"
# More uses of one sense add memory and nothing else.
_NUMBERED = """
SELECT token_id, lemma, language, dense_rank() OVER (ORDER BY lemma, pos) AS word,
       dense_rank() OVER (ORDER BY lemma, pos, sense) AS sense
FROM uses QUALIFY row_number() OVER (
    PARTITION BY lemma, pos, uses.sense ORDER BY token_id % 1000003 * 618031 % 1000003, token_id
) <= 200 ORDER BY token_id
"""
# Every listed sense of the ambiguous words that have uses, with the tokens of each.
_DEFINED = """
SELECT dense_rank() OVER (ORDER BY inventory, lemma_key(s.lemma), s.pos) AS word, s.lemma, synonyms,
       gloss, coalesce(token_ids, []) AS token_ids
FROM senses s LEFT JOIN (SELECT lemma, sense, list(token_id) AS token_ids FROM uses GROUP BY ALL) u
    ON u.sense = s.sense AND u.lemma = lemma_key(s.lemma)
WINDOW w AS (PARTITION BY inventory, lemma_key(s.lemma), s.pos)
QUALIFY count(*) OVER w > 1 AND count(u.sense) OVER w > 0 ORDER BY word, rank
"""
_LEAST_DEFINED_WORDS = 1000
_HELD_OUT_PARTS = 12
# Every third row of the translations is kept for calibrating pairs in two languages.
_ROW_PARTS = 3
# With fewer ambiguous lemmas, a twelfth of them would be too few to try the space on.
_LEMMAS_TO_SPARE = 120
_LEAST_PAIRS = 30
_PAIRED_USES = 12


def learn(log: Log, study: Study, translations: str | None, seed: int, replace: bool) -> Report:
    """A space for each model and layer, each committed as it is done."""
    session, spaces, selection, _ = study
    for space in spaces:
        space.refuse_mix("keep a sense space")
    corpus, labels = training_corpus(session, selection.corpus, selection.labels), selection.labels
    selection = dataclasses.replace(selection, corpus=corpus)
    if translations is not None:
        session.state.corpus(translations)
    stored_spaces = [s for s in spaces if sense_space_partition(s) in session.state.partitions]
    if stored_spaces and not replace:
        space = stored_spaces[0]
        raise QueryError(
            f"{space} has a sense space already, {sense_space(session, space).origin}. Give "
            f"{option('replace', True)} to put a new one in its place."
        )
    rows, notes, commits = [], [], []
    for space in spaces:
        earlier = find_sense_space(session, space)
        senses, row, note = learnt(session, space, selection, translations, seed)
        definition_map = learnt_definition_map(session, space, selection)
        senses = dataclasses.replace(senses, definition_map=definition_map)
        if senses.definition_map is not None:
            notes.append(f"{option('method', 'best')} now maps uses to definitions in this space.")
        stored = row | {"train": corpus, "labels": labels, "weights": senses.to_bytes()}
        commits.append(save_sense_space(log, session.state.models[space.model], stored))
        rows.append(row)
        notes.append(note)
        if earlier is not None:
            notes.append(
                f"For {space}, it replaces the one {earlier.origin}. {undo_advice(commits[0])}"
            )
    return Report(pa.Table.from_pylist(rows, COLUMNS), tuple(dict.fromkeys(notes)))


def learnt(
    session: Session, space: Space, selection: Selection, translations: str | None, seed: int
) -> tuple[SenseSpace, dict[str, object], str]:
    """The space, its row of `COLUMNS`, and a note on how it was tried."""
    uses = Embedded(session, selection, [space], _USABLE).table(_USES)
    uses = session.query(_NUMBERED, {"uses": uses})
    ids, words, senses = (uses[name].to_numpy() for name in ("token_id", "word", "sense"))
    # The uses of a lemma share one string.
    distinct = uses["lemma"].combine_chunks().dictionary_encode(null_encoding="encode")
    lemmas = np.array(distinct.dictionary.to_pylist(), object)[distinct.indices.to_numpy()]
    ambiguous = _is_ambiguous(words, senses)
    if not ambiguous.any() or len(np.unique(senses)) == len(senses):
        raise QueryError(
            f"A sense space is learnt from words with several senses and repeated uses, and there "
            f"are none among the {len(ids):,} selected tokens that have a sense and a vector from "
            f"{space}. Name a corpus with senses in {option('train')}, or a set of "
            f"{option('labels')}."
        )
    by_lemma = len(set(lemmas[ambiguous])) >= _LEMMAS_TO_SPARE
    held = _some_lemmas(lemmas) if by_lemma else _some_uses(senses)

    def examples(chosen: np.ndarray) -> Examples:
        numbers = (np.unique(codes[chosen], return_inverse=True)[1] for codes in (words, senses))
        return Examples(session.vectors(space).take(ids[chosen]), *numbers)

    # A few words' own mean and variance are their senses, so there other words supply those.
    reference = ids[~held] if by_lemma else vector_sample(session, space, selection.corpus)[0]
    standard = fit_transform("standardize", session.vectors(space), reference)
    assert standard.mean is not None and standard.scale is not None  # noqa: PT018
    taught = spared = None
    if translations is not None:
        stated = uses["language"].drop_null().to_pylist() or ["en"]
        aligned = aligned_words(session, space, translations, max(set(stated), key=stated.count))
        is_spared = aligned.rows % _ROW_PARTS == _ROW_PARTS - 1
        taught, spared = aligned.take(~is_spared), aligned.take(is_spared)
    training, trial = examples(~held), examples(held)
    with show_progress(f"Learning {space}", steps_for(training), "steps") as advance:
        found = fit(training, standard.mean, standard.scale, taught, seed, advance)

    source = f"the labels {selection.labels}" if selection.labels else selection.corpus
    found = dataclasses.replace(
        found, lemmas=frozenset(lemmas[~held]), origin=f"learnt from {source}"
    )
    row: dict[str, object] = {"model": space.model, "layer": space.layer}
    row |= {"words": int(training.words.max()) + 1, "uses": len(training.words)}
    row |= {"held_out": len(trial.words)}
    first, second = _pairs(trial, np.random.default_rng(seed))
    same = trial.senses[first] == trial.senses[second]
    if min(same.sum(), (~same).sum()) < _LEAST_PAIRS:
        warn(
            f"There are too few uses to try the sense space of {space} on, so it may be poor, and "
            "same_sense is not calibrated in it. Label more words."
        )
        return found, row, "No uses could be spared for a trial."

    def cosines(transform: Transform) -> Floats:
        units: Matrix = unit_rows(transform(trial.vectors))
        return np.array([units[a] @ units[b] for a, b in zip(first, second, strict=True)], float)

    mapped = cosines(Transform(senses=found))
    row |= {"auc": auc(mapped, same), "raw_auc": auc(cosines(Transform()), same)}
    note = "auc is how well cosines tell pairs of one sense from pairs of two, among " + (
        "the uses of lemmas that were held out of the fit."
        if by_lemma
        else "held-out uses of the same words. They are too few to say how other words will fare."
    )
    found = dataclasses.replace(found, **calibrate(mapped, same)._asdict())
    if spared is not None:
        found = with_crossing(found, spared, np.random.default_rng(seed))
        if found.crossing is None:
            warn(
                f"{translations} repeats too few of the labelled words to calibrate same_sense "
                f"across languages for {space}. Give a few hundred rows or more."
            )
    return found, row, note


def learnt_definition_map(
    session: Session, space: Space, selection: Selection
) -> DefinitionMap | None:
    """None unless the store's inventories define the tagged senses of many ambiguous words."""
    uses = Embedded(session, selection, [space], _USABLE).table(_USES)
    listed = session.query(_DEFINED, {"uses": uses})
    distinct, words = np.unique(listed["word"].to_numpy(), return_inverse=True)
    if len(distinct) < _LEAST_DEFINED_WORDS:
        return None
    used = listed["token_ids"].combine_chunks()
    ids, senses = used.flatten().to_numpy(), pc.list_parent_indices(used).to_numpy()
    order, vectors = np.argsort(ids), session.vectors(space)
    ids, senses = ids[order], senses[order]
    standard = fit_transform("standardize", vectors, ids)
    assert standard.mean is not None and standard.scale is not None  # noqa: PT018
    texts = zip(*listed.select(["lemma", "synonyms", "gloss"]).to_pydict().values(), strict=True)
    return fit_definition_map(
        ((senses[rows], batch) for rows, batch in vectors.scan(ids)),
        np.bincount(senses, minlength=len(listed)),
        standard.mean,
        standard.scale,
        embedded_definitions(session, texts),
        words,
    )


def _is_ambiguous(words: Ids, senses: Ids) -> np.ndarray:
    """For each use, whether its word has several senses."""
    firsts = np.unique(senses, return_index=True)[1]
    ambiguous: np.ndarray = np.bincount(words[firsts])[words] > 1
    return ambiguous


def _some_lemmas(lemmas: np.ndarray) -> np.ndarray:
    """By a hash, so that every model and layer is tried on the same ones."""
    held = {x for x in set(lemmas) if hashlib.sha256(x.encode()).digest()[2] % _HELD_OUT_PARTS == 0}
    return np.array([lemma in held for lemma in lemmas])


def _some_uses(senses: Ids) -> np.ndarray:
    """Every fifth use of each sense."""
    order = np.argsort(senses, kind="stable")
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order)) - np.searchsorted(senses[order], senses[order])
    held: np.ndarray = turns % 5 == 4
    return held


def _pairs(examples: Examples, random: np.random.Generator) -> tuple[Ids, Ids]:
    """All pairs among a few uses of each ambiguous word, so that no word outweighs the others."""
    pairs = [np.empty((2, 0), np.int64)]
    for rows in examples.by_word():
        if len(rows) and np.ptp(examples.senses[rows]):
            some = random.permutation(rows)[:_PAIRED_USES]
            pairs.append(some[np.array(np.triu_indices(len(some), 1))])
    first, second = np.hstack(pairs)
    return first, second
