"""Making Ctrl-C stop a query.

Python runs its handler only once DuckDB hands back control, which in a long join it never does.
But the signal also writes a byte to Python's wake-up socket at once, and a thread can wait there.
"""

from __future__ import annotations

import ctypes
import os
import signal
import socket
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import duckdb

_connections: weakref.WeakSet[duckdb.DuckDBPyConnection] = weakref.WeakSet()
_threads_in_functions: list[int] = []
_sockets: list[socket.socket] = []


def interruptible(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """The same connection or cursor, whose queries Ctrl-C now stops."""
    _connections.add(connection)
    if not _sockets and threading.current_thread() is threading.main_thread():
        _listen()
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


def _listen() -> None:
    _sockets.extend(socket.socketpair())
    reader, writer = _sockets
    writer.setblocking(False)
    if (earlier := signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)) != -1:
        # An event loop has the socket, and the signals are its to handle.
        signal.set_wakeup_fd(earlier)
        return
    threading.Thread(target=_watch, args=[reader], daemon=True).start()


def _watch(reader: socket.socket) -> None:
    while signals := reader.recv(64):
        # A program with a handler of its own may mean its queries to go on.
        is_usual = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if signal.SIGINT in signals and is_usual:
            for connection in _connections.copy():
                with suppress(duckdb.Error):
                    connection.interrupt()
            for thread in {*_threads_in_functions} - {threading.main_thread().ident}:
                raised = ctypes.py_object(KeyboardInterrupt)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread or 0), raised)


def _forget_the_parent() -> None:
    """A forked child has no watching thread, and its signals must not reach its parent's."""
    if _sockets:
        signal.set_wakeup_fd(-1)
    for inherited in (_sockets, _connections, _threads_in_functions):
        inherited.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parent)
