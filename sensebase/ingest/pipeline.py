"""`ingest` and `embed`, from start to end. Every check comes before the first write."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from sensebase.errors import InputError, QueryError
from sensebase.ingest.corpus_checks import check_against_corpus
from sensebase.ingest.downloads import fetch_named
from sensebase.ingest.embedding import Estimate, Job, free_bytes, refuse_if_too_large
from sensebase.ingest.encoding.files import listed_modules
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.ingest.encoding.user_encoder import UserEncoder
from sensebase.ingest.models import BoundModel, Models
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from sensebase.ingest.runners import Runner, start_runner
from sensebase.ingest.staging import OvertakenError, StagedText, commit_text, stage_text
from sensebase.messages import call, format_bytes, option, warn
from sensebase.progress import format_duration, is_shown
from sensebase.schema.layers import Layers, parse_layers
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.files.disk import scratch_folder
from sensebase.store.index.maintain import index_if_large
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Request, merged
from sensebase.store.maintenance.compaction import merge_tiny_text_files
from sensebase.store.maintenance.summary import Amount, added, amounts, summarize
from sensebase.store.sql.selection import Sample
from sensebase.store.sql.session import Session, Store
from sensebase.store.sql.vocabulary import update_word_counts
from sensebase.workers import Workers


@dataclass(frozen=True)
class Embedding:
    """The options of `embed`, which `ingest` takes too. Without a `model` only text is stored.

    `identity` holds those that decide the vectors, such as `subwords`, as `Models.bind` takes them.
    """

    store: Store
    models: Models
    model: object = None
    name: str | None = None
    identity: Mapping[str, object] = field(default_factory=dict)
    like: str | None = None
    corpus: str | None = None
    where: str | None = None
    sample: Sample | None = None
    layers: Layers = -1
    tokens: str = "all"
    pool: str | Sequence[str] | None = None
    dtype: str = "float16"
    index: bool = False
    workers: Workers = field(default_factory=Workers)
    dry_run: bool = False

    def job(self) -> Job:
        """Check these options, and put them as the log keeps them."""
        state, tokens, corpus = self.store.log.read(), self.tokens, self.corpus
        pools = {self.pool} if isinstance(self.pool, str) else set(self.pool or ())
        model = self.models.bind(
            state, self.model, name=self.name, options=self.identity, wants_sentences=bool(pools)
        )
        if self.like is not None:
            other = state.model(self.like).name
            in_corpus = (p for p in state.partitions if corpus in (None, p.corpus))
            stored = [partition for partition in in_corpus if partition.model == other]
            if not stored:
                raise InputError(f"{option('like', other)} has no vectors there to go by.")
            pools = pools or {partition.pooling for partition in stored if partition.pooling}
        if tokens == "none" and not pools:
            raise InputError(f"{option('tokens', 'none')} needs a {option('pool')}: cls or mean.")
        name, sample = model.record.name, self.sample.description if self.sample else None
        layers = parse_layers(self.layers, model=name, highest=model.record.layers)
        request = Request(
            name, layers, tokens, sorted(pools), corpus, self.where, self.like, sample=sample
        )
        _check_pools(model, request)
        return Job(model, request, self.dtype, self.sample)


def _check_pools(model: BoundModel, request: Request) -> None:
    """Refuse vectors that it cannot give, and say when a sentence's are not the model's own."""
    (record, origin), options, pools = model, model.options, set(request.pools)
    if isinstance(origin, UserEncoder):
        if "cls" in pools:
            raise InputError(f"An encoder of your own has only {option('pool', 'mean')}.")
    elif options.head:
        pool = read_head(origin.root).pool
        only_head = pools <= {pool} and list(request.layers) == [record.layers]
        has_subwords = request.tokens != "none" and options.word_vector == "subwords"
        if record.dimension != origin.dimension and (has_subwords or not only_head):
            raise InputError(
                f"The head of {record.name} turns {origin.dimension} numbers into "
                f"{record.dimension}, and a name has one width. Ask for {option('tokens', 'none')} "
                f"{option('pool', pool)} at the last layer, and for anything else with "
                f"{option('head', False)} under another {option('name')}."
            )
        if pools and pool not in pools:
            warn(f"{record.name} was trained for the sentence vectors of {option('pool', pool)}.")
    elif pools and listed_modules(origin.root) and not options.module:
        warn(
            f"{record.name} is named without its head, so it gets plain pooling. For the vectors "
            f"of sentence-transformers, give {option('head', True)} and a new {option('name')}."
        )


def embed(options: Embedding) -> Report:
    job, log = options.job(), options.store.log.pinned()
    session = options.store.session_at(log.read())
    if not session.state.corpora:
        raise QueryError(
            f"The store has no text yet. Add some: {call('ingest', data='PATH', corpus='NAME')}"
        )
    plan = job.estimate(session)
    if options.dry_run:
        report = _forecast(options, [], job, plan)
    else:
        refuse_if_too_large(log.root, plan.amounts)
        with ExitStack() as cleanup:
            runner = _runner(options, job, cleanup) if plan.characters else None
            report = added(*job.run(log, session, runner, plan.characters))
        report = _finish(options, log, job, report)
    return replace(report, notes=(*job.sample.notes, *report.notes)) if job.sample else report


def ingest(
    data: object,
    corpus: str,
    reading: ReadOptions,
    options: Embedding,
    *,
    limit: int | None,
    replaces: bool = False,
) -> Report:
    checked_name("corpus", corpus)
    job = None if options.model is None else options.job()
    data, is_aligned = fetch_named(data, progress=is_shown.get())
    reading = replace(reading, parallel=reading.parallel or is_aligned)
    log, session_at, workers = options.store.log.pinned(), options.store.session_at, options.workers
    with ExitStack() as cleanup:
        sources, runner = cleanup.enter_context(open_sources(data, reading)), None
        while True:
            with scratch_folder() as scratch:
                staged = stage_text(scratch, log.read(), corpus, sources, limit, replaces, workers)
                preview = session_at(staged.preview())
                check_against_corpus(preview, staged)
                scoped = job and _narrowed(job, preview, staged)
                plan = scoped.estimate(preview) if scoped else Estimate()
                if options.dry_run:
                    return _forecast(options, amounts(staged.files), job, plan)
                refuse_if_too_large(log.root, amounts(staged.files) + plan.amounts)
                if job and plan.characters:
                    runner = runner or _runner(options, job, cleanup)
                try:
                    files, undo_notes = commit_text(log, staged, session_at)
                    break
                except OvertakenError:
                    continue
        if files:
            merge_tiny_text_files(log, corpus)
            update_word_counts(session_at(log.read()), files)
        if not job:
            return added(files, undo_notes)
        session = session_at(log.read())
        scoped = _narrowed(job, session, staged)
        vector_files, notes = scoped.run(log, session, runner, plan.characters)
    return _finish(options, log, scoped, added(files + vector_files, [*notes, *undo_notes]))


def _runner(options: Embedding, job: Job, cleanup: ExitStack) -> Runner:
    root = options.store.root
    return start_runner(cleanup, options.workers, options.models, job.model, root, job.dtype)


def _finish(options: Embedding, log: Log, job: Job, report: Report) -> Report:
    job.close_finished_requests(log, options.store.session_at(log.read()))
    notes = index_if_large(options.store, job.request.model) if options.index else ()
    return replace(report, notes=(*report.notes, *notes))


def _forecast(options: Embedding, text: list[Amount], job: Job | None, plan: Estimate) -> Report:
    needed, free = sum(size for _, _, size in text + plan.amounts), free_bytes(options.store.root)
    notes = [
        f"Dry run: nothing was written. It needs about {format_bytes(needed)} of the "
        f"{format_bytes(free)} free" + ("." if needed <= free else ", and would be refused.")
    ]
    if job and plan.characters:
        encoder = options.models.encoder(job.model)
        duration = format_duration(plan.seconds(encoder))
        notes.append(f"Embedding takes about {duration} in one process on {encoder.hardware}.")
    return summarize(text + plan.amounts, notes)


def _narrowed(job: Job, session: Session, staged: StagedText) -> Job:
    """An ingest embeds the sources that it was given, up to its limit, and not the whole corpus."""
    given, ranges = {source.name for source in staged.sources}, []
    for source in (s for s in session.state.corpora.get(staged.corpus, ()) if s.name in given):
        end = ID_LIMIT
        if source.name in staged.beyond_limit:
            row = "parallel_id" if source.options.get("parallel") else "sentence_id"
            end = session.ids(f"""
                SELECT min(sentence_id) FROM sentences
                WHERE corpus = {literal(source.corpus)} AND source = {literal(source.name)}
                GROUP BY {row} UNION SELECT {ID_LIMIT} ORDER BY 1
            """)[: staged.beyond_limit[source.name] + 1].tolist()[-1]
        ranges += [[start, min(stop, end)] for start, stop in source.sentences]
    return replace(job, request=replace(job.request, sentences=merged(ranges)))
