"""Putting a source's new version in the place of its old one. Unchanged sentences lose nothing.

The order of a source's ids is the order of its text. So sentences keep their ids up to the first
that is new or changed, and from there on their labels, vectors and meta move to new ids.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.schema.arrays import Ids
from sensebase.store.files.parquet import read_ids, rewritten, with_column
from sensebase.store.labels import read_labels
from sensebase.store.log.entries import DataFile, Ranges, StoredSource, merged, runs, within
from sensebase.store.log.state import State
from sensebase.store.maintenance.pairing import Pairing, by_neighbours, describe_sentences
from sensebase.store.meta import with_metas
from sensebase.store.sql.session import Session

# A sentence that is repeated is known by what comes before it, and else by its neighbours.
_SAME_TEXT = ("source, text_hash, text_so_far", *by_neighbours("source, text_hash"))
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
SELECT a.token_id AS old, b.token_id AS new, sentence, keeps_id
FROM twins JOIN words a ON a.sentence_id = twins.old JOIN words b ON b.sentence_id = twins.new
AND (a.segment, a.char_start, a.char_end, a.form, a.turn)
  = (b.segment, b.char_start, b.char_end, b.form, b.turn)
"""


class Replacement:
    """`session` holds the rows of both versions. The new one's ids begin at `first_sentence`."""

    def __init__(
        self, session: Session, outdated: Sequence[StoredSource], first_sentence: int
    ) -> None:
        self._session, self._outdated = session, {source.key: source for source in outdated}
        new = describe_sentences(session, outdated, condition=f"sentence_id >= {first_sentence}")
        old = describe_sentences(session, outdated, condition=f"sentence_id < {first_sentence}")
        self._pairing = pairing = Pairing(session, new, old, _SAME_TEXT)
        twins = pa.table(
            [pairing.sentence_ids, new["sentence_id"], new["sentence_id"], _keep_ids(pairing)],
            names=["old", "new", "sentence", "keeps_id"],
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
        self._in_same_context = cache(self._sentences_in_same_context)

    def _sentences_in_same_context(self, context: int) -> pa.ChunkedArray:
        """A model that reads a sentence's neighbours gives other vectors once these change."""
        pairing, query = self._pairing, _CONTEXT.format(context)
        new = self._session.query(query, {"described": pairing.rows})[0].to_numpy()
        old = self._session.query(query, {"described": pairing.others})[0].to_numpy()
        is_same = new[pairing.is_paired] == old[pairing.twin[pairing.is_paired]]
        return self._twins["sentence_id"]["sentence"].filter(is_same)

    def lost_labels(self) -> dict[str, int]:
        """For each set, how many labels are on words that the new version does not have."""
        state, lost = self._session.state, {}
        for label_set in state.names("labels"):
            labels = read_labels(self._session.root, state.label_files(label_set))
            ids = np.array([token for token, label in labels.items() if label.name], np.int64)
            ids = np.setdiff1d(ids, self._twins["token_id"]["old"].to_numpy())
            if count := int(within(ids, self._old_ranges["token_id"]).sum()):
                lost[label_set] = count
        return lost

    def _final_ids(self, column: str, ids: Ids) -> Ids:
        """The ids that rows of the new version are stored under."""
        kept = self._twins[column].filter(self._twins[column]["keeps_id"])
        final: Ids = pc.coalesce(kept["old"].take(pc.index_in(ids, kept["new"])), ids).to_numpy()
        return final

    def record(self, source: StoredSource) -> StoredSource:
        """A new version's record, with its final ids."""
        if (old := self._outdated.get(source.key)) is None:
            return source
        sentences = runs(self._final_ids("sentence_id", _ids_in(source.sentences)))
        tokens = runs(self._final_ids("token_id", _ids_in(source.tokens)))
        return replace(
            source, sentences=sentences, tokens=tokens, corrected_meta=old.corrected_meta
        )

    def final_files(self, files: Sequence[DataFile]) -> list[DataFile]:
        """The new version's text written again, with its final ids and meta.

        The file's meta counts, but for keys that it lacks or that were corrected here.
        """
        paired = np.flatnonzero(self._pairing.is_paired)
        rows, metas = self._pairing.rows.select(["sentence_id", "corpus", "source", "meta"]), {}
        for row, old in zip(
            rows.take(paired).to_pylist(), self._pairing.twin_metas(paired), strict=True
        ):
            corrected = self._outdated[row["corpus"], row["source"]].corrected_meta
            kept = {key: old[key] for key in corrected if key in old}
            metas[row["sentence_id"]] = old | dict(row["meta"] or ()) | kept

        def finish(rows: pa.Table) -> pa.Table:
            rows = with_metas(metas, rows) if "meta" in rows.column_names else rows
            for column in self._twins.keys() & rows.column_names:
                rows = with_column(rows, column, self._final_ids(column, rows[column].to_numpy()))
            return rows

        return [rewritten(self._session.root, [file], finish) for file in files]

    def carried_files(self, state: State) -> tuple[list[DataFile], list[DataFile]]:
        """New files for what the old version had, and the files of `state` that they replace."""
        root, written, outdated = self._session.root, [], []
        for file in state.files:
            ranges = self._old_ranges.get(column := str(file.partition.id_column), [])
            if not any(file.overlaps(start, stop - 1) for start, stop in ranges):
                continue
            # The text itself comes from the new version.
            twins = self._twins[column][: 0 if file.partition.is_text else None]
            model = state.models.get(file.partition.model or "")
            if model and (context := model.options.get("context")):
                twins = twins.filter(pc.is_in(twins["sentence"], self._in_same_context(context)))
            ids, staying = read_ids(root, [file]), twins["old"].filter(twins["keeps_id"]).to_numpy()
            if len(leaving := np.setdiff1d(ids[within(ids, ranges)], staying)):
                outdated.append(file)
                moves = twins.filter(np.isin(twins["old"].to_numpy(), leaving))
                if len(moves) or len(leaving) < file.rows:
                    written.append(rewritten(root, [file], partial(self._moved, leaving, moves)))
        return written, outdated

    def _moved(self, leaving: Ids, moves: pa.Table, rows: pa.Table) -> pa.Table:
        """The rows, less those with `leaving` ids, of which `moves` come back under new ones."""
        column = rows.column_names[0]
        table = "tokens" if column == "token_id" else "sentences"
        query = f"SELECT old, t.* FROM moves JOIN {table} t ON t.{column} = new"
        text = self._session.query(query, {"moves": moves})
        moved = rows.take(pc.index_in(text["old"], rows[column]))
        # A file of vectors repeats the columns of its tokens or sentences.
        for name in set(text.column_names).intersection(rows.column_names):
            moved = with_column(moved, name, text[name].combine_chunks())
        return pa.concat_tables([rows.filter(~np.isin(rows[column].to_numpy(), leaving)), moved])


def _keep_ids(pairing: Pairing) -> list[bool]:
    """For each new sentence, whether it and all before it in its source are unchanged."""
    old_hashes, keep = pairing.others["sentence_hash"].to_pylist(), []
    last_twins: dict[str, float] = {}
    rows = pairing.rows.select(["source", "sentence_hash"]).to_pydict().values()
    for twin, source, digest in zip(pairing.twin.tolist(), *rows, strict=True):
        keep.append(twin > last_twins.get(source, -1) and old_hashes[twin] == digest)
        last_twins[source] = twin if keep[-1] else math.inf
    return keep


def _ids_in(ranges: Ranges) -> Ids:
    return np.concatenate([np.empty(0, np.int64), *(np.arange(*pair) for pair in ranges)])
