"""The stored words or sentences nearest to a given one, and stored vectors as they are."""

from numbers import Integral
from typing import get_args

import numpy as np
import pyarrow as pa

from sensebase.analysis.transforms import chosen_transforms
from sensebase.analysis.uses import Embedded, Study, space_columns
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.arrays import Matrix
from sensebase.schema.choices import Pool
from sensebase.schema.passages import in_whole_words
from sensebase.schema.quoting import literal
from sensebase.schema.report import Report, Shapes, columns
from sensebase.store.log.entries import Space
from sensebase.store.maintenance.summary import warn_if_unfinished
from sensebase.store.sql.search import Mapper, Search, embed_queries
from sensebase.store.sql.selection import Selection, occurrences_at
from sensebase.store.sql.session import Session

_TOKEN_COLUMNS = columns(
    "token_id: int64, score: float, form lemma pos sense corpus text kwic model: string,"
    " layer: int32"
)
_SENTENCE_COLUMNS = columns(
    "sentence_id: int64, score: float, corpus language text model: string, layer: int32,"
    " pooling: string"
)
COLUMNS = Shapes("pool", {None: _TOKEN_COLUMNS, **dict.fromkeys(get_args(Pool), _SENTENCE_COLUMNS)})

_KWIC_WIDTH = 50
# Comparing so many numbers, which is half a million of BERT's vectors, takes about as long as the
# command does to start.
CHEAP_SCAN_VALUES = 400_000_000


def neighbors(
    study: Study,
    text: str | None,
    token_id: int | None,
    sentence_id: int | None,
    k: int,
    exact: bool,
) -> Report:
    """A stored token or sentence is not listed as its own neighbour."""
    session, (space,), selection, transform = study
    warn_if_unfinished(session.state, space.model)
    vectors = session.vectors(space)
    stored_id, other_id = (sentence_id, token_id) if space.pooling else (token_id, sentence_id)
    if text is not None and stored_id is None and other_id is None:
        query = embed_queries(session.embedder, space, [text])
    elif isinstance(stored_id, Integral) and text is None and other_id is None:
        query = vectors.take(np.array([stored_id]))
    else:
        raise InputError(
            f"Give either a sentence with a [marked] word, or a {option('token_id')} (a whole "
            f"number). With {option('pool')}, give a plain sentence or a {option('sentence_id')}."
        )
    mapping, notes = _mapping(session, space, selection.corpus, transform)
    search = Search(session, space, selection, mapping)
    nearest = search.nearest(
        query, k + (text is None), exact, CHEAP_SCAN_VALUES // vectors.dimension
    )
    (scores,), (ids,) = nearest.scores, nearest.ids
    others = np.flatnonzero(ids != stored_id)[:k]
    hits = pa.table({"hit": ids[others], "score": scores[others]})

    kind = "sentence" if space.pooling else "token"
    notes += [] if len(hits) else [f"No {kind} with a vector from {space} matches."]
    if not nearest.is_exact:
        notes.append(
            f"Found through the index, which may miss a few. {option('exact', True)} compares "
            "them all."
        )
    table = _described(session, space, selection.labels, hits)
    hidden = () if space.pooling else ("form", "lemma", "pos", "corpus", "text")
    return Report(table, tuple(notes), hidden=hidden)


def _described(session: Session, space: Space, labels: str | None, hits: pa.Table) -> pa.Table:
    named = f"{literal(space.model)} AS model, {literal(space.layer)} AS layer"
    if space.pooling:
        return session.query(
            f"SELECT sentence_id, score, corpus, language, text, {named},"
            f" {literal(space.pooling)} AS pooling FROM hits JOIN sentences ON sentence_id = hit"
            " ORDER BY score DESC, sentence_id",
            {"hits": hits},
        )
    table = session.query(
        f"""
        SELECT token_id, score, form, lemma, pos, sense, corpus,
               if(segment = 0, text, text_pair) AS text, _kwic_line(
                   if(segment = 0, text, text_pair), char_start, char_end, {_KWIC_WIDTH}
               ) AS kwic, {named}
        FROM hits JOIN ({Selection(labels=labels).sql(session.state)}) ON token_id = hit
        ORDER BY score DESC, token_id
        """,
        {"hits": hits, "occurrences": occurrences_at(session, hits["hit"].to_numpy())},
    )
    return in_whole_words(table, "kwic")


def _mapping(
    session: Session, space: Space, corpus: str | None, transform: str | None
) -> tuple[Mapper | None, list[str]]:
    if space.pooling and transform not in (None, "none"):
        raise InputError(
            f"Transforms are fitted on words' vectors. With {option('pool')}, leave out "
            f"{option('transform')}."
        )
    transforms, notes = chosen_transforms(Study(session, [space], Selection(corpus), transform))
    return transforms[space] if transforms[space].name else None, notes


def named_mapping(session: Session, space: Space, name: str) -> Mapper | None:
    """The transform that a search in SQL names."""
    return _mapping(session, space, None, name)[0]


def stored_vectors(session: Session, space: Space, selection: Selection) -> tuple[pa.Table, Matrix]:
    rows = Embedded(session, selection, [space]).table("*")
    for name, column in space_columns(space, len(rows)).items():
        rows = rows.append_column(name, column)
    return rows, session.vectors(space).take(rows["token_id"].to_numpy())
