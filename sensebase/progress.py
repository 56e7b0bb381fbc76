"""Progress on stderr: a bar in a terminal or notebook, and a line a minute in a log."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

from sensebase.messages import printable

# Called with each amount that is done.
Advance = Callable[[int], None]

_LOG_EVERY_SECONDS = 60

# Whether the call that the user made shows progress.
is_shown: ContextVar[bool] = ContextVar("is_shown", default=True)
# Set once nobody waits for the work any more, as when the explorer's page has moved on.
abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def progress_shown(wanted: bool) -> Iterator[None]:
    """Obey a call's `progress`. The steps of a quiet call stay quiet."""
    token = is_shown.set(wanted and is_shown.get())
    try:
        yield
    finally:
        is_shown.reset(token)


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


@contextmanager
def show_progress(
    title: str, total: int | None, unit: str, *, visible: bool = True
) -> Iterator[Advance]:
    """Gives a function to call with each amount done. Without a `total` it shows the count."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    visible, unwanted = visible and total != 0 and is_shown.get(), abandoned.get()
    console = Console(stderr=True, quiet=not visible, markup=False, highlight=False)
    # A notebook draws the bar with ipywidgets, and without it gets a log's lines.
    live = find_spec("ipywidgets") is not None if console.is_jupyter else console.is_terminal
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=None),
        TextColumn("{task.fields[status]}", markup=False),
        console=console,
        disable=not (live and visible),
        transient=True,
    )
    title = printable(title)
    task = bar.add_task(title, total=total, status="")
    started = logged = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, logged
        if unwanted and unwanted.is_set():
            raise CancelledError
        done += amount
        now = time.monotonic()
        rate = max(done, 1) / max(now - started, 1e-6)
        speed = f"{rate:,.{0 if rate >= 10 else 1}f} {unit}/s"
        if total is None:
            status = f"{done:,} {unit}, {speed}"
        else:
            left = format_duration(max(0, total - done) / rate)
            status = f"{done / max(total, 1):.0%}, {speed}, {left} left"
        bar.update(task, completed=done, status=status)
        if not live and now - logged >= _LOG_EVERY_SECONDS:
            logged = now
            console.print(f"{title}: {status}", soft_wrap=True)

    with bar:
        yield advance
