"""`spread`: from a few labelled uses of a word to all of them."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.words import with_text
from sensebase.analysis.lexicography import labelled
from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import Study, space_columns
from sensebase.errors import QueryError
from sensebase.messages import WHOLE_TABLE, call, option
from sensebase.schema.arrays import Floats, Ids, Matrix, batched, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.labels import Label, Labels
from sensebase.store.sql.session import Session

COLUMNS = columns(
    "token_id: int64, label: string, score: double, given: bool, suggested: string,"
    " priority: int64, kwic model: string, layer: int32"
)
_SUMMARY = columns(
    "why: string, token_id: int64, label: string, score: double, kwic model: string, layer: int32"
)


@dataclass(frozen=True)
class Settings:
    """The defaults are near the best on the development words of benchmarks/lexicography.py.

    Attributes:
        rounds: how often the guesses move the senses' means.
        guess_weight: what a guess counts for in a mean, beside a given label.
        sharpness: the log-odds lost by lying one usual distance further from a mean.
        prior_weight: how far a sense's share of the uses counts for it.
        outlier_distance: at so many usual distances, a use is as likely to have none of the senses.
        doubt: a given label looks wrong if another has this much of the labelled senses' chances.
    """

    rounds: int = 2
    guess_weight: float = 0.03
    sharpness: float = 4.0
    prior_weight: float = 0.5
    outlier_distance: float = 2.5
    doubt: float = 0.8


SETTINGS = Settings()
# Keeps the odds finite where sentences repeat.
_LEAST_DISTANCE = 1e-4


def probabilities(units: Matrix, given: Ids, settings: Settings = SETTINGS) -> Floats:
    """(uses, senses), by soft k-means from the given uses. `given` is -1 for the others.

    Each use is left out of the means that it is compared with, so a given one is judged as any
    other. What a row lacks of 1 is the chance of a sense that nobody has labelled.
    """
    points = units.astype(np.float64)
    fixed = (given[:, None] == np.arange(given.max() + 1)).astype(np.float64)
    weights, sizes = fixed, np.ones(fixed.shape[1])
    for _ in range(settings.rounds + 1):
        distances = _distances_to_means(points, weights)
        nearest = distances.min(axis=1)
        usual = max(float(np.median(nearest[np.isfinite(nearest)].tolist() or 1)), _LEAST_DISTANCE)
        odds = settings.prior_weight * np.log(sizes / sizes.max())
        odds = odds - settings.sharpness * distances / usual
        none = -settings.sharpness * settings.outlier_distance
        top = odds.max(axis=1, keepdims=True).clip(none)
        # Far from every sense the nearest one must still show, so nothing may round to 0.
        shares = np.exp((odds - top).clip(-600)) * np.isfinite(odds)
        shares /= shares.sum(axis=1, keepdims=True) + np.exp(none - top)
        weights = np.where(given[:, None] >= 0, fixed, settings.guess_weight * shares)
        sizes = fixed.sum(axis=0) + shares[given < 0].sum(axis=0)
    chances: Floats = shares
    return chances


def _distances_to_means(points: Floats, weights: Floats) -> Floats:
    """The cosine distance to each weighted mean of the other points. Infinite if it has none."""
    sums, lengths = weights.T @ points, np.einsum("ij,ij->i", points, points)[:, None]
    products = points @ sums.T
    squares = np.einsum("ij,ij->i", sums, sums) - 2 * weights * products + weights**2 * lengths
    cosines = (products - weights * lengths) / np.sqrt(squares.clip(1e-12))
    return np.where(weights.sum(axis=0) - weights > 1e-3, 1 - cosines.clip(-1, 1), np.inf)


def doubted(units: Matrix, given: Ids, settings: Settings = SETTINGS) -> tuple[Ids, Ids]:
    """The given uses that seem to have another sense, the clearest first, and that sense.

    That a sense is rare is no reason to doubt a person. A sense's only use cannot be judged.
    """
    shares = probabilities(units, given, replace(settings, prior_weight=0))
    has_others = np.bincount(given[given >= 0])[given] > 1
    is_clear = shares.max(axis=1) >= settings.doubt * shares.sum(axis=1)
    differs = (shares.argmax(axis=1) != given) & is_clear
    rows = np.flatnonzero((given >= 0) & has_others & differs)
    rows = rows[np.argsort(-shares[rows].max(axis=1), kind="stable")]
    return rows, shares[rows].argmax(axis=1)


_CANDIDATES = 1000


def worth_checking(units: Matrix, given: Ids, scores: Floats, count: int) -> list[int]:
    """The guesses whose labels would tell most: unsure ones, that have unsure ones like them.

    Each is chosen to bring the unsure uses nearest to a labelled one, given those before it. So
    they differ from each other, and a sense that nobody has labelled comes up early.
    """
    free = np.flatnonzero(given < 0)
    rows = free[np.argsort(scores[free], kind="stable")[:_CANDIDATES]]
    cosines, unsure = units[rows] @ units[rows].T, 1 - scores[rows] + 1e-9
    parts = batched(units[given >= 0], _CANDIDATES)
    covered = np.max([(units[rows] @ part.T).max(axis=1) for part in parts], axis=0)
    chosen: list[int] = []
    for _ in range(min(count, len(rows))):
        gains = np.sqrt(unsure) * ((cosines - covered).clip(0) @ unsure)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, cosines[chosen[-1]])
    return [int(rows[place]) for place in chosen]


def spread(study: Study, revise: bool, offer: int) -> Report:
    """A row per use: the doubted labels, the guesses to check, and then the rest by id."""
    session, (space,), selection, _ = study
    uses, notes = labelled.labelled_uses(session, selection, space)
    ids, lemma = uses["token_id"].to_numpy(), uses["lemma"][0].as_py()
    guesses = labelled.are_guesses(session, selection.labels, uses)
    kept = uses["sense"].is_valid().to_numpy() & ~(guesses & revise)
    names = sorted(uses["sense"].filter(kept).unique().to_pylist())
    if not names:
        raise QueryError(
            f"No selected use of {lemma!r} has a label in the set {selection.labels}. Label a few "
            f"of each sense first: {call('label', data='FILE', save=selection.labels)}"
        )
    places = {name: place for place, name in enumerate(names)}
    given = np.where(kept, [places.get(name, -1) for name in uses["sense"].to_pylist()], -1)
    transforms, transform_notes = chosen_transforms(study, "auto")
    units = unit_rows(transforms[space](session.vectors(space).take(ids)))

    shares = probabilities(units, given)
    best, scores = shares.argmax(axis=1), shares.max(axis=1)
    wrong, likelier = doubted(units, given)
    if len(wrong):
        confirmed = labelled.confirmed_labels(session, str(selection.labels))
        unanswered = [(ids[row], names[given[row]]) not in confirmed for row in wrong]
        wrong, likelier = wrong[unanswered], likelier[unanswered]
    first = [*wrong.tolist(), *worth_checking(units, given, scores, offer)]
    priority, suggested = np.zeros(len(ids), np.int64), np.full(len(ids), None, object)
    priority[first] = 1 + np.arange(len(first))
    suggested[wrong] = [names[sense] for sense in likelier]
    rows = {
        "token_id": ids,
        "label": [names[sense] for sense in np.where(kept, given, best)],
        "score": pa.array(np.where(kept, uses["score"].to_numpy(), scores), from_pandas=True),
        "given": kept,
        "suggested": pa.array(suggested, pa.string()),
        "priority": pa.array(priority, mask=priority == 0),
        **space_columns(space, len(ids)),
    }
    table = with_text(session, pa.table(rows).sort_by("priority")).select(COLUMNS.names)
    if len(names) == 1:
        notes.append(f"Only {names[0]!r} is labelled, so every use gets it. Read the low scores.")
    if dissolved := sorted({*uses["sense"].drop_null().to_pylist()} - {*names}):
        notes.append(
            f"None of your labels is {' or '.join(dissolved)}, so those uses are guessed again."
        )
    if guesses.any() and not revise:
        notes.append(
            f"Given labels with a score, as guesses have: {guesses.sum():,}. "
            f"{option('revise', True)} guesses them again."
        )
    counts = Counter(zip(table["label"].to_pylist(), table["given"].to_pylist(), strict=True))
    tally = ", ".join(f"{name} {counts[name, True]:,} + {counts[name, False]:,}" for name in names)
    notes = [f"Uses of {lemma}, given + guessed: {tally}.", *notes, *transform_notes]
    return Report(table, tuple(notes), shorten=_first_to_check)


def _first_to_check(report: Report) -> Report:
    rows = [
        row | {"why": f"looks like {row['suggested']}" if row["given"] else "check next"}
        for row in report.table.filter(report.table["priority"].is_valid()).to_pylist()
    ]
    notes = (*report.notes, f"For every use: {WHOLE_TABLE}.")
    return Report(pa.Table.from_pylist(rows, _SUMMARY), notes, report.queries)


def labels_to_save(session: Session, rows: pa.Table, save: str) -> tuple[Labels, list[str]]:
    """The rows as labels, less those for which the set `save` has a person's label, and notes."""
    stored = labelled.stored_labels(session, save, rows["token_id"].to_numpy()).to_pylist()
    labels, disputed = {}, 0
    for row, old in zip(rows.to_pylist(), (Label(*s.values()) for s in stored), strict=True):
        if old.is_persons:
            disputed += old.name != row["label"]
        elif old != (new := Label(row["label"], row["score"])):
            labels[row["token_id"]] = new
    notes = [f"Saved {len(labels):,} labels in the set {save}."]
    if disputed:
        notes.append(f"A person's labels in {save} that differ, and were kept: {disputed:,}.")
    return labels, notes
