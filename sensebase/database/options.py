"""The types of options, and the groups of options that several methods share.

A method takes a group as `**scope: Unpack[WordScope]`. `@command` gives it every key, with None or
its `Default` for one that the caller left out.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict, get_args

from sensebase.schema import choices
from sensebase.schema.layers import Layer, Layers

File = str | os.PathLike[str]
Names = str | Sequence[str]
Pairs = str | Sequence[str | tuple[str, str]]
Roles = Mapping[str, str]
# A string or several. Python also takes files, streams and tables.
Texts = Names | Any


class Default(NamedTuple):
    value: object


class WordScope(TypedDict, total=False):
    """Which uses of a word, in one model and layer."""

    pos: str | None
    transform: choices.Transform | None
    model: str | None
    layer: Layer | None
    corpus: str | None
    where: str | None
    tokens: choices.Tokens | None


class LayerScope(TypedDict, total=False):
    """Which text, in several layers."""

    layer: Layers | None
    layers: Layers | None
    corpus: str | None
    where: str | None
    labels: str | None
    progress: Annotated[bool, Default(True)]


class ModelScope(LayerScope, total=False):
    model: Names | None


class TokenScope(ModelScope, total=False):
    tokens: choices.Tokens | None
    transform: choices.Transform | None


class TestOptions(TypedDict, total=False):
    """How `wsd` and `predictions` choose senses for a corpus."""

    train: str | None
    method: Annotated[choices.WsdMethod, Default("centroid")]
    backoff: Annotated[choices.Backoff, Default("none")]
    neighbors: choices.Positive | None
    transform: choices.Transform | None
    inventory: str | None
    min_confidence: float | None
    model: Names | None
    layer: Layers | None
    layers: Layers | None
    where: str | None
    train_where: str | None
    labels: str | None
    tokens: Annotated[choices.Tokens, Default("targets")]


class Identity(TypedDict, total=False):
    """The options that decide a model's vectors."""

    revision: str | None
    subwords: choices.Subwords | None
    context: int | None
    fast: bool | None
    bos: bool | None
    crop: int | None
    mark: str | None
    word_vector: choices.WordVector | None
    module: str | None
    head: bool | None


class EmbedOptions(Identity, total=False):
    name: str | None
    like: str | None
    where: str | None
    layers: Annotated[Layers, Default(-1)]
    tokens: Annotated[choices.EmbeddedTokens, Default("all")]
    pool: choices.Pool | Sequence[choices.Pool] | None
    dtype: Annotated[choices.Dtype, Default("float16")]
    index: Annotated[bool, Default(True)]
    workers: choices.Positive | None
    scheduler: object
    dry_run: Annotated[bool, Default(False)]
    progress: Annotated[bool, Default(True)]


def full_signature(function: Callable[..., Any]) -> inspect.Signature:
    """With a keyword for each option of its group, as help and notebooks should show it."""
    signature = inspect.signature(function)
    named = list(signature.parameters.values())
    if not named or named[-1].kind is not inspect.Parameter.VAR_KEYWORD:
        return signature
    last = named.pop()
    (group,) = get_args(evaluated(last.annotation, function))
    for name, kind in group.__annotations__.items():
        marks = getattr(kind, "__metadata__", ())
        default = marks[0].value if marks else None
        kind = get_args(kind)[0] if marks else kind
        named.append(inspect.Parameter(name, last.KEYWORD_ONLY, default=default, annotation=kind))
    return signature.replace(parameters=named)


def evaluated(annotation: object, function: Callable[..., Any]) -> object:
    """One at a time, since the annotations of results name data libraries."""
    is_text = isinstance(annotation, str)
    return eval(str(annotation), inspect.unwrap(function).__globals__) if is_text else annotation
