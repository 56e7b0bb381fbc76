"""`prepare`: all that tagging English needs, in steps that each skip what is already there."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sensebase.analysis.sense_space.finding import find_definition_map
from sensebase.analysis.wsd.glosses import irregular_forms, mapped_definitions, sense_passages
from sensebase.analysis.wsd.lexicon import Entry, read_entries
from sensebase.analysis.wsd.methods import Resources
from sensebase.ingest import pipeline
from sensebase.ingest.downloads import fetch
from sensebase.ingest.embedding import refuse_if_too_large
from sensebase.ingest.inventory import add_inventory
from sensebase.ingest.records import ReadOptions
from sensebase.messages import call, format_bytes, warn
from sensebase.progress import format_duration, is_shown, show_progress
from sensebase.schema.arrays import batched
from sensebase.schema.passages import Passage
from sensebase.schema.report import Report
from sensebase.store.files.gloss_vectors import gloss_vectors, not_kept
from sensebase.store.log.entries import Partition, Space
from sensebase.store.maintenance.summary import describe
from sensebase.store.sql.session import Session
from sensebase.tagging.tagger import tagger_for

File = str | os.PathLike[str]
T = TypeVar("T")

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


def for_semcor(embedding: pipeline.Embedding) -> pipeline.Embedding:
    """With its model chosen, and the top four layers. A model that cannot be had fails here."""
    state = embedding.store.log.read()
    model = embedding.model or (state.model().name if state.models else MODEL)
    record, _ = embedding.models.bind(state, model, name=None, options=embedding.identity)
    layers = list(range(max(1, record.layers - 3), record.layers + 1)) or [0]
    return replace(embedding, model=model, corpus=CORPUS, layers=layers)


def add_text(
    embedding: pipeline.Embedding, semcor: File | None, wordnet: File | None, limit: int | None
) -> None:
    store, state = embedding.store, embedding.store.log.read()
    if wordnet is not None or INVENTORY not in state.names("senses"):
        add_inventory(store, wordnet or "wordnet", INVENTORY, ReadOptions(), replace=False)
    stored = sum(source.units for source in state.corpora.get(CORPUS, ()))
    if semcor is not None or stored < min(limit or _SENTENCES, _SENTENCES):
        data = semcor or fetch("semcor", progress=is_shown.get())
        text_only = replace(embedding, model=None)
        pipeline.ingest(data, CORPUS, ReadOptions("semcor"), text_only, limit=limit)
    for name, (query, expected) in list(_CHECKSUMS.items())[: 2 if limit is None else 1]:
        if store.session().query(query)[0][0].as_py() != expected:
            warn(f"By its checksum this is not {name}, which the documented accuracy is for.")


def add_vectors(embedding: pipeline.Embedding, glosses: str) -> Report:
    """Those of SemCor's words, of the glosses, and of the definitions if the model has a map."""
    session = embedding.store.session()
    words = session.ids(f"SELECT count(*) FROM tokens WHERE corpus = '{CORPUS}'")[0]
    throughout = f"sentence_id % {max(1, words // _WORDS_THROUGHOUT)} = 0"
    steps = [replace(embedding, tokens="all", where=throughout)]
    if words >= 2 * _WORDS_THROUGHOUT:
        steps.append(replace(embedding, tokens="targets", where=f"NOT ({throughout})"))
    job, entries = steps[0].job(), _ambiguous_senses(session, glosses)
    model, layers = job.model.record.name, job.request.layers
    irregular = irregular_forms(session, INVENTORY)
    passages = [passage for entry in entries for passage in sense_passages(entry, irregular)]
    passages = not_kept(session, job.model.record, layers, passages)
    _announce(steps, passages)
    for step in steps:
        pipeline.embed(step)

    session = embedding.store.session()
    _in_parts("Glosses", passages, partial(gloss_vectors, session, model, layers))
    if definition_map := find_definition_map(session, Space(model, layers[-1])):
        _in_parts("Definitions", entries, partial(mapped_definitions, session, definition_map))
    # Making a tagger caches what it learns from SemCor, so that the first `tag` is quick.
    tagger_for(session, Resources(CORPUS, inventory=INVENTORY, language="en", model=model))
    state = session.state
    example = call(
        "tag",
        texts="She clicked the mouse twice.",
        train=CORPUS if len(state.tagged_corpora) > 1 else None,
        model=None if model == state.model().name else model,
    )
    return replace(describe(state), notes=(f"Ready. Try: {example}",))


def _ambiguous_senses(session: Session, which: str) -> list[Entry]:
    """Those of the words with several senses: "all", "none", or the "common" ones of SemCor."""
    in_semcor = f"SELECT (lemma, pos) FROM tokens WHERE corpus = '{CORPUS}' AND is_target"
    condition = {"all": "true", "none": "false", "common": f"(lemma, pos) IN ({in_semcor})"}[which]
    words = session.rows(
        f"SELECT lemma_key(lemma), pos FROM senses WHERE inventory = '{INVENTORY}'"
        f" AND {condition} GROUP BY lemma, pos HAVING count(*) > 1"
    )
    wanted = set(words)
    entries = read_entries(session, sorted({lemma for lemma, _ in wanted}), INVENTORY)
    return [entry for entry in entries if (entry.key, entry.pos) in wanted]


def _announce(steps: Sequence[pipeline.Embedding], passages: Sequence[Passage]) -> None:
    """Say what is left to do, from the model's time on a sample of each kind of text."""
    store, job = steps[0].store, steps[0].job()
    plans = [plan for step in steps if (plan := step.job().estimate(store.session())).characters]
    if not (passages or plans):
        return
    size = len(passages) * len(job.request.layers) * job.model.record.dimension * 4
    amounts = [amount for plan in plans for amount in plan.amounts]
    amounts.append((Partition("embeddings"), len(passages), size))
    refuse_if_too_large(store.root, amounts)
    encoder = steps[0].models.encoder(job.model)
    sample = passages[:: max(1, len(passages) // _TIMED_GLOSSES)]
    encoder.encode(sample[:1], layers=job.request.layers)
    start = time.perf_counter()
    encoder.encode(sample, layers=job.request.layers)
    seconds = (time.perf_counter() - start) * len(passages) / max(1, len(sample))
    seconds += sum(plan.seconds(encoder) for plan in plans)
    warn(
        f"Embedding takes about {format_duration(seconds)} in one process, and "
        f"{format_bytes(sum(amount[2] for amount in amounts))} of disk. If it is stopped, the "
        "same call resumes."
    )


def _in_parts(title: str, texts: Sequence[T], embed: Callable[[Sequence[T]], object]) -> None:
    with show_progress(title, len(texts), "texts") as advance:
        for part in batched(texts, _GLOSSES_AT_ONCE):
            embed(part)
            advance(len(part))
