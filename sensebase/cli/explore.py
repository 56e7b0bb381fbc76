"""The store in a browser."""

import logging
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

import sensebase
from sensebase.cli.generated import STORE, Device, Encoders, Store, TrustRemoteCode, running
from sensebase.database import COMMANDS

_PORT = 8642


def explore(
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Serve on this port. 0 takes any free one.")
    ] = _PORT,
    browser: Annotated[bool, Option(help="Open the page, if there is a desktop.")] = True,
    label: Annotated[
        str | None,
        Option(metavar="SET", help="Let a word's page save labels in this set, new or not."),
    ] = None,
    sql_seconds: Annotated[
        int, Option(metavar="N", min=1, help="Stop a query of the SQL box after this long.")
    ] = 30,
    sql_memory: Annotated[
        int, Option(metavar="MB", min=500, help="Stop a query that takes this much memory.")
    ] = 2000,
    device: Device = None,
    trust_remote_code: TrustRemoteCode = False,
    encoder: Encoders = None,
    store: Store = STORE,
) -> None:
    """Explore a store in the browser, and label it.

    Look up words, map a lemma's uses, draft its entry, compare languages and run SQL. The page is
    served on 127.0.0.1 until Ctrl-C, to whoever has the token in the address that is printed. It
    is read-only unless --label is given.
    """
    from sensebase.explorer.app import Explorer
    from sensebase.explorer.server import create_server, listen
    from sensebase.explorer.sql_worker import Limits

    with running(COMMANDS["info"], store):
        database = sensebase.open(
            store, device=device, trust_remote_code=trust_remote_code, encoder=encoder
        )
        limits = Limits(seconds=sql_seconds, memory=sql_memory * 10**6)
        explorer = Explorer(database, limits, label)
        listener = listen(port)
        server, address = create_server(explorer, listener)
    # Warnings go to the page that caused them, and only faults to the terminal.
    faults = logging.StreamHandler()
    faults.setLevel(logging.ERROR)
    logging.getLogger("sensebase").handlers = [faults]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory(prefix="sensebase-") as private:
        print("Open this address. Ctrl-C stops the explorer.", file=sys.stderr)
        print(address, flush=True)
        explorer.sandbox.start()
        if browser and _has_desktop():
            threading.Thread(target=_open_browser, args=[address, private], daemon=True).start()
        server.run([listener])
    explorer.sandbox.close()
    # A model that is loading, or a map half drawn, is not worth waiting for.
    os._exit(0)


def _open_browser(address: str, private_folder: str) -> None:
    """Through a file that leads there, since other users can read a process's arguments."""
    import webbrowser

    page = Path(private_folder) / "explorer.html"
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">')
    webbrowser.open(page.as_uri())


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    announced = any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    return announced or sys.platform in ("darwin", "win32")
