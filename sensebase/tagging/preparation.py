"""`prepare`: all that tagging English needs, in steps that each skip what is already there."""

import os
import time
from dataclasses import replace

from sensebase.analysis.wsd.glosses import irregular_forms, sense_passages
from sensebase.analysis.wsd.lexicon import read_entries
from sensebase.errors import InputError
from sensebase.ingest import adding, pipeline
from sensebase.ingest.downloads import fetch
from sensebase.ingest.embedding import Estimate, Job, refuse_if_too_large
from sensebase.ingest.models import Models
from sensebase.ingest.records import ReadOptions
from sensebase.messages import call, format_bytes, warn
from sensebase.progress import format_duration, is_shown, show_progress
from sensebase.schema.passages import Passage
from sensebase.schema.report import Report
from sensebase.schema.tags import language_code
from sensebase.store.files.gloss_vectors import gloss_vectors, not_kept
from sensebase.store.log.entries import Partition
from sensebase.store.maintenance.summary import describe
from sensebase.store.sql.session import Session, Store
from sensebase.tagging.tagger import kept_tagger
from sensebase.workers import Workers

File = str | os.PathLike[str]

MODEL = "google-bert/bert-base-cased"
CORPUS, INVENTORY = "semcor", "wordnet"
_SENTENCES = 37_176
# Only about so many words need a vector though they have no sense, to learn which words have one.
_WORDS_THROUGHOUT = 150_000
_GLOSSES_AT_ONCE, _TIMED_GLOSSES = 1000, 200

# SHA-256 of what is stored, which does not depend on how the files were packed.
_CHECKSUMS = {
    "WordNet 3.0": (
        "SELECT sha256(string_agg(concat_ws(' ', sense, rank, gloss), chr(10) ORDER BY sense))"
        f" FROM senses WHERE inventory = '{INVENTORY}'",
        "69b7cd6ff5c09548b4d50c8241a636bbba92d29af6f379a9e842a6b5d18b7501",
    ),
    "SemCor 3.0": (
        "SELECT sha256(string_agg(concat_ws(' ', form, sense), chr(10)"
        f" ORDER BY document, token_id)) FROM occurrences WHERE corpus = '{CORPUS}'",
        "382af187372ab5392cff24d7c603d5351dc35f00e23bd493119afbe447271b74",
    ),
}


def prepare(
    store: Store,
    models: Models,
    language: str,
    semcor: File | None,
    wordnet: File | None,
    model: File | None,
    fast: bool | None,
    glosses: str,
    limit: int | None,
    workers: int | None,
) -> Report:
    if language.lower() != "english" and language_code(language) != "en":
        raise InputError(
            f"Only english can be prepared. For {language}, prepare English with a multilingual "
            f"model, and add that language's wordnet: {call('add_inventory', path='FILE')}"
        )
    state = store.log.read()
    model = model or (state.model().name if state.models else MODEL)
    highest = models.bind(state, os.fspath(model), name=None, options={"fast": fast}).record.layers
    layers = list(range(max(1, highest - 3), highest + 1)) or [0]
    embedding = adding.Embedding(
        store,
        models,
        identity={"fast": fast},
        corpus=CORPUS,
        layers=layers,
        workers=Workers(count=workers),
    )

    if wordnet is not None or INVENTORY not in state.names("senses"):
        adding.add_inventory(store, wordnet or "wordnet", INVENTORY, None, None, replace=False)
    stored = sum(source.units for source in state.corpora.get(CORPUS, ()))
    if semcor is not None or stored < min(limit or _SENTENCES, _SENTENCES):
        data = semcor or fetch("semcor", progress=is_shown.get())
        pipeline.ingest(data, CORPUS, ReadOptions("semcor"), embedding, limit=limit)
    session = store.session()
    for name, (query, expected) in list(_CHECKSUMS.items())[: 2 if limit is None else 1]:
        if session.query(query)[0][0].as_py() != expected:
            warn(f"By its checksum this is not {name}, which the documented accuracy is for.")

    words = session.ids(f"SELECT count(*) FROM tokens WHERE corpus = '{CORPUS}'")[0]
    throughout = f"sentence_id % {max(1, words // _WORDS_THROUGHOUT)} = 0"
    steps = [
        replace(embedding, model=model, tokens="all", where=throughout),
        replace(embedding, model=model, tokens="targets", where=f"NOT ({throughout})"),
    ][: 1 + (words >= 2 * _WORDS_THROUGHOUT)]
    jobs = [step.job() for step in steps]
    record = jobs[0].model.record
    passages = not_kept(session, record, layers, _gloss_passages(session, glosses))
    plans = [job.estimate(session) for job in jobs]
    if passages or any(plan.characters for plan in plans):
        size = len(passages) * len(layers) * record.dimension * 4
        amounts = [amount for plan in plans for amount in plan.amounts]
        amounts.append((Partition("embeddings"), len(passages), size))
        refuse_if_too_large(store.root, amounts)
        seconds = _seconds(models, jobs[0], plans, passages, layers)
        warn(
            f"Embedding takes about {format_duration(seconds)} in one process, and "
            f"{format_bytes(sum(amount[2] for amount in amounts))} of disk. If it is stopped, the "
            "same call resumes."
        )
    for step in steps:
        pipeline.embed(step)

    session = store.session()
    with show_progress("Glosses", len(passages), "texts") as advance:
        for start in range(0, len(passages), _GLOSSES_AT_ONCE):
            part = passages[start : start + _GLOSSES_AT_ONCE]
            gloss_vectors(session, record.name, layers, part)
            advance(len(part))
    # Making a tagger caches what it learns from SemCor, so that the first `tag` is quick.
    kept_tagger(session, CORPUS, None, None, INVENTORY, "en", record.name, None)
    has_other_tagged = any(
        source.tagged
        for name, sources in session.state.corpora.items()
        if name != CORPUS
        for source in sources
    )
    example = call(
        "tag",
        texts="She clicked the mouse twice.",
        train=CORPUS if has_other_tagged else None,
        model=None if record.name == session.state.model().name else record.name,
    )
    return replace(describe(session.state), notes=(f"Ready. Try: {example}",))


def _gloss_passages(session: Session, which: str) -> list[Passage]:
    """Those of the words with several senses: all of them, or the ones that SemCor has."""
    if which == "none":
        return []
    used = (
        f"(lemma, pos) IN (SELECT (lemma, pos) FROM tokens WHERE corpus = '{CORPUS}' AND is_target)"
    )
    words = session.query(
        f"SELECT lemma_key(lemma), pos FROM senses WHERE inventory = '{INVENTORY}'"
        f" AND {used if which == 'common' else 'true'} GROUP BY lemma, pos HAVING count(*) > 1"
    )
    wanted = set(zip(*(column.to_pylist() for column in words.columns), strict=True))
    entries = read_entries(session, sorted({lemma for lemma, _ in wanted}), INVENTORY)
    irregular = irregular_forms(session, INVENTORY)
    return [p for e in entries if (e.key, e.pos) in wanted for p in sense_passages(e, irregular)]


def _seconds(
    models: Models, job: Job, plans: list[Estimate], passages: list[Passage], layers: list[int]
) -> float:
    """From the model's time on a sample of each kind of text."""
    encoder = models.encoder(job.model)
    sample = passages[:: max(1, len(passages) // _TIMED_GLOSSES)]
    encoder.encode(sample[:1], layers=layers)
    start = time.perf_counter()
    encoder.encode(sample, layers=layers)
    seconds = (time.perf_counter() - start) * len(passages) / max(1, len(sample))
    return seconds + sum(plan.seconds(encoder) for plan in plans if plan.characters)
