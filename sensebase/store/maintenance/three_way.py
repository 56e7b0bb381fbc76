"""The rules of a merge, for one label or one value: whose version stays, given the common ones."""

from collections.abc import Sequence
from enum import Enum, auto

from sensebase.store.labels import Label


class Outcome(Enum):
    KEEP = auto()
    TAKE = auto()
    CONFLICT = auto()
    # Their guess would have replaced a person's label, or both stores guessed anew.
    PROTECTED = auto()
    RIVAL_GUESS = auto()


def merge_value(ours: object, theirs: object, bases: Sequence[object]) -> Outcome:
    """None is the lack of a value. With no common version, all that a side has is its change."""
    bases = bases or [None]
    if ours == theirs or all(base == theirs for base in bases):
        return Outcome.KEEP
    return Outcome.TAKE if all(base == ours for base in bases) else Outcome.CONFLICT


def merge_label(ours: Label, theirs: Label, bases: Sequence[Label]) -> Outcome:
    """As `merge_value`, but what a person did outranks any guess."""
    outcome = merge_value(ours, theirs, bases)
    if outcome is Outcome.KEEP:
        return outcome
    if theirs.is_guess and ours.is_persons:
        return Outcome.KEEP if ours.name == theirs.name else Outcome.PROTECTED
    if outcome is Outcome.CONFLICT and theirs.is_guess:
        return Outcome.RIVAL_GUESS if ours.is_guess else Outcome.KEEP
    return Outcome.TAKE if ours.is_guess else outcome
