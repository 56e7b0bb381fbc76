"""What a store holds, from its log alone."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from sensebase.messages import call, format_bytes, option, warn
from sensebase.schema.layers import format_layers
from sensebase.schema.report import Report, columns, small_table
from sensebase.schema.tables import FORMAT_VERSION, TABLES
from sensebase.store.log.entries import DataFile, Partition, Request
from sensebase.store.log.state import State

# A number of rows, and their bytes.
Amount = tuple[Partition, int, int]

_SUMMARY = columns(
    "view corpus name model: string, layer: int32, pooling: string, rows bytes: int64"
)


def summarize(amounts: Iterable[Amount], notes: Iterable[str] = ()) -> Report:
    """Total the amounts by partition: the table of `info`, `embed` and `drop`."""
    rows, sizes = Counter[Partition](), Counter[Partition]()
    for partition, count, size in amounts:
        rows[partition] += count
        sizes[partition] += size
    lines = [
        asdict(part) | {"view": part.table, "rows": rows[part], "bytes": sizes[part]}
        for part in sorted(rows, key=_reading_order)
    ]
    table = small_table(lines, _SUMMARY)
    unused = tuple(name for name in table.column_names if table[name].null_count == len(table))
    return Report(table, tuple(notes), hidden=unused if len(table) else ())


def added(files: Sequence[DataFile], notes: Sequence[str] = ()) -> Report:
    said = [*notes] if files else ["Nothing to add: it is all in the store."]
    return summarize(amounts(files), said)


def amounts(files: Iterable[DataFile]) -> list[Amount]:
    return [(file.partition, file.rows, file.bytes) for file in files]


def _reading_order(part: Partition) -> tuple[object, ...]:
    place = (part.corpus is None, part.corpus or "", list(TABLES).index(part.table))
    return (*place, part.name or "", part.model or "", part.pooling or "", part.layer or 0)


def describe(state: State) -> Report:
    return summarize(amounts(state.files), _notes(state))


def warn_if_unfinished(state: State, model: str | None = None) -> None:
    notes = (_unfinished(r) for r in state.unfinished if model in (None, r.model))
    for note in dict.fromkeys(notes):
        warn(note)


def _unfinished(request: Request) -> str:
    return (
        f"Unfinished: {request.model}, layers {format_layers(request.layers)}, on "
        f"{request.corpus or 'every corpus'}. Unless it is still running, repeat its command (or "
        f"give it up: {call('drop', unfinished=True)})."
    )


def _notes(state: State) -> Iterator[str]:
    for corpus, sources in state.corpora.items():
        languages = sorted({language for source in sources for language in source.languages})
        targets, tagged = sum(s.targets for s in sources), sum(s.tagged for s in sources)
        facts = [f"{targets:,} targets, {tagged:,} with senses"]
        if languages:
            facts.append(f"language {', '.join(languages)}")
        if not all(source.complete for source in sources):
            facts.append(f"cut short by {option('limit')}")
        yield f"{corpus}: {'; '.join(facts)}."
    if fast := [model.name for model in state.models.values() if model.options.get("fast")]:
        yield f"Embedded with {option('fast', True)}: {', '.join(fast)}."
    if state.names("labels"):
        yield "A label set's rows include replaced labels, until the store is compacted."
    yield from dict.fromkeys(map(_unfinished, state.unfinished))
    if state.default:
        yield f"Default: {state.default.model}, layer {state.default.layer}."
    size = format_bytes(sum(file.bytes for file in state.files))
    format = state.last.format if state.last else FORMAT_VERSION
    yield f"Format {format}, {state.version} commits, {len(state.files)} files, {size}."
