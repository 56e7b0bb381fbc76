"""The ranking of all words by change, and the account of one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.comparison import (
    FINDINGS,
    SCORES,
    Comparison,
    Grouped,
    GroupedUses,
    Settings,
    compare_word,
    ranks_by_distance,
)
from sensebase.analysis.change.measures import MEASURES
from sensebase.analysis.change.shuffling import SIGNIFICANT
from sensebase.analysis.citations import with_citations
from sensebase.analysis.induction.methods import typicality
from sensebase.analysis.induction.words import Word, WordRunner, with_text, with_vectors
from sensebase.analysis.lexicography.collocates import collocate_words, in_brief
from sensebase.analysis.transforms import Transform, chosen_transforms
from sensebase.analysis.uses import gloss_notes, with_glosses
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, Matrix
from sensebase.schema.choices import ChangeMeasure, Shuffle
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report, columns
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_MEASURED = pa.schema(
    [
        *columns("lemma pos: string, n: int64"),
        ("counts", pa.map_(pa.string(), pa.int64())),
        *SCORES,
        *FINDINGS,
        ("frequencies", pa.map_(pa.string(), pa.int64())),
    ]
)
COLUMNS = _MEASURED.insert(_MEASURED.names.index("shares_of"), pa.field("q_value", pa.float64()))
EXAMPLE_COLUMNS = pa.schema(
    [
        *columns("lemma pos group sense: string, n: int64, share: double, token_id: int64"),
        *SCORES,
        *columns("text kwic gloss citation: string, guessed: int64"),
        *FINDINGS,
    ]
)
# How many words a note names.
_NAMED = 5

Row = dict[str, Any]


def change(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    by: str,
    bin: int | None,
    measure: ChangeMeasure | None,
    shuffle: Shuffle,
    transform: str | None,
    permutations: int,
    min_uses: int,
    examples: int,
    seed: int,
    runner: WordRunner,
) -> Report:
    settings = Settings(measure, shuffle, permutations, min_uses, seed)
    grouped = GroupedUses(session, selection, spaces, by, bin, settings)
    transforms, transform_notes = chosen_transforms(session, selection, spaces, transform or "auto")
    if selection.lemma is None:
        report = _ranking(session, grouped, transforms, settings, runner)
    else:
        (batch,) = grouped.batches()
        report = _account(session, batch, transforms, settings, examples, selection.labels)
    notes = [*grouped.notes, *transform_notes, *report.notes]
    rows = report.table.select(["p_value", "only_in", "shares_of"]).to_pylist()
    untested = [row["p_value"] is None for row in rows if row["only_in"] is None]
    if any(untested):
        notes.append(_untested_note(shuffle, is_every_row=all(untested) or bool(selection.lemma)))
    if labels := selection.labels:
        notes.append(_label_note(labels, rows, min_uses))
    return replace(report, notes=tuple(notes))


def _untested_note(shuffle: Shuffle, *, is_every_row: bool) -> str:
    which = "There is" if is_every_row else "Some words are ranked after the others, and have"
    if shuffle == "uses":
        return f"{which} no p-value: too few uses for a test."
    return (
        f"{which} no p-value: too few documents for a test, which needs about four in each group. "
        "A difference may be one between authors or topics. If the documents are collections of "
        f"unrelated sentences, give {option('shuffle', 'uses')}."
    )


def _label_note(labels: str, rows: list[Row], min_uses: int) -> str:
    """Fresh clusters are named as saved ones are, and must not pass for them."""
    if all(row["shares_of"] == "senses" for row in rows):
        return f"The senses are those of the label set {labels}."
    return (
        f"The label set {labels} is used only for a word with {min_uses} labelled uses in each "
        "group. Other words are clustered afresh."
    )


def _ranking(
    session: Session,
    grouped: GroupedUses,
    transforms: dict[Space, Transform],
    settings: Settings,
    runner: WordRunner,
) -> Report:
    rows = []
    for space, transform in transforms.items():
        rows += _ranked(session.vectors(space), transform, grouped, settings, runner)
    size = "apd + prt" if ranks_by_distance(transform, settings) else "excess"
    kinds = sorted({row["shares_of"] for row in rows}, reverse=True)
    notes = [
        f"Ranked by score: {size}, scaled down where chance could explain it. excess is "
        f"{settings.measure or 'apd'} less its mean over {settings.permutations:,} shuffles.",
        f"jsd compares shares of {' where a word has enough, else of '.join(kinds)}.",
    ]
    for column in ("gained", "lost"):
        if words := list(dict.fromkeys(row["lemma"] for row in rows if row[column])):
            listed = abridged(words, _NAMED)
            notes.append(f"A sense is {column} from the first group to the last in: {listed}.")
    confined = {row["lemma"]: row["only_in"] for row in rows if row["only_in"] is not None}
    if confined:
        words = [f"{lemma} ({group})" for lemma, group in confined.items()]
        notes.append(f"Words that only one group has end the table: {abridged(words, _NAMED)}.")
    hidden: tuple[str, ...] = ("counts", "frequencies", "shares_of", "gained", "lost", "transform")
    if not confined:
        hidden += ("only_in",)
    return Report(pa.Table.from_pylist(rows, COLUMNS), tuple(notes), hidden=hidden)


def _ranked(
    vectors: Vectors,
    transform: Transform,
    grouped: GroupedUses,
    settings: Settings,
    runner: WordRunner,
) -> list[Row]:
    """Tested words by score, then the untested, then the words of one group by frequency."""
    from scipy.stats import false_discovery_control

    def measured(settings: Settings, only: set[tuple[str, str]] | None = None) -> Iterator[Row]:
        for batch in grouped.batches():
            words = [word for word in batch.words if only is None or (word.lemma, word.pos) in only]
            compare = partial(compare_word, vectors.space, transform, batch.names, settings)
            results = runner.map(partial(_scores, compare), vectors, batch.uses, words)
            groups = batch.uses["group"].to_numpy()
            for word, scores in zip(words, results, strict=True):
                sizes = np.bincount(groups[word.rows])
                yield scores | {
                    "lemma": word.lemma,
                    "pos": word.pos,
                    "n": len(word.rows),
                    "counts": [(batch.names[g], int(sizes[g])) for g in np.flatnonzero(sizes)],
                    "frequencies": list(batch.frequencies[word].items()),
                }

    rows = {(row["lemma"], row["pos"]): row for row in measured(settings)}
    tested = {word: row for word, row in rows.items() if row["p_value"] is not None}
    while tested:
        q_values = false_discovery_control([row["p_value"] for row in tested.values()])
        for row, q_value in zip(tested.values(), q_values.tolist(), strict=True):
            row["q_value"] = q_value
        # Among thousands of words, the least p-value that the shuffles allow can be too high to
        # be a finding. The few words that have it are shuffled more.
        least = 1 / (1 + settings.permutations)
        undecided = {
            word
            for word, row in tested.items()
            if row["p_value"] == least and row["q_value"] >= SIGNIFICANT
        }
        if not undecided:
            break
        settings = replace(settings, permutations=10 * settings.permutations + 9)
        for row in measured(settings, undecided):
            tested[row["lemma"], row["pos"]]["p_value"] = row["p_value"]

    def place(row: Row) -> tuple[float, ...]:
        if row["only_in"] is not None:
            return 2, -row["n"]
        return row["p_value"] is None, -row["score"], -row["excess"]

    return sorted(rows.values(), key=place)


def _scores(
    compare: Callable[[Word, pa.Table, Matrix], Comparison], word: Word, uses: pa.Table, raw: Matrix
) -> Row:
    """All that a worker need send back."""
    return compare(word, uses, raw).scores


def _account(
    session: Session,
    grouped: Grouped,
    transforms: dict[Space, Transform],
    settings: Settings,
    examples: int,
    labels: str | None,
) -> Report:
    """One lemma's typical uses, with its measures as notes."""
    rows, verdicts = list[Row](), []
    guesses = session.query(
        "SELECT token_id FROM labels SEMI JOIN uses USING (token_id)"
        f" WHERE label_set = {literal(labels)} AND score IS NOT NULL",
        {"uses": grouped.uses.select(["token_id"])},
    )[0].to_numpy()
    for space, transform in transforms.items():
        ids = grouped.uses["token_id"].to_numpy()
        for word, raw in with_vectors(session.vectors(space), ids, grouped.words):
            uses = grouped.uses.take(word.rows)
            comparison = compare_word(space, transform, grouped.names, settings, word, uses, raw)
            rows += _example_rows(session, grouped, comparison, examples, guesses)
            named = space if len(transforms) > 1 else None
            verdicts.append(_verdict(grouped, comparison, settings.measure or "apd", named))
    shown = pa.Table.from_pylist(rows, EXAMPLE_COLUMNS).select(
        ["token_id", "lemma", "pos", "sense"]
    )
    described = with_citations(session, with_glosses(session, with_text(session, shown)))
    for row, description in zip(rows, described.to_pylist(), strict=True):
        row |= description
        if row["shares_of"] == "clusters":
            row["gloss"] = row["collocates"]
    table = pa.Table.from_pylist(rows, EXAMPLE_COLUMNS)
    hidden = ["lemma", "token_id", "text", "gloss", "guessed", *SCORES.names[:-2], *FINDINGS.names]
    if len(grouped.words) == 1:
        hidden.append("pos")
    return Report(table, (*verdicts, *gloss_notes(table)), hidden=tuple(hidden))


def _example_rows(
    session: Session, grouped: Grouped, comparison: Comparison, examples: int, guesses: Ids
) -> Iterator[Row]:
    """For each group and each of its senses, the commonest first, the most typical uses."""
    word, senses = comparison.word, comparison.senses
    groups, ids = (grouped.uses[name].to_numpy()[word.rows] for name in ("group", "token_id"))
    are_clusters = comparison.scores["shares_of"] == "clusters"
    collocates = collocate_words(session, ids, senses) if are_clusters else []
    glosses = {sense: in_brief(words, [])[0] for sense, words in enumerate(collocates) if words}
    for group in np.unique(groups):
        counted = (groups == group) & (senses >= 0)
        sizes = np.bincount(senses[counted])
        for sense in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
            members = np.flatnonzero(counted & (senses == sense))
            scores = typicality(comparison.units[members], np.zeros_like(members))
            about = comparison.scores | {
                "lemma": word.lemma,
                "pos": word.pos,
                "group": grouped.names[group],
                "sense": comparison.sense_names[sense],
                "n": len(members),
                "share": len(members) / int(counted.sum()),
                "guessed": None if are_clusters else int(np.isin(ids[members], guesses).sum()),
                "collocates": glosses.get(sense),
            }
            for token_id in ids[members[np.argsort(-scores, kind="stable")[:examples]]].tolist():
                yield about | {"token_id": token_id}


def _verdict(grouped: Grouped, comparison: Comparison, measure: str, space: Space | None) -> str:
    word, scores = comparison.word, comparison.scores
    name = ", ".join(str(part) for part in (word.lemma, word.pos, space) if part)
    if scores["only_in"] is not None:
        others = [group for group in grouped.names if group != scores["only_in"]]
        return (
            f"{name}: {len(word.rows):,} uses in {scores['only_in']}, and none in "
            f"{abridged(others, 8)}."
        )
    apd, prt, jsd, excess = (f"{scores[key]:.3f}" for key in (*MEASURES, "excess"))
    p_value = "" if scores["p_value"] is None else f", p = {scores['p_value']:.3g}"
    groups = grouped.uses["group"].to_numpy()[word.rows]
    span = f"from {grouped.names[groups.min()]} to {grouped.names[groups.max()]}"
    sentences = [
        f"{name}: apd {apd}, prt {prt}, jsd of {scores['shares_of']} {jsd}.",
        f"Excess {measure} {excess}{p_value}.",
    ]
    for column in ("gained", "lost"):
        if scores[column]:
            sentences.append(f"{column.capitalize()} {span}: {', '.join(scores[column])}.")
    return " ".join(sentences)
