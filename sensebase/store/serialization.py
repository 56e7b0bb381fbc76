"""Commits and checkpoints as JSON."""

from __future__ import annotations

import json
import re
from dataclasses import fields
from datetime import datetime
from typing import Any

from sensebase.schema.errors import StoreError
from sensebase.schema.tables import FORMAT_VERSION
from sensebase.store.entries import KINDS, Change, Entry, Partition

_DATA_PATH = re.compile(r"data/\w+/[\w-]+\.parquet")
_KIND_NAMES = {kind: name for name, kind in KINDS.items()}


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"This store has format {version}, and this sensebase reads formats up to "
            f"{FORMAT_VERSION}. Upgrade sensebase to a version that reads format {version}."
        )


def dump_change(change: Change) -> bytes:
    document = {
        "format": FORMAT_VERSION,
        "operation": change.operation,
        "time": change.time.isoformat(),
        "remove": change.remove,
        "put": change.put,
    }
    return json.dumps(document, default=_dump_entry).encode() + b"\n"


def load_change(data: bytes) -> Change:
    """Raises ValueError if the bytes are not a commit."""
    try:
        document = json.loads(data)
        check_format(document["format"])
        put, remove = ([_load_entry(item) for item in document[key]] for key in ("put", "remove"))
        return Change(document["operation"], put, remove, datetime.fromisoformat(document["time"]))
    except (KeyError, TypeError) as error:
        raise ValueError(f"unexpected content: {error}") from error


def _dump_entry(entry: Entry | Partition) -> dict[str, Any]:
    kind = {} if isinstance(entry, Partition) else {"kind": _KIND_NAMES[type(entry)]}
    values = {field.name: getattr(entry, field.name) for field in fields(entry)}
    return kind | {name: value for name, value in values.items() if value is not None}


def _load_entry(item: dict[str, Any]) -> Entry:
    if "partition" in item:
        item["partition"] = Partition(**item["partition"])
        # A store may come from anyone, and its log must not reach outside it.
        if not _DATA_PATH.fullmatch(item["path"]):
            raise ValueError(f"{item['path']!r} is not the path of a data file")
    return KINDS[item.pop("kind")](**item)
