"""All that is needed only for the stores of formats 1 and 2.

Format 2 differs from 3 only in what it lacks: commands, ancestors, and some of a wordnet's tables.
Format 1 may also lack checksums, the links between commits and the marker's count of them, so
damage to it is told by weaker signs.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Protocol, TypeVar

from sensebase.store.log.entries import Change, DataFile, Model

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


def has_wrong_revision(change: Change, version: int) -> bool:
    """Labels have their commit's number, unless a commit without a checksum was changed."""
    revisions = {file.revision for file in change.added_files}
    return not change.is_sealed and change.operation == "label" and revisions != {version}


def mended_revisions(files: Iterable[DataFile], newest: int) -> list[DataFile]:
    """Such a change may have raised labels above those that later commits will add."""
    return [replace(file, revision=newest) for file in files if file.revision > newest]


def was_changed(change: Change, copies: Iterable[Change], following: Change | None) -> bool:
    """A commit without a checksum is still known by its digest in the one that follows it."""
    named = following and following.previous
    return not change.is_sealed and named not in (None, *(copy.digest for copy in copies))


def continues_command(earlier: Change, change: Change) -> bool:
    """Where commands were not recorded, only a run of like commits tells that they are one's."""
    return change.operation == "finish" or earlier.operation in ("request", change.operation)


def likely_origin(extract: Change | None, latest_first: Iterable[tuple[int, Change]]) -> int:
    """An old extract names no commit that it came from. This is the origin's last before it."""
    if extract is None or extract.operation != "extract" or extract.format >= 3:
        return 0
    return next((version for version, change in latest_first if change.time <= extract.time), 0)


class _Fingerprinted(Protocol):
    """All that the store knows of a model's files."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def fingerprint(self, options: Any) -> str: ...


Checkpoint = TypeVar("Checkpoint", bound=_Fingerprinted)


def read_as_stored(
    checkpoint: Checkpoint, options: object, stored: Model | None
) -> tuple[Checkpoint, str]:
    """The checkpoint and its fingerprint, read in the way that the stored model read these files.

    Release 0.1 ignored the settings that a tokenizer's files only imply, and a name that it stored
    keeps that meaning.
    """
    fingerprint = checkpoint.fingerprint(options)
    if stored and stored.fingerprint != fingerprint:
        plain = replace(checkpoint, tokenizer_settings={})
        if plain != checkpoint and plain.fingerprint(options) == stored.fingerprint:
            return plain, str(stored.fingerprint)
    return checkpoint, fingerprint
