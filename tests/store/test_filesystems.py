"""Filesystems and systems that the tests do not run on, each stood in for by a mock."""

import errno
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.files import disk
from sensebase.store.index.faiss import load_faiss
from tests.store.damage import answers, build
from tests.store.faults import WITH_RENAMES, StoppedError, at_step, stop, watching
from tests.stores import fill, one, vectors_for


def refusing(number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    return refuse


@pytest.fixture
def no_links(monkeypatch):
    monkeypatch.setattr(os, "link", refusing(errno.EPERM))


@pytest.mark.parametrize("number", [errno.ENOTSUP, errno.EINVAL])
def test_a_store_lives_without_hard_links_or_flushed_folders(
    tmp_path, monkeypatch, expected, number
):
    fsync = os.fsync

    def files_only(descriptor):
        (refusing(number) if Path(f"/dev/fd/{descriptor}").is_dir() else fsync)(descriptor)

    monkeypatch.setattr(os, "link", refusing(number))
    monkeypatch.setattr(os, "fsync", files_only)
    db = build(tmp_path)
    assert answers(db.path)[:7] == expected[:7]
    assert len(db.verify()) == 0
    assert not list(db.path.rglob(".*"))


def test_a_file_that_cannot_be_flushed_is_never_committed(db, monkeypatch):
    monkeypatch.setattr(os, "fsync", refusing(errno.EIO))
    with pytest.raises(StoreError, match="Input/output error"):
        fill(db)


def test_without_links_one_of_many_rivals_wins_each_name(tmp_path, no_links):
    def race(writer):
        return [disk.publish(tmp_path / f"{n}.json", b"%d" % writer) for n in range(60)]

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(race, range(4)))
    for number, won in enumerate(zip(*outcomes, strict=True)):
        assert sum(won) == 1
        assert (tmp_path / f"{number}.json").read_bytes() == b"%d" % won.index(True)


def test_without_links_a_rival_may_cut_in_at_any_step(tmp_path, no_links):
    for number in count():
        path, rival = tmp_path / f"{number}.json", []
        step = at_step(number, lambda: rival.append(disk.publish(path, b"rival")))  # noqa: B023
        with watching(step, WITH_RENAMES):
            won = disk.publish(path, b"ours")
        if not rival:
            break
        assert [won] != rival
        assert path.read_bytes() == (b"ours" if won else b"rival")
    assert number >= 6


def test_without_links_a_killed_writer_blocks_nobody(tmp_path, no_links):
    outcomes = set()
    for number in range(9):
        path, steps = tmp_path / f"{number}.json", count()

        # A killed process also takes none of the steps that would tidy up after it.
        def dead(*_):
            if next(steps) >= number:  # noqa: B023
                stop()

        with pytest.raises(StoppedError), watching(dead, WITH_RENAMES):  # noqa: PT012
            disk.publish(path, b"killed")
            stop()
        won = disk.publish(path, b"next")
        assert path.read_bytes() == (b"next" if won else b"killed")
        outcomes.add(won)
    assert outcomes == {True, False}


@pytest.mark.parametrize("is_offered", [True, False])
def test_macos_gets_the_full_flush_where_it_is_offered(tmp_path, monkeypatch, is_offered):
    calls = []

    def fcntl(_, command):
        calls.append(command)
        return is_offered or refusing(errno.ENOTSUP)()

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC=51))
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    disk.sync(tmp_path)
    assert calls == ([51] if is_offered else [51, "fsync"])


def test_what_file_managers_leave_is_no_obstacle(tmp_path):
    for name in (".DS_Store", "desktop.ini", "._store"):
        (tmp_path / name).write_bytes(b"\0")
    db = sensebase.open(tmp_path, create=True)
    fill(db)
    db.index(progress=False)
    for path in list(tmp_path.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0")
    assert db.verify().notes == ("Checked 3 files: no problems.",)
    assert db.compact(grace=0).notes == ()


def test_faiss_is_never_given_a_path(tmp_path, monkeypatch):
    """On Windows it cannot open one that is not ASCII."""
    faiss = load_faiss()
    read_index = faiss.read_index

    def ascii_only(source, *flags):
        if isinstance(source, str) and not source.isascii():
            raise RuntimeError("could not open")
        return read_index(source, *flags)

    monkeypatch.setattr(faiss, "read_index", ascii_only)
    db = sensebase.open(tmp_path / "Übung 名", create=True)
    fill(db)
    db.index(progress=False)
    assert len(db.verify().notes) == 1
    assert db.search(vectors_for([4]), k=1)[1].tolist() == [[4]]


@pytest.fixture
def full_disk(copy, monkeypatch):
    """The store may not grow beyond its present size."""

    def used():
        return sum(path.stat().st_size for path in copy.path.rglob("*") if path.is_file())

    def within_limit(write):
        def limited(*arguments, **options):
            result = write(*arguments, **options)
            return refusing(errno.ENOSPC)() if used() > limit else result

        return limited

    limit = used()
    monkeypatch.setattr(Path, "write_bytes", within_limit(Path.write_bytes))
    monkeypatch.setattr(os, "fsync", within_limit(os.fsync))


def test_space_can_be_freed_on_a_full_disk(copy, full_disk):
    with pytest.raises(StoreError, match="No space left"):
        copy.default("m", layer=2)
    assert "too full to merge" in copy.compact(progress=False).notes[0]
    copy.drop(model="m", layers=2)
    assert copy.compact(grace=0, progress=False)[0]["deleted"] >= 2
    assert not list(copy.path.glob("data/embeddings/*layer2*"))
    assert len(copy.verify()) == 0


def test_dropped_files_are_deleted_even_if_nothing_can_be_written(copy, monkeypatch):
    copy.drop(model="m")
    monkeypatch.setattr(os, "fsync", refusing(errno.ENOSPC))
    copy.compact(grace=0)
    assert not list(copy.path.glob("data/embeddings/*"))


def test_the_scratch_folder_of_a_killed_ingest_is_cleared_by_the_next(db, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        pass
    prefix = disk.scratch_prefix()
    dead, alive = (prefix.replace(f"-{os.getpid()}-", f"-{n}-x") for n in (ended.pid, os.getppid()))
    for name in (dead, alive, "sensebase-mine"):
        (scratch / name / "data").mkdir(parents=True)
    fill(db)
    assert {path.name for path in scratch.iterdir()} == {alive, "sensebase-mine"}
    assert one(db, "SELECT count(*) FROM sentences") == 5
