"""Estimates and computes a request's missing vectors, and commits them a chunk at a time."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sensebase.errors import InputError, QueryError, StoreError
from sensebase.ingest.chunks import Chunk, ChunkSizer, missing_chunks
from sensebase.ingest.encoding.encoder import Encoder
from sensebase.ingest.models import BoundModel, check_binding
from sensebase.ingest.runners import ChunkResult, Runner
from sensebase.messages import format_bytes, option, warn
from sensebase.progress import show_progress
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Partition, Request, Space
from sensebase.store.log.state import State
from sensebase.store.maintenance.summary import Amount
from sensebase.store.sql.selection import Sample, Selection
from sensebase.store.sql.session import Session
from sensebase.store.writes import commit_vectors

# What a row's token columns take beside its vector, compressed, rounded up.
_ROW_BYTES = 40
_SAMPLE_CHARACTERS = 30_000


@dataclass
class Estimate:
    """What would be stored, how much text the model would read, and a sample of it to time."""

    amounts: list[Amount] = field(default_factory=list)
    characters: int = 0
    sample: Chunk | None = None

    def seconds(self, encoder: Encoder) -> float:
        if not self.sample:
            return 0
        # The first batch of a process pays for setting the model up.
        self.sample.only(np.arange(len(self.sample.sentences)) == 0).encode(encoder)
        start = time.perf_counter()
        self.sample.encode(encoder)
        return (time.perf_counter() - start) * self.characters / int(self.sample.characters().sum())


@dataclass(frozen=True)
class Job:
    """One run of embedding: a `Request`, which the log keeps, and what it takes to carry it out."""

    model: BoundModel
    request: Request
    dtype: str  # What word vectors are stored in.
    sample: Sample | None = None

    def missing(self, session: Session, request: Request) -> Iterator[Chunk]:
        sample = self.sample if request.sample == self.request.sample else None
        return missing_chunks(session, request, self.model.options.context, sample)

    def estimate(self, session: Session) -> Estimate:
        """What is missing. If nothing is because nothing is selected, that is an error."""
        request, estimate, rows = self.request, Estimate(), Counter[Partition]()
        for corpus, sources in session.state.corpora.items() if self.model.options.context else ():
            is_thinned = any(source.options.get("only_matches") for source in sources)
            if is_thinned and request.corpus in (None, corpus):
                raise InputError(
                    f"{corpus} was stored with {option('only_matches', True)}, so it lacks the "
                    f"neighbouring sentences that {option('context')} needs."
                )
        for block in self.missing(session, request):
            for space, missing in block.missing.items():
                rows[Partition(space.table, block.corpus, *space)] += int(missing.sum())
            estimate.characters += (characters := int(block.characters().sum()))
            if characters * 2 > estimate.characters:  # It is most of the text so far.
                stride = max(1, characters // _SAMPLE_CHARACTERS)
                estimate.sample = block.only(np.arange(len(block.sentences)) % stride == 0)
        for partition, count in rows.items():
            number_bytes = 4 if partition.pooling else np.dtype(self.dtype).itemsize
            row_bytes = self.model.record.dimension * number_bytes + _ROW_BYTES
            estimate.amounts.append((partition, count, count * row_bytes))

        if not rows and (request.where or request.tokens == "targets"):
            selected = Selection(request.corpus, request.where).sql(session.state)
            needs_target = request.tokens == "targets" and not request.pools
            kind, wanted = ("target", "is_target") if needs_target else ("token", "true")
            if not len(session.query(f"FROM ({selected}) WHERE {wanted} LIMIT 1")):
                matching = f" where {request.where}" if request.where else ""
                raise QueryError(
                    f"There is no {kind} in {request.corpus or 'the store'}{matching}, so there "
                    f"is nothing to embed. Check {option('where')} and {option('tokens')}."
                )
        return estimate

    def run(
        self, log: Log, session: Session, runner: Runner | None, characters: int
    ) -> tuple[list[DataFile], list[str]]:
        """Embed what `session` lacks, if anything. Gives the new files and a note of the device."""
        record, spaces = self.model.record, session.state.spaces
        stored = (f for n in self.request.layers for f in spaces.get(Space(record.name, n), []))
        if self.dtype == "float32" and any(file.dtype == "float16" for file in stored):
            warn(
                f"The float16 vectors that {record.name} has stay so. For float32, drop them or "
                f"use {option('name')}."
            )

        def register(state: State) -> Change:
            check_binding(state, record)
            return Change("request", [record, self.request])

        # The model's folder may have moved, which is worth recording even with nothing to add.
        known = session.state.models.get(record.name, record)
        before, now = ((m.source, m.revision, m.options.get("base")) for m in (known, record))
        if runner or before != now:
            log.commit(register)
        if not runner:
            return [], []
        added, results = [], []
        sizer = ChunkSizer(record.dimension, fast=self.model.options.fast)
        chunks = (c for block in self.missing(session, self.request) for c in sizer.cut(block))
        with (
            show_progress(Path(record.name).name, characters, "characters") as advance,
            closing(runner(chunks, advance)) as finished,
        ):
            for result in finished:
                added += commit_vectors(log, record, result.files)
                results.append(result)
                sizer.observe(sum(r.characters for r in results), sum(r.seconds for r in results))
        self._warn_of_coverage(added, results)
        hardware = " and ".join(sorted({result.hardware for result in results}))
        return added, [f"Embedded on {hardware}."] if results else []

    def close_finished_requests(self, log: Log, latest: Session) -> None:
        """Take this request out of the log, and any other that its work has completed."""

        def is_finished(request: Request) -> bool:
            if request.key == self.request.key or request not in latest.state.unfinished:
                return True
            # SQL from the log is never run. Dropping a condition is safe: it only asks for more.
            where = request.where if request.where == self.request.where else None
            return next(self.missing(latest, replace(request, where=where)), None) is None

        requests = (r for r in latest.state.requests if r.model == self.request.model)
        if finished := list(filter(is_finished, requests)):
            log.commit(lambda state: Change("finish", remove=finished))

    def _warn_of_coverage(self, added: Sequence[DataFile], results: Sequence[ChunkResult]) -> None:
        name = self.request.model
        if skipped := sum(file.rows for file in added if file.partition.table == "skipped"):
            warn(
                f"{name} has no sub-word for {skipped:,} of the tokens, so they have no vector. "
                "The view `skipped` lists them."
            )
        if unknown := sum(result.unknown_subwords for result in results):
            share = unknown / sum(result.subwords for result in results)
            warn(f"{name} does not know {share:.2%} of the sub-words ({unknown:,}).")
        dtypes = {file.dtype for file in added if file.partition.table == "embeddings"}
        if self.dtype == "float16" and "float32" in dtypes:
            warn(f"{name} gave values beyond float16's range, which are kept as float32.")


def free_bytes(root: Path) -> int:
    return shutil.disk_usage(next(p for p in (root, *root.parents) if p.exists())).free


def refuse_if_too_large(root: Path, amounts: Iterable[Amount]) -> None:
    needed, free = sum(size for _, _, size in amounts), free_bytes(root)
    if needed > free:
        raise StoreError(
            f"This needs about {format_bytes(needed)}, and the disk of {root} has "
            f"{format_bytes(free)} free. Ask for fewer {option('layers')}, for "
            f"{option('tokens', 'targets')} or for part of the text, or use a {option('store')} "
            "elsewhere."
        )
