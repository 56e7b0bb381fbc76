"""The options of `embed`, adding an inventory, and the report of what was added."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sensebase.errors import InputError
from sensebase.ingest import inventory
from sensebase.ingest.downloads import fetch_inventory
from sensebase.ingest.embedding import Job
from sensebase.ingest.encoding.files import listed_modules
from sensebase.ingest.encoding.sentence_head import read_head
from sensebase.ingest.encoding.user_encoder import UserEncoder
from sensebase.ingest.models import BoundModel, Models
from sensebase.ingest.readers.inventories import read_inventory
from sensebase.messages import option, warn
from sensebase.schema.layers import Layers, parse_layers
from sensebase.schema.quoting import checked_name
from sensebase.schema.report import Report
from sensebase.store.log.entries import DataFile, Request
from sensebase.store.log.history import undo_advice
from sensebase.store.maintenance.summary import amounts, summarize
from sensebase.store.sql.selection import Sample
from sensebase.store.sql.session import Store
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


def added(files: Sequence[DataFile], notes: Sequence[str] = ()) -> Report:
    said = [*notes] if files else ["Nothing to add: it is all in the store."]
    return summarize(amounts(files), said)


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
