"""The table of a `wsd` run: in total, per data set and per POS."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from sensebase.analysis.disambiguation.scoring import MEASURES, TOTAL, credit, measure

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
