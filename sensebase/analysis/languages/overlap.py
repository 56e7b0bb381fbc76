"""The vocabulary that languages share, in sub-words, words or characters."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from sensebase.analysis.languages.translations import Translations, choose_languages, translations
from sensebase.analysis.uses import sentences_sql
from sensebase.schema.arrays import Floats, Ids
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# From texts to the units of each.
Splitter = Callable[[Sequence[str]], Iterable[Iterable[Hashable]]]
# For each language, a (sentences, types) matrix of which sentence has which type.
Vocabularies = Mapping[str, sparse.csr_array]

_BATCH = 2000


def split_words(texts: Sequence[str]) -> list[list[str]]:
    return [text.split() for text in texts]


def split_characters(texts: Sequence[str]) -> Sequence[str]:
    return texts


def shared_types(vocabularies: Vocabularies, rows: Mapping[str, Ids]) -> Floats:
    """(languages, languages) counts of the types that both have in these of their sentences."""
    present = [types[rows[language]].sum(axis=0) > 0 for language, types in vocabularies.items()]
    matrix = sparse.csr_array(np.array(present), dtype=float)
    counts: Floats = (matrix @ matrix.T).toarray()
    return counts


def jaccard(shared: Floats) -> Floats:
    """|A ∩ B| / |A ∪ B|, from the counts of shared types, whose diagonal has each size."""
    sizes = np.diag(shared)
    index: Floats = shared / np.maximum(sizes[:, None] + sizes - shared, 1)
    return index


def texts_to_compare(
    session: Session, selection: Selection, languages: Sequence[str] | None
) -> Translations:
    """Translations of the same rows; or all of each language's text, if none of it is parallel."""
    selected = sentences_sql(session.state, selection)
    if len(session.query(f"FROM ({selected}) WHERE parallel_id IS NOT NULL LIMIT 1")):
        return translations(session, selection, languages, [])
    table = session.query(
        f"SELECT language, list(sentence_id ORDER BY sentence_id) AS ids FROM ({selected})"
        " WHERE language IS NOT NULL GROUP BY language ORDER BY language"
    )
    ids = {row["language"]: np.array(row["ids"]) for row in table.to_pylist()}
    chosen = {code: ids[code] for code in choose_languages(languages, list(ids), "text")}
    sizes = sorted(map(len, chosen.values()))
    note = (
        f"The text is not parallel ({sizes[0]:,} to {sizes[-1]:,} sentences a language), "
        "so overlap also reflects its topics and amounts."
    )
    return Translations(chosen, (note,))


def vocabularies(
    session: Session, ids: Mapping[str, Ids], split: Splitter, advance: Callable[[int], None]
) -> Vocabularies:
    """Both sentences of a pair count. Advances once for each language."""
    numbers: dict[Hashable, int] = {}
    cells = {}
    for language, sentence_ids in ids.items():
        table = session.query(
            "SELECT place, unnest([text, text_pair]) AS text"
            " FROM sentences JOIN chosen USING (sentence_id)",
            {"chosen": pa.table({"sentence_id": sentence_ids, "place": range(len(sentence_ids))})},
        )
        places: list[int] = []
        types: list[int] = []
        for batch in table.drop_null().to_batches(_BATCH):
            texts = [unicodedata.normalize("NFC", text) for text in batch["text"].to_pylist()]
            for place, units in zip(batch["place"].to_pylist(), split(texts), strict=True):
                distinct = {numbers.setdefault(unit, len(numbers)) for unit in units}
                places += [place] * len(distinct)
                types += distinct
        cells[language] = np.array([places, types], np.int32)
        advance(1)
    return {
        code: sparse.csr_array(
            (np.ones(len(rows), bool), (rows, columns)), (len(ids[code]), len(numbers) or 1)
        )
        for code, (rows, columns) in cells.items()
    }
