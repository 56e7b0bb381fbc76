"""The uses of each word, where a word is a lemma and POS: selected, grouped and loaded."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.splits import Surface
from sensebase.analysis.rows import Rows, embedded_tokens
from sensebase.schema.errors import InputError, QueryError
from sensebase.schema.passages import Ids, Matrix
from sensebase.schema.quoting import literal
from sensebase.store.entries import Space
from sensebase.store.selection import Selection
from sensebase.store.session import Session
from sensebase.store.vectors import Vectors

LEMMA = "lemma_key(coalesce(lemma, form))"
COLUMNS = (
    f"token_id, {LEMMA} AS lemma, sense_pos(pos) AS pos, form, sense,"
    r" NOT regexp_matches(if(segment = 0, text, text_pair)[:char_start], '[\pL\pN]') AS initial"
)

_KWIC_WIDTH = 60
# Each batch is a pass over the vector files, and this many values are 400 MB.
_BATCH_VALUES = 100_000_000


@dataclass(frozen=True)
class Scope:
    """Which uses: a selection, its `tokens` ("targets", "all" or None), and a lemma or POS."""

    selection: Selection
    tokens: str | None = None
    lemma: str | None = None
    pos: str | None = None


@dataclass(frozen=True, eq=False)
class Word:
    """`rows` are its places in the table of uses."""

    lemma: str
    pos: str | None
    rows: Ids


def select_uses(
    session: Session, scope: Scope, spaces: Sequence[Space], columns: str = COLUMNS
) -> tuple[pa.Table, list[str]]:
    """The uses in scope that have vectors, and notes. By default targets, if there are any."""
    if scope.tokens not in (None, "targets", "all"):
        raise InputError(f"--tokens is targets or all, not {scope.tokens!r}.")
    conditions = [] if scope.lemma is None else [f"{LEMMA} = {_key(scope.lemma)}"]
    if scope.pos is not None:
        conditions.append(f"(pos IS NULL OR sense_pos(pos) = sense_pos({_tag(scope.pos)}))")
    counts = session.query(
        "SELECT count(*), count(*) FILTER (is_target)"
        f" FROM ({scope.selection.sql(session.state)}) WHERE {' AND '.join(conditions) or 'true'}"
    )
    total, targets = (column[0].as_py() for column in counts.columns)
    if not total:
        raise QueryError(_nothing_selected(session, scope))
    if scope.tokens == "targets" and not targets:
        raise QueryError(f"None of the {total:,} selected tokens is a target. Give --tokens all.")
    notes = []
    if targets and scope.tokens != "all":
        conditions.append("is_target")
        if scope.lemma is not None and scope.tokens is None and targets < total:
            notes.append(
                f"Uses left out as not targets: {total - targets:,}. --tokens all takes them too."
            )
    rows = Rows(scope.selection, columns, " AND ".join(conditions) or "true")
    uses = embedded_tokens(session, rows, spaces)
    if not len(uses):
        raise QueryError(
            f"No selected token has a vector from {' and '.join(map(str, spaces))}. "
            "Add them with sensebase embed."
        )
    return uses, notes


def _key(word: str) -> str:
    return f"lemma_key({literal(' '.join(word.split()))})"


def _tag(pos: str) -> str:
    return literal(pos.upper())


def _nothing_selected(session: Session, scope: Scope) -> str:
    if scope.lemma is None:
        return "No token is selected. Check --corpus, --pos and --where."
    lemmas = session.query(
        f"SELECT {LEMMA} AS key FROM tokens WHERE {_key(scope.lemma)} IN ({LEMMA}, lemma_key(form))"
        f" GROUP BY key ORDER BY key = {_key(scope.lemma)} DESC, count(*) DESC, key LIMIT 1"
    )[0].to_pylist()
    if not lemmas:
        return f"The store has no use of {scope.lemma!r}. Check its spelling."
    if lemmas[0] == session.query(f"SELECT {_key(scope.lemma)}")[0][0].as_py():
        return f"No use of {scope.lemma!r} is selected. Check --corpus, --pos and --where."
    return f"No token has the lemma {scope.lemma!r}. It is a form of {lemmas[0]!r}: give that."


def group_words(uses: pa.Table) -> list[Word]:
    """In order of lemma and POS. A missing POS matches any, so it makes its lemma one word."""
    numbered = uses.select(["lemma", "pos"]).append_column("row", pa.array(np.arange(len(uses))))
    groups = numbered.group_by(["lemma", "pos"], use_threads=False).aggregate([("row", "list")])
    keys = list(zip(groups["lemma"].to_pylist(), groups["pos"].to_pylist(), strict=True))
    untagged = {lemma for lemma, pos in keys if pos is None}
    parts: dict[tuple[str, str], list[Ids]] = {}
    for (lemma, pos), rows in zip(keys, groups["row_list"].to_numpy(), strict=True):
        parts.setdefault((lemma, "" if lemma in untagged else pos), []).append(rows)
    return [
        Word(lemma, pos or None, np.sort(np.concatenate(rows)))
        for (lemma, pos), rows in sorted(parts.items())
    ]


def with_vectors(
    vectors: Vectors, ids: Ids, words: Sequence[Word]
) -> Iterator[tuple[Word, Matrix]]:
    """Each word with its float32 (uses, dimension), loaded in batches to bound memory."""
    ends = np.cumsum([len(word.rows) for word in words])
    batches = ends * vectors.dimension // _BATCH_VALUES
    for number in np.unique(batches):
        batch = [words[place] for place in np.flatnonzero(batches == number).tolist()]
        matrix, start = vectors.take(ids[np.concatenate([word.rows for word in batch])]), 0
        for word in batch:
            yield word, matrix[start : start + len(word.rows)].copy()
            start += len(word.rows)
        del matrix


def codes(column: pa.ChunkedArray) -> Ids:
    """A number for each distinct value, and -1 for null."""
    indices = column.combine_chunks().dictionary_encode().indices
    numbers: Ids = indices.fill_null(-1).to_numpy().astype(np.int64)
    return numbers


def surface_of(uses: pa.Table) -> Surface:
    return Surface(codes(uses["form"]), uses["initial"].to_numpy())


def generator(seed: int, lemma: str) -> np.random.Generator:
    """A lemma's own random numbers, so that its result never depends on what else is selected."""
    return np.random.default_rng([seed, *hashlib.sha256(lemma.encode()).digest()[:8]])


def with_text(session: Session, rows: pa.Table) -> pa.Table:
    """The rows in their order, with `text`, the sentence, and `kwic`, the use marked in it."""
    place = pa.array(np.arange(len(rows)))
    texts = session.query(
        f"SELECT if(segment = 0, text, text_pair) AS text, kwic(token_id, {_KWIC_WIDTH}) AS kwic"
        " FROM shown JOIN occurrences USING (token_id) ORDER BY place",
        {"shown": pa.table({"token_id": rows["token_id"], "place": place})},
    )
    return rows.append_column("text", texts["text"]).append_column("kwic", texts["kwic"])


def check_count(option: str, value: int | None, least: int) -> None:
    if value is not None and (not isinstance(value, Integral) or value < least):
        raise InputError(f"{option} must be a whole number of {least} or more, not {value!r}.")
