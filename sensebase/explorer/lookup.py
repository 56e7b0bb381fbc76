"""What the Lookup view reads: a sentence's words, and the senses and nearest uses of one."""

import re
from contextlib import suppress
from typing import Annotated, Literal, Unpack

import numpy as np
from pydantic import Field

from sensebase.analysis.citations import cite
from sensebase.analysis.lexicography.examples import bracketed, passages_of
from sensebase.analysis.wsd.lemmas import typed_word
from sensebase.analysis.wsd.methods import Resources
from sensebase.database import Database
from sensebase.errors import InputError, QueryError
from sensebase.explorer.concordance import as_lines
from sensebase.explorer.contents import Data, suggest_lemmas
from sensebase.explorer.questions import InSpace, Name, Text, TokenId
from sensebase.ingest.readers.words import split_words
from sensebase.schema.choices import WsdMethod
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.schema.quoting import literal_list
from sensebase.schema.views import LEMMA

_EXAMPLE_LENGTH = 50


def examples(db: Database) -> Data:
    """A short stored use of each of three lemmas, unless the store has senses of *bank*.

    The page's own examples are about that word, and would find nothing elsewhere.
    """
    session = db._store.session()
    has_bank = session.query(
        "(SELECT 1 FROM tokens WHERE lemma = 'bank' AND sense IS NOT NULL LIMIT 1)"
        " UNION ALL (SELECT 1 FROM senses WHERE lemma = 'bank' LIMIT 1)"
    )
    if len(has_bank):
        return {"examples": []}
    uses = session.query(f"""
        SELECT first(token_id ORDER BY is_target DESC, abs(length(text) - {_EXAMPLE_LENGTH}),
                     token_id) AS token_id
        FROM occurrences
        WHERE {LEMMA} IN {literal_list(row["lemma"] for row in suggest_lemmas(session)[:3])}
        GROUP BY {LEMMA} ORDER BY 1
    """)
    return {"examples": as_lines(session, uses.to_pylist())}


def lemmas(db: Database, prefix: Name = "") -> Data:
    return {"lemmas": suggest_lemmas(db._store.session(), prefix)}


def words(db: Database, text: Text) -> Data:
    """The offsets of the words, as an ingest would cut them, without punctuation."""
    corpora = db._store.log.read().corpora.values()
    languages = {code for sources in corpora for source in sources for code in source.languages}
    tokens = split_words(text, languages.pop() if len(languages) == 1 else None)
    return {"words": [(t.char_start, t.char_end) for t in tokens if re.search(r"\w", t.form)]}


def stored_use(db: Database, token: TokenId) -> Data:
    """A token's `text`, its `start` and `end` there, and the `lemma` and `pos` to look it up by."""
    session = db._store.session()
    if not (passages := passages_of(session, np.array([token]))):
        raise QueryError(f"The store has no token {token}. Is the address from another store?")
    use = passages[0]
    form = use["text"][use["start"] : use["end"]]
    readings = typed_word(session, form).lemmas
    # Without a POS, a lemma may be only the lemmatiser's choice among the form's readings.
    is_uncertain = use["pos"] is None and use["lemma"] in readings
    return use | {"lemma": None} if is_uncertain else use


def usual_method(
    db: Database, train: Name | None = None, labels: Name | None = None, model: Name | None = None
) -> Data:
    """That of the command `lookup`. The page must know it to offer the right layers."""
    named = Resources(train, labels=labels, model=model)
    return {"method": named.default_method(db._store.session())}


class Ranking(InSpace):
    method: WsdMethod | None
    train: Name | None
    labels: Name | None
    inventory: Name | None
    lemma: Name | None
    pos: Name | None


def senses(db: Database, text: Text, span: tuple[int, int], **ranking: Unpack[Ranking]) -> Data:
    marked = mark(text, *span)
    ranked = db.lookup(marked, **ranking)
    rows = ranked.to_pylist()
    # The other senses have a dictionary's example, or none.
    quoted = [row for row in rows if row["example_id"] is not None]
    citations = cite(db._store.session(), [row["example_id"] for row in quoted])
    for row, citation in zip(quoted, citations, strict=True):
        row["citation"] = str(citation)
    return {"marked": marked, "senses": rows, "notes": ranked.notes}


class Search(InSpace):
    corpus: Name | None
    labels: Name | None


def neighbors(
    db: Database,
    text: Text,
    span: tuple[int, int],
    token: TokenId | None = None,
    k: Annotated[int, Field(ge=1, le=500)] = 20,
    among: Literal["all", "tagged"] = "all",
    exact: bool = False,
    **search: Unpack[Search],
) -> Data:
    """Near to a stored `token` if there is one, which needs no model, or else to the span."""
    marked = mark(text, *span) if token is None else None
    where = "sense IS NOT NULL" if among == "tagged" else None
    nearest = db.neighbors(marked, token_id=token, where=where, k=k, exact=exact, **search)
    rows = nearest.table.select(["token_id", "score", "sense", "corpus", "model", "layer"])
    uses = as_lines(db._store.session(), rows.to_pylist(), search["labels"])
    return {"marked": marked, "where": where, "uses": uses, "notes": nearest.notes}


def mark(text: str, start: int, end: int) -> str:
    """The text as `lookup` reads it. A word that it could not read back is refused."""
    if not 0 <= start < end <= len(text):
        raise InputError(f"The sentence has no word from {start} to {end}. Choose one again.")
    with suppress(InputError):
        if parse_marked(marked := bracketed(text, start, end)) == Passage(text, [Span(start, end)]):
            return marked
    raise InputError(
        f"{text[start:end]!r} cannot be looked up: it holds a square bracket, starts or ends with "
        "a space, or follows a backslash. Change the sentence, or choose another word."
    )
