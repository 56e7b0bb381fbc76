"""Precision, recall and F1 as the standard scorer of Raganato et al. (2017) has them.

An instance's `credit` is the share of its answers that are gold, or null if it has no answer.
Precision is over the answered instances, and recall over all. All three are percentages.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from sensebase.analysis import intervals, plain_sql
from sensebase.analysis.wsd.lexicon import inventory_notes
from sensebase.analysis.wsd.methods import summed
from sensebase.errors import InputError
from sensebase.messages import warn
from sensebase.schema.choices import ScoreRows
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report, Shapes, columns
from sensebase.store.log.entries import Space
from sensebase.tagging.predictions import TestSet

BASELINE = "mfs"

_SCORES = (
    "n answered: int64, precision recall f1: double, model: string, layer: int32,"
    " layers transform: string, seen: int64"
)
_TOTALS = pa.schema(
    [*columns(f"method dataset pos: string, {_SCORES}"), *intervals.estimate_columns(["f1"])]
)
COLUMNS = Shapes("by", {None: _TOTALS, "lemma": columns(f"method lemma pos: string, {_SCORES}")})

_MEASURES = """
    count(*) AS n, count(credit) AS answered,
    100 * sum(credit) / count(credit) AS precision,
    100 * coalesce(sum(credit), 0) / count(*) AS recall,
    200 * coalesce(sum(credit), 0) / (count(*) + count(credit)) AS f1
"""

# A part that is spelt like the total is quoted. A division that has one nameless part is none.
_BY_PART = f"""
, named AS (
    SELECT *, CASE coalesce(dataset, '') WHEN '' THEN '(none)' WHEN 'ALL' THEN '''ALL'''
                   ELSE dataset END AS in_dataset,
              CASE coalesce(pos, '') WHEN '' THEN '(none)' WHEN 'ALL' THEN '''ALL'''
                   ELSE pos END AS in_pos
    FROM credits
), parts AS (
    SELECT run, model, layer, layers, method, is_baseline, in_dataset, in_pos, {_MEASURES},
           count(*) FILTER (is_seen) AS seen, min(token_id) AS first_token,
           list(word ORDER BY token_id) AS words, list(credit ORDER BY token_id) AS credits
    FROM named
    GROUP BY run, model, layer, layers, method, is_baseline, GROUPING SETS ((), in_dataset, in_pos)
)
SELECT *, coalesce(in_dataset, 'ALL') AS dataset, coalesce(in_pos, 'ALL') AS pos FROM parts
QUALIFY NOT (coalesce(in_dataset, in_pos, '') IN ('(none)', '''ALL''') AND n = max(n) OVER ())
ORDER BY run, in_pos IS NOT NULL, list_position(['NOUN', 'VERB', 'ADJ', 'ADV'], in_pos),
         in_pos, in_dataset IS NOT NULL, first_token, is_baseline
"""
_BY_WORD = f"""
SELECT run, model, layer, layers, method, is_baseline, lemma, pos, {_MEASURES},
       count(*) FILTER (is_seen) AS seen
FROM credits GROUP BY ALL ORDER BY run, n DESC, lemma, pos, is_baseline
"""


def evaluate(test: TestSet, by: ScoreRows | None, against: str | int | None) -> Report:
    """The method beside the most frequent sense: for each word, or in total and for each part."""
    session, spaces = test.session, [summed_spaces[-1] for summed_spaces in test.runs]
    tested = intervals.references(session.state, spaces, against, by)
    is_scored, transform = test.with_gold > 0, test.method.transform
    is_plain = test.method.name == "centroid" and transform in (None, "none")
    if is_plain and is_scored and test.train and not test.uses_inventory:
        # A token without a POS has its reading weighed too, which the formula leaves out.
        instances = test.instances
        if not instances["pos"].null_count and all(instances["is_target"].to_numpy()):
            train, tokens = (side.sql(session.state) for side in (test.train, test.selection))
            plain_sql.show(session, spaces, plain_sql.nearest_sense(train, tokens, spaces))
    credits = f"""
        WITH credits AS (
            SELECT *, if(answer IS NULL, NULL, answer IN senses)::DOUBLE AS credit,
                   dense_rank() OVER (ORDER BY lemma, pos) AS word,
                   NOT is_baseline AND is_fitted_on AS is_seen
            FROM (
                SELECT *, {literal(test.method.name)} AS method, false AS is_baseline,
                       predicted AS answer FROM answers
                UNION ALL SELECT *, '{BASELINE}', true, most_frequent FROM answers
            ) WHERE {"correct IS NOT NULL" if is_scored else "true"}
        )"""
    query = credits + (_BY_WORD if by else _BY_PART)
    rows = session.query(query, {"answers": test.answers}).to_pylist()
    for row in rows:
        row["transform"] = None if test.method.is_best else transform or "none"
        if not is_scored:
            row.update(precision=None, recall=None, f1=None)
    if is_scored and not by:
        _add_estimates(rows, spaces, tested)

    notes, hidden = [*_notes(test), *test.transform_notes], ["transform"]
    hidden += [] if is_scored else ["precision", "recall", "f1"]
    if any(row["seen"] for row in rows):
        notes.append("seen counts the instances whose lemma the sense space was fitted on.")
    else:
        hidden.append("seen")
    if all(len(summed_spaces) == 1 for summed_spaces in test.runs):
        hidden.append("layers")
    elif len(test.runs) == 1:
        hidden += ["layer", "layers"]
        notes.insert(0, f"From {summed(test.runs[0])}.")
    else:
        hidden.append("layer")
    table = pa.Table.from_pylist(rows, COLUMNS.columns[by])
    report = Report(table, tuple(notes), hidden=tuple(hidden))
    return report if by else intervals.with_estimates_shown(report, "f1", BASELINE)


def _add_estimates(
    rows: list[dict[str, Any]], spaces: list[Space], tested: dict[Space, Space]
) -> None:
    """Each row has the `words` and `credits` of its instances."""
    sums: dict[tuple[str, str, str], dict[Space, intervals.WordSums]] = defaultdict(dict)
    for row in rows:
        credits = np.array(row["credits"], float)
        terms = 200 * np.nan_to_num(credits), 1.0 + ~np.isnan(credits)
        f1 = np.column_stack([np.bincount(row["words"], term) for term in terms]).astype(float)
        sums[row["method"], row["dataset"], row["pos"]][spaces[row["run"]]] = {"f1": f1}
    for row in rows:
        space, part = spaces[row["run"]], sums[row["method"], row["dataset"], row["pos"]]
        row |= intervals.estimates(part, space, None if row["is_baseline"] else tested.get(space))


def _notes(test: TestSet) -> Iterator[str]:
    train, tested = (
        side and f"{side.corpus}{f' (labels {side.labels})' if side.labels else ''}"
        for side in (test.train, test.selection)
    )
    learnt = f"Learnt from {train or 'no corpus'}"
    if not test.with_gold:
        yield f"{learnt}. These tokens of {test.selection.corpus} have no senses to score against."
    else:
        baseline = "most frequent" if train else "inventory's first"
        yield f"{learnt}, and scored on {tested}. mfs is the {baseline} sense."
        if others := len(test.ids) - test.with_gold:
            yield f"Not scored, for lack of a sense to compare with: {others:,} more tokens."
    if test.uses_inventory:
        yield from inventory_notes(test.session.state, test.lexicon)


def score_keys(
    answers: Mapping[str, Set[str]], truth: Mapping[str, Set[str]], predicted: object, gold: object
) -> Report:
    """`answers` and `truth` give each id's senses. `predicted` and `gold` name their files."""
    if not truth:
        raise InputError(f"{gold} has no instances. Each line should be an id and its senses.")
    if unknown_ids := [instance for instance in answers if instance not in truth]:
        if len(unknown_ids) == len(answers):
            raise InputError(
                f"No id of {predicted} is in {gold}: the one has {unknown_ids[0]!r}, and the other "
                f"{next(iter(truth))!r}. Give the gold key of the same data set."
            )
        warn(
            f"Answers to ids that {gold} lacks are ignored: {len(unknown_ids):,} of them, such as "
            f"{unknown_ids[0]}."
        )
    credits = [
        len(answers[name] & senses) / len(answers[name]) if name in answers else None
        for name, senses in truth.items()
    ]
    instances = {"id": list(truth), "place": range(len(truth))}
    with duckdb.connect() as connection:
        connection.register("instances", pa.table(instances | {"credit": pa.array(credits, "f8")}))
        scored = connection.sql(rf"""
            SELECT coalesce(named, 'ALL') AS dataset, {_MEASURES}
            FROM (FROM instances
                  SELECT *, regexp_extract(id, '^(.+)\.d\d+\.s\d+\.t\d+$', 1) AS named)
            GROUP BY ROLLUP (named) HAVING named IS DISTINCT FROM ''
            ORDER BY named IS NOT NULL, min(place)
        """)
        return Report(scored.to_arrow_table())
