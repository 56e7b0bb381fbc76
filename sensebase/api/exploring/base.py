"""What the parts of the explorer share."""

from __future__ import annotations

import threading
from functools import lru_cache
from importlib import import_module

from sensebase.api.database import Database
from sensebase.api.exploring import concordance, contents
from sensebase.api.exploring.contents import Data
from sensebase.store.sql.session import Session

_NUMERICS = ("scipy.cluster.hierarchy", "sklearn.cluster", "sklearn.manifold")
_importing = threading.Lock()


class Base:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lemma_counts = lru_cache(maxsize=1)(contents.lemma_counts)

    def _analyses(self) -> Database:
        """The database, once the libraries that its analyses and models need are imported.

        Their modules import each other, which can fail when two threads enter at different ends.
        """
        with _importing:
            for name in _NUMERICS:
                import_module(name)
        return self._database

    def _session(self) -> Session:
        """The same object until the next commit, so it can key a cache."""
        return self._database._session_at(self._database._log.read())

    def _with_text(self, uses: list[Data]) -> list[Data]:
        lines = concordance.lines(self._session(), [use["token_id"] for use in uses])
        return [use | line for use, line in zip(uses, lines, strict=True)]
