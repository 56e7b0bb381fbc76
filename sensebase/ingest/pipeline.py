"""`ingest` and `embed`, from start to end. Every check comes before the first write."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from sensebase.errors import QueryError
from sensebase.ingest.adding import Embedding, added
from sensebase.ingest.corpus_checks import check_against_corpus
from sensebase.ingest.downloads import fetch_named
from sensebase.ingest.embedding import Estimate, Job, free_bytes, refuse_if_too_large
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from sensebase.ingest.runners import Runner, start_runner
from sensebase.ingest.staging import OvertakenError, commit_text, match_sources, stage_text
from sensebase.messages import call, format_bytes
from sensebase.progress import format_duration, is_shown
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report
from sensebase.schema.tables import ID_LIMIT
from sensebase.store.files.disk import scratch_folder
from sensebase.store.index.maintain import index_if_large
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import StoredSource, merged
from sensebase.store.maintenance.compaction import merge_tiny_text_files
from sensebase.store.maintenance.summary import Amount, amounts, summarize
from sensebase.store.sql.session import Session
from sensebase.store.sql.vocabulary import update_word_counts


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
    log, session_at = options.store.log.pinned(), options.store.session_at
    with ExitStack() as cleanup:
        sources, runner = cleanup.enter_context(open_sources(data, reading)), None
        while True:
            with scratch_folder() as scratch:
                state = log.read()
                matches = match_sources(corpus, sources, state.corpora.get(corpus, []), replaces)
                staged = stage_text(scratch, state, corpus, matches, limit, options.workers)
                preview = session_at(staged.preview())
                check_against_corpus(preview, staged)
                scoped = job and _narrowed(job, preview, staged.sources, staged.beyond_limit)
                plan = scoped.estimate(preview) if scoped else Estimate()
                if options.dry_run:
                    return _forecast(options, amounts(staged.files), job, plan)
                refuse_if_too_large(log.root, amounts(staged.files) + plan.amounts)
                if job and plan.characters:
                    runner = runner or _runner(options, job, cleanup)
                try:
                    files, records, undo_notes = commit_text(log, staged, session_at)
                    break
                except OvertakenError:
                    continue
        if files:
            merge_tiny_text_files(log, corpus)
            update_word_counts(session_at(log.read()), files)
        if not job:
            return added(files, undo_notes)
        session = session_at(log.read())
        scoped = _narrowed(job, session, records, staged.beyond_limit)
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


def _narrowed(
    job: Job, session: Session, sources: Sequence[StoredSource], beyond_limit: Mapping[str, int]
) -> Job:
    """An ingest embeds the sources that it was given, up to its limit, and not the whole corpus."""
    ranges = []
    for source in sources:
        end = ID_LIMIT
        if source.name in beyond_limit:
            row = "parallel_id" if source.options.get("parallel") else "sentence_id"
            end = session.ids(f"""
                SELECT min(sentence_id) FROM sentences
                WHERE corpus = {literal(source.corpus)} AND source = {literal(source.name)}
                GROUP BY {row} UNION SELECT {ID_LIMIT} ORDER BY 1
            """)[: beyond_limit[source.name] + 1].tolist()[-1]
        ranges += [[start, min(stop, end)] for start, stop in source.sentences]
    return replace(job, request=replace(job.request, sentences=merged(ranges)))
