"""From a source's sentences to rows of `sentences`, `tokens` and `syntax`, and then to files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.ingest.records import Sentence, Source
from sensebase.progress import Advance
from sensebase.schema.tables import SENTENCES, SYNTAX, TOKENS
from sensebase.store.files.parquet import with_column, write_file
from sensebase.store.log.entries import DataFile, NextIds, Partition, StoredSource

FILE_TOKENS = 200_000
_PIECES_PER_FILE = 20


class Piece(NamedTuple):
    """Consecutive sentences as tables by name, with ids that count from 0.

    `record` is that of the source up to here, less the new ids.
    """

    tables: dict[str, pa.Table]
    record: StoredSource


def read_pieces(source: Source, stored: StoredSource, limit: int | None) -> Iterator[Piece]:
    """What follows the `stored` part. The last piece has the final record, and may be empty."""
    record, units, complete = stored, stored.units, True
    sentences, size = list[Sentence](), 0
    final_checks: list[Callable[[], None]] = []
    for number, sentence in enumerate(source.read(final_checks)):
        # In parallel text, a limit counts aligned rows.
        unit = number if sentence.row is None else sentence.row
        if limit is not None and unit >= limit:
            for check in final_checks:
                check()
            units, complete = limit, False
            break
        if unit >= stored.units:
            sentences.append(sentence)
            units, size = max(units, unit + 1), size + (len(sentence.tokens) or 1)
        if size * _PIECES_PER_FILE >= FILE_TOKENS:
            piece = _as_piece(record, sentences)
            yield piece
            record, sentences, size = piece.record, [], 0
    yield _as_piece(replace(record, units=units, complete=complete), sentences)


def _as_piece(record: StoredSource, sentences: Sequence[Sentence]) -> Piece:
    count, tokens = len(sentences), list(chain.from_iterable(s.tokens for s in sentences))
    lengths = np.array([len(sentence.tokens) for sentence in sentences], int)
    sentence_of, starts = np.repeat(np.arange(count), lengths), np.cumsum(lengths) - lengths
    languages = pa.array([s.language for s in sentences], pa.string())
    sentence_columns = {
        "sentence_id": np.arange(count),
        "corpus": pa.repeat(record.corpus, count),
        "source": pa.repeat(record.name, count),
        "dataset": [s.dataset for s in sentences],
        "document": [s.document for s in sentences],
        "language": languages,
        "text": [s.text for s in sentences],
        "text_pair": [s.text_pair for s in sentences],
        "parallel_id": [s.parallel_id for s in sentences],
        "meta": [list(s.meta.items()) for s in sentences],
    }
    token_columns = {
        "token_id": np.arange(len(tokens)),
        "sentence_id": sentence_of,
        "corpus": pa.repeat(record.corpus, len(tokens)),
        "language": languages.take(sentence_of),
        "segment": [t.segment for t in tokens],
        "position": np.arange(len(tokens)) - starts[sentence_of],
        "char_start": [t.char_start for t in tokens],
        "char_end": [t.char_end for t in tokens],
        "form": [t.form for t in tokens],
        "lemma": [t.lemma for t in tokens],
        "pos": [t.pos for t in tokens],
        "sense": [t.senses[0] if t.senses else None for t in tokens],
        "senses": [t.senses for t in tokens],
        "is_target": [t.is_target for t in tokens],
        "instance_id": [t.instance_id for t in tokens],
    }
    tables = {
        "sentences": pa.table(sentence_columns, schema=SENTENCES),
        "tokens": pa.table(token_columns, schema=TOKENS),
    }
    if any([token.syntax for token in tokens]):  # noqa: C419  (A list is twice as quick.)
        rows = chain.from_iterable(map(_syntax_rows, sentences, starts.tolist()))
        tables["syntax"] = pa.table(list(zip(*rows, strict=True)), schema=SYNTAX)
    counted = replace(
        record,
        targets=record.targets + pc.sum(tables["tokens"]["is_target"], min_count=0).as_py(),
        tagged=record.tagged + pc.count(tables["tokens"]["sense"]).as_py(),
        languages=sorted({*record.languages, *filter(None, languages.unique().to_pylist())}),
    )
    return Piece(tables, counted)


def _syntax_rows(sentence: Sentence, first_id: int) -> Iterator[tuple[object, ...]]:
    words = {id_: t.syntax for id_, t in enumerate(sentence.tokens, first_id) if t.syntax}
    heads: dict[int | None, int] = {word.id: token_id for token_id, word in words.items()}
    for token_id, w in words.items():
        yield (
            *(token_id, w.id, w.xpos, list(w.feats.items()), w.head),
            heads[w.head] - token_id if w.head in heads else None,
            *(w.deprel, w.deps, list(w.misc.items()), list(w.extra.items())),
        )


def with_ids_shifted(table: pa.Table, shift: NextIds) -> pa.Table:
    for name, offset in (("sentence_id", shift.sentence), ("token_id", shift.token)):
        if name in table.column_names:
            table = with_column(table, name, table[name].to_numpy() + offset)
    return table


class TextWriter:
    """Gives pieces their ids, and writes them out whenever a file's worth has gathered."""

    def __init__(self, scratch: Path, corpus: str, next_ids: NextIds) -> None:
        self.next_ids, self._unwritten = next_ids, 0
        self.files: list[DataFile] = []
        self._scratch, self._corpus = scratch, corpus
        self._tables: dict[str, list[pa.Table]] = {}

    def add_source(self, pieces: Iterable[Piece], advance: Advance) -> StoredSource:
        """Returns its record, with the new ids."""
        first = self.next_ids
        for piece in pieces:
            for name, table in piece.tables.items():
                self._tables.setdefault(name, []).append(with_ids_shifted(table, self.next_ids))
            sentences, tokens = len(piece.tables["sentences"]), len(piece.tables["tokens"])
            self.next_ids = NextIds(
                self.next_ids.sentence + sentences, self.next_ids.token + tokens
            )
            self._unwritten += max(sentences, tokens)
            advance(sentences)
            if self._unwritten >= FILE_TOKENS:
                self.flush()
        return replace(
            piece.record,
            sentences=[*piece.record.sentences, [first.sentence, self.next_ids.sentence]],
            tokens=[*piece.record.tokens, [first.token, self.next_ids.token]],
        )

    def flush(self) -> None:
        for name, tables in self._tables.items():
            if len(table := pa.concat_tables(tables)):
                file = write_file(self._scratch, Partition(name, self._corpus), table)
                self.files.append(replace(file, path=str(self._scratch / file.path)))
        self._tables, self._unwritten = {}, 0
