"""Finding what two stores last had in common, from their logs.

They have something in common if one is a copy of the other, was extracted from it or has merged
it, or if both were extracted from one commit.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.store.log import old_stores
from sensebase.store.log.entries import Change, Ranges
from sensebase.store.log.history import deleted_files, state_at
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session, Store


@dataclass(frozen=True)
class Base:
    """A state that both stores come from, under the names that the other store uses.

    Attributes:
        session: over its text. Its vectors may have been deleted, and are only counted.
        is_latest: whether nothing later is common. Two stores that merged each other at the same
            time have two such states.
        was_here: whether this store had all of it, so that what it lacks now was dropped.
        tokens: if given, only these tokens' labels were shared.
        rename: of the merge that made it common.
    """

    state: State
    session: Session
    is_latest: bool = True
    was_here: bool = True
    tokens: Ranges | None = None
    rename: Mapping[str, str] = field(default_factory=dict)


class _Version(NamedTuple):
    """A commit of one of the stores at which a common state can be read."""

    store: Store
    number: int
    was_here: bool = True
    tokens: Ranges | None = None


class _Link(NamedTuple):
    """From these versions on, both stores had the state that each of `readings` gives."""

    ours: int
    theirs: int
    readings: Sequence[_Version]
    rename: Mapping[str, str] = {}
    is_their_merge: bool = False


def common_bases(
    ours: Store, our_state: State, theirs: Store, their_state: State, rename: Mapping[str, str]
) -> list[Base]:
    """The latest common states, and the latest that came from there, which shows what was dropped.

    A state that neither store can read any more is passed over for an earlier one.
    """
    links = [
        link
        for link in _links(ours, our_state, theirs, their_state)
        if not link.rename or (link.rename == rename and not link.is_their_merge)
    ]
    bases: list[tuple[_Link, Base]] = []
    for link in sorted(links, key=lambda link: (link.ours, link.theirs), reverse=True):
        later = [other for other, _ in bases if other.theirs >= link.theirs]
        if later and (link.is_their_merge or not all(other.is_their_merge for other in later)):
            continue
        if base := next(filter(None, map(_read, link.readings)), None):
            bases.append((link, replace(base, is_latest=not later, rename=link.rename)))
    return [base for _, base in bases] or _bases_of_old_extract(ours, theirs)


def _bases_of_old_extract(ours: Store, theirs: Store) -> list[Base]:
    """The extract as it was made, and its likely origin at that time.

    The origin is a guess, so both count: wherever they differ, no side's version is taken as new.
    """
    for extract, origin in ((theirs, ours), (ours, theirs)):
        if version := old_stores.likely_origin(extract.log, origin.log):
            made = _read(_Version(extract, old_stores.EXTRACT_COMMIT, was_here=extract is ours))
            source = _read(_Version(origin, version, was_here=origin is ours))
            if made and source and made.state.next_ids == source.state.next_ids:
                return [made, source]
    return []


def base_at(store: Store, version: int) -> Base | None:
    return _read(_Version(store, version))


def _links(ours: Store, our_state: State, theirs: Store, their_state: State) -> Iterator[_Link]:
    our_commits, their_commits = _versions(ours, our_state), _versions(theirs, their_state)
    if shared := our_commits.keys() & their_commits.keys():
        fork = max(our_commits[commit] for commit in shared)
        yield _Link(fork, fork, [_Version(theirs, fork), _Version(ours, fork)])

    for ancestor in our_state.ancestors:
        here, there = ancestor.version, their_commits.get(ancestor.commit, 0)
        if there and ancestor.tokens is None:
            yield _Link(here, there, [_Version(theirs, there)], ancestor.rename)
        elif there:
            origin = _Version(theirs, there, was_here=False, tokens=ancestor.tokens)
            yield _Link(here, there, [_Version(ours, here), origin])

    our_origins = {a.commit: a.version for a in our_state.ancestors if a.tokens is not None}
    for ancestor in their_state.ancestors:
        here, there = our_commits.get(ancestor.commit, 0), ancestor.version
        if here:
            origin = _Version(ours, here, tokens=ancestor.tokens)
            if ancestor.tokens is None:
                yield _Link(here, there, [origin], ancestor.rename, is_their_merge=True)
            else:
                yield _Link(here, there, [_Version(theirs, there), origin])
        elif ancestor.tokens is not None and (here := our_origins.get(ancestor.commit, 0)):
            sibling = _Version(theirs, there, was_here=False)
            yield _Link(here, there, [_Version(ours, here), sibling])


def _versions(store: Store, state: State) -> dict[str, int]:
    """Each commit's number by its digest, which outlasts the erasing of the commit."""
    return {store.log.digest(version): version for version in range(1, state.version + 1)}


def _read(version: _Version) -> Base | None:
    try:
        state = state_at(version.store.log, version.number)
    except InputError:
        return None
    vectors = [file for file in state.files if file.partition.model and file.partition.corpus]
    text = state.after([Change("without vectors", remove=vectors)])
    if deleted_files(version.store.root, text):
        return None
    session = version.store.session_at(text)
    return Base(state, session, was_here=version.was_here, tokens=version.tokens)
