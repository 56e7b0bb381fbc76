"""The names of public datasets, where a path is expected. A file of that name comes first."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeGuard

from sensebase.errors import InputError
from sensebase.ingest.downloads import DATASETS, download
from sensebase.messages import call


def fetch(name: str, *, progress: bool) -> Path:
    """Download a dataset unless it is in the cache, showing how far that is."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    console = Console(stderr=True)
    columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn())
    hidden = not (progress and console.is_terminal)
    with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
        task = bar.add_task(name, total=None)
        return download(
            name, on_progress=lambda done, total: bar.update(task, completed=done, total=total)
        )


def fetch_named(data: object, *, progress: bool) -> tuple[object, bool]:
    """The data with names replaced by paths, and whether they name parallel text."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    names = [item for item in items if _is_name(item)]
    if not names:
        return data, False
    if "wordnet" in names:
        raise InputError(
            f"wordnet is a dictionary, not a corpus: {call('add_inventory', path='wordnet')}"
        )
    paths = [fetch(item, progress=progress) if _is_name(item) else item for item in items]
    return paths, all(DATASETS[name].parallel for name in names)


def fetch_inventory(path: str | os.PathLike[str]) -> Path:
    return fetch("wordnet", progress=True) if path == "wordnet" and _is_name(path) else Path(path)


def _is_name(item: object) -> TypeGuard[str]:
    return isinstance(item, str) and item in DATASETS and not Path(item).exists()
