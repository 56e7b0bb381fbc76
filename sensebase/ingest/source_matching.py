"""Which stored source, if any, a given one is."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from sensebase.errors import InputError
from sensebase.ingest.records import Source
from sensebase.messages import option, warn
from sensebase.store.log.entries import StoredSource


@dataclass(frozen=True)
class Match:
    """`record` is what is stored of the source so far, and `replaces` its outdated version."""

    source: Source
    record: StoredSource
    replaces: StoredSource | None = None


def match_sources(
    corpus: str, sources: Sequence[Source], stored: Sequence[StoredSource], *, replace: bool
) -> list[Match]:
    olds = _stored_versions(sources, stored)
    taken = {record.name for record in stored}
    known_content = {record.content_hash: record.name for record in stored}
    matches = []
    for number, source in enumerate(sources):
        old = olds.get(number)
        name = old.name if old else source.name
        if old is None and name in taken:
            name = source.origin or f"{name} ({source.content_hash[:8]})"
        options = json.loads(json.dumps(source.options))
        fresh = StoredSource(corpus, name, source.content_hash, options, source.origin)
        if old is None:
            if twin := known_content.get(source.content_hash):
                warn(f"{name} has the same content as {twin}: both are kept.")
            known_content[source.content_hash] = name
            matches.append(Match(source, fresh))
        elif (old.content_hash, old.options) == (fresh.content_hash, fresh.options):
            matches.append(Match(source, old))
        elif replace:
            matches.append(Match(source, fresh, replaces=old))
        else:
            raise InputError(_changed_message(old, fresh))
    return matches


def _stored_versions(
    sources: Sequence[Source], stored: Sequence[StoredSource]
) -> dict[int, StoredSource]:
    """The record of each source that has one, by the source's position. No two share one.

    A file's name depends on whether it or its folder was given, so the place that it came from
    counts first, then its content under a related name, and only then its name alone.
    """
    by_origin = {record.origin: record for record in stored if record.origin}
    by_name = {record.name: record for record in stored}
    by_content = defaultdict(list)
    for record in stored:
        by_content[record.content_hash].append(record)

    found: dict[int, StoredSource] = {}
    claimed = set()
    rules: list[Callable[[Source], Iterable[StoredSource | None]]] = [
        lambda source: [by_origin.get(source.origin or "")],
        lambda source: (
            r for r in by_content[source.content_hash] if _related(r.name, source.name)
        ),
        lambda source: [by_name.get(source.name)],
    ]
    for rule in rules:
        for number, source in enumerate(sources):
            free = (record for record in rule(source) if record and record.name not in claimed)
            if number not in found and (match := next(free, None)):
                found[number] = match
                claimed.add(match.name)
    return found


def _related(name: str, other: str) -> bool:
    """Whether one path is the end of the other."""
    shorter, longer = sorted((f"/{name}", f"/{other}"), key=len)
    return longer.endswith(shorter)


def _changed_message(old: StoredSource, new: StoredSource) -> str:
    if old.content_hash == new.content_hash:
        names = sorted(
            name
            for name in {*old.options, *new.options}
            if old.options.get(name) != new.options.get(name)
        )
        before = ", ".join(f"{name}={old.options.get(name)}" for name in names)
        difference = f"was read with other options ({before})"
    else:
        difference = "had other content"
    elsewhere = f" (from {old.origin})" if old.origin and old.origin != new.origin else ""
    return (
        f"{new.name} is already in the corpus {old.corpus}{elsewhere}, and {difference}. Give "
        f"{option('replace', True)} to store it anew, which drops its vectors and labels. To keep "
        f"both, give their folders, or another {option('corpus')}."
    )
