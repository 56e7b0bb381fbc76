"""Carrying one call's options from a method of `Database` to the procedure that answers it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

from sensebase.output.result import Result
from sensebase.progress import Progress, show_progress
from sensebase.schema.layers import Layers, either
from sensebase.schema.passages import Embedder, Encoded, Passage
from sensebase.schema.report import Report
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session, Store

if TYPE_CHECKING:
    from sensebase.ingest.models import Models

T = TypeVar("T")
R = TypeVar("R", bound=Report)

# Gives the same models each time. They are made late, since most calls need none.
LazyModels = Callable[[], "Models"]


class Arguments:
    """A method's arguments, and the properties below, which follow from them.

    A procedure takes those that it needs by naming them as its parameters, so that no option is
    forwarded by hand.
    """

    def __init__(self, given: Mapping[str, Any], store: Store, models: LazyModels | None) -> None:
        self._given, self.store, self._models = given, store, models

    @cached_property
    def session(self) -> Session:
        return self.store.session()

    @property
    def models(self) -> Models:
        assert self._models is not None
        return self._models()

    @property
    def layers(self) -> Layers | None:
        return either(self._given.get("layer"), self._given.get("layers"))

    @property
    def spaces(self) -> list[Space]:
        """The word vectors of each model and layer asked for."""
        return self.session.state.select_spaces(self._given["model"], self.layers)

    @property
    def space(self) -> Space:
        return self.session.state.space(self._given["model"], self._given["layer"])

    @property
    def selection(self) -> Selection:
        return Selection(*(self._given.get(field.name) for field in fields(Selection)))

    @property
    def track(self) -> Progress:
        return partial(show_progress, visible=self._given["progress"])

    def to(self, procedure: Callable[..., T], /, **more: object) -> T:
        """Hand a procedure the arguments that it names. `more` adds or replaces some."""
        names = [name for name in inspect.signature(procedure).parameters if name not in more]
        own = {n: getattr(self, n) if n in _DERIVED else self._given[n] for n in names}
        return procedure(**own, **more)

    def report(
        self,
        procedure: Callable[..., R],
        draw: Callable[[R, Any], object] | None = None,
        /,
        **more: object,
    ) -> R:
        """What `to` gives, also drawn if there is a `plot`. A bad path fails before any work."""
        if draw is None or self._given["plot"] is None:
            return self.to(procedure, **more)
        from sensebase.output.figures import check_figure_path

        path = check_figure_path(self._given["plot"])
        report = self.to(procedure, **more)
        draw(report, path)
        return report

    def result(self, report: Report, **more: Any) -> Result:
        queries = self.session.queries if "session" in vars(self) else ()
        return Result.of(report, queries=queries, **more)


_DERIVED = {
    "store",
    *(n for n, v in vars(Arguments).items() if isinstance(v, property | cached_property)),
}


def embedder(models: LazyModels, state: State) -> Embedder:
    def embed(model: str, passages: Sequence[Passage], layers: Sequence[int]) -> Encoded:
        return models().encode(state.model(model), passages, layers)

    return embed
