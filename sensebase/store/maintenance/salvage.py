"""Working out a damaged store's state from its data files, where its log no longer says enough."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sensebase.errors import StoreError
from sensebase.messages import call, option
from sensebase.schema.tables import TABLES, id_column
from sensebase.store.files import checks, disk
from sensebase.store.files.parquet import (
    described,
    read_file,
    read_ids,
    stated_partition,
    write_file,
)
from sensebase.store.log import old_stores
from sensebase.store.log.entries import (
    DATA_PATH,
    PART,
    Change,
    DataFile,
    Entry,
    Model,
    NextIds,
    Partition,
    StoredSource,
    merged,
    runs,
    within,
)
from sensebase.store.log.survey import LogSurvey, data_paths
from sensebase.store.maintenance.verification import Problem, file_problems, request_for
from sensebase.store.writes import new_rows, with_default

_Sentence = dict[str, Any]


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
        self._survey, self._root, self.state = survey, survey.log.root, survey.state
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.damaged: list[Path] = []

    def run(self) -> None:
        survey = self._survey
        self._restore_moved_files()
        self._apply(old_stores.mended_revisions(self.state.files, len(survey.line)))
        may_lack_its_end = old_stores.lacks_count(survey.marker) and not survey.strays
        if survey.unknown_versions or may_lack_its_end:
            self._adopt(list(self._unknown_files()))
        self._adopt_returned_files()
        self._mend_next_ids()
        for problem in file_problems(self._root, self.state):
            self.findings.append(Finding(problem.path, problem.problem, *self._mend(problem)))
        if survey.unknown_versions:
            self.notes.append(
                "A lost commit may have dropped something that is now back, or changed the "
                f"default. Look at: {call('info')}"
            )

    def _apply(self, put: Sequence[Entry] = (), remove: Sequence[Entry] = ()) -> None:
        self.state = self.state.after([Change("repair", put, remove)])

    def _restore_moved_files(self) -> None:
        """A file's bytes may be under another name, as a cloud drive's copy or in `damaged`."""
        wanted = {f.sha256: f for f in self.state.files if checks.damage(self._root, f, again=True)}
        sizes, live = {f.bytes for f in wanted.values()}, {f.path for f in self.state.files}
        aside = (self._root / disk.DAMAGED_FOLDER).rglob("*.parquet")
        for path in (*data_paths(self._root), *aside) if wanted else ():
            name = path.relative_to(self._root).as_posix()
            if name in live or path.stat().st_size not in sizes:
                continue
            if file := wanted.pop(checks.checksum(path), None):
                problem = str(checks.damage(self._root, file))
                if (place := self._root / file.path).exists():
                    disk.set_aside(self._root, place)
                disk.make_folder(place.parent)
                path.replace(place)
                self.findings.append(Finding(file.path, problem, True, f"Restored from {name}."))

    def _mend_next_ids(self) -> None:
        put = (entry for change in self._survey.changes for entry in change.put)
        seen = [self.state.next_ids, self.state.used_ids, *(e for e in put if type(e) is NextIds)]
        free = NextIds(max(ids.sentence for ids in seen), max(ids.token for ids in seen))
        if free != self.state.next_ids:
            self._apply([free])

    def _unknown_files(self) -> Iterator[DataFile]:
        """Newest first. One that cannot be read was being written when its writer was killed."""
        survey, root = self._survey, self._root
        foreign = {entry.key for _, _, change in survey.strays for entry in change.put}
        for path in sorted(survey.unknown_files(), key=lambda path: -path.stat().st_mtime_ns):
            name, table = path.relative_to(root).as_posix(), path.parent.name
            if name in foreign or table not in TABLES or not DATA_PATH.fullmatch(name):
                continue
            with suppress(OSError, ValueError, KeyError, pa.ArrowException):
                with pq.ParquetFile(path, page_checksum_verification=True) as parquet:
                    partition, rows = stated_partition(parquet, table), parquet.read()
                if len(rows):
                    yield described(root, name, partition, rows)

    def _adopt(self, files: Sequence[DataFile]) -> None:
        # A lost compaction leaves its merged file unknown, and the files that it replaced missing.
        partitions = {replace(file.partition, corpus=None) for file in files}
        gone = [
            file
            for file in self.state.files
            if replace(file.partition, corpus=None) in partitions and self._is_within(file, files)
        ]
        self._apply(remove=gone)
        self._adopt_sources(files)
        for file in sorted(files, key=lambda file: (not file.partition.is_text, -file.rows)):
            if file.partition.table != "labels":
                self._adopt_file(file)
        for file in reversed(files):
            if file.partition.table == "labels":
                self._adopt_file(replace(file, revision=self._lost_version_of(file)))

    def _is_within(self, file: DataFile, others: Sequence[DataFile]) -> bool:
        """Whether a file is missing, and another may have all of its rows."""
        low, high = file.id_range
        return not (self._root / file.path).exists() and any(
            other.partition in (file.partition, replace(file.partition, corpus=None))
            and other.id_range[0] <= low <= high <= other.id_range[1]
            and other.rows >= file.rows
            for other in others
        )

    def _adopt_sources(self, files: Sequence[DataFile]) -> None:
        """Make a record for each stretch of unknown text that no commit ever had."""

        def gathered(table: str, columns: Sequence[str]) -> pa.Table:
            parts = [read_file(self._root, f, columns) for f in files if f.partition.table == table]
            return pa.concat_tables(parts or [TABLES[table].empty_table().select(columns)])

        entries = (e for c in self._survey.changes for e in (*c.put, *c.remove))
        sources = [e for e in (*entries, *self.state.as_change().put) if type(e) is StoredSource]
        rows = gathered("sentences", ["sentence_id", "corpus", "source", "language", "text"])
        ids, first = np.unique(rows["sentence_id"].to_numpy(), return_index=True)
        rows = rows.take(first[~within(ids, [r for source in sources for r in source.sentences])])
        words = gathered("tokens", ["token_id", "sentence_id", "is_target", "sense"])
        words = words.take(np.unique(words["token_id"].to_numpy(), return_index=True)[1])
        stretches = defaultdict(list)
        for row in rows.to_pylist():
            stretches[row["corpus"], row["source"]].append(row)
        for (corpus, name), sentences in stretches.items():
            # Latest first: of a killed ingest and its repeat, the repeat is the committed one.
            for attempt in reversed(_ingests(sentences)):
                sentence_ids = [sentence["sentence_id"] for sentence in attempt]
                tokens = words.filter(np.isin(words["sentence_id"].to_numpy(), sentence_ids))
                self._adopt_text(corpus, name, attempt, tokens, files)

    def _adopt_text(
        self,
        corpus: str,
        name: str,
        rows: Sequence[_Sentence],
        tokens: pa.Table,
        files: Sequence[DataFile],
    ) -> None:
        empty = StoredSource(corpus, name, PART, {})
        old = next((s for s in self.state.corpora.get(corpus, []) if s.name == name), empty)
        ids = runs(tokens["token_id"].to_numpy())
        is_used = any(
            file.overlaps(start, stop - 1)
            for file in (*files, *self.state.files)
            if not file.partition.is_text and id_column(file.partition.table) == "token_id"
            for start, stop in ids
        )
        known = self._texts(old, files)
        is_repeat = 2 * sum(row["text"] in known for row in rows) > len(rows)
        if not ids or (is_repeat and not is_used):
            return
        sentences = merged([*old.sentences, *runs(np.array([row["sentence_id"] for row in rows]))])
        record = replace(
            old,
            sentences=sentences,
            tokens=merged([*old.tokens, *ids]),
            targets=old.targets + pc.sum(tokens["is_target"]).as_py(),
            tagged=old.tagged + len(tokens["sense"].drop_null()),
            languages=sorted(
                {*old.languages, *(row["language"] for row in rows if row["language"])}
            ),
        )
        self._apply([record.as_part()])
        if is_repeat:
            self.notes.append(
                f"{name} is in {corpus} twice, perhaps in an old and a new version. Ingest it "
                f"again with {option('replace', True)} to have it once."
            )

    def _texts(self, source: StoredSource, unknown: Sequence[DataFile]) -> set[str]:
        texts: set[str] = set()
        for file in (*self.state.files, *unknown) if source.sentences else ():
            if file.partition == Partition("sentences", source.corpus):
                with suppress(StoreError):
                    rows = read_file(self._root, file, ["sentence_id", "text"])
                    in_source = within(rows["sentence_id"].to_numpy(), source.sentences)
                    texts.update(rows["text"].filter(in_source).to_pylist())
        return texts

    def _adopt_file(self, file: DataFile) -> None:
        """Add the rows of a file that belong to live text, and that the store lacks."""
        partition, column, state = file.partition, id_column(file.partition.table), self.state
        if column and partition.corpus is None:
            ids = read_ids(self._root, [file])
            owners = (c for c in state.corpora if within(ids, state.id_ranges(c, column)).any())
            partition = replace(partition, corpus=next(owners, None))
            file = replace(file, partition=partition)
        kept: DataFile | None = None if partition in state.partitions else file
        if partition.model and not self._knows_model(file):
            return
        if column:
            # A damaged neighbour hides which rows are there already.
            try:
                kept = new_rows(self._root, self.state, file)
            except StoreError:
                return
        if kept:
            self._apply(with_default(self.state, [kept]))
            outcome = f"{kept.rows:,} rows of {partition.table} were taken back in."
            self.findings.append(Finding(file.path, "is in no commit", True, outcome))

    def _knows_model(self, file: DataFile) -> bool:
        name, layer = str(file.partition.model), file.partition.layer
        removed = (entry for change in self._survey.changes for entry in change.remove)
        if any(type(entry) is Model and entry.name == name for entry in removed):
            outcome = f"It is left out, since it may be of the {name} that was dropped."
            self.findings.append(Finding(file.path, "is in no commit", False, outcome))
            return False
        model = self.state.models.get(name)
        if file.dtype is None or layer is None:
            return model is not None
        width = pq.read_schema(self._root / file.path).field("vector").type.list_size
        if model is None:
            model = Model(name, width, layer)
            self.notes.append(
                f"Nothing says any more which checkpoint {name} is. Its vectors can be queried, "
                "but to embed fresh text, embed the corpus again under another name."
            )
        if model.dimension == width:
            self._apply([replace(model, layers=max(model.layers, layer))])
        return bool(model.dimension == width)

    def _lost_version_of(self, file: DataFile) -> int:
        """The first lost commit that is not known to have come before the file was written."""
        line, lost = self._survey.line, self._survey.unknown_versions
        written = datetime.fromtimestamp((self._root / file.path).stat().st_mtime, UTC)
        for version in lost:
            following = next(filter(None, line[version:]), None)
            if following is None or following.time >= written:
                return version
        return lost[-1] if lost else len(line)

    def _adopt_returned_files(self) -> None:
        """Files that were taken out as missing are taken back once a copy has brought them."""
        for change in self._survey.changes:
            for file in change.remove if change.operation in ("set_aside", "repair") else ():
                if not isinstance(file, DataFile) or self.state.holds(file):
                    continue
                if file.partition.model and not checks.damage(self._root, file):
                    self._adopt_file(file)

    def _mend(self, problem: Problem) -> tuple[bool, str]:
        """Whether the problem could be mended, and how, or what the user can do."""
        if (file := problem.file) is None:
            return False, "Restore the store from a copy, or drop that corpus and ingest it again."
        partition = file.partition
        if substitutes := self._predecessors(file) or self._tokens_from_vectors(file):
            self._apply(substitutes, [file])
            outcome = (True, "Rebuilt from other files that hold the same rows.")
        elif problem.is_recomputable:
            known = partition.model in self.state.models and partition.corpus in self.state.corpora
            self._apply(request_for(partition, self.state.rows(partition)) if known else [], [file])
            outcome = (False, "Set aside. The command that made these vectors computes just them.")
        else:
            if partition.is_text:
                remedy = call("drop", corpus=partition.corpus)
            elif partition.table == "labels":
                remedy = call("drop", labels=partition.name, corpus=partition.corpus)
            else:
                remedy = call("drop", inventory=partition.name, model=partition.model)
            if (note := f"Without a copy of its files, give it up: {remedy}") not in self.notes:
                self.notes.append(note)
            return False, "Restore it from a copy."
        self.damaged.append(self._root / file.path)
        return outcome

    def _predecessors(self, file: DataFile) -> list[DataFile]:
        """The files that were merged into this one, if they are all still there."""
        for change in self._survey.changes:
            if change.operation == "compact" and file.key in {entry.key for entry in change.put}:
                old = [entry for entry in change.remove if isinstance(entry, DataFile)]
                parts = [
                    self._predecessors(f) if checks.damage(self._root, f, again=True) else [f]
                    for f in old
                ]
                return [f for files in parts for f in files] if all(parts) else []
        return []

    def _tokens_from_vectors(self, file: DataFile) -> list[DataFile]:
        """A file of word vectors repeats every column of its tokens."""
        if file.partition.table != "tokens":
            return []
        parts, corpus = [TABLES["tokens"].empty_table()], file.partition.corpus
        for other in self.state.table_files("embeddings"):
            if other.partition.corpus == corpus and other.overlaps(*file.id_range):
                with suppress(StoreError):
                    parts.append(read_file(self._root, other, TABLES["tokens"].names))
        with suppress(StoreError, pa.ArrowInvalid):
            rows = pa.concat_tables(parts)
            ids, first = np.unique(rows["token_id"].to_numpy(), return_index=True)
            rest = (f for f in self.state.partitions[file.partition] if f != file)
            elsewhere = read_ids(self._root, (f for f in rest if f.overlaps(*file.id_range)))
            inside = within(ids, [[file.id_range[0], file.id_range[1] + 1]])
            if len(first := first[inside & ~np.isin(ids, elsewhere)]) == file.rows:
                return [write_file(self._root, file.partition, rows.take(first))]
        return []


def _ingests(sentences: Sequence[_Sentence]) -> list[list[_Sentence]]:
    """A source's sentences, cut at each gap in their ids and wherever its first one comes again."""
    ingests: list[list[_Sentence]] = []
    for sentence in sentences:
        follows = ingests and ingests[-1][-1]["sentence_id"] + 1 == sentence["sentence_id"]
        if not follows or sentence["text"] == sentences[0]["text"]:
            ingests.append([])
        ingests[-1].append(sentence)
    return ingests
