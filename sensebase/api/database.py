"""The object that `sensebase.open` returns."""

from __future__ import annotations

import os
from pathlib import Path

from sensebase.api.adding import Adding
from sensebase.api.defaults import DEFAULT_STORE, STORE_VARIABLE
from sensebase.api.geometry import Geometry
from sensebase.api.induction import Induction
from sensebase.api.languages import Languages
from sensebase.api.querying import Querying
from sensebase.api.senses import Senses
from sensebase.api.upkeep import Upkeep
from sensebase.errors import StoreError
from sensebase.store.log.commits import Log


class Database(Adding, Querying, Senses, Geometry, Induction, Languages, Upkeep):
    """An open store. Each call sees the latest commit; it holds no lock and needs no closing."""

    def __repr__(self) -> str:
        return f"sensebase.open({str(self.path)!r})"


def open(
    path: str | os.PathLike[str] | None = None,
    *,
    create: bool = False,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> Database:
    """Open the store in a folder: `path`, or `$SENSEBASE_STORE`, or `./sensebase-store`.

    Args:
        create: make the store if the folder is new or empty.
        device: where models run, such as "cpu" or "cuda:1"; by default CUDA or MPS if present.
        trust_remote_code: let a model run Python code that comes with it.
    """
    folder = Path(path or os.environ.get(STORE_VARIABLE) or DEFAULT_STORE)
    database = Database(folder, device=device, trust_remote_code=trust_remote_code)
    log = Log(database.path)
    if create:
        log.create()
    elif not log.exists():
        raise StoreError(
            f"There is no store at {database.path}. Give the right --store, or start one with "
            "sensebase ingest (in Python: create=True)."
        )
    return database


def open_for_adding(path: Path, *, device: str | None, trust_remote_code: bool) -> Database:
    """A store that comes into being with its first write, so that a mistake leaves no folder."""
    database = Database(path, device=device, trust_remote_code=trust_remote_code)
    Log(database.path).check_creatable()
    return database
