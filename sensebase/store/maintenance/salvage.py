"""Working out a damaged store's state from its data files, where its log no longer says enough."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import call, counted, option
from sensebase.schema.tables import TABLES
from sensebase.store.files import checks, disk
from sensebase.store.files.parquet import (
    described,
    read_file,
    read_ids,
    stated_partition,
    stated_revision,
    write_file,
)
from sensebase.store.labels import RETRACTION, Label, read_labels, write_labels
from sensebase.store.log import old_stores
from sensebase.store.log.entries import LOST, Change, DataFile, Model, NextIds, StoredSource, within
from sensebase.store.log.history import deleted_files
from sensebase.store.log.serialization import DATA_PATH
from sensebase.store.log.survey import SETTING_ASIDE, LogSurvey, data_paths
from sensebase.store.maintenance.sources import sources_in, text_rows
from sensebase.store.maintenance.verification import file_problems, requests_for
from sensebase.store.writes import new_rows, stored_ids, with_default


class Finding(NamedTuple):
    file: str
    problem: str
    mended: bool
    outcome: str


class Salvage:
    """Starts from what the log says, and ends with `state` as whole as the files allow.

    Attributes:
        damaged: the files that `state` no longer has, to be set aside once it is committed.
    """

    def __init__(self, survey: LogSurvey) -> None:
        self._survey, self._root, self.state = survey, survey.root, survey.state
        self._ever_named = [entry for c in survey.line for entry in (*c.put, *c.remove)]
        self._ever_named += survey.state.entries.values()
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.damaged: list[Path] = []
        # For each file of labels that was taken back in, its lowest and highest possible revision.
        self._adopted_labels: dict[str, tuple[int, int]] = {}

        self._restore_moved_files()
        if survey.unknown_versions or not (survey.is_counted or survey.strays):
            self._adopt_unknown_files()
        # Vectors that were taken out as missing are taken back once a copy has brought them.
        for change in (change for change in survey.line if change.operation in SETTING_ASIDE):
            for file in (file for file in change.removed_files if file.partition.model):
                if not self.state.holds(file) and not checks.damage(self._root, file):
                    self._adopt(file)
        self._mend_numbers()
        for path, problem, faulty in list(file_problems(self._root, self.state)):
            self.findings.append(Finding(path, problem, *self._mend(faulty)))
        for label_set in self.state.names("labels"):
            self._settle_labels(label_set)
        if survey.unknown_versions:
            self.notes.append(
                "A lost commit may have dropped something that is now back, or changed the "
                f"default. Look at: {call('info')}"
            )

    def _restore_moved_files(self) -> None:
        """A file's bytes may be under another name, as a cloud drive's copy or in `damaged`."""
        root, live = self._root, {self._root / file.path for file in self.state.files}
        wanted = {f.sha256: f for f in self.state.files if checks.damage(root, f, again=True)}
        sizes = {file.bytes for file in wanted.values()}
        for path in (*data_paths(root) - live, *(root / disk.DAMAGED_FOLDER).rglob("*.parquet")):
            if path.stat().st_size in sizes and (file := wanted.pop(disk.checksum(path), None)):
                problem, outcome = checks.damage(root, file), f"Restored from {path.name}."
                disk.set_aside(root, place := root / file.path)
                disk.make_folder(place.parent)
                path.replace(place)
                self.findings.append(Finding(file.path, str(problem), True, outcome))

    def _mend_numbers(self) -> None:
        """No id is given out twice, and no label outranks those that later commits will add."""
        seen = [self.state.free_ids, *(e for e in self._ever_named if isinstance(e, NextIds))]
        free = NextIds(max(ids.sentence for ids in seen), max(ids.token for ids in seen))
        lowered = old_stores.mended_revisions(self.state.files, len(self._survey.line))
        self.state = self.state.edited([free, *lowered] if free != self.state.next_ids else lowered)

    def _unknown_files(self) -> Iterator[DataFile]:
        """Newest first. One that cannot be read was being written when its writer was killed."""
        survey, root = self._survey, self._root
        foreign = {file.path for stray in survey.strays for file in stray.change.added_files}
        for path in sorted(survey.unknown_files(), key=lambda path: -path.stat().st_mtime_ns):
            name, table = path.relative_to(root).as_posix(), path.parent.name
            if name not in foreign and table in TABLES and DATA_PATH.fullmatch(name):
                with suppress(OSError, ValueError, KeyError, pa.ArrowException):
                    with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                        partition, rows = stated_partition(parquet, table), parquet.read()
                    yield from [described(root, name, partition, rows)] if len(rows) else []

    def _adopt_unknown_files(self) -> None:
        files = list(self._unknown_files())
        # A lost compaction leaves its merged file unknown, and the files that it replaced missing.
        missing = deleted_files(self._root, self.state)
        merged = [file for file in missing if any(_may_hold(other, file) for other in files)]
        self.state = self.state.edited(remove=merged)
        self._adopt_sources(files)
        others = [file for file in files if not file.partition.is_labels]
        for file in sorted(others, key=lambda file: (not file.partition.is_text, -file.rows)):
            self._adopt(file)
        self._adopt_labels([file for file in reversed(files) if file.partition.is_labels])

    def _adopt_labels(self, files: Sequence[DataFile]) -> None:
        """A file that states no revision is placed by its time, which a copy may have changed."""
        line = self._survey.line
        lost = self._survey.unknown_versions or [len(line) + 1]
        for file in files:
            stated = stated_revision(self._root / file.path)
            revision = self._version_by_time(file, lost) if stated is None else stated
            if kept := self._adopt(replace(file, revision=revision)):
                span = (lost[0], lost[-1]) if stated is None else (stated, stated)
                self._adopted_labels[kept.path] = span
                # The log was at least this long, and later labels must get higher revisions.
                line += [Change(LOST)] * (revision - len(line))

    def _settle_labels(self, label_set: str) -> None:
        """Where nothing proves which of a token's labels is the latest, keep them all."""
        root, adopted, files = self._root, self._adopted_labels, self.state.label_files(label_set)
        if not any(file.path in adopted for file in files):
            return
        versions = defaultdict[int, list[tuple[Label, int, int]]](list)
        # A committed file comes after one of its revision whose writer was killed.
        for file in sorted(files, key=lambda file: (file.revision, file.path not in adopted)):
            low, high = adopted.get(file.path, (file.revision, file.revision))
            labels = {} if checks.damage(root, file) else read_labels(root, [file])
            for token, label in labels.items():
                versions[token].append((label, low, high))

        chosen, others = dict[int, Label](), defaultdict[str, dict[int, Label]](dict)
        taken = self.state.names("labels")
        for token, (*earlier, (latest, earliest, _)) in versions.items():
            rivals = [label for label, _, high in earlier if high >= earliest and label != latest]
            numbered = (f"{label_set} (conflict{f' {n}' if n > 1 else ''})" for n in count(1))
            free_names = (name for name in numbered if name not in taken)
            for rival, name in zip(dict.fromkeys(reversed(rivals)), free_names, strict=False):
                chosen[token] = latest
                others[name][token] = rival if rival.name else Label(RETRACTION)
        if not chosen:
            return
        # The chosen labels are written again, so that they no longer rest on a guessed order.
        before_repair = replace(self.state, version=len(self._survey.line))
        for name, labels in (*others.items(), (label_set, chosen)):
            self.state = self.state.edited(write_labels(root, before_repair, name, labels))
        problem = f"does not show which label of {counted(len(chosen), 'token')} is the latest"
        outcome = f"{label_set} has the likeliest. The others are kept as {', '.join(others)}."
        self.findings.append(Finding("data/labels", problem, False, outcome))
        self.notes.append(
            f"Some labels of {label_set} may be older ones. Compare them with those of "
            f"{', '.join(others)}, and correct them: {call('label', save=label_set)}"
        )

    def _adopt_sources(self, files: Sequence[DataFile]) -> None:
        """Give a record to the text that no commit ever had.

        The highest ids go first: of a killed ingest and its repeat, the repeat was committed.
        """
        recorded = [r for e in self._ever_named if isinstance(e, StoredSource) for r in e.sentences]
        tokens, texts = text_rows(self._root, files, "tokens"), defaultdict[Hashable, set[str]](set)
        unknown = [file for file in files if file.partition.table == "sentences"]
        unknown.sort(key=lambda file: -file.id_range[1])
        for file in (*self.state.table_files("sentences"), *unknown) if unknown else ():
            if checks.damage(self._root, file):
                continue
            rows = read_file(self._root, file)
            is_recorded = within(rows["sentence_id"].to_numpy(), recorded)
            for row in rows.filter(is_recorded).select(["corpus", "source", "text"]).to_pylist():
                texts[row["corpus"], row["source"]].add(row["text"])
            rows = rows.filter(~is_recorded)
            for text in sources_in(rows, tokens) if len(rows) else ():
                given = rows["text"].filter(pc.equal(rows["source"], text.name)).to_pylist()
                is_repeat = 2 * sum(each in texts[text.key] for each in given) > len(given)
                if not text.tokens or (is_repeat and not self._is_used(text, files)):
                    continue
                old = next((old for old in self.state.sources if old.key == text.key), None)
                self.state = self.state.edited([(old.extended(text) if old else text).as_part()])
                recorded += text.sentences
                texts[text.key].update(given)
                if is_repeat:
                    self.notes.append(
                        f"{text.name} is in {text.corpus} twice, perhaps in an old and a new "
                        f"version. Ingest it again with {option('replace', True)} to have it once."
                    )

    def _is_used(self, text: StoredSource, unknown: Sequence[DataFile]) -> bool:
        """Whether some of its tokens may have vectors or labels."""
        return any(
            file.overlaps(start, stop - 1)
            for file in (*unknown, *self.state.files)
            if file.partition.table in ("embeddings", "labels")
            for start, stop in text.tokens
        )

    def _adopt(self, file: DataFile) -> DataFile | None:
        """Add, and return, the rows of a file that belong to live text and that the store lacks."""
        state, column = self.state, file.partition.id_column
        if column and file.partition.corpus is None:
            ids = read_ids(self._root, [file])
            owners = (c for c in state.corpora if within(ids, state.id_ranges(c, column)).any())
            file = replace(file, partition=replace(file.partition, corpus=next(owners, None)))
        if file.partition.model and not self._knows_model(file):
            return None
        kept = None if file.partition in state.partitions else file
        try:
            kept = new_rows(self._root, state, file) if column else kept
        except StoreError:
            # A damaged neighbour hides which rows are there already.
            return None
        if kept:
            self.state = self.state.edited(with_default(state, [kept]))
            outcome = f"{kept.rows:,} rows of {file.partition.table} were taken back in."
            self.findings.append(Finding(file.path, "is in no commit", True, outcome))
        return kept

    def _knows_model(self, file: DataFile) -> bool:
        name, space = str(file.partition.model), file.partition.space
        removed = (entry for change in self._survey.line for entry in change.remove)
        if any(isinstance(entry, Model) and entry.name == name for entry in removed):
            outcome = f"It is left out, since it may be of the {name} that was dropped."
            self.findings.append(Finding(file.path, "is in no commit", False, outcome))
            return False
        if space is None:
            return name in self.state.models
        width: int = pq.read_schema(self._root / file.path).field("vector").type.list_size
        if name not in self.state.models:
            self.notes.append(
                f"Nothing says any more which checkpoint {name} is. Its vectors can be queried, "
                "but to embed fresh text, embed the corpus again under another name."
            )
        model = self.state.models.get(name, Model(name, width, space.layer))
        if model.dimension == width:
            self.state = self.state.edited([replace(model, layers=max(model.layers, space.layer))])
        return model.dimension == width

    def _version_by_time(self, file: DataFile, lost: Sequence[int]) -> int:
        """The first lost commit that is not known to have come before the file was written."""
        survey, written = self._survey, (self._root / file.path).stat().st_mtime
        before = [n for n in survey.origins if survey.line[n - 1].time.timestamp() < written]
        return next((version for version in lost if version > max(before, default=0)), lost[-1])

    def _mend(self, file: DataFile | None) -> tuple[bool, str]:
        """Whether a problem could be mended, and how, or what the user can do."""
        if file is None:
            return False, "Restore the store from a copy, or drop that corpus and ingest it again."
        partition = file.partition
        substitutes = self._predecessors(file) or self._tokens_from_vectors(file)
        if substitutes or partition.is_recomputable:
            self.state = self.state.edited(substitutes or requests_for(self.state, [file]), [file])
            self.damaged.append(self._root / file.path)
            if substitutes:
                return True, "Rebuilt from other files that hold the same rows."
            return False, "Set aside. The command that made these vectors computes just them."
        kind = "labels" if partition.is_labels else "inventory"
        named = {"corpus": partition.corpus, "model": partition.model, kind: partition.name}
        remedy = call("drop", **named, sense_space=bool(partition.model) or None)
        if (note := f"Without a copy of its files, give it up: {remedy}") not in self.notes:
            self.notes.append(note)
        return False, "Restore it from a copy."

    def _predecessors(self, file: DataFile) -> list[DataFile]:
        """The files that were merged into this one, if they are all still there."""
        for change in self._survey.line:
            if change.operation == "compact" and file in change.added_files:
                parts = [
                    self._predecessors(old) if checks.damage(self._root, old, again=True) else [old]
                    for old in change.removed_files
                ]
                return [old for files in parts for old in files] if all(parts) else []
        return []

    def _tokens_from_vectors(self, file: DataFile) -> list[DataFile]:
        """A file of word vectors repeats every column of its tokens."""
        if file.partition.table != "tokens":
            return []
        parts, (low, high) = [TABLES["tokens"].empty_table()], file.id_range
        for other in self.state.table_files("embeddings"):
            if other.partition.corpus == file.partition.corpus and other.overlaps(low, high):
                with suppress(StoreError):
                    parts.append(read_file(self._root, other, TABLES["tokens"].names))
        with suppress(StoreError, pa.ArrowInvalid):
            rows = pa.concat_tables(parts)
            ids, first = np.unique(rows["token_id"].to_numpy(), return_index=True)
            rest = self.state.edited(remove=[file])
            elsewhere = stored_ids(self._root, rest, file.partition, low, high)
            first = first[(low <= ids) & (ids <= high) & ~np.isin(ids, elsewhere)]
            if len(first) == file.rows:
                return [write_file(self._root, file.partition, rows.take(first))]
        return []


def _may_hold(unknown: DataFile, file: DataFile) -> bool:
    """Whether an unknown file may have all the rows of another. Its corpus may not be stated."""
    (first, last), (low, high) = unknown.id_range, file.id_range
    is_alike = unknown.partition in (file.partition, replace(file.partition, corpus=None))
    return is_alike and first <= low <= high <= last and unknown.rows >= file.rows
