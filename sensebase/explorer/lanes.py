"""Running questions off the event loop, and giving up those that nobody waits for any more."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from sensebase.messages import Message
from sensebase.progress import Advance

T = TypeVar("T")

_POLL_SECONDS = 0.1


class Ticket:
    """How far one request has come, and whether anyone still waits for it."""

    done = total = 0
    abandoned = False

    def check(self) -> None:
        if self.abandoned:
            raise ClientDisconnect

    @contextmanager
    def progress(self, title: str, total: int, unit: str) -> Iterator[Advance]:
        def advance(amount: int) -> None:
            self.check()
            self.done += amount

        self.done, self.total = 0, total
        yield advance


class Lane:
    """Threads for one kind of work, so that a slow kind never holds up a quick one.

    In a lane of one thread, `ticket` is that of the work that is running.
    """

    def __init__(self, threads: int) -> None:
        self._pool, self.ticket = ThreadPoolExecutor(threads), Ticket()

    async def run(self, request: Request, work: Callable[[], T]) -> T:
        ticket = Ticket()

        def work_under_ticket() -> T:
            self.ticket = ticket
            return work()

        future = asyncio.wrap_future(self._pool.submit(Context().run, work_under_ticket))
        try:
            while not future.done():
                await asyncio.wait([future], timeout=_POLL_SECONDS)
                if await request.is_disconnected():
                    raise ClientDisconnect
            return future.result()
        finally:
            ticket.abandoned = True
            future.cancel()


@contextmanager
def collected_notices(*, from_any_thread: bool = False) -> Iterator[list[Message]]:
    """A list that gains each distinct warning which this thread logs."""
    notices, thread = list[Message](), threading.get_ident()

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            notice = record.msg if isinstance(record.msg, Message) else Message(record.getMessage())
            if (from_any_thread or record.thread == thread) and notice not in notices:
                notices.append(notice)

    logger = logging.getLogger("sensebase")
    logger.addHandler(collector := Collector(logging.WARNING))
    try:
        yield notices
    finally:
        logger.removeHandler(collector)
