"""The tokens or sentences that an analysis runs on: selected with SQL, and having vectors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.first_positions import warn_of_first_positions
from sensebase.errors import QueryError
from sensebase.messages import WHOLE_TABLE, call, option, warn
from sensebase.schema.arrays import Ids, Mask, grouped
from sensebase.schema.choices import Pool
from sensebase.schema.layers import Layers, format_layers
from sensebase.schema.quoting import literal, literal_list
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.log.state import State
from sensebase.store.sql.selection import Selection, typed_lemma
from sensebase.store.sql.session import Session

# A longer list of glosses would bury the table that it explains.
_MOST_GLOSSES = 20
# A use takes about 0.4 kB while its batch is in memory. Each spelling lengthens the batch's query.
BATCH_USES, _BATCH_SPELLINGS = 1_000_000, 20_000


class Study(NamedTuple):
    """What an analysis is asked about. `transform` is the name that the user gave, if any."""

    session: Session
    spaces: Sequence[Space]
    selection: Selection
    transform: str | None = None


def has_vectors(session: Session, ids: Ids, spaces: Sequence[Space]) -> Mask:
    """Which of the tokens, or sentences, have a vector in every one of the spaces."""
    present = np.ones(len(ids), bool)
    for space in spaces:
        present &= session.vectors(space).has(ids)
    warn_of_first_positions(session, ids[present], spaces)
    return present


def space_columns(space: Space, rows: int) -> dict[str, pa.Array]:
    """`model` and `layer`, by which a result names its space."""
    layer = pa.scalar(space.layer, pa.int32())
    return {"model": pa.repeat(space.model, rows), "layer": pa.repeat(layer, rows)}


class Embedded:
    """The selected tokens that meet a `condition` in SQL, and have a vector in all the spaces.

    Reading them warns of those that are left out for lack of a vector. The `columns` to be read
    are SQL over `occurrences`, and must have `token_id`.
    """

    def __init__(
        self,
        session: Session,
        selection: Selection,
        spaces: Sequence[Space],
        condition: str = "true",
    ) -> None:
        self._session, self._selection, self._spaces = session, selection, spaces
        self.condition, self._lacking, self._is_reported = condition, spaces[0], False

    @cached_property
    def selected(self) -> int:
        """How many there would be if every token had its vectors."""
        rows = self._selection.pruned_sql(self._session, using=self.condition)
        return int(self._session.ids(f"SELECT count(*) FROM ({rows}) WHERE {self.condition}")[0])

    @property
    def is_one_batch(self) -> bool:
        is_small = self._selection.lemma is not None or self._stored() <= BATCH_USES
        return is_small or self.selected <= BATCH_USES

    def table(self, columns: str) -> pa.Table:
        """All of them, by id."""
        table = self._read(columns, self.condition)
        self._report(len(table))
        return table

    def batches(self, columns: str, lemmas: Sequence[str] = ()) -> Iterator[pa.Table]:
        """As `table`, some whole lemmas at a time and in their order, to bound the memory.

        Given `lemmas`, it may leave out the others.
        """
        count = 0
        for words in [None] if self.is_one_batch else self._batches_of_words(lemmas):
            if len(table := self._read(columns, self.condition, words)):
                count += len(table)
                yield table
        if not lemmas:
            self._report(count)

    def spread_sample(self, columns: str) -> pa.Table:
        """All of them, or of more than a batch about that many, spread over the text."""
        if self.is_one_batch:
            return self.table(columns)
        # Multiplying modulo a prime scatters the ids, in the same way on every machine.
        bound = 1000003 * BATCH_USES // min(self.selected, self._stored())
        return self._read(
            columns, f"{self.condition} AND token_id % 1000003 * 618031 % 1000003 < {bound}"
        )

    def sql(self, columns: str) -> str:
        """A query for them that runs on its own."""
        in_other_spaces = (
            "token_id IN (SELECT token_id FROM embeddings"
            f" WHERE model = {literal(space.model)} AND layer = {space.layer})"
            for space in self._spaces[1:]
        )
        return self._query(columns, self.condition, *in_other_spaces)

    def _query(self, columns: str, *conditions: str, words: pa.Table | None = None) -> str:
        """Users read these queries, so a condition that says nothing is left out."""
        where = " AND ".join(condition for condition in conditions if condition != "true")
        using = f"{columns} {where}"
        rows = self._selection.pruned_sql(self._session, self._spaces[0], words=words, using=using)
        return f"SELECT {columns} FROM ({rows})" + (where and f" WHERE {where}")

    def _read(self, columns: str, condition: str, words: pa.Table | None = None) -> pa.Table:
        query = f"{self._query(columns, condition, words=words)} ORDER BY token_id"
        table = self._session.query(query, is_recorded=words is None)
        for space in self._spaces[1:]:
            present = self._session.vectors(space).has(table["token_id"].to_numpy())
            if not present.all():
                table, self._lacking = table.filter(present), space
        warn_of_first_positions(self._session, table["token_id"].to_numpy(), self._spaces)
        return table

    def _stored(self) -> int:
        return sum(file.rows for file in self._session.vectors(self._spaces[0]).files)

    def _batches_of_words(self, lemmas: Sequence[str]) -> Iterator[pa.Table]:
        wanted = f"{LEMMA} IN {literal_list(lemmas)}" if lemmas else "true"
        spellings = self._session.query(
            f"""
            SELECT lemma, form, sum(n) OVER (ORDER BY {LEMMA})::BIGINT AS uses_so_far FROM (
                SELECT lemma, if(lemma IS NULL, form, NULL) AS form,
                       count(*) + {BATCH_USES // _BATCH_SPELLINGS} AS n
                FROM ({self._query("lemma, form", self.condition)}) GROUP BY 1, 2
            ) WHERE {wanted} ORDER BY uses_so_far
            """,
            is_recorded=False,
        )
        numbers = spellings["uses_so_far"].to_numpy() // BATCH_USES
        return (spellings.filter(numbers == number) for number in np.unique(numbers))

    def _is_unfinished(self) -> bool:
        return any(job.model == self._lacking.model for job in self._session.state.unfinished)

    def _report(self, count: int) -> None:
        if count < self.selected and not self._is_reported:
            self._is_reported = True
            unfinished = ", whose embedding is unfinished" if self._is_unfinished() else ""
            warn(
                f"{self.selected - count:,} of the {self.selected:,} selected tokens are left out: "
                f"they have no vector from {self._lacking}{unfinished}."
            )


class Uses(Embedded):
    """What an analysis runs on. There must be some, and a sample gets a note, not a warning.

    Unless `selection.tokens` says which, they are its targets, or all of it if it has none.

    Attributes:
        counts: the `word_counts` of the whole selection, with or without vectors.
        sampling_notes: once the uses have been read, a note if they are fewer than `selected`.
    """

    def __init__(self, session: Session, selection: Selection, spaces: Sequence[Space]) -> None:
        super().__init__(session, selection, spaces)
        self.counts = counts = selection.word_counts(session)
        total = pc.sum(counts["n"], min_count=0).as_py()
        targets = pc.sum(counts["n"].filter(counts["is_target"]), min_count=0).as_py()
        if not total:
            raise QueryError(_nothing_selected(session, selection))
        take_all = option("tokens", "all")
        if selection.tokens == "targets" and not targets:
            raise QueryError(f"None of the {total:,} selected tokens is a target. Give {take_all}.")
        self._target_notes, self.sampling_notes = list[str](), list[str]()
        probe = f"{self._query('1', 'is_target')} LIMIT 1"
        is_open = selection.tokens is None and 0 < targets < total
        if is_open and len(session.query(probe, is_recorded=False)):
            self._target_notes.append(
                f"Uses left out as not targets: {total - targets:,}. {take_all} takes them too."
            )
        only_targets = selection.tokens == "targets" or self._target_notes
        self.condition, self.selected = ("is_target", targets) if only_targets else ("true", total)

    @property
    def notes(self) -> list[str]:
        """On all the selected tokens that are not among the uses."""
        return self._target_notes + self.sampling_notes

    def _report(self, count: int) -> None:
        if not count:
            raise QueryError(
                f"No selected token has a vector from {' and '.join(map(str, self._spaces))}. "
                f"Add them: {embed_calls(self._spaces)}"
            )
        if self._lacking != self._spaces[0] or self._is_unfinished():
            super()._report(count)
        elif count < self.selected:
            self.sampling_notes = [
                f"Only {count:,} of the {self.selected:,} selected tokens have a vector from "
                f"{self._lacking}."
            ]


def select_uses(
    session: Session, selection: Selection, spaces: Sequence[Space], columns: str
) -> tuple[pa.Table, list[str]]:
    """All the `Uses` in one table, and their notes."""
    uses = Uses(session, selection, spaces)
    return uses.table(columns), uses.notes


def background_ids(session: Session, selection: Selection, spaces: Sequence[Space]) -> Ids:
    """The tokens to fit a transform on: those of every lemma and POS in the selection.

    One word's top components are its senses, so a transform fitted on it would remove them. A
    concordance has no other targets, and there the words around them serve.
    """
    every_word, columns = replace(selection, lemma=None, pos=None), f"token_id, {LEMMA} AS lemma"
    selected = Uses(session, every_word, spaces)
    uses = selected.spread_sample(columns)
    if selection.tokens is None and selected.condition != "true" and _main_lemma(uses):
        uses = Uses(session, replace(every_word, tokens="all"), spaces).spread_sample(columns)
    return ids_to_fit_on(uses)


def ids_to_fit_on(uses: pa.Table) -> Ids:
    """The `token_id`s of a transform's rows, with a warning if one `lemma` has most of them."""
    if lemma := _main_lemma(uses):
        warn(
            f"The transform is fitted mostly on uses of {lemma!r}, so it may remove what tells "
            f"their senses apart. Give it other words too, or leave out {option('transform')}."
        )
    ids: Ids = uses["token_id"].to_numpy()
    return ids


def pooling_notes(uses: pa.Table) -> list[str]:
    """A note if the column `corpus` holds several."""
    return corpus_notes(uses["corpus"].unique().to_pylist())


def corpus_notes(corpora: Iterable[str]) -> list[str]:
    names = sorted(corpora)
    if len(names) < 2:
        return []
    return [f"Corpora pooled: {', '.join(names)}. {option('corpus')} keeps one."]


def training_corpus(session: Session, train: str | None, labels: str | None) -> str | None:
    """The corpus to learn senses from, or None if none has any.

    It must be named when several have senses, so that a test set's gold never leaks in.
    """
    state = session.state
    if train is not None:
        return state.corpus(train)
    if labels is None:
        tagged = state.tagged_corpora
    else:
        tagged = session.query(
            "SELECT DISTINCT corpus FROM tokens JOIN labels USING (token_id)"
            f" WHERE label_set = {literal(state.label_set(labels))} ORDER BY corpus"
        )[0].to_pylist()
    if len(tagged) > 1:
        raise QueryError(
            f"Several corpora have senses: {', '.join(tagged)}. Say which to learn from with "
            f"{option('train')}, so that a test set's answers stay out of it."
        )
    return tagged[0] if tagged else None


def _main_lemma(uses: pa.Table) -> str | None:
    """The lemma of more than half of the uses, if there is one."""
    counts = uses["lemma"].value_counts()
    main = counts.field("values").filter(pc.greater(counts.field("counts"), len(uses) // 2))
    return next(iter(main.to_pylist()), None)


def _nothing_selected(session: Session, selection: Selection) -> str:
    if selection.lemma is None:
        also = f", {option('pos')}" if selection.pos else ""
        return f"No token is selected. Check {option('corpus')}{also} and {option('where')}."
    similar = session.query(
        f"""
        SELECT {LEMMA} AS lemma, sense_pos(pos) AS pos FROM counts
        WHERE {typed_lemma(selection.lemma)} IN ({LEMMA}, lemma_key(form))
        GROUP BY 1, 2 ORDER BY sum(n) DESC, 1, 2 LIMIT 3
        """,
        {"counts": replace(selection, lemma=None, pos=None).word_counts(session)},
    ).to_pylist()
    near = [r["lemma"] + (f" {option('pos', r['pos'])}" if r["pos"] else "") for r in similar]
    also = f" and the POS {selection.pos}" if selection.pos else ""
    check = f"Check its spelling, {option('corpus')} and {option('where')}."
    advice = f"Try: {'; '.join(near)}" if near else check
    return f"No selected token has the lemma {selection.lemma!r}{also}. {advice}"


def embed_calls(
    spaces: Sequence[Space], corpus: str | None = None, where: str | None = None
) -> str:
    """For a message: the calls that would add these spaces' vectors, one for each model."""
    pool, calls = spaces[0].pooling, []
    for model, of_model in grouped(spaces, lambda space: space.model).items():
        embed = partial(call, "embed", model=model, tokens=pool and "none", pool=pool)
        layers = format_layers(space.layer for space in of_model)
        calls.append(embed(layers=layers, corpus=corpus, where=where))
    return "; ".join(calls)


def with_glosses(session: Session, rows: pa.Table) -> pa.Table:
    """Add `gloss` to rows of `lemma`, `pos` and `sense`, spelt as they are matched.

    A missing POS matches any. Of several inventories that list a sense, the first by name counts.
    """
    if not session.state.names("senses"):
        return rows.append_column("gloss", pa.nulls(len(rows), pa.string()))
    named = rows.select(["lemma", "pos", "sense"]).append_column("place", [np.arange(len(rows))])
    glosses = session.query(
        "SELECT arg_min(gloss, (inventory, rank)) FROM named n LEFT JOIN senses s"
        " ON lemma_key(s.lemma) = n.lemma AND s.sense = n.sense"
        " AND coalesce(sense_pos(s.pos) = n.pos, true) GROUP BY place ORDER BY place",
        {"named": named},
    )
    return rows.append_column("gloss", glosses[0])


def gloss_notes(rows: pa.Table) -> list[str]:
    """A line for each sense with a gloss, if they are few. Columns are too narrow for them."""
    pairs = zip(rows["sense"].to_pylist(), rows["gloss"].to_pylist(), strict=True)
    lines = [f"{sense}  {gloss}" for sense, gloss in dict.fromkeys(pairs) if gloss]
    if len(lines) > _MOST_GLOSSES:
        return [f"The glosses are in the data: {WHOLE_TABLE}."]
    return lines


def shared_pool(state: State, models: Sequence[str]) -> str | None:
    """The first kind of sentence vector that all the models have."""
    shared = (p for p in get_args(Pool) if all(state.stored_layers(m, p) for m in models))
    return next(shared, None)


def sentence_spaces(
    state: State, model: str | Sequence[str] | None, layers: Layers | None, pool: str | None
) -> list[Space]:
    """The sentence vectors that a user means. Unless told: `cls`, or failing that `mean`."""
    if not state.models:
        raise QueryError(
            "The store has no sentence vectors yet. Add some: "
            + call("embed", model="NAME", tokens="none", pool=pool or "cls")
        )
    if pool is None:
        names = [model] if isinstance(model, str) else model or [state.model().name]
        pool = shared_pool(state, names) or "cls"
    return state.select_spaces(model, layers, pool)


def sentences_sql(state: State, selection: Selection) -> str:
    """A query with the columns of `sentences`: as for `embed`, those with a selected token."""
    tokens = selection.sql(state)
    if selection.where is not None:
        return f"FROM sentences WHERE sentence_id IN (SELECT sentence_id FROM ({tokens}))"
    if selection.corpus is not None:
        return f"FROM sentences WHERE corpus = {literal(selection.corpus)}"
    return "FROM sentences"
