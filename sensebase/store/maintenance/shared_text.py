"""Which of another store's sentences this one has already, and the ids that all of them get here.

Two sentences are the same if they are in the same corpus, and they and their tokens agree in every
column but the ids and the source's name. A sentence that occurs twice is matched twice.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import literal_list
from sensebase.schema.tables import TABLES
from sensebase.store.files.parquet import with_column
from sensebase.store.log.entries import PART, NextIds, StoredSource, merged, runs, size
from sensebase.store.sql.session import Session

# From the surest sign to the least, the columns by which sentences are paired: the same place in
# the same file; the same id in a store that began as the same; the same source; anywhere.
_PAIRED_BY = (
    "whole_source, number, words",
    "content, inherited_id",
    "content, source",
    "content",
)


class SharedText:
    """`rename` gives some of the other store's corpora new names.

    Attributes:
        new_sentences, new_tokens: how many this store lacks.
        first: the ids that those start at. Set it once they are reserved.
    """

    def __init__(self, ours: Session, theirs: Session, rename: Mapping[str, str]) -> None:
        self._ours, self._theirs, self._rename = ours, theirs, rename
        names = {name: rename.get(name, name) for name in theirs.state.corpora}
        self._shared = [name for name, here in names.items() if here in ours.state.corpora]
        self._rows = rows = _sentences(theirs, names, hashed=self._shared)
        own = {names[name]: names[name] for name in self._shared}
        self._own_rows = _sentences(ours, own, hashed=list(own))
        self._twin = _twins(ours, rows, self._own_rows)
        self._is_new = self._twin < 0
        self._sentence_ids = rows["sentence_id"].to_numpy()
        self._sizes = rows["tokens"].to_numpy()
        self._with_tokens = np.flatnonzero(self._sizes)
        self._starts = rows["first_token"].to_numpy()[self._with_tokens]
        self.new_sentences = int(self._is_new.sum())
        self.new_tokens = int(self._sizes[self._is_new].sum())
        self.start_at(ours.state.next_ids)

    @property
    def shared_sentences(self) -> int:
        return len(self._rows) - self.new_sentences

    def start_at(self, first: NextIds) -> None:
        new, twins = self._is_new, self._twin[~self._is_new]
        self._sentence_here = first.sentence + np.cumsum(new) - 1
        self._first_token_here = first.token + np.cumsum(self._sizes * new) - self._sizes
        self._sentence_here[~new] = self._own_rows["sentence_id"].to_numpy()[twins]
        self._first_token_here[~new] = self._own_rows["first_token"].to_numpy()[twins]

    def _rows_of(self, column: str, ids: Ids) -> Ids:
        rows: Ids
        if column == "sentence_id":
            rows = self._sentence_ids.searchsorted(ids)
        else:
            rows = self._with_tokens[self._starts.searchsorted(ids, "right") - 1]
        return rows

    def is_new(self, column: str, ids: Ids) -> NDArray[np.bool_]:
        """For the other store's token or sentence ids."""
        is_new: NDArray[np.bool_] = self._is_new[self._rows_of(column, ids)]
        return is_new

    def ids_here(self, column: str, ids: Ids) -> Ids:
        rows = self._rows_of(column, ids)
        if column == "sentence_id":
            here: Ids = self._sentence_here[rows]
        else:
            here = self._first_token_here[rows] + ids - self._rows["first_token"].to_numpy()[rows]
        return here

    def renumbered(self, table: pa.Table) -> pa.Table:
        for column in {"sentence_id", "token_id"}.intersection(table.column_names):
            table = with_column(table, column, self.ids_here(column, table[column].to_numpy()))
        return table

    def sources(self) -> Iterator[tuple[StoredSource, StoredSource]]:
        """Each of the other store's sources that has new text, and its record in this store."""
        taken = {s.key: s for own in self._ours.state.corpora.values() for s in own}
        by_content = {(s.corpus, _content(s)): s for s in taken.values()}
        for source in (s for own in self._theirs.state.corpora.values() for s in own):
            bounds = self._sentence_ids.searchsorted(np.array(source.sentences).reshape(-1, 2))
            rows = np.concatenate([np.empty(0, np.int64), *(np.arange(*pair) for pair in bounds)])
            if not len(rows := rows[self._is_new[rows]]):
                continue
            corpus, name = self._rename.get(source.corpus, source.corpus), source.name
            old = by_content.pop((corpus, _content(source)), None)
            while old is None and (corpus, name) in taken:
                name += f" ({source.content_hash[-8:]})"
            empty = StoredSource(corpus, name, PART, source.options, source.origin)
            record = self._extended(old or empty, source, rows)
            taken[record.key] = record
            yield source, record

    def _extended(self, old: StoredSource, source: StoredSource, rows: Ids) -> StoredSource:
        added, starts = self._rows.take(rows), self._first_token_here[rows]
        sentences = merged([*old.sentences, *runs(self._sentence_here[rows])])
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
        )
        if size(sentences) == size(source.sentences):
            return record
        part = PART + source.content_hash.removeprefix(PART)
        return replace(record, content_hash=part, units=size(sentences), complete=True)

    def refuse_repeats(self) -> None:
        """A test instance that came twice would be scored twice, and a translation paired twice."""
        keys = (("occurrences", "instance_id", "dataset"), ("sentences", "parallel_id", "language"))
        for corpus in self._shared:
            here = self._rename.get(corpus, corpus)
            for view, key, scope in keys:
                given = self._theirs.query(
                    f"SELECT {key} AS id, {scope} AS scope, language FROM {view} "
                    f"SEMI JOIN new USING (sentence_id) WHERE corpus IN {literal_list([corpus])} "
                    f"AND {key} IS NOT NULL AND {scope} IS NOT NULL",
                    {"new": self._rows.select(["sentence_id"]).filter(self._is_new)},
                )
                repeated = self._ours.query(
                    f"SELECT id FROM given g JOIN {view} v ON g.id = v.{key} "
                    f"AND g.scope = v.{scope} AND g.language IS NOT DISTINCT FROM v.language "
                    f"WHERE corpus IN {literal_list([here])} ORDER BY id LIMIT 1",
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
        tables = {"new": self._rows.filter(self._is_new), "own": self._own_rows}
        query = "SELECT count(*) FROM new SEMI JOIN own USING (corpus, reads)"
        count: int = self._ours.query(query, tables)[0][0].as_py()
        return count

    def other_parses(self) -> int:
        """How many words of the shared sentences have another row of `syntax` there than here."""
        both = (self._theirs, self._ours)
        if not self.shared_sentences or not all(s.state.table_files("syntax") for s in both):
            return 0
        columns = ", ".join(f'"{name}"' for name in TABLES["syntax"].names[1:])
        parses = f"SELECT token_id, hash(to_json(struct_pack({columns}))) AS parse FROM syntax"
        given = self._theirs.query(parses)
        given = given.filter(~self.is_new("token_id", given["token_id"].to_numpy()))
        count: int = self._ours.query(
            f"SELECT count(*) FROM given JOIN ({parses}) own USING (token_id) "
            "WHERE given.parse <> own.parse",
            {"given": self.renumbered(given)},
        )[0][0].as_py()
        return count


class NameClashError(InputError):
    """A name means different things in the two stores. `name` is the other store's."""

    def __init__(self, text: str, name: str = "", *, replaceable: bool = False) -> None:
        remedy = f" Keep both with {option('rename', {name: 'NEW_NAME'})}"
        remedy += f", or take the other's with {option('replace', True)}." if replaceable else "."
        super().__init__(text + remedy if name else text)
        self.name = name


def _content(source: StoredSource) -> str:
    """Equal for any two parts of one file that were read in the same way."""
    content = source.content_hash.removeprefix(PART) or source.name
    return f"{content} {json.dumps(source.options, sort_keys=True)}"


def _sentences(session: Session, names: Mapping[str, str], *, hashed: Sequence[str]) -> pa.Table:
    """A row for each sentence of some corpora, by id, under their new `names`."""

    def digest(table: str) -> str:
        ignored = ("token_id", "sentence_id", "corpus", "source")
        columns = ", ".join(f'"{name}"' for name in TABLES[table].names if name not in ignored)
        value = f"to_json(struct_pack({columns}))::TEXT"
        return f"if(corpus IN {literal_list(hashed)}, md5_number({value}), 0)"

    sources = [source for name in names for source in session.state.corpora[name]]
    described = {
        "corpus": [source.corpus for source in sources],
        "source": [source.name for source in sources],
        "corpus_here": [names[source.corpus] for source in sources],
        "whole_source": [None if s.content_hash.startswith(PART) else _content(s) for s in sources],
    }
    return session.query(
        f"""
        WITH words AS (
            SELECT sentence_id, min(token_id) AS first_token, count(*) AS tokens,
                   count_if(is_target) AS targets, count(sense) AS tagged,
                   bit_xor({digest("tokens")}) AS digest
            FROM tokens WHERE corpus IN {literal_list(names)} GROUP BY sentence_id
        )
        SELECT sentence_id, corpus_here AS corpus, source, whole_source, language,
               row_number() OVER (PARTITION BY corpus, source ORDER BY sentence_id) AS number,
               coalesce(first_token, 0) AS first_token, coalesce(tokens, 0) AS tokens,
               coalesce(targets, 0)::BIGINT AS targets, coalesce(tagged, 0) AS tagged,
               hash(text, text_pair) AS reads, hash(text, text_pair, digest) AS words,
               unhex(md5(concat({digest("sentences")}, ' ', digest))) AS content
        FROM sentences JOIN described USING (corpus, source) LEFT JOIN words USING (sentence_id)
        ORDER BY sentence_id
        """,
        {"described": pa.table(described, pa.schema(dict.fromkeys(described, pa.string())))},
    )


def _twins(session: Session, theirs: pa.Table, ours: pa.Table) -> Ids:
    """For each of their sentences, the row of ours that is the same, or -1."""
    twin, is_free = np.full(len(theirs), -1), np.ones(len(ours), bool)
    # An id that two stores share by chance must not decide among a text's repeated sentences.
    inherited = session.query(
        """
        SELECT if(bool_and(t.content = o.content) OVER (PARTITION BY t.corpus, t.source),
                  sentence_id, NULL)
        FROM theirs t LEFT JOIN ours o USING (sentence_id) ORDER BY sentence_id
        """,
        {"theirs": theirs, "ours": ours},
    )[0]
    theirs, ours = (
        table.append_column("inherited_id", ids).append_column("place", [np.arange(len(table))])
        for table, ids in ((theirs, inherited), (ours, ours["sentence_id"]))
    )
    for columns in _PAIRED_BY:
        turn = f"row_number() OVER (PARTITION BY corpus, {columns} ORDER BY place) AS turn"
        pairs = session.query(
            f"SELECT t.place AS theirs, o.place AS ours FROM (SELECT *, {turn} FROM theirs) t "
            f"JOIN (SELECT *, {turn} FROM ours) o USING (corpus, {columns}, turn)",
            {"theirs": theirs.filter(twin < 0), "ours": ours.filter(is_free)},
        )
        twin[pairs["theirs"].to_numpy()] = pairs["ours"].to_numpy()
        is_free[pairs["ours"].to_numpy()] = False
    return twin
