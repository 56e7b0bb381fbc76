"""Where and when a use was written, from its sentence's `meta`."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import pyarrow as pa

from sensebase.analysis.change.groups import meta_keys, number_sql
from sensebase.analysis.induction.words import about_tokens
from sensebase.schema.arrays import Ids
from sensebase.store.sql.session import Session

# Keys match in any case, and with a concordancer's prefix, as in doc.year or text_author. Any
# other prefix may change the meaning: birth_year is not the date of a text.
_KEY = "(?i)((doc|text|pub|publication)[ ._-]?)?({})"
_TIMES = ("year", "date", "decade", "period")


class Citation(NamedTuple):
    """`date` is as the user wrote it. `year` and `time` are what could be read from it."""

    source: str
    date: str | None
    year: float | None
    time: datetime | None

    def __str__(self) -> str:
        """As "Jane Austen, Persuasion, 1817"."""
        return ", ".join(filter(None, (self.source, self.date)))


def _meta(*names: str) -> str:
    """SQL for the value of the first of these keys that a sentence has."""
    values = (
        f"[trim(entry.value) FOR entry IN map_entries(meta) IF trim(entry.value) <> ''"
        f" AND regexp_full_match(entry.key, '{_KEY.format(name)}')][1]"
        for name in names
    )
    return f"coalesce({', '.join(values)})"


# Records that came from Python have a hash for a source, which would tell a reader nothing.
_FILE = "if(regexp_full_match(source, 'records-[0-9a-f]{16}'), corpus, source)"
_WORK = f"coalesce({_meta('title', 'citation', 'source')}, document, {_FILE})"
_CITATION = f"""
    concat_ws(', ', {_meta("author")}, {_WORK}, 'p. ' || {_meta("page")}),
    if({number_sql(_meta("date"))} IS NULL, {_meta(*_TIMES)}, {_meta("date")}),
    {number_sql(_meta(*_TIMES))}, try_cast({_meta("date")} AS TIMESTAMP)
"""


def cite(session: Session, token_ids: Ids | Sequence[int]) -> list[Citation]:
    """A citation for each token, in order. Without a title, its document or file is named."""
    rows = about_tokens(session, token_ids, _CITATION)
    return list(map(Citation, *(column.to_pylist() for column in rows.columns)))


def with_citations(session: Session, rows: pa.Table) -> pa.Table:
    """Add the column `citation` to rows that have a `token_id`."""
    citations = map(str, cite(session, rows["token_id"].to_pylist()))
    return rows.append_column("citation", pa.array(citations, pa.string()))


def by_date(citations: Sequence[Citation]) -> list[int]:
    """The places of the citations that have a year, the earliest first."""
    dated = [(c.year, c.time or datetime.max, place) for place, c in enumerate(citations)]
    return [place for *_, place in sorted(key for key in dated if key[0] is not None)]


def time_keys(session: Session) -> list[str]:
    """The store's keys of `meta` that date a text, the best for a timeline first."""
    keys = meta_keys(session)
    return [key for name in _TIMES for key in keys if re.fullmatch(_KEY.format(name), key)]
