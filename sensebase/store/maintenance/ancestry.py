"""Finding what two stores last had in common, from their logs.

They have something in common if one is a copy of the other, was extracted from it or has merged
it, or if both were extracted from one commit.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sensebase.errors import InputError
from sensebase.store.log import old_stores
from sensebase.store.log.entries import Ancestor, Ranges
from sensebase.store.log.history import commits_back, deleted_files, state_at
from sensebase.store.log.state import State
from sensebase.store.sql.session import Session, Store


@dataclass(eq=False)
class Base:
    """A commit of either store that both come from, under the names that the other store uses.

    Attributes:
        since: the versions of this store and of the other from which they have had it in common.
        was_here: whether this store had all of it, so that what it lacks now was dropped.
        tokens: if given, only these tokens' labels were shared.
        rename: of the merge that made it common.
        is_latest: whether nothing later is common. Two stores that merged each other at the same
            time have two such bases.
    """

    store: Store
    version: int
    since: tuple[int, int] = (0, 0)
    was_here: bool = True
    tokens: Ranges | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    is_their_merge: bool = False
    is_latest: bool = True

    @cached_property
    def state(self) -> State:
        return state_at(self.store.log, self.version)

    @cached_property
    def session(self) -> Session:
        """Without its vectors, which may have been deleted."""
        vectors = [file for file in self.state.files if file.partition.is_recomputable]
        return self.store.session_at(self.state.edited(remove=vectors))

    @property
    def is_readable(self) -> bool:
        try:
            return not deleted_files(self.store.root, self.session.state)
        except InputError:
            return False


def common_bases(
    ours: Store, our_state: State, theirs: Store, their_state: State, rename: Mapping[str, str]
) -> list[Base]:
    """The latest common states, and the latest that came from there, which shows what was dropped.

    A state that neither store can read any more is passed over for an earlier one.
    """
    candidates, bases = _candidates(ours, our_state, theirs, their_state), list[Base]()
    for base in sorted(candidates, key=lambda base: base.since, reverse=True):
        later = [other for other in bases if other.since[1] >= base.since[1]]
        is_needed = not later or (not base.is_their_merge and all(b.is_their_merge for b in later))
        if is_needed and base.rename in ({}, rename) and base.is_readable:
            base.is_latest = not later
            bases.append(base)
    return bases or _bases_of_old_extract(ours, theirs)


def _candidates(ours: Store, our_state: State, theirs: Store, their_state: State) -> Iterator[Base]:
    """Where both stores hold a common state, it comes twice, and the better reading first."""
    # A commit keeps its digest even when it is erased.
    our_versions = {ours.log.digest(n): n for n in range(1, our_state.version + 1)}
    their_versions = {theirs.log.digest(n): n for n in range(1, their_state.version + 1)}
    if shared := our_versions.keys() & their_versions.keys():
        fork = max(our_versions[commit] for commit in shared)
        yield from (Base(store, fork, (fork, fork)) for store in (theirs, ours))

    for ancestor in our_state.of_kind(Ancestor):
        since = here, there = ancestor.version, their_versions.get(ancestor.commit, 0)
        if there and ancestor.tokens is None:
            yield Base(theirs, there, since, rename=ancestor.rename)
        elif there:
            yield Base(ours, here, since)
            yield Base(theirs, there, since, was_here=False, tokens=ancestor.tokens)

    origins = {a.commit: a.version for a in our_state.of_kind(Ancestor) if a.tokens is not None}
    for ancestor in their_state.of_kind(Ancestor):
        since = here, there = our_versions.get(ancestor.commit, 0), ancestor.version
        if ancestor.tokens is None:
            if here and not ancestor.rename:
                yield Base(ours, here, since, is_their_merge=True)
        elif here:
            yield Base(theirs, there, since)
            yield Base(ours, here, since, tokens=ancestor.tokens)
        elif here := origins.get(ancestor.commit, 0):
            yield Base(ours, here, (here, there))
            yield Base(theirs, there, (here, there), was_here=False)


def _bases_of_old_extract(ours: Store, theirs: Store) -> list[Base]:
    """The extract as it was made, and its likely origin at that time.

    The origin is a guess, so both count: wherever they differ, no side's version is taken as new.
    """
    for extract, origin in ((theirs, ours), (ours, theirs)):
        first = extract.log.entry(old_stores.EXTRACT_COMMIT)
        if version := old_stores.likely_origin(first, commits_back(origin.log)):
            made = Base(extract, old_stores.EXTRACT_COMMIT, was_here=extract is ours)
            source = Base(origin, version, was_here=origin is ours)
            are_readable = made.is_readable and source.is_readable
            if are_readable and made.state.next_ids == source.state.next_ids:
                return [made, source]
    return []
