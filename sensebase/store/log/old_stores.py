"""What repair and merge need only for stores of formats 1 and 2, which `old_formats` reads."""

from collections.abc import Container, Iterable
from dataclasses import replace

from sensebase.store.log.commits import Log, Marker
from sensebase.store.log.entries import Change, DataFile

# An extract's contents are the commit that follows its creation.
EXTRACT_COMMIT = 2
_FIRST_FORMAT_WITH_ANCESTORS = 3


def was_changed(change: Change, following: Change, other_digests: Container[str | None]) -> bool:
    """A commit without a checksum is still known by its digest in the one that follows."""
    if change.is_sealed or following.previous is None:
        return False
    return following.previous != change.digest and following.previous not in other_digests


def lacks_count(marker: Marker | None) -> bool:
    """Without a count of the commits, unknown files are the only sign that the last are missing."""
    return marker is None or marker.commits is None


def mended_revisions(files: Iterable[DataFile], newest: int) -> list[DataFile]:
    """Damage without a checksum may have raised labels above those that later commits will add."""
    return [replace(file, revision=newest) for file in files if file.revision > newest]


def likely_origin(extract: Log, origin: Log) -> int | None:
    """An old extract names no commit that it came from. This is the origin's last before it."""
    made = extract.entry(EXTRACT_COMMIT)
    if made is None or made.operation != "extract" or made.format >= _FIRST_FORMAT_WITH_ANCESTORS:
        return None
    for version in range(origin.read().version, 0, -1):
        if (change := origin.entry(version)) and change.time <= made.time:
            return version
    return None
