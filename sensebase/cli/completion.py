"""What Tab offers as a value: an option's choices, or the names that the store has."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from typer.core import TyperArgument, TyperOption
from typer.models import CompletionItem  # type: ignore[attr-defined]

import sensebase
from sensebase.cli.options import STORE

# The view and the column of `info` that list a parameter's values.
_NAMED_IN_STORE = {
    **dict.fromkeys(("corpus", "train", "test"), ("sentences", "corpus")),
    **dict.fromkeys(("model", "model_a", "model_b", "like"), ("embeddings", "model")),
    **dict.fromkeys(("labels", "save"), ("labels", "name")),
    "inventory": ("senses", "name"),
}


def complete_values(params: Iterable[Any]) -> None:
    """Any other parameter is left to the shell, which offers files."""
    for param in params:
        if isinstance(param, TyperArgument | TyperOption):
            if param.name in _NAMED_IN_STORE:
                _offer(param, partial(_stored_names, *_NAMED_IN_STORE[param.name]))
            elif "|" in (param.metavar or ""):
                _offer(param, partial(_choices, param.metavar or ""))


def _offer(param: Any, values: Callable[[Any], list[str]]) -> None:
    param.shell_complete = lambda ctx, typed: [
        CompletionItem(value) for value in values(ctx) if value.startswith(typed)
    ]


def _choices(metavar: str, ctx: Any) -> list[str]:
    return metavar.split("|")


def _stored_names(view: str, column: str, ctx: Any) -> list[str]:
    try:
        rows = sensebase.open(ctx.params.get("store") or STORE).info()
    except sensebase.SensebaseError:
        return []
    return sorted({row[column] for row in rows if row["view"].endswith(view)})
