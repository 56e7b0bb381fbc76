"""The rows that exist in every chosen language, paired by corpus and `parallel_id`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sensebase.analysis.cca.measures import Measure, Sides
from sensebase.analysis.uses import embed_calls, has_vectors, sentences_sql
from sensebase.errors import InputError, QueryError
from sensebase.messages import abridged, call, option, warn
from sensebase.schema.arrays import Ids
from sensebase.schema.quoting import literal_list
from sensebase.schema.tags import language_code
from sensebase.store.files.vectors import Vectors
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# Languages or pairs of them, as a user gives them.
Names = str | Sequence[str | tuple[str, str]]


@dataclass(frozen=True)
class Translations:
    """For each language, its sentence ids: place i in one translates place i in all the others.

    Every pair of languages is scored on these same rows, since scores depend on their number.
    """

    ids: Mapping[str, Ids]
    notes: Sequence[str]

    def __len__(self) -> int:
        return min(map(len, self.ids.values()))

    def sides(self, measure: Measure, vectors: Vectors) -> Sides[str]:
        return Sides(measure, list(self.ids), lambda language: vectors.take(self.ids[language]))

    def samples(self, bootstrap: int) -> list["Translations"]:
        """These rows, and then so many resamples. Translations stay paired, sharing a seed."""

        def drawn(ids: Ids, seed: int) -> Ids:
            return ids[np.random.default_rng(seed).integers(len(ids), size=len(ids))]

        resamples = ({c: drawn(self.ids[c], seed) for c in self.ids} for seed in range(bootstrap))
        return [self, *(replace(self, ids=ids) for ids in resamples)]


def translations(
    session: Session, selection: Selection, languages: Names | None, spaces: Sequence[Space]
) -> Translations:
    """The rows with a vector in every space. Without `languages`, all that have any are chosen."""
    text = session.query(
        "SELECT corpus, parallel_id, language, sentence_id"
        f" FROM ({sentences_sql(session.state, selection)})"
        " WHERE parallel_id IS NOT NULL AND language IS NOT NULL"
    )
    is_usable = has_vectors(session, text["sentence_id"].to_numpy(), spaces)
    usable = Counter(text["language"].filter(is_usable).to_pylist())
    chosen = choose_languages(languages, text["language"].unique().to_pylist(), "parallel text")
    if lacking := [language for language in chosen if language not in usable]:
        embed = embed_calls(spaces, selection.corpus, f"language IN {literal_list(lacking)}")
        problem = (
            f"There are no vectors for {', '.join(lacking)} at some of the compared layers. Choose "
            f"other {option('layers')}, or add them: {embed}"
        )
        if languages is not None or len(usable) < 2:
            raise QueryError(problem)
        warn(f"Some languages are left out. {problem}")
        chosen = sorted(usable)
    tables = {"text": text.append_column("is_usable", [is_usable])}
    in_chosen = f"FROM text WHERE language IN {literal_list(chosen)}"
    repeats = f"SELECT corpus, parallel_id, language, count(*) AS n {in_chosen} GROUP BY ALL"
    for row in session.query(f"{repeats} HAVING n > 1 ORDER BY ALL LIMIT 1", tables).to_pylist():
        raise QueryError(
            f"{row['n']} sentences of {row['corpus']} in {row['language']} have the parallel_id "
            f"{row['parallel_id']!r}, so its translation is ambiguous. Keep one with "
            f"{option('where')}, or store each set of translations as a corpus of its own."
        )
    every = session.query(
        "SELECT corpus, list(sentence_id ORDER BY language) AS ids,"
        f" count_if(is_usable) = {len(chosen)} AS is_whole {in_chosen}"
        " GROUP BY corpus, parallel_id ORDER BY min(sentence_id)",
        tables,
    )
    whole, notes = every.filter(every["is_whole"]), []
    if not len(whole):
        raise QueryError(
            f"No row{' with vectors' if spaces else ''} is in all of {', '.join(chosen)}. Rows "
            f"pair by parallel_id within a corpus: name one with {option('corpus')}, or fewer "
            f"{option('languages')}."
        )
    if dropped := len(every) - len(whole):
        short = sorted((usable[code], code) for code in chosen if usable[code] < len(every))
        counts = abridged([f"{len(every) - count:,} in {code}" for count, code in short], 5)
        notes.append(
            f"{dropped:,} of {len(every):,} rows are dropped, for lack of a translation or a "
            f"vector: {counts}."
        )
    if len(corpora := Counter(whole["corpus"].to_pylist())) > 1:
        parts = ", ".join(f"{count:,} from {corpus}" for corpus, count in corpora.items())
        notes.append(f"Corpora pooled: {parts}. {option('corpus')} keeps one.")
    matrix = whole["ids"].combine_chunks().flatten().to_numpy().reshape(len(whole), -1)
    return Translations({code: matrix[:, sorted(chosen).index(code)] for code in chosen}, notes)


def listed(given: Names) -> list[str]:
    """The languages, or pairs of them, in "en,de", ["en", "de"] or [("en", "de")]."""
    items = [given] if isinstance(given, str) else given
    text = ",".join(item if isinstance(item, str) else "-".join(item) for item in items)
    if not (names := [item.strip() for item in text.split(",") if item.strip()]):
        raise InputError(f"{given!r} names no language. Give codes such as en and de.")
    return names


def as_stored(tag: str) -> str:
    """A language as the store spells it, so that `deu` finds `de`."""
    return language_code(tag) or tag


def choose_languages(asked: Names | None, stored: Sequence[str], kind: str) -> list[str]:
    """The languages asked for, or else all those stored. `kind` names the text looked for."""
    chosen = sorted(stored) if asked is None else [*dict.fromkeys(map(as_stored, listed(asked)))]
    if absent := [language for language in chosen if language not in stored]:
        raise QueryError(
            f"The selection has no {kind} in {', '.join(map(repr, absent))}. "
            f"It has: {', '.join(sorted(stored)) or 'none'}."
        )
    if len(chosen) < 2:
        raise QueryError(
            f"This needs {kind} in two languages or more, and has {', '.join(chosen) or 'none'}. "
            "Select more, or add some: "
            f"{call('ingest', data='FILES', corpus='NAME', parallel=True)}"
        )
    return chosen
