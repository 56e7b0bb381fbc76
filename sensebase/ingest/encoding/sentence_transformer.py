"""A user's subclass of `SentenceTransformer`, whose overrides a saved copy would lose."""

import inspect
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensebase.ingest.encoding.offsets import Offsets


class SentenceSpan(tuple[int, int]):
    """The span that asks for a sentence's vector. That of a word may cover the same text."""


def overrides(model: object) -> set[str] | None:
    """The library's methods that its class replaces. None if it is no `SentenceTransformer`."""
    stock = getattr(sys.modules.get("sentence_transformers"), "SentenceTransformer", None)
    if stock is None or not isinstance(model, stock):
        return None
    added = [vars(cls) for cls in type(model).__mro__ if cls not in stock.__mro__]
    methods = {name for members in added for name in members if hasattr(members[name], "__get__")}
    return methods.intersection(dir(stock)) - {"__init__"}


def encodes_as_usual(model: Any) -> bool:
    """Whether it is such a subclass, and its `encode` takes texts alone."""
    if overrides(model) is None:
        return False
    second = list(inspect.signature(model.encode).parameters.values())[1:2]
    return not any(p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in second)


def encode_spans(model: Any, texts: list[str], spans: list[list[Offsets]]) -> Iterator[Any]:
    """A sentence gets what `encode` gives, and a word the mean of its token embeddings."""
    for text, wanted in zip(texts, spans, strict=True):
        words = [span for span in wanted if not isinstance(span, SentenceSpan)]
        rows = [model.encode([text[a:b]])[0].tolist() for a, b in wanted[len(words) :]]
        if words:
            # A long text is read in several windows.
            cutting = {"truncation": True, "padding": True, "return_overflowing_tokens": True}
            features = model.tokenizer(text, max_length=model.max_seq_length, **cutting)
            starts, ends = np.concatenate([window.offsets for window in features.encodings]).T
            del features["overflow_to_sample_mapping"]
            outputs = model.eval()(dict(features.convert_to_tensors("pt").to(model.device)))
            states = outputs["token_embeddings"].flatten(0, 1).float().cpu().numpy()
            overlaps = np.array([(starts < end) & (ends > start) for start, end in words])
            rows[:0] = overlaps @ states / overlaps.sum(axis=1, keepdims=True).clip(1)
        yield rows
