"""Keeps the model libraries' reports off the terminal while a model is fetched or loaded.

What matters in them is raised as an error of ours. Python's warnings are left alone.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# The hook for progress bars belongs to the whole process, so threads take turns with it.
_LOADING = threading.RLock()


@contextmanager
def quiet_logger(name: str) -> Iterator[None]:
    """Drop what this thread makes a library log. The library must be imported already."""
    thread = threading.get_ident()

    def is_from_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    with ExitStack() as cleanup:
        for handler in logging.getLogger(name).handlers:
            handler.addFilter(is_from_another_thread)
            cleanup.callback(handler.removeFilter, is_from_another_thread)
        yield


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils.logging import set_tqdm_hook

    with _LOADING, quiet_logger("transformers"):
        previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
        try:
            yield
        finally:
            set_tqdm_hook(previous)


def first_line(error: BaseException) -> str:
    """What a library's error says, without the paragraphs of advice that follow."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ") if lines else type(error).__name__
