"""Sentences as the tagger takes them, and how those of a stored corpus are read."""

import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import NamedTuple

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.records import Sentence, Tidied
from sensebase.schema.arrays import Ids, batched
from sensebase.schema.spelling import spelling_key
from sensebase.store.sql.session import Session

_SENTENCES_AT_ONCE = 2000
_FEATURES = (
    "array_to_string([if(e.value = '', e.key, e.key || '=' || e.value)"
    " FOR e IN map_entries({})], '|')"
)
# Empty nodes are not stored, so enhanced dependencies that refer to one are left out.
_CONLLU_CELLS = rf"""if(id IS NULL, NULL, map_concat(extra, MAP {{
    'sent_id': meta['sent_id'], 'ID': id::TEXT, 'LEMMA': lemma, 'UPOS': pos, 'XPOS': xpos,
    'FEATS': {_FEATURES.format("feats")}, 'HEAD': head::TEXT, 'DEPREL': deprel,
    'DEPS': if(bool_or(regexp_matches(deps, '\d\.\d')) OVER (PARTITION BY sentence_id), NULL, deps),
    'MISC': {_FEATURES.format("misc")}
}}))"""


class TextWord(NamedTuple):
    """A word of running text, with any lemma (as by `lemma_key`) and POS that came with it."""

    form: str
    start: int
    end: int
    lemma: str | None = None
    pos: str | None = None


@dataclass(frozen=True)
class Text:
    """A sentence to tag. Consecutive ones of the same `document` are each other's context.

    Attributes:
        number: that of the given string or sentence that it comes from.
        tidied, shift: the way back to that string, and where it starts in the tidied one.
        token_ids: those of its words, if it is stored.
        conllu: the sentence as it was read, if that was from CoNLL-U.
        syntax: each word's CoNLL-U cells by column name, if it is a stored treebank's.
    """

    text: str
    words: Sequence[TextWord]
    document: Hashable = None
    number: int = 0
    tidied: Tidied | None = None
    shift: int = 0
    token_ids: Sequence[int] = ()
    conllu: Sentence | None = None
    syntax: Sequence[Mapping[str, str | None]] = ()

    def given_span(self, places: range) -> tuple[int, int]:
        """The offsets of some of its words, in the string as it was given."""
        span = self.shift + self.words[places[0]].start, self.shift + self.words[places[-1]].end
        return self.tidied.given_span(*span) if self.tidied else span


def given_word(form: str, start: int, end: int, lemma: str | None, pos: str | None) -> TextWord:
    """A word from a file. Without a POS its lemma may be a guess, so it is only a candidate."""
    pos = None if pos == "X" else pos
    return TextWord(form, start, end, spelling_key(lemma) if lemma else None, pos)


def checked_string(given: object, number: int) -> str:
    if not isinstance(given, str):
        raise InputError(f"Text {number} is {repr(given)[:60]}. Give only strings.")
    if re.search("[\ud800-\udfff]", given):
        raise InputError(f"Text {number} is not valid Unicode: {ascii(given)[:60]}.")
    return given


def stored_texts(session: Session, sentences: Ids, *, with_syntax: bool = False) -> Iterator[Text]:
    """The sentences with these ids, which ascend. Each half of a pair counts as one."""
    numbers = count()
    for batch in batched(sentences, _SENTENCES_AT_ONCE):
        rows = session.rows(
            f"""
            SELECT sentence_id, segment, if(segment = 0, text, text_pair), source, dataset,
                   document, token_id, {_CONLLU_CELLS if with_syntax else "NULL"},
                   form, char_start, char_end, lemma, pos
            FROM occurrences {"LEFT JOIN syntax USING (token_id)" if with_syntax else ""}
            SEMI JOIN wanted USING (sentence_id) ORDER BY token_id
            """,
            {"wanted": pa.table({"sentence_id": batch})},
        )
        for (_, _, text, *place), tokens in groupby(rows, key=lambda row: row[:6]):
            ids, cells, *word_columns = zip(*(row[6:] for row in tokens), strict=True)
            words, document = list(map(given_word, *word_columns)), place[-1] and tuple(place)
            syntax = list(map(dict, cells)) if all(cells) else []
            yield Text(text, words, document, next(numbers), token_ids=ids, syntax=syntax)
