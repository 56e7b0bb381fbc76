"""Choosing the few tokens of a large corpus that a question needs vectors for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.change.groups import group_sql
from sensebase.analysis.lexicography.function_words import IS_FUNCTION_WORD
from sensebase.errors import InputError, QueryError
from sensebase.messages import abridged, option, warn
from sensebase.schema.quoting import condition, literal
from sensebase.store.sql.selection import Sample, Selection
from sensebase.store.sql.session import Session
from sensebase.store.sql.vocabulary import matching_words

_LISTED = 10
# DuckDB keeps no more of a group's lowest values.
_LARGEST_SAMPLE = 999_999


@dataclass(frozen=True)
class Sampling:
    """The options of `embed` that choose words, and so many uses of each `per` group."""

    lemmas: Sequence[str]
    top: int | None
    size: int | None
    per: str | None
    bin: int | None
    seed: int

    def __post_init__(self) -> None:
        if self.lemmas and self.top is not None:
            raise InputError(f"Give the words themselves or {option('top')}, not both.")
        if self.size is None and (self.per is not None or self.seed):
            raise InputError(f"{option('per')} and {option('seed')} need {option('sample', 'N')}.")
        if self.per is None and self.bin is not None:
            raise InputError(f"{option('bin')} needs {option('per')}, the key that holds the year.")
        if self.size is not None and self.size > _LARGEST_SAMPLE:
            raise InputError(f"{option('sample')} takes up to {_LARGEST_SAMPLE:,} uses a group.")


def draw_sample(
    session: Session, selection: Selection, sampling: Sampling, like: str | None
) -> Sample | None:
    """None if the options choose nothing. With `selection.tokens`, only targets may be drawn.

    Each token has a random rank that only the seed and its id decide, and the lowest are taken.
    So a larger sample contains a smaller one, and every model gets the same.
    """
    if not sampling.lemmas and sampling.top is None and sampling.size is None:
        return None
    if like is not None:
        selection = _embedded_by(session, selection, session.state.model(like).name)
    wanted = "is_target" if selection.tokens == "targets" else "true"
    words = _chosen_words(session, selection, sampling, wanted)
    group = "''" if sampling.per is None else group_sql(session, sampling.per, sampling.bin, "per")
    rows = f"({selection.pruned_sql(session, words=words, using=group)}) WHERE {wanted}"
    if sampling.size is None:
        tokens = session.query(f"SELECT token_id, sentence_id, corpus FROM {rows} ORDER BY 1")
        notes: list[str] = []
    else:
        tokens, notes = _lowest_ranks(session, rows, group, sampling, by_word=words is not None)
    if not len(tokens):
        raise QueryError(
            f"No token is selected, so there is nothing to embed. Check {option('corpus')}, "
            f"{option('where')}, {option('like')} and {option('tokens')}."
        )
    if words is not None and sampling.top is not None:
        notes.insert(0, f"The words: {abridged(words['key'].unique().to_pylist(), _LISTED)}.")
    return Sample(tokens, repr(sampling), notes)


def _embedded_by(session: Session, selection: Selection, model: str) -> Selection:
    """The selected tokens that the model has or, if only sentences will be embedded, theirs."""
    has_words = any(space.model == model and not space.pooling for space in session.state.spaces)
    of_words = has_words and selection.tokens != "none"
    key, view = ("token_id", "embeddings") if of_words else ("sentence_id", "sentence_embeddings")
    stored = f"{key} IN (SELECT {key} FROM {view} WHERE model = {literal(model)})"
    return replace(selection, where=f"{condition(selection.where)} AND {stored}")


def _chosen_words(
    session: Session, selection: Selection, sampling: Sampling, wanted: str
) -> pa.Table | None:
    """Rows of the word counts. The commonest words come first in those for `top`."""
    if sampling.top is not None:
        commonest = session.query(
            f"SELECT key FROM counts WHERE {wanted} AND pos IS DISTINCT FROM 'PROPN'"
            f" AND NOT {IS_FUNCTION_WORD} GROUP BY key ORDER BY sum(n) DESC, key"
            f" LIMIT {sampling.top}",
            {"counts": selection.word_counts(session)},
        )[0]
        words, _ = matching_words(session, commonest.to_pylist())
        return words.take(pc.sort_indices(pc.index_in(words["key"], commonest)))
    if not sampling.lemmas:
        return None
    words, absent = matching_words(session, sampling.lemmas)
    if absent:
        problem = (
            f"No token has the lemma {abridged([*map(repr, absent)], _LISTED)}. Give a word's "
            "dictionary form. A phrase must have been marked when its text was stored."
        )
        if not len(words):
            raise QueryError(problem)
        warn(problem)
    return words


def _lowest_ranks(
    session: Session, rows: str, group: str, sampling: Sampling, *, by_word: bool
) -> tuple[pa.Table, list[str]]:
    word = "spelling_key(coalesce(lemma, form))" if by_word else "''"
    # DuckDB's own hash may change from one version to the next.
    rank = f"md5_number('{sampling.seed}:' || token_id)"
    cells = session.query(f"""
        SELECT {word} AS word, {group} AS name, count(*) AS n,
               min_by({{'token_id': token_id, 'sentence_id': sentence_id, 'corpus': corpus}},
                      {rank}, {sampling.size}) AS drawn
        FROM {rows} GROUP BY 1, 2
    """)
    grouped = cells.filter(cells["name"].is_valid())
    if len(cells) and not len(grouped):
        raise QueryError(f"No selected token has a value for {sampling.per}.")
    drawn = pa.Table.from_struct_array(pc.list_flatten(grouped["drawn"]).combine_chunks())
    total = pc.sum(grouped["n"], min_count=0).as_py()
    notes = [f"The sample has {len(drawn):,} of {total:,} uses."]
    if ungrouped := pc.sum(cells["n"], min_count=0).as_py() - total:
        notes.append(f"Uses left out for having no {sampling.per}: {ungrouped:,}.")
    short = grouped.filter(pc.less(grouped["n"], sampling.size)).sort_by(
        [("n", "ascending"), ("word", "ascending"), ("name", "ascending")]
    )
    if len(short) and (by_word or sampling.per):
        named = [
            f"{' in '.join(filter(None, [row['word'], row['name']]))} ({row['n']:,})"
            for row in short.drop_columns("drawn").to_pylist()
        ]
        notes.append(f"These have fewer than {sampling.size:,} uses: {abridged(named, 5)}.")
    return drawn.sort_by("token_id"), notes
