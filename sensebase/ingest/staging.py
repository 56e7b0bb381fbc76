"""Adding text in three steps: match its sources to the stored ones, stage it, and commit it.

Text is read into a scratch folder first, so that a bad file leaves the store untouched.
"""

import json
import pickle
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, groupby
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest.records import Source
from sensebase.ingest.text_rows import Piece, TextWriter, read_pieces, with_ids_shifted
from sensebase.messages import abridged, call, option, warn
from sensebase.progress import show_progress
from sensebase.schema.arrays import grouped
from sensebase.store.files import disk
from sensebase.store.files.parquet import copy_file, read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, NextIds, Ranges, StoredSource
from sensebase.store.log.history import described_rows, net_rows, undo_advice
from sensebase.store.log.state import State
from sensebase.store.maintenance.replacing import Replacement
from sensebase.store.sql.session import Session
from sensebase.store.writes import reserve_ids
from sensebase.workers import Workers


@dataclass(frozen=True)
class SourceMatch:
    """`record` is what is stored of the source so far, and `replaces` its outdated version."""

    source: Source
    record: StoredSource
    replaces: StoredSource | None = None


def _match_sources(
    corpus: str, sources: Sequence[Source], stored: Sequence[StoredSource], replaces: bool
) -> list[SourceMatch]:
    versions = _stored_versions(sources, stored)
    taken = {record.name for record in stored}
    known_content = {record.content_hash: record.name for record in stored}
    matches = []
    for number, source in enumerate(sources):
        old = versions.get(number)
        name = old.name if old else source.name
        if old is None and name in taken:
            name = source.origin or f"{name} ({source.content_hash[:8]})"
        options = json.loads(json.dumps(source.options))
        fresh = StoredSource(corpus, name, source.content_hash, options, source.origin)
        if old is None:
            if twin := known_content.get(source.content_hash):
                warn(f"{name} has the same content as {twin}: both are kept.")
            known_content[source.content_hash] = name
            matches.append(SourceMatch(source, fresh))
        elif (old.content_hash, old.options) == (fresh.content_hash, fresh.options):
            matches.append(SourceMatch(source, old))
        elif replaces:
            matches.append(SourceMatch(source, fresh, replaces=old))
        else:
            raise InputError(_changed_message(old, fresh))
    return matches


def _stored_versions(
    sources: Sequence[Source], stored: Sequence[StoredSource]
) -> dict[int, StoredSource]:
    """The record of each source that has one, by the source's position. No two share one.

    A file's name depends on whether it or its folder was given, so the place that it came from
    counts first, then its content under a related name, and only then its name alone.
    """
    by_origin = {record.origin: record for record in stored if record.origin}
    by_name = {record.name: record for record in stored}
    by_content = grouped(stored, lambda record: record.content_hash)

    versions: dict[int, StoredSource] = {}
    claimed = set()
    rules: list[Callable[[Source], Iterable[StoredSource | None]]] = [
        lambda source: [by_origin.get(source.origin or "")],
        lambda source: (
            r for r in by_content.get(source.content_hash, ()) if _related(r.name, source.name)
        ),
        lambda source: [by_name.get(source.name)],
    ]
    for rule in rules:
        for number, source in enumerate(sources):
            free = (record for record in rule(source) if record and record.name not in claimed)
            if number not in versions and (match := next(free, None)):
                versions[number] = match
                claimed.add(match.name)
    return versions


def _related(name: str, other: str) -> bool:
    """Whether one path is the end of the other."""
    shorter, longer = sorted((f"/{name}", f"/{other}"), key=len)
    return longer.endswith(shorter)


def _changed_message(old: StoredSource, new: StoredSource) -> str:
    if old.is_part:
        difference = "may be only part of it, having come from an extract, a merge or a repair"
    elif old.content_hash == new.content_hash:
        keys = sorted({*old.options, *new.options})
        names = [name for name in keys if old.options.get(name) != new.options.get(name)]
        before = ", ".join(f"{name}={old.options.get(name)}" for name in names)
        difference = f"was read with other options ({before})"
        if names == ["meta"]:
            difference += f". To add meta, use {call('annotate')} on it"
    else:
        difference = "had other content"
    elsewhere = f" (from {old.origin})" if old.origin and old.origin != new.origin else ""
    return (
        f"{new.name} is already in the corpus {old.corpus}{elsewhere}, and {difference}. Give "
        f"{option('replace', True)} to store the new version: its unchanged sentences keep their "
        f"vectors, labels and meta. To keep both, give their folders or another {option('corpus')}."
    )


# Less text than this is read before worker processes would have started.
_SHARED_FROM_BYTES = 5_000_000
_TASK_BYTES = 1_000_000


@dataclass(frozen=True)
class StagedText:
    """New text with provisional ids, which start at the `next_ids` of the state it was read for.

    Attributes:
        files: in the scratch folder, by absolute path.
        sources: the record of every source given, whether or not it has new text.
        changed: those of the records that must be committed.
        replaced: the outdated records that they take the place of.
        beyond_limit: for each source of which more is stored than was asked for, how much was.
    """

    corpus: str
    state: State
    next_ids: NextIds
    files: Sequence[DataFile]
    sources: Sequence[StoredSource]
    changed: Sequence[StoredSource]
    replaced: Sequence[StoredSource]
    beyond_limit: Mapping[str, int]

    def preview(self) -> State:
        """A state in which the new text can be queried. Replaced rows are still in it."""
        return self.state.after([Change("preview", [*self.files, *self.changed], self.replaced)])


def stage_text(
    scratch: Path,
    state: State,
    corpus: str,
    sources: Sequence[Source],
    limit: int | None,
    replaces: bool,
    workers: Workers,
) -> StagedText:
    """Read what the store lacks of each source, up to `limit` sentences or aligned rows."""
    matches = _match_sources(corpus, sources, state.corpora.get(corpus, []), replaces)
    writer = TextWriter(scratch, corpus, state.next_ids)
    records, changed, replaced, beyond_limit = [], [], [], {}
    remaining = limit
    # With a limit, how much is wanted of one source depends on those before it.
    unread = [match for match in matches if not match.record.complete and limit is None]
    reading = show_progress("Reading", None, "sentences")
    with reading as advance, closing(_read_ahead(scratch, unread, workers)) as read_ahead:
        for match in matches:
            record, parallel = match.record, match.source.options.get("parallel")
            wanted = limit if parallel else remaining
            if not record.complete and (wanted is None or wanted > record.units):
                pieces = next(read_ahead, None) or read_pieces(match.source, record, wanted)
                record = writer.add_source(pieces, advance)
            if wanted is not None and wanted < record.units:
                beyond_limit[record.name] = wanted
            if remaining is not None and not parallel:
                remaining = max(0, remaining - record.units)
            if match.replaces:
                replaced.append(match.replaces)
                if not record.units:
                    warn(f"{record.name} is dropped: nothing of its new version was read.")
            if record.units:
                records.append(record)
                if record is not match.record:
                    changed.append(record)
    if not records:
        names = ", ".join(source.name for source in sources[:3])
        is_filtered = any(source.options.get("only_matches") for source in sources)
        kind = "sentence with one of those words" if is_filtered else "sentence"
        raise InputError(f"There is no {kind} in {names or 'the input'}.")
    writer.flush()
    return StagedText(
        corpus, state, writer.next_ids, writer.files, records, changed, replaced, beyond_limit
    )


def _read_ahead(
    scratch: Path, matches: Sequence[SourceMatch], workers: Workers
) -> Generator[Iterator[Piece] | None, None, None]:
    """Each source as a worker has read it, in order. Nothing, if sharing the work would not pay."""
    ends = list(accumulate(match.source.path.stat().st_size for match in matches))
    if len(matches) < 2 or ends[-1] < _SHARED_FROM_BYTES:
        return
    numbered = zip(ends, matches, strict=True)
    groups = groupby(numbered, lambda pair: pair[0] // _TASK_BYTES)
    tasks = [[match for _, match in group] for _, group in groups]
    if workers.scheduler is None:
        workers = replace(workers, count=min(workers.processes(), len(tasks)))
        if workers.count == 1:
            return
    with closing(workers.map(partial(_spool, scratch), tasks)) as results:
        for path in chain.from_iterable(results):
            yield None if path is None else _unspooled(path)


def _spool(scratch: Path, matches: Sequence[SourceMatch]) -> Sequence[Path | None]:
    """Runs on a worker. None leaves a source to the client, if this machine cannot see it."""
    if not (scratch.exists() and all(match.source.path.exists() for match in matches)):
        warn(
            "The text is read here, since a worker cannot see it or the temporary folder. To share "
            "the work, keep both on a shared filesystem: TMPDIR sets that folder."
        )
        return [None] * len(matches)
    paths = [scratch / f"{uuid.uuid4().hex}.pieces" for _ in matches]
    for match, path in zip(matches, paths, strict=True):
        for piece in read_pieces(match.source, match.record, None):
            with disk.writing(scratch), path.open("ab") as stream:
                pickle.dump(piece, stream)
    return paths


def _unspooled(path: Path) -> Iterator[Piece]:
    with path.open("rb") as stream:
        while stream.peek(1):
            yield pickle.load(stream)
    path.unlink()


class OvertakenError(Exception):
    """Another writer changed the corpus since it was compared with the input."""


def commit_text(
    log: Log, staged: StagedText, session_at: Callable[[State], Session]
) -> tuple[list[DataFile], list[str]]:
    """Returns the new files, and notes."""
    if not staged.changed and not staged.replaced:
        return [], []
    first, shift = staged.state.next_ids, _reserve(log, staged)
    files = stored = [_move_in(log.root, file, shift) for file in staged.files]
    changed = [
        replace(
            source,
            sentences=_shifted(source.sentences, first.sentence, shift.sentence),
            tokens=_shifted(source.tokens, first.token, shift.token),
        )
        for source in staged.changed
    ]

    def decide(state: State) -> Change:
        nonlocal stored
        if state.corpora.get(staged.corpus) != staged.state.corpora.get(staged.corpus):
            raise OvertakenError
        if not staged.replaced:
            return Change("ingest", [*files, *changed])
        old_and_new = session_at(state.after([Change("preview", files)]))
        replacement = Replacement(old_and_new, staged.replaced, first.sentence + shift.sentence)
        # Unchanged sentences get their old ids back, and so the files are written again.
        stored = replacement.final_files(files)
        carried, outdated = replacement.carried_files(state)
        change = Change("ingest", [*stored, *carried], [*staged.replaced, *outdated])
        names = abridged([source.name for source in staged.replaced], 3)
        summary = "; ".join([f"replaced {names}", *described_rows(net_rows(change))])
        put = [*change.put, *map(replacement.record, changed)]
        return Change("ingest", put, change.remove, summary=summary)

    try:
        state = log.commit(decide)
    except OvertakenError:
        for file in files:
            disk.discard(log.root / file.path)
        raise
    for file in set(files) - set(stored):
        disk.discard(log.root / file.path)
    return stored, [undo_advice(state.version)] if staged.replaced else []


def _reserve(log: Log, staged: StagedText) -> NextIds:
    """Reserve as many ids as the text has, and return how far they are from the provisional."""
    first, last = staged.state.next_ids, staged.next_ids
    reserved = reserve_ids(log, last.sentence - first.sentence, last.token - first.token)
    return NextIds(reserved.sentence - first.sentence, reserved.token - first.token)


def _move_in(root: Path, file: DataFile, shift: NextIds) -> DataFile:
    if shift == NextIds():
        return copy_file(root, file)
    return write_file(root, file.partition, with_ids_shifted(read_file(root, file), shift))


def _shifted(ranges: Ranges, first_new: int, offset: int) -> Ranges:
    return [
        [start + offset, stop + offset] if start >= first_new else [start, stop]
        for start, stop in ranges
        if start < stop
    ]
