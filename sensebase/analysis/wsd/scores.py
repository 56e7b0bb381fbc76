"""Precision, recall and F1 as the standard scorer of Raganato et al. (2017) has them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.wsd.lexicon import inventory_notes
from sensebase.analysis.wsd.methods import summed
from sensebase.analysis.wsd.predictions import Answers, Task, warn_of_overlap
from sensebase.errors import InputError
from sensebase.messages import option, warn
from sensebase.schema.layers import format_layers
from sensebase.schema.quoting import literal
from sensebase.schema.result import Result
from sensebase.store.files.destinations import replacing
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection

TOTAL = "ALL"
MEASURES = {"n": pa.int64(), "answered": pa.int64()} | dict.fromkeys(
    ("precision", "recall", "f1"), pa.float64()
)

_ID_WITH_DATASET = re.compile(r"(.+)\.d\d+\.s\d+\.t\d+")


def credit(answers: Collection[str], gold: Collection[str]) -> float | None:
    """The share of the answers that are gold, or None if there is no answer."""
    return sum(answer in gold for answer in answers) / len(answers) if answers else None


def measure(credits: Sequence[float | None]) -> dict[str, float | None]:
    """Precision is over the answered instances, and recall over all. Both are percentages."""
    earned = [value for value in credits if value is not None]
    right, n, answered = 100 * sum(earned), len(credits), len(earned)
    values = (n, answered, right / answered if answered else None, right / n)
    return dict(zip(MEASURES, (*values, 2 * right / (n + answered)), strict=True))


def score_keys(predicted: Path, gold: Path) -> Result:
    answers, truth = read_key(predicted), read_key(gold)
    if not truth:
        raise InputError(f"{gold} has no instances. Each line should be an id and its senses.")
    if strangers := [instance for instance in answers if instance not in truth]:
        if len(strangers) == len(answers):
            raise InputError(
                f"No id of {predicted} is in {gold}: the one has {strangers[0]!r}, and the other "
                f"{next(iter(truth))!r}. Give the gold key of the same data set."
            )
        warn(
            f"Answers to ids that {gold} lacks are ignored: {len(strangers):,} of them, such as "
            f"{strangers[0]}."
        )
    total, datasets = [], defaultdict(list)
    for instance, senses in truth.items():
        total.append(credit(answers.get(instance, ()), senses))
        if named := _ID_WITH_DATASET.fullmatch(instance):
            datasets[named[1]].append(total[-1])
    rows = [{"dataset": name} | measure(own) for name, own in [(TOTAL, total), *datasets.items()]]
    return Result(pa.Table.from_pylist(rows, pa.schema({"dataset": pa.string()} | MEASURES)))


def read_key(path: Path) -> dict[str, set[str]]:
    """The senses of each id. An id alone on its line is unanswered, and a repeated id gains."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a key file: it is not UTF-8 text.") from None
    senses: dict[str, set[str]] = defaultdict(set)
    for line in text.split("\n"):
        if len(fields := line.split()) > 1:
            senses[fields[0]].update(fields[1:])
    if text.strip() and not senses:
        raise InputError(f"{path} is not a key file: no line has an id, a space and a sense.")
    return dict(senses)


def write_key(path: Path, answers: Iterable[tuple[str, str]]) -> None:
    """Write a line per (id, sense), whole or not at all."""
    lines = []
    for answer in answers:
        if spaced := [field for field in answer if field.split() != [field]]:
            raise InputError(
                f"Cannot write {path}: {spaced[0]!r} has a space, which in a key file would split "
                f"it in two. Keep the answers with {option('save')} instead."
            )
        lines.append(" ".join(answer) + "\n")
    with replacing(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8", newline="\n")


UNKNOWN = "(none)"
SCHEMA = pa.schema(
    dict.fromkeys(("method", "dataset", "pos"), pa.string())
    | MEASURES
    | {"model": pa.string(), "layer": pa.int32(), "layers": pa.string()}
)

_POS_ORDER = {"NOUN": 0, "VERB": 1, "ADJ": 2, "ADV": 3}


class Report:
    """Scores the instances that have gold. If none has, it only counts the answers."""

    def __init__(self, instances: pa.Table) -> None:
        self._gold = instances["senses"].to_pylist()
        tagged = [row for row, senses in enumerate(self._gold) if senses]
        self.scored = len(tagged)
        rows = tagged or list(range(len(instances)))
        datasets = _split(instances["dataset"].to_pylist(), rows)
        tags = _split(instances["pos"].to_pylist(), rows)
        in_order = sorted(tags, key=lambda tag: (_POS_ORDER.get(tag, len(_POS_ORDER)), tag))
        self._parts = [
            (TOTAL, TOTAL, rows),
            *((name, TOTAL, own) for name, own in datasets.items()),
            *((TOTAL, tag, tags[tag]) for tag in in_order),
        ]

    def rows(self, answers: Mapping[str, Sequence[str | None]]) -> Iterator[dict[str, Any]]:
        """Each part's row for each method, so that a method stands beside its baseline."""
        credits = {
            method: [
                credit(() if sense is None else (sense,), gold or ())
                for sense, gold in zip(senses, self._gold, strict=True)
            ]
            for method, senses in answers.items()
        }
        for dataset, pos, rows in self._parts:
            for method, earned in credits.items():
                measures = measure([earned[row] for row in rows])
                if not self.scored:
                    measures |= dict.fromkeys(("precision", "recall", "f1"))
                yield {"method": method, "dataset": dataset, "pos": pos} | measures


def _split(values: Sequence[str | None], rows: Sequence[int]) -> dict[str, list[int]]:
    """Nothing if no row has a value. A value that is spelt like the total is quoted."""
    parts = defaultdict(list)
    for row in rows:
        value = values[row] or UNKNOWN
        parts[repr(value) if value == TOTAL else value].append(row)
    return {} if set(parts) <= {UNKNOWN, repr(TOTAL)} and len(parts) == 1 else parts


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
            f"could not tell them apart. Narrow the test with {option('where')}, or use "
            f"{option('save')}."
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
        warn(f"{changed:,} earlier labels of {label_set} are replaced.")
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
