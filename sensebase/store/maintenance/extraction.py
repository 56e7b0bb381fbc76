"""Writing some of a store as a whole store of its own, in which every token keeps its id."""

import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError, QueryError
from sensebase.messages import format_bytes, option
from sensebase.schema.layers import Layers, format_layers, parse_layers
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report
from sensebase.schema.tables import id_column
from sensebase.store.files import disk
from sensebase.store.files.destinations import refuse_inside_store
from sensebase.store.log.commits import MARKER, Log
from sensebase.store.log.entries import (
    Ancestor,
    Change,
    DataFile,
    Default,
    Entry,
    NextIds,
    Ranges,
    StoredSource,
    membership,
    runs,
    size,
)
from sensebase.store.log.state import State
from sensebase.store.maintenance.copying import copy_rows
from sensebase.store.maintenance.sharing import SharedView
from sensebase.store.maintenance.summary import amounts, summarize, warn_if_unfinished
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# An extract's new ids start one to ten times this far above its origin's. That keeps them under
# twelve digits, beyond which a spreadsheet rounds a number as it saves it.
_ID_GAP = 10**9

_SENTENCES = """
SELECT corpus, source, list(sentence_id) AS ids, list(DISTINCT language) AS languages
FROM sentences SEMI JOIN chosen USING (sentence_id) GROUP BY ALL
"""
_TOKENS = """
SELECT corpus, source, list(token_id) AS ids, count_if(is_target)::BIGINT AS targets,
       count(sense) AS tagged
FROM occurrences SEMI JOIN chosen USING (sentence_id) GROUP BY ALL
"""


def extract_store(
    origin: Log,
    session: Session,
    destination: str | os.PathLike[str],
    selection: Selection,
    model: str | Iterable[str] | None,
    layers: Layers | None,
) -> Report:
    state, folder = session.state, _checked_folder(destination)
    corpus, where = selection.corpus, selection.where
    is_wanted = _model_filter(state, model, layers)
    matching = session.query(f"SELECT token_id, sentence_id FROM ({selection.sql(state)})")
    sentences = matching.select(["sentence_id"])
    if where is None:
        narrowing = "" if corpus is None else f" WHERE corpus = {literal(corpus)}"
        sentences = session.query(f"SELECT sentence_id FROM sentences{narrowing}")
    if not len(sentences):
        raise QueryError(f"No token matches, so nothing was written. Check {option('where')}.")
    sources = list(_sources(session, sentences))
    kept = [ids for source in sources for ids in source.sentences]
    matching_tokens = runs(matching["token_id"].to_numpy())
    # By a table's id column, and whether it is text: sentences come whole, but not their vectors.
    ranges: dict[tuple[str | None, bool], Ranges] = {
        ("sentence_id", True): kept,
        ("sentence_id", False): kept,
        ("token_id", True): [ids for source in sources for ids in source.tokens],
        ("token_id", False): matching_tokens,
    }
    tests = {kind: membership(ids) for kind, ids in ranges.items()}
    models = [m for m in state.models.values() if is_wanted(m.name, None)]
    for stored in models:
        warn_if_unfinished(state, stored.name)

    view = SharedView(state)
    with _new_store(folder) as log:
        files: list[DataFile] = []
        for partition, held in state.partitions.items():
            if not is_wanted(partition.model, partition.layer):
                continue
            if partition.corpus not in {None, *(source.corpus for source in sources)}:
                continue
            kind = (id_column(partition.table) or "sentence_id", partition.is_text)
            if near := _reaching(held, ranges[kind]) if id_column(partition.table) else held:
                shared = view.partition(partition)
                files += copy_rows(session.root, near, log.root, shared, tests[kind], view.rows)
        entries: list[Entry] = [
            _ids_apart(state.next_ids),
            Ancestor(origin.digest(state.version), log.read().version + 1, tokens=matching_tokens),
            *map(view.source, sources),
            *map(view.model, models),
            *_default(state.default and view.default(state.default), files),
            *files,
        ]
        log.commit(lambda _: Change("extract", entries))

    notes = [
        f"Wrote {folder}: {size(kept):,} sentences with {len(matching):,} matching tokens, "
        f"{format_bytes(sum(file.bytes for file in files))}."
    ]
    if where and any(stored.options.get("context") for stored in models):
        notes.append("Vectors that are added there will see only the neighbours that were kept.")
    return summarize(amounts(files), notes)


def _ids_apart(origin: NextIds) -> NextIds:
    """Ids that neither the origin nor another extract gives out, so no label file is mistaken."""
    gap = _ID_GAP + secrets.randbelow(9 * _ID_GAP)
    return NextIds(origin.sentence + gap, origin.token + gap)


def _checked_folder(given: str | os.PathLike[str]) -> Path:
    folder = Path(given).expanduser().absolute()
    if not disk.is_vacant(folder):
        raise InputError(f"{folder} is not empty. Give a new or empty folder.")
    refuse_inside_store(folder)
    return folder


def _model_filter(
    state: State, model: str | Iterable[str] | None, layers: Layers | None
) -> Callable[[str | None, int | None], bool]:
    """Layers without a model are the default model's, as everywhere."""
    names: list[str | None] = [model] if isinstance(model, str) else [*(model or ())]
    chosen: dict[str, set[int] | None] = {}
    for wanted_model in map(state.model, names or ([None] if layers is not None else state.models)):
        name = wanted_model.name
        chosen[name] = None
        if layers is not None and layers != "all":
            wanted = set(parse_layers(layers, model=name, highest=wanted_model.layers))
            stored = {space.layer for space in state.spaces if space.model == name}
            if absent := format_layers(wanted - stored):
                raise QueryError(
                    f"{name} has no vectors at layer {absent}, only at "
                    f"{format_layers(stored) or 'none'}."
                )
            chosen[name] = wanted

    def is_wanted(name: str | None, layer: int | None) -> bool:
        if name is None or name not in chosen:
            return name is None
        return layer is None or layer in (chosen[name] or [layer])

    return is_wanted


def _sources(session: Session, sentences: pa.Table) -> Iterator[StoredSource]:
    """The records of the sources that have a chosen sentence, cut down to those sentences."""
    grouped = [session.query(query, {"chosen": sentences}) for query in (_SENTENCES, _TOKENS)]
    texts, words = (
        {
            (row["corpus"], row["source"]): row | {"ids": runs(ids.values.to_numpy())}
            for row, ids in zip(table.drop_columns("ids").to_pylist(), table["ids"], strict=True)
        }
        for table in grouped
    )
    for source in session.state.sources:
        if (text := texts.get((source.corpus, source.name))) is None:
            continue
        if size(text["ids"]) == size(source.sentences):
            yield source
            continue
        tokens = words.get((source.corpus, source.name), {})
        yield replace(
            source,
            sentences=text["ids"],
            tokens=tokens.get("ids", []),
            targets=tokens.get("targets", 0),
            tagged=tokens.get("tagged", 0),
            languages=sorted(filter(None, text["languages"])),
        ).as_part()


def _reaching(files: Iterable[DataFile], ranges: Ranges) -> list[DataFile]:
    """The files whose range of ids meets one of these ranges. The others need not be read."""
    starts, stops = np.sort(np.array(ranges, np.int64).reshape(-1, 2), axis=0).T
    return [
        file
        for file in files
        if starts.searchsorted(file.id_range[1], "right")
        > stops.searchsorted(file.id_range[0], "right")
    ]


def _default(earlier: Default | None, files: Iterable[DataFile]) -> list[Default]:
    """The same as before if its vectors were kept, and otherwise the nearest to that."""
    kept = [Default(*file.partition.space[:2]) for file in files if file.partition.space]
    old = earlier or Default("", 0)
    return sorted(kept, key=lambda new: (new == old, new.model == old.model, new.layer))[-1:]


@contextmanager
def _new_store(folder: Path) -> Iterator[Log]:
    """A store that is made out of sight, and appears at `folder` only if the block ends well."""
    is_new = not folder.exists()
    with disk.writing(folder):
        disk.make_folder(folder.parent)
        with disk.scratch_folder(folder.parent if is_new else folder) as scratch:
            log = Log(scratch / "store")
            log.create()
            yield log
            if is_new:
                log.root.rename(folder)
            else:
                # The folder itself stays: it may be a mount point, or the working directory.
                for part in sorted(log.root.iterdir(), key=lambda path: path.name == MARKER):
                    part.rename(folder / part.name)
            disk.sync(folder.parent if is_new else folder)
