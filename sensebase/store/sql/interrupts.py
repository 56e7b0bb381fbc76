"""DuckDB's open connections, at Ctrl-C in a program that owns its process, and at a fork.

Python runs its signal handler only once DuckDB hands back control, which in a long join it never
does. But the signal also writes a byte to Python's wake-up socket at once, and a thread can wait
there. The socket belongs to the whole process, so the library alone never takes it.
"""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

_REPEAT_SECONDS = 0.5

_connections: weakref.WeakSet[duckdb.DuckDBPyConnection] = weakref.WeakSet()
_threads_in_functions: list[int] = []


def stop_queries_at_ctrl_c() -> None:
    """For a program that Ctrl-C ends: stop every thread's queries too. Call it on the main one."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    # Once detached, the descriptor stays open for as long as the process lasts.
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=[reader], daemon=True).start()


def interruptible(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """The same connection or cursor, now known to `stop_queries_at_ctrl_c`."""
    _connections.add(connection)
    return connection


@contextmanager
def in_function() -> Iterator[None]:
    """For Python that DuckDB calls, perhaps on a thread of its own, which Ctrl-C would miss."""
    thread = threading.get_ident()
    _threads_in_functions.append(thread)
    try:
        yield
    finally:
        _threads_in_functions.remove(thread)


def _watch(reader: socket.socket) -> None:
    # The explorer's server has a handler of its own, and lets its queries finish.
    while signal.SIGINT not in reader.recv(64) or (
        signal.getsignal(signal.SIGINT) is not signal.default_int_handler
    ):
        pass
    for connection in _connections.copy():
        with suppress(Exception):  # It may have been closed meanwhile.
            connection.interrupt()
    # A function may be just about to start, and an import within one may swallow the exception.
    while True:
        time.sleep(_REPEAT_SECONDS)
        for thread in set(_threads_in_functions):
            raised = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), raised)


def _abandon_connections() -> None:
    """A forked child has none of DuckDB's threads, and closing a connection would wait for them."""
    for connection in _connections:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_abandon_connections)
