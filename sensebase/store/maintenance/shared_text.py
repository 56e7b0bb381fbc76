"""Which of another store's sentences this one has already, and the ids that the rest get here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import literal
from sensebase.schema.tables import TABLES
from sensebase.store.files.parquet import with_column
from sensebase.store.log.entries import PART, NextIds, StoredSource, merged, runs, size
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.pairing import (
    Pairing,
    by_neighbours,
    describe_sentences,
    source_content,
)
from sensebase.store.sql.session import Session

# Meta may have been edited since, so it counts only where nothing else ties two sentences.
_SAME_SENTENCE = (
    "whole_source, number, words_hash",
    "sentence_id, sentence_hash",
    "source_content, sentence_hash",
    *by_neighbours("source, sentence_hash, meta_hash"),
    "sentence_hash, meta_hash",
)


class SharedText:
    """`rename` gives some of the other store's corpora new names.

    Attributes:
        with_ours, with_bases: their sentences, paired with this store's and with each base's.
        is_new: for each of their sentences, whether it is to be added.
    """

    def __init__(
        self, ours: Session, theirs: Session, bases: Sequence[Base], rename: Mapping[str, str]
    ) -> None:
        self._ours, self._theirs, self._rename = ours, theirs, rename
        self._rows = rows = describe_sentences(theirs, theirs.state.sources, rename=rename)
        self.with_bases = [
            Pairing(
                ours,
                rows,
                describe_sentences(base.session, base.state.sources, rename=rename, like=rows),
                (*_SAME_SENTENCE, "source, sentence_hash"),
            )
            for base in bases
        ]
        # A sentence that was common is here under whatever source and meta, unless it was dropped.
        was_common = np.zeros(len(rows), bool)
        for pairing in self.with_bases:
            was_common |= pairing.is_paired
        corpora = {rename.get(name, name) for name in theirs.state.corpora}
        sources = [source for source in ours.state.sources if source.corpus in corpora]
        our_rows = describe_sentences(ours, sources, like=rows)
        self.with_ours = Pairing(
            ours,
            rows.append_column("was_common", [was_common]),
            our_rows.append_column("was_common", [np.ones(len(our_rows), bool)]),
            (*_SAME_SENTENCE, "was_common, sentence_hash"),
        )
        self.is_new = ~self.with_ours.is_paired
        self._sizes = rows["tokens"].to_numpy()

    @property
    def new_sentences(self) -> int:
        return int(self.is_new.sum())

    @property
    def new_tokens(self) -> int:
        return int(self._sizes[self.is_new].sum())

    def number_from(self, first: NextIds) -> None:
        """Give the new sentences and their tokens ids here."""
        sizes = self._sizes[self.is_new]
        self.with_ours.sentence_ids[self.is_new] = first.sentence + np.arange(len(sizes))
        self.with_ours.first_tokens[self.is_new] = first.token + np.cumsum(sizes) - sizes

    def in_new_text(self, column: str, ids: Ids) -> NDArray[np.bool_]:
        """For the other store's token or sentence ids."""
        is_new: NDArray[np.bool_] = self.is_new[self.with_ours.rows_of(column, ids)]
        return is_new

    def ids_here(self, column: str, ids: Ids) -> Ids:
        return self.with_ours.twin_ids(column, ids)

    def renumbered(self, table: pa.Table) -> pa.Table:
        for column in {"sentence_id", "token_id"}.intersection(table.column_names):
            table = with_column(table, column, self.ids_here(column, table[column].to_numpy()))
        return table

    def sources(self) -> Iterator[tuple[StoredSource, StoredSource]]:
        """Each of the other store's sources that has new text, and its record in this store."""
        taken = {source.key: source for source in self._ours.state.sources}
        by_content = {(source.corpus, source_content(source)): source for source in taken.values()}
        for source in self._theirs.state.sources:
            bounds = self.with_ours.rows_of("sentence_id", np.reshape(source.sentences, (-1, 2)))
            rows = np.concatenate([np.empty(0, np.int64), *(np.arange(*pair) for pair in bounds)])
            if not len(rows := rows[self.is_new[rows]]):
                continue
            corpus, name = self._rename.get(source.corpus, source.corpus), source.name
            old = by_content.pop((corpus, source_content(source)), None)
            while old is None and (corpus, name) in taken:
                name += f" ({source.content_hash[-8:]})"
            empty = StoredSource(corpus, name, source.content_hash, source.options, source.origin)
            record = self._extended(old or empty, source, rows)
            taken[record.key] = record
            yield source, record

    def _extended(self, old: StoredSource, source: StoredSource, rows: Ids) -> StoredSource:
        added, starts = self._rows.take(rows), self.with_ours.first_tokens[rows]
        sentences = merged([*old.sentences, *runs(self.with_ours.sentence_ids[rows])])
        tokens = np.column_stack([starts, starts + self._sizes[rows]]).tolist()
        record = replace(
            old,
            content_hash=source.content_hash,
            units=source.units,
            complete=source.complete,
            sentences=sentences,
            tokens=merged([*old.tokens, *tokens]),
            targets=old.targets + pc.sum(added["targets"]).as_py(),
            tagged=old.tagged + pc.sum(added["tagged"]).as_py(),
            languages=sorted({*old.languages, *added["language"].drop_null().to_pylist()}),
            corrected_meta=sorted({*old.corrected_meta, *source.corrected_meta}),
        )
        # A source whose gaps were filled has all its sentences, but not in the file's order.
        if size(sentences) == size(source.sentences) and not old.content_hash.startswith(PART):
            return record
        return record.as_part()

    def refuse_repeats(self) -> None:
        """A test instance that came twice would be scored twice, and a translation paired twice."""
        keys = (("occurrences", "instance_id", "dataset"), ("sentences", "parallel_id", "language"))
        for corpus in self._theirs.state.corpora if self.new_sentences else ():
            here = self._rename.get(corpus, corpus)
            for view, key, scope in keys if here in self._ours.state.corpora else ():
                given = self._theirs.query(
                    f"SELECT {key} AS id, {scope} AS scope, language FROM {view} "
                    f"SEMI JOIN new USING (sentence_id) WHERE corpus = {literal(corpus)} "
                    f"AND {key} IS NOT NULL AND {scope} IS NOT NULL",
                    {"new": self._rows.select(["sentence_id"]).filter(self.is_new)},
                )
                repeated = self._ours.query(
                    f"SELECT id FROM given g JOIN {view} v ON g.id = v.{key} "
                    f"AND g.scope = v.{scope} AND g.language IS NOT DISTINCT FROM v.language "
                    f"WHERE corpus = {literal(here)} ORDER BY id LIMIT 1",
                    {"given": given},
                )
                if len(repeated):
                    raise NameClashError(
                        f"Both stores have the {key} {repeated[0][0]} in the corpus {here}, with "
                        "different text or annotation, and it would count twice.",
                        corpus,
                    )

    def repeated_texts(self) -> int:
        """How many new sentences read like one of ours, and differ only in annotation."""
        tables = {"new": self._rows.filter(self.is_new), "stored": self.with_ours.others}
        query = "SELECT count(*) FROM new SEMI JOIN stored USING (corpus, text_hash)"
        count: int = self._ours.query(query, tables)[0][0].as_py()
        return count

    def other_parses(self) -> int:
        """How many words of the shared sentences have another row of `syntax` there than here."""
        if not all(session.state.table_files("syntax") for session in (self._theirs, self._ours)):
            return 0
        columns = ", ".join(f'"{name}"' for name in TABLES["syntax"].names[1:])
        given = self._theirs.query(f"SELECT token_id, hash({columns}) AS parse FROM syntax")
        count: int = self._ours.query(
            f"SELECT count_if(parse <> hash({columns})) FROM given JOIN syntax USING (token_id)",
            {"given": self.renumbered(given)},
        )[0][0].as_py()
        return int(count or 0)


class NameClashError(InputError):
    """A name means different things in the two stores. `name` is the other store's."""

    def __init__(self, text: str, name: str, *, replaceable: bool = False) -> None:
        remedy = f" Keep both with {option('rename', {name: 'NEW_NAME'})}"
        remedy += f", or take the other's with {option('replace', True)}." if replaceable else "."
        super().__init__(text + remedy)
        self.name = name
