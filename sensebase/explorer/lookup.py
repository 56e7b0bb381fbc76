"""What the Lookup view reads: a sentence's words, and the senses and nearest uses of one."""

import re
from contextlib import suppress

import numpy as np

from sensebase.analysis.citations import cite
from sensebase.analysis.lexicography.examples import bracketed, passages_of
from sensebase.analysis.wsd.lemmas import typed_word
from sensebase.analysis.wsd.resources import Resources
from sensebase.database import Database
from sensebase.errors import InputError, QueryError
from sensebase.explorer import questions as q
from sensebase.explorer.concordance import as_lines
from sensebase.explorer.contents import Data, suggest_lemmas
from sensebase.ingest.readers.words import split_words
from sensebase.schema.passages import Passage, Span, parse_marked
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.sql.session import Session

_EXAMPLE_LENGTH = 50


def examples(db: Database, _: q.Question) -> Data:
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


def lemmas(db: Database, asked: q.Lemmas) -> Data:
    return {"lemmas": suggest_lemmas(db._store.session(), asked.prefix)}


def words(db: Database, asked: q.Words) -> Data:
    """The offsets of the words, as an ingest would cut them, without punctuation."""
    corpora = db._store.log.read().corpora.values()
    languages = {code for sources in corpora for source in sources for code in source.languages}
    tokens = split_words(asked.text, languages.pop() if len(languages) == 1 else None)
    return {"words": [(t.char_start, t.char_end) for t in tokens if re.search(r"\w", t.form)]}


def stored_use(db: Database, asked: q.Use) -> Data:
    """A token's `text`, its `start` and `end` there, and the `lemma` and `pos` to look it up by."""
    session = db._store.session()
    use = _passage(session, asked.token)
    form = use["text"][use["start"] : use["end"]]
    readings = typed_word(session, form).lemmas
    # Without a POS, a lemma may be only the lemmatiser's choice among the form's readings.
    is_uncertain = use["pos"] is None and use["lemma"] in readings
    return use | {"lemma": None} if is_uncertain else use


def usual_method(db: Database, asked: q.Training) -> Data:
    """That of the command `lookup`. The page must know it to offer the right layers."""
    named = Resources(asked.train, labels=asked.labels, model=asked.model)
    return {"method": named.default_method(db._store.session())}


def senses(db: Database, asked: q.Senses) -> Data:
    marked = mark(asked.text, *asked.span)
    ranked = db.lookup(
        marked,
        method=asked.method,
        train=asked.train,
        labels=asked.labels,
        inventory=asked.inventory,
        lemma=asked.lemma,
        pos=asked.pos,
        model=asked.model,
        layer=asked.layer,
    )
    rows = ranked.to_pylist()
    # The other senses have a dictionary's example, or none.
    quoted = [row for row in rows if row["example_id"] is not None]
    citations = cite(db._store.session(), [row["example_id"] for row in quoted])
    for row, citation in zip(quoted, citations, strict=True):
        row["citation"] = str(citation)
    return {"marked": marked, "senses": rows, "notes": ranked.notes}


def neighbors(db: Database, asked: q.Neighbors) -> Data:
    """Near to a stored `token` if there is one, which needs no model, or else to the span."""
    marked = mark(asked.text, *asked.span) if asked.token is None else None
    where = "sense IS NOT NULL" if asked.among == "tagged" else None
    if asked.among == "others":
        where = _is_another_word(db._store.session(), asked)
    nearest = db.neighbors(
        marked,
        token_id=asked.token,
        where=where,
        k=asked.k,
        exact=asked.exact,
        corpus=asked.corpus,
        labels=asked.labels,
        model=asked.model,
        layer=asked.layer,
    )
    rows = nearest.table.select(["token_id", "score", "sense", "corpus", "model", "layer"])
    uses = as_lines(db._store.session(), rows.to_pylist(), asked.labels)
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


def _is_another_word(session: Session, asked: q.Neighbors) -> str:
    """The condition for tokens that are not this word, in any of its forms."""
    form, lemma = asked.text[slice(*asked.span)], asked.lemma
    if asked.token is not None and lemma is None:
        lemma = _passage(session, asked.token)["lemma"]
    lemmas = {*typed_word(session, form, lemma).lemmas}
    if lemma is None:
        lemmas |= {row["lemma"] for row in suggest_lemmas(session, form) if row["is_form"]}
    listed = literal_list(sorted(lemmas))
    return f"{LEMMA} NOT IN {listed} AND lemma_key(form) <> lemma_key({literal(form)})"


def _passage(session: Session, token_id: int) -> Data:
    passages = passages_of(session, np.array([token_id]))
    if not passages:
        raise QueryError(f"The store has no token {token_id}. Is the address from another store?")
    return passages[0]
