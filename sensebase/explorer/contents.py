"""What a store offers to choose from: corpora, models, lemmas, views and queries to start from."""

import tomllib
from pathlib import Path
from typing import Any

import pyarrow as pa

from sensebase.analysis.lexicography.function_words import IS_FUNCTION_WORD
from sensebase.database import COMMANDS
from sensebase.schema.quoting import literal
from sensebase.schema.views import LEMMA
from sensebase.store.files.mirror import mirror_at
from sensebase.store.sql.selection import typed_lemma
from sensebase.store.sql.session import Session

Data = dict[str, Any]

_SUGGESTED = 10
_PARALLEL_CORPORA = """
SELECT corpus AS name, list(DISTINCT language ORDER BY language) AS languages,
       count(DISTINCT parallel_id) AS rows
FROM sentences WHERE parallel_id IS NOT NULL AND language IS NOT NULL
GROUP BY corpus HAVING count(DISTINCT language) > 1 ORDER BY corpus
"""
_VIEWS = """
SELECT table_name AS name,
       list({name: column_name, type: data_type} ORDER BY ordinal_position) AS columns
FROM information_schema.columns WHERE table_schema = 'main' GROUP BY 1 ORDER BY 1
"""


def overview(session: Session) -> Data:
    state, mirror = session.state, mirror_at(session.root)
    path = mirror.url if mirror else str(session.root)
    corpora = [
        {"name": name, "tagged": sum(source.tagged for source in sources)}
        for name, sources in state.corpora.items()
    ]
    models = []
    for name, model in state.models.items():
        pools = sorted({s.pooling for s in state.spaces if s.model == name and s.pooling})
        models.append(
            {
                "name": name,
                "embeds": model.source is not None,
                "dimension": model.dimension,
                "layers": state.stored_layers(name),
                "pools": {pool: state.stored_layers(name, pool) for pool in pools},
            }
        )
    parallel = session.keep("parallel corpora", None, lambda: session.query(_PARALLEL_CORPORA))
    return {
        "path": path,
        "name": Path(path).name,
        "version": state.version,
        "default": state.default and {"model": state.default.model, "layer": state.default.layer},
        "corpora": corpora,
        "models": models,
        "inventories": state.names("senses"),
        "label_sets": state.names("labels"),
        "parallel": parallel.to_pylist(),
    }


def suggest_lemmas(session: Session, prefix: str = "") -> list[Data]:
    """The most used lemmas that start so, or have that form. With no prefix, the richest maps."""
    typed = typed_lemma(prefix)
    # Senses that are evenly used, by a word that is frequent but whose map is still quick.
    richest = "spread * ln(least(uses, 300)) / (1 + uses / 1000) DESC, is_target DESC"
    order = "is_form DESC" if prefix.strip() else f"{richest}, is_function_word"
    rows: list[Data] = session.query(
        f"""
        SELECT lemma, uses, senses, coalesce(list_contains(forms, {typed}), false) AS is_form
        FROM counts WHERE (starts_with(lemma, {typed}) OR is_form) AND regexp_matches(lemma, '\\pL')
        ORDER BY lemma <> {typed}, {order}, uses DESC, lemma LIMIT {_SUGGESTED}
        """,
        {"counts": session.keep("lemma counts", None, lambda: _lemma_counts(session))},
    ).to_pylist()
    return rows


def _lemma_counts(session: Session) -> pa.Table:
    """Each lemma that has word vectors, with its forms and the uses that a map would draw."""
    parts = [part for part in session.state.partitions if part.table == "embeddings"]
    # One layer tells which tokens of a corpus have vectors, and the default one does if it can.
    usual = session.state.default
    parts.sort(key=lambda p: bool(usual and (p.model, p.layer) == (usual.model, usual.layer)))
    layers = [
        f"(corpus = {literal(corpus)} AND model = {literal(part.model)} AND layer = {part.layer})"
        for corpus, part in {part.corpus: part for part in parts}.items()
    ]
    return session.query(f"""
        SELECT {LEMMA} AS lemma, count(DISTINCT sense) AS senses, entropy(sense) AS spread,
               coalesce(nullif(count(*) FILTER (is_target), 0), count(*)) AS uses,
               bool_or(is_target) AS is_target, bool_and({IS_FUNCTION_WORD}) AS is_function_word,
               list(DISTINCT lemma_key(form)) FILTER (pos IS DISTINCT FROM 'PROPN') AS forms
        FROM tokens SEMI JOIN (FROM embeddings WHERE {" OR ".join(layers) or "false"})
        USING (token_id) GROUP BY 1
    """)


def sql_help(session: Session) -> Data:
    """The views, the analyses that are tables, and examples about a word of this store."""
    shown = tomllib.loads(Path(__file__).with_name("sql_help.toml").read_text("utf-8"))
    analyses = {
        table.name: (command.function.__doc__ or "").partition("\n")[0]
        for command in COMMANDS.values()
        for table in command.tables
    }
    calls = shown["calls"] | {name: f"{name}()" for name in analyses if name not in shown["calls"]}
    lemma = literal(next((row["lemma"] for row in suggest_lemmas(session)), "bank"))
    return {
        "views": session.query(_VIEWS).to_pylist(),
        "analyses": {call: analyses[name] for name, call in calls.items()},
        "examples": [
            {"title": title, "query": query.strip().replace("$lemma", lemma)}
            for title, query in shown["examples"].items()
        ],
    }
