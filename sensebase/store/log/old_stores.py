"""All that is needed only for the stores of formats 1 and 2.

Format 2 differs from 3 only in what it lacks: commands, ancestors, and some of a wordnet's tables.
Format 1 may also lack checksums, the links between commits and the marker's count of them, so
damage to it is told by weaker signs.
"""

from collections.abc import Collection, Mapping, Set
from typing import Any

# An extract's contents are the commit that follows its creation.
EXTRACT_COMMIT = 2
# Adding these to an inventory that lacks them changes nothing that it has.
LATER_INVENTORY_TABLES = frozenset({"synsets", "relations"})

_KEYS_BEFORE_CHECKSUMS = {"format", "id", "operation", "time", "remove", "put"}


def predates_checksums(document: Mapping[str, Any]) -> bool:
    """Any key that came with checksums, or after them, shows that there should be one."""
    return document.keys() <= _KEYS_BEFORE_CHECKSUMS


def upgraded_entry(fields: Mapping[str, Any]) -> dict[str, Any]:
    """An entry's fields without the one that older formats wrote and nothing ever read."""
    return {name: value for name, value in fields.items() if name != "schema_version"}


def wrong_revision(operation: str, revisions: Set[int], version: int) -> str | None:
    """What shows that a commit without a checksum was changed, given its files' revisions."""
    if operation == "label" and revisions != {version}:
        return "gives its labels a revision that is not its own number"
    return None


def wrong_digest(digests: Set[str | None], named_by_next: Collection[str]) -> str | None:
    """A commit without a checksum is still known by its digest in the one that follows it."""
    if named_by_next and digests.isdisjoint(named_by_next):
        return "has changed since it was written"
    return None


def continues_command(earlier_operation: str, operation: str) -> bool:
    """Where commands were not recorded, only a run of like commits tells that they are one's."""
    return operation == "finish" or earlier_operation in ("request", operation)


def is_extract_without_ancestor(operation: str, format: int) -> bool:
    """Such an extract's origin can only be told by the time at which it was made."""
    return operation == "extract" and format < 3
