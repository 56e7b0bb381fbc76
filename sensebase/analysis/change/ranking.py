"""The ranking of all words by change, and the account of one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.comparison import (
    Comparison,
    GroupedUses,
    Row,
    Settings,
    compare_word,
    ranks_by_distance,
)
from sensebase.analysis.change.measures import SIGNIFICANT
from sensebase.analysis.citations import with_citations
from sensebase.analysis.induction.methods import typicality
from sensebase.analysis.induction.words import map_words, with_text, with_vectors
from sensebase.analysis.lexicography.collocates import collocate_words, in_brief
from sensebase.analysis.lexicography.labelled import stored_labels
from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import gloss_notes, with_glosses
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Floats, Matrix, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.workers import Workers

_SCORES = "apd prt jsd excess p_value"
_SPACE = "shares_of model: string, layer: int32"
_FINDINGS = "score: double, gained lost: string[], only_in transform: string"
_COUNTS = pa.map_(pa.string(), pa.int64())
COLUMNS = pa.schema(
    [
        *columns("lemma pos: string, n: int64"),
        ("counts", _COUNTS),
        *columns(f"{_SCORES} q_value: double, {_SPACE}, {_FINDINGS}"),
        ("frequencies", _COUNTS),
    ]
)
EXAMPLE_COLUMNS = columns(
    f"lemma pos group sense: string, n: int64, share: double, token_id: int64, {_SCORES}: double,"
    f" {_SPACE}, text kwic gloss citation: string, guessed: int64, {_FINDINGS}"
)
_SHOWN_OF_EXAMPLES = ("group", "sense", "n", "share", "model", "layer", "kwic", "citation")


def ranking(grouped: GroupedUses, settings: Settings, workers: Workers) -> Report:
    """For each space: tested words by score, then the untested, then the words of one group."""
    session, spaces = grouped.session, grouped.study.spaces
    transforms, notes = chosen_transforms(grouped.study, "auto")

    def compared(space: Space, settings: Settings, only: Sequence[Row] = ()) -> Iterator[Row]:
        wanted = {(row["lemma"], row["pos"]) for row in only}
        for uses, counted in grouped.batches(settings, [row["lemma"] for row in only]):
            words = [word for word in counted if not only or (word.lemma, word.pos) in wanted]
            work = partial(compare_word, transforms[space], settings)
            comparisons = map_words(workers, work, session.vectors(space), uses, words)
            for word, (scores, _, _) in zip(words, comparisons, strict=True):
                yield dict.fromkeys(COLUMNS.names) | counted[word] | scores | space._asdict()

    rows = []
    for space in spaces:
        ranked, permutations = list(compared(space, settings)), settings.permutations
        tested = [row for row in ranked if row["p_value"] is not None]
        # Among thousands of words, the least p-value that the shuffles allow can be too high to
        # be a finding. The few words that have it are shuffled more.
        while undecided := _add_q_values(tested, permutations):
            permutations = 10 * permutations + 9
            again = compared(space, replace(settings, permutations=permutations), undecided)
            for row, longer in zip(undecided, again, strict=True):
                row["p_value"] = longer["p_value"]
        rows += sorted(ranked, key=_place)

    by_distance = ranks_by_distance(transforms[spaces[0]], settings)
    size = "apd + prt" if by_distance else f"the excess of {settings.measure or 'apd'}"
    notes = [
        f"Ranked by {size} between {grouped.description}, discounted if chance explains it.",
        *grouped.notes,
        *notes,
        *_caveats(rows, settings, grouped.selection.labels),
    ]
    changed = {
        column: abridged(list(dict.fromkeys(row["lemma"] for row in rows if row[column])), 5)
        for column in ("gained", "lost")
    }
    if findings := [f"{column} in {words}" for column, words in changed.items() if words]:
        notes.append(f"From the first group to the last, a sense is {', and '.join(findings)}.")
    table = pa.Table.from_pylist(rows, COLUMNS)
    hidden = ["counts", "frequencies", "shares_of", "gained", "lost", "transform"]
    hidden += [] if table["only_in"].drop_null() else ["only_in"]
    return Report(table, tuple(notes), hidden=tuple(hidden))


def _add_q_values(tested: list[Row], permutations: int) -> list[Row]:
    """Returns the rows that beat every shuffle, and yet are no finding."""
    q_values = benjamini_hochberg(np.array([row["p_value"] for row in tested]))
    for row, q_value in zip(tested, q_values.tolist(), strict=True):
        row["q_value"] = q_value
    least = 1 / (1 + permutations)
    return [row for row in tested if row["p_value"] == least and row["q_value"] >= SIGNIFICANT]


def benjamini_hochberg(p_values: Floats) -> Floats:
    """As SciPy's `false_discovery_control`, whose import takes as long as testing twenty words."""
    descending = np.argsort(-p_values)
    scaled = p_values[descending] * len(p_values) / np.arange(len(p_values), 0, -1)
    return np.minimum.accumulate(scaled)[np.argsort(descending)]


def _place(row: Row) -> tuple[float, ...]:
    if row["only_in"] is not None:
        return 2, -row["n"]
    return row["p_value"] is None, -row["score"], -row["excess"]


def _caveats(rows: list[Row], settings: Settings, labels: str | None) -> Iterator[str]:
    untested = [row["p_value"] is None for row in rows if row["only_in"] is None]
    which = "There is" if all(untested) else "Some words have"
    if any(untested) and settings.shuffle == "uses":
        yield f"{which} no p-value: too few uses for a test."
    elif any(untested):
        yield (
            f"{which} no p-value: too few documents (a test needs about four in each group), so "
            "a difference may be one between authors. If a document's sentences are unrelated, "
            f"give {option('shuffle', 'uses')}."
        )
    # Fresh clusters are named as saved ones are, and must not pass for them.
    if labels and any(row["shares_of"] == "clusters" for row in rows):
        yield f"A word without {settings.min_uses} labels in each group is clustered afresh."


def account(grouped: GroupedUses, settings: Settings, examples: int) -> Report:
    """One lemma's typical uses, with its measures as notes."""
    session, selection = grouped.session, grouped.selection
    [(batch, words)] = grouped.batches(settings)
    transforms, notes = chosen_transforms(grouped.study, "auto")
    rows, verdicts = [], []
    for space, applied in transforms.items():
        ids = batch["token_id"].to_numpy()
        for word, raw in with_vectors(session.vectors(space), ids, list(words)):
            uses = batch.take(word.rows)
            comparison = compare_word(applied, settings, uses, raw)
            about = dict.fromkeys(COLUMNS.names) | words[word] | comparison.scores | space._asdict()
            typical = _typical_uses(grouped, uses, unit_rows(applied(raw)), comparison, examples)
            rows += [about | row for row in typical]
            if about["only_in"] is not None:
                verdicts.append(f"{word.lemma} occurs in no group but {about['only_in']}.")
            elif len(transforms) == 1:
                verdicts.append(_verdict(about, settings))
    shown = pa.Table.from_pylist(rows, columns("token_id: int64, lemma pos sense: string"))
    described = with_citations(session, with_glosses(session, with_text(session, shown)))
    # Where the senses are clusters, a row has its own gloss.
    rows = [text | row for row, text in zip(rows, described.to_pylist(), strict=True)]
    table = pa.Table.from_pylist(rows, EXAMPLE_COLUMNS)
    notes = [*grouped.notes, *notes, *_caveats(rows, settings, selection.labels), *verdicts]
    visible = [*_SHOWN_OF_EXAMPLES, *(["pos"] if len(words) > 1 else [])]
    # Several spaces' measures are easier to compare in columns than in a note each.
    visible += ["excess", "p_value"] if len(transforms) > 1 else []
    hidden = tuple(name for name in EXAMPLE_COLUMNS.names if name not in visible)
    return Report(table, (*notes, *gloss_notes(table)), hidden=hidden)


def _typical_uses(
    grouped: GroupedUses, uses: pa.Table, units: Matrix, comparison: Comparison, examples: int
) -> Iterator[Row]:
    """Those of each group and each of its senses, the commonest first."""
    session, (scores, senses, names) = grouped.session, comparison
    groups, ids = uses["group"].to_numpy(), uses["token_id"].to_numpy()
    is_guess = stored_labels(session, grouped.selection.labels, ids)["score"].is_valid().to_numpy()
    near = collocate_words(session, ids, senses) if scores["shares_of"] == "clusters" else None
    for group in np.unique(groups):
        counted = (groups == group) & (senses >= 0)
        sizes = np.bincount(senses[counted])
        for sense in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
            members = np.flatnonzero(counted & (senses == sense))
            row = {
                "group": uses["group_name"][members[0]].as_py(),
                "sense": names[sense],
                "n": len(members),
                "share": len(members) / int(counted.sum()),
            }
            if near is None:
                row["guessed"] = int(is_guess[members].sum())
            else:
                row["gloss"] = "".join(in_brief(near[sense], [])) or None
            order = np.argsort(-typicality(units[members], np.zeros_like(members)), kind="stable")
            yield from (row | {"token_id": token} for token in ids[members[order[:examples]]])


def _verdict(row: Row, settings: Settings) -> str:
    p_value = "" if row["p_value"] is None else f", p = {row['p_value']:.3g}"
    verdict = (
        f"{', '.join(filter(None, (row['lemma'], row['pos'])))}: apd {row['apd']:.3f}, "
        f"prt {row['prt']:.3f}, jsd of {row['shares_of']} {row['jsd']:.3f}. "
        f"Excess {settings.measure or 'apd'} {row['excess']:.3f}{p_value}."
    )
    (first, _), *_, (last, _) = row["counts"]
    for column in (column for column in ("gained", "lost") if row[column]):
        verdict += f" {column.capitalize()} from {first} to {last}: {', '.join(row[column])}."
    return verdict
