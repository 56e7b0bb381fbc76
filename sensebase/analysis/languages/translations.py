"""The rows that exist in every chosen language, paired by corpus and `parallel_id`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.uses import has_vectors, sentences_sql
from sensebase.errors import InputError, QueryError
from sensebase.messages import abridged, call, option, warn
from sensebase.schema.arrays import Ids
from sensebase.schema.layers import format_layers
from sensebase.schema.quoting import literal_list
from sensebase.schema.tags import language_code
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

_LISTED = 5


@dataclass(frozen=True)
class Translations:
    """For each language, its sentence ids: place i in one translates place i in all the others.

    Every pair of languages is scored on these same rows, since scores depend on their number.
    """

    ids: Mapping[str, Ids]
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return min(map(len, self.ids.values()))


def translations(
    session: Session, selection: Selection, languages: Sequence[str] | None, spaces: Sequence[Space]
) -> Translations:
    """The rows with a vector in every space. Without `languages`, all that have any are chosen."""
    selected = (
        "SELECT corpus, parallel_id, language, sentence_id"
        f" FROM ({sentences_sql(session.state, selection)})"
        " WHERE parallel_id IS NOT NULL AND language IS NOT NULL"
    )
    text = session.query(selected)
    usable = text.filter(has_vectors(session, text["sentence_id"].to_numpy(), spaces))
    chosen = choose_languages(languages, _languages(text), "parallel text")
    ready = _languages(usable)
    if lacking := [language for language in chosen if language not in ready]:
        problem = _no_vectors(lacking, spaces)
        if languages is not None or len(ready) < 2:
            raise QueryError(f"{problem}. {_remedy(session, selection, text, lacking, spaces)}")
        warn(f"{problem}, so they are left out.")
        chosen = ready
    in_chosen = f"language IN {literal_list(chosen)}"
    _refuse_repeats(session, text, in_chosen)
    joined = session.query(
        f"""
        SELECT corpus, list(sentence_id ORDER BY language) AS sentence_ids
        FROM usable WHERE {in_chosen}
        GROUP BY corpus, parallel_id HAVING count(*) = {len(chosen)} ORDER BY min(sentence_id)
        """,
        {"usable": usable},
    )
    if not len(joined):
        raise QueryError(
            f"No row{' with vectors' if spaces else ''} is in all of {', '.join(chosen)}. Rows "
            f"pair by parallel_id within a corpus: name one with {option('corpus')}, or fewer "
            f"{option('languages')}."
        )
    matrix = joined["sentence_ids"].combine_chunks().flatten().to_numpy().reshape(len(joined), -1)
    columns = dict(zip(sorted(chosen), np.ascontiguousarray(matrix.T), strict=True))
    corpora = Counter(joined["corpus"].to_pylist())
    notes = _dropped(session, text, usable, chosen, kept=len(joined))
    if len(corpora) > 1:
        parts = ", ".join(f"{count:,} from {corpus}" for corpus, count in corpora.items())
        notes.append(
            f"The rows come from several corpora: {parts}. For one, give {option('corpus')}."
        )
    return Translations({language: columns[language] for language in chosen}, tuple(notes))


def listed(given: str | Sequence[str | tuple[str, str]]) -> list[str]:
    """The languages, or pairs of them, in "en,de", ["en", "de"] or [("en", "de")]."""
    items = [given] if isinstance(given, str) else given
    text = ",".join(item if isinstance(item, str) else "-".join(item) for item in items)
    if not (names := [item.strip() for item in text.split(",") if item.strip()]):
        raise InputError(f"{given!r} names no language. Give codes such as en and de.")
    return names


def as_stored(tag: str) -> str:
    """A language as the store spells it, so that `deu` finds `de`."""
    return language_code(tag) or tag


def choose_languages(asked: Sequence[str] | None, stored: Sequence[str], kind: str) -> list[str]:
    """The languages asked for, or else all those stored. `kind` names the text looked for."""
    if asked is not None:
        asked = list(dict.fromkeys(map(as_stored, listed(asked))))
    if absent := [language for language in asked or () if language not in stored]:
        raise QueryError(
            f"The selection has no {kind} in {', '.join(map(repr, absent))}. "
            f"It has: {', '.join(stored) or 'none'}."
        )
    chosen = list(stored if asked is None else asked)
    if len(chosen) < 2:
        raise QueryError(
            f"This needs {kind} in two languages or more, and has {', '.join(chosen) or 'none'}. "
            "Select more, or add some: "
            f"{call('ingest', data='FILES', corpus='NAME', parallel=True)}"
        )
    return chosen


def _no_vectors(languages: Sequence[str], spaces: Sequence[Space]) -> str:
    names = list(dict.fromkeys(space.model for space in spaces))
    models = names[0] if len(names) == 1 else f"one or more of {', '.join(names)}"
    layers = format_layers({space.layer for space in spaces})
    where = f"layer {layers}" if layers.isdigit() else f"one or more of layers {layers}"
    return f"There are no vectors for {', '.join(languages)} from {models} at {where}"


def _remedy(
    session: Session,
    selection: Selection,
    text: pa.Table,
    lacking: Sequence[str],
    spaces: Sequence[Space],
) -> str:
    """The layers that would do, and a command that embeds these languages and no others."""
    text = text.filter(pc.is_in(text["language"], pa.array(lacking)))

    def covered(needed: Sequence[Space]) -> bool:
        present = has_vectors(session, text["sentence_id"].to_numpy(), needed)
        return len(_languages(text.filter(present))) == len(lacking)

    models = {space.model: [s for s in spaces if s.model == space.model] for space in spaces}
    model = next((name for name in models if not covered(models[name])), spaces[-1].model)
    pool = spaces[0].pooling
    stored = session.state.stored_layers(model, pool)
    others = format_layers(layer for layer in stored if covered([Space(model, layer, pool)]))
    command = call(
        "embed",
        model=model,
        tokens="none",
        pool=pool,
        layers=format_layers(space.layer for space in models[model]),
        corpus=selection.corpus,
        where=f"language IN {literal_list(lacking)}",
    )
    if not others:
        return f"Add them: {command}"
    return f"Choose from {option('layers', others)}, or add them: {command}"


def _languages(sentences: pa.Table) -> list[str]:
    return sorted(sentences["language"].unique().to_pylist())


def _refuse_repeats(session: Session, text: pa.Table, in_chosen: str) -> None:
    repeats = session.query(
        f"SELECT corpus, parallel_id, language, count(*) FROM selected WHERE {in_chosen}"
        " GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1",
        {"selected": text},
    )
    if len(repeats):
        corpus, row, language, count = (column[0].as_py() for column in repeats.columns)
        raise QueryError(
            f"{count} sentences of {corpus} in {language} have the parallel_id {row!r}, so its "
            f"translation is ambiguous. Keep one with {option('where')}, or store each set of "
            "translations as a corpus of its own."
        )


def _dropped(
    session: Session, text: pa.Table, usable: pa.Table, chosen: Sequence[str], *, kept: int
) -> list[str]:
    counted = session.query(
        "SELECT count(DISTINCT (corpus, parallel_id)) FROM selected"
        f" WHERE language IN {literal_list(chosen)}",
        {"selected": text},
    )
    total = counted[0][0].as_py()
    if total == kept:
        return []
    written, present = (Counter(table["language"].to_pylist()) for table in (text, usable))
    causes = {
        "no translation": Counter({code: total - written[code] for code in chosen}),
        "no vector": Counter({code: written[code] - present[code] for code in chosen}),
    }
    parts = []
    for cause, counts in causes.items():
        if lacking := [f"{count:,} in {code}" for code, count in counts.most_common() if count]:
            parts.append(f"{cause} for {abridged(lacking, _LISTED)}")
    return [f"{total - kept:,} of {total:,} rows are dropped: {'; '.join(parts)}."]
