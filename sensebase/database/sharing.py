"""Giving part of a store to others, and taking their work back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensebase.database.access import (
    File,
    Names,
    OpenStore,
    Roles,
    as_result,
)
from sensebase.database.commands import command
from sensebase.errors import InputError
from sensebase.schema.layers import Layers

if TYPE_CHECKING:
    from sensebase.output.result import Result


class Sharing(OpenStore):
    @command()
    def extract(
        self,
        dest: File,
        *,
        where: str | None = None,
        corpus: str | None = None,
        model: Names | None = None,
        layers: Layers | None = None,
    ) -> Result:
        """Write a smaller store: the matching tokens' sentences, vectors and labels.

        Every token keeps its id, and the inventories come too. Returns what was written.

        Args:
            dest: a new or empty folder, or a URL to publish it at.
            model: only these models' vectors. By default every model's, unless layers are given.
            layers: only these layers, of the given models or else of the default one.

        Example: db.extract("bank-store", where="lemma = 'bank'", layers=12)
        """
        from sensebase.store.maintenance.extraction import extract
        from sensebase.store.sql.selection import Selection

        return as_result(extract(self._store, dest, Selection(corpus, where), model, layers))

    @command()
    def push(self, url: str, *, progress: bool = True) -> Result:
        """Publish the store at a URL, with its index and a dataset card. Returns what was sent.

        Only new files are sent, and the log last, so that a reader never sees half of a push.
        Local paths and the history are left out. Others then open the store by its URL.

        Args:
            url: s3://bucket/name, hf://datasets/user/name, or any other that fsspec can write to.

        Example: db.push("s3://my-bucket/words")
        """
        from sensebase.store.maintenance.publishing import push

        return as_result(push(self._store.log, url))

    @command(creates_store=True)
    def merge(
        self,
        other: File,
        *,
        rename: Roles | None = None,
        replace: bool = False,
        index: bool = True,
        dry_run: bool = False,
        progress: bool = True,
    ) -> Result:
        """Take in what another store has added or changed. Returns what was added.

        Each store's changes since they last agreed are kept, and only what both changed differently
        is refused. Nothing is embedded again. Repeating a merge finishes an interrupted one.

        Args:
            other: the other store's folder or URL, which is only read.
            rename: a new name for one of its corpora, models, label sets or inventories, such as
                bert=their-bert.
            replace: take the other's version of what both changed, and of what you dropped whole.
            index: build the search index afterwards, if many rows lack it.

        Example: db.merge("bank-store", replace=True)
        """
        from sensebase.store.maintenance.merging import merge

        theirs = other._store if isinstance(other, OpenStore) else self._store_at(other)
        if not theirs.log.exists():
            raise InputError(f"There is no store at {theirs.root}. Name the right folder.")
        return as_result(merge(self._store, theirs, rename or {}, replace, index, dry_run))
