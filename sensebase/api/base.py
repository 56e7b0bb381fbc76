"""What every part of the public API shares: the log, the models, and a session per version."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sensebase.schema.passages import Encoded, Passage
from sensebase.store.log.commits import Log
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session

if TYPE_CHECKING:
    from sensebase.ingest.models import Models


class Base:
    def __init__(
        self, path: Path, *, device: str | None = None, trust_remote_code: bool = False
    ) -> None:
        self._log = Log(path.expanduser().absolute())
        self._device, self._trust_remote_code = device, trust_remote_code
        self._latest: Session | None = None

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._log.root

    @cached_property
    def _models(self) -> Models:
        from sensebase.ingest.models import Models

        return Models(device=self._device, trust_remote_code=self._trust_remote_code)

    def _session(self) -> Session:
        """A session pinned to the latest commit, which records the queries run through it."""
        return self._session_at(self._log.read()).recording()

    def _session_at(self, state: State) -> Session:
        def embed(model: str, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded:
            with self._models.using(state.model(model)) as encoder:
                return encoder.encode(passages, layers=layers)

        session = self._latest
        if session is None or session.state is not state:
            session = self._latest = Session(self.path, state, embed)
        return session
