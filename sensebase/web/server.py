"""Serving the explorer on the loopback address."""

from __future__ import annotations

import errno
import socket

import uvicorn

from sensebase.api.exploring.explorer import Explorer
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.web.app import create_app

HOST = "127.0.0.1"
# A view's address holds its sentence or query.
_LONGEST_HEADERS = 1_000_000


def listen(port: int) -> socket.socket:
    """A socket that already accepts connections. Port 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise InputError(
            f"Port {port} {cause}. Give another {option('port')}, or {option('port', 0)} for any "
            "free one."
        ) from None


def address(listener: socket.socket) -> str:
    return f"http://{HOST}:{listener.getsockname()[1]}/"


def create_server(explorer: Explorer) -> uvicorn.Server:
    """To be started with `run([listener])`."""
    config = uvicorn.Config(
        create_app(explorer),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        h11_max_incomplete_event_size=_LONGEST_HEADERS,
    )
    return uvicorn.Server(config)
