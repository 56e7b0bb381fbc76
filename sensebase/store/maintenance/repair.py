"""Rebuilding all of a damaged store that can be rebuilt. Nothing is deleted but derived files.

What is replaced or taken out goes to the folder `damaged`. The steps are ordered so that a repair
that is killed leaves a store that is sound or still refuses to answer, and can be run again.
"""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from sensebase.errors import SensebaseError
from sensebase.schema.report import Report, columns
from sensebase.store.files import checks, disk
from sensebase.store.log.commits import BACKUP, MARKER, Log, Marker
from sensebase.store.log.entries import LOST, Change
from sensebase.store.log.serialization import digest, dump_change, load_change
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.merge_plan import MergePlan
from sensebase.store.maintenance.merging import carry_out
from sensebase.store.maintenance.salvage import Finding, Salvage
from sensebase.store.maintenance.shared_text import NameClashError
from sensebase.store.maintenance.verification import mend_derived
from sensebase.store.sql.session import Store

# The states of other copies' histories wait here until they have been merged.
_UNMERGED = f"{disk.DAMAGED_FOLDER}/unmerged"
_COLUMNS = columns("file problem: string, mended: bool, outcome: string")


def repair(store: Store) -> Report:
    store.log.check_writable()
    root, survey = store.root, LogSurvey(Log(store.root))
    with disk.writing(root):
        _keep_branches(survey)
        salvage = Salvage(survey)
        _mend_log(survey, salvage.state)
        findings = [*_findings_in_log(survey), *salvage.findings]
        for path in sorted((root / _UNMERGED).glob("[!.]*.json")):
            findings.append(_merge_branch(store, path))
        for path in salvage.damaged:
            disk.set_aside(root, path)

    mended = sum(finding.mended for finding in findings)
    summary = f"Mended {mended:,} of {len(findings):,} problems. Nothing was deleted."
    notes = (summary if findings else "Nothing to repair.", *salvage.notes, *mend_derived(store))
    return Report(pa.Table.from_pylist([f._asdict() for f in findings], _COLUMNS), notes)


def _mend_log(survey: LogSurvey, state: State) -> None:
    """Make the log's own entries replay to `state`."""
    log, faults, replayed = survey.log, survey.faults, State().after(survey.line)
    if not faults and survey.is_counted and replayed.is_same(state):
        return
    if log.root / MARKER in faults:
        disk.set_aside(log.root, log.root / MARKER, copy=True)
    # It comes first: once the gaps before it are filled, the store answers.
    previous = replayed.last.digest if replayed.last else None
    change = replace(replayed.change_to(state, "repair"), previous=previous)
    if (published := log.publish(replayed.version + 1, change)) is None:
        raise SensebaseError("Another process is writing to the store. Stop it, and repair again.")

    # Checkpoints from before the repair hold what the lost commits did, and the entries do not.
    outdated = {log.path(n, checkpoint=True) for n in log.listing().checkpoints if survey.lost}
    others = (faults.keys() | outdated) - {log.root / MARKER}
    for version in range(replayed.version, 0, -1):
        origin, entry = survey.origins.get(version), log.path(version)
        data = origin.read_bytes() if origin else dump_change(Change(LOST))
        for path in (log.path(version, BACKUP), entry):
            others.discard(path)
            if path in faults:
                disk.set_aside(log.root, path, copy=path == entry)
            # A copy without a checksum could not be told from a damaged original.
            if (path in faults or not path.exists()) and (path == entry or digest(data)[1]):
                disk.overwrite(path, data, flush=path == entry)
    for path in filter(Path.is_file, others):
        disk.set_aside(log.root, path)
    log.write_checkpoint(replayed.after([published]))
    identity = survey.marker.id if survey.marker else (survey.line or [change])[0].previous
    log.write_marker(Marker(identity or uuid.uuid4().hex, replayed.version + 1))


def _findings_in_log(survey: LogSurvey) -> Iterator[Finding]:
    outcomes = {stray.path: "Set aside." for stray in survey.strays}
    outcomes = {survey.log.path(n): "Restored from its copy." for n in survey.origins} | outcomes
    unknown = set(map(survey.log.path, survey.unknown_versions))
    for path, problem in survey.faults.items():
        outcome = outcomes.get(path, "Rebuilt.")
        if path in unknown:
            outcome = "It has no copy. What it added was looked for among the data files."
        yield Finding(
            path.relative_to(survey.root).as_posix(), problem, path not in unknown, outcome
        )


def _keep_branches(survey: LogSurvey) -> None:
    """Write down what each other copy of the store added, before its commits leave the log."""
    for branch in survey.branches():
        version, path, first = branch[0]
        fork, added = State().after(survey.line[: version - 1]), State()
        is_known = all(number in survey.origins for number in range(1, version))
        if is_known and fork.last and first.previous in (None, fork.last.digest):
            # Its text is needed whole, to tell which words its new rows belong to.
            older = [file for file in fork.files if not file.partition.is_text]
            added = fork.after([stray.change for stray in branch]).edited(remove=older)
        name = path.relative_to(survey.root).as_posix()
        data = dump_change(Change("branch", [*added.entries.values()], summary=name))
        # An interrupted repair that wrote it before had more of the branch to go by.
        disk.publish(survey.root / _UNMERGED / f"{version - 1}-{first.digest}.json", data)


def _merge_branch(store: Store, path: Path) -> Finding:
    branch, fork = load_change(path.read_bytes()), Base(store, int(path.name.partition("-")[0]))
    name, problem = str(branch.summary), "begins the commits of another copy"
    if not branch.put:
        path.unlink()
        return Finding(name, problem, False, "The commits that they follow are missing.")
    theirs, bases = store.session_at(State().after([branch])), [fork] if fork.is_readable else []
    rename: dict[str, str] = {}
    while True:
        try:
            checks.check_files(store.root, theirs.state.files)
            ours = store.session_at(store.log.read())
            if carry_out(store.log, MergePlan(ours, theirs, bases, rename, take_theirs=False)):
                break
        except NameClashError as clash:
            rename[clash.name] = f"{rename.get(clash.name, clash.name)} (conflict)"
        except SensebaseError as error:
            return Finding(name, problem, False, f"They could not be merged: {error}")
    path.unlink()
    kept = "".join(f" Its {old} differs, and is kept as {new}." for old, new in rename.items())
    return Finding(name, problem, True, f"What they added was merged in.{kept}")
