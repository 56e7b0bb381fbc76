"""`unexplained`: the uses of a word that fit none of its senses, and the words that have most."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from numbers import Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.methods import SAMPLE, sample_rows
from sensebase.analysis.induction.words import Word, generator, group_words, with_text
from sensebase.analysis.lexicography.collocates import collocate_words
from sensebase.analysis.lexicography.labelled import are_guesses, labelled_uses, stored_labels
from sensebase.analysis.lexicography.outliers import (
    Defined,
    KnownSense,
    OutlierGroup,
    kind_of,
    outlier_groups,
    undefined_groups,
)
from sensebase.analysis.sense_map import SenseUses
from sensebase.analysis.sense_space.definition_map import DefinitionMap
from sensebase.analysis.sense_space.finding import find_definition_map
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import Study, training_corpus
from sensebase.analysis.wsd import lexicon
from sensebase.analysis.wsd.best import GlossScorer
from sensebase.analysis.wsd.glosses import mapped_definitions, sense_passages
from sensebase.analysis.wsd.methods import Resources
from sensebase.analysis.wsd.nearest import Targets
from sensebase.errors import InputError, QueryError, check_count
from sensebase.messages import abridged, call, option
from sensebase.schema.arrays import Floats, Ids, Matrix, split_like, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.files.gloss_vectors import gloss_vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

COLUMNS = columns(
    "token_id group: int64, score: double, nearest: string, collocates: string[],"
    " lemma pos kwic model: string, layer: int32"
)
RANKING_COLUMNS = columns(
    "lemma pos: string, n unexplained: int64, share score: double, groups token_id: int64,"
    " kwic model: string, layer: int32"
)
_SUMMARY = columns(
    "group n: int64, score: double, nearest collocates typical model: string, layer: int32"
)
# More uses of a sense than this add time, and nothing to what is known of it.
_MOST_EXAMPLES = 200
_FEW_OPENERS = 0.2
# For an entry. A false alarm would take uses from their sense, so a group must be fairly sure.
_LEAST_GROUP, _LEAST_SCORE = 3, 0.6


class _Finding(NamedTuple):
    """`ids` are the uses of a word that were looked at, and `units` their vectors."""

    word: Word
    ids: Ids
    units: Matrix
    groups: list[OutlierGroup]

    def typical_first(self, group: OutlierGroup) -> Ids:
        cosines = self.units[group.rows] @ self.units[group.rows].sum(axis=0)
        return self.ids[group.rows[np.argsort(-cosines, kind="stable")]]


def unexplained(
    study: Study, named: Resources, min_uses: int, min_score: float, examples: int
) -> Report:
    session, (space,), selection, _ = study
    check_count("min_uses", min_uses, least=2)
    if not isinstance(min_score, Real) or not 0 <= min_score < 1:
        raise InputError(
            f"{option('min_score')} is {min_score!r}. Give a number from 0 to below 1."
        )
    uses, notes = labelled_uses(session, selection, space)
    ids, words = uses["token_id"].to_numpy(), group_words(session, uses)
    words = [word for word in words if selection.lemma or len(word.rows) >= min_uses]
    known, sources = _read_senses(study, words, named)
    if selection.lemma and not any(known.values()):
        raise QueryError(
            f"{words[0].lemma!r} has no sense in {sources}, so all its uses are unexplained. "
            f"To see their groups: {call('induce', lemma=selection.lemma)}"
        )
    shown = np.concatenate([ids[:0], *(sense.uses for sense in chain(*known.values()))])
    untaught = ~np.isin(ids, shown)
    known = {replace(w, rows=w.rows[untaught[w.rows]]): senses for w, senses in known.items()}
    open_words = [word for word in known if len(word.rows) >= min_uses]
    if not open_words:
        notes.append(
            f"No word has {min_uses} uses left to look at: the others are what {sources} shows its "
            f"senses by. Select other uses, or narrow those with {option('train_where')}."
        )
    unlisted = sorted((w for w in open_words if not known[w]), key=lambda w: -len(w.rows))
    if absent := [*dict.fromkeys(w.lemma for w in unlisted if any(map(str.isalpha, w.lemma)))]:
        notes.append(f"Left out for having no sense at all in {sources}: {abridged(absent, 10)}.")
    known = {word: known[word] for word in open_words if known[word]}
    if any(len(word.rows) > SAMPLE for word in known):
        notes.append(f"Of a word with more uses, a random {SAMPLE:,} were looked at.")
    if bare := sum(not len(sense.uses) for sense in chain(*known.values())):
        notes.append(
            f"Senses known only by their glosses: {bare:,}. A few labelled uses of each tell more."
        )
    transforms, said = chosen_transforms(study, "auto")
    findings = _findings(session, space, transforms[space], uses, known, min_uses, min_score)
    if selection.lemma is None:
        rows = sorted(map(_ranking_row, findings), key=itemgetter("score"), reverse=True)
        flagged = sum(row["groups"] > 0 for row in rows)
        heading = f"Words with uses that fit no sense of {sources}: {flagged:,} of {len(rows):,}."
        table = _with_lines(session, space, rows, RANKING_COLUMNS)
        return Report(table, (heading, *notes, *said), hidden=("token_id",))
    looked_at = list(findings)
    table = _with_lines(session, space, list(_use_rows(session, looked_at)), COLUMNS)
    total = sum(len(finding.ids) for finding in looked_at)
    heading = (
        f"Uses of {words[0].lemma} that fit no sense of {sources}: {len(table):,} of {total:,}."
    )
    return Report(table, (heading, *notes, *said), shorten=partial(_typical_uses, examples))


def _read_senses(
    study: Study, words: Sequence[Word], named: Resources
) -> tuple[dict[Word, list[lexicon.Sense]], str]:
    """Each word's senses, and in words where they come from.

    A label set or an inventory that is named stands alone: another scheme's senses would explain
    what it lacks.
    """
    session, (space,), selection, _ = study
    state, labels, train, inventory = session.state, selection.labels, named.train, named.inventory
    if labels is None and (inventory is None or named.train_where):
        train = training_corpus(session, train, None)
    has_uses = labels is not None or train is not None
    has_glosses = inventory is not None or (labels is None and bool(state.names("senses")))
    if has_glosses and state.model(space.model).source is None:
        if inventory is not None or not has_uses:
            raise QueryError(
                f"Glosses must be embedded, and the vectors of {space.model} were computed "
                f"elsewhere. Name another {option('model')}, or give {option('labels', 'SET')}."
            )
        has_glosses = False
    if not has_uses and not has_glosses:
        raise QueryError(
            f"There are no senses to compare with. Give {option('labels', 'SET')}, or add a "
            f"dictionary: {call('add_inventory', path='FILE')}"
        )
    lemmas = {word.lemma for word in words}
    taught = Selection(train, named.train_where, labels) if has_uses else None
    uses = lexicon.Training(session, taught, [space]).uses(lemmas)
    if labels is not None:
        stored = stored_labels(session, labels, uses["token_id"].to_numpy())
        pairs = zip(uses["lemma"].to_pylist(), stored["label"].to_pylist(), strict=True)
        senses = pa.array(map(repr, pairs), pa.string())
        scored = {"token_id": uses["token_id"], "sense": senses, "score": stored["score"]}
        uses = uses.filter(~are_guesses(session, labels, pa.table(scored)))
    entries = lexicon.read_entries(session, lemmas, inventory) if has_glosses else []
    listed = lexicon.Lexicon(lexicon.uses_by_sense(uses), entries)
    sources = [f"the label set {labels}" if labels else train] if has_uses else []
    sources += ([inventory] if inventory else state.names("senses")) if has_glosses else []
    known = {word: listed.senses(lexicon.Word((word.lemma,), word.pos)) for word in words}
    return known, " or ".join(map(str, sources))


def _findings(
    session: Session,
    space: Space,
    transform: Transform,
    uses: pa.Table,
    known: dict[Word, list[lexicon.Sense]],
    min_uses: int,
    min_score: float,
) -> Iterator[_Finding]:
    """A sense is known by its uses, or by its gloss if it has none."""
    unused = {s: s.entry for s in chain(*known.values()) if s.entry and not s.uses.size}
    glosses = dict(zip(unused, headwords(session, space, list(unused.values())), strict=True))
    # The weights for definitions were fitted in a sense space.
    definition_map = transform.senses and find_definition_map(session, space)
    only_defined = [word for word, senses in known.items() if unused.keys() >= {*senses}]
    definitions = {}
    if definition_map and only_defined:
        entries = [[unused[sense] for sense in known[word]] for word in only_defined]
        mapped = lemmas_and_definitions(session, definition_map, entries)
        definitions = dict(zip(only_defined, mapped, strict=True))

    ids, is_opener = uses["token_id"].to_numpy(), uses["initial"].to_numpy()
    for word, senses in known.items():
        random = generator(0, word.lemma)
        rows = word.rows[sample_rows(len(word.rows), SAMPLE, random)]
        examples = [s.uses[sample_rows(len(s.uses), _MOST_EXAMPLES, random)] for s in senses]
        parts = [ids[rows], *examples]
        raw = session.vectors(space).take(np.concatenate(parts))
        units, *taught = split_like(unit_rows(transform(raw)), parts)
        compared = [
            KnownSense(sense.name, unit_rows(transform(glosses[sense])), is_gloss=True)
            if sense in glosses
            else KnownSense(sense.name, vectors)
            for sense, vectors in zip(senses, taught, strict=True)
        ]
        if definition_map and word in definitions:
            lemma, of_senses = definitions[word][0], definitions[word][1:]
            defined = Defined(definition_map.words(raw), of_senses, lemma)
            groups = undefined_groups(units, compared, defined, least=min_uses, min_score=min_score)
        else:
            kind = kind_of(transform)
            groups = outlier_groups(units, compared, kind=kind, least=min_uses, min_score=min_score)
        # Opening a sentence sets a vector apart as much as a sense does, where few uses do it.
        if (opens := is_opener[rows]).mean() <= _FEW_OPENERS:
            groups = [group for group in groups if opens[group.rows].mean() <= 0.5]
        yield _Finding(word, ids[rows], units, groups)


def headwords(session: Session, space: Space, entries: Sequence[lexicon.Entry]) -> list[Matrix]:
    """For each sense, the raw vectors of its lemma in its gloss and in its examples."""
    if not entries:
        return []
    texts = [sense_passages(entry, {}) for entry in entries]
    vectors, _ = gloss_vectors(session, space.model, [space.layer], list(chain(*texts)))
    return split_like(vectors, texts)


def lemmas_and_definitions(
    session: Session, definition_map: DefinitionMap, words: Sequence[Sequence[lexicon.Entry]]
) -> list[Matrix]:
    """For each word, under the map: its bare lemma, and then its senses' definitions."""
    entries = [[senses[0]._replace(synonyms=[], gloss=""), *senses] for senses in words]
    return split_like(mapped_definitions(session, definition_map, list(chain(*entries))), entries)


def by_inventory(
    session: Session, space: Space, uses: pa.Table, transform: Transform, inventory: str
) -> tuple[list[SenseUses], Floats]:
    """A word's uses under a dictionary's senses, and apart from them the groups that fit none.

    The commonest comes first. The second result has each use's confidence.
    """
    ids, words = uses["token_id"].to_numpy(), group_words(session, uses)
    training = lexicon.Training(session, None, [space])
    listed = lexicon.read_lexicon(
        training, [words[0].lemma], inventory=inventory, one_inventory=True
    )
    known = {word: listed.senses(lexicon.Word((word.lemma,), word.pos)) for word in words}
    if not any(known.values()):
        raise QueryError(
            f"{inventory} has no sense of {words[0].lemma!r}. Drop {option('inventory')}."
        )
    # A POS that the dictionary lacks is unexplained as a whole.
    apart = [(word.rows, 1.0) for word, senses in known.items() if not senses]
    known = {word: senses for word, senses in known.items() if senses}
    scorer, confidences = GlossScorer(training, [space], inventory), np.full(len(ids), np.nan)
    parts = []
    for finding in _findings(session, space, transform, uses, known, _LEAST_GROUP, _LEAST_SCORE):
        rows, senses = finding.word.rows, known[finding.word]
        raw = session.vectors(space).take(ids[rows])
        # Only a sample was grouped, so each use goes with the nearest of those.
        nearest = (unit_rows(transform(raw)) @ finding.units.T).argmax(axis=1)
        in_group = [np.isin(nearest, group.rows) for group in finding.groups]
        apart += [(rows[mask], g.score) for mask, g in zip(in_group, finding.groups, strict=True)]
        targets = replace(Targets.alone(scorer.transform(raw)), top_layer=raw)
        (scores,) = scorer.scores([(targets, senses)])
        assert scores.confidences is not None
        chosen = np.where(np.any(in_group, axis=0), -1, scores.order()[:, 0])
        for place, sense in enumerate(senses):
            mask, gloss = chosen == place, sense.entry.gloss if sense.entry else None
            parts.append((sense.name, gloss, rows[mask].tolist()))
            confidences[rows[mask]] = scores.confidences[mask, place]
    for number, (rows, score) in enumerate(apart, 1):
        parts.append((f"unexplained {number}", f"fits no sense of {inventory}", rows.tolist()))
        confidences[rows] = score
    by_size = enumerate(sorted(parts, key=lambda part: -len(part[2])))
    used = [SenseUses(name, gloss, rows, rows, n) for n, (name, gloss, rows) in by_size if rows]
    return used, confidences


def _ranking_row(finding: _Finding) -> dict[str, Any]:
    """A word's score and example are those of its surest group."""
    groups, count = finding.groups, sum(len(group.rows) for group in finding.groups)
    return {
        "lemma": finding.word.lemma,
        "pos": finding.word.pos,
        "n": len(finding.ids),
        "unexplained": count,
        "share": count / len(finding.ids),
        "score": groups[0].score if groups else 0.0,
        "groups": len(groups),
        "token_id": finding.typical_first(groups[0])[0] if groups else None,
    }


def _use_rows(session: Session, findings: Sequence[_Finding]) -> Iterator[dict[str, Any]]:
    number = 0
    for finding in findings:
        # The explained uses are a last group, which the others' collocates are set against.
        parts = np.full(len(finding.ids), len(finding.groups))
        for place, group in enumerate(finding.groups):
            parts[group.rows] = place
        collocates = collocate_words(session, finding.ids, parts) if finding.groups else []
        for group, words in zip(finding.groups, collocates, strict=False):
            number += 1
            about = {"group": number, "score": group.score, "nearest": group.nearest}
            about |= {"collocates": words, "lemma": finding.word.lemma, "pos": finding.word.pos}
            yield from (about | {"token_id": id_} for id_ in finding.typical_first(group))


def _with_lines(
    session: Session, space: Space, rows: list[dict[str, Any]], schema: pa.Schema
) -> pa.Table:
    ids = pa.array([row["token_id"] for row in rows], pa.int64()).drop_null()
    texts = with_text(session, pa.table({"token_id": ids}))
    lines = dict(zip(ids.to_pylist(), texts["kwic"].to_pylist(), strict=True))
    rows = [row | space._asdict() | {"kwic": lines.get(row["token_id"])} for row in rows]
    return pa.Table.from_pylist(rows, schema)


def _typical_uses(examples: int, report: Report) -> Report:
    rows = []
    for _, group in groupby(report.table.to_pylist(), itemgetter("group")):
        first, *others = members = list(group)
        words = ", ".join(first["collocates"])
        rows.append(first | {"n": len(members), "collocates": words, "typical": first["kwic"]})
        shown = ({"typical": use["kwic"]} for use in others[: examples - 1])
        rows += [{"model": first["model"], "layer": first["layer"]} | use for use in shown]
    return Report(pa.Table.from_pylist(rows, _SUMMARY), report.notes, report.queries)
