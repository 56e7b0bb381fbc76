"""Writes to a store, with a fault at one chosen filesystem step.

Run as a script, it kills a fresh process at each step in turn: OPERATION TEMPLATE FOLDER.
"""

import os
import shutil
import signal
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from unittest import mock

import pyarrow.parquet as pq

import sensebase
from tests.stores import token_ids, vectors_for

STEPS = [
    (pq, "write_table"),
    (Path, "write_bytes"),
    (Path, "mkdir"),
    (Path, "unlink"),
    (os, "fsync"),
    (os, "link"),
]
WITH_RENAMES = [*STEPS, (os, "rename"), (os, "replace"), (os, "rmdir")]


class StoppedError(BaseException):
    """Stands in for a kill: nothing catches it."""


def stop():
    raise StoppedError


def _replace(db):
    source = db.path.with_name("first.txt")
    source.write_text("The bank rose again.")
    db.ingest(source, corpus="c", language="zu", replace=True)


def _add_vectors(db):
    ids = token_ids(db)
    db.add_vectors(ids, vectors_for(ids), model="m", layer=2)


OPERATIONS = {
    "ingest": lambda db: db.ingest([{"text": "A new bank.", "language": "zu"}], corpus="c"),
    "replace": _replace,
    "add_vectors": _add_vectors,
    "compact": lambda db: db.compact(grace=0),
}


@contextmanager
def watching(watch, steps=STEPS):
    """Call `watch(name, arguments)` before each filesystem step."""

    def watched(name, original):
        def step(*arguments, **options):
            watch(name, arguments)
            return original(*arguments, **options)

        return step

    with ExitStack() as patches:
        for owner, name in steps:
            step = watched(name, getattr(owner, name))
            patches.enter_context(mock.patch.object(owner, name, step))
        yield


def at_step(number, fault):
    """A watcher that calls `fault` at the step of that number. `reached` says if it did."""
    steps = count()

    def watch(name, arguments):
        if next(steps) == number:
            watch.reached = True
            fault()

    watch.reached = False
    return watch


def kill_at_each_step(operation, template, folder):
    for number in count():
        store = shutil.copytree(template, folder / str(number))
        if (child := os.fork()) == 0:
            with watching(at_step(number, lambda: os.kill(os.getpid(), signal.SIGKILL))):
                operation(sensebase.open(store))
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    # Once here, in place of once in every child.
    import pandas  # noqa: F401

    import sensebase.ingest.pipeline
    import sensebase.ingest.readers.sources

    kill_at_each_step(OPERATIONS[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3]))
