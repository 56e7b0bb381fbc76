"""Catching the warnings that the library logs, so that they reach whoever asked."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Collector(logging.Handler):
    def __init__(self, thread: int | None) -> None:
        super().__init__(logging.WARNING)
        self.notices: list[str] = []
        self._thread = thread

    def emit(self, record: logging.LogRecord) -> None:
        if self._thread in (None, record.thread) and record.getMessage() not in self.notices:
            self.notices.append(record.getMessage())


@contextmanager
def collected_notices(*, from_any_thread: bool = False) -> Iterator[list[str]]:
    """A list that gains each distinct warning which this thread logs."""
    collector = _Collector(None if from_any_thread else threading.get_ident())
    logger = logging.getLogger("sensebase")
    logger.addHandler(collector)
    try:
        yield collector.notices
    finally:
        logger.removeHandler(collector)
