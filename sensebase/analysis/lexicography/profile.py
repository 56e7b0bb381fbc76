"""`profile` and `collocates`: what an entry says of each sense of a word."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.groups import group_sql, in_order, number_sql
from sensebase.analysis.citations import time_keys
from sensebase.analysis.induction.methods import chosen_methods
from sensebase.analysis.lexicography.collocates import (
    collocate_words,
    collocates_of,
    in_brief,
    is_code,
    words_alike,
)
from sensebase.analysis.lexicography.examples import LIKELY, Example, attestations, good_examples
from sensebase.analysis.lexicography.labelled import labelled_uses
from sensebase.analysis.lexicography.shares import ABOUT_INTERVALS, Share
from sensebase.analysis.lexicography.unexplained import by_inventory
from sensebase.analysis.sense_map import SenseUses, sense_places, sense_uses
from sensebase.analysis.transforms import chosen_transforms
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

COLUMNS = pa.schema(
    [
        *columns("lemma sense gloss: string, n guessed: int64, share: double"),
        *columns("collocates alike examples: string[], example_ids: int64[]"),
        ("timeline", pa.map_(pa.string(), pa.int64())),
        *columns("model: string, layer: int32, citations: string[], share_low share_high: double"),
        *columns("first_date last_date: string, first_id last_id: int64"),
        *columns("first_guessed last_guessed: bool"),
    ]
)
COLLOCATE_COLUMNS = columns("sense collocate: string, n: int64, log_dice: double")
_SUMMARY = columns("sense about value: string")

_ENTRY_COLLOCATES = 8
_BINS, _MOST_PERIODS = (1, 2, 5, 10, 20, 50, 100, 500, 1000), 24


@dataclass(frozen=True, eq=False)
class _SortedUses:
    """`groups` gives each use its place in `senses`, the commonest first, or -1.

    `scores` are those of the guesses, and NaN for the other uses.
    """

    lemma: str
    ids: Ids
    units: Matrix
    groups: Ids
    scores: Floats
    senses: list[SenseUses]
    notes: list[str]


def _sorted_uses(
    session: Session,
    space: Space,
    selection: Selection,
    transform: str | None,
    k: int | None,
    inventory: str | None = None,
) -> _SortedUses:
    """By a dictionary, the label set or the gold, or else into the clusters that `induce` finds."""
    [method] = chosen_methods(None, k)
    uses, notes = labelled_uses(session, selection, space)
    lemma, ids = uses["lemma"][0].as_py(), uses["token_id"].to_numpy()
    wanted = transform or method.usual_transform
    transforms, transform_notes = chosen_transforms(session, selection, [space], wanted)
    units = unit_rows(transforms[space](session.vectors(space).take(ids)))
    if inventory is not None:
        if k is not None or selection.labels is not None:
            raise InputError(
                f"{option('inventory')}, {option('labels')} and {option('k')} each sort the uses. "
                "Give one of them."
            )
        senses, scores = by_inventory(session, space, uses, transforms[space], inventory)
        notes.insert(0, f"These are guesses from the definitions of {inventory}, so read them.")
        return _SortedUses(lemma, ids, units, sense_places(senses, len(ids)), scores, senses, notes)
    senses = [s for s in sense_uses(session, uses, selection.labels) if s.name is not None]
    if senses and k is None:
        groups = sense_places(senses, len(uses))
        if without := int((groups < 0).sum()):
            notes.insert(0, f"Uses left out for having no sense: {without:,} of {len(uses):,}.")
        return _SortedUses(lemma, ids, units, groups, uses["score"].to_numpy(), senses, notes)
    method.check_k(uses)
    groups = method.cluster(uses, units, transforms[space])
    clusters = [
        SenseUses(f"{lemma}#{group + 1}", None, np.flatnonzero(groups == group).tolist(), [], group)
        for group in range(groups.max() + 1)
    ]
    heading = f"These are the clusters of {lemma} by {method.name}, which nobody has checked."
    notes = [heading, *notes, *transform_notes]
    return _SortedUses(lemma, ids, units, groups, np.full(len(ids), np.nan), clusters, notes)


def collocates(
    session: Session, space: Space, selection: Selection, window: int, k: int, transform: str | None
) -> Report:
    uses = _sorted_uses(session, space, selection, transform, None)
    lists = collocates_of(session, uses.ids, uses.groups, window=window, most=k)
    by_sense = dict(zip((str(sense.name) for sense in uses.senses), lists, strict=True))
    rows = [
        {"sense": name, "collocate": word, "n": n, "log_dice": log_dice}
        for name, words in by_sense.items()
        for word, n, log_dice in words
    ]
    notes = list(uses.notes)
    if bare := [name for name, words in by_sense.items() if not words]:
        notes.append(f"No word sets these apart in two sentences or more: {', '.join(bare)}.")
    return Report(pa.Table.from_pylist(rows, COLLOCATE_COLUMNS), tuple(notes))


@dataclass(frozen=True)
class Sense:
    """All that an entry says of one sense."""

    lemma: str
    name: str
    gloss: str | None
    colour: int
    share: Share
    collocates: list[str]
    alike: list[str]
    examples: list[Example]
    attestations: dict[str, Example]
    timeline: dict[str, Share]

    @property
    def heading(self) -> str:
        """A name such as 3 or bank#2 would say nothing, so a gloss or collocates lead."""
        if not is_code(self.name, self.lemma):
            return ": ".join(filter(None, (self.name, self.gloss)))
        about = self.gloss or "; ".join(in_brief(self.collocates[:4], self.alike[:2]))
        return f"{about} (sense {self.name})" if about else f"sense {self.name}"


@dataclass(frozen=True, repr=False, kw_only=True)
class Profile(Report):
    """A row per sense, and what an entry needs besides. Without a timeline, `by` is None."""

    senses: list[Sense]
    by: str | None
    periods: list[str]


def profile(
    session: Session,
    space: Space,
    selection: Selection,
    by: str | None,
    bin: int | None,
    examples: int,
    transform: str | None,
    k: int | None,
    inventory: str | None,
) -> Profile:
    uses = _sorted_uses(session, space, selection, transform, k, inventory)
    ids, groups, notes = uses.ids, uses.groups, list(uses.notes)
    by, periods = _periods(session, selection, ids, by, bin)
    totals = Counter(periods[row] for row in np.flatnonzero(groups >= 0))
    order = in_order(period for period in totals if period is not None)
    near = collocate_words(session, ids, groups, _ENTRY_COLLOCATES)
    alike = words_alike(session, space, ids, groups, selection.corpus)
    chosen = good_examples(session, ids, uses.units, groups, uses.scores, examples)
    attested = attestations(session, ids, groups, uses.scores)
    senses = []
    for place, sense in enumerate(uses.senses):
        counts = Counter(periods[row] for row in sense.rows)
        guesses = Counter(periods[row] for row in sense.guessed)
        described = Sense(
            lemma=uses.lemma,
            name=str(sense.name),
            gloss=sense.gloss,
            colour=sense.colour,
            share=Share(len(sense.rows), totals.total(), len(sense.guessed)),
            collocates=near[place],
            alike=alike[place],
            examples=chosen[place],
            attestations=attested[place],
            timeline={p: Share(counts[p], totals[p], guesses[p]) for p in order},
        )
        senses.append(described)
    if by is not None and totals[None]:
        notes.append(f"Uses left out of the timeline for having no {by}: {totals[None]:,}.")
    if any(attested) and (unlikely := int((uses.scores < LIKELY).sum())):
        notes.append(f"Guesses that date no sense, since they score under {LIKELY}: {unlikely:,}.")
    table = pa.Table.from_pylist([_row(sense, space) for sense in senses], COLUMNS)
    shorten = partial(_as_lines, senses, space)
    notes.append(ABOUT_INTERVALS)
    return Profile(table, tuple(notes), shorten=shorten, senses=senses, by=by, periods=order)


def _row(sense: Sense, space: Space) -> dict[str, Any]:
    row = {
        "lemma": sense.lemma,
        "sense": sense.name,
        "gloss": sense.gloss,
        "n": sense.share.n,
        "guessed": sense.share.guessed,
        "share": sense.share.n / sense.share.total,
        "share_low": sense.share.interval[0],
        "share_high": sense.share.interval[1],
        "collocates": sense.collocates,
        "alike": sense.alike,
        "examples": [example.marked for example in sense.examples],
        "example_ids": [example.token_id for example in sense.examples],
        "citations": [str(example.citation) for example in sense.examples],
        "timeline": [(period, share.n) for period, share in sense.timeline.items()],
        "model": space.model,
        "layer": space.layer,
    }
    for end in ("first", "last"):
        # A sense with one dated use has only a first.
        if use := sense.attestations.get(end, sense.attestations.get("first")):
            row |= {f"{end}_date": use.citation.date, f"{end}_id": use.token_id}
            row[f"{end}_guessed"] = use.guessed
    return row


def _periods(
    session: Session, selection: Selection, ids: Ids, by: str | None, bin: int | None
) -> tuple[str | None, list[str | None]]:
    """What the timeline is by, and each use's period."""

    def values(expression: str) -> list[Any]:
        column: list[Any] = session.query(
            f"SELECT {expression} FROM ({selection.pruned_sql(session, using=expression)})"
            " SEMI JOIN wanted USING (token_id) ORDER BY token_id",
            {"wanted": pa.table({"token_id": ids})},
        )[0].to_pylist()
        return column

    if by is None:
        times = time_keys(session)
        by = next((key for key in times if any(values(group_sql(session, key, None)))), None)
        if by is None and bin is not None:
            raise InputError(f"{option('bin')} needs {option('by')}, the key that holds the year.")
        if by is None:
            return None, [None] * len(ids)
        plain = group_sql(session, by, None)
        numbers = {*values(number_sql(plain))} - {None}
        if bin is None and numbers and len({*values(plain)}) > _MOST_PERIODS:
            span = max(numbers) - min(numbers)
            bin = next((width for width in _BINS if span < width * _MOST_PERIODS), _BINS[-1])
    periods = values(group_sql(session, by, bin))
    if not any(periods):
        lack = "value" if bin is None else "number or year"
        raise QueryError(f"No selected use has a {lack} for {by}. Give another {option('by')}.")
    return by, periods


def _as_lines(senses: list[Sense], space: Space, report: Report) -> Report:
    """Lists are too wide for columns, so each thing that is said of a sense gets a line."""
    rows, shown = [], report.table["sense"].to_pylist()
    for sense in (sense for sense in senses if sense.name in shown):
        quoted = [*(("example", use) for use in sense.examples), *sense.attestations.items()]
        lines = [
            ("uses", str(sense.share)),
            ("gloss", sense.gloss),
            ("collocates", ", ".join(sense.collocates)),
            ("used like", ", ".join(sense.alike)),
            *((about, f"{use.source}: {use.marked}") for about, use in quoted),
            *((period, str(share)) for period, share in sense.timeline.items()),
        ]
        rows += [
            {"sense": "" if number else sense.name, "about": about, "value": value}
            for number, (about, value) in enumerate(lines)
            if value
        ]
    notes = (*report.notes, f"Drafted from {space}.")
    return Report(pa.Table.from_pylist(rows, _SUMMARY), notes, report.queries)
