"""Which of another store's sentences this one has already, and the ids that the rest get here."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.arrays import Mask
from sensebase.schema.tables import SYNTAX
from sensebase.store.files.parquet import with_column
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import StoredSource, within
from sensebase.store.maintenance.ancestry import Base
from sensebase.store.maintenance.pairing import (
    Pairing,
    by_neighbours,
    describe_sentences,
    source_content,
)
from sensebase.store.sql.session import Session
from sensebase.store.writes import reserve_ids

# Meta may have been edited since, so it counts only where nothing else ties two sentences.
_SAME_SENTENCE = (
    "whole_source, number, words_hash",
    "sentence_id, sentence_hash",
    "source_content, sentence_hash",
    *by_neighbours("source, sentence_hash, meta_hash"),
    "sentence_hash, meta_hash",
)


class NameClashError(InputError):
    """A name means different things in the two stores. `name` is the other store's."""

    def __init__(self, text: str, name: str, *, replaceable: bool = False) -> None:
        remedy = f" Keep both with {option('rename', {name: 'NEW_NAME'})}"
        remedy += f", or take the other's with {option('replace', True)}." if replaceable else "."
        super().__init__(text + remedy)
        self.name = name


class SharedText(Pairing):
    """Their sentences, paired with ours. `rename` gives some of their corpora new names.

    Attributes:
        with_bases: their sentences, paired with each base's.
        is_new: for each of their sentences, whether it is to be added.
    """

    def __init__(
        self, ours: Session, theirs: Session, bases: Sequence[Base], rename: Mapping[str, str]
    ) -> None:
        self._ours, self._theirs, self._rename = ours, theirs, rename
        rows = describe_sentences(theirs, theirs.state.sources, rename=rename)
        self.with_bases: dict[Base, Pairing] = {}
        # A sentence that was common is here under whatever source and meta, unless it was dropped.
        was_common = np.zeros(len(rows), bool)
        for base in bases:
            older = describe_sentences(base.session, base.state.sources, rename=rename, like=rows)
            rules = (*_SAME_SENTENCE, "source, sentence_hash")
            self.with_bases[base] = Pairing(ours, rows, older, rules)
            was_common |= self.with_bases[base].is_paired
        corpora = {rename.get(name, name) for name in theirs.state.corpora}
        sources = [source for source in ours.state.sources if source.corpus in corpora]
        our_rows = describe_sentences(ours, sources, like=rows)
        super().__init__(
            ours,
            rows.append_column("was_common", [was_common]),
            our_rows.append_column("was_common", [np.ones(len(our_rows), bool)]),
            (*_SAME_SENTENCE, "was_common, sentence_hash"),
        )
        self.is_new = ~self.is_paired

    def in_corpus(self, their_name: str) -> Mask:
        ranges = self._theirs.state.id_ranges(their_name, "sentence_id")
        return within(self._ids, ranges)

    def reserve_ids(self, log: Log) -> None:
        """Give the new sentences and their tokens ids here."""
        if len(sizes := self.rows["tokens"].to_numpy()[self.is_new]):
            first = reserve_ids(log, len(sizes), int(sizes.sum()))
            self.sentence_ids[self.is_new] = first.sentence + np.arange(len(sizes))
            self.first_tokens[self.is_new] = first.token + np.cumsum(sizes) - sizes

    def renumbered(self, table: pa.Table) -> pa.Table:
        for column in {"sentence_id", "token_id"}.intersection(table.column_names):
            table = with_column(table, column, self.twin_ids(column, table[column].to_numpy()))
        return table

    def sources(self) -> Iterator[tuple[StoredSource, StoredSource]]:
        """Each of their sources that has new text, and the record here that the text extends."""
        taken = {source.key for source in self._ours.state.sources}
        by_content = {(s.corpus, source_content(s)): s for s in self._ours.state.sources}
        new = self.rows.select(["corpus", "source"]).filter(self.is_new).to_pydict().values()
        with_new_text = set(zip(*new, strict=True))
        for source in self._theirs.state.sources:
            corpus, name = self._rename.get(source.corpus, source.corpus), source.name
            if (corpus, name) not in with_new_text:
                continue
            old = by_content.pop((corpus, source_content(source)), None)
            while old is None and (corpus, name) in taken:
                name += f" ({source.content_hash[-8:]})"
            taken.add((corpus, name))
            yield source, old or StoredSource(corpus, name, "", source.options, source.origin)

    def refuse_repeats(self) -> None:
        """A test instance that came twice would be scored twice, and a translation paired twice."""
        new = {"new": self.rows.select(["sentence_id", "corpus"]).filter(self.is_new)}
        keys = (("occurrences", "instance_id", "dataset"), ("sentences", "parallel_id", "language"))
        for view, key, scope in keys if len(new["new"]) and self._ours.state.sources else ():
            given = self._theirs.query(
                f"SELECT v.corpus AS name, new.corpus, {key} AS id, {scope} AS scope, language "
                f"FROM {view} v JOIN new USING (sentence_id) WHERE {key} IS NOT NULL",
                new,
            )
            repeats = (
                f"SELECT name, id FROM given g SEMI JOIN {view} v ON g.corpus = v.corpus "
                f"AND g.id = v.{key} AND g.scope = v.{scope} "
                "AND g.language IS NOT DISTINCT FROM v.language ORDER BY id LIMIT 1"
            )
            for row in self._ours.query(repeats, {"given": given}).to_pylist():
                raise NameClashError(
                    f"Both stores have the {key} {row['id']} in the corpus {row['name']}, with "
                    "different text or annotation, and it would count twice.",
                    row["name"],
                )

    def notes(self) -> Iterator[str]:
        """On what the two stores annotate differently."""
        tables = {"new": self.rows.filter(self.is_new), "stored": self.others}
        query = "SELECT count(*) FROM new SEMI JOIN stored USING (corpus, text_hash)"
        if repeated := self._ours.query(query, tables)[0][0].as_py():
            yield (
                f"{repeated:,} of the new sentences read like one that was here, but are annotated "
                "differently or occur more often. Both are kept."
            )
        if all(session.state.table_files("syntax") for session in (self._theirs, self._ours)):
            parse = "hash({})".format(", ".join(f'"{name}"' for name in SYNTAX.names[1:]))
            given = self._theirs.query(f"SELECT token_id, {parse} AS parse FROM syntax")
            query = f"SELECT count_if(parse <> {parse}) FROM given JOIN syntax USING (token_id)"
            if count := self._ours.query(query, {"given": self.renumbered(given)})[0][0].as_py():
                yield (
                    f"{count:,} shared words are parsed differently in {self._theirs.root}, and "
                    f"keep the syntax that they have here. To have both, use {option('rename')}."
                )
