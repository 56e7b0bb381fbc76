"""Computing a request's missing vectors, and committing them a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from sensebase.errors import InputError, check_choice
from sensebase.ingest.chunks import Coverage, Pace, cut_chunks
from sensebase.ingest.encoding.options import POOLINGS
from sensebase.ingest.estimate import Estimate, estimate
from sensebase.ingest.missing import Work, missing_work
from sensebase.ingest.models import BoundModel, check_binding
from sensebase.ingest.runners import Runner
from sensebase.messages import option, warn
from sensebase.progress import show_progress
from sensebase.schema.layers import Layers, parse_layers
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Request, Space
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session
from sensebase.store.writes import commit_vectors


@dataclass(frozen=True)
class Job:
    """A request, with the model that serves it and the type that word vectors are stored in."""

    model: BoundModel
    request: Request
    dtype: str

    def missing(self, session: Session, request: Request | None = None) -> Iterator[Work]:
        return missing_work(session, request or self.request, context=self.model.options.context)

    def estimate(self, session: Session) -> Estimate:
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
) -> Request:
    """Check a user's options, and put them as the log keeps them."""
    record = model.record
    check_choice("tokens", tokens, ("all", "targets", "none"))
    pools = {name.strip() for name in (pool.split(",") if isinstance(pool, str) else pool or ())}
    for pooling in sorted(pools):
        check_choice("pool", pooling, POOLINGS)
    if like is not None:
        other = state.model(like).name
        theirs = [p for p in state.partitions if p.model == other and corpus in (None, p.corpus)]
        if not theirs:
            raise InputError(
                f"{option('like', other)} leaves nothing to embed: it has no vectors there."
            )
        pools = pools or {partition.pooling for partition in theirs if partition.pooling}
    if tokens == "none" and not pools:
        raise InputError(
            f"{option('tokens', 'none')} leaves nothing to embed. Add {option('pool', 'cls')} or "
            f"{option('pool', 'mean')}."
        )
    real_layers = parse_layers(layers, model=record.name, highest=record.layers)
    return Request(record.name, real_layers, tokens, sorted(pools), corpus, where, like)


def run_job(
    log: Log, session: Session, runner: Runner, job: Job, plan: Estimate, *, progress: bool
) -> list[DataFile]:
    """Embed what `session` lacks, and return the files that were added."""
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
        if session.state.models.get(record.name, record) != record:
            log.commit(lambda state: _register(state, job))
        return []
    runner.prepare(job.model)
    log.commit(lambda state: _register(state, job))

    added, coverage, pace = [], Coverage(), Pace()
    unit = "sentences" if request.tokens == "none" else "tokens"
    title = record.name.rstrip("/").rpartition("/")[2]
    with show_progress(title, plan.steps, unit, visible=progress) as advance:
        chunks = cut_chunks(job.missing(session), pace, dimension=record.dimension)
        outcomes = runner.run(log.root, job.model, chunks, dtype=job.dtype, advance=advance)
        with closing(outcomes):
            for outcome in outcomes:
                added += commit_vectors(log, record, outcome.files)
                coverage += outcome.coverage
                pace.observe(outcome.characters, outcome.seconds)
    _warn(job, added, coverage)
    return added


def close_finished_requests(log: Log, latest: Session, job: Job) -> None:
    """Take the job's request out of the log, and any other that its work has completed."""

    def is_finished(request: Request) -> bool:
        if request.key == job.request.key or request not in latest.state.unfinished:
            return True
        # SQL that is kept in the log is never run. Without its condition a request only widens.
        where = request.where if request.where == job.request.where else None
        return next(job.missing(latest, replace(request, where=where)), None) is None

    model = job.request.model
    finished = [r for r in latest.state.requests if r.model == model and is_finished(r)]
    if finished:
        log.commit(lambda state: Change("finish", remove=finished))


def _register(state: State, job: Job) -> Change:
    check_binding(state, job.model.record)
    return Change("request", [job.model.record, job.request])


def _warn(job: Job, added: Sequence[DataFile], coverage: Coverage) -> None:
    name = job.request.model
    if skipped := sum(file.rows for file in added if file.partition.table == "skipped"):
        warn(
            f"{name} has no sub-word for {skipped:,} of the tokens, so they have no vector. The "
            "view `skipped` lists them."
        )
    if coverage.unknown_subwords:
        share = coverage.unknown_subwords / coverage.subwords
        notice = (
            f"{name} does not know {share:.2%} of the sub-words ({coverage.unknown_subwords:,})."
        )
        if coverage.unknown_words:
            notice += (
                " Tokens with only unknown ones, whose vectors reflect nothing but their context: "
                f"{coverage.unknown_words:,}."
            )
        warn(f"{notice}")
    if job.dtype == "float16" and any(
        file.partition.table == "embeddings" and file.dtype == "float32" for file in added
    ):
        warn(f"{name} gave values beyond float16's range, which are kept as float32.")
