"""The vocabulary that languages share, in sub-words, words or characters."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa

from sensebase.analysis.languages.translations import Translations, choose_languages, translations
from sensebase.analysis.uses import sentences_sql
from sensebase.progress import show_progress
from sensebase.schema.arrays import Floats
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# From texts to the units of each.
Splitter = Callable[[Sequence[str]], Iterable[Iterable[Hashable]]]
SPLITTERS: dict[str, Splitter] = {"word": lambda texts: map(str.split, texts), "char": list}

_BATCH = 2000


class Vocabulary:
    """Which types each sentence has. Both sentences of a pair count."""

    def __init__(self, session: Session, texts: Translations, split: Splitter) -> None:
        from sklearn.preprocessing import MultiLabelBinarizer

        self._ids = np.sort(np.concatenate(list(texts.ids.values())))
        table = session.query(
            "SELECT text, coalesce(text_pair, '') FROM sentences"
            " SEMI JOIN chosen USING (sentence_id) ORDER BY sentence_id",
            {"chosen": pa.table({"sentence_id": self._ids})},
        )

        def units() -> Iterator[Iterable[Hashable]]:
            for batch in table.to_batches(_BATCH):
                sides = (
                    [unicodedata.normalize("NFC", t) for t in c.to_pylist()] for c in batch.columns
                )
                yield from map(chain, *map(split, sides))
                advance(len(batch))

        with show_progress("Splitting text", len(table), "sentences") as advance:
            self._types = MultiLabelBinarizer(sparse_output=True).fit_transform(units())

    def shared(self, texts: Translations) -> Floats:
        """(languages, languages): how many types both have in these of the sentences."""
        rows = (self._types[self._ids.searchsorted(ids)] for ids in texts.ids.values())
        present = np.vstack([np.asarray(types.sum(axis=0)) > 0 for types in rows]).astype(float)
        counts: Floats = present @ present.T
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
