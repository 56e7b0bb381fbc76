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
from sensebase.analysis.transforms import Transform, check_transform, chosen_transforms
from sensebase.analysis.uses import gloss_notes, with_glosses
from sensebase.errors import check_choice, check_count
from sensebase.messages import option
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_MEASURED = pa.schema(
    [*columns("lemma pos: string, n: int64"), ("counts", pa.map_(pa.string(), pa.int64())), *SCORES]
)
COLUMNS = _MEASURED.insert(_MEASURED.names.index("shares_of"), pa.field("q_value", pa.float64()))
_EXAMPLES = pa.schema(
    [*columns("lemma pos group sense: string, n: int64, share: double, token_id: int64"), *SCORES]
)
EXAMPLE_COLUMNS = pa.schema([*_EXAMPLES, *columns("text kwic gloss: string")])

# q is Benjamini and Hochberg's: the least p × words / rank of this word and all with a larger p.
_RANKING = """
SELECT *, min(p_value / relative_rank) OVER (ORDER BY p_value DESC) AS q_value
FROM (SELECT *, cume_dist() OVER (ORDER BY p_value) AS relative_rank FROM measured)
ORDER BY {} DESC, lemma, pos
"""


def change(
    session: Session,
    spaces: list[Space],
    selection: Selection,
    by: str,
    bin: int | None,
    measure: str | None,
    transform: str | None,
    permutations: int,
    min_uses: int,
    examples: int,
    seed: int,
) -> Report:
    tested = measure or "apd"
    check_choice("measure", tested, MEASURES)
    check_transform(transform)
    check_count("permutations", permutations)
    check_count("min_uses", min_uses)
    check_count("examples", examples)
    check_count("seed", seed, least=0)
    grouped = group_uses(session, selection, spaces, by, bin, min_uses)
    rows: list[dict[str, Any]] = []
    transforms, said = chosen_transforms(session, selection, spaces, transform or "auto")
    notes, orders = [*grouped.notes, *said], {}
    for space in spaces:
        order = orders[space] = ranked_by(transforms[space], measure)
        comparisons = compare_words(
            session.vectors(space),
            transforms[space],
            grouped,
            measure=tested,
            permutations=permutations,
            min_uses=min_uses,
            seed=seed,
        )
        if selection.lemma is None:
            rows += _ranked(session, grouped, comparisons, order).to_pylist()
            continue
        for comparison in comparisons:
            rows += _example_rows(grouped, comparison, examples)
            notes.append(_verdict(comparison, tested, space if len(spaces) > 1 else None))

    if selection.lemma is None:
        table = pa.Table.from_pylist(rows, COLUMNS)
        excess = f"{tested} less its mean over {permutations:,} shuffles"
        notes += [
            f"Ranked by excess: {excess}."
            if order == "excess"
            else f"Ranked by {order}, which is also high for a word that always had many senses: "
            f"check q_value. excess is {excess}, and {option('measure', tested)} ranks by that."
            for order in dict.fromkeys(orders.values())
        ]
        kinds = sorted({row["shares_of"] for row in rows}, reverse=True)
        notes.append(f"jsd compares shares of {' where a word has enough, else of '.join(kinds)}.")
        hidden = ["counts", "shares_of"]
    else:
        table = with_glosses(session, with_text(session, pa.Table.from_pylist(rows, _EXAMPLES)))
        notes += gloss_notes(table)
        hidden = ["lemma", "token_id", "text", "gloss", *SCORES.names[:-2]]
        hidden += ["pos"] if len(grouped.words) == 1 else []
    if labels := selection.labels:
        notes.append(_label_note(labels, rows, min_uses))
    return Report(table, tuple(notes), hidden=tuple(hidden))


def ranked_by(transform: Transform, measure: str | None) -> str:
    """SQL over the columns. Only in a sense space do distances mean the same for every word."""
    return "apd + prt" if transform.senses is not None and measure is None else "excess"


def _label_note(labels: str, rows: list[dict[str, Any]], min_uses: int) -> str:
    """Fresh clusters are named as saved ones are, and must not pass for them."""
    if all(row["shares_of"] == "senses" for row in rows):
        return f"The senses are those of the label set {labels}."
    return (
        f"The label set {labels} is used only for a word with {min_uses} labelled uses in each "
        "group. Other words are clustered afresh."
    )


def _ranked(
    session: Session, grouped: Grouped, comparisons: Iterator[Comparison], order: str
) -> pa.Table:
    rows = []
    for comparison in comparisons:
        word = comparison.word
        sizes = np.bincount(grouped.groups[word.rows])
        counts = [(grouped.names[group], int(sizes[group])) for group in np.flatnonzero(sizes)]
        about = {"lemma": word.lemma, "pos": word.pos, "n": len(word.rows), "counts": counts}
        rows.append(about | comparison.scores)
    return session.query(
        _RANKING.format(order), {"measured": pa.Table.from_pylist(rows, _MEASURED)}
    )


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
