"""The log's files as JSON, each sealed by a checksum. A change here is a change of format."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import fields
from datetime import datetime
from typing import Any

from sensebase.errors import StoreError
from sensebase.schema.tables import FORMAT_VERSION
from sensebase.store.log import entries, old_stores
from sensebase.store.log.entries import Change, Entry, Partition

_KINDS: dict[str, type[Entry]] = {
    "file": entries.DataFile,
    "source": entries.StoredSource,
    "model": entries.Model,
    "request": entries.Request,
    "default": entries.Default,
    "next_ids": entries.NextIds,
    "sweep": entries.Sweep,
    "ancestor": entries.Ancestor,
}
DATA_PATH = re.compile(r"data/\w+/[\w-]+\.parquet")
_SEAL = re.compile(rb', "sha256": "([0-9a-f]{64})"}')
_SEAL_BYTES = 79
_KIND_NAMES = {kind: name for name, kind in _KINDS.items()}


def seal(document: Mapping[str, Any]) -> bytes:
    """A JSON object whose last member is the SHA-256 of the bytes before it."""
    body = json.dumps({"format": FORMAT_VERSION, **document}, default=_as_json).encode()[:-1]
    return body + f', "sha256": "{hashlib.sha256(body).hexdigest()}"}}\n'.encode()


def digest(data: bytes) -> tuple[str, bool]:
    """A file's identity, and whether the file ends in a checksum that is right."""
    data = data.rstrip()
    stated = _SEAL.fullmatch(data[-_SEAL_BYTES:])
    computed = hashlib.sha256(data[:-_SEAL_BYTES] if stated else data).hexdigest()
    return computed, bool(stated and stated[1].decode() == computed)


def unseal(data: bytes) -> dict[str, Any]:
    """Raises ValueError if the bytes are damaged, and StoreError if their format is too new."""
    try:
        document: dict[str, Any] = json.loads(data)
        if not (old_stores.predates_checksums(document) or digest(data)[1]):
            raise ValueError("it does not match its checksum")
        if (version := document["format"]) > FORMAT_VERSION:
            raise StoreError(
                f"This store has format {version}, and this sensebase reads formats up to "
                f"{FORMAT_VERSION}. Upgrade sensebase to a version that reads format {version}."
            )
    except (AttributeError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"unexpected content: {error}") from error
    document.pop("sha256", None)
    return document


def dump_change(change: Change) -> bytes:
    document = _as_json(change) | {"time": change.time.isoformat()}
    return seal({key: document[key] for key in document if key not in ("digest", "is_sealed")})


def load_change(data: bytes) -> Change:
    """Raises ValueError if the bytes are not a commit."""
    document, (identity, is_sealed) = unseal(data), digest(data)
    try:
        document["time"] = datetime.fromisoformat(document["time"])
        for part in ("put", "remove"):
            document[part] = [_load_entry(item) for item in document[part]]
        return Change(**document, digest=document.get("erased", identity), is_sealed=is_sealed)
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"unexpected content: {error}") from error


def _as_json(record: Any) -> dict[str, Any]:
    values = {"kind": _KIND_NAMES.get(type(record))}
    values |= {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if value is not None}


def _load_entry(item: dict[str, Any]) -> Entry:
    if "partition" in item:
        item["partition"] = Partition(**item["partition"])
        # A store may come from anyone, and its log must not reach outside it.
        if not DATA_PATH.fullmatch(item["path"]):
            raise ValueError(f"{item['path']!r} is not the path of a data file")
    return _KINDS[item.pop("kind")](**old_stores.upgraded_entry(item))
