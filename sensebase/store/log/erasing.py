"""Erasing the history, so that the log names nothing that has been deleted.

A commit that holds the whole state comes first. Those before it then count for nothing, and each is
emptied in place: were it deleted, a writer that had fallen behind could commit under its number.
"""

from dataclasses import replace

from sensebase.store.files import disk
from sensebase.store.log.commits import BACKUP, LOG, Log
from sensebase.store.log.entries import FORGET, Change, DataFile, StoredSource, dump_change
from sensebase.store.log.history import commits_back


def erase_history(log: Log) -> int | None:
    """Returns the commit that the history now begins with, unless there was nothing to erase."""
    removed = (entry for _, change in commits_back(log) for entry in change.remove)
    if any(isinstance(entry, DataFile | StoredSource) for entry in removed):
        summary = "erased the earlier history"
        log.commit(lambda state: Change(FORGET, state.as_change().put, summary=summary))
    first, oldest = min(commits_back(log), key=lambda commit: commit[0], default=(0, None))
    if oldest is None or oldest.operation != FORGET:
        return None
    with disk.writing(log.root):
        for version in (version for version in log.listing().checkpoints if version < first):
            disk.discard(log.path(version, checkpoint=True))
        for version, path in (*log.listing().conflicts, *log.listing(BACKUP).conflicts):
            if version < first:
                disk.discard(path)
        for version in range(1, first):
            if (change := log.entry(version)) and not change.is_erased:
                emptied = Change(change.operation, time=change.time, previous=change.previous)
                data = dump_change(replace(emptied, digest=change.digest, is_erased=True))
                # The backup goes first, since a repeated run looks only at the log's own.
                for folder in (BACKUP, LOG):
                    disk.overwrite(log.path(version, folder), data)
    return first
