"""`profile` and `collocates`: what an entry says of each sense of a word."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensebase.analysis.change.groups import group_sql, in_order, number_sql
from sensebase.analysis.citations import time_keys
from sensebase.analysis.induction.methods import chosen_methods
from sensebase.analysis.induction.words import about_tokens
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
from sensebase.analysis.uses import Study
from sensebase.errors import InputError, QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Floats, Ids, Matrix, unit_rows
from sensebase.schema.report import Report, columns
from sensebase.store.log.entries import Space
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


class _SortedUses(NamedTuple):
    """`senses` has the commonest first. `scores` are those of the guesses, and otherwise NaN."""

    uses: pa.Table
    units: Matrix
    senses: list[SenseUses]
    scores: Floats
    notes: list[str]


def _sorted_uses(study: Study, k: int | None = None, inventory: str | None = None) -> _SortedUses:
    """By a dictionary, the label set or the gold, or else into the clusters that `induce` finds."""
    session, (space,), selection, _ = study
    if inventory is not None and (k or selection.labels):
        raise InputError(
            f"{option('inventory')}, {option('labels')} and {option('k')} each sort the uses. "
            "Give one of them."
        )
    [method], (uses, notes) = chosen_methods(None, k), labelled_uses(session, selection, space)
    transforms, transform_notes = chosen_transforms(study, method.usual_transform)
    units = unit_rows(transforms[space](session.vectors(space).take(uses["token_id"].to_numpy())))
    if inventory is not None:
        senses, scores = by_inventory(session, space, uses, transforms[space], inventory)
        notes.insert(0, f"These are guesses from the definitions of {inventory}, so read them.")
    elif k is None and uses["sense"].drop_null():
        senses = [s for s in sense_uses(session, uses, selection.labels) if s.name is not None]
        scores = uses["score"].to_numpy()
        if without := uses["sense"].null_count:
            notes.insert(0, f"Uses left out for having no sense: {without:,} of {len(uses):,}.")
    else:
        method.check_k(uses)
        lemma, clusters = uses["lemma"][0], method.cluster(uses, units, transforms[space])
        members = (np.flatnonzero(clusters == n).tolist() for n in range(clusters.max() + 1))
        senses = [
            SenseUses(f"{lemma}#{n + 1}", None, rows, [], n) for n, rows in enumerate(members)
        ]
        scores = np.full(len(uses), np.nan)
        heading = f"These are the clusters of {lemma} by {method.name}, which nobody has checked."
        notes = [heading, *notes, *transform_notes]
    return _SortedUses(uses, units, senses, scores, notes)


def collocates(study: Study, window: int, k: int) -> Report:
    uses, _, senses, _, notes = _sorted_uses(study)
    groups, names = sense_places(senses, len(uses)), [str(sense.name) for sense in senses]
    rows = collocates_of(study.session, uses["token_id"].to_numpy(), groups, window, k)
    table = rows.set_column(0, "sense", pa.array(names).take(rows["part"])).cast(COLLOCATE_COLUMNS)
    if bare := [name for name in names if name not in table["sense"].to_pylist()]:
        notes.append(f"No word sets these apart in two sentences or more: {', '.join(bare)}.")
    return Report(table, tuple(notes))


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
    study: Study,
    by: str | None,
    bin: int | None,
    examples: int,
    k: int | None,
    inventory: str | None,
) -> Profile:
    session, (space,), selection, _ = study
    uses, units, members, scores, notes = _sorted_uses(study, k, inventory)
    ids, groups = uses["token_id"].to_numpy(), sense_places(members, len(uses))
    by, periods = _periods(session, ids, by, bin)
    totals = Counter(periods[row] for row in np.flatnonzero(groups >= 0))
    order = in_order(period for period in totals if period is not None)
    near = collocate_words(session, ids, groups, _ENTRY_COLLOCATES)
    alike = words_alike(session, space, ids, groups, selection.corpus)
    chosen = good_examples(session, ids, units, groups, scores, examples)
    attested = attestations(session, ids, groups, scores)
    senses = []
    for place, sense in enumerate(members):
        counts = Counter(periods[row] for row in sense.rows)
        guesses = Counter(periods[row] for row in sense.guessed)
        described = Sense(
            lemma=uses["lemma"][0].as_py(),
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
    if any(attested) and (unlikely := int((scores < LIKELY).sum())):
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
    session: Session, ids: Ids, by: str | None, bin: int | None
) -> tuple[str | None, list[str | None]]:
    """What the timeline is by, and each use's period."""

    def values(expression: str) -> list[Any]:
        return list(about_tokens(session, ids, expression)[0].to_pylist())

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
