"""The one place that decides which lemmas a word may have, for fresh text and for stored."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, product
from typing import Self

import pyarrow as pa

from sensebase.analysis.wsd.lexicon import Lexicon, Word
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.spelling import spelling_key, unstressed
from sensebase.schema.tags import universal_pos
from sensebase.store.sql.session import Session

# English endings, what they replace, and the POS that takes them. The lemmatiser gives a single
# reading, which for "meeting" is not *meet*, and none for a word that it has never seen.
_ENDINGS = (
    *((e, r, pos) for e, r in (("s", ""), ("es", ""), ("ies", "y")) for pos in ("NOUN", "VERB")),
    *((e, r, "VERB") for e in ("ed", "ing") for r in ("", "e")),
)
_SHORTEST_STEM = 3
# Other languages' endings are learnt from a sample of the lemmatiser's forms. A change of ending
# counts if so many of them show it, and such a share of the inflected forms with that ending.
_SAMPLED_FORMS, _LEAST_FORMS, _LEAST_SHARE = 20_000, 3, 0.15
_LONGEST_ENDING = 8
# A spelling `needs` nothing, or a sense of some POS, or one of a POS that no other reading has.
_SPELLING, _NEW_POS = ("form", "before", "word", "after", "needs"), "new"
# SemCor tags each name as a noun with one of these lemmas.
PLACEHOLDERS = ("person", "group", "location")
# The endings that each POS may take in English, beside the irregular forms that an inventory lists.
_MAY_END_IN = {"NOUN": ("s", "men"), "VERB": ("s", "ed", "ing"), "ADJ": ("er", "est")}
_MAY_END_IN["ADV"] = _MAY_END_IN["ADJ"]

# SemCor gives these a sense, though they only do the work of grammar. They are never tagged.
_GRAMMATICAL = {
    "VERB": {"be", "have_to", "have_got", "going_to"},
    "ADV": {"not", "n't"},
    "ADJ": {"all", "another", "any", "both", "each", "either", "every", "neither", "no", "some"},
}
# Other languages name senses by synset. These prefixes mark the synsets of *be* and *not*.
GRAMMATICAL_SYNSETS = ("be.v.", "not.r.")
# For English that has no tagged corpus to show which words are left alone.
_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any no all both each every either neither another
    i me my mine you your yours he him his she her hers it its we us our ours they them their theirs
    who whom whose which what when where why how there one
    am is are was were be been being have has had having do does did 's 're 've 'd 'll 'm n't not
    can cannot could may might must shall should will would
    about above across after against along among around as at before behind below beside between
    beyond by down during for from in inside into like near of off on onto out outside over per
    since than through till to toward towards under until up upon via with within without
    and or but nor so yet if because although though while whether unless
    """.split()  # noqa: SIM905
)
_CONTRACTED = re.compile(r"n't$|'(?:s|re|ve|d|ll|m)$")
HYPHENS = "-‐‑"
_SEPARATORS = re.compile(f"[{HYPHENS}_ ]+")


def is_grammatical(lemma: str, pos: str | None) -> bool:
    return lemma in _GRAMMATICAL.get(pos or "", ())


def is_function_word(form: str) -> bool:
    """Whether an English form, spelt as by `lemma_key`, is only such words: *didn't*, *out of*."""
    words = _CONTRACTED.sub(r"_\g<0>", form.replace("’", "'")).strip("_").split("_")
    return words[-1] == "n't" or all(word in _FUNCTION_WORDS for word in words)


def joined(key: str) -> str:
    """Equal for *small-town* and *small town*."""
    return _SEPARATORS.sub("_", key)


def lemmas_by_analogy(word: str, language: str) -> Iterator[str]:
    """*ratones* may be of *ratón*, as *balones* is of *balón*. The lemmatiser has only *ratonar*.

    A word that it knows gets only a stem that the word and its lemma both add to. Any ending would
    make *casas* a form of *caso*, and a small dictionary has no *casa* to outweigh that.
    """
    from sensebase.schema.lemmas import guess_lemma, is_known_word  # Slow to import.

    key, is_known = spelling_key(word), is_known_word(word, language)
    both = [unstressed(key), unstressed(spelling_key(guess_lemma(word, language)))]
    for cut in range(_SHORTEST_STEM, len(key)):
        for ending in _lemma_endings(language).get(key[cut:], ()):
            is_stem = all(each.startswith(unstressed(key[:cut] + ending)) for each in both)
            if not is_known or (is_stem and not both[1].startswith(both[0])):
                yield key[:cut] + ending


@cache
def _lemma_endings(language: str) -> dict[str, list[str]]:
    """For the ending of an inflected form, those that its lemma often has."""
    from sensebase.schema.lemmas import guess_lemma, sample_of_forms

    endings, changes = Counter[str](), Counter[tuple[str, str]]()
    for form in filter(str.isalpha, sample_of_forms(language, _SAMPLED_FORMS)):
        key, lemma = spelling_key(form), spelling_key(guess_lemma(form, language))
        if key != lemma:
            for cut in range(max(2, len(key) - _LONGEST_ENDING), len(key)):
                endings[key[cut:]] += 1
                # An ending may take in the last two letters of the stem, which often decide.
                if key[:cut] == lemma[:cut] and key[: cut + 3] != lemma[: cut + 3]:
                    changes[key[cut:], lemma[cut:]] += 1
    common = defaultdict(list)
    for (ending, replaced), count in changes.items():
        if count >= max(_LEAST_FORMS, _LEAST_SHARE * endings[ending]):
            common[ending].append(replaced)
    return common


class Morphology:
    """The lemmas that forms may have in some languages, given a training corpus.

    Attributes:
        is_foreign: whether the corpus is in another language, so that its own forms would mislead.
    """

    def __init__(self, session: Session, corpus: str | None, languages: Sequence[str]) -> None:
        spoken = languages_of(session, corpus)
        self.is_foreign = bool(corpus and spoken and languages and {*spoken}.isdisjoint(languages))
        self.is_english = "en" in languages or not languages
        self.language = languages[0] if len(languages) == 1 else None
        self._session, self._languages = session, languages
        self._corpus = None if self.is_foreign else corpus

    @classmethod
    def of_text(cls, session: Session, corpus: str | None, language: str | None) -> Self:
        """Fresh text that states no language is taken to be in those of the corpus."""
        return cls(session, corpus, [language] if language else languages_of(session, corpus))

    def lemmas(self, forms: Sequence[str]) -> dict[str, list[str]]:
        """Every lemma of each form, spelt as by `lemma_key`: *leaves* may be *leaf* or *leave*.

        They come from the form itself, the corpus's own pairs of form and lemma, the inventories'
        irregular forms, the lemmatiser, and the inventories' lemmas that have a fitting ending.
        Any one word of a phrase may be the inflected one.
        """
        spellings = {(form, *spelling) for form in forms for spelling in self._spellings(form)}
        if not spellings:
            return {}
        given = pa.table([*zip(*spellings, strict=True)], _SPELLING)
        # Two kinds of pair say nothing about the form alone: a name under a placeholder lemma
        # ("Banks" as person), and one word of a split phrase ("took" as take_place).
        lemmas_by_form = self._session.rows(
            f"""
            WITH pairs AS (
                SELECT DISTINCT form, lemma, pos FROM tokens WHERE corpus = {literal(self._corpus)}
                    AND lemma_key(form) IN (SELECT lemma_key(form) FROM given)
            ), readings AS (
                SELECT form, lemma_key(before || word || after) AS lemma FROM given WHERE needs = ''
                UNION SELECT g.form, lemma_key(s.lemma) FROM given g JOIN senses s
                    ON lemma_key(s.lemma) = lemma_key(before || word || after)
                WHERE needs NOT IN ('', '{_NEW_POS}') AND coalesce(sense_pos(s.pos) = needs, true)
                    AND lemma_key(g.form) NOT IN (SELECT form FROM forms WHERE form = lemma)
                UNION SELECT g.form, lemma_key(before || f.lemma || after) FROM given g JOIN forms f
                    ON lemma_key(f.form) = lemma_key(word)
                WHERE needs = '' AND lemma_key(before || word || after) = lemma_key(g.form)
                UNION SELECT g.form, lemma_key(t.lemma) FROM (SELECT DISTINCT form FROM given) g
                    JOIN pairs t ON lemma_key(t.form) = lemma_key(g.form)
                WHERE pos IS DISTINCT FROM 'PROPN' AND t.lemma NOT IN {literal_list(PLACEHOLDERS)}
                    AND len(string_split_regex(t.lemma, '[ _-]'))
                        <= len(string_split_regex(g.form, '[ _-]'))
            ), by_analogy AS (
                SELECT g.form, lemma_key(s.lemma) AS lemma FROM given g JOIN senses s
                    ON lemma_key(s.lemma) = lemma_key(before || word || after)
                WHERE needs = '{_NEW_POS}' AND NOT EXISTS (
                    FROM readings r JOIN senses rival ON lemma_key(rival.lemma) = r.lemma
                    WHERE r.form = g.form
                        AND coalesce(sense_pos(rival.pos) = sense_pos(s.pos), true)
                )
            ) SELECT form, list(lemma) FROM (FROM readings UNION FROM by_analogy)
            WHERE lemma <> '' GROUP BY form
            """,
            {"given": given},
        )
        lemmas = dict(lemmas_by_form)
        variants = _stored_spellings(self._session, chain(*lemmas.values()))
        return {
            form: sorted({variant for lemma in lemmas.get(form, ()) for variant in variants[lemma]})
            for form in forms
        }

    def _spellings(self, form: str) -> Iterator[tuple[str, str, str, str]]:
        """The words before one, that word, those after it, and what this spelling `needs`."""
        from sensebase.schema.lemmas import guess_lemma  # Its dictionaries are slow to import.

        words, whole = form.split(), " ".join(form.split())
        spoken: Sequence[str | None] = self._languages or [None]
        for spelling in (whole, *(guess_lemma(whole, language) for language in spoken)):
            yield "", spelling, "", ""
            yield "", spelling.replace("-", " "), "", ""
            yield "", spelling.replace(" ", "-").replace("_", "-"), "", ""
        for place, word in enumerate(words):
            before, after = " ".join([*words[:place], ""]), " ".join(["", *words[place + 1 :]])
            for spelling in (word, *(guess_lemma(word, language) for language in spoken)):
                yield before, spelling, after, ""
            for ending, replaced, pos in _ENDINGS if self.is_english else ():
                stem = word.lower().removesuffix(ending)
                regular = len(stem) < len(word) and not word.lower().endswith("ss")
                if regular and len(stem + replaced) >= _SHORTEST_STEM:
                    yield before, stem + replaced, after, pos
            if self.language and not self.is_english and self._session.state.names("senses"):
                for lemma in lemmas_by_analogy(word, self.language):
                    yield before, lemma, after, _NEW_POS

    def may_inflect(self, form: str, lemma: str, pos: str | None) -> bool:
        """Whether a lemma of this POS can have the form: *saw* is no form of the noun *see*."""
        if not self.is_english or pos not in _MAY_END_IN or form == lemma:
            return True
        # Without a list of irregular forms, *ran* could not be told from a misfit.
        if not self._irregular:
            return True
        words, stems = joined(form).split("_"), joined(lemma).split("_")
        if len(words) != len(stems):
            words, stems = ["".join(words)], ["".join(stems)]
        return all(
            word == stem or word.endswith(_MAY_END_IN[pos]) or (word, stem, pos) in self._irregular
            for word, stem in zip(words, stems, strict=True)
        )

    @cached_property
    def _irregular(self) -> set[tuple[str, ...]]:
        query = "SELECT form, lemma, pos FROM forms"
        return self._session.keep("irregular", None, lambda: set(self._session.rows(query)))


def typed_word(
    session: Session,
    form: str,
    lemma: str | None = None,
    pos: str | None = None,
    language: str | None = None,
    corpus: str | None = None,
) -> Word:
    """A word of fresh text. A lemma that the user gives is its only one."""
    tag = literal((universal_pos(pos) or pos.upper()) if pos else None)
    [(key, pos)] = session.rows(f"SELECT lemma_key({literal(lemma)}), sense_pos({tag})")
    if key:
        return Word(tuple(_stored_spellings(session, [key])[key]), pos)
    form = " ".join(form.split())
    return Word(tuple(Morphology.of_text(session, corpus, language).lemmas([form])[form]), pos)


def stored_words(
    session: Session,
    morphology: Morphology,
    tokens: pa.Table,
    read_lexicon: Callable[[Sequence[Word]], Lexicon],
    *,
    corpus: str,
) -> tuple[list[Word], Lexicon]:
    """For stored `tokens` of `corpus`, with `form`, `lemma` and `pos`: their words and senses.

    A lemma without a POS may be only the lemmatiser's guess. If it is what that gives, or if it has
    no senses, the form is read as in fresh text.
    """
    forms, lemmas, tags = (tokens[name].to_pylist() for name in ("form", "lemma", "pos"))
    words = [Word((lemma,), pos) for lemma, pos in zip(lemmas, tags, strict=True)]
    lexicon = read_lexicon(words)
    if all(tags):
        return words, lexicon
    from sensebase.schema.lemmas import guess_lemma

    languages = languages_of(session, corpus) or ["en"]
    given = (source.options for source in session.state.corpora[corpus])
    named = {spelling_key(str(n)) for o in given for n in o.get("lemmas") or [o.get("lemma")]}

    def is_guess(form: str, word: Word) -> bool:
        # Text that was stored before a word was corrected has the lemmatiser's own guess.
        guessers = product(languages, (True, False))
        guesses = (spelling_key(guess_lemma(form, code, corrected=c)) for code, c in guessers)
        lemma = spelling_key(word.lemmas[0])
        return not lexicon.senses(word) or (lemma not in named and lemma in guesses)

    pairs = list(zip(forms, words, strict=True))
    unsure = {pair for pair in set(pairs) if pair[1].pos is None and is_guess(*pair)}
    readings = morphology.lemmas(sorted({form for form, _ in unsure}))
    words = [Word(tuple(readings[f]), None) if (f, w) in unsure else w for f, w in pairs]
    return words, read_lexicon(words) if unsure else lexicon


def languages_of(session: Session, corpus: str | None) -> list[str]:
    """Those of a corpus, or of the whole store."""
    corpora = session.state.corpora
    sources = [s for name in ([corpus] if corpus else corpora) for s in corpora[name]]
    return sorted({language for source in sources for language in source.languages})


def _stored_spellings(session: Session, lemmas: Iterable[str]) -> dict[str, list[str]]:
    """Each lemma, and the other spellings of it that the store has: *ёлка* for *елка*."""
    spellings = {lemma: [lemma] for lemma in lemmas}
    if non_ascii := [lemma for lemma in spellings if not lemma.isascii()]:
        variants = session.rows(f"""
            SELECT DISTINCT typed, lemma_key(lemma) AS lemma
            FROM (SELECT lemma FROM tokens WHERE sense IS NOT NULL UNION SELECT lemma FROM senses)
            JOIN unnest({literal_list(non_ascii)}) AS given(typed)
                ON spelling_key(lemma) = spelling_key(typed)
            WHERE lemma_key(lemma) <> typed ORDER BY ALL
        """)
        for typed, lemma in variants:
            spellings[typed].append(lemma)
    return spellings
