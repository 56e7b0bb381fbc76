"""The period, genre or corpus of each use: a key of meta, a column or an expression."""

import re
from collections.abc import Iterable

from sensebase.errors import QueryError
from sensebase.messages import option
from sensebase.schema.quoting import condition, literal
from sensebase.store.sql.session import Session

_SENTENCE_COLUMNS = ("corpus", "source", "dataset", "document", "language")
_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,15})?")


def group_sql(session: Session, by: str, bin: int | None, option_name: str = "by") -> str:
    """SQL over `occurrences` for the name of a use's group, or null. A bin has its first number."""
    name = f"nullif({_expression(session, by, option_name)}, '')"
    if bin is None:
        return name
    return f"(floor({number_sql(name)} / {bin}) * {bin})::BIGINT::VARCHAR"


def number_sql(text: str) -> str:
    """The number that a text is, or else the year that it holds, as in 02/03/1845. Or null."""
    whole = rf"regexp_extract({text}, '^\s*({_NUMBER.pattern})\s*$', 1)"
    year = rf"regexp_extract({text}, '(?:^|\D)(\d{{4}})(?:\D|$)', 1)"
    return f"coalesce(try_cast({whole} AS DOUBLE), try_cast({year} AS DOUBLE))"


def meta_keys(session: Session) -> list[str]:
    listing = "SELECT DISTINCT unnest(map_keys(meta)) FROM sentences ORDER BY 1"
    keys: list[str] = session.keep("meta_keys", None, lambda: session.query(listing)[0].to_pylist())
    return keys


def _expression(session: Session, by: str, option_name: str) -> str:
    """The user's own key wins over a column of that name, except for `corpus`."""
    if by == "corpus":
        return by
    keys = meta_keys(session)
    if by in keys:
        return f"meta[{literal(by)}]"
    if by in _SENTENCE_COLUMNS:
        return by
    if len(in_any_case := [key for key in keys if key.casefold() == by.casefold()]) == 1:
        return f"meta[{literal(in_any_case[0])}]"
    choices = ", ".join(dict.fromkeys([*keys, *_SENTENCE_COLUMNS]))
    advice = f"For {option(option_name)}, choose from: {choices}."
    try:
        expression = condition(by)
        # In a condition, so that an aggregate is refused here, where it can be explained.
        session.query(f"SELECT 1 FROM occurrences WHERE {expression} IS NULL LIMIT 0")
    except QueryError as error:
        if re.fullmatch(r"[\w .-]*", by):
            raise QueryError(f"No sentence has the key {by!r}. {advice}") from None
        cause = str(error).splitlines()[0].rpartition('". ')[2]
        raise QueryError(
            f"{by!r} is neither a key nor a SQL expression such as \"meta['year']::INT >= 1900\" "
            f"({cause}). {advice}"
        ) from None
    # Arithmetic gives 1840.0.
    return rf"regexp_replace({expression}::VARCHAR, '^(-?\d+)\.0$', '\1')"


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by their value, and other names with 900 before 1900."""
    listed = list(names)
    return sorted(listed, key=float) if are_numbers(listed) else sorted(listed, key=_natural)


def are_numbers(names: Iterable[str]) -> bool:
    return all(map(_NUMBER.fullmatch, names))


def _natural(name: str) -> tuple[list[str | int], str]:
    parts = re.split("([0-9]{1,18})", name)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
