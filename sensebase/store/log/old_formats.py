"""All that reading a log needs only for stores of formats 1 and 2.

Format 2 differs from 3 only in what it lacks. Format 1 may also lack checksums, the links between
commits and the marker's count of them, so damage to it is told by the weaker signs below.
"""

from collections.abc import Mapping
from typing import Any

_KEYS_BEFORE_CHECKSUMS = {"format", "id", "operation", "time", "remove", "put"}


def predates_checksums(document: Mapping[str, Any]) -> bool:
    """Any key that came with checksums, or after them, shows that there should be one."""
    return document.keys() <= _KEYS_BEFORE_CHECKSUMS


def upgraded_entry(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An entry's fields without the one that older formats wrote and nothing ever read."""
    return {name: value for name, value in fields.items() if name != "schema_version"}


def unsealed_fault(operation: str, revisions: set[int], version: int) -> str | None:
    """What shows that a commit without a checksum was changed, given its files' revisions."""
    if operation == "label" and revisions != {version}:
        return "gives its labels a revision that is not its own number"
    return None
