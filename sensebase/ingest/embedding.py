"""Estimates and computes a request's missing vectors, and commits them a chunk at a time."""

from __future__ import annotations

import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensebase.errors import InputError, StoreError
from sensebase.ingest.chunks import Chunk, ChunkSizer, cut_chunks, missing_chunks
from sensebase.ingest.models import BoundModel, check_binding
from sensebase.ingest.runners import ChunkComputation, ChunkResult, Runner
from sensebase.messages import format_bytes, option, warn
from sensebase.progress import show_progress
from sensebase.schema.layers import Layers, parse_layers
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Model, Partition, Request, Space
from sensebase.store.log.state import State
from sensebase.store.maintenance.summary import Amount
from sensebase.store.sql.selection import Sample
from sensebase.store.sql.session import Session
from sensebase.store.writes import commit_vectors

if TYPE_CHECKING:
    from sensebase.ingest.encoding.encoder import Encoder


@dataclass(frozen=True)
class Job:
    """One run of embedding: a `Request`, which the log keeps, and what is needed to carry it out.

    `dtype` is the type that word vectors are stored in.
    """

    model: BoundModel
    request: Request
    dtype: str
    sample: Sample | None = None

    def missing(self, session: Session, request: Request | None = None) -> Iterator[Chunk]:
        request = request or self.request
        sample = self.sample if request.sample == self.request.sample else None
        return missing_chunks(session, request, context=self.model.options.context, sample=sample)

    def estimate(self, session: Session) -> Estimate:
        for corpus, sources in session.state.corpora.items() if self.model.options.context else ():
            is_thinned = any(source.options.get("only_matches") for source in sources)
            if is_thinned and self.request.corpus in (None, corpus):
                raise InputError(
                    f"{corpus} was stored with {option('only_matches', True)}, so it lacks the "
                    f"neighbouring sentences that {option('context')} needs."
                )
        dimension = self.model.record.dimension
        return estimate(self.missing(session), dimension=dimension, dtype=self.dtype)


def make_request(
    state: State,
    model: BoundModel,
    *,
    layers: Layers,
    tokens: str,
    pool: str | Sequence[str] | None,
    corpus: str | None,
    where: str | None,
    like: str | None,
    sample: Sample | None,
) -> Request:
    """Check a user's options, and put them as the log keeps them."""
    record = model.record
    pools = {pool} if isinstance(pool, str) else set(pool or ())
    if like is not None:
        other = state.model(like).name
        stored = [p for p in state.partitions if p.model == other and corpus in (None, p.corpus)]
        if not stored:
            raise InputError(
                f"{option('like', other)} leaves nothing to embed: it has no vectors there."
            )
        pools = pools or {partition.pooling for partition in stored if partition.pooling}
    if tokens == "none" and not pools:
        raise InputError(
            f"{option('tokens', 'none')} leaves nothing to embed. Add {option('pool', 'cls')} or "
            f"{option('pool', 'mean')}."
        )
    if (
        (model.options.mark or model.options.crop)
        and tokens == "all"
        and not (where or like or sample)
    ):
        cause, text = ("mark", "each text") if model.options.mark else ("crop", "a long text")
        warn(
            f"With {option(cause)}, {text} is run once for each of its words. "
            f"{option('tokens', 'targets')} saves most of that time."
        )
    real_layers = parse_layers(layers, model=record.name, highest=record.layers)
    model.check_request(real_layers, pools, has_words=tokens != "none")
    request = Request(record.name, real_layers, tokens, sorted(pools), corpus, where, like)
    return replace(request, sample=sample.description) if sample else request


def run_job(
    log: Log, session: Session, runner: Runner, job: Job, plan: Estimate
) -> tuple[list[DataFile], list[str]]:
    """Embed what `session` lacks. Returns the files that were added, and a note of the devices."""
    record, request = job.model.record, job.request
    stored = (
        f for n in request.layers for f in session.state.spaces.get(Space(record.name, n), [])
    )
    if job.dtype == "float32" and any(file.dtype == "float16" for file in stored):
        warn(
            f"The float16 vectors that {record.name} has stay so. For float32, drop them or use "
            f"{option('name')}."
        )
    if not plan.steps:
        # The model's folder may have moved, which is worth recording even with nothing to add.
        known = session.state.models.get(record.name, record)
        if _whereabouts(known) != _whereabouts(record):
            log.commit(lambda state: _register(state, job))
        return [], []
    runner.prepare(job.model)
    log.commit(lambda state: _register(state, job))

    added, finished, sizer = [], [], ChunkSizer(fast=job.model.options.fast)
    cautioned: set[str] = set()
    title = record.name.rstrip("/").rpartition("/")[2]
    with show_progress(title, plan.steps, "characters") as advance:
        chunks = cut_chunks(job.missing(session), sizer, dimension=record.dimension)
        outcomes = runner.run(log.root, job.model, chunks, dtype=job.dtype, advance=advance)
        with closing(outcomes):
            for outcome in outcomes:
                added += commit_vectors(log, record, outcome.files)
                finished.append(outcome)
                for caution in outcome.cautions:
                    if caution not in cautioned:
                        warn(caution)
                        cautioned.add(caution)
                sizer.observe(outcome.characters, outcome.seconds)
    _warn_of_coverage(job, added, finished)
    devices = {outcome.device for outcome in finished}
    return added, [f"Embedded on {' and '.join(sorted(devices))}."] if devices else []


def close_finished_requests(log: Log, latest: Session, job: Job) -> None:
    """Take the job's request out of the log, and any other that its work has completed."""

    def is_finished(request: Request) -> bool:
        if request.key == job.request.key or request not in latest.state.unfinished:
            return True
        # SQL from the log is never run. Dropping a condition is safe: it only asks for more.
        where = request.where if request.where == job.request.where else None
        return next(job.missing(latest, replace(request, where=where)), None) is None

    model = job.request.model
    finished = [r for r in latest.state.requests if r.model == model and is_finished(r)]
    if finished:
        log.commit(lambda state: Change("finish", remove=finished))


def _whereabouts(model: Model) -> tuple[object, ...]:
    return model.source, model.revision, model.options.get("base")


def _register(state: State, job: Job) -> Change:
    check_binding(state, job.model.record)
    return Change("request", [job.model.record, job.request])


def _warn_of_coverage(job: Job, added: Sequence[DataFile], outcomes: Sequence[ChunkResult]) -> None:
    name = job.request.model
    if skipped := sum(file.rows for file in added if file.partition.table == "skipped"):
        warn(
            f"{name} has no sub-word for {skipped:,} of the tokens, so they have no vector. The "
            "view `skipped` lists them."
        )
    if unknown := sum(outcome.unknown_subwords for outcome in outcomes):
        share = unknown / sum(outcome.subwords for outcome in outcomes)
        notice = f"{name} does not know {share:.2%} of the sub-words ({unknown:,})."
        if unknown_words := sum(outcome.unknown_words for outcome in outcomes):
            notice += (
                " Tokens with only unknown ones, whose vectors reflect nothing but their context: "
                f"{unknown_words:,}."
            )
        warn(notice)
    if job.dtype == "float16" and any(
        file.partition.table == "embeddings" and file.dtype == "float32" for file in added
    ):
        warn(f"{name} gave values beyond float16's range, which are kept as float32.")


# What a row's token columns take beside its vector, compressed, rounded up.
_ROW_BYTES = 40
_SAMPLE_CHARACTERS = 30_000


@dataclass
class Estimate:
    """`steps` is what the encoder's progress will add up to, and `samples` is work to time."""

    amounts: list[Amount] = field(default_factory=list)
    steps: int = 0
    characters: int = 0
    samples: list[Chunk] = field(default_factory=list)

    def seconds(self, encoder: Encoder) -> float:
        """Time the model on sentences spread over the work, and scale that to all of it."""
        sampled = sum(int(block.characters().sum()) for block in self.samples)
        # The first batch of a process pays for setting the model up.
        first = self.samples[0].only(np.arange(len(self.samples[0].sentences)) == 0)
        ChunkComputation(encoder, first).run_model()
        start = time.perf_counter()
        for block in self.samples:
            ChunkComputation(encoder, block).run_model()
        return (time.perf_counter() - start) * self.characters / sampled


def estimate(blocks: Iterable[Chunk], *, dimension: int, dtype: str) -> Estimate:
    result = Estimate()
    rows: Counter[Partition] = Counter()
    for number, block in enumerate(blocks, 1):
        corpus = block.sentences["corpus"][0].as_py()
        for space, missing in block.missing.items():
            rows[Partition(space.table, corpus, *space)] += int(missing.sum())
        characters = int(block.characters().sum())
        result.steps += block.steps()
        result.characters += characters
        # Blocks 1, 4, 16 and so on: a few samples, however long the corpus.
        if number.bit_count() == 1 and number.bit_length() % 2:
            stride = max(1, characters // _SAMPLE_CHARACTERS)
            result.samples.append(block.only(np.arange(len(block.sentences)) % stride == 0))
    for partition, count in rows.items():
        width = 4 if partition.pooling else np.dtype(dtype).itemsize
        result.amounts.append((partition, count, count * (dimension * width + _ROW_BYTES)))
    return result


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
