"""Which stored source, if any, a given one is."""

from __future__ import annotations

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from sensebase.ingest.records import Source
from sensebase.schema.errors import InputError
from sensebase.store.entries import StoredSource

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Match:
    """`record` is what is stored of the source so far, and `replaces` its outdated version."""

    source: Source
    record: StoredSource
    replaces: StoredSource | None = None


def match_sources(
    corpus: str, sources: Sequence[Source], stored: Sequence[StoredSource], *, replace: bool
) -> list[Match]:
    by_name = {record.name: record for record in stored}
    by_origin = {record.origin: record for record in stored if record.origin}
    by_content = {(r.content_hash, PurePosixPath(r.name).name): r for r in stored}
    known_content = {record.content_hash: record.name for record in stored}
    given = {source.name for source in sources}

    matches, claimed = [], set()
    for source in sources:
        # A file's name depends on whether it or its folder was given, so look further.
        renamed = by_origin.get(source.origin or "") or _moved(source, by_content)
        old = by_name.get(source.name)
        if old is None and renamed and renamed.name not in given and renamed.name not in claimed:
            old = renamed
            claimed.add(old.name)
        options = json.loads(json.dumps(source.options))
        fresh = StoredSource(corpus, source.name, source.content_hash, options, source.origin)
        if old is None:
            if twin := known_content.get(source.content_hash):
                logger.warning("%s has the same content as %s: both are kept.", source.name, twin)
            known_content[source.content_hash] = source.name
            matches.append(Match(source, fresh))
        elif (old.content_hash, old.options) == (fresh.content_hash, fresh.options):
            matches.append(Match(source, old))
        elif replace:
            matches.append(Match(source, fresh, replaces=old))
        else:
            raise InputError(_changed_message(old, fresh))
    return matches


def _moved(source: Source, by_content: dict[tuple[str, str], StoredSource]) -> StoredSource | None:
    """The same content under a name that is the end of this one's, or ends in it."""
    record = by_content.get((source.content_hash, PurePosixPath(source.name).name))
    if record is None:
        return None
    shorter, longer = sorted((f"/{record.name}", f"/{source.name}"), key=len)
    return record if longer.endswith(shorter) else None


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
    return (
        f"{new.name} is already in the corpus {old.corpus}, and {difference}. Give --replace to "
        "store it anew, which drops its vectors and labels. To keep both, use another --corpus "
        "or file name."
    )
