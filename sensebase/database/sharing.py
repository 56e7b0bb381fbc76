"""Giving part of a store to others, and taking their work back."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensebase.database.access import OpenStore, as_result
from sensebase.database.commands import command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, Names, Roles
from sensebase.errors import InputError
from sensebase.schema.layers import Layers

if TYPE_CHECKING:
    from sensebase.output.result import Result
    from sensebase.store.maintenance.extraction import extract
    from sensebase.store.maintenance.merging import merge
    from sensebase.store.maintenance.publishing import push
    from sensebase.store.sql.selection import Selection
else:
    import_on_use(__name__)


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
        """Write a smaller store, with the matching tokens' sentences, vectors and labels.

        Every token keeps its id, and the inventories come too.

        Args:
            dest: Write to this new or empty folder, or publish at this URL.
            model: Take only these models' vectors.
            layers: Take only these layers, of the given models or else of the default one.

        Example: db.extract("bank-store", where="lemma = 'bank'", layers=12)
        """
        return as_result(extract(self._store, dest, Selection(corpus, where), model, layers))

    @command()
    def push(self, url: str, *, progress: bool = True) -> Result:
        """Publish the store at a URL, with its index and a dataset card.

        Only new files are sent, and the log last, so that a reader never sees half of a push. Local
        paths and the history are left out.

        Args:
            url: Give s3://bucket/name, hf://datasets/user/name, or another that fsspec can write
                to.

        Example: db.push("s3://my-bucket/words")
        """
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
        """Take in what another store has added or changed.

        Each store's changes since they last agreed are kept, and only what both changed differently
        is refused. Nothing is embedded again. Repeating a merge finishes an interrupted one.

        Args:
            other: This is the other store's folder or URL, which is only read.
            rename: Rename one of its corpora, models, label sets or inventories, as in bert=theirs.
            replace: Take the other's version of what both changed, and of what you dropped whole.

        Example: db.merge("bank-store", replace=True)
        """
        theirs = (other if isinstance(other, OpenStore) else self._reopen(other, at=None))._store
        if not theirs.log.exists():
            raise InputError(f"There is no store at {theirs.root}. Name the right folder.")
        return as_result(merge(self._store, theirs, rename or {}, replace, index, dry_run))
