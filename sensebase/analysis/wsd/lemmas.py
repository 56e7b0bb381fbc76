"""The lemmas that a word form may belong to."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from sensebase.schema.quoting import literal, literal_list
from sensebase.store.sql.session import Session

Lemmatiser = Callable[[str, str | None], str]

# English endings, what they replace, and the POS that takes them. The lemmatiser gives a single
# reading, which for "meeting" is not *meet*, and none for a word that it has never seen.
_ENDINGS = (
    *((e, r, pos) for e, r in (("s", ""), ("es", ""), ("ies", "y")) for pos in ("NOUN", "VERB")),
    *((e, r, "VERB") for e in ("ed", "ing") for r in ("", "e")),
)
_SHORTEST_STEM = 3
_MOST_SPELT_OUT = 200
# SemCor tags each name as a noun with one of these lemmas.
_PLACEHOLDERS = ("person", "group", "location")


def languages_of(session: Session, corpus: str | None) -> list[str]:
    """Those of a corpus, or of the whole store."""
    corpora = session.state.corpora
    sources = [s for name in ([corpus] if corpus else corpora) for s in corpora[name]]
    return sorted({language for source in sources for language in source.languages})


def candidate_lemmas(
    session: Session,
    forms: Sequence[str],
    guess: Lemmatiser,
    *,
    corpus: str | None,
    languages: Sequence[str],
) -> dict[str, list[str]]:
    """Every reading of each form, spelt as by `lemma_key`: *leaves* may be *leaf* or *leave*.

    They come from the form itself, the corpus's own pairs of form and lemma, the inventories'
    irregular forms, and the lemmatiser. Any one word of a phrase may be the inflected one.
    """
    spellings = [
        (form, *spelling)
        for form in dict.fromkeys(forms)
        for spelling in dict.fromkeys(_spellings(form.split(), guess, languages))
    ]
    if not spellings:
        return {form: [] for form in forms}
    names = ("form", "before", "word", "after", "needs")
    listed, tables = "spellings", None
    if len(spellings) <= _MOST_SPELT_OUT:
        rows = ", ".join(f"({literal_list(row)[1:-1]})" for row in spellings)
        listed = f"(VALUES {rows}) AS spellings({', '.join(names)})"
    else:
        tables = {listed: pa.table(list(zip(*spellings, strict=True)), names)}
    # Two kinds of pair say nothing about the form alone: a name under a placeholder lemma
    # ("Banks" as person), and one word of a split phrase ("took" as take_place).
    found = session.query(
        f"""
        WITH given AS (FROM {listed}), pairs AS (
            SELECT DISTINCT form, lemma, pos FROM tokens WHERE corpus = {literal(corpus)}
                AND lemma_key(form) IN (SELECT lemma_key(form) FROM given)
        ), readings AS (
            SELECT form, lemma_key(before || word || after) AS lemma FROM given WHERE needs = ''
            UNION SELECT g.form, lemma_key(s.lemma) FROM given g JOIN senses s
                ON lemma_key(s.lemma) = lemma_key(before || word || after)
            WHERE needs <> '' AND coalesce(sense_pos(s.pos) = needs, true)
                AND lemma_key(g.form) NOT IN (SELECT form FROM forms WHERE form = lemma)
            UNION SELECT g.form, lemma_key(before || f.lemma || after) FROM given g JOIN forms f
                ON lemma_key(f.form) = lemma_key(word)
            WHERE needs = '' AND lemma_key(before || word || after) = lemma_key(g.form)
            UNION SELECT g.form, lemma_key(t.lemma) FROM (SELECT DISTINCT form FROM given) g
                JOIN pairs t ON lemma_key(t.form) = lemma_key(g.form)
            WHERE pos IS DISTINCT FROM 'PROPN' AND t.lemma NOT IN {literal_list(_PLACEHOLDERS)}
                AND len(string_split_regex(t.lemma, '[ _-]'))
                    <= len(string_split_regex(g.form, '[ _-]'))
        ) SELECT form, list(lemma ORDER BY lemma) FROM readings WHERE lemma <> '' GROUP BY form
        """,
        tables,
    )
    readings = dict(zip(*(column.to_pylist() for column in found.columns), strict=True))
    return {form: readings.get(form, []) for form in forms}


def _spellings(
    words: Sequence[str], guess: Lemmatiser, languages: Sequence[str]
) -> Iterator[tuple[str, str, str, str]]:
    """The words before one, that word, those after it, and any POS that this spelling needs."""
    whole = " ".join(words)
    spoken: Sequence[str | None] = languages or [None]
    for spelling in (whole, *(guess(whole, language) for language in spoken)):
        yield "", spelling, "", ""
        yield "", spelling.replace("-", " "), "", ""
        yield "", spelling.replace(" ", "-").replace("_", "-"), "", ""
    for place, word in enumerate(words):
        before = "".join(f"{other} " for other in words[:place])
        after = "".join(f" {other}" for other in words[place + 1 :])
        for spelling in (word, *(guess(word, language) for language in spoken)):
            yield before, spelling, after, ""
        if "en" in languages or not languages:
            for ending, replaced, pos in _ENDINGS:
                stem = word.lower().removesuffix(ending)
                regular = len(stem) < len(word) and not word.lower().endswith("ss")
                if regular and len(stem + replaced) >= _SHORTEST_STEM:
                    yield before, stem + replaced, after, pos
