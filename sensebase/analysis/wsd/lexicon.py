"""The senses that a word may have, each with its training uses and its entry in the inventory."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.transforms import FITTED, Transform, fit_transform, transform_for
from sensebase.analysis.uses import Embedded, ids_to_fit_on
from sensebase.errors import QueryError
from sensebase.messages import option
from sensebase.schema.arrays import Ids, Matrix, grouped
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.report import columns
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Partition, Space
from sensebase.store.log.state import State, known
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# For more lemmas than this, it is quicker to read every row than to name them in the query.
FEW_LEMMAS = 50

_COLUMNS = f"token_id, {LEMMA} AS lemma, sense_pos(pos) AS pos, senses"
_TAGGED = "sense IS NOT NULL"
# Token ids by lemma, sense and POS.
UsesBySense = dict[tuple[str, str, str | None], Ids]
_NO_USES = columns("token_id: int64, lemma pos: string, senses: string[]").empty_table()


@dataclass(frozen=True)
class Training:
    """The tagged tokens of a selection that have a vector in all of `spaces`.

    Without a selection there is no training corpus, and so there are none.
    """

    session: Session
    selection: Selection | None
    spaces: Sequence[Space]

    @property
    def corpus(self) -> str | None:
        return self.selection.corpus if self.selection else None

    def vectors(self, ids: Ids) -> Matrix:
        """Those of any stored tokens, summed over `spaces`."""
        return summed_vectors(self.session, self.spaces, ids)

    def derived(
        self, kind: str, compute: Callable[[], pa.Table], spaces: Sequence[Space], *settings: object
    ) -> pa.Table:
        """A table that is cached until the inventories, or the uses in these `spaces`, change."""
        state, side, corpus = self.session.state, self.selection, self.corpus
        files = state.table_files("tokens")
        files += [file for space in spaces for file in self.session.vectors(space).files]
        label_set = side.labels if side else None
        labels = state.partitions.get(Partition("labels", corpus, name=label_set), [])
        inputs = [*state.table_files("senses"), *labels]
        inputs += [file for file in files if file.partition.corpus == corpus]
        described = [
            [(state.encoder(space.model).fingerprint, space.layer) for space in spaces],
            # The latest label wins, so the order of these files counts too.
            [file.sha256 for file in sorted(labels, key=lambda file: file.revision)],
            self.checksum if side and side.where else None,
        ]
        return self.session.derived.table(kind, inputs, compute, settings=[*described, *settings])

    @property
    def checksum(self) -> str:
        """Of the ids of `all_uses`."""
        return hashlib.sha256(self.all_uses["token_id"].to_numpy().tobytes()).hexdigest()

    @cached_property
    def all_uses(self) -> pa.Table:
        """`token_id` (ascending), `lemma`, `pos` and `senses`."""
        return self._uses(_TAGGED)

    @cached_property
    def sample(self) -> pa.Table:
        """`all_uses`, or about a million of them if there are more."""
        return self._too_many.spread_sample(_COLUMNS) if self._too_many else self.all_uses

    def by_sense(self, lemmas: Collection[str]) -> UsesBySense:
        """A large corpus is read some words at a time, and only its ids are kept."""
        if len(lemmas) <= FEW_LEMMAS or not self._too_many:
            return uses_by_sense(self.uses(lemmas))
        wanted = pa.array(lemmas, pa.string())
        batches = (b.filter(pc.is_in(b["lemma"], wanted)) for b in self._too_many.batches(_COLUMNS))
        return {sense: ids for batch in batches for sense, ids in uses_by_sense(batch).items()}

    @cached_property
    def _too_many(self) -> Embedded | None:
        """The uses, if they are more than one batch."""
        if self.selection is None:
            return None
        uses = Embedded(self.session, self.selection, self.spaces, _TAGGED)
        return None if uses.is_one_batch else uses

    def uses(self, lemmas: Collection[str]) -> pa.Table:
        if len(lemmas) <= FEW_LEMMAS and "all_uses" not in self.__dict__:
            return self._uses(tagged_as(lemmas))
        return self.all_uses.filter(pc.is_in(self.all_uses["lemma"], pa.array(lemmas, pa.string())))

    def transform(self, name: str | None, space: Space) -> Transform:
        """Fitted on the uses of every lemma, so that it does not depend on the words asked for."""
        if name not in FITTED:
            return transform_for(self.session, space, name, lambda: ids_to_fit_on(self.sample))
        ids = ids_to_fit_on(self.sample)
        fit = partial(fit_transform, name, self.session.vectors(space), ids)
        return self.session.keep("transform", (name, space, ids.tobytes()), fit)

    def _uses(self, condition: str) -> pa.Table:
        if self.selection is None:
            return _NO_USES
        return Embedded(self.session, self.selection, self.spaces, condition).table(_COLUMNS)


def tagged_as(lemmas: Collection[str]) -> str:
    return f"sense IS NOT NULL AND {LEMMA} IN {literal_list(sorted(lemmas))}"


def summed_vectors(session: Session, spaces: Sequence[Space], ids: Ids) -> Matrix:
    total = session.vectors(spaces[0]).take(ids)
    for space in spaces[1:]:
        for rows, batch in session.vectors(space).scan(ids):
            total[rows] += batch
    return total


class Loaded:
    """The vectors of some tokens in memory: summed over `spaces`, and then transformed."""

    def __init__(
        self, session: Session, spaces: Sequence[Space], transform: Transform, ids: Ids
    ) -> None:
        self._ids, self._transform = _distinct(ids), transform
        self._matrix = summed_vectors(session, spaces, self._ids)

    def __getitem__(self, ids: Ids) -> Matrix:
        return self._transform(self._matrix[np.searchsorted(self._ids, ids)])

    def means(self, groups: Sequence[Ids]) -> Matrix:
        """Float32 (groups, width). An affine transform can follow the mean, which is cheaper."""
        if self._transform.senses is not None:
            return np.array([self[ids].mean(axis=0) for ids in groups])
        rows = (self._matrix[np.searchsorted(self._ids, ids)] for ids in groups)
        return self._transform(np.array([group.mean(axis=0, dtype=np.float64) for group in rows]))


def _distinct(ids: Ids) -> Ids:
    """As `np.unique`, which hashes, and is far slower over millions of ids."""
    ids = np.sort(ids)
    return ids[np.diff(ids, prepend=-1) > 0]


class Word(NamedTuple):
    """The lemmas that a target may have, spelt as by `lemma_key`, and its POS if it is known."""

    lemmas: tuple[str, ...]
    pos: str | None


class Entry(NamedTuple):
    """A row of the `senses` view. `key` is its lemma as it is matched."""

    inventory: str
    sense: str
    key: str
    lemma: str
    pos: str | None
    rank: int
    gloss: str
    examples: Sequence[str]
    synonyms: Sequence[str]
    synset: str | None
    category: str | None
    related: Sequence[str]


@dataclass(eq=False)
class Sense:
    """`uses` are the ids of its training tokens, ascending."""

    name: str
    lemma: str
    pos: str | None
    uses: Ids = field(default_factory=lambda: np.empty(0, np.int64))
    entry: Entry | None = None

    @property
    def headword(self) -> str:
        """Its lemma, as the inventory spells it."""
        return self.entry.lemma if self.entry else self.lemma


class Lexicon:
    """The senses of some lemmas, each with its training uses and its entry in the inventory."""

    def __init__(self, seen: UsesBySense, entries: Sequence[Entry]) -> None:
        self.inventory = entries[0].inventory if entries else None
        senses = {
            (e.key, e.sense, e.pos): Sense(e.sense, e.key, e.pos, entry=e) for e in entries[::-1]
        }
        # Uses or an entry without a POS belong with the rest of their sense, if that has just one.
        tags: dict[tuple[str, str], set[str | None]] = defaultdict(set)
        for lemma, name, pos in (*senses, *seen):
            tags[lemma, name] |= {pos} - {None}
        for (lemma, name, pos), ids in seen.items():
            if pos is None and len(tags[lemma, name]) == 1:
                (pos,) = tags[lemma, name]
            if (lemma, name, pos) not in senses:
                untagged = senses.pop((lemma, name, None), None) if pos else None
                entry = untagged.entry if untagged else None
                senses[lemma, name, pos] = Sense(name, lemma, pos, entry=entry)
            sense = senses[lemma, name, pos]
            sense.uses = _distinct(np.concatenate([sense.uses, ids]))
        by_name = sorted(senses.values(), key=lambda sense: (sense.name, sense.pos or ""))
        self._by_lemma = grouped(by_name, lambda sense: sense.lemma)

    def senses(self, word: Word) -> list[Sense]:
        """A missing POS, on either side, matches any."""
        senses = (sense for lemma in word.lemmas for sense in self._by_lemma.get(lemma, ()))
        return [sense for sense in senses if word.pos is None or sense.pos in (None, word.pos)]


def first_sense(senses: Iterable[Sense]) -> Sense | None:
    """The one that the inventory ranks first. Across POS, that of the POS with most senses."""
    listed = {sense: sense.entry.rank for sense in senses if sense.entry}
    sizes = Counter(sense.pos for sense in listed)
    return min(listed, key=lambda sense: (listed[sense], -sizes[sense.pos]), default=None)


def most_frequent(senses: Iterable[Sense]) -> Sense | None:
    """The one with most training uses. A tie goes by the inventory's rank, and then by name."""
    return min(
        (sense for sense in senses if len(sense.uses)),
        key=lambda sense: (-len(sense.uses), sense.entry.rank if sense.entry else np.inf),
        default=None,
    )


def read_lexicon(
    training: Training, lemmas: Collection[str], *, inventory: str | None, one_inventory: bool
) -> Lexicon:
    """With `one_inventory`, its senses are to be answers, so two inventories must not be mixed."""
    uses = training.by_sense(lemmas)
    entries = read_entries(training.session, lemmas, inventory)
    if inventory is None:
        # Another language's wordnet answers only when it is asked for, or is all that there is.
        with_sense_keys = [entry for entry in entries if entry.sense != entry.synset]
        if with_sense_keys or len(training.session.state.names("senses")) > 1:
            entries = with_sense_keys
    if one_inventory and len({entry.inventory for entry in entries}) > 1:
        seen, counts = {(lemma, sense) for lemma, sense, _ in uses}, Counter[str]()
        for entry in entries:
            counts[entry.inventory] += (entry.key, entry.sense) in seen
        chosen = leading_inventory(counts)
        entries = [entry for entry in entries if entry.inventory == chosen]
    if any(entry.sense == entry.synset for entry in entries):
        return _borrowing(training, entries)
    return Lexicon(uses, entries)


def _borrowing(training: Training, entries: Sequence[Entry]) -> Lexicon:
    """Senses that are just synsets, as in another language's wordnet, get their synsets' uses.

    The corpus's lemmas play no part: French *pain* is not the English word.
    """
    wanted = [(entry.key, entry.pos, entry.sense) for entry in entries]
    uses = training.session.query(
        """
        SELECT DISTINCT token_id, w.lemma, w.pos, [w.synset] AS senses
        FROM (SELECT token_id, unnest(senses) AS sense FROM uses)
        JOIN senses s USING (sense) JOIN wanted w ON w.synset = s.synset ORDER BY token_id
        """,
        {
            "uses": training.all_uses,
            "wanted": pa.table(list(zip(*wanted, strict=True)), ["lemma", "pos", "synset"]),
        },
    )
    return Lexicon(uses_by_sense(uses), entries)


def inventory_notes(state: State, lexicon: Lexicon) -> list[str]:
    """Which inventory gave the answers, if the store has several."""
    if lexicon.inventory is None or len(state.names("senses")) < 2:
        return []
    return [f"The inventory is {lexicon.inventory}. {option('inventory')} names another."]


def read_entries(session: Session, lemmas: Collection[str], inventory: str | None) -> list[Entry]:
    stored, conditions = session.state.names("senses"), []
    if inventory is not None:
        conditions.append(f"inventory = {literal(known('inventory', inventory, stored))}")
    if not stored:
        return []
    if len(lemmas) <= FEW_LEMMAS:
        conditions.append(f"lemma_key(lemma) IN {literal_list(sorted(lemmas))}")
    query = (
        "SELECT inventory, sense, lemma_key(lemma) AS key, lemma, sense_pos(pos) AS pos, rank,"
        " gloss, examples, synonyms, synset, category, related FROM senses"
        + (" WHERE " + " AND ".join(conditions) if conditions else "")
    )
    read = partial(session.query, query)
    table = read() if len(lemmas) <= FEW_LEMMAS else session.keep("entries", query, read)
    table = table.filter(pc.is_in(table["key"], pa.array(lemmas, pa.string())))
    return list(map(Entry, *table.sort_by("inventory").to_pydict().values()))


def leading_inventory(counts: Mapping[str, int]) -> str:
    """The one that lists most of the training senses, given how many each lists."""
    leaders = [name for name, count in counts.items() if count == max(counts.values())]
    if len(leaders) > 1:
        raise QueryError(
            f"Several inventories could answer: {', '.join(leaders)}. Choose one with "
            f"{option('inventory')}."
        )
    return leaders[0]


def uses_by_sense(uses: pa.Table) -> UsesBySense:
    """A token with several gold senses is a use of each."""
    senses = uses["senses"].combine_chunks()
    flat = uses.drop_columns("senses").take(pc.list_parent_indices(senses))
    keys = ["lemma", "sense", "pos"]
    flat = flat.append_column("sense", senses.flatten())
    groups = flat.group_by(keys, use_threads=False).aggregate([("token_id", "list")])
    lists = groups["token_id_list"].combine_chunks()
    ids = np.split(lists.flatten().to_numpy(), lists.offsets.to_numpy()[1:-1])
    names = zip(*(groups[key].to_pylist() for key in keys), strict=True)
    return dict(zip(names, ids, strict=False))
