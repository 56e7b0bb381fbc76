"""How sure a score is, and whether it differs from that of another model or layer.

Every score here is a ratio of two sums over words, as F1 is the right answers over the instances.
Uses of one word succeed or fail together, so it is words that are resampled, never single uses.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Floats
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State

RESAMPLES = 1000
_BATCHES = 10
_FEWEST_WORDS = 5
# A swap that changes nothing must count as a tie, whatever the rounding.
_TIE = 1e-9
_ENDINGS = ("low", "high", "diff", "p")

# For each measure, (words, 2): what each word adds to its numerator and to its denominator.
WordSums = Mapping[str, Floats]


def as_sums(totals: Floats, counts: Floats | int = 1) -> Floats:
    """(words, 2): each total beside its count, or two zeros where it is NaN."""
    return np.column_stack([np.nan_to_num(totals), counts * ~np.isnan(totals)])


def estimate_columns(measures: Iterable[str]) -> pa.Schema:
    names = " ".join(f"{measure}_{ending}" for measure in measures for ending in _ENDINGS)
    return columns(f"{names}: double, against: string")


def estimates(
    sums: Mapping[Space, WordSums], space: Space, reference: Space | None
) -> dict[str, Any]:
    """The `estimate_columns` of one space's row. All the spaces have the same words in order."""
    row: dict[str, Any] = {}
    for name, words in sums[space].items():
        if bounds := interval(words):
            row[f"{name}_low"], row[f"{name}_high"] = bounds
        if reference and (test := paired_test(words, sums[reference][name])):
            row[f"{name}_diff"], row[f"{name}_p"] = test
            row["against"] = str(reference)
    return row


def interval(words: Floats) -> tuple[float, float] | None:
    """The 95% bootstrap interval, or None if the words are too few."""
    from scipy.special import ndtr, stdtrit

    words = words[words[:, 1] > 0]
    if (count := len(words)) < _FEWEST_WORDS:
        return None
    random, size = np.random.default_rng(0), (RESAMPLES // _BATCHES, count)
    draws = (random.integers(count, size=size) for _ in range(_BATCHES))
    scores = np.concatenate([words[draw, 0].sum(1) / words[draw, 1].sum(1) for draw in draws])
    # Plain percentiles are too narrow for few words, so they are widened as a t interval is.
    tail = ndtr(stdtrit(count - 1, 0.025) * np.sqrt(count / (count - 1)))
    low, high = np.quantile(scores, [tail, 1 - tail]).tolist()
    return low, high


def paired_test(words: Floats, reference: Floats) -> tuple[float, float] | None:
    """The difference in score, and its two-sided p-value when words swap sides at random."""
    if not words[:, 1].any() or not reference[:, 1].any():
        return None
    random, size = np.random.default_rng(0), (RESAMPLES // _BATCHES, len(words))
    swaps = (random.random(size) < 0.5 for _ in range(_BATCHES))
    moved = np.vstack([swapped @ (reference - words) for swapped in swaps])
    # The first row swaps nothing, and so gives the real difference.
    moved[0] = 0
    ours, theirs = words.sum(axis=0) + moved, reference.sum(axis=0) - moved
    differences = ours[:, 0] / ours[:, 1] - theirs[:, 0] / theirs[:, 1]
    return float(differences[0]), float(np.mean(abs(differences) >= abs(differences[0]) - _TIE))


def references(
    state: State, spaces: Sequence[Space], against: str | int | None, by: str | None
) -> dict[Space, Space]:
    """What each space is tested against, from a model, a layer, or both as MODEL:LAYER.

    Where the name fits several spaces, each is the reference of its own model or layer.
    """
    if against is None:
        return {}
    if by is not None:
        raise InputError(f"{option('against')} tests totals. Leave it out, or {option('by', by)}.")

    def names(space: Space) -> list[str]:
        layers = (space.layer, space.layer - state.models[space.model].layers - 1)
        return [space.model, *map(str, layers), *(f"{space.model}:{layer}" for layer in layers)]

    named = [space for space in spaces if str(against).strip() in names(space)]
    chosen = {}
    for space in (space for space in spaces if space not in named):
        fitting = [r for r in named if len(named) == 1 or r.model == space.model] or [
            r for r in named if r.layer == space.layer and r.model == against
        ]
        if len(fitting) == 1:
            chosen[space] = fitting[0]
    if not chosen or len(chosen) + len(named) < len(spaces):
        compared = abridged([f"{space.model}:{space.layer}" for space in spaces], 12)
        raise InputError(
            f"{option('against', against)} must pick, for every other row, one of the models and "
            f"layers that are compared: {compared}. Name one of those, or compare more with "
            f"{option('model')} or {option('layers')}."
        )
    return chosen


def with_seen_shown(report: Report) -> Report:
    """People see the column `seen`, and what it means, only if it counts something."""
    if not any(report.table["seen"].to_pylist()):
        return replace(report, hidden=(*report.hidden, "transform", "seen"))
    note = "seen counts the words that the sense space was fitted on, whose scores it flatters."
    return replace(report, notes=(*report.notes, note), hidden=(*report.hidden, "transform"))


def with_estimates_shown(report: Report, headline: str, baseline: str | None = None) -> Report:
    """People see only the `headline` measure's estimates, and the `baseline` method once."""
    table, notes = report.table, []
    names = [name for name in table.column_names if name.rpartition("_")[2] in _ENDINGS]
    shown = [n for n in names if n.rpartition("_")[0] == headline and table[n].drop_null()]
    if f"{headline}_low" in shown:
        notes.append(f"{headline}_low and {headline}_high bound 95% of resamples of the words.")
    if tested := table["against"].unique().drop_null().to_pylist():
        notes.append(f"{headline}_diff and {headline}_p are paired, against {' or '.join(tested)}.")
    hidden = [n for n in (*report.hidden, "against", *names) if n not in shown]
    return replace(
        report,
        notes=(*report.notes, *notes),
        hidden=tuple(dict.fromkeys(hidden)),
        shorten=partial(_baseline_once, baseline) if baseline else None,
    )


def _baseline_once(baseline: str, report: Report) -> Report:
    """It reads no vector, so its rows are the same for every model and layer."""
    rows = report.table.to_pylist()
    spaces = list(dict.fromkeys((row["model"], row["layer"]) for row in rows))
    if len(spaces) == 1:
        return report
    once = [
        row | dict.fromkeys(("model", "layer", "layers"))
        for row in rows
        if row["method"] == baseline and (row["model"], row["layer"]) == spaces[0]
    ]
    others = [row for row in rows if row["method"] != baseline]
    return replace(report, table=pa.Table.from_pylist([*others, *once], report.table.schema))
