"""`sensebase.open`, and the `Database` that gathers the methods of every area."""

from __future__ import annotations

import os
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from sensebase.database.access import LazyModels
from sensebase.database.adding import Adding
from sensebase.database.commands import COMMANDS
from sensebase.database.comparison import Comparison
from sensebase.database.disambiguation import Disambiguation
from sensebase.database.discovery import Discovery
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.lexicography import Lexicography
from sensebase.database.options import File
from sensebase.database.querying import Querying
from sensebase.database.sharing import Sharing
from sensebase.database.upkeep import Upkeep
from sensebase.errors import StoreError
from sensebase.messages import call

if TYPE_CHECKING:
    from collections.abc import Sequence

    from sensebase.database.table_functions import library
    from sensebase.ingest.models import Models
    from sensebase.schema.passages import Embedder, Encoded, Passage
    from sensebase.store.files.mirror import mirror_at, store_folder
    from sensebase.store.log.history import PastLog
    from sensebase.store.log.state import State
    from sensebase.store.sql.session import Library, PinnedStore, Session, Store
else:
    import_on_use(__name__)

DEFAULT_STORE = "sensebase-store"
STORE_VARIABLE = "SENSEBASE_STORE"


class Database(Querying, Disambiguation, Discovery, Lexicography, Comparison, Sharing, Upkeep):
    """An open store. Each call sees the latest commit; it holds no lock and needs no closing.

    These options mean the same in every method that does not say otherwise.

    Args:
        lemma: This is the word to study.
        corpus: Use only this corpus.
        where: Use only the tokens that meet this SQL condition on token and sentence columns.
        labels: Use this label set in place of the gold senses.
        tokens: Use the "targets" or "all" tokens. The default is the targets, if there are any.
        pos: Use only tokens with this Universal POS tag, such as NOUN or VERB.
        model: Use this stored model, not the default. An analysis that takes several compares them.
        layer: Read this stored layer. 0 is the embedding output, and -1 the model's last.
        layers: Analyse each of these stored layers: -1, 8,12, 9-12 or all. mean:9-12 mixes them.
        transform: "senses" maps the vectors to the model's sense space. "center", "standardize",
            "abtt" and "whiten" are fitted on the selected tokens of every lemma. "auto" is the
            sense space if there is one, and else standardizes. "none" leaves them raw.
        train: Learn the senses from this corpus. It is needed when several have senses.
        train_where: Learn only from the tokens that meet this SQL condition.
        inventory: Use this dictionary, if the store has several.
        min_confidence: Give no answer that is less likely than this, from 0 to 1.
        granularity: The method auto divides senses "coarse", "medium" (the default) or "fine".
        against: Test each row against this model, layer or MODEL:LAYER, one of those compared.
        bin: Join numbers or dates into groups of this many, such as 10 for decades.
        replace: With `save`, also replace the labels that a person gave.
        seed: The same seed gives the same result.
        plot: Also draw the result, in a .png, .pdf or .svg file.
        scheduler: Work on this running Dask cluster: an address or, in Python, a client.
        columns: Say which of a table's columns has a role, as in text=Satz or label=corrected.
        encoding: Read text files in this encoding, such as cp1252, if they are not Unicode.
        skip_faulty: Store the sound rows of a file, and list the others with their faults.
        index: Build the search index afterwards, if many rows lack it.
        dry_run: Say what would happen, and change nothing.
        progress: Show progress on stderr.
    """

    def __init__(
        self,
        path: File,
        *,
        at: int | None = None,
        device: str | None = None,
        trust_remote_code: bool = False,
        encoder: object = None,
    ) -> None:
        listed = encoder if isinstance(encoder, list | tuple) else [encoder]
        encoders = [each for each in listed if each is not None]
        running: dict[str, Any] = {"device": device, "trust_remote_code": trust_remote_code}
        # These must not refer to the database, or its connections would keep it for ever.
        self._lazy_models = models = cache(partial(Models, encoders=encoders, **running))
        self._reopen = partial(Database, at=at, encoder=encoder, **running)
        self._at = at
        embedder = partial(_embedder, models)
        self._store = Store(store_folder(path), embedder, sql_library(models), device)
        if at is not None and self._store.log.exists():
            self._store.log = PastLog(self.path, at)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the store anew, with connections and models of its own."""
        return self._reopen, (self.path,)

    def __repr__(self) -> str:
        mirror = mirror_at(self.path)
        at = "" if self._at is None else f", at={self._at}"
        return f"sensebase.open({mirror.url if mirror else str(self.path)!r}{at})"


# The commands by job, in the order in which help lists them.
JOBS = {
    job: [c for c in COMMANDS.values() if c.function.__module__ == area.__module__]
    for job, area in {
        "Add to a store": Adding,
        "Query": Querying,
        "Choose among known senses": Disambiguation,
        "Find senses and their change": Discovery,
        "Draft an entry": Lexicography,
        "Compare models and languages": Comparison,
        "Work with others": Sharing,
        "Keep a store": Upkeep,
    }.items()
}


def open(
    path: File | None = None,
    *,
    create: bool = False,
    at: int | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    encoder: object = None,
) -> Database:
    """Open the store in a folder: `path`, or `$SENSEBASE_STORE`, or `./sensebase-store`.

    A store that `push` has published is opened by its URL, and can only be read.

    Args:
        create: Make the store if the folder is new or empty.
        at: Read the store as it was at this commit of its history.
        device: Run models on this device, such as "cpu" or "cuda:1". The default is a GPU.
        trust_remote_code: Let a model run Python code that comes with it.
        encoder: Give your own encoder that a stored model was made with, or a list of them.
    """
    folder = path or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE
    database = Database(
        folder, at=at, device=device, trust_remote_code=trust_remote_code, encoder=encoder
    )
    if create:
        database._store.log.create()
    elif not database._store.log.exists():
        raise StoreError(
            f"There is no store at {database.path}. Name the right folder, or start one: "
            + call("open", path=folder, create=True)
        )
    return database


def sql_library(models: LazyModels | None) -> Library:
    """The functions that SQL can call. Without `models`, none reads a file of the user's."""

    def database_at(session: Session) -> Database:
        database = Database.__new__(Database)
        database._store, database._lazy_models = PinnedStore(session), models
        return database

    return library(database_at)


def _embedder(models: LazyModels, state: State) -> Embedder:
    def embed(
        model: str, passages: Sequence[Passage], layers: Sequence[int], pools: Sequence[str] = ()
    ) -> Encoded:
        return models().encode(state.encoder(model), passages, layers, pools)

    return embed
