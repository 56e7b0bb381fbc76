"""The lemmas that a word form may belong to."""

from __future__ import annotations

from collections.abc import Callable

from sensebase.schema.quoting import literal, literal_list
from sensebase.store.session import Session

Lemmatiser = Callable[[str, str | None], str]


def candidate_lemmas(session: Session, form: str, corpus: str, guess: Lemmatiser) -> list[str]:
    """Every reading of a form, spelt as by `lemma_key`: *leaves* may be *leaf* or *leave*.

    They come from the form itself, the corpus's own pairs of form and lemma, the inventories'
    irregular forms, and the lemmatiser.
    """
    form = " ".join(form.split())
    languages = {lang for source in session.state.corpora[corpus] for lang in source.languages}
    guesses = [form, *(guess(form, language) for language in sorted(languages) or [None])]
    key = f"lemma_key({literal(form)})"
    # Two kinds of pair say nothing about the form alone: a name under a placeholder lemma
    # ("Banks" as person), and one word of a split phrase ("took" as take_place).
    lemmas = session.query(f"""
        SELECT lemma_key(unnest({literal_list(guesses)}))
        UNION SELECT lemma_key(lemma) FROM forms WHERE lemma_key(form) = {key}
        UNION SELECT lemma_key(lemma) FROM tokens
        WHERE corpus = {literal(corpus)} AND lemma_key(form) = {key}
            AND pos IS DISTINCT FROM 'PROPN'
            AND len(string_split_regex(lemma, '[ _-]')) <= len(string_split_regex(form, '[ _-]'))
        ORDER BY 1
    """)
    return [lemma for lemma in lemmas[0].to_pylist() if lemma]
