"""Undoing changes, and keeping a store small, quick and sound."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensebase.database.access import OpenStore, as_result
from sensebase.database.commands import command
from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import Names
from sensebase.schema.choices import Pool
from sensebase.schema.layers import Layers

if TYPE_CHECKING:
    from sensebase.output.result import Result
    from sensebase.store.index.maintain import index
    from sensebase.store.log.history import history
    from sensebase.store.maintenance.compaction import compact
    from sensebase.store.maintenance.defaults import default
    from sensebase.store.maintenance.removal import drop
    from sensebase.store.maintenance.repair import repair
    from sensebase.store.maintenance.restoring import restore
    from sensebase.store.maintenance.verification import verify
else:
    import_on_use(__name__)


class Upkeep(OpenStore):
    @command()
    def history(self) -> Result:
        """List the commands that changed the store, the newest last.

        Example: db.history()
        """
        return as_result(history(self._store.log))

    @command()
    def restore(self, commit: int, *, labels: str | None = None) -> Result:
        """Bring back the store, or one label set, as it was at a commit.

        This makes a new commit, and so can be undone too.

        Args:
            commit: This is a number from the history.
            labels: Bring back only this label set.

        Example: db.restore(41, labels="mine")
        """
        return as_result(restore(self._store, commit, labels))

    @command()
    def default(self, model: str | None = None, *, layer: int | None = None) -> Result:
        """Show or change the model and layer that answer when none is named.

        Args:
            model: Make this stored model the default.
            layer: Make this stored layer the default.

        Example: db.default("roberta", layer=11)
        """
        return as_result(default(self._store.log, model, layer))

    @command()
    def drop(
        self,
        *,
        corpus: str | None = None,
        model: str | None = None,
        layers: Layers | None = None,
        labels: str | None = None,
        inventory: str | None = None,
        unfinished: bool = False,
        sense_space: bool = False,
        dry_run: bool = False,
    ) -> Result:
        """Remove a corpus, a model or some of its layers, a label set or an inventory.

        Args:
            corpus: Remove this corpus or, with `model` or `labels`, only what it has of those.
            model: Remove this model's vectors.
            layers: Remove only these layers of the model.
            labels: Remove this label set.
            inventory: Remove this inventory.
            unfinished: Give up interrupted embeddings. Their vectors stay, and their warnings end.
            sense_space: Remove only the sense spaces that were learnt for the model or its layers.

        Example: db.drop(model="roberta", layers="9-11")
        """
        report = drop(
            self._store.log,
            corpus=corpus,
            model=model,
            layers=layers,
            labels=labels,
            inventory=inventory,
            unfinished=unfinished,
            sense_space=sense_space,
            dry_run=dry_run,
        )
        return as_result(report)

    @command()
    def index(
        self,
        model: Names | None = None,
        *,
        layers: Layers | None = None,
        pool: Pool | None = None,
        rebuild: bool = False,
        progress: bool = True,
    ) -> Result:
        """Build the index that makes search fast, and report its measured recall.

        Args:
            model: Index these stored models in place of the default one.
            layers: Index these stored layers in place of the default one: 8,12, 9-12 or all.
            pool: Index the sentence vectors of this pooling, in place of the words'.
            rebuild: Start anew, and do not just add the new rows.

        Example: db.index(layers="9-12")
        """
        session = self._store.session()
        return as_result(index(session, model, layers, pool, rebuild), session)

    @command()
    def compact(self, *, grace: float = 24, progress: bool = True) -> Result:
        """Merge small files, and delete the vectors that were dropped or merged.

        The history of text, labels and meta stays. Files that no commit names are set aside.

        Args:
            grace: Keep dropped vectors for this many hours. 0 deletes all that was dropped or
                overwritten and erases the history, and a command that is running may then fail.

        Example: db.compact(grace=0)
        """
        return as_result(compact(self._store, grace))

    @command()
    def verify(self, *, set_aside: bool = False, progress: bool = True) -> Result:
        """Check every file's checksum, rows and references, and give a row for each problem.

        A damaged index is rebuilt. The command exits with 1 if damage remains.

        Args:
            set_aside: Move damaged vector files to the folder damaged. The call that made them then
                recomputes just their rows when it is run again.

        Example: db.verify(set_aside=True)
        """
        return as_result(verify(self._store, set_aside))

    @command()
    def repair(self, *, progress: bool = True) -> Result:
        """Rebuild all of a damaged or half-copied store that can be, and say what cannot.

        Nothing is deleted: what it replaces goes to the store's folder damaged. Let a copy finish
        first, and stop other writers. The command exits with 1 if something was not mended.

        Example: db.repair()
        """
        return as_result(repair(self._store))
