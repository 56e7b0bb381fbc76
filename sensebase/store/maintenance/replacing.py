"""Putting a source's new version in the place of its old one. Unchanged sentences lose nothing.

The order of a source's ids is the order of its text. So sentences keep their ids up to the first
that is new or changed, and from there on their labels, vectors and meta move to new ids.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.schema.arrays import Ids
from sensebase.schema.tables import id_column
from sensebase.store.files.parquet import read_file, read_ids, with_column, write_file
from sensebase.store.labels import read_labels
from sensebase.store.log.entries import DataFile, Ranges, StoredSource, merged, runs, within
from sensebase.store.log.state import State
from sensebase.store.maintenance.compaction import in_file_order
from sensebase.store.maintenance.pairing import Pairing, by_neighbours, describe_sentences, metas_of
from sensebase.store.meta import with_metas
from sensebase.store.sql.session import Session

# A sentence that is repeated is known by what comes before it, and else by its neighbours.
_SAME_TEXT = ("source, text_hash, text_so_far", *by_neighbours("source, text_hash"))
# DuckDB combines a hash's arguments by XOR, so without the second hash, order would not count.
_WITH_TEXT_SO_FAR = """
SELECT *, bit_xor(hash(hash(text_hash, number)))
              OVER (PARTITION BY source ORDER BY sentence_id) AS text_so_far
FROM described ORDER BY sentence_id
"""
_CONTEXT = """
SELECT hash(list(text_hash) OVER (document ROWS BETWEEN {0} PRECEDING AND CURRENT ROW),
            list(text_hash) OVER (document ROWS BETWEEN CURRENT ROW AND {0} FOLLOWING))
FROM described
WINDOW document AS (PARTITION BY source, document, language ORDER BY sentence_id)
ORDER BY sentence_id
"""
# A word is the same if it has the same place and form, whatever its lemma or sense has become.
_SAME_TOKENS = """
WITH words AS (
    SELECT token_id, sentence_id, segment, char_start, char_end, form, row_number() OVER (
        PARTITION BY sentence_id, segment, char_start, char_end, form ORDER BY token_id) AS turn
    FROM tokens WHERE sentence_id IN (SELECT old FROM twins UNION ALL SELECT new FROM twins)
)
SELECT a.token_id AS old, b.token_id AS new, twins.new AS sentence
FROM twins JOIN words a ON a.sentence_id = twins.old JOIN words b ON b.sentence_id = twins.new
AND (a.segment, a.char_start, a.char_end, a.form, a.turn)
  = (b.segment, b.char_start, b.char_end, b.form, b.turn)
"""


class Replacement:
    """`session` holds the rows of both versions. The new one's ids begin at `first_sentence`."""

    def __init__(
        self, session: Session, outdated: Sequence[StoredSource], first_sentence: int
    ) -> None:
        self._session, self._root, self._outdated = session, session.root, outdated
        new, old = (
            session.query(
                _WITH_TEXT_SO_FAR,
                {"described": describe_sentences(session, outdated, condition=condition)},
            )
            for condition in (f"sentence_id >= {first_sentence}", f"sentence_id < {first_sentence}")
        )
        self._pairing = pairing = Pairing(session, new, old, _SAME_TEXT)
        self._new_ids = new["sentence_id"].to_numpy()
        twins = pa.table(
            {"old": pairing.sentence_ids, "new": self._new_ids, "sentence": self._new_ids}
        ).filter(pairing.is_paired)
        # For each id column: an old id, the new one that has its text, and the new one's sentence.
        self._twins = {
            "sentence_id": twins,
            "token_id": session.query(_SAME_TOKENS, {"twins": twins}),
        }
        self._old_ranges = {
            "sentence_id": merged([ids for source in outdated for ids in source.sentences]),
            "token_id": merged([ids for source in outdated for ids in source.tokens]),
        }
        self._keeps_id = self._unchanged_beginnings()
        self._in_same_context = cache(self._sentences_in_same_context)

    def _unchanged_beginnings(self) -> Ids:
        """The new ids of the sentences that get their old ones back."""
        pairing, kept, last_twins, has_ended = self._pairing, [], dict[str, int](), set()
        old_hashes = pairing.others["sentence_hash"].to_pylist()
        rows = pairing.rows.select(["sentence_id", "source", "sentence_hash"]).to_pydict().values()
        for twin, sentence, source, digest in zip(pairing.twin.tolist(), *rows, strict=True):
            if twin <= last_twins.get(source, -1) or old_hashes[twin] != digest:
                has_ended.add(source)
            if source not in has_ended:
                kept.append(sentence)
                last_twins[source] = twin
        return np.array(kept, np.int64)

    def _sentences_in_same_context(self, context: int) -> Ids:
        """A model that reads a sentence's neighbours gives other vectors once these change."""
        pairing = self._pairing
        new, old = (
            self._session.query(_CONTEXT.format(context), {"described": rows})[0].to_numpy()
            for rows in (pairing.rows, pairing.others)
        )
        paired = np.flatnonzero(pairing.is_paired)
        sentences: Ids = self._new_ids[paired[new[paired] == old[pairing.twin[paired]]]]
        return sentences

    def lost_labels(self) -> dict[str, int]:
        """For each set, how many labels are on words that the new version does not have."""
        state, lost = self._session.state, {}
        for label_set in state.names("labels"):
            labels = read_labels(self._root, state.label_files(label_set))
            ids = np.array([token for token, label in labels.items() if label.name], np.int64)
            is_carried = np.isin(ids, self._twins["token_id"]["old"].to_numpy())
            if count := int((within(ids, self._old_ranges["token_id"]) & ~is_carried).sum()):
                lost[label_set] = count
        return lost

    def _final_ids(self, column: str, ids: Ids) -> Ids:
        """The ids that rows of the new version are stored under."""
        twins = self._twins[column]
        kept = twins.filter(np.isin(twins["sentence"].to_numpy(), self._keeps_id))
        final: Ids = pc.coalesce(kept["old"].take(pc.index_in(ids, kept["new"])), ids).to_numpy()
        return final

    def record(self, source: StoredSource) -> StoredSource:
        """A new version's record, with its final ids."""
        old = next((old for old in self._outdated if old.key == source.key), None)
        if old is None:
            return source
        return replace(
            source,
            sentences=self._final_ranges("sentence_id", source.sentences),
            tokens=self._final_ranges("token_id", source.tokens),
            corrected_meta=old.corrected_meta,
        )

    def _final_ranges(self, column: str, ranges: Ranges) -> Ranges:
        if not ranges:
            return []
        return runs(self._final_ids(column, np.concatenate([np.arange(*ids) for ids in ranges])))

    def final_files(self, files: Sequence[DataFile]) -> list[DataFile]:
        """The new version's text written again, with its final ids and meta."""
        metas, written = self._merged_metas(), []
        for file in files:
            rows, table = read_file(self._root, file), file.partition.table
            rows = with_metas(rows, metas) if table == "sentences" else rows
            for column in self._twins.keys() & rows.column_names:
                rows = with_column(rows, column, self._final_ids(column, rows[column].to_numpy()))
            written.append(write_file(self._root, file.partition, in_file_order(table, rows)))
        return written

    def carried_files(self, state: State) -> tuple[list[DataFile], list[DataFile]]:
        """New files for what the old version had, and the files of `state` that they replace."""
        written, outdated = [], []
        for file in state.files:
            ranges = self._old_ranges.get(id_column(file.partition.table) or "", [])
            is_near = any(file.overlaps(start, stop - 1) for start, stop in ranges)
            if is_near and (rewritten := self._carried_over(file)) is not file:
                written += [rewritten] if rewritten else []
                outdated.append(file)
        return written, outdated

    def _merged_metas(self) -> dict[int, dict[str, str]]:
        """The file's values count, but for keys that it lacks or that were corrected here."""
        pairing, paired = self._pairing, np.flatnonzero(self._pairing.is_paired)
        rows = pairing.rows.take(paired)
        corrected = {source.name: source.corrected_meta for source in self._outdated}
        return {
            sentence: old | new | {key: old[key] for key in corrected[source] if key in old}
            for sentence, source, new, old in zip(
                rows["sentence_id"].to_pylist(),
                rows["source"].to_pylist(),
                metas_of(rows),
                pairing.twin_metas(paired),
                strict=True,
            )
        }

    def _carried_over(self, file: DataFile) -> DataFile | None:
        """The file, with the old version's rows moved to their new ids or left out."""
        partition, column = file.partition, id_column(file.partition.table) or ""
        twins = self._twins[column][: 0 if partition.is_text else None]
        model = self._session.state.models.get(partition.model or "")
        if model and (context := model.options.get("context")):
            twins = twins.filter(
                np.isin(twins["sentence"].to_numpy(), self._in_same_context(context))
            )
        ids = read_ids(self._root, [file])
        twins = twins.take(pc.index_in(ids, twins["old"]))
        stays = ~within(ids, self._old_ranges[column]) | np.isin(
            twins["sentence"].fill_null(-1).to_numpy(), self._keeps_id
        )
        moves = twins["new"].is_valid().to_numpy() & ~stays
        if stays.all():
            return file
        if not stays.any() and not moves.any():
            return None
        rows = read_file(self._root, file)
        moved = self._with_new_columns(rows.filter(moves), column, twins["new"].filter(moves))
        rows = in_file_order(partition.table, pa.concat_tables([rows.filter(stays), moved]))
        return replace(write_file(self._root, partition, rows), revision=file.revision)

    def _with_new_columns(self, rows: pa.Table, column: str, ids: pa.ChunkedArray) -> pa.Table:
        """A file of vectors repeats the columns of its tokens or sentences."""
        table = "tokens" if column == "token_id" else "sentences"
        text = self._session.query(
            f"SELECT t.* FROM wanted JOIN {table} t USING ({column}) ORDER BY place",
            {"wanted": pa.table({column: ids, "place": np.arange(len(ids))})},
        )
        for name in set(text.column_names).intersection(rows.column_names):
            rows = with_column(rows, name, text[name].combine_chunks())
        return rows
