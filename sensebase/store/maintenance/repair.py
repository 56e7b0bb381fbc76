"""Rebuilding all of a damaged store that can be rebuilt. Nothing is deleted but derived files.

What is replaced or taken out goes to the folder `damaged`. The steps are ordered so that a repair
that is killed leaves a store that is sound or still refuses to answer, and can be run again.
"""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from sensebase.errors import SensebaseError
from sensebase.schema.report import Report, columns
from sensebase.store.files import checks, disk
from sensebase.store.log import old_stores
from sensebase.store.log.commits import BACKUP, LOST, MARKER, Log, Marker
from sensebase.store.log.entries import Change, DataFile, digest, dump_change, load_change
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
from sensebase.store.maintenance import verification
from sensebase.store.maintenance.ancestry import Base, base_at
from sensebase.store.maintenance.merging import merge_store
from sensebase.store.maintenance.salvage import Finding, Salvage
from sensebase.store.maintenance.shared_text import NameClashError
from sensebase.store.sql.session import Session, Store

# The states of other copies' histories wait here until they have been merged.
_UNMERGED = f"{disk.DAMAGED_FOLDER}/unmerged"
_COLUMNS = columns("file problem: string, mended: bool, outcome: string")


def repair_store(store: Store) -> Report:
    store.log.check_writable()
    root = store.root
    survey = LogSurvey(Log(root))
    with disk.writing(root):
        _keep_branches(survey)
        salvage = Salvage(survey)
        salvage.run()
        findings = [*_mend_log(survey, salvage.state), *salvage.findings]
        findings += _merge_branches(store)
        for path in salvage.damaged:
            if path.exists():
                disk.set_aside(root, path)

    notes = [*salvage.notes]
    if cleared := verification.clear_damaged_derived(root):
        notes.append(f"{cleared} derived files were damaged, and are rebuilt when next needed.")
    mended = sum(finding.mended for finding in findings)
    summary = f"Mended {mended:,} of {len(findings):,} problems. Nothing was deleted."
    notes.insert(0, summary if findings else "Nothing to repair.")
    rows = [finding._asdict() for finding in findings]
    return Report(pa.Table.from_pylist(rows, _COLUMNS), tuple(notes))


def _mend_log(survey: LogSurvey, state: State) -> Iterator[Finding]:
    """Make the log's own entries replay to `state`."""
    log, faults, length = survey.log, survey.problems(), len(survey.line)
    replayed = State().after(survey.changes)
    if not faults and not old_stores.lacks_count(survey.marker) and replayed.is_same(state):
        return
    first = survey.line[0] if survey.line else None
    identity = survey.marker.id if survey.marker else first and first.previous
    if log.root / MARKER in faults and (log.root / MARKER).exists():
        disk.set_aside(log.root, log.root / MARKER, copy=True)
    # It comes first: once the gaps before it are filled, the store answers.
    last = survey.changes[-1].digest if survey.line else None
    change = replace(replayed.change_to(state, "repair"), previous=last)
    if (named := log.publish(length + 1, change)) is None:
        raise SensebaseError("Another process is writing to the store. Stop it, and repair again.")

    entries = {log.path(version): version for version in range(1, length + 1)}
    for version in range(length, 0, -1):
        origin = survey.origins.get(version)
        data = origin.read_bytes() if origin else dump_change(Change(LOST))
        for path in (log.path(version, BACKUP), log.path(version)):
            if path in faults and path.exists():
                disk.set_aside(log.root, path, copy=path in entries)
            # A copy without a checksum could not be told from a damaged original.
            if (path in faults or not path.exists()) and (path in entries or digest(data)[1]):
                disk.overwrite(path, data, flush=path in entries)
    backups = {log.path(version, BACKUP) for version in entries.values()}
    # Checkpoints from before the repair hold what the lost commits did, and the entries do not.
    outdated = {log.path(n, checkpoint=True) for n in log.listing().checkpoints if survey.lost}
    for path in (faults.keys() | outdated) - entries.keys() - backups:
        if path.is_file() and path.name != MARKER:
            disk.set_aside(log.root, path)
    log.write_checkpoint(replayed.after([change]), named)
    log.write_marker(Marker(identity or uuid.uuid4().hex, length + 1))

    strays = {path for _, path, _ in survey.strays}
    for path, problem in faults.items():
        name, number = path.relative_to(log.root).as_posix(), entries.get(path)
        if number in survey.unknown_versions:
            outcome = "It has no copy. What it added was looked for among the data files."
            yield Finding(name, problem, False, outcome)
        elif path in strays:
            yield Finding(name, problem, True, "Set aside.")
        else:
            how = "Restored from its copy." if number in survey.origins else "Rebuilt."
            yield Finding(name, problem, True, how)


def _keep_branches(survey: LogSurvey) -> None:
    """Write down what each other copy of the store added, before its commits leave the log."""
    root = survey.log.root
    for paths, state, fork in survey.branches():
        entries = []
        if state:
            # Its text is needed whole, to tell which words its new rows belong to.
            older = State().after(survey.changes[:fork])
            entries = [
                entry
                for entry in state.as_change().put
                if not isinstance(entry, DataFile)
                or entry.partition.is_text
                or not older.holds(entry)
            ]
        name = paths[0].relative_to(root).as_posix()
        # The operation's place holds the name by which the repair will report it.
        data = dump_change(Change(name, entries))
        # An interrupted repair that wrote it before had more of the branch to go by.
        disk.publish(root / _UNMERGED / f"{digest(paths[0].read_bytes())[0]}.json", data)


def _merge_branches(store: Store) -> Iterator[Finding]:
    log, problem = store.log, "begins the commits of another copy"
    for path in sorted((log.root / _UNMERGED).glob("[!.]*.json")):
        branch = load_change(path.read_bytes())
        name, state = branch.operation, State().after([branch])
        if not branch.put:
            yield Finding(name, problem, False, "The commits that they follow are missing.")
            path.unlink()
            continue
        try:
            checks.check_files(log.root, state.files)
            # The name is that of the branch's first commit, and begins with its number.
            fork = base_at(store, int(Path(name).name[:12]) - 1)
            renamed = _merge_renaming(store, store.session_at(state), [fork] if fork else [])
        except SensebaseError as error:
            yield Finding(name, problem, False, f"They could not be merged: {error}")
            continue
        path.unlink()
        kept = "".join(f" Its {old} differs, and is kept as {new}." for old, new in renamed)
        yield Finding(name, problem, True, f"What they added was merged in.{kept}")


def _merge_renaming(store: Store, theirs: Session, bases: list[Base]) -> Sequence[tuple[str, str]]:
    rename: dict[str, str] = {}
    while True:
        try:
            merge_store(store.log, store.session_at, theirs, lambda _: bases, rename=rename)
            return list(rename.items())
        except NameClashError as clash:
            rename[clash.name] = f"{rename.get(clash.name, clash.name)} (conflict)"
