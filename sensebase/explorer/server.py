"""Serving the explorer on the loopback address, to its own page only.

Any site that the user visits can send requests to 127.0.0.1, and so can the machine's other users.
So each request is checked, and all that reads the store needs the token in the explorer's address.
"""

import errno
import re
import secrets
import socket

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sensebase.errors import InputError
from sensebase.explorer.app import WRITES, Explorer
from sensebase.messages import option

# Any port, since an SSH tunnel may give the explorer another.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d{1,5})?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The next explorer on this port may be of another version, or on another store.
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, app = Request(scope), self._app
        if refusal := _refusal(request):
            app = PlainTextResponse(refusal, 403)
        elif scope["path"].startswith("/api") and not self._has_token(request):
            advice = "Open the address that the explorer printed when it started. It has a token."
            app = PlainTextResponse(advice, 401)
        await app(scope, receive, send_with_headers)

    def _has_token(self, request: Request) -> bool:
        sent = request.headers.get("authorization", "").removeprefix("token ")
        given = sent or request.query_params.get("token", "")
        return secrets.compare_digest(given.encode(), self._token.encode())


def _refusal(request: Request) -> str | None:
    headers, path = request.headers, request.scope["path"]
    host = headers.get("host", "")
    # A site can make its own name resolve to 127.0.0.1, and would then be of our origin.
    if not _LOOPBACK_HOST.fullmatch(host):
        return "The explorer answers only as 127.0.0.1 or localhost."
    # A link from elsewhere may open a view, whose content the linking page cannot see.
    from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if any(origin != f"http://{host}" for origin in headers.getlist("origin")) or (
        from_elsewhere and path.startswith("/api/")
    ):
        return "The explorer answers only its own page."
    # A browser names the origin of every POST, so a write that names none is not the page's.
    if path.startswith(f"/api{WRITES}") and "origin" not in headers:
        return "The explorer saves labels only for its own page."
    return None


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


def create_server(explorer: Explorer, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """A server, to be started with `run([listener])`, and its address with a new token."""
    port, token = listener.getsockname()[1], secrets.token_hex(24)
    config = uvicorn.Config(
        Guard(explorer.app(port), token),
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
    return uvicorn.Server(config), f"http://{HOST}:{port}/?token={token}"
