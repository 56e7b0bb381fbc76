"""The options of `embed`, adding an inventory, and the report of what was added."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sensebase.ingest import inventory
from sensebase.ingest.cluster import ClusterRunner
from sensebase.ingest.downloads import fetch_inventory
from sensebase.ingest.embedding import Job, make_request
from sensebase.ingest.models import Models
from sensebase.ingest.readers.inventories import read_inventory
from sensebase.ingest.runners import LocalRunner, Runner
from sensebase.schema.layers import Layers
from sensebase.schema.quoting import checked_name
from sensebase.schema.report import Report
from sensebase.store.log.entries import DataFile
from sensebase.store.log.history import undo_advice
from sensebase.store.maintenance.summary import amounts, summarize
from sensebase.store.sql.selection import Sample
from sensebase.store.sql.session import Store
from sensebase.store.writes import checked_dtype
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
        state = self.store.log.read()
        bound = self.models.bind(
            state,
            self.model,
            name=self.name,
            options=self.identity,
            wants_sentences=bool(self.pool),
        )
        request = make_request(
            state,
            bound,
            layers=self.layers,
            tokens=self.tokens,
            pool=self.pool,
            corpus=self.corpus,
            where=self.where,
            like=self.like,
            sample=self.sample,
        )
        return Job(bound, request, checked_dtype(self.dtype), self.sample)

    def runner(self, cleanup: ExitStack) -> Runner:
        scheduler, count = self.workers.scheduler, self.workers.count
        if self.model is None or (scheduler is None and count is None):
            return LocalRunner(self.models)
        return ClusterRunner(cleanup, self.models, scheduler=scheduler, workers=count)


def added(files: Sequence[DataFile], notes: Sequence[str] = ()) -> Report:
    return summarize(
        amounts(files), [*notes] if files else ["Nothing to add: it is all in the store."]
    )


def add_inventory(
    store: Store,
    path: object,
    name: str | None,
    columns: Mapping[str, str] | None,
    encoding: str | None,
    replace: bool,
    skip_faulty: bool = False,
) -> Report:
    source = fetch_inventory(path) if isinstance(path, str | os.PathLike) else path
    stem = source.name.partition(".")[0] if isinstance(source, Path) else "dictionary"
    known = partial(inventory.known_synsets, store, but=name or stem)
    senses = read_inventory(
        source, columns=columns, encoding=encoding, skip_faulty=skip_faulty, known_synsets=known
    )
    if name is None:
        name = "wordnet" if senses.is_princeton else stem
    checked_name("inventory", name)
    log = store.log.pinned()
    before = log.read()
    notes = [undo_advice(before.version + 1)] if name in before.names("senses") else []
    return added(inventory.add_inventory(log, name, senses, replace=replace), notes)
