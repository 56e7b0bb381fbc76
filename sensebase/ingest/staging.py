"""Text is read into a scratch folder first, so that a bad file leaves the store untouched."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from sensebase.errors import InputError, check_count
from sensebase.ingest.records import Sentence
from sensebase.ingest.source_matching import Match
from sensebase.messages import warn
from sensebase.schema.tables import TABLES
from sensebase.store.files.parquet import write_file
from sensebase.store.log.entries import Change, DataFile, NextIds, Partition, StoredSource
from sensebase.store.log.state import State

_FILE_TOKENS = 200_000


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
    scratch: Path, state: State, corpus: str, matches: Sequence[Match], *, limit: int | None
) -> StagedText:
    """Read what the store lacks of each source, up to `limit` sentences or aligned rows."""
    if limit is not None:
        check_count("limit", limit)
    writer = _Writer(scratch, corpus, state.next_ids)
    records, changed, replaced, beyond_limit = [], [], [], {}
    remaining = limit
    for match in matches:
        record, parallel = match.record, match.source.parallel
        wanted = limit if parallel else remaining
        if not record.complete and (wanted is None or wanted > record.units):
            record = _extend(writer, match, wanted)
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
            changed += [record] if record is not match.record else []
    if not records:
        names = ", ".join(match.source.name for match in matches[:3])
        raise InputError(f"There is no sentence in {names or 'the input'}.")
    writer.flush()
    return StagedText(
        corpus, state, writer.next_ids, writer.files, records, changed, replaced, beyond_limit
    )


def _extend(writer: _Writer, match: Match, limit: int | None) -> StoredSource:
    old, first = match.record, writer.next_ids
    units, complete, targets, tagged = old.units, True, old.targets, old.tagged
    languages = set(old.languages)
    for unit, sentence in _numbered(match):
        if limit is not None and unit >= limit:
            units, complete = limit, False
            break
        if unit >= old.units:
            writer.add(old.name, sentence)
            units = max(units, unit + 1)
            targets += sum(token.is_target for token in sentence.tokens)
            tagged += sum(bool(token.senses) for token in sentence.tokens)
            languages.update([sentence.language] if sentence.language else [])
    last = writer.next_ids
    return replace(
        old,
        units=units,
        complete=complete,
        sentences=[*old.sentences, [first.sentence, last.sentence]],
        tokens=[*old.tokens, [first.token, last.token]],
        targets=targets,
        tagged=tagged,
        languages=sorted(languages),
    )


def _numbered(match: Match) -> Iterator[tuple[int, Sentence]]:
    """Each sentence with the number that a limit counts: its own, or its aligned row's."""
    if not match.source.parallel:
        yield from enumerate(match.source.read())
        return
    rows: dict[str | None, int] = {}
    for sentence in match.source.read():
        met = rows.setdefault(sentence.parallel_id, len(rows))
        yield met if sentence.row is None else sentence.row, sentence


class _Writer:
    """Numbers sentences and tokens, and writes them out whenever a file's worth has gathered."""

    def __init__(self, scratch: Path, corpus: str, next_ids: NextIds) -> None:
        self.next_ids = next_ids
        self.files: list[DataFile] = []
        self._scratch, self._corpus = scratch, corpus
        self._sentences: list[tuple[Any, ...]] = []
        self._tokens: list[tuple[Any, ...]] = []

    def add(self, source: str, s: Sentence) -> None:
        ids, corpus = self.next_ids, self._corpus
        self._sentences.append(
            (
                *(ids.sentence, corpus, source, s.dataset, s.document, s.language),
                *(s.text, s.text_pair, s.parallel_id, list(s.meta.items())),
            )
        )
        self._tokens += (
            (
                *(ids.token + position, ids.sentence, corpus, s.language, t.segment, position),
                *(t.char_start, t.char_end, t.form, t.lemma, t.pos),
                *(t.senses[0] if t.senses else None, t.senses, t.is_target, t.instance_id),
            )
            for position, t in enumerate(s.tokens)
        )
        self.next_ids = NextIds(ids.sentence + 1, ids.token + len(s.tokens))
        if max(len(self._tokens), len(self._sentences)) >= _FILE_TOKENS:
            self.flush()

    def flush(self) -> None:
        for name, rows in (("sentences", self._sentences), ("tokens", self._tokens)):
            if rows:
                table = pa.table(list(zip(*rows, strict=True)), schema=TABLES[name])
                file = write_file(self._scratch, Partition(name, self._corpus), table)
                self.files.append(replace(file, path=str(self._scratch / file.path)))
                rows.clear()
