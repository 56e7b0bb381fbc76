"""Precision, recall and F1 as the standard scorer of Raganato et al. (2017) has them, and keys."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import pyarrow as pa

from sensebase.schema.errors import InputError
from sensebase.schema.result import Result
from sensebase.store.destinations import replacing

logger = logging.getLogger(__name__)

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
        logger.warning(
            "Answers to ids that %s lacks are ignored: %s of them, such as %s.",
            *(gold, f"{len(strangers):,}", strangers[0]),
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
                "it in two. Keep the answers with --save instead."
            )
        lines.append(" ".join(answer) + "\n")
    with replacing(path) as temporary:
        temporary.write_text("".join(lines), encoding="utf-8", newline="\n")
