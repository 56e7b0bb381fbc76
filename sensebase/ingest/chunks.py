"""Finds the vectors that a request still lacks, and cuts them into chunks of one commit each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.ingest.encoding.encoder import Encoder, OnProgress, unwatched
from sensebase.schema.arrays import Ids, Mask
from sensebase.schema.passages import Encoded, Passage, Span
from sensebase.schema.quoting import literal
from sensebase.schema.tables import TOKENS
from sensebase.store.log.entries import Partition, Request, Space, merged, within
from sensebase.store.sql.selection import Sample, Selection
from sensebase.store.sql.session import Session
from sensebase.store.writes import stored_ids

# Planning looks at about this many sentences at a time, so memory does not grow with the corpus.
_BLOCK_SENTENCES = 10_000
# An interrupted run loses one chunk, and two chunks' vectors are in memory at once.
_CHUNK_SECONDS = 40
_CHUNK_BYTES = 256_000_000
_FIRST_CHUNK_CHARACTERS = 20_000


@dataclass(frozen=True)
class Chunk:
    """Sentences of one corpus that must go through the model, and what is wanted from them.

    Attributes:
        sentences: by id, with the text of their neighbours in `before` and `after`. Those
            that show the model the same text have the same `first_use`.
        tokens: by id; those that lack a vector at some layer.
        missing: for each space, a mask over `sentences` if it has a pooling, else over `tokens`.
    """

    sentences: pa.Table
    tokens: pa.Table
    missing: dict[Space, Mask]

    @property
    def corpus(self) -> str:
        return str(self.sentences["corpus"][0])

    def token_counts(self) -> Ids:
        """For each sentence."""
        ends = np.searchsorted(self.tokens["sentence_id"], self.sentences["sentence_id"], "right")
        return np.diff(np.append(0, ends))

    def characters(self) -> Ids:
        """How much text the model reads for each sentence, which sets its time; 0 for a repeat."""
        _, first = np.unique(self.sentences["first_use"], return_index=True)
        is_first = np.isin(np.arange(len(self.sentences)), first)
        return np.where(is_first, self.sentences["characters"], 0)

    def only(self, kept: Mask) -> Self:
        """The part for some of the sentences."""
        kept_tokens = np.repeat(kept, self.token_counts())
        masks = {s: mask[kept if s.pooling else kept_tokens] for s, mask in self.missing.items()}
        missing = {space: mask for space, mask in masks.items() if mask.any()}
        return type(self)(self.sentences.filter(kept), self.tokens.filter(kept_tokens), missing)

    def encode(self, encoder: Encoder, on_progress: OnProgress = unwatched) -> Encoded:
        columns = (self.tokens[name].to_pylist() for name in ("char_start", "char_end", "segment"))
        spans = map(Span, *columns)
        passages = [
            Passage(s["text"], list(islice(spans, count)), s["text_pair"], s["before"], s["after"])
            for s, count in zip(self.sentences.to_pylist(), self.token_counts(), strict=True)
        ]
        layers = sorted({space.layer for space in self.missing})
        pools = sorted({space.pooling for space in self.missing if space.pooling})
        return encoder.encode(passages, layers=layers, pools=pools, on_progress=on_progress)


def missing_chunks(
    session: Session, request: Request, context: int, sample: Sample | None
) -> Iterator[Chunk]:
    """What a request lacks, a block of sentences at a time: wanted ids, less stored and skipped."""
    state = session.state
    for corpus in state.corpora if request.corpus is None else [state.corpus(request.corpus)]:
        if sample is not None:
            drawn = sample.tokens.filter(pc.equal(sample.tokens["corpus"], corpus))
            ids = np.unique(drawn["sentence_id"].to_numpy())
        else:
            ranges = merged(state.id_ranges(corpus, "sentence_id"))
            ids = np.concatenate([np.arange(0), *(np.arange(*bounds) for bounds in ranges)])
            ids = ids if request.sentences is None else ids[within(ids, request.sentences)]
        # For their context, the sentences between the candidates are read too, and so they count.
        places = ids if context else np.arange(len(ids))
        starts = np.flatnonzero(np.diff(places // _BLOCK_SENTENCES, prepend=-1))
        for block in np.split(ids, starts)[1:]:
            sentences, tokens = _wanted_rows(session, request, corpus, block, context, sample)
            chunk = _lacking(session, request, corpus, sentences, tokens)
            if len(chunk.sentences):
                yield chunk


def _wanted_rows(
    session: Session, request: Request, corpus: str, block: Ids, context: int, sample: Sample | None
) -> tuple[pa.Table, pa.Table]:
    low, high, given = block[0], block[-1], {"block": pa.table({"sentence_id": block})}
    # The range lets DuckDB skip row groups, and the list leaves out the gaps within it.
    in_block = f"sentence_id BETWEEN {low} AND {high} AND sentence_id IN (FROM block)"
    selected = f"({Selection(corpus, request.where).sql(session.state)}) WHERE {in_block}"
    if sample is not None:
        selected = f"tokens WHERE {in_block} AND token_id IN (SELECT token_id FROM drawn)"
        given["drawn"] = sample.tokens.filter(pc.field("sentence_id").isin(block))
    elif request.where is not None and request.pools:
        in_block = f"sentence_id IN (SELECT sentence_id FROM {selected})"
    wanted = {"all": "true", "targets": "is_target", "none": "false"}[request.tokens]
    tokens = f"SELECT {', '.join(TOKENS.names)} FROM {selected} AND {wanted} ORDER BY token_id"
    sentences = f"""
        SELECT *, min(sentence_id) OVER (PARTITION BY text, text_pair, before, after) AS first_use,
            length(concat(text, text_pair, array_to_string(before || after, ' '))) + 1 AS characters
        FROM ({_sentences_query(corpus, low, high, context)}) WHERE {in_block} ORDER BY sentence_id
    """
    return session.query(sentences, given), session.query(tokens, given)


def _lacking(
    session: Session, request: Request, corpus: str, sentences: pa.Table, tokens: pa.Table
) -> Chunk:
    token_ids, sentence_ids = tokens["token_id"].to_numpy(), sentences["sentence_id"].to_numpy()

    def has(table: str, space: Sequence[Any], ids: Ids) -> Mask:
        partition, bounds = Partition(table, corpus, *space), ids[[0, -1]] if len(ids) else (0, -1)
        return np.isin(ids, stored_ids(session.root, session.state, partition, *bounds))

    needs_token, needs_sentence = np.zeros(len(tokens), bool), np.zeros(len(sentences), bool)
    missing, spaces = {}, session.state.spaces
    for pooling in (None, *request.pools):
        ids, needs = (sentence_ids, needs_sentence) if pooling else (token_ids, needs_token)
        wanted = np.ones(len(ids), bool) if pooling else ~has("skipped", [request.model], ids)
        if request.like is not None:
            like = [s for s in spaces if (s.model, s.pooling) == (request.like, pooling)]
            wanted &= np.any([has(space.table, space, ids) for space in like], axis=0)
        for space in (Space(request.model, layer, pooling) for layer in request.layers):
            missing[space] = wanted & ~has(space.table, space, ids)
            needs |= missing[space]

    tokens = tokens.filter(needs_token)
    missing = {s: mask if s.pooling else mask[needs_token] for s, mask in missing.items()}
    needs_sentence |= np.isin(sentence_ids, tokens["sentence_id"].to_numpy())
    return Chunk(sentences, tokens, missing).only(needs_sentence)


def _sentences_query(corpus: str, low: int, high: int, context: int) -> str:
    in_block = f"sentence_id BETWEEN {low} AND {high}"
    columns = "sentence_id, corpus, language, parallel_id, text, text_pair"
    rows = f"sentences WHERE corpus = {literal(corpus)}"
    if not context:
        sides = "[]::VARCHAR[] AS before, []::VARCHAR[] AS after"
        return f"SELECT {columns}, {sides} FROM {rows} AND {in_block}"
    # A document may reach far beyond the block. Only its nearest sentences there are read.
    return f"""
        WITH outside AS (
            SELECT unnest(list_concat(
                max(sentence_id, {context}) FILTER (sentence_id < {low}),
                min(sentence_id, {context}) FILTER (sentence_id > {high})
            )) AS sentence_id
            FROM {rows} AND (source, document) IN (
                SELECT (source, document) FROM {rows} AND {in_block} AND document IS NOT NULL
            )
            GROUP BY source, document, language
        )
        SELECT {columns},
            coalesce(list(text) FILTER (document IS NOT NULL)
                OVER (document ROWS BETWEEN {context} PRECEDING AND 1 PRECEDING), []) AS before,
            coalesce(list(text) FILTER (document IS NOT NULL)
                OVER (document ROWS BETWEEN 1 FOLLOWING AND {context} FOLLOWING), []) AS after
        FROM (
            FROM {rows} AND {in_block} UNION ALL FROM {rows} AND sentence_id IN (FROM outside)
        )
        WINDOW document AS (PARTITION BY source, document, language ORDER BY sentence_id)
        QUALIFY {in_block}
    """


class ChunkSizer:
    """Cuts blocks into chunks, going by the speed so far."""

    def __init__(self, dimension: int, *, fast: bool) -> None:
        self._most_vectors = _CHUNK_BYTES / (4 * dimension)
        # Fast arithmetic gets through more, and pays for a check in each chunk.
        self._characters = _FIRST_CHUNK_CHARACTERS * (4 if fast else 1)

    def observe(self, characters: int, seconds: float) -> None:
        """Give the totals of all the chunks so far."""
        self._characters = int(characters / max(seconds, 1e-3) * _CHUNK_SECONDS)

    def cut(self, block: Chunk) -> Iterator[Chunk]:
        layers = len({space.layer for space in block.missing})
        pools = len({space.pooling for space in block.missing if space.pooling})
        vectors, characters = (block.token_counts() + pools) * layers, block.characters()
        # A repeated sentence goes with its first use, so that the model reads it once.
        waiting = np.argsort(block.sentences["first_use"].to_numpy(), kind="stable")
        while len(waiting):
            fits = vectors[waiting].cumsum() <= self._most_vectors
            fits &= characters[waiting].cumsum() <= self._characters
            taken, waiting = np.split(waiting, [max(1, fits.sum())])
            yield block.only(np.isin(np.arange(len(vectors)), taken))
