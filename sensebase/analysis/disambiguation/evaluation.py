"""A whole `wsd` run: every model and layer answers, beside the most-frequent-sense baseline."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.disambiguation.instances import warn_of_overlap
from sensebase.analysis.disambiguation.lexicon import inventory_notes
from sensebase.analysis.disambiguation.methods import summed
from sensebase.analysis.disambiguation.report import SCHEMA, Report
from sensebase.analysis.disambiguation.scoring import TOTAL
from sensebase.analysis.disambiguation.wsd import Answers, Task
from sensebase.schema.errors import InputError
from sensebase.schema.layers import format_layers
from sensebase.schema.quoting import literal
from sensebase.schema.result import Result
from sensebase.store.entries import Space
from sensebase.store.selection import Selection

logger = logging.getLogger(__name__)

BASELINE = "mfs"


@dataclass(frozen=True)
class Evaluation:
    """`answers` are those of the last model and layer."""

    result: Result
    answers: Answers


def evaluate(task: Task, runs: Sequence[Sequence[Space]]) -> Evaluation:
    """Each run is the spaces that are summed for it."""
    report, baseline, rows = Report(task.instances), task.baseline(), []
    for spaces in runs:
        answers = task.answers(spaces)
        layers = format_layers(space.layer for space in spaces)
        source = {"model": spaces[-1].model, "layer": spaces[-1].layer, "layers": layers}
        by_method = {task.method.name: answers.senses, BASELINE: baseline}
        rows += [row | source for row in report.rows(by_method)]
    table = pa.Table.from_pylist(rows, SCHEMA)
    if not task.method.is_best:
        table = table.drop_columns("layers")
    hidden: tuple[str, ...] = () if report.scored else ("precision", "recall", "f1")
    if report.scored:
        warn_of_overlap(task.session, task.sides, report.scored)
    notes = tuple(_notes(task, report, answers))
    if task.uses_inventory:
        notes = (*notes, *inventory_notes(task.session.state, task.lexicon))
    if task.method.is_best and all(len(spaces) == 1 for spaces in runs):
        hidden = (*hidden, "layers")
    elif task.method.is_best and len(runs) == 1:
        hidden, notes = (*hidden, "layer", "layers"), (f"From {summed(runs[0])}.", *notes)
    elif task.method.is_best:
        hidden = (*hidden, "layer")
    return Evaluation(Result(table, notes, task.session.queries, hidden), answers)


def totals(table: pa.Table) -> pa.Table:
    return table.filter((pc.field("dataset") == TOTAL) & (pc.field("pos") == TOTAL))


def key_lines(task: Task, answers: Answers) -> list[tuple[str, str]]:
    """An instance without an id goes by its token's. Ids that repeat get their data set's name."""
    rows = task.instances.select(["token_id", "instance_id", "dataset"]).to_pylist()
    names = [row["instance_id"] or str(row["token_id"]) for row in rows]
    if len(set(names)) < len(names):
        names = [f"{row['dataset']}.{name}" for row, name in zip(rows, names, strict=True)]
    if len(set(names)) < len(names):
        raise InputError(
            f"Instance ids repeat within a data set of {task.sides.test.corpus}, so a key file "
            "could not tell them apart. Narrow the test with --where, or use --save."
        )
    return [(name, sense) for name, sense in zip(names, answers.senses, strict=True) if sense]


def new_labels(task: Task, answers: Answers, label_set: str) -> pa.Table:
    """`token_id`, `label` and `score`. No answer retracts the label that the set had before."""
    earlier = task.session.query(
        f"SELECT token_id, label FROM labels WHERE label_set = {literal(label_set)}"
    )
    before = dict(zip(*(column.to_pylist() for column in earlier.columns), strict=True))
    given = zip(task.ids.tolist(), answers.senses, answers.scores, strict=True)
    rows = [row for row in given if row[1] is not None or row[0] in before]
    if changed := sum(before.get(token, sense) != sense for token, sense, _ in rows):
        logger.warning("%s earlier labels of %s are replaced.", f"{changed:,}", label_set)
    schema = pa.schema({"token_id": pa.int64(), "label": pa.string(), "score": pa.float64()})
    return pa.Table.from_pylist([dict(zip(schema.names, r, strict=True)) for r in rows], schema)


def _notes(task: Task, report: Report, answers: Answers) -> Iterator[str]:
    train, test = task.sides.train, task.sides.test
    learnt = f"Learnt from {_describe(train)}" if train else "Learnt from no corpus"
    if not report.scored:
        yield f"{learnt}. These tokens of {test.corpus} have no senses to score against."
        return
    baseline = "most frequent" if train else "inventory's first"
    yield f"{learnt}, and scored on {_describe(test)}. mfs is the {baseline} sense."
    if others := len(answers.senses) - report.scored:
        yield f"Not scored, for lack of a sense to compare with: {others:,} more tokens."


def _describe(side: Selection) -> str:
    return f"{side.corpus} (labels {side.labels})" if side.labels else str(side.corpus)
