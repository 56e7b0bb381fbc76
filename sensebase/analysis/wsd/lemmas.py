"""The one place that decides which lemmas a word may have, for fresh text and for stored."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from sensebase.analysis.wsd.lexicon import Lexicon, Word
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.tags import universal_pos
from sensebase.store.sql.session import Session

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


def typed_word(
    session: Session,
    form: str,
    *,
    lemma: str | None,
    pos: str | None,
    language: str | None,
    corpus: str | None,
) -> Word:
    """A word of fresh text. A lemma that the user gives is its only one."""
    tag = literal((universal_pos(pos) or pos.upper()) if pos else None)
    (given,) = session.query(
        f"SELECT lemma_key({literal(lemma)}) AS lemma, sense_pos({tag}) AS pos"
    ).to_pylist()
    if given["lemma"]:
        return Word((given["lemma"],), given["pos"])
    form = " ".join(form.split())
    languages = [language] if language else _languages_of(session, corpus)
    readings = candidate_lemmas(session, [form], corpus=corpus, languages=languages)
    return Word(tuple(readings[form]), given["pos"])


def stored_words(
    session: Session,
    tokens: pa.Table,
    read_lexicon: Callable[[Sequence[Word]], Lexicon],
    *,
    corpus: str | None,
    train: str | None,
) -> tuple[list[Word], Lexicon]:
    """For stored `tokens` of `corpus`, with `form`, `lemma` and `pos`: their words and senses.

    A lemma without a POS is only a guess. If it has no senses, the form's others are tried.
    """
    forms, lemmas, tags = (tokens[name].to_pylist() for name in ("form", "lemma", "pos"))
    words = [Word((lemma,), pos) for lemma, pos in zip(lemmas, tags, strict=True)]
    lexicon = read_lexicon(words)
    lost = {word for word in set(words) if word.pos is None and not lexicon.senses(word)}
    if not lost:
        return words, lexicon
    rows = [row for row, word in enumerate(words) if word in lost]
    readings = candidate_lemmas(
        session,
        [forms[row] for row in rows],
        corpus=train,
        languages=_languages_of(session, corpus),
    )
    for row in rows:
        words[row] = Word(tuple(readings[forms[row]]), None)
    return words, read_lexicon(words)


def _languages_of(session: Session, corpus: str | None) -> list[str]:
    """Those of a corpus, or of the whole store."""
    corpora = session.state.corpora
    sources = [s for name in ([corpus] if corpus else corpora) for s in corpora[name]]
    return sorted({language for source in sources for language in source.languages})


def candidate_lemmas(
    session: Session,
    forms: Sequence[str],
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
        for spelling in dict.fromkeys(_spellings(form.split(), languages))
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
    words: Sequence[str], languages: Sequence[str]
) -> Iterator[tuple[str, str, str, str]]:
    """The words before one, that word, those after it, and any POS that this spelling needs."""
    from sensebase.schema.lemmas import guess_lemma  # Its dictionaries are slow to import.

    whole = " ".join(words)
    spoken: Sequence[str | None] = languages or [None]
    for spelling in (whole, *(guess_lemma(whole, language) for language in spoken)):
        yield "", spelling, "", ""
        yield "", spelling.replace("-", " "), "", ""
        yield "", spelling.replace(" ", "-").replace("_", "-"), "", ""
    for place, word in enumerate(words):
        before = "".join(f"{other} " for other in words[:place])
        after = "".join(f" {other}" for other in words[place + 1 :])
        for spelling in (word, *(guess_lemma(word, language) for language in spoken)):
            yield before, spelling, after, ""
        if "en" in languages or not languages:
            for ending, replaced, pos in _ENDINGS:
                stem = word.lower().removesuffix(ending)
                regular = len(stem) < len(word) and not word.lower().endswith("ss")
                if regular and len(stem + replaced) >= _SHORTEST_STEM:
                    yield before, stem + replaced, after, pos
