"""The ranking of all words by change, and the account of one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.comparison import (
    SCORES,
    Comparison,
    Grouped,
    compare_words,
    group_uses,
)
from sensebase.analysis.change.measures import MEASURES
from sensebase.analysis.induction.methods import typicality
from sensebase.analysis.induction.words import with_text
from sensebase.analysis.uses import Scope, gloss_notes, with_glosses
from sensebase.errors import check_choice
from sensebase.schema.result import Result
from sensebase.store.log.entries import Space
from sensebase.store.sql.session import Session

_WORD = [("lemma", pa.string()), ("pos", pa.string())]
_RANKING = pa.schema(
    [
        *_WORD,
        ("n", pa.int64()),
        ("counts", pa.map_(pa.string(), pa.int64())),
        *SCORES,
    ]
).insert(4 + SCORES.get_field_index("p_value") + 1, pa.field("q_value", pa.float64()))
_EXAMPLES = pa.schema(
    [
        *_WORD,
        ("group", pa.string()),
        ("sense", pa.string()),
        ("n", pa.int64()),
        ("share", pa.float64()),
        ("token_id", pa.int64()),
        *SCORES,
    ]
)


def change(
    session: Session,
    spaces: list[Space],
    scope: Scope,
    by: str,
    *,
    measure: str,
    permutations: int,
    min_uses: int,
    examples: int,
    seed: int,
) -> Result:
    check_choice("measure", measure, MEASURES)
    grouped = group_uses(session, scope, spaces, by, min_uses)
    rows: list[dict[str, Any]] = []
    notes = list(grouped.notes)
    for space in spaces:
        comparisons = compare_words(
            session.vectors(space),
            grouped,
            measure=measure,
            permutations=permutations,
            min_uses=min_uses,
            seed=seed,
        )
        if scope.lemma is None:
            rows += _ranked(grouped, comparisons)
            continue
        for comparison in comparisons:
            rows += _example_rows(grouped, comparison, examples)
            notes.append(_verdict(comparison, measure, space if len(spaces) > 1 else None))

    if scope.lemma is None:
        table = pa.Table.from_pylist(rows, _RANKING)
        notes.append(f"Ranked by excess: {measure} less its mean over {permutations:,} shuffles.")
        kinds = sorted({row["shares_of"] for row in rows}, reverse=True)
        notes.append(f"jsd compares shares of {' where a word has enough, else of '.join(kinds)}.")
        hidden = ["counts", "shares_of"]
    else:
        table = with_glosses(session, with_text(session, pa.Table.from_pylist(rows, _EXAMPLES)))
        notes += gloss_notes(table)
        hidden = ["lemma", "token_id", "text", "gloss", *SCORES.names[:-2]]
        hidden += ["pos"] if len(grouped.words) == 1 else []
    if labels := scope.selection.labels:
        notes.append(_label_note(labels, rows, min_uses))
    return Result(table, tuple(notes), session.queries, tuple(hidden))


def _label_note(labels: str, rows: list[dict[str, Any]], min_uses: int) -> str:
    """Fresh clusters are named as saved ones are, and must not pass for them."""
    if all(row["shares_of"] == "senses" for row in rows):
        return f"The senses are those of the label set {labels}."
    return (
        f"The label set {labels} is used only for a word with {min_uses} labelled uses in each "
        "group. Other words are clustered afresh."
    )


def _ranked(grouped: Grouped, comparisons: Iterator[Comparison]) -> list[dict[str, Any]]:
    from scipy.stats import false_discovery_control

    rows = []
    for comparison in comparisons:
        word = comparison.word
        sizes = np.bincount(grouped.groups[word.rows])
        counts = [(grouped.names[group], int(sizes[group])) for group in np.flatnonzero(sizes)]
        about = {"lemma": word.lemma, "pos": word.pos, "n": len(word.rows), "counts": counts}
        rows.append(about | comparison.scores)
    q_values = np.atleast_1d(false_discovery_control([row["p_value"] for row in rows]))
    for row, q_value in zip(rows, q_values.tolist(), strict=True):
        row["q_value"] = q_value
    return sorted(rows, key=lambda row: -row["excess"])


def _example_rows(
    grouped: Grouped, comparison: Comparison, examples: int
) -> Iterator[dict[str, Any]]:
    """For each group and each of its senses, the commonest first, the most typical uses."""
    word, senses = comparison.word, comparison.senses
    groups, uses = grouped.groups[word.rows], grouped.uses.take(word.rows)
    for group in np.unique(groups):
        counted = (groups == group) & (senses >= 0)
        sizes = np.bincount(senses[counted])
        for sense in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
            members = np.flatnonzero(counted & (senses == sense))
            scores = typicality(comparison.units[members], np.zeros_like(members))
            is_cluster = comparison.scores["shares_of"] == "clusters"
            for use in uses.take(
                members[np.argsort(-scores, kind="stable")[:examples]]
            ).to_pylist():
                yield comparison.scores | {
                    "lemma": word.lemma,
                    "pos": word.pos,
                    "group": grouped.names[group],
                    "sense": f"{word.lemma}#{sense + 1}" if is_cluster else use["sense"],
                    "n": len(members),
                    "share": len(members) / int(counted.sum()),
                    "token_id": use["token_id"],
                }


def _verdict(comparison: Comparison, measure: str, space: Space | None) -> str:
    word, scores = comparison.word, comparison.scores
    name = ", ".join(str(part) for part in (word.lemma, word.pos, space) if part)
    apd, prt, jsd, excess = (f"{scores[key]:.3f}" for key in (*MEASURES, "excess"))
    return (
        f"{name}: apd {apd}, prt {prt}, jsd of {scores['shares_of']} {jsd}. "
        f"Excess {measure} {excess}, p = {scores['p_value']:.3g}."
    )
