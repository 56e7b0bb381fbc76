"""Running questions off the event loop, and giving up those that nobody waits for any more."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from sensebase.progress import Advance, follower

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
            follower.set(ticket.progress)
            return work()

        future = asyncio.wrap_future(self._pool.submit(work_under_ticket))
        try:
            while not future.done():
                await asyncio.wait([future], timeout=_POLL_SECONDS)
                if await request.is_disconnected():
                    raise ClientDisconnect
            return future.result()
        finally:
            ticket.abandoned = True
            future.cancel()
