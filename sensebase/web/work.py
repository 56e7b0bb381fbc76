"""Running questions off the event loop, and giving up those that nobody waits for any more."""

from __future__ import annotations

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Generic, TypeVar

from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")

_LOOK_SECONDS = 0.1


class Task:
    """One request's work, as its thread sees it."""

    def __init__(self) -> None:
        self.done, self.total = 0, 0
        self.abandoned = False
        self._lock = threading.Lock()

    def check(self) -> None:
        if self.abandoned:
            raise ClientDisconnect

    @contextmanager
    def progress(self, title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
        def advance(amount: int) -> None:
            self.check()
            with self._lock:
                self.done += amount

        self.done, self.total = 0, total
        yield advance


class Lane:
    """Threads for one kind of work, so that a slow kind never holds up a quick one."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads)
        self.tasks: dict[str | None, Task] = {}

    async def run(self, request: Request, work: Callable[[Task], T]) -> T:
        """The page may name the request in a `Ticket` header, to ask how far it has come."""
        task, ticket = Task(), request.headers.get("ticket")
        self.tasks[ticket] = task
        future = asyncio.wrap_future(self._pool.submit(work, task))
        try:
            while not future.done():
                await asyncio.wait([future], timeout=_LOOK_SECONDS)
                if await request.is_disconnected():
                    raise ClientDisconnect
            return future.result()
        finally:
            task.abandoned = True
            future.cancel()
            self.tasks.pop(ticket, None)


class Recent(Generic[T]):
    """The latest answers, so that going back to a layer or a page is instant."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._answers: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            if key in self._answers:
                self._answers.move_to_end(key)
                return self._answers[key]
        answer = compute()
        with self._lock:
            self._answers[key] = answer
            if len(self._answers) > self._size:
                self._answers.popitem(last=False)
        return answer
