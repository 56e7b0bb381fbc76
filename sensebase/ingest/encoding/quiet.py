"""Keeps the model libraries' logs off the terminal, and turns their errors into ours."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sensebase.errors import ModelError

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

    with _LOADING, quiet_logger("transformers"), ExitStack() as cleanup:
        previous = set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
        cleanup.callback(set_tqdm_hook, previous)
        yield


@contextmanager
def failing_as(failure: str, remedy: str) -> Iterator[None]:
    """Raise a `ModelError` for whatever other people's code raises."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise ModelError(f"{failure} ({cause}). {remedy}") from error


def first_line(error: BaseException) -> str:
    """What a library's error says, without the paragraphs of advice that follow."""
    return str(error).strip().partition("\n")[0].rstrip(". ")
