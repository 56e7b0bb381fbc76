"""What the methods of every area share: the open store, and how they begin and end."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sensebase.database.lazy_imports import import_on_use
from sensebase.database.options import File, LayerScope, TokenScope
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.layers import Layers, either

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from sensebase.analysis.uses import Study
    from sensebase.ingest.models import Models
    from sensebase.output.figures import check_figure_path
    from sensebase.output.provenance import provenance
    from sensebase.output.result import Result
    from sensebase.schema.report import Report
    from sensebase.store.sql.selection import Selection
    from sensebase.store.sql.session import Session, Store
else:
    import_on_use(__name__)

# Gives the same models each time. They are made late, since most calls need none.
LazyModels = Callable[[], "Models"]


class OpenStore:
    _store: Store
    # None inside the explorer's SQL sandbox, which may load no model and read no file.
    _lazy_models: LazyModels | None
    # Opens a store with the options that this one was opened with.
    _reopen: Callable[..., OpenStore]

    @property
    def path(self) -> Path:
        """The store's folder."""
        return self._store.root

    def _models(self) -> Models:
        assert self._lazy_models is not None
        return self._lazy_models()

    def _select(
        self,
        corpus: str | None = None,
        where: str | None = None,
        labels: str | None = None,
        tokens: str | None = None,
        lemma: str | None = None,
        pos: str | None = None,
    ) -> tuple[Session, Selection]:
        """How most methods begin: the latest commit, and the tokens that the options choose."""
        return self._store.session(), Selection(corpus, where, labels, tokens, lemma, pos)

    def _in_layers(
        self, scope: LayerScope, tokens: str | None = None
    ) -> tuple[Session, Selection, Layers | None]:
        session, selection = self._select(scope["corpus"], scope["where"], scope["labels"], tokens)
        return session, selection, either(scope["layer"], scope["layers"])

    def _study(self, scope: TokenScope, lemma: str | None = None, pos: str | None = None) -> Study:
        session, selection, layers = self._in_layers(scope, scope["tokens"])
        spaces = session.state.select_spaces(scope["model"], layers)
        return Study(session, spaces, replace(selection, lemma=lemma, pos=pos), scope["transform"])


def as_result(
    report: Report,
    session: Session | None = None,
    draw: Callable[[], Figure] | None = None,
    picture: Path | None = None,
) -> Result:
    """A report as users get it, with what made it. Its figure is written to any `picture`."""
    if session is None:
        return Result.of(report)
    names = [name for name in ("model", "model_a", "model_b") if name in report.table.column_names]
    models = {model for name in names for model in report.table[name].unique().to_pylist() if model}
    made = provenance(session.state, sorted(models))
    result = Result.of(report, queries=session.queries, provenance=made, draw=draw)
    if picture:
        result.save(picture)
    return result


def picture_path(given: File | None, by: str | None = None) -> Path | None:
    """Checked before the work that the picture is to show. Rows `by` word have no picture."""
    if given is None:
        return None
    if by is not None:
        raise InputError(
            f"{option('plot')} compares whole spaces. Leave out {option('plot')} or "
            f"{option('by', by)}."
        )
    return check_figure_path(given)
