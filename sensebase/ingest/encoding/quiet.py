"""Keeps the model libraries' reports off the terminal: what matters in them is raised as ours."""

from __future__ import annotations

import logging
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

_LOCK = threading.Lock()
_USERS: Counter[str] = Counter()
_UNDO: dict[str, ExitStack] = {}


@contextmanager
def _shared(key: str, setting: Callable[[], AbstractContextManager[object]]) -> Iterator[None]:
    """A setting of the whole process: the first thread in makes it, and the last out undoes it."""
    with _LOCK:
        if not _USERS[key]:
            _UNDO[key] = ExitStack()
            _UNDO[key].enter_context(setting())
        _USERS[key] += 1
    try:
        yield
    finally:
        with _LOCK:
            _USERS[key] -= 1
            if not _USERS[key]:
                _UNDO.pop(key).close()


@contextmanager
def quiet_logger(name: str) -> Iterator[None]:
    """Silence a library that is already imported, and Python's warnings, for a while."""
    with (
        _shared(f"logger {name}", lambda: _critical_only(logging.getLogger(name))),
        _shared("warnings", lambda: warnings.catch_warnings(action="ignore")),
    ):
        yield


@contextmanager
def quiet_transformers() -> Iterator[None]:
    with _shared("progress bars", _no_progress_bars), quiet_logger("transformers"):
        yield


@contextmanager
def _critical_only(logger: logging.Logger) -> Iterator[None]:
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from transformers.utils.logging import set_tqdm_hook

    previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True}))
    try:
        yield
    finally:
        set_tqdm_hook(previous)


def first_line(error: BaseException) -> str:
    """What a library's error says, without the paragraphs of advice that follow."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__
