"""Queries to start from, written for the store at hand so that each of them runs."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import dedent

from sensebase.api.exploring.contents import Data
from sensebase.schema.quoting import literal
from sensebase.store.log.state import State


def sql_examples(state: State, lemma: str | None) -> list[Data]:
    """`lemma` is a word of the store that has vectors, spelt as by `lemma_key`."""
    found = [*_about_text(state), *_about_words(state, lemma), *_about_sentences(state)]
    return [{"title": title, "query": dedent(query).strip()} for title, query in found]


def _about_text(state: State) -> Iterator[tuple[str, str]]:
    yield (
        "Size of each corpus",
        """
        SELECT corpus, language, count(DISTINCT sentence_id) AS sentences,
               count(*) AS tokens, count(sense) AS sense_tagged
        FROM tokens GROUP BY ALL ORDER BY ALL
        """,
    )
    if any(source.tagged for sources in state.corpora.values() for source in sources):
        yield (
            "Words with most senses",
            """
            SELECT lemma, pos, count(DISTINCT sense) AS senses, count(*) AS uses
            FROM tokens WHERE sense IS NOT NULL
            GROUP BY ALL ORDER BY senses DESC, uses DESC, lemma LIMIT 50
            """,
        )


def _about_words(state: State, lemma: str | None) -> Iterator[tuple[str, str]]:
    spaces = [space for space in state.spaces if space.pooling is None]
    if lemma is None or not spaces:
        return
    default = state.default and (state.default.model, state.default.layer)
    model, layer, _ = next((space for space in spaces if space[:2] == default), spaces[0])
    in_space = f"model = {literal(model)} AND layer = {layer}"
    is_lemma = f"lemma_key(coalesce(lemma, form)) = {literal(lemma)}"
    yield (
        "A concordance",
        f"""
        SELECT token_id, sense, kwic(token_id) AS context
        FROM tokens WHERE {is_lemma}
        ORDER BY sense, token_id LIMIT 200
        """,
    )
    yield (
        "Least typical uses",
        f"""
        WITH uses AS MATERIALIZED (
            SELECT token_id, sense, vector FROM embeddings
            WHERE {in_space}
              AND {is_lemma}
        ), centre AS (SELECT centroid(list(vector)) AS mean FROM uses)
        SELECT cosine(vector, mean) AS fit, sense, kwic(token_id) AS context
        FROM uses, centre ORDER BY fit LIMIT 20
        """,
    )
    if state.models[model].source is not None:
        space = (
            "" if (model, layer) == default else f", model := {literal(model)}, layer := {layer}"
        )
        yield (
            "Other words used alike",
            f"""
            SELECT score, form, kwic(token_id) AS context
            FROM neighbors(embed('She is a [bright] student.'{space}), 20{space},
                           condition := 'lower(form) <> ''bright''')
            ORDER BY score DESC
            """,
        )


def _about_sentences(state: State) -> Iterator[tuple[str, str]]:
    if pooled := [space for space in state.spaces if space.pooling is not None]:
        model, layer, pooling = max(pooled, key=lambda space: space.layer)
        yield (
            "Sentences like the first",
            f"""
            WITH vectors AS NOT MATERIALIZED (
                SELECT sentence_id, vector FROM sentence_embeddings
                WHERE model = {literal(model)} AND layer = {layer} AND pooling = {literal(pooling)}
            ), first AS (SELECT vector AS wanted FROM vectors ORDER BY sentence_id LIMIT 1)
            SELECT cosine(vector, wanted) AS score, language, text
            FROM vectors JOIN sentences USING (sentence_id), first
            ORDER BY score DESC LIMIT 20
            """,
        )
